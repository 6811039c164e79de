"""A ROS bag's messages, from whichever of its files can be read."""

import logging
import re
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.rosbag2.storage_mcap import McapReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from ruamel.yaml import YAML

from novelty_streams.errors import StreamError
from novelty_streams.sources.bag_recovery import (
    Channel,
    Message,
    ends_inside_a_page,
    has_write_ahead_log,
    recovered_messages,
    zstd,
)

_PART = re.compile(r"_[0-9]+\.")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# Humble's SQLite bags store no definitions, and rosbags knows only ROS's own types.
_FOXGLOVE = "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
_DEFINITIONS = {
    "foxglove_msgs/msg/CompressedImage": _FOXGLOVE,
    "foxglove_msgs/msg/CompressedVideo": _FOXGLOVE,
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": "std_msgs/Header header\nint32 width\nint32 height\n"
    "string encoding\nuint64 pts\nuint8 flags\nbool is_bigendian\nuint8[] data",
}
_log = logging.getLogger(__name__)


def _channel(connection: Connection, is_ros1: bool) -> Channel:
    definition = connection.msgdef.data if connection.msgdef.format == MessageDefinitionFormat.MSG else ""
    return Channel(connection.topic, connection.msgtype, definition, is_ros1)


class _BagFile:
    """One storage file, read by its index where it has one. It is open only while it is read."""

    def __init__(self, path: Path) -> None:
        self._path, self._suffix = path, Path(path.name.lower().removesuffix(".active")).suffix
        self.counts: Counter[Channel] = Counter()
        self.is_damaged, self._is_indexed = False, True
        try:
            self._count_by_index()
        except Exception:  # each storage format has its own errors
            self._is_indexed = False
            self.counts = Counter(channel for channel, _, _ in self._read(None))

    def _reader(self) -> rosbag1.Reader | rosbag2.Reader:
        return rosbag1.Reader(self._path) if self._suffix == ".bag" else rosbag2.Reader(self._path)

    def _count_by_index(self) -> None:
        if self._suffix == ".db3" and (has_write_ahead_log(self._path) or ends_inside_a_page(self._path)):
            raise LookupError("rosbags would miss the end")
        with self._reader() as reader:
            storage = getattr(reader, "storage", None)
            if isinstance(storage, McapReader) and not any(chunk.channel_count for chunk in storage.chunks):
                raise LookupError("written without an index")
            for connection in reader.connections:
                self.counts[_channel(connection, self._suffix == ".bag")] += connection.msgcount

    def _read(self, wanted: Collection[Channel] | None) -> Iterator[Message]:
        try:
            if wanted is None or not self._is_indexed:
                messages = recovered_messages(self._path, self._suffix)
                yield from (message for message in messages if wanted is None or message[0] in wanted)
                return
            with self._reader() as reader:
                channels = {each.id: _channel(each, self._suffix == ".bag") for each in reader.connections}
                connections = [each for each in reader.connections if channels[each.id] in wanted]
                for connection, recorded_ns, data in reader.messages(connections):
                    yield channels[connection.id], recorded_ns, data
        except PermissionError:
            raise StreamError(f"Cannot read {self._path}: permission denied. Check its permissions.") from None
        except Exception:  # each storage format and compression has its own errors
            self.is_damaged = True

    def messages(self, wanted: Collection[Channel]) -> Iterator[Message]:
        return self._read(wanted) if any(self.counts[channel] for channel in wanted) else iter(())


