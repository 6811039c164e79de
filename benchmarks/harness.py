"""What the benchmarks share."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from edge_novelty.tools.simulator.worlds import arena, arena_lap, daylight, thing
from novelty_streams import ControlClient, StreamError
from novelty_streams.frames import Frame
from novelty_streams.images import encode_image
from novelty_streams.poses import posed, read_trajectory
from novelty_streams.sources import open_source

COMMAND = [sys.executable, "-m", "edge_novelty"]
SUITES = ("scenes", "seasons", "streets", "walks", "tsunami")


def data_folder() -> Path:
    return Path(os.environ.get("EDGE_NOVELTY_DATA") or sys.exit("Set EDGE_NOVELTY_DATA to the folder of scoring data."))


def cli(*arguments: object) -> str:
    return subprocess.run([*COMMAND, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def evaluate(*arguments: object) -> dict[str, Any]:
    return json.loads(cli("evaluate", *arguments))


def patrol(folder: Path, scratch: Path, *options: object, swapped: bool = False) -> dict[str, Any]:
    """Teaches unless `scratch` already holds this patrol, then inspects a copy."""
    teach, inspect = ("inspect", "teach") if swapped else ("teach", "inspect")
    taught, copy, events = (
        scratch / f"{folder.name}-{teach}",
        scratch / str(time.monotonic_ns()),
        scratch / "events.jsonl",
    )
    if not taught.exists():
        cli("run", "--source", folder / teach, "--memory", taught, "--mode", "learn", *options)
    cli("memory", "copy", "--memory", taught, copy)
    cli("run", "--source", folder / inspect, "--memory", copy, "--mode", "inspect", "--events", events, *options)
    return evaluate("patrol", events, folder / "truth.json", *["--missing"] * swapped)


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header)):
        print("|", " | ".join(map(str, row)), "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def lap_jpegs(
    lap: int, frames: int, size: tuple[int, int], things: bool = False, first: int | None = None
) -> list[bytes]:
    world = (
        arena().with_(thing("ball", 0.55, 2.0), thing("bin", 1.2, -1.8), thing("box", -2, -0.4)) if things else arena()
    )
    poses = arena_lap(lap, frames)[:first]
    return [
        encode_image(world.render(pose, daylight(lap), size, seed)[0], quality=85) for seed, pose in enumerate(poses)
    ]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _endpoint() -> str:
    return f"tcp://127.0.0.1:{_free_port()}"


class Mosquitto:
    """An open broker on loopback, which keeps nothing across restarts."""

    def __init__(self, folder: Path) -> None:
        self._port, self._settings = _free_port(), folder / "mosquitto.conf"
        self.url = f"mqtt://127.0.0.1:{self._port}"
        self._settings.write_text(f"allow_anonymous true\nlistener {self._port} 127.0.0.1\n")
        self.start()

    def start(self) -> None:
        self._process = subprocess.Popen(["mosquitto", "-c", self._settings], stderr=subprocess.DEVNULL)
        while self._process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
                return
            time.sleep(0.05)
        sys.exit("mosquitto did not start.")

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()


def posed_frames(site: Path, lap: str) -> list[Frame]:
    """A lap of a labelled site. Each frame's `meta` has its pose, and its `index` in the lap."""
    frames = posed(open_source(str(site / f"{lap}.mp4")).frames, read_trajectory(site / f"{lap}.tum"))
    return [replace(each, meta=each.meta | {"index": index}) for index, each in enumerate(frames)]


def for_scoring(events: Iterable[dict[str, Any]], robot: object) -> list[dict[str, Any]]:
    """Events of `posed_frames`, with ids that say whose they are, and frames numbered as in the lap."""
    return [
        each
        | ({"id": f"{robot}/{each['id']}"} if "id" in each else {})
        | ({"frame": each["frame"] | {"index": each["frame"]["meta"]["index"]}} if "frame" in each else {})
        for each in events
    ]


def raised(events: Iterable[dict[str, Any]]) -> set[str]:
    """The findings for which an alert goes out."""
    return {each["id"] for each in events if each["topic"] == "finding" and each["state"] == "new"}


@dataclass(frozen=True)
class Running:
    process: "subprocess.Popen[bytes]"
    frames: str
    publish: str
    control: str

    def status(self) -> dict[str, Any]:
        with closing(ControlClient(self.control, timeout_s=1)) as client:
            return client.call("status")

    def wait_until_ready(self) -> None:
        while self.process.poll() is None:
            try:
                self.status()
                return
            except StreamError:
                pass
        sys.exit("The daemon did not start.")

    def cpu_s(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def resident_mb(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6

    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))


@contextmanager
def daemon(memory: Path, *options: object) -> Iterator[Running]:
    frames, publish, control = _endpoint(), _endpoint(), _endpoint()
    arguments = [
        "--source",
        frames.replace("tcp", "zmq"),
        "--memory",
        memory,
        "--publish",
        publish,
        "--control",
        control,
        *options,
    ]
    with subprocess.Popen(
        [*COMMAND, "run", *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield Running(process, frames, publish, control)
        finally:
            process.terminate()
