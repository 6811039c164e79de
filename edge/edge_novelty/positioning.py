"""Gives frames the poses and the calibration that the settings name."""

import logging
from dataclasses import replace
from pathlib import Path

from edge_novelty.errors import NoveltyError
from edge_novelty.map.hints import hint_of
from novelty_streams.calibration import read_calibration
from novelty_streams.frames import Frame
from novelty_streams.poses import posed, read_trajectory

_log = logging.getLogger(__name__)


class Positioning:
    """The files take the place of what a frame brings."""

    def __init__(self, poses: Path | None, calibration: Path | None) -> None:
        self.trajectory = read_trajectory(poses) if poses else None
        self._calibration = read_calibration(calibration) if calibration else None
        self._has_warned = False

    def placed(self, frame: Frame) -> Frame:
        if self.trajectory:
            frame = next(posed([frame], self.trajectory))
        pose = (frame.meta or {}).get("camera_pose")
        if pose is not None and not hint_of(frame.meta).quaternion and not self._has_warned:
            self._has_warned = True
            _log.warning("A frame's camera_pose is not [x, y, z, qx, qy, qz, qw], and was passed over.")
        if not (calibration := self._calibration) or frame.image is None:
            return frame
        width, height = frame.size
        if abs(width * calibration.height / (height * calibration.width) - 1) > 0.02:
            raise NoveltyError(
                f"The calibration is for {calibration.width}x{calibration.height} pictures, and these are"
                f" {width}x{height}. Calibrate the camera in this format."
            )
        return replace(frame, calibration=calibration)
