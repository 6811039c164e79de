"""What a sender says of where a frame was taken."""

import math
from typing import Any, NamedTuple

from novelty_streams.frames import Meta


class Hint(NamedTuple):
    waypoint: str | None = None
    x_m: float = math.nan
    y_m: float = math.nan
    z_m: float = 0.0


def _position(pose: Any) -> list[Any]:
    """From [x, y, ...], {x, y, z} or a ROS pose. A list's third number may be a heading, so it is not read."""
    if isinstance(pose, dict):
        inner = pose.get("pose", pose.get("position"))
        return [pose.get("x"), pose.get("y"), pose.get("z", 0)] if inner is None else _position(inner)
    return [*pose[:2], 0] if isinstance(pose, list) else []


def hint_of(meta: Meta | None) -> Hint:
    waypoint, position = (meta or {}).get("waypoint"), _position((meta or {}).get("pose"))
    placed = len(position) == 3 and all(type(value) in (int, float) and abs(value) < 1e12 for value in position)
    return Hint(None if waypoint in (None, "") else str(waypoint)[:200], *(position if placed else ()))
