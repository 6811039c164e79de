"""Whether the best match is a revisit. No fixed score can say: a wrong corridor outscores the right park in snow.

The yardstick is the strangers, the likest views from elsewhere. Every look shows how far the best of them
stands out from the rest by chance, and a revisit has to stand out further.
"""

import math
from statistics import fmean
from typing import NamedTuple

from novelty_models.geometry.registration import Registration

_SLOWEST_RATE, _LARGEST_CHANCE = 0.04, 0.3
_LEAST_SPREAD, _SPREADS_TO_ACCEPT = 0.012, 2.6
_SAME_SCORE, _RICH_SCORE, _SAME_LIGHT_SCORE, _NO_MATCH_SCORE = 0.5, 0.24, 0.15, 0.008
_SURE_SUPPORT, _SURE_CORNERS = 0.65, 50
_BEST_LOOK_ALIKE_SCORE, _MOST_LOOK_ALIKE_CORNERS = 0.28, 33
_TWIN_SHARE, _LOOK_ALIKE_SHARE = 0.92, 0.75


class Circumstances(NamedTuple):
    expected: float  # how much of the last look's belief led to this place
    vouched: bool  # the sender's waypoint is this place's
    standing: bool  # the camera has not moved since it stored this view
    same_pass: bool


def _odds(probability: float) -> float:
    return probability / (1 - probability)


def _with_geometry(evidence: float, best: Registration, same_light: bool) -> float:
    """Where many tokens match, the pixels can speak: a look-alike has the same kinds of things, but in other spots."""
    score, support = best.score, best.support
    if support > _SURE_SUPPORT:
        return max(evidence, 3)
    if support > score and len(best.corners) > _SURE_CORNERS:
        return max(evidence, 1.5)
    if support < score and (same_light or score > _RICH_SCORE):
        return min(evidence, -1.5)
    return evidence - 3 * (support < 0.75 * score)


def _beyond_any_look_alike(best: Registration) -> bool:
    """For when strangers or the way here cannot say. Corridors share kinds of things, but few exact corners."""
    return best.score > _BEST_LOOK_ALIKE_SCORE or len(best.corners) > _MOST_LOOK_ALIKE_CORNERS


def has_a_twin(best: Registration, rival_score: float) -> bool:
    if rival_score > _TWIN_SHARE * best.score:
        return True
    return rival_score > _LOOK_ALIKE_SHARE * best.score and not _beyond_any_look_alike(best)


class Acceptance:
    def __init__(self) -> None:
        # All in roots of scores, whose noise is about the same at every level.
        self._background, self._chance_margin, self._variance = 0.2, 0.04, 0.03**2
        self._known, self._rate, self._calibrated = 0.5, 0.3, False

    def _yardstick(self, strangers: list[float]) -> float:
        roots = sorted(map(math.sqrt, strangers), reverse=True)
        return fmean(roots[1:4]) if len(roots) > 2 else self._background

    def spreads(self, score: float, strangers: list[float]) -> float:
        """How much farther than by chance a score stands out from these, or from the usual ones if they are too few."""
        margin = math.sqrt(score) - self._yardstick(strangers) - self._chance_margin
        return margin / max(math.sqrt(self._variance), _LEAST_SPREAD)

    def _calibrate(self, strangers: list[float]) -> None:
        background = self._yardstick(strangers)
        surprise = math.sqrt(max(strangers)) - background - self._chance_margin
        if surprise < _LARGEST_CHANCE:
            self._calibrated = True
            self._background += self._rate * (background - self._background)
            self._chance_margin += self._rate * surprise
            self._variance += self._rate * (surprise**2 - self._variance)
            self._rate = max(self._rate / (1 + self._rate / 2), _SLOWEST_RATE)

    def update(self, best: Registration, strangers: list[float], circumstances: Circumstances) -> float:
        """The probability of a revisit."""
        expected, vouched, standing, same_pass = circumstances
        score, measured = best.score, len(strangers) > 2
        evidence = min(max(1.3 * (self.spreads(score, strangers) - _SPREADS_TO_ACCEPT), -4), 5) + 3 * vouched
        unmeasured = not (self._calibrated or measured or vouched)
        if standing or score > _SAME_SCORE:
            evidence = 9
        elif score < (_SAME_LIGHT_SCORE if same_pass else _NO_MATCH_SCORE) or (
            unmeasured and not _beyond_any_look_alike(best)
        ):
            evidence = min(evidence, -2)
        elif score > _SAME_LIGHT_SCORE:
            evidence = _with_geometry(evidence, best, same_pass)
        if measured:
            self._calibrate(strangers)
        prior = 0.1 + self._known * (0.2 + 0.65 * min(2 * expected, 1))
        odds = _odds(prior) * math.exp(evidence)
        self._known = odds / (1 + odds)
        return self._known
