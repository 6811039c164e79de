"""What the tests share: simulated footage, and the product's own processes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from edge_novelty.map.boxes import box_of
from edge_novelty.tools.simulator.worlds import arena, arena_lap, daylight, thing
from novelty_streams import ControlClient, StreamError

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "edge_novelty"]
SIZE, FOCAL_PX, LAP_FRAMES, STRETCH = (320, 240), 256, 40, 10
SPOTS = {"ball": (0.55, 2.0), "box": (-0.1, 2.0), "bin": (1.25, 2.0), "extinguisher": (0.5, 1.9)}


@cache
def _world(things):
    return arena().with_(*(thing(name, *SPOTS[name]) for name in things))


@cache
def _rendered(lap, index, things, seed):
    return _world(things).render(arena_lap(lap, LAP_FRAMES)[index], daylight(lap), SIZE, seed)


def shot(*things, lap=0, index=3, seed=0):
    """A frame of the arena. From frames 0 to 6 or so, the things are in view."""
    return _rendered(lap, index, things, seed)[0].copy()


def truth(name, *others, lap=0, index=3):
    things = (name, *others)
    return _world(things).mask(_rendered(lap, index, things, 0)[1], name)


def walk(lap, *things, frames=STRETCH):
    return [shot(*things, lap=lap, index=index) for index in range(frames)]


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


def feed(watcher, frames, start_s=0.0, step_s=0.5, meta=None):
    return [event for at, frame in enumerate(frames) for event in watcher.process(frame, start_s + at * step_s, meta)]


def of(events, topic, **fields):
    return [e for e in events if e["topic"] == topic and all(e[name] == value for name, value in fields.items())]


def write_photos(folder, frames):
    folder.mkdir(parents=True)
    for index, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"{index}.jpg"), frame)
    return folder


def write_video(path, frames, fps=10):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def write_lap(folder, name, lap, *things, frames=STRETCH):
    """As a lap of a labelled site: its video, poses and calibration. Returns its truth."""
    poses, rows, truths = arena_lap(lap, LAP_FRAMES)[:frames], [], []
    write_video(folder / f"{name}.avi", walk(lap, *things, frames=frames), fps=4).rename(folder / f"{name}.mp4")
    for index, pose in enumerate(poses):
        turn = Rotation.from_euler("ZY", [pose.heading, -pose.pitch]) * Rotation.from_quat([-0.5, 0.5, -0.5, 0.5])
        rows.append([index / 4, pose.x_m, pose.y_m, pose.z_m, *turn.as_quat()])
        masks = {number: truth(each, lap=lap, index=index) for number, each in enumerate(SPOTS, 1)}
        boxes = {
            number: [*box_of(mask) * np.tile(SIZE, 2), mask.mean()] for number, mask in masks.items() if mask.any()
        }
        truths.append({"at": rows[-1][1:4], "facing": turn.apply([0, 0, 1]).tolist(), "boxes": boxes})
    np.savetxt(folder / f"{name}.tum", rows)
    matrix = [FOCAL_PX, 0, 159.5, 0, FOCAL_PX, 119.5, 0, 0, 1]
    (folder / "camera.yaml").write_text(f"image_width: 320\nimage_height: 240\ncamera_matrix: {{data: {matrix}}}\n")
    return {"present": [list(SPOTS).index(each) + 1 for each in things], "frames": truths}


def jpeg(frame):
    return cv2.imencode(".jpg", frame)[1].tobytes()


def noisy(frame, seed):
    return np.clip(frame + np.random.default_rng(seed).normal(0, 1.5, frame.shape), 0, 255).astype(np.uint8)


def cli(*arguments, env=None, check=True, timeout=300):
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=environment, timeout=timeout
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def refusal(*arguments, env=None):
    """The message of a command that must refuse, briefly and without a traceback."""
    done = cli(*arguments, env=env, check=False)
    lines = [line for line in done.stderr.splitlines() if not line.startswith(("Using a temporary", "Downloading"))]
    assert done.returncode != 0
    assert 1 <= len(lines) <= 2, done.stderr
    return " ".join(lines)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def endpoint():
    return f"tcp://127.0.0.1:{free_port()}"


def until(condition, timeout_s=40):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"{name} is not installed")


class Daemon:
    """`edge-novelty run` on a live source, on ports of its own."""

    def __init__(self, folder, *arguments, source=None, env=None):
        self.memory, self.log, self.events_file = folder / "memory", folder / "daemon.log", folder / "events.jsonl"
        self.frames, self.publish, self.control = endpoint(), endpoint(), endpoint()
        self.keys = arguments[arguments.index("--keys") + 1] if "--keys" in arguments else None
        source = source or self.frames.replace("tcp", "zmq")
        options = ["--source", source, "--memory", self.memory, "--publish", self.publish, "--control", self.control]
        self.command = [*COMMAND, "run", *map(str, [*options, "--events", self.events_file, *arguments])]
        self.env, self.process = os.environ | (env or {}), None

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=self.env)
        until(self._answers, 120)
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.call("status", timeout_s=0.3)
        except StreamError:
            return None

    def call(self, command, token=None, timeout_s=20, **arguments):
        with closing(ControlClient(self.control, token, self.keys, timeout_s)) as client:
            return client.call(command, **arguments)

    def status(self):
        return self.call("status")

    @property
    def token(self):
        return (self.memory / "control-token").read_text()

    def events(self):
        return json_lines(self.events_file.read_text().rpartition("\n")[0])

    def show(self, sender, frame, condition):
        """Sends a still camera's frames until the condition holds."""

        def step():
            sender.send(noisy(frame, time.monotonic_ns()))
            return condition()

        return until(step)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(20)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
