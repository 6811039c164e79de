"""Drives the real step over encoded footage with the map in RAM, and keeps its looks for the tracker to replay."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from edge_novelty.attention.glances import Glance
from edge_novelty.choices import Mode
from edge_novelty.judges import Judges
from edge_novelty.map.keyframes import Keyframe
from edge_novelty.map.site import Map
from edge_novelty.perception import Perception
from edge_novelty.step import Pass, Update, step
from edge_novelty.tools.evaluation.sites import TAUGHT, Site
from edge_novelty.tools.fitting.footage import cache_file, encoded
from edge_novelty.tracking.detections import DetectionFeatures
from edge_novelty.tracking.looks import Look
from edge_novelty.tracking.tracker import Changes
from novelty_models.arrays import Image
from novelty_models.engine import Engine
from novelty_models.views import View
from novelty_streams.calibration import Calibration
from novelty_streams.frames import Frame
from novelty_streams.poses import Trajectory, read_trajectory

_STEP_S = 0.25
Laps = dict[str, dict[int, Look]]  # by lap and frame


@dataclass(frozen=True)
class _Encoded(Perception):
    """Gives back the view whose picture it is shown."""

    views: dict[int, View] = field(default_factory=dict)

    def view(self, picture: Image) -> View:
        return replace(self.views[id(picture)])  # a copy, so that what it works out lazily is let go with it


class Rehearsal:
    """A memory that is never written."""

    def __init__(self, engine: Engine, judges: Judges) -> None:
        self._engine, self._judges, self._passes = engine, judges, 0
        self.keyframes: dict[int, Keyframe] = {}
        self.site = Map(lambda at: replace(self.keyframes[at], view=replace(self.keyframes[at].view)))

    def drive(
        self, views: Sequence[View], mode: Mode, poses: Trajectory | None = None, calibration: Calibration | None = None
    ) -> Iterator[Update]:
        self._passes += 1
        perception = _Encoded(self._engine, views={id(view.image): view for view in views})
        current = Pass(self._passes, perception, self._judges, pose_radius_m=np.inf)
        for index, view in enumerate(views):
            time_s = index * _STEP_S
            source = Frame(
                view.image, time_s, meta={"camera_pose": poses.at(time_s) if poses else None}, calibration=calibration
            )
            update = step(self.site, current, Glance(source, {"index": index}, time_s, _STEP_S, time_s), mode)
            if new := update.growth.new:
                self.keyframes[new.keyframe.id] = replace(new.keyframe, view=replace(new.keyframe.view))
            apply_changes(self.site, update.changes)
            self.site.grow(update.growth)
            yield update


def apply_changes(site: Map, changes: Changes) -> None:
    site.last_finding += len(changes.opened)
    for finding in changes.findings.values():
        site.put_finding(finding)


def portable(look: Look) -> Look:
    """Small, and free of the map and the pictures."""
    matches = {keyframe: look.around.correspondence(keyframe) for keyframe in look.around.reach}
    return replace(
        look,
        around=replace(look.around, correspondence=matches.get),
        probability={change: each.astype(np.float16) for change, each in look.probability.items()},
        witnesses=look.witnesses.astype(np.int8),
        tokens=look.tokens.astype(np.float16),
        reference_tokens=look.reference_tokens.astype(np.float16),
    )


def restored(look: Look) -> Look:
    return replace(
        look,
        probability={change: each.astype(np.float32) for change, each in look.probability.items()},
        tokens=look.tokens.astype(np.float32),
        reference_tokens=look.reference_tokens.astype(np.float32),
    )


def _perceive(site: Site, engine: Engine, judges: Judges, cache: Path) -> Laps:
    rehearsal, laps = Rehearsal(engine, judges), Laps()
    for lap in site.laps:
        views = encoded(site.folder / f"{lap}.mp4", engine, cache)
        trajectory = read_trajectory(site.folder / f"{lap}.tum")
        updates = rehearsal.drive(views, "learn" if lap == TAUGHT else "auto", trajectory, site.calibration)
        laps[lap] = {at: portable(each.inspection.look) for at, each in enumerate(updates) if each.inspection}
    del laps[TAUGHT]
    return laps


def looks_of(site: Site, engine: Engine, judges: Judges, cache: Path) -> Laps:
    """The judged looks of every lap after the taught one. They are made once, and kept in `cache`."""
    recipe = " ".join([engine.recipe, *DetectionFeatures._fields, *Look.__annotations__])
    path = cache_file(cache, site.folder / "truth.json", recipe).with_suffix(".looks")
    if not path.exists():
        (partial := path.with_suffix(".partial")).write_bytes(pickle.dumps(_perceive(site, engine, judges, cache)))
        partial.replace(path)
    laps: Laps = pickle.loads(path.read_bytes())
    return {lap: {index: restored(look) for index, look in looks.items()} for lap, looks in laps.items()}
