"""A keyframe, and the index of all of them that every look searches."""

from dataclasses import dataclass

import numpy as np

from edge_novelty.map.cameras import Pose
from edge_novelty.map.hints import Hint
from novelty_models.arrays import Floats, Ints
from novelty_models.views import View
from novelty_streams.messages import Message

_COLUMNS = [
    ("id", "i8"),
    ("place", "i8"),
    ("pass", "i8"),
    ("taught", "?"),
    ("waypoint", "O"),
    ("position", "f8", 3),
    ("rotation", "f8", (3, 3)),
]


@dataclass(frozen=True)
class Keyframe:
    id: int
    place: int
    frame: Message  # as messages give it
    view: View


class KeyframeIndex:
    """One array a column, in order of id. An unknown position or rotation is NaN."""

    def __init__(self) -> None:
        self._rows = np.zeros(0, _COLUMNS)
        self._descriptors: Floats = np.zeros((0, 0), np.float32)
        self._count = 0

    def append(self, keyframe: int, place: int, pass_number: int, taught: bool, hint: Hint, descriptor: Floats) -> None:
        if self._count == len(self._rows):
            self._rows = np.resize(self._rows, 2 * self._count + 64)
            self._descriptors = np.resize(self._descriptors, (len(self._rows), len(descriptor)))
        rotation = pose.rotation if (pose := hint.pose) else np.nan
        self._rows[self._count] = keyframe, place, pass_number, taught, hint.waypoint, hint[1:4], rotation
        self._descriptors[self._count] = descriptor
        self._count += 1

    def remove(self, keyframes: list[int]) -> None:
        kept = np.flatnonzero(~np.isin(self["id"], keyframes))
        self._count = len(kept)
        self._rows[: self._count], self._descriptors[: self._count] = self._rows[kept], self._descriptors[kept]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, column: str) -> Ints:
        return self._rows[column][: self._count]

    @property
    def descriptors(self) -> Floats:
        return self._descriptors[: self._count]

    def row(self, keyframe: int) -> int:
        return int(self["id"].searchsorted(keyframe))

    def rows(self, keyframes: list[int]) -> Ints:
        return self["id"].searchsorted(keyframes)

    def pose(self, keyframe: int) -> Pose | None:
        row = self._rows[self.row(keyframe)]
        return None if np.isnan(row["rotation"][0, 0]) else Pose(row["position"].copy(), row["rotation"].copy())

    def of_place(self, place: int) -> list[int]:
        """Its keyframes, the oldest first."""
        keyframes: list[int] = self["id"][self["place"] == place].tolist()
        return keyframes
