import os
import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import cv2
import imagezmq
import numpy as np
import pytest

from novelty_streams.sources import CameraFormat, SourceOptions, open_source
from support import endpoint, free_port, jpeg, program, shot, until, walk, write_video

# Stands in for a camera behind GStreamer. What it does is written in a file beside it.
FAKE_CAMERA = """#!{python}
import pathlib, time
import numpy as np
here = pathlib.Path(__file__).parent
frame = np.load(here / "frame.npy")
while (state := (here / "state").read_text()) != "unplugged":
    if state == "working":
        frame = frame ^ np.random.randint(0, 2, frame.shape, np.uint8)
    if state != "blocked":
        open(3, "wb", closefd=False).write(frame.tobytes())
    time.sleep(0.1)
"""


@pytest.mark.quick
@pytest.mark.parametrize("pattern", ["REQ/REP", "PUB/SUB"])
def test_stock_imagezmq_senders_work_raw_and_as_jpeg(pattern):
    address = endpoint()
    with closing(open_source(address.replace("tcp", "zmq" if pattern == "REQ/REP" else "zmq-sub"))) as source:
        source.start()
        with imagezmq.ImageSender(address, REQ_REP=pattern == "REQ/REP") as sender:
            raw = until(lambda: (sender.send_image("pi", shot()), source.get(0.5))[1])
            meta = {"stamp": 12.5, "waypoint": "dock", "pose": [1.0, 2.0]}
            sender.send_jpg(meta, jpeg(shot("ball")))
            compressed = until(lambda: (frame := source.get(0.5)) and frame.time_s == 12.5 and frame)
    assert np.array_equal(raw.image, shot())
    assert raw.meta == {"sender": "pi"}
    assert compressed.meta == meta
    assert np.abs(compressed.image.astype(int) - shot("ball")).mean() < 3


def test_csi_reads_real_gstreamer():
    program("gst-launch-1.0")
    pipeline = "videotestsrc is-live=true pattern=red ! video/x-raw,width=322,height=240,framerate=15/1"
    with closing(open_source("csi://0", SourceOptions(CameraFormat(322, 240, pipeline=pipeline)))) as source:
        source.probe()
        source.start()
        image = until(lambda: source.get(1)).image
    assert image.shape == (240, 322, 3)
    assert np.abs(image.astype(int) - (0, 0, 255)).max() < 8


def descriptors(daemon):
    return len(list(Path(f"/proc/{daemon.process.pid}/fd").iterdir()))


def reaches(daemon, state):
    until(lambda: daemon.status()["source"]["state"] == state)


def test_a_camera_that_repeats_blocks_and_vanishes_is_reported_and_recovers(tmp_path, daemons):
    np.save(tmp_path / "frame.npy", cv2.cvtColor(shot(), cv2.COLOR_BGR2BGRA))
    (tmp_path / "size.toml").write_text("capture = {width = 320, height = 240}")
    (tmp_path / "gst-launch-1.0").write_text(FAKE_CAMERA.format(python=sys.executable))
    (tmp_path / "gst-launch-1.0").chmod(0o755)
    (state := tmp_path / "state").write_text("working")
    daemon = daemons(
        "--config", tmp_path / "size.toml", source="csi://0", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    ).start()
    until(lambda: daemon.status()["verdict"] == "unchanged")
    before = descriptors(daemon)
    for fault in ("repeating", "unplugged", "unplugged"):
        state.write_text(fault)
        reaches(daemon, "stalled")
        assert daemon.status()["verdict"] == "unjudged"
        state.write_text("working")
        reaches(daemon, "ok")
    until(lambda: descriptors(daemon) <= before + 1)
    state.write_text("blocked")
    reconnections = daemon.status()["source"]["reconnections"]
    until(lambda: daemon.status()["source"]["reconnections"] > reconnections)
    assert daemon.stop() == 0


def test_an_rtsp_server_that_freezes_or_restarts_is_outlived_and_its_password_is_never_shown(tmp_path, daemons, spawn):
    port = free_port()
    others = "".join(f"{name}: false\n" for name in ("rtmp", "hls", "webrtc", "srt"))
    users = "authInternalUsers:\n- {user: robot, pass: hunter2, permissions: [{action: publish}, {action: read}]}\n"
    (tmp_path / "mediamtx.yml").write_text(
        f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\n{others}{users}paths:\n  all_others:\n"
    )
    url, video = (
        f"rtsp://robot:hunter2@127.0.0.1:{port}/front",
        write_video(tmp_path / "loop.avi", walk(0, frames=1) * 20),
    )

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def serve():
        server = spawn(program("mediamtx"), tmp_path / "mediamtx.yml", cwd=tmp_path, stdout=subprocess.DEVNULL)
        until(listening, 10)
        encoding = ["-c:v", "libx264", "-preset", "ultrafast", "-tune", "zerolatency", "-g", 5, "-pix_fmt", "yuv420p"]
        spawn(
            program("ffmpeg"),
            "-v",
            "quiet",
            "-nostdin",
            "-re",
            "-stream_loop",
            -1,
            "-i",
            video,
            *encoding,
            "-f",
            "rtsp",
            "-rtsp_transport",
            "tcp",
            url,
        )
        return server

    server, daemon = serve(), daemons(source=url).start()
    until(lambda: daemon.status()["verdict"] == "unchanged")
    server.send_signal(signal.SIGSTOP)
    reaches(daemon, "stalled")
    server.kill()
    server.wait()
    until(lambda: daemon.status()["source"]["reconnections"])
    serve()
    reaches(daemon, "ok")
    assert daemon.stop() == 0
    for path in (daemon.log, daemon.events_file, *daemon.memory.iterdir()):
        assert b"hunter2" not in path.read_bytes()
