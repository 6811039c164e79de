"""A camera in the map frame: from points in its picture to rays, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from novelty_models.arrays import Floats, unit_rows
from novelty_streams.calibration import Calibration


class Pose(NamedTuple):
    position: Floats  # (3,), in metres
    rotation: Floats  # (3, 3): its columns are the picture's right, down and ahead

    @classmethod
    def of(cls, position: Sequence[float], quaternion: Sequence[float]) -> "Pose":
        x, y, z, w = unit_rows(np.array(quaternion, float))
        cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        return cls(np.array(position, float), np.eye(3) + 2 * w * cross + 2 * cross @ cross)

    @property
    def facing(self) -> Floats:
        return self.rotation[:, 2]


@dataclass(frozen=True, eq=False)
class Camera:
    """Points in the picture are (n, 2) shares of its width and height."""

    pose: Pose
    calibration: Calibration

    def rays(self, points: Floats) -> Floats:
        """(n, 3) unit directions."""
        normalised = self.calibration.undistorted(points)
        return unit_rows(np.column_stack([normalised, np.ones(len(points))]) @ self.pose.rotation.T)

    def project(self, positions: Floats) -> Floats | None:
        """Where (n, 3) positions show, or None unless all lie ahead."""
        local = (positions - self.pose.position) @ self.pose.rotation
        return self.calibration.distorted(local[:, :2] / local[:, 2:]) if (local[:, 2] > 0).all() else None
