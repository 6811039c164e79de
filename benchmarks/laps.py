"""False alarms over ten laps of an unchanged arena, with and without learning on the way.

The light and the path vary far more than in the demo, since under the demo's there are no alarms to lose.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import print_table

from edge_novelty import Watcher
from edge_novelty.simulator.worlds import arena, arena_lap, daylight

LAPS, FRAMES = 10, 40


def footage(lap: int) -> list[np.ndarray]:
    """Three kinds of day and path come round in turn, never quite the same, each unlike the lap that was taught."""
    kind, world = lap % 3, arena()
    azimuth = 2.1 * kind + 0.03 * lap + 2
    light = replace(daylight(lap), sun=(np.cos(azimuth), np.sin(azimuth), 0.6), shade=0.3) if lap else daylight(0)
    wider, height_m = (1 + 0.3 * (kind - 1), 0.35 + 0.25 * kind) if lap else (1, 0.55)
    poses = [replace(pose, x_m=pose.x_m * wider, y_m=pose.y_m * wider, z_m=height_m) for pose in arena_lap(lap, FRAMES)]
    return [world.render(pose, light, (320, 240), seed)[0] for seed, pose in enumerate(poses)]


def alarms(memory: Path, mode: str, frames: list[np.ndarray]) -> str:
    with Watcher(memory, mode=mode) as watcher:
        events = [event for index, frame in enumerate(frames) for event in watcher.process(frame, index / 2)]
    visits = [event for event in events if event["topic"] == "visit"]
    judged = sum(visit["verdict"] in ("changed", "unchanged") for visit in visits)
    new = sum(event.get("state") == "new" for event in events)
    return f"{new} / {sum(visit['candidates'] for visit in visits)} / {judged}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        memories = {mode: Path(scratch) / mode for mode in ("auto", "inspect")}
        for memory in memories.values():
            alarms(memory, "learn", footage(0))
        laps = ((lap, footage(lap)) for lap in range(1, LAPS + 1))
        print("False findings / false candidates / looks judged, of", FRAMES)
        print_table(
            ["Lap", *memories],
            ([lap, *(alarms(memory, mode, frames) for mode, memory in memories.items())] for lap, frames in laps),
        )
