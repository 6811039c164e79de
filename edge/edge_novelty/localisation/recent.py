"""When a keyframe of this pass may serve as a reference: the camera stands at it, or has left it and come back."""

import numpy as np

from edge_novelty.map.keyframes import Keyframe
from edge_novelty.map.site import Map
from edge_novelty.thresholds import (
    DWELL_S,
    KEYFRAME_SCORE,
    KEYFRAME_SHIFT,
    NEIGHBOURHOOD_LINKS,
    RETURN_SHARE,
)
from novelty_models.arrays import Floats, Mask
from novelty_models.geometry.registration import Query


class RecentKeyframes:
    def __init__(self) -> None:
        self._ids, self._lowest = np.zeros(0, int), np.zeros(0)
        self._newest_s = 0.0
        self._stands: list[int] = []  # where the camera has stood, the latest first

    def add(self, keyframe: int, clock_s: float) -> None:
        self._ids, self._lowest = np.append(self._ids, keyframe), np.append(self._lowest, 1.0)
        self._newest_s = clock_s

    def just_stored(self, site: Map) -> Mask:
        """Over the index's rows: too near behind the camera to be either a revisit or a look-alike."""
        return np.isin(site.index["id"], self._ids[-2 * NEIGHBOURHOOD_LINKS :])

    def not_returned_to(self, site: Map, likeness: Floats) -> Mask:
        """Over the index's rows. Going by likeness, not by time, makes it proof against speed and clock jumps."""
        ids = site.index["id"]
        rows = np.minimum(ids.searchsorted(self._ids), len(ids) - 1)
        kept = ids[rows] == self._ids
        rows, self._ids = rows[kept], self._ids[kept]
        self._lowest = np.minimum(self._lowest[kept], likeness[rows])
        regained = (likeness[rows] - self._lowest) / np.maximum(1 - self._lowest, 1e-6)
        # Likeness wobbles, so a keyframe just behind must regain nearly all that it lost.
        needed = np.where(self.just_stored(site)[rows], 1 - RETURN_SHARE, RETURN_SHARE)
        recent = np.zeros(len(ids), bool)
        recent[rows] = regained < needed
        return recent

    def standing_at(self, site: Map, query: Query, allowed: Mask, clock_s: float) -> Keyframe | None:
        """Earlier stands come first: the new place that someone makes by filling the picture must not outlast them."""
        newest = self._ids[-1:].tolist()
        for keyframe_id in dict.fromkeys([*sorted(self._stands), *newest]):
            if (
                site.holds(keyframe_id)
                and allowed[site.index.row(keyframe_id)]
                and (kept := site.keyframe(keyframe_id))
            ):
                registration = query.against(kept.view)
                swaying = registration.shift < KEYFRAME_SHIFT / 2 and registration.score > KEYFRAME_SCORE
                if registration.still or (swaying and clock_s - self._newest_s >= DWELL_S):
                    self._stands = list(dict.fromkeys([keyframe_id, *self._stands]))[:2]
                    return kept
        return None
