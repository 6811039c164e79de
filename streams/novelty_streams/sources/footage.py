"""Which files in a folder make up its recording, and in what order, by the ways that cameras name them."""

import logging
import os
import re
from collections import defaultdict
from pathlib import Path

from novelty_streams.errors import StreamError
from novelty_streams.images import PHOTO_SUFFIXES
from novelty_streams.sources.recordings import natural_order, printable

_VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".mod"),
    *(".flv", ".wmv", ".asf", ".ogv", ".mxf", ".dav", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
}
_OTHER_FOOTAGE = {
    "small copies of videos": (".lrv", ".lrf"),
    "bags, which are read one at a time": (".bag", ".mcap", ".db3"),
    "kinds that are not read from a folder": (
        *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".gpr", ".raw", ".insp", ".insv", ".360"),
        *(".gif", ".avif", ".jxl", ".jp2", ".jfif", ".mpo", ".exr", ".svo", ".svo2", ".y4m", ".yuv", ".vob", ".dv"),
    ),
}
_SYSTEM_FOLDERS = ("$recycle.bin", "system volume information", "lost+found", "@eadir", "__macosx")
_THUMBNAIL_FOLDER = re.compile(r"thumbs?|thumbnails?|thmbnl|thm", re.IGNORECASE)
_GOPRO = re.compile(r"G(?:OPR|[PHX](\d\d))(\d{4})", re.IGNORECASE)  # the chapter's number, then the recording's
_DATE_AND_TIME = re.compile(r"(?<!\d)(20\d\d)[-_]?([01]\d)[-_]?([0-3]\d)[-_ T]*([0-2]\d)[-_.:]?(\d\d)[-_.:]?(\d\d)")
_FRONT_LENS = re.compile(r"(?:[\d_-][NEPM]?F|front)$", re.IGNORECASE)
_OTHER_LENS = re.compile(r"(?:[\d_-][NEPM]?[RBI]|rear|back|interior|(?:left|right)(?:_[a-z]+)?)$", re.IGNORECASE)
_FEWEST_PHOTOS_AMONG_VIDEOS, _MOST_NAMED = 3, 10
_log = logging.getLogger(__name__)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES


def _files(folder: Path) -> list[Path]:
    def cannot_read(error: OSError) -> None:
        problem = f"Cannot read {printable(str(error.filename))}: {error.strerror}. Check its permissions."
        if Path(error.filename) == folder:
            raise StreamError(problem)
        _log.warning("%s", problem)

    found, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=cannot_read, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # through a link
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name.lower() not in _SYSTEM_FOLDERS)
        found += [Path(parent, name).relative_to(folder) for name in names if name[0] != "."]
    return sorted(found, key=natural_order)


def _reasons_to_pass_over(footage: list[Path]) -> dict[Path, str]:
    videos = {path.with_suffix(""): path for path in footage if is_video(path)}
    reasons = {}
    if any(_FRONT_LENS.search(stem.name) for stem in videos):
        reasons = {path: "a dashcam's other lenses" for stem, path in videos.items() if _OTHER_LENS.search(stem.name)}
    photos = []
    for photo in (path for path in footage if not is_video(path)):
        video = videos.get(photo.with_suffix(""))
        if video and video.suffix.lower() == ".mov" and video.name.startswith("IMG_"):
            reasons[video] = "the moving parts of live photos"
            photos.append(photo)
        elif video or any(map(_THUMBNAIL_FOLDER.fullmatch, photo.parent.parts)):
            reasons[photo] = "thumbnails"
        else:
            photos.append(photo)
    if len(photos) < _FEWEST_PHOTOS_AMONG_VIDEOS and any(video not in reasons for video in videos.values()):
        reasons |= dict.fromkeys(photos, "stray photos among videos")
    return reasons


def _name_passed_over(folder: Path, reasons: dict[Path, str]) -> None:
    by_reason = defaultdict(list)
    for path, reason in reasons.items():
        by_reason[reason].append(str(path))
    for reason, names in by_reason.items():
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        _log.warning("%s", printable(f"Passed over in {folder}, as {reason}: {', '.join(names[:_MOST_NAMED])}{more}."))


def _recording_first(path: Path) -> Path:
    """GoPro's GX020007 comes after GX010007, but before GX010008."""
    found = _GOPRO.fullmatch(path.stem)
    return path.with_stem(f"GOPR{found[2]}_{found[1] or 0}") if found else path


def _in_order(paths: list[Path]) -> list[Path]:
    """Of videos, perhaps with photos among them."""
    paths = sorted(paths, key=lambda path: natural_order(_recording_first(path)))
    # A dashcam gives a clip another prefix or folder when it feels a bump, but the time stays in its name.
    dates = {path: found.groups() for path in paths if (found := _DATE_AND_TIME.search(path.stem))}
    if len(dates) == len(paths):
        return sorted(paths, key=dates.__getitem__)
    if all(map(is_video, paths)):
        return paths

    def counter(path: Path) -> tuple[list[int | str], list[int]]:
        """One counter numbers photos and videos, under different prefixes: IMG_0001, MVI_0002."""
        return natural_order(path.parent), [int(each) for each in re.findall("[0-9]+", _recording_first(path).stem)]

    return sorted(paths, key=counter)


def find_footage(folder: Path) -> list[Path]:
    """Photos and videos at any depth. Warns of whatever else looks like footage."""
    files = _files(folder)
    footage = [path for path in files if is_video(path) or path.suffix.lower() in PHOTO_SUFFIXES]
    reasons = _reasons_to_pass_over(footage)
    for reason, suffixes in _OTHER_FOOTAGE.items():
        reasons |= {path: reason for path in files if path.suffix.lower() in suffixes}
    _name_passed_over(folder, reasons)
    kept = [path for path in footage if path not in reasons]
    return [folder / path for path in (_in_order(kept) if any(map(is_video, kept)) else kept)]
