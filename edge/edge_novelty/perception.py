"""From pictures to what the tracker reads: encoding, comparing with references, and detecting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import compress

import numpy as np

from edge_novelty import agreement
from edge_novelty.localisation.search import Match
from edge_novelty.map import boxes
from edge_novelty.map.boxes import Correspondence
from edge_novelty.map.cameras import Camera
from edge_novelty.map.site import Map
from edge_novelty.map.surroundings import Surroundings
from edge_novelty.motion import Motion
from edge_novelty.stopwatch import Stopwatch
from edge_novelty.thresholds import MARGIN_CELLS, SMALLEST_SHARE, SUSPECT_PROBABILITY
from edge_novelty.tracking.detections import detect
from edge_novelty.tracking.looks import Look, Moment
from novelty_models.arrays import Floats, Image, Mask, area_mask, grown
from novelty_models.closer import look_closer
from novelty_models.engine import Comparison, Engine
from novelty_models.geometry.registration import Query, Registration
from novelty_models.views import CELLS_PER_TOKEN, DETAIL_ZOOM, View, detail_image, has_detail, working_image


def _ignored_cells(areas: Sequence[boxes.Box], view: View) -> Mask:
    return grown(area_mask(areas, view.shape), 1) if areas else np.zeros(view.shape, bool)


def view_without(engine: Engine, picture: Image, areas: Sequence[boxes.Box]) -> View:
    """The areas are blanked, so that they sway no token and are never stored."""

    def blanked(image: Image) -> Image:
        return np.where(area_mask(areas, image.shape)[..., None], np.uint8(127), image) if areas else image

    view = engine.view(blanked(working_image(picture)))
    view = replace(view, detail=cache(lambda: blanked(detail_image(picture)))) if has_detail(picture) else view
    return view.without(_ignored_cells(areas, view)) if areas else view


def _brought_tokens(best: Registration) -> Floats:
    middle = np.s_[CELLS_PER_TOKEN // 2 :: CELLS_PER_TOKEN]
    rows, columns = best.reference.grid
    x, y = np.clip(best.bent[middle, middle] // CELLS_PER_TOKEN, 0, [columns - 1, rows - 1]).astype(int).T
    tokens: Floats = best.reference.matching_tokens[(y * columns + x).T]
    return tokens


def _with_obstacle(comparison: Comparison, obstacle: Mask) -> Comparison:
    """The head knows things by their outlines, and says little of one that fills the view."""
    if not obstacle.any():
        return comparison
    went = comparison.missing[obstacle].mean() > 0.5
    appeared, missing = (
        np.where(obstacle, np.float32(is_so), each)
        for is_so, each in ((not went, comparison.appeared), (went, comparison.missing))
    )
    return replace(comparison, appeared=appeared, missing=missing, witnesses=np.maximum(comparison.witnesses, obstacle))


@dataclass(frozen=True)
class Inspection:
    look: Look
    wanted: Mask  # the cells that nobody asked to ignore
    watched: Mask  # those of them that the camera could see, which may be reported
    suspect: Mask  # those that may have changed, even if they are withheld
    unmatched: Mask  # those that are like no reference, changed or not
    is_blocked: bool

    @property
    def overlap(self) -> float:
        """The share of what is watched that some reference shows."""
        return float(np.count_nonzero(self.look.witnesses) / max(self.watched.sum(), 1))

    def coverage(self, excused: Mask) -> float:
        """The share of what is wanted that was seen to match."""
        matched = (self.look.witnesses > 0) & (excused | ~(self.suspect | self.unmatched))
        return float(np.count_nonzero(matched) / max(self.wanted.sum(), 1))


@dataclass(frozen=True)
class Perception:
    engine: Engine
    threshold: float = 0.5
    ignore: list[boxes.Box] = field(default_factory=list)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    def view(self, picture: Image) -> View:
        return view_without(self.engine, picture, self.ignore)

    def inspect(
        self,
        site: Map,
        query: Query,
        references: list[Match],
        is_recognised: bool,
        motion: Motion,
        moment: Moment,
        camera: Camera | None,
        withheld: Callable[[Mask], Mask],
    ) -> Inspection:
        """A route or a pose can settle the place although the view is not recognised. `withheld` picks out, from what
        has changed, what is too near the camera to be part of the place."""
        view = query.view
        registrations = [match.registration for match in references]
        with self.stopwatch("compare"):
            comparison = self.engine.compare(registrations)
            likenesses = [agreement.likeness(each) for each in registrations]
            comparison = self._also_against_taught(site, comparison, references, likenesses)
            zoom = 1
            if view.detail and (moment.is_lone or motion.at_rest):  # no nearer view of these things is coming
                comparison, zoom = look_closer(self.engine, comparison, registrations), DETAIL_ZOOM
            unmatched, obstacle = map(
                agreement.in_cells, agreement.unmatched(agreement.best_of(likenesses), is_recognised)
            )
        around = Surroundings.of(site, query, [match.id for match in references], bool(obstacle.any()))
        watched = wanted = ~(around.areas(site, "ignored", view.shape) | _ignored_cells(self.ignore, view))
        if view.unobserved is not None:
            watched = watched & ~view.unobserved
        comparison = _with_obstacle(comparison, obstacle & watched)
        suspect = watched & (comparison.appeared + comparison.missing > min(SUSPECT_PROBABILITY, self.threshold))
        watched = watched & ~withheld(suspect)

        with self.stopwatch("detect"):
            look = Look(
                moment,
                references[0].keyframe.place,
                around,
                Correspondence.of(motion.since_last) if motion.since_last else None,
                detect(self.engine, comparison, registrations, watched, self.threshold, zoom),
                {"appeared": comparison.appeared, "missing": comparison.missing},
                comparison.witnesses * watched,
                view.matching_tokens.reshape(*view.grid, -1),
                _brought_tokens(registrations[0]),
                camera,
                site.index.pose(references[0].id),
            )
        return Inspection(look, wanted, watched, suspect, watched & unmatched, bool(obstacle[watched].any()))

    def _also_against_taught(
        self, site: Map, comparison: Comparison, references: list[Match], likenesses: list[Floats]
    ) -> Comparison:
        """Later views may have a hole where a thing stands, or have learned a slow change a little at a time."""
        kinds = [site.is_original(match.id) for match in references]
        if all(kinds) or not any(kinds):
            return comparison
        taught = [match.registration for match in compress(references, kinds)]
        then = agreement.best_of(list(compress(likenesses, kinds)))
        later = agreement.best_of([each for each, is_taught in zip(likenesses, kinds, strict=True) if not is_taught])
        drifted = agreement.in_cells(agreement.drifted(then, later))
        holes = agreement.in_cells(~np.isnan(then) & np.isnan(later)) & (comparison.witnesses == 0)
        if not drifted.any() and holes.mean() < 4 * SMALLEST_SHARE:
            return comparison
        second, where = self.engine.compare(taught), drifted | grown(holes, 2 * MARGIN_CELLS)
        return replace(
            comparison,
            appeared=np.maximum(comparison.appeared, second.appeared * where),
            missing=np.maximum(comparison.missing, second.missing * where),
            witnesses=np.maximum(comparison.witnesses, second.witnesses * where),
        )
