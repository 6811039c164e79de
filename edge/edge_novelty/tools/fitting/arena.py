"""Labelled sites that need no data, with what buildings lack: a standing camera, near things and poor exposure."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edge_novelty.judges import Judges
from edge_novelty.map import boxes
from edge_novelty.tools.evaluation.sites import FIRST_CART, TAUGHT, FrameTruth, LapTruth, Site
from edge_novelty.tools.fitting.replay import Laps, Rehearsal, portable, restored
from edge_novelty.tools.simulator.worlds import arena, arena_lap, daylight, thing
from novelty_models.engine import Engine
from novelty_models.views import View, working_image
from novelty_streams.calibration import Calibration

_SIZE, _LOOKS_A_STOP, _LOOKS_A_DRIVE = (320, 240), 3, 9
_THINGS = "ball", "box", "bin", "extinguisher"
Spots = dict[int, tuple[str, float, float]]  # by number: what stands where


class _Studio:
    def __init__(self, engine: Engine, random: np.random.Generator) -> None:
        self._engine, self._random = engine, random
        self.views: dict[str, list[View]] = {}
        self.truths: dict[str, LapTruth] = {}

    def shoot(self, name: str, spots: Spots, present: set[int], lap: int, frame: int, gain: float = 1) -> None:
        """Adds a frame to the lap called `name`."""
        things, pose = {at: thing(*spot) for at, spot in spots.items()}, arena_lap(lap, 40)[frame]
        _, ids = (whole := arena().with_(*things.values())).render(pose, daylight(lap), _SIZE)
        masks = {at: mask for at, each in things.items() if (mask := whole.mask(ids, each.name)).any()}
        shown: dict[int, Any] = {at: (*np.multiply(boxes.box_of(m), _SIZE * 2), m.mean()) for at, m in masks.items()}
        world = arena().with_(*(each for at, each in things.items() if at in present or at == FIRST_CART))
        picture, _ = world.render(pose, daylight(lap), _SIZE, int(self._random.integers(2**16)))
        self.views.setdefault(name, []).append(
            self._engine.view(working_image(cv2.convertScaleAbs(picture, alpha=gain)))
        )
        truth = self.truths.setdefault(name, LapTruth(present=present, frames=[]))
        truth.frames.append(FrameTruth(at=(0, 0, 0), facing=(0, 0, 0), boxes=shown))


def arena_site(engine: Engine, judges: Judges, random: np.random.Generator, stands: bool) -> tuple[Site, Laps]:
    """Two things come and one goes, and at last all is as taught. Before a standing camera, another goes by."""
    studio, lap, stop = _Studio(engine, random), int(random.integers(20, 1000)), int(random.integers(5))
    across = random.permutation([-0.2, 0.3, 0.8, 1.3]) + random.uniform(-0.1, 0.1, 4)
    spots = {
        at + 1: (name, across[at], random.uniform(1.8, 2.1)) for at, name in enumerate(random.permutation(_THINGS))
    }
    changes = {"changed": {2, 3, 4}} | ({} if stands else {"changed again": {2, 3, 4}})
    for at, (name, present) in enumerate({TAUGHT: {1, 2}, **changes, "restored": {1, 2}}.items()):
        gain = random.uniform(0.45, 1.2) if at and not stands else 1
        for frame in [stop] * _LOOKS_A_STOP if stands else range(_LOOKS_A_DRIVE):
            studio.shoot(name, spots, present, lap if stands else lap + at, frame, gain)
    if stands:
        pace = random.choice([-1, 1]) * random.uniform(0.05, 0.25)
        for x in 0.55 + pace * (np.arange(_LOOKS_A_DRIVE) - _LOOKS_A_DRIVE / 2):
            studio.shoot("crossed", {1: spots[1], 2: spots[2], FIRST_CART: (spots[3][0], x, 1.5)}, {1, 2}, lap, stop)
    rehearsal, laps = Rehearsal(engine, judges), Laps()
    for name, views in studio.views.items():
        updates = enumerate(rehearsal.drive(views, "learn" if name == TAUGHT else "inspect"))
        laps[name] = {at: restored(portable(each.inspection.look)) for at, each in updates if each.inspection}
    del laps[TAUGHT]
    return Site(Path(), studio.truths, {}, Calibration(*_SIZE, (1, 0, 0, 0, 1, 0, 0, 0, 1))), laps
