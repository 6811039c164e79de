"""A labelled site that needs no data: a camera that stands at stops in the simulated arena, as no site's does."""

from pathlib import Path

import numpy as np

from edge_novelty.judges import Judges
from edge_novelty.map import boxes
from edge_novelty.tools.evaluation.sites import TAUGHT, FrameTruth, LapTruth, Site
from edge_novelty.tools.fitting.replay import Laps, Rehearsal, portable, restored
from edge_novelty.tools.simulator.worlds import arena, arena_lap, daylight, thing
from novelty_models.engine import Engine
from novelty_models.views import View, working_image
from novelty_streams.calibration import Calibration

_SIZE, _LOOKS_A_STOP = (320, 240), 3
_THINGS = "ball", "box", "bin", "extinguisher"


def standing_site(engine: Engine, judges: Judges, random: np.random.Generator) -> tuple[Site, Laps]:
    """One stop. On the first lap some things have come and one has gone, and on the second all is as taught."""
    lap = int(random.integers(20, 40))
    pose = arena_lap(lap, 40)[int(random.integers(5))]
    spots = random.permutation([-0.2, 0.3, 0.8, 1.3]) + random.uniform(-0.1, 0.1, 4)
    things = {
        at + 1: thing(name, x, random.uniform(1.8, 2.1))
        for at, (name, x) in enumerate(zip(_THINGS, spots, strict=True))
    }
    order = random.permutation(list(things)).tolist()
    present = {TAUGHT: set(order[:2]), "changed": set(order[1:]), "restored": set(order[:2])}
    _, ids = (whole := arena().with_(*things.values())).render(pose, daylight(lap), _SIZE)
    masks = {number: mask for number, each in things.items() if (mask := whole.mask(ids, each.name)).any()}
    shown = {number: (*np.multiply(boxes.box_of(mask), _SIZE * 2), mask.mean()) for number, mask in masks.items()}
    frames = [FrameTruth(at=(0, 0, 0), facing=(0, 0, 0), boxes=shown)] * _LOOKS_A_STOP

    def views(numbers: set[int]) -> list[View]:
        picture, _ = arena().with_(*(things[each] for each in numbers)).render(pose, daylight(lap), _SIZE)
        noisy = (np.clip(picture + random.normal(0, 2, picture.shape), 0, 255).astype(np.uint8) for _ in frames)
        return [engine.view(working_image(each)) for each in noisy]

    rehearsal, laps = Rehearsal(engine, judges), Laps()
    for name, numbers in present.items():
        updates = enumerate(rehearsal.drive(views(numbers), "learn" if name == TAUGHT else "inspect"))
        laps[name] = {at: restored(portable(each.inspection.look)) for at, each in updates if each.inspection}
    del laps[TAUGHT]
    truths = {name: LapTruth(present=numbers, frames=frames) for name, numbers in present.items()}
    return Site(Path(), truths, {}, Calibration(*_SIZE, (1, 0, 0, 0, 1, 0, 0, 0, 1))), laps
