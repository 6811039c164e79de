"""Which views are worth storing: enough to cover light and viewpoint, and no more."""

from dataclasses import dataclass, replace

import numpy as np

from edge_novelty.memory.hints import hint_of
from edge_novelty.memory.store import Memory
from edge_novelty.pipeline.glances import Glance
from edge_novelty.pipeline.search import Match
from novelty_models.arrays import Mask
from novelty_models.geometry.registration import Query
from novelty_models.views import View

VIEWS_A_PLACE = 5
_NEW_PLACE_SHIFT, _NEW_PHOTO_SHIFT, _NEW_PLACE_SCORE = 0.07, 0.02, 0.4
_NEW_GROUND_COVERAGE, _UNLIKE_SCORE, _LARGEST_HOLE = 0.7, 0.6, 0.3
_SECOND_VIEW_AFTER_S, _ANOTHER_VIEW_AFTER_S = 2.0, 30.0


@dataclass(frozen=True)
class Keep:
    view: View
    place: int


class Keeper:
    def __init__(self, memory: Memory, tag: str) -> None:
        self._memory, self._tag = memory, tag
        self._last: Keep | None = None
        self._kept_at_s: dict[int, float] = {}  # by place, in this pass

    @property
    def last_place(self) -> int | None:
        return self._last.place if self._last else None

    def forget_pass(self) -> None:
        self._last = None

    def at_new_place(self, query: Query, glance: Glance, at_rest: bool) -> Keep | None:
        """A camera at rest needs a view from just there, to be judged against."""
        return Keep(query.view, self._memory.new_place()) if at_rest or self._moved_on(query, glance) else None

    def _moved_on(self, query: Query, glance: Glance) -> bool:
        if self._last is None:
            return True
        since = query.against(self._last.view)
        return (
            since.shift >= (_NEW_PHOTO_SHIFT if glance.is_photo else _NEW_PLACE_SHIFT)
            or since.score <= _NEW_PLACE_SCORE
        )

    def at_known_place(
        self, query: Query, glance: Glance, best: Match, holes: Mask, coverage: float, wanted: bool
    ) -> Keep | None:
        """`holes` is what is, or may be, a finding. `wanted` asks for a view however like the others it is."""
        view, place = query.view, best.place
        if holes.mean() > _LARGEST_HOLE:
            return None
        kept = replace(view, unobserved=holes if view.unobserved is None else holes | view.unobserved)
        if coverage < _NEW_GROUND_COVERAGE and best.registration.shift > _NEW_PLACE_SHIFT:
            return Keep(kept, self._memory.new_place()) if self._moved_on(query, glance) else None
        waited_s = glance.clock_s - self._kept_at_s.get(place, -np.inf)
        unlike = best.score < _UNLIKE_SCORE * (1 - 2 * holes.mean())
        useful = (wanted and waited_s >= _SECOND_VIEW_AFTER_S) or (unlike and waited_s >= _ANOTHER_VIEW_AFTER_S)
        return Keep(kept, place) if useful else None

    def store(self, keep: Keep, glance: Glance, taught: bool) -> int:
        """Inside a transaction."""
        memory = self._memory
        view_id = memory.views.add(
            keep.view, keep.place, glance.frame, hint_of(glance.source.meta), memory.pass_number, taught, self._tag
        )
        memory.database.execute(
            "INSERT OR IGNORE INTO places (id, last_pass) VALUES (?, ?)", keep.place, memory.pass_number
        )
        self._thin_out(keep.place)
        return view_id

    def stored(self, keep: Keep, glance: Glance) -> None:
        self._last = keep
        self._kept_at_s = {
            place: at_s for place, at_s in self._kept_at_s.items() if glance.clock_s - at_s < _ANOTHER_VIEW_AFTER_S
        }
        self._kept_at_s[keep.place] = glance.clock_s

    def _thin_out(self, place: int) -> None:
        """Drops the view most like another. The founding view stays, and so does a finding's only anchor."""
        index = self._memory.views.index
        ids = index.of_place(place)
        if len(ids) <= VIEWS_A_PLACE:
            return
        descriptors = index.descriptors[index["place"] == place]
        redundancy = dict(zip(ids, (descriptors @ descriptors.T - 2 * np.eye(len(ids))).max(axis=1), strict=True))
        for finding in self._memory.findings:
            if len(anchors := [view_id for view_id in ids if view_id in finding.anchors]) == 1:
                redundancy[anchors[0]] -= 2
        self._memory.views.remove([max(ids[1:-1], key=redundancy.__getitem__)])
