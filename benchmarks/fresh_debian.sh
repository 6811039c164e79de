#!/usr/bin/env bash
# Runs the install script twice in a fresh Debian root, then a short run as the service's user with no network.
# Needs root and debootstrap. MIRROR names a Debian mirror; pip's and the hub's variables are passed on.
set -euo pipefail
project=$(realpath "$(dirname "$0")/..")
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

debootstrap --variant=minbase --include=ca-certificates bookworm "$root" ${MIRROR:+"$MIRROR"} >/dev/null
for file in /etc/hosts /etc/resolv.conf /etc/ssl/certs/ca-certificates.crt; do cp "$file" "$root$file"; done
mkdir "$root/src"
git -C "$project" archive HEAD | tar -x -C "$root/src"

# shellcheck disable=SC2016
unshare --mount bash -euc '
    mount -t proc proc "$1/proc"
    mount --rbind /dev "$1/dev"
    chroot "$1" /src/deploy/install.sh
    chroot "$1" /src/deploy/install.sh
    unshare --net chroot "$1" runuser --user edge-novelty -- env EDGE_NOVELTY_WEIGHTS=/var/cache/edge-novelty/weights \
        NUMBA_CACHE_DIR=/var/cache/edge-novelty/kernels edge-novelty run --offline --source /src/docs/then-and-now.jpg
' bash "$root"
