"""What the benchmarks share."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge_novelty.tools.simulator.worlds import arena, arena_lap, daylight, thing
from novelty_streams import ControlClient, StreamError
from novelty_streams.images import encode_image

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


def _endpoint() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"tcp://127.0.0.1:{server.getsockname()[1]}"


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
