"""Whether the best match is a revisit. No fixed score can say: a wrong corridor outscores the right park in snow.

The yardstick is the strangers, the likest views from elsewhere. Every look shows how far the best of them
stands out from the rest by chance, and a revisit has to stand out further.
"""

import math
from statistics import fmean

from novelty_models.geometry.registration import Registration

_SLOWEST_RATE = 0.04
_LEAST_SPREAD, _SPREADS_TO_ACCEPT = 0.012, 2.0
_SAME_SCORE, _RICH_SCORE, _SAME_LIGHT_SCORE, _NO_MATCH_SCORE = 0.5, 0.24, 0.15, 0.008
_SURE_SUPPORT = 0.65
_BEST_LOOK_ALIKE_SCORE, _MOST_LOOK_ALIKE_CORNERS = 0.28, 33


def _odds(probability: float) -> float:
    return probability / (1 - probability)


def _with_geometry(evidence: float, score: float, support: float) -> float:
    """Where many tokens match, the pixels can speak: a look-alike has the same kinds of things, but in other spots."""
    if support > _SURE_SUPPORT:
        return max(evidence, 3)
    if support < score and score > _RICH_SCORE:
        return min(evidence, -1.5)
    return evidence - 3 * (support < 0.75 * score)


def beyond_any_look_alike(best: Registration) -> bool:
    """For when strangers or the way here cannot say. Corridors share kinds of things, but few exact corners."""
    return best.score > _BEST_LOOK_ALIKE_SCORE or len(best.corners) > _MOST_LOOK_ALIKE_CORNERS


class Acceptance:
    def __init__(self) -> None:
        # All in roots of scores, whose noise is about the same at every level.
        self._background, self._chance_margin, self._variance = 0.2, 0.04, 0.04**2
        self._known, self._rate, self._calibrated = 0.5, 0.3, False

    def update(
        self,
        best: Registration,
        strangers: list[float],
        expected: float,
        vouched: bool,
        standing: bool,
        same_pass: bool,
    ) -> float:
        """The probability of a revisit. `expected` is how much of the last look's belief led to this place."""
        score, roots = best.score, sorted(map(math.sqrt, strangers), reverse=True)
        background = fmean(roots[1:4]) if len(roots) > 2 else self._background
        spreads = (math.sqrt(score) - background - self._chance_margin) / max(math.sqrt(self._variance), _LEAST_SPREAD)
        evidence = min(max(1.3 * (spreads - _SPREADS_TO_ACCEPT), -4), 5) + 3 * vouched
        unmeasured = not (self._calibrated or len(roots) > 2 or vouched)
        if standing or score > _SAME_SCORE:
            evidence = 9
        elif score < (_SAME_LIGHT_SCORE if same_pass else _NO_MATCH_SCORE) or (
            unmeasured and not beyond_any_look_alike(best)
        ):
            evidence = min(evidence, -2)
        elif score > _SAME_LIGHT_SCORE:
            evidence = _with_geometry(evidence, score, best.support)
        # A larger surprise is a place that was stored twice.
        if len(roots) > 2 and (surprise := roots[0] - background - self._chance_margin) < 0.3:
            self._calibrated = True
            self._background += self._rate * (background - self._background)
            self._chance_margin += self._rate * surprise
            self._variance += self._rate * (surprise**2 - self._variance)
            self._rate = max(self._rate / (1 + self._rate / 2), _SLOWEST_RATE)
        prior = 0.1 + self._known * (0.2 + 0.65 * min(2 * expected, 1))
        odds = _odds(prior) * math.exp(evidence)
        self._known = odds / (1 + odds)
        return self._known
