"""Tells a date from a time that only counts from a recording's start."""

_EARLIEST_S, _LATEST_S = 10**8, 10**11  # 1973, and far past any clock


def is_date(time_s: float) -> bool:
    return _EARLIEST_S < time_s < _LATEST_S
