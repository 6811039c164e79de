"""ROS 1 and ROS 2 bags, as recordings."""

import re
from contextlib import suppress
from itertools import chain
from pathlib import Path

from novelty_streams.errors import StreamError
from novelty_streams.sources.recordings import Recording

_STORAGE = re.compile(r"[^.].*\.(bag(\.active)?|(mcap|db3)(\.zstd)?)", re.IGNORECASE)


def _storage_files(folder: Path) -> list[Path]:
    """With part 2 before part 10."""
    found = (each for each in folder.iterdir() if _STORAGE.fullmatch(each.name) and each.is_file())
    return sorted(found, key=lambda each: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), each.name))


def is_bag(path: Path) -> bool:
    """A bag's file, or its folder. A folder with no metadata.yaml is one if bags are most of what it holds."""
    if path.name == "metadata.yaml":
        return is_bag(path.parent)
    if not path.is_dir():
        return bool(_STORAGE.fullmatch(path.name.lstrip(".")))
    with suppress(OSError):
        metadata, found = path / "metadata.yaml", _storage_files(path)
        if metadata.exists() and (found or b"rosbag2_bagfile_information" in metadata.read_bytes()):
            return True
        files = (each for each in path.iterdir() if each.is_file() and not each.name.endswith(("-wal", "-shm")))
        return bool(found) and 2 * sum(each.stat().st_size for each in found) >= sum(f.stat().st_size for f in files)
    return False


def read_bag(path: Path, topic: str | None) -> Recording:
    # Imported here so that other sources need not load rosbags.
    from novelty_streams.sources.bag_cameras import image_channels
    from novelty_streams.sources.bag_files import Bag
    from novelty_streams.sources.bag_frames import bag_frames

    path = path.parent if path.name == "metadata.yaml" else path
    try:
        bag = Bag(path, _storage_files(path) if path.is_dir() else [path])
    except OSError as error:
        raise StreamError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    try:
        channels = image_channels(bag, topic)
    except StreamError:
        bag.close()
        raise
    frames = bag_frames(bag, channels)
    return Recording(chain([next(frames)], frames), sum(bag.counts[each] for each in channels))
