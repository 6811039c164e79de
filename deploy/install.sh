#!/usr/bin/env bash
# Installs edge-novelty on JetPack 6 or 7, Debian or Ubuntu, in an environment of its own. Safe to run again.
#
#   sudo deploy/install.sh
#
# WEIGHTS_FROM names a copy of the encoder's model.safetensors, for a site that cannot reach the hub.
# JETSON_INDEX names the package index with NVIDIA's ONNX Runtime for JetPack 6.
set -euo pipefail
umask 022

project=$(cd "$(dirname "$0")/.." && pwd)
venv=/opt/edge-novelty/venv
cache=/var/cache/edge-novelty
user=edge-novelty

fail() {
    echo "$1" >&2
    exit 1
}

[[ $EUID -eq 0 ]] || fail "This installs a system service. Run it with sudo."
command -v apt-get >/dev/null || fail "This needs JetPack, Debian or Ubuntu. Elsewhere, run: pip install $project"

# Linux for Tegra 36 is JetPack 6, and 38 is JetPack 7.
tegra=$(sed -n '1s/^# R\([0-9]*\).*/\1/p' /etc/nv_tegra_release 2>/dev/null || true)
tegra=${JETSON_RELEASE:-${tegra:-0}}
((tegra == 0 || tegra >= 36)) || fail "This JetPack is older than 6. Upgrade it."

packages=(ca-certificates python3-venv)
[[ $(uname -m) == x86_64 ]] || packages+=(g++ python3-dev) # PyMaxflow has no wheel for arm
((tegra == 0)) || packages+=(gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good)
if ! dpkg --status "${packages[@]}" >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi
/usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' || fail "This needs Python 3.10 or newer. Upgrade the system."

# Neither the system's packages nor a sourced ROS may leak into the environment.
unset PYTHONPATH
[[ -x $venv/bin/pip ]] || /usr/bin/python3 -m venv "$venv"
pip=("$venv/bin/pip" --quiet --disable-pip-version-check --no-cache-dir)
if ((tegra == 36)); then
    "${pip[@]}" install --constraint "$project/deploy/jetpack6-constraints.txt" "$project"
    "${pip[@]}" uninstall --yes onnxruntime onnxruntime-gpu # the two share files
    "${pip[@]}" install --no-deps --index-url "${JETSON_INDEX:-https://pypi.jetson-ai-lab.io/jp6/cu126}" 'onnxruntime-gpu==1.23.*'
else
    "${pip[@]}" install "$project"
    if ((tegra == 0)) && [[ -e /dev/nvidiactl ]] && "${pip[@]}" show onnxruntime-gpu 2>/dev/null; then
        "${pip[@]}" install 'onnxruntime-gpu[cuda,cudnn]'
    fi
fi
ln -sf "$venv/bin/edge-novelty" /usr/local/bin/edge-novelty

for group in video render; do getent group "$group" >/dev/null || groupadd --system "$group"; done
id "$user" &>/dev/null || useradd --system --no-create-home --home-dir "$cache" --shell /usr/sbin/nologin --groups video,render "$user"
install -d -o "$user" -g "$user" "$cache"
install -d -m 750 -g "$user" /etc/edge-novelty
[[ -n $(ls /etc/edge-novelty) ]] || install -m 640 -g "$user" "$project/deploy/camera.toml" /etc/edge-novelty/camera.toml

(
    cd /
    export EDGE_NOVELTY_WEIGHTS=$cache/weights NUMBA_CACHE_DIR=$cache/kernels HOME=$cache
    published=()
    if [[ -n ${WEIGHTS_FROM:-} ]]; then
        (cd "$OLDPWD" && install -m 644 "$WEIGHTS_FROM" /opt/edge-novelty/model.safetensors)
        published=(--from /opt/edge-novelty/model.safetensors)
    fi
    runuser --user "$user" --preserve-environment -- "$venv/bin/edge-novelty" weights "${published[@]}"
    rm -f /opt/edge-novelty/model.safetensors
)

install -D -m 644 "$project/deploy/edge-novelty@.service" /etc/systemd/system/edge-novelty@.service
if [[ -d /run/systemd/system ]]; then
    systemctl daemon-reload
    systemctl try-restart 'edge-novelty@*'
fi
echo "Installed. Edit /etc/edge-novelty/camera.toml, then run: sudo systemctl enable --now edge-novelty@camera"
