#!/usr/bin/env bash
# Runs a short simulated patrol on aarch64 under qemu-user, with Debian's arm64 Python and the arm wheels.
# Needs Debian's qemu-user-static and g++-aarch64-linux-gnu, and prepared weights.
#
#   benchmarks/aarch64.sh .venv/bin/python
set -euo pipefail
python=$(realpath --no-symlinks "$1")
project=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Unpacks arm64 packages into a folder, leaving this machine's own package lists alone.
mkdir -p lists/partial archives/partial root site
touch status
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State::Lists=$work/lists"
    -o "Dir::State::Status=$work/status" -o "Dir::Cache=$work" -o APT::Sandbox::User=root)
"${apt[@]}" update
"${apt[@]}" install --yes --download-only --no-install-recommends python3.11 libpython3.11-dev libstdc++6 libgomp1
for package in archives/*.deb; do dpkg --extract "$package" root; done

# ONNX Runtime crashes on import if it reads the host's x86 cpuinfo; qemu looks in this root first.
mkdir -p root/proc
for ((core = 0; core < $(nproc --all); core++)); do
    printf 'processor\t: %d\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n' "$core"
    printf 'CPU variant\t: 0x4\nCPU part\t: 0xd0b\nCPU revision\t: 1\n\n'
done >root/proc/cpuinfo

mapfile -t wheels < <("$python" -c '
import sys, tomli
for line in tomli.load(open(sys.argv[1], "rb"))["project"]["dependencies"]:
    if not line.startswith(("PyMaxflow", "onnxruntime")):
        print(line)' "$project/pyproject.toml")
"$python" -m pip install --quiet --target site --only-binary :all: --python-version 3.11 \
    --platform={manylinux2014,manylinux_2_27,manylinux_2_28,manylinux_2_34}_aarch64 onnxruntime "${wheels[@]}"

# PyMaxflow has no arm wheel, so it is cross-compiled.
"$python" -m pip install --quiet --target build cython
"$python" -m pip download --quiet --no-deps --no-binary PyMaxflow PyMaxflow
mkdir maxflow-source && tar -xf [Pp]y[Mm]axflow*.tar.gz -C maxflow-source --strip-components 1
cp -r maxflow-source/maxflow site/
PYTHONPATH=build "$python" -m cython --cplus -3 site/maxflow/src/_maxflow.pyx
aarch64-linux-gnu-g++ -O1 -w -shared -fPIC -I root/usr/include/python3.11 -idirafter root/usr/include -I site/numpy/_core/include \
    -I site/maxflow/src site/maxflow/src/*.cpp site/maxflow/src/core/maxflow.cpp -o site/maxflow/_maxflow.so

PYTHONPATH=$project/benchmarks "$python" -c '
from pathlib import Path
from harness import lap_jpegs
for lap, name in enumerate(("teach", "inspect")):
    Path(name).mkdir()
    for index, jpeg in enumerate(lap_jpegs(lap, 40, (320, 240), things=bool(lap), first=5)[1:]):
        Path(name, f"{index}.jpg").write_bytes(jpeg)'
export PYTHONPATH=$work/site:$project/edge:$project/models:$project/streams NUMBA_CACHE_DIR=$work/kernels
arm=(qemu-aarch64-static -cpu cortex-a76 -L root root/usr/bin/python3.11 -m edge_novelty run --memory memory --offline)
"${arm[@]}" --source teach --mode learn
"${arm[@]}" --source inspect --mode inspect | tee log
grep -q '^new  f1 .* appeared' log
