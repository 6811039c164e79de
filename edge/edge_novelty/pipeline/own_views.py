"""When a view stored in this pass may serve as a reference: the camera stands at it, or has left it and come back."""

import numpy as np

from edge_novelty.memory.views import StoredView, ViewStore
from novelty_models.arrays import Floats, Mask
from novelty_models.geometry.registration import Query

_UNLIKE, _WAY_BACK, _LEFT_AFTER_VIEWS, _SHORTEST_LAP_S = 0.6, 0.25, 10, 5.0
_DWELL_S, _DWELL_SHIFT, _DWELL_SCORE, _STAND_KEPT_S = 3.0, 0.04, 0.3, 120.0


class OwnViews:
    def __init__(self, views: ViewStore) -> None:
        self._views = views
        self._ids, self._stored_s, self._lowest = np.zeros(0, int), np.zeros(0), np.zeros(0)
        self._stands: dict[int, float] = {}  # views that the camera stood at, and when it last did

    def add(self, view_id: int, clock_s: float) -> None:
        self._ids, self._stored_s = np.append(self._ids, view_id), np.append(self._stored_s, clock_s)
        self._lowest = np.append(self._lowest, 1.0)

    def holds(self, view_id: int) -> bool:
        return view_id in self._ids

    def not_yet_left(self, likeness: Floats, clock_s: float) -> Mask:
        """Over the index's rows. Going by likeness instead of by time makes it proof against speed and clock jumps."""
        ids = self._views.index["id"]
        rows = np.minimum(ids.searchsorted(self._ids), len(ids) - 1)
        kept = ids[rows] == self._ids
        rows, self._ids, self._stored_s = rows[kept], self._ids[kept], self._stored_s[kept]
        self._lowest = np.minimum(self._lowest[kept], likeness[rows])
        # Indoors everything is much alike, so a view is also left once enough others have followed it.
        left = (self._lowest < _UNLIKE) | (np.arange(len(rows))[::-1] > _LEFT_AFTER_VIEWS)
        returned = left & (likeness[rows] > self._lowest + _WAY_BACK * (1 - self._lowest))
        recent = np.zeros(len(ids), bool)
        recent[rows] = ~returned | (clock_s - self._stored_s < _SHORTEST_LAP_S)
        return recent

    def standing_at(self, query: Query, recent: Mask, clock_s: float) -> StoredView | None:
        """The one of the `recent` rows that the camera has not moved from.

        Earlier stands come first: the new place that someone makes by filling the picture must not outlast them.
        """
        recent_ids = self._views.index["id"][recent].tolist()
        for view_id in dict.fromkeys([*self._stands, *recent_ids[-1:]]):
            if view_id not in recent_ids or not (stored := self._views.get(view_id)):
                continue
            registration = query.against(stored.view)
            dwelling = registration.shift < _DWELL_SHIFT and registration.score > _DWELL_SCORE
            if registration.still or (dwelling and clock_s - self._stored_s[self._ids == view_id][-1] >= _DWELL_S):
                self._stands[view_id] = clock_s
                return stored
        fresh = [(view_id, at_s) for view_id, at_s in self._stands.items() if clock_s - at_s < _STAND_KEPT_S]
        self._stands = dict(fresh[:1] + fresh[1:][-1:])
        return None
