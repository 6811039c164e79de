"""When a look is due."""

import numpy as np

from edge_novelty.attention.glances import Glance, noticeable

_SHORTEST_IDLE_S, _LONGEST_IDLE_S = 1.0, 30.0
_NOTICEABLE_VALUES = 6  # of a 76x60x3 thumbnail, where 0.2% of the frame is 27 values


def _differs(one: Glance, other: Glance) -> bool:
    if one.thumbnail is None or other.thumbnail is None or one.fault != other.fault:
        return True
    if one.is_photo:
        assert one.source.image is not None and other.source.image is not None
        return not np.array_equal(one.source.image, other.source.image)
    return int(np.count_nonzero(noticeable(one.thumbnail, other.thumbnail))) >= _NOTICEABLE_VALUES


def _news(glance: Glance, last: Glance) -> bool:
    return bool(glance.novel.any() and not last.novel.any()) or _differs(glance, last)


class Schedule:
    """A look follows a change in the picture, a newly novel patch or an open question. Idle looks thin out."""

    def __init__(self, most_per_s: float) -> None:
        self._interval_s = 1 / most_per_s
        self._last: Glance | None = None
        self._idle_s, self._question_open = _SHORTEST_IDLE_S, False

    def due(self, glance: Glance) -> bool:
        """Changes nothing, so any thread may ask."""
        last = self._last
        if last is None:
            return True
        waited_s = glance.clock_s - last.clock_s
        if waited_s < 0.95 * self._interval_s and not glance.is_photo:
            return False
        return self._question_open or waited_s >= self._idle_s or _news(glance, last)

    def taken(self, glance: Glance, question_open: bool) -> None:
        if self._last is None or _news(glance, self._last):
            self._idle_s = _SHORTEST_IDLE_S
        elif glance.clock_s - self._last.clock_s >= self._idle_s:
            self._idle_s = min(2 * self._idle_s, _LONGEST_IDLE_S)
        self._last, self._question_open = glance, question_open

    def look_again(self) -> None:
        self._last = None
