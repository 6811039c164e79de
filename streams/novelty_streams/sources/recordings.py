"""What every recording is, and those made of photos."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from novelty_streams.errors import StreamError
from novelty_streams.frames import Frame
from novelty_streams.images import PHOTO_SUFFIXES, exif_time, read_picture


@dataclass(frozen=True)
class Recording:
    frames: Iterator[Frame]  # raises StreamError after the last readable frame if there should have been more
    length: int | None
    date_s: float | None = None  # the Unix time of its time 0, where a video says


def printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def natural_order(path: Path) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(path).lower()))]


def _timed(paths: list[Path]) -> list[tuple[float, Path]]:
    """By EXIF time. An unstamped photo follows the one before it in name by a second."""
    stamps = [exif_time(path) for path in paths]
    latest, timed = next((stamp - index - 1 for index, stamp in enumerate(stamps) if stamp is not None), -1.0), []
    for stamp, path in zip(stamps, paths, strict=True):
        latest = latest + 1 if stamp is None else stamp
        timed.append((latest, path))
    return sorted(timed, key=lambda pair: pair[0])


def photos_by_name(path: Path) -> list[Path]:
    """Those in a folder, with 2 before 10, or the one named."""
    try:
        found = sorted(path.iterdir()) if path.is_dir() else [path]
    except OSError as error:
        raise StreamError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    paths = (
        each for each in found if each.suffix.lower() in PHOTO_SUFFIXES and each.name[0] != "." and not each.is_dir()
    )
    return sorted(paths, key=natural_order)


def photo_frames(paths: list[Path], folder: Path, enough_pixels: int) -> Iterator[Frame]:
    """Named by their paths within `folder`. An unreadable photo becomes a frame with no image."""
    for time_s, path in _timed(paths):
        name = printable(str(path.relative_to(folder)))
        try:
            pixels, whole_size = read_picture(path, enough_pixels)
            yield Frame(pixels, time_s, name, whole_size=whole_size)
        except StreamError as error:
            yield Frame(None, time_s, name, problem=printable(str(error)))


def read_photos(paths: list[Path], folder: Path, enough_pixels: int) -> Recording:
    """Refused at once if none can be read."""
    frames, so_far = photo_frames(paths, folder, enough_pixels), []
    for frame in frames:
        so_far.append(frame)
        if frame.image is not None:
            return Recording(chain(so_far, frames), len(paths))
    raise StreamError(so_far[0].problem)
