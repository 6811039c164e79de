"""Folders of photos, and video files."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import cv2

from novelty_streams.errors import StreamError
from novelty_streams.frames import Frame, check_size
from novelty_streams.images import PHOTO_SUFFIXES, exif_time, read_picture

_RETRIES_AFTER_A_BAD_PACKET = 250


@dataclass(frozen=True)
class Recording:
    frames: Iterator[Frame]  # raises StreamError after the last readable frame if there should have been more
    length: int | None


def printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _natural_order(path: Path) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", path.name.lower()))]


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
    return sorted(paths, key=_natural_order)


def read_photos(path: Path, enough_pixels: int) -> Recording:
    """A folder, or one photo. Among others, an unreadable photo becomes a frame with no image."""
    if not (photos := _timed(photos_by_name(path))):
        raise StreamError(f"{path} holds no photos. Name the folder that the JPEG or PNG files are in.")

    def read(time_s: float, photo: Path) -> Frame:
        try:
            pixels, whole_size = read_picture(photo, enough_pixels)
            return Frame(pixels, time_s, printable(photo.name), whole_size=whole_size)
        except StreamError as error:
            return Frame(None, time_s, printable(photo.name), problem=printable(str(error)))

    if all(read(*photo).image is None for photo in photos):
        raise StreamError(read(*photos[0]).problem)
    return Recording((read(*photo) for photo in photos), len(photos))


def quiet_capture(source: str | int, backend: int, *parameters: int) -> cv2.VideoCapture:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    capture = cv2.VideoCapture(source, backend, parameters)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return capture


def read_video(path: Path) -> Recording:
    try:
        with path.open("rb") as file:
            # By descriptor: a name that is not UTF-8 crashes OpenCV, and FFmpeg reads meaning into others.
            raw_name = printable(path.name) != path.name or "%" in str(path)
            capture = quiet_capture(f"/dev/fd/{file.fileno()}" if raw_name else str(path.resolve()), cv2.CAP_FFMPEG)
    except OSError as error:
        raise StreamError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    check_size(int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)))
    is_text = int(capture.get(cv2.CAP_PROP_FOURCC)).to_bytes(8, "little", signed=True).startswith(b"ansi")
    if is_text or not capture.grab():
        raise StreamError(f"{path} is not a video that can be read, or is cut short. Check that it plays.")
    claimed = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    length = claimed if 0 < claimed < 10**8 else None
    return Recording(_video_frames(capture, path, length), length)


def _video_frames(capture: cv2.VideoCapture, path: Path, length: int | None) -> Iterator[Frame]:
    rate = capture.get(cv2.CAP_PROP_FPS)
    interval_s = 1 / rate if 0.01 < rate <= 1000 else 1 / 25
    origin_s, time_s, step_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, -interval_s, interval_s
    try:
        for read in count(1):
            stamp_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 - origin_s
            step_s = stamp_s - time_s if stamp_s > time_s else interval_s  # a raw stream has no stamps
            time_s += step_s
            yield Frame(capture.retrieve()[1], round(time_s, 6))
            retries = _RETRIES_AFTER_A_BAD_PACKET if length and read < length else 1
            if not any(capture.grab() for _ in range(retries)):
                break
    finally:
        capture.release()
    # The count is an estimate for variable rates, so the time that the file claims must be short too.
    if length and read < 0.95 * length - 2 and time_s + step_s < 0.95 * length * interval_s - 0.1:
        raise StreamError(
            f"{path} stops decoding at frame {read} of {length}. What was read is processed; copy it again."
        )
