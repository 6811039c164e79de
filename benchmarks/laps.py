"""False alarms over ten laps of an unchanged arena, with and without learning on the way.

The light and the path vary far more than in the demo, since under the demo's there are no alarms to lose.
"""

import shutil
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import print_table

from edge_novelty import Watcher
from edge_novelty.tools.simulator.worlds import arena, arena_lap, daylight

LAPS, FRAMES = 10, 40
WAYS = {"inspect": ("inspect",), "auto": ("auto",), "auto, accepting after each lap": ("auto", True)}


def footage(lap: int) -> list[np.ndarray]:
    """Three kinds of day and path come round in turn, never quite the same, each unlike the lap that was taught."""
    kind, world = lap % 3, arena()
    azimuth = 2.1 * kind + 0.03 * lap + 2
    light = replace(daylight(lap), sun=(np.cos(azimuth), np.sin(azimuth), 0.6), shade=0.3) if lap else daylight(0)
    wider, height_m = (1 + 0.3 * (kind - 1), 0.35 + 0.25 * kind) if lap else (1, 0.55)
    poses = [replace(pose, x_m=pose.x_m * wider, y_m=pose.y_m * wider, z_m=height_m) for pose in arena_lap(lap, FRAMES)]
    return [world.render(pose, light, (320, 240), seed)[0] for seed, pose in enumerate(poses)]


def alarms(memory: Path, frames: list[np.ndarray], mode: str, accepting: bool = False) -> str:
    with Watcher(memory, mode=mode) as watcher:
        events = [event for index, frame in enumerate(frames) for event in watcher.process(frame, index / 2)]
        states = {event["id"]: event["state"] for event in events if event["topic"] == "finding"}
        seen = {event["id"] for event in events if event.get("box")}
        for finding in (each for each, state in states.items() if accepting and state != "gone"):
            watcher.accept(finding)
    verdicts = Counter(event["verdict"] for event in events if event["topic"] == "visit")
    return f"{len(seen)} / {verdicts['changed']} / {verdicts['changed'] + verdicts['unchanged']}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        alarms(Path(scratch) / "taught", footage(0), "learn")
        memories = {name: shutil.copytree(Path(scratch) / "taught", Path(scratch) / name) for name in WAYS}
        laps = ((lap, footage(lap)) for lap in range(1, LAPS + 1))
        print("False findings seen, new or not / looks wrongly judged changed / looks judged, of", FRAMES)
        print_table(
            ["Lap", *WAYS],
            ([lap, *(alarms(memories[name], frames, *way) for name, way in WAYS.items())] for lap, frames in laps),
        )
