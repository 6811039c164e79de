"""What a sender says of where a frame was taken."""

import math
from typing import Any, NamedTuple

from edge_novelty.map.cameras import Pose
from novelty_streams.frames import Meta


class Hint(NamedTuple):
    waypoint: str | None = None
    x_m: float = math.nan
    y_m: float = math.nan
    z_m: float = 0.0
    quaternion: tuple[float, ...] | None = None  # x, y, z, w of the optical frame, if the position is the camera's

    @property
    def pose(self) -> Pose | None:
        return Pose.of(self[1:4], self.quaternion) if self.quaternion else None


def _position(pose: Any) -> list[Any]:
    """From [x, y, ...], {x, y, z} or a ROS pose. A list's third number may be a heading, so it is not read."""
    if isinstance(pose, dict):
        inner = pose.get("pose", pose.get("position"))
        return [pose.get("x"), pose.get("y"), pose.get("z", 0)] if inner is None else _position(inner)
    return [*pose[:2], 0] if isinstance(pose, list) else []


def _are_numbers(values: Any, count: int) -> bool:
    return (
        isinstance(values, list)
        and len(values) == count
        and all(type(value) in (int, float) and abs(value) < 1e12 for value in values)
    )


def hint_of(meta: Meta | None) -> Hint:
    meta = meta or {}
    waypoint = None if meta.get("waypoint") in (None, "") else str(meta["waypoint"])[:200]
    if _are_numbers(camera := meta.get("camera_pose", []), 7) and math.hypot(*camera[3:]) > 1e-6:
        return Hint(waypoint, camera[0], camera[1], camera[2], tuple(camera[3:]))
    position = _position(meta.get("pose"))
    return Hint(waypoint, *(position if _are_numbers(position, 3) else ()))
