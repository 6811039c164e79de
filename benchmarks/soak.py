"""Sends many frames to one daemon, and fails unless memory, descriptors, time a frame and disk stay flat."""

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path

from harness import daemon, lap_jpegs, print_table

from novelty_streams import FrameSender

QUOTA_BYTES, PARTS, BURST = 25 * 10**6, 10, 5


def soak(frames: int, scratch: Path) -> list[tuple[float, ...]]:
    """Things come and go from lap to lap, and every fourth lap claims a new site, so that the quota is reached."""
    laps = [lap_jpegs(lap, 100, (320, 240), things=lap == 1) for lap in range(3)]
    (scratch / "soak.toml").write_text(f"quota_bytes = {QUOTA_BYTES}")
    rows = []
    with (
        daemon(scratch / "memory", "--config", scratch / "soak.toml") as running,
        FrameSender(running.frames) as sender,
    ):
        running.wait_until_ready()
        numbers = itertools.count()
        for _ in range(PARTS):
            began, resident, disk = time.monotonic(), 0.0, 0.0
            for index in itertools.islice(numbers, frames // PARTS):
                lap = index // 2000
                sender.send(laps[lap % 3][index // 20 % 100], index / 30, {"waypoint": lap // 4})
                if index % BURST == 0:  # as fast as the daemon filters them, and no faster
                    while (status := running.status())["frames_filtered"] + status["frames_dropped"] + status[
                        "frames_rejected"
                    ] < index - 2:
                        time.sleep(0.002)
                    resident = max(resident, running.resident_mb())
                    disk = max(disk, sum(path.stat().st_size for path in (scratch / "memory").iterdir()))
            each_ms = 1000 * (time.monotonic() - began) / (frames // PARTS)
            time.sleep(0.2)
            rows.append(
                (
                    status["frames_filtered"],
                    status["looks"],
                    status["last_seq"],
                    round(resident),
                    running.descriptors(),
                    round(each_ms, 2),
                    round(disk / 1e6, 1),
                )
            )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=200_000)
    parser.add_argument("--untimed", action="store_true", help="for a busy machine: do not judge the time a frame")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = soak(options.frames, Path(folder))
    print_table(["Frames", "Looks", "Events", "Resident MB", "Descriptors", "ms a frame", "Disk MB"], rows)
    *_, resident, descriptors, each_ms, disk = zip(*rows, strict=True)
    faults = {
        "memory grew": resident[-1] > 1.1 * resident[PARTS // 2],
        "descriptors grew": descriptors[-1] > descriptors[0] + 2,
        "frames slowed": not options.untimed and sum(each_ms[-3:]) > 1.3 * sum(each_ms[1:4]),
        "the quota was passed": max(disk) * 1e6 > QUOTA_BYTES,
    }
    sys.exit(", ".join(name for name, happened in faults.items() if happened) or None)
