#!/usr/bin/env bash
# Tries the V4L2 source against the kernel's vivid camera, in qemu, with this machine's files as the read-only root.
# Needs Debian's qemu-system-x86, linux-image-amd64, busybox-static, cpio, kmod and v4l-utils.
#
#   benchmarks/vivid.sh .venv/bin/python
set -euo pipefail
python=$(realpath --no-symlinks "$1")
guest=$(realpath "$(dirname "$0")/vivid_guest.py")
kernel=$(find /boot -name 'vmlinuz-*' | sort -V | tail -1)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$work/initrd/"{bin,host}
cp /bin/busybox "$work/initrd/bin/"
{
    echo '#!/bin/busybox sh'
    modprobe --all --show-depends --set-version "${kernel#*vmlinuz-}" virtio_pci 9pnet_virtio 9p |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
        cp "$module" "$work/initrd/"
        echo "busybox insmod /$(basename "$module")"
    done
    echo 'busybox mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host'
    echo 'busybox mount -t devtmpfs dev /host/dev; busybox mount -t proc proc /host/proc; busybox mount -t sysfs sys /host/sys'
    echo "busybox chroot /host /bin/sh -c 'export PATH=/usr/sbin:/usr/bin; modprobe vivid node_types=1 && $python -u $guest'"
    echo 'busybox poweroff -f'
} >"$work/initrd/init"
chmod +x "$work/initrd/init"
(cd "$work/initrd" && find . | cpio --quiet -o -H newc) >"$work/initrd.cpio"

qemu-system-x86_64 -cpu max -smp 2 -m 2048 -nographic -no-reboot -nic none -kernel "$kernel" -initrd "$work/initrd.cpio" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -append 'console=ttyS0 quiet panic=-1' </dev/null | tee "$work/log"
grep -q 'vivid passed' "$work/log"
