"""Whether the camera has gone past what was taught, although it can still see it."""

from typing import NamedTuple

from edge_novelty.pipeline.search import NEIGHBOURHOOD, Match
from novelty_models.geometry.registration import Query
from novelty_models.views import View

# On the training routes this doubts under 2% of looks on the route, and 85% of those four photos or more past it.
_FADED_SHARE, _WEAK_SCORE = 0.65, 0.2
_MOVED_SHIFT, _KEPT_S = 0.03, 20.0


class _Peak(NamedTuple):
    score: float
    seen_from: View
    clock_s: float


class Approach:
    """On a route the next place takes over as a match fades. Past its end none does, and parallax grows."""

    def __init__(self) -> None:
        self._peaks: dict[int, _Peak] = {}

    def has_left(self, nearby: list[Match], query: Query, clock_s: float) -> bool:
        """`nearby` has the best match first."""
        best = nearby[0]
        scores = {match.place: match.score for match in sorted(nearby, key=lambda match: match.score)}
        self._peaks = {
            place: peak
            for place, peak in self._peaks.items()
            if abs(place - best.place) <= NEIGHBOURHOOD and clock_s - peak.clock_s < _KEPT_S
        }
        for place, score in scores.items():
            if place not in self._peaks or score >= self._peaks[place].score:
                self._peaks[place] = _Peak(score, query.view, clock_s)
        foremost = max(place for place in scores if place <= best.place + NEIGHBOURHOOD)
        faded = all(scores[place] < _FADED_SHARE * self._peaks[place].score for place in (best.place, foremost))
        if not faded or best.score >= _WEAK_SCORE:
            return False
        return query.against(self._peaks[best.place].seen_from).shift > _MOVED_SHIFT  # else the scene has changed