def _listed(folder: Path) -> list[str]:
    """The file names in metadata.yaml. Nothing else in it is needed, and a recorder that dies writes none."""
    try:
        metadata = YAML(typ="safe").load((folder / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"]
        return [Path(name).name for name in metadata["relative_file_paths"]]
    except Exception:
        return []


def _series(name: str) -> str:
    return re.sub(r"(_[0-9]+)?(\.\w+)(\.zstd)?$", r"\2", name)


def _own_files(folder: Path, found: list[Path]) -> tuple[list[Path], list[str]]:
    """Those of `found` that belong to the folder's bag, and the names of those that it lacks."""
    names, listed = {path.name.removesuffix(".zstd") for path in found}, _listed(folder)
    found = [path for path in found if not (path.suffix == ".zstd" and path.with_suffix("").exists())]
    series = set(map(_series, listed))
    own = [path for path in found if _series(path.name) in series]
    if found and not own:  # no metadata, or the files were renamed
        # ROS 1 puts each part's own date in its name.
        parts = {re.sub(r"[0-9]+", "", name) if _PART.search(name) else name for name in names}
        if len({name.removesuffix(".active") for name in parts}) > 1:
            raise StreamError(f"{folder} holds several bags. Name one: {', '.join(sorted(names)[:5])}.")
        return found, []
    if others := [path.name for path in found if _series(path.name) not in series]:
        _log.warning("Passed over %s, which the metadata.yaml of %s does not list.", ", ".join(others), folder)
    return own, [name for name in listed if name.removesuffix(".zstd") not in names]


class Bag:
    """The storage files `found` at `path`, one after another. Damage ends a file early, and `damage` tells."""

    def __init__(self, path: Path, found: list[Path]) -> None:
        self.path = path
        self._scratch: TemporaryDirectory[str] | None = None
        paths, self._missing = _own_files(path, found) if path.is_dir() else (found, [])
        self._files = {each.name: _BagFile(self._unpacked(each)) for each in paths}
        self.counts: Counter[Channel] = sum((file.counts for file in self._files.values()), Counter())

    def _unpacked(self, path: Path) -> Path:
        if path.suffix != ".zstd":
            return path
        try:
            self._scratch = self._scratch or TemporaryDirectory(prefix="bag-")
            copy = Path(self._scratch.name, path.stem)
            # What unpacks of a cut file is itself a cut file.
            with zstd.open(path) as packed, copy.open("wb") as file, suppress(EOFError, zstd.ZstdError):
                shutil.copyfileobj(packed, file)
        except OSError as error:
            raise StreamError(
                f"Cannot unpack {path}: {error.strerror}. Check its permissions, or set TMPDIR to a folder with room."
            ) from None
        return copy

    def messages(self, wanted: Collection[Channel]) -> Iterator[Message]:
        for file in self._files.values():
            yield from file.messages(wanted)

    def damage(self) -> str | None:
        """What is known so far to be wrong with the files."""
        damaged = [name for name, file in self._files.items() if file.is_damaged]
        folder = self.path if self.path.is_dir() else self.path.parent
        faults = [f"{folder / name} is cut short or damaged." for name in damaged]
        faults += [f"{folder / name} is missing." for name in self._missing]
        return " ".join(faults[:5]) or None

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()


@lru_cache(maxsize=64)
def _deserializer(msgtype: str, definition: str, is_ros1: bool) -> Callable[[bytes, str], object]:
    """A type store each, so that two versions of one type can be in a bag."""
    store = get_typestore(Stores.EMPTY if is_ros1 else Stores.LATEST)
    if msgtype not in store.types:
        types = get_types_from_msg(definition or _DEFINITIONS[msgtype], msgtype)
        store.register({name: fields for name, fields in types.items() if name not in store.types})
    return store.deserialize_ros1 if is_ros1 else store.deserialize_cdr


def deserialized(channel: Channel, data: bytes) -> Any:
    """None if the message is damaged."""
    try:
        if not channel.is_ros1 and data[:4] == _ZSTD_MAGIC:  # recorded with --compression-mode message
            data = zstd.decompress(data)
        return _deserializer(*channel[1:])(data, channel.msgtype)
    except Exception:  # generated code raises whatever the bytes lead it to
        return None


def stamp_s(stamp: Any, recorded_ns: int) -> float:
    """A stamp of zero was never set, and the time of recording serves."""
    return float(stamp.sec + stamp.nanosec / 1e9 or recorded_ns / 1e9)
