"""A daemon on a small, locked-down computer."""

import io
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import zmq
from PIL import Image

from edge_novelty.weights import prepare_encoder, weights_folder
from novelty_streams.frames import MOST_MESSAGE_BYTES
from novelty_streams.publisher import Publisher
from novelty_streams.sockets import Security, connect
from support import ROOT, endpoint, jpeg, of, shot, until, write_photos

CAP_BYTES = 2 * 10**9


def large(width, height):
    return cv2.resize(shot(), (width, height), interpolation=cv2.INTER_NEAREST)


def raw(pixels, name):
    return [json.dumps({"name": name, "shape": pixels.shape, "dtype": str(pixels.dtype)}).encode(), pixels]


def file(data, name):
    return [json.dumps({"name": name}).encode(), data]


def test_under_a_two_gigabyte_cap_the_largest_frames_are_admitted_and_larger_ones_refused(daemons):
    daemon, bomb = daemons().start(), io.BytesIO()
    resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    Image.new("1", (13_000, 13_000)).save(bomb, "PNG")
    deep = cv2.imencode(".png", large(8700, 5800).astype(np.uint16) * 16, [cv2.IMWRITE_PNG_COMPRESSION, 1])[1]
    messages = [raw(large(7680, 4320), "8K")] * 6 + [file(jpeg(large(8700, 5800)), "50 MP")] * 3
    messages += [file(deep, "16 bits"), file(bomb.getvalue(), "169 MP"), file(jpeg(shot()), "x" * 20_000)]
    with connect(zmq.REQ, daemon.frames) as sender:
        for count, message in enumerate(messages, 1):
            sender.send_multipart(message)
            assert sender.poll(30_000) and sender.recv() == b"OK"
            if count > 5:
                until(lambda count=count: _taken(daemon.status()) == count)
        sender.send_multipart(file(bytes(MOST_MESSAGE_BYTES + 1), "oversize"))
        assert not sender.poll(1000)
    with connect(zmq.REQ, daemon.frames) as sender:
        sender.send_multipart(file(jpeg(shot(index=20)), "last"))
        until(lambda: of(daemon.events(), "visit") and of(daemon.events(), "visit")[-1]["frame"]["name"] == "last")
    assert (daemon.status()["frames_received"], daemon.status()["frames_rejected"]) == (len(messages) + 1, 2)
    assert 7680 in {visit["frame"]["width"] for visit in of(daemon.events(), "visit")}
    assert "over the limit of 64 megapixels" in daemon.log.read_text()


def _taken(status):
    return status["frames_filtered"] + status["frames_dropped"] + status["frames_rejected"]


def test_a_subscriber_that_never_reads_costs_a_bounded_memory():
    """320 MB are published, of which only a few hundred messages may wait for it."""

    def resident_mb():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6

    publisher = Publisher(endpoint(), Security())
    with connect(zmq.SUB, publisher.endpoint, rcvhwm=1) as idle:
        idle.subscribe(b"")
        until(publisher.someone_joined)
        before_mb = resident_mb()
        for _ in range(20_000):
            publisher.publish({"topic": "finding", "mask": bytes(16_000)})
        time.sleep(0.1)
        assert idle.poll(5000)
        assert resident_mb() - before_mb < 60
    publisher.close()


def test_a_read_only_install_with_no_home_runs(tmp_path):
    install = tmp_path / "install"
    for package in ("edge/edge_novelty", "models/novelty_models", "streams/novelty_streams"):
        shutil.copytree(ROOT / package, install / Path(package).name, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [each for each in install.rglob("*") if each.is_dir()]:
        (folder / "__pycache__").touch()  # permissions would not stop root from making it a cache
    prepare_encoder(weights := weights_folder(None))
    homeless = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"), "/proc/nowhere")
    environment = os.environ | homeless | {"EDGE_NOVELTY_WEIGHTS": str(weights), "PYTHONPATH": str(install)}
    environment.pop("NUMBA_CACHE_DIR", None)
    before = set(install.rglob("*"))

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, cwd=tmp_path)

    assert str(install) in run("-c", "import novelty_models as it; print(it.__file__)").stdout
    assert "--memory" in run("-m", "edge_novelty", "run", "--source", endpoint().replace("tcp", "zmq")).stderr
    done = run("-m", "edge_novelty", "run", "--source", write_photos(tmp_path / "photos", [shot()]), "--memory", "m")
    assert "1 new place" in done.stdout, done.stderr
    assert set(install.rglob("*")) == before
