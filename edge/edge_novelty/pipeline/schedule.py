"""When a look is due."""

import numpy as np

from edge_novelty.pipeline.glances import Glance, noticeable

_SHORTEST_IDLE_S, _LONGEST_IDLE_S = 1.0, 30.0
_NOTICEABLE_VALUES = 6  # of a 76x60x3 thumbnail, where 0.2% of the frame is 27 values


def _differs(one: Glance, other: Glance) -> bool:
    if one.thumbnail is None or other.thumbnail is None or one.fault != other.fault:
        return True
    if one.is_photo:
        assert one.source.image is not None and other.source.image is not None
        return not np.array_equal(one.source.image, other.source.image)
    return int(np.count_nonzero(noticeable(one.thumbnail, other.thumbnail))) >= _NOTICEABLE_VALUES


class Schedule:
    """A look follows a change in the picture, a newly novel patch or an open question. Idle looks thin out."""

    def __init__(self, most_per_s: float) -> None:
        self._interval_s = 1 / most_per_s
        self._last: Glance | None = None
        self._idle_s = _SHORTEST_IDLE_S

    def due(self, glance: Glance, question_open: bool) -> bool:
        """Answering yes counts as the look being taken."""
        last = self._last
        if last is not None:
            waited_s = glance.clock_s - last.clock_s
            if waited_s < 0.95 * self._interval_s and not glance.is_photo:
                return False
            newly_novel = glance.novel.any() and not last.novel.any()
            if newly_novel or _differs(glance, last):
                self._idle_s = _SHORTEST_IDLE_S
            elif waited_s >= self._idle_s:
                self._idle_s = min(2 * self._idle_s, _LONGEST_IDLE_S)
            elif not question_open:
                return False
        self._last = glance
        return True

    def look_again(self) -> None:
        self._last = None
