"""Writes what the daemon saw, with its outlines, as a video."""

from pathlib import Path

import cv2

from edge_novelty.errors import NoveltyError
from novelty_models.arrays import Image, resized

_RATE, _LONGEST_HOLD_S = 10, 1.0
_CODECS = {".mp4": "mp4v", ".avi": "MJPG", ".webm": "VP90"}


class AnnotatedVideo:
    """At a steady rate and the recording's own pace; a photo is held for up to a second."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in _CODECS or not path.parent.is_dir() or path.exists():
            raise NoveltyError(
                f"Cannot write {path}. Name a new file, in a folder that exists, ending in {', '.join(_CODECS)}."
            )
        self._path, self._shape, self._written_s = path, (0, 0), 0.0
        self._writer: cv2.VideoWriter | None = None

    def add(self, picture: Image | None, clock_s: float) -> None:
        if picture is None:
            return
        if self._writer is None:
            self._shape, self._written_s = (picture.shape[0] // 2 * 2, picture.shape[1] // 2 * 2), clock_s - 1 / _RATE
            codec = cv2.VideoWriter.fourcc(*_CODECS[self._path.suffix.lower()])
            self._writer = cv2.VideoWriter(str(self._path), codec, _RATE, self._shape[::-1])
            if not self._writer.isOpened():
                raise NoveltyError(f"Cannot write {self._path}. Check the folder's permissions.")
        self._written_s = max(self._written_s, clock_s - _LONGEST_HOLD_S)
        while self._written_s + 0.5 / _RATE < clock_s:
            self._writer.write(resized(picture, self._shape))
            self._written_s += 1 / _RATE

    def close(self) -> None:
        if self._writer:
            self._writer.release()
