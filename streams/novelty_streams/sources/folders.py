"""A folder as one recording."""

import logging
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path

from novelty_streams.errors import StreamError
from novelty_streams.frames import Frame
from novelty_streams.images import exif_time
from novelty_streams.sources.footage import find_footage, is_video
from novelty_streams.sources.recordings import Recording, photo_frames, printable, read_photos
from novelty_streams.sources.videos import Video

_log = logging.getLogger(__name__)


def _joined(folder: Path, paths: list[Path], enough_pixels: int, fps: float | None) -> Iterator[Frame]:
    """On one clock from 0, with no gaps between the parts. A damaged chapter does not hide those after it."""
    start_s, failure = 0.0, None
    for are_videos, group in groupby(paths, is_video):
        if not are_videos:
            frames = photo_frames(list(group), folder, enough_pixels)
            first = next(frames)
            for frame in chain([first], frames):
                yield replace(frame, time_s=round(start_s + frame.time_s - first.time_s, 6))
            start_s += frame.time_s - first.time_s + 1
            continue
        for path in group:
            video = None
            try:
                video = Video(path, fps)
                yield from (replace(frame, time_s=round(start_s + frame.time_s, 6)) for frame in video.frames())
            except StreamError as error:
                if failure:
                    _log.warning("%s", failure)
                failure = error
            start_s += video.end_s if video else 0
    if failure:
        raise failure


def _length_and_date(path: Path) -> tuple[int | None, float | None]:
    if not is_video(path):
        return 1, exif_time(path)
    with suppress(StreamError), closing(Video(path)) as video:  # a broken one is reported in its turn
        return video.length, video.date_s
    return 0, None


def read_folder(folder: Path, enough_pixels: int, fps: float | None) -> Recording:
    if not (paths := find_footage(folder)):
        raise StreamError(f"{printable(str(folder))} holds no photos or videos. Name the folder that they are in.")
    if not any(map(is_video, paths)):
        return read_photos(paths, folder, enough_pixels)
    lengths, dates_s = zip(*map(_length_and_date, paths), strict=True)
    frames = _joined(folder, paths, enough_pixels, fps)
    return Recording(chain([next(frames)], frames), None if None in lengths else sum(lengths), dates_s[0])
