"""From pictures to what the tracker reads: encoding, comparing with references, and detecting."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from edge_novelty.localisation.search import Match
from edge_novelty.map import boxes
from edge_novelty.map.boxes import Correspondence
from edge_novelty.map.cameras import Camera
from edge_novelty.map.site import Map
from edge_novelty.map.surroundings import Surroundings
from edge_novelty.motion import Motion
from edge_novelty.stopwatch import Stopwatch
from edge_novelty.thresholds import SUSPECT_PROBABILITY
from edge_novelty.tracking.detections import detect
from edge_novelty.tracking.looks import Look, Moment
from novelty_models.arrays import Floats, Image, Mask, area_mask, grown
from novelty_models.engine import Engine
from novelty_models.geometry.registration import Query, Registration
from novelty_models.views import CELLS_PER_TOKEN, View, working_image


def view_without(engine: Engine, image: Image, areas: Sequence[boxes.Box]) -> View:
    """The areas are blanked, so that they sway no token and are never stored."""
    if not areas:
        return engine.view(image)
    view = engine.view(np.where(area_mask(areas, image.shape)[..., None], np.uint8(127), image))
    return view.without(grown(area_mask(areas, view.shape), 1))


def _brought_tokens(best: Registration) -> Floats:
    middle = np.s_[CELLS_PER_TOKEN // 2 :: CELLS_PER_TOKEN]
    rows, columns = best.reference.grid
    x, y = np.clip(best.bent[middle, middle] // CELLS_PER_TOKEN, 0, [columns - 1, rows - 1]).astype(int).T
    tokens: Floats = best.reference.matching_tokens[(y * columns + x).T]
    return tokens


@dataclass(frozen=True)
class Inspection:
    look: Look
    watched: Mask  # the cells that may be reported
    suspect: Mask  # those that may have changed

    @property
    def coverage(self) -> float:
        return float(np.count_nonzero(self.look.witnesses[self.watched]) / max(self.watched.sum(), 1))


@dataclass(frozen=True)
class Perception:
    engine: Engine
    threshold: float = 0.5
    ignore: list[boxes.Box] = field(default_factory=list)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    def view(self, picture: Image) -> View:
        return view_without(self.engine, working_image(picture), self.ignore)

    def inspect(
        self, site: Map, query: Query, references: list[Match], motion: Motion, moment: Moment, camera: Camera | None
    ) -> Inspection:
        registrations, view = [match.registration for match in references], query.view
        with self.stopwatch("compare"):
            comparison = self.engine.compare(registrations)
        around = Surroundings.of(site, query, [match.id for match in references])
        watched = ~around.areas(site, "ignored", view.shape)
        if view.unobserved is not None:
            watched &= ~view.unobserved

        with self.stopwatch("detect"):
            look = Look(
                moment,
                references[0].keyframe.place,
                around,
                Correspondence.of(motion.since_last) if motion.since_last else None,
                detect(comparison, registrations, watched, self.threshold),
                {"appeared": comparison.appeared, "missing": comparison.missing},
                comparison.witnesses * watched,
                view.matching_tokens.reshape(*view.grid, -1),
                _brought_tokens(registrations[0]),
                camera,
                site.index.pose(references[0].id),
            )
        suspect = comparison.appeared + comparison.missing > min(SUSPECT_PROBABILITY, self.threshold)
        return Inspection(look, watched, watched & suspect)
