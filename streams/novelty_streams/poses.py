"""Where a camera was, over time. A pose is [x, y, z, qx, qy, qz, qw], in metres."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from novelty_streams.calibration import Floats
from novelty_streams.errors import StreamError
from novelty_streams.frames import Frame

_SLACK_S = 0.1  # a row this near serves as it is, where there is nothing to interpolate towards
_GAP_SPACINGS = 5
_SHORTEST_GAP_S = 0.5  # so that a fast tracker's hiccup is bridged
_ROW = "time x y z qx qy qz qw"
_W_FIRST = re.compile(r"\b(q\w*)w\b\W+\1x\b", re.IGNORECASE)


class Trajectory:
    """Poses at times, in any order. Of two at one time, the later given holds."""

    def __init__(self, times_s: ArrayLike, poses: ArrayLike, slack_s: float = _SLACK_S) -> None:
        self._slack_s = slack_s
        self._times_s, last = np.unique(np.asarray(times_s, float)[::-1], return_index=True)
        self._poses = np.asarray(poses, float).reshape(-1, 7)[::-1][last]
        self._poses[:, 3:] /= np.linalg.norm(self._poses[:, 3:], axis=1, keepdims=True)
        spacings = np.sort(np.diff(self._times_s))
        usual_s = spacings[(len(spacings) - 1) // 2] if len(spacings) else 0
        self._longest_gap_s = max(_GAP_SPACINGS * usual_s, _SHORTEST_GAP_S)

    @property
    def span_s(self) -> tuple[float, float]:
        return float(self._times_s[0]), float(self._times_s[-1])

    def at(self, time_s: float) -> list[float] | None:
        """None outside the rows' span, and inside a gap much longer than their usual spacing."""
        after = int(np.searchsorted(self._times_s, time_s))
        around = slice(max(after - 1, 0), after + 1)
        times_s, poses = self._times_s[around], self._poses[around]
        if len(times_s) == 2 and times_s[1] - times_s[0] <= self._longest_gap_s:
            return _between(poses[0], poses[1], (time_s - times_s[0]) / (times_s[1] - times_s[0]))
        distances_s = np.abs(times_s - time_s)
        return poses[distances_s.argmin()].tolist() if distances_s.min() <= self._slack_s else None


def _between(one: Floats, other: Floats, share: float) -> list[float]:
    """Linear in position, and slerp the short way round in rotation."""
    cosine = float(one[3:] @ other[3:])
    turns = math.acos(min(abs(cosine), 1)) / math.pi
    # sin(share * angle) / sin(angle), up to a common factor, in a form that holds at an angle of 0
    first, second = (part * np.sinc(part * turns) for part in (1 - share, share))
    rotation = first * one[3:] + math.copysign(second, cosine) * other[3:]
    return [*((1 - share) * one[:3] + share * other[:3]).tolist(), *(rotation / np.linalg.norm(rotation)).tolist()]


def is_pose(values: list[float]) -> bool:
    """Seven finite numbers, of which the last four are a unit quaternion but for rounding."""
    return len(values) == 7 and all(abs(value) < 1e12 for value in values) and abs(math.hypot(*values[3:]) - 1) < 0.05


def _number(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        return math.nan


def read_trajectory(path: Path) -> Trajectory:
    """A file in the TUM format."""
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except OSError as error:
        raise StreamError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    rows: list[list[float]] = []
    for number, line in enumerate(lines, 1):
        where = f"Line {number} of {path}"
        if "\0" in line:
            raise StreamError(f"{where} is not UTF-8 text. Save it as UTF-8, with rows of `{_ROW}`.")
        if not rows and _W_FIRST.search(line):
            raise StreamError(f"{where} puts qw before qx. Reorder the columns to `{_ROW}`.")
        row = [_number(field) for field in re.findall(r'[^\s,;"]+', line.partition("#")[0])]
        finite = sum(map(math.isfinite, row))
        if not row or (not rows and math.isnan(row[0]) and finite < 7):  # blank, or a heading
            continue
        if len(row) != 8 or finite != 8:
            raise StreamError(f"{where} is not eight numbers: {line.strip()[:100]!r}. Write each row as `{_ROW}`.")
        if not is_pose(row[1:]):
            raise StreamError(f"{where} is not a position and a unit quaternion. Write each row as `{_ROW}`.")
        rows.append(row)
    if not rows:
        raise StreamError(f"{path} holds no poses. Write each row as `{_ROW}`.")
    table = np.array(rows)
    return Trajectory(table[:, 0], table[:, 1:])


def posed(frames: Iterable[Frame], trajectory: Trajectory) -> Iterator[Frame]:
    """Sets `meta["camera_pose"]`. A frame's own is dropped, as it may be in another map's frame."""
    earliest_s, latest_s, any_posed = math.inf, -math.inf, False
    for frame in frames:
        earliest_s, latest_s = min(earliest_s, frame.time_s), max(latest_s, frame.time_s)
        meta = {name: value for name, value in (frame.meta or {}).items() if name != "camera_pose"}
        if pose := trajectory.at(frame.time_s):
            meta["camera_pose"], any_posed = pose, True
        yield replace(frame, meta=meta or None)
    if not any_posed and earliest_s <= latest_s:
        start_s, end_s = trajectory.span_s
        raise StreamError(
            f"No frame got a pose: the frames run from {earliest_s:.3f} to {latest_s:.3f} s, and the poses from "
            f"{start_s:.3f} to {end_s:.3f} s. Time the poses in seconds on the recording's clock. A video starts at 0."
        )
