"""Runs inside vivid.sh's virtual machine: reads the kernel's virtual camera, and unplugs it."""

import subprocess
import time
from collections.abc import Callable
from contextlib import closing

from novelty_streams import StreamError
from novelty_streams.sources import CameraFormat, SourceOptions, cameras, open_source

cameras._FIRST_FRAME_WITHIN_S = 120  # an emulated CPU takes that long to import OpenCV


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)


def v4l2(*arguments: str) -> str:
    return subprocess.run(["v4l2-ctl", *arguments], capture_output=True, text=True).stdout


with closing(open_source("/dev/video0", SourceOptions(CameraFormat(640, 360, 10, "UYVY")))) as source:
    source.probe()
    assert source.get(30).image.shape == (360, 640, 3)
    assert "UYVY" in v4l2("--get-fmt-video") and "10.000" in v4l2("--get-parm")
    print("The size, format and rate are as asked.")
    with closing(open_source("/dev/video0")) as second:
        try:
            second.probe()
            raise AssertionError("a busy camera was opened")
        except StreamError as refusal:
            print("Refused:", refusal)
    v4l2("--set-ctrl", "disconnect=1")
    until(lambda: source.health()["state"] == "stalled")
    until(lambda: subprocess.run(["modprobe", "-r", "vivid"], capture_output=True).returncode == 0)
    until(lambda: "unplugged" in str(source.health()["problem"]))
    print("Unplugged:", source.health())
    subprocess.run(["modprobe", "vivid", "node_types=1"], check=True)
    until(lambda: source.health()["state"] == "ok")
    print("Plugged in again:", source.health())
print("vivid passed")
