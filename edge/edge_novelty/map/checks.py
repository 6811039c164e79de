"""What a pass has done at each keyframe, and what that makes of a place."""

from enum import IntEnum

from edge_novelty.thresholds import NEW_GROUND_COVERAGE


class Check(IntEnum):
    """The higher one stands. The numbers are stored."""

    NOT_VISITED = 0
    PASSED = 1  # one link from where a look matched: seen, but not stood at
    NOT_JUDGED = 2
    BLOCKED = 3
    CHECKED = 4


def place_result(checks: list[Check]) -> str:
    """A place is checked only if the camera was at it, and saw most of it match."""
    matched = checks.count(Check.CHECKED) + checks.count(Check.PASSED)
    if Check.BLOCKED in checks:
        return "blocked"
    if Check.CHECKED in checks and matched >= NEW_GROUND_COVERAGE * len(checks):
        return "checked"
    return "not_judged" if max(checks) > Check.PASSED else "not_visited"
