"""Reads a bag's file from its start, without the index that a recorder writes only when it stops cleanly.

Each reader gives the whole messages that come before the damage, and then raises.
"""

import bz2
import io
import sqlite3
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from lz4.frame import LZ4FrameDecompressor  # type: ignore[import-untyped]

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

_MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK, _MCAP_DATA_END = 3, 4, 5, 6, 15
_ROS1_MESSAGE, _ROS1_CHUNK, _ROS1_CONNECTION = b"\2", b"\5", b"\7"
_MOST_RECORD_BYTES = 2**29  # a damaged length must not ask for all the memory there is
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"zstd": zstd.ZstdDecompressor,
    b"lz4": LZ4FrameDecompressor,
    b"bz2": bz2.BZ2Decompressor,
}


class Channel(NamedTuple):
    topic: str
    msgtype: str  # in ROS 2's spelling: sensor_msgs/msg/Image
    definition: str  # in .msg syntax; empty where the bag has none
    is_ros1: bool


Message: TypeAlias = tuple[Channel, int, bytes]  # with the time of recording, in nanoseconds


def _exactly(file: BinaryIO, size: int) -> bytes:
    if len(data := file.read(min(size, _MOST_RECORD_BYTES))) != size:
        raise EOFError
    return data


def _unpack(layout: str, file: BinaryIO) -> tuple[int, ...]:
    return struct.unpack(layout, _exactly(file, struct.calcsize(layout)))


def _sized(file: BinaryIO) -> bytes:
    return _exactly(file, *_unpack("<I", file))


def _decompressed(data: bytes, compression: bytes, size: int) -> bytes:
    """As much as `data` holds, if it is cut."""
    if compression in (b"", b"none"):
        return data
    whole: bytes = _DECOMPRESSORS[compression]().decompress(data, min(size, _MOST_RECORD_BYTES))
    return whole


def _ros2_spelling(msgtype: bytes) -> str:
    return msgtype.decode() if b"/msg/" in msgtype else msgtype.decode().replace("/", "/msg/")


def _mcap_records(file: BinaryIO, end: int | None = None) -> Iterator[tuple[int, BinaryIO]]:
    """Up to the `end` of a chunk, or else to the record that closes the file's data."""
    while end is None or file.tell() < end:
        kind, size = _unpack("<BQ", file)
        if kind == _MCAP_DATA_END:
            return
        if not kind:  # the zeros that a power cut leaves
            raise EOFError
        if kind != _MCAP_CHUNK:
            yield kind, io.BytesIO(_exactly(file, size))
            continue
        chunk = io.BytesIO(file.read(min(size, _MOST_RECORD_BYTES)))
        whole_size, checksum = _unpack("<16xQI", chunk)
        compression, (stored_size,) = _sized(chunk), _unpack("<Q", chunk)
        records = _decompressed(chunk.read(stored_size), compression, whole_size)
        if len(records) == whole_size and checksum not in (0, zlib.crc32(records)):
            raise ValueError("a chunk's checksum is wrong")
        yield from _mcap_records(io.BytesIO(records), whole_size)


def _mcap_messages(path: Path) -> Iterator[Message]:
    schemas, channels = {0: ("", "")}, {}
    with path.open("rb") as file:
        if file.read(8) != b"\x89MCAP0\r\n":
            raise ValueError("not MCAP")
        for kind, record in _mcap_records(file):
            if kind == _MCAP_SCHEMA:
                (key,), name, syntax, text = _unpack("<H", record), _sized(record), _sized(record), _sized(record)
                schemas[key] = _ros2_spelling(name), text.decode() if syntax in (b"ros1msg", b"ros2msg") else ""
            elif kind == _MCAP_CHANNEL:
                (key, schema), topic, encoding = _unpack("<HH", record), _sized(record), _sized(record)
                channels[key] = Channel(topic.decode(), *schemas[schema], encoding == b"ros1")
            elif kind == _MCAP_MESSAGE:
                key, recorded_ns = _unpack("<H4xQ8x", record)
                yield channels[key], recorded_ns, record.read()


def _ros1_fields(header: bytes) -> dict[bytes, bytes]:
    file, fields = io.BytesIO(header), {}
    while file.tell() < len(header):
        name, _, value = _sized(file).partition(b"=")
        fields[name] = value
    return fields


def _ros1_records(file: BinaryIO, end: int | None) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    """A chunk that was never closed claims a size of 0, so its records are read as the file's own."""
    while end is None or file.tell() < end:
        header, (size,) = _ros1_fields(_sized(file)), _unpack("<I", file)
        if header[b"op"] != _ROS1_CHUNK:
            yield header, _exactly(file, size)
            continue
        whole_size = int.from_bytes(header[b"size"], "little")
        records = _decompressed(file.read(min(size, _MOST_RECORD_BYTES)), header[b"compression"], whole_size)
        yield from _ros1_records(io.BytesIO(records), whole_size)


def _ros1_messages(path: Path) -> Iterator[Message]:
    channels = {}
    with path.open("rb") as file:
        if file.read(13) != b"#ROSBAG V2.0\n":
            raise ValueError("not a ROS 1 bag")
        index_position = int.from_bytes(next(_ros1_records(file, None))[0][b"index_pos"], "little")
        for header, data in _ros1_records(file, index_position or None):
            if header[b"op"] == _ROS1_CONNECTION:
                fields = _ros1_fields(data)
                msgtype, definition = _ros2_spelling(fields[b"type"]), fields[b"message_definition"].decode()
                channels[header[b"conn"]] = Channel(header[b"topic"].decode(), msgtype, definition, True)
            elif header[b"op"] == _ROS1_MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                yield channels[header[b"conn"]], seconds * 10**9 + nanoseconds, data


def has_write_ahead_log(path: Path) -> bool:
    log = path.with_name(f"{path.name}-wal")
    return log.exists() and log.stat().st_size > 0


def ends_inside_a_page(path: Path) -> bool:
    """SQLite fills the rest of such a page with zeros, and says nothing."""
    with path.open("rb") as file:
        (page_bytes,) = _unpack(">16xH", file)
    return path.stat().st_size % (65536 if page_bytes == 1 else page_bytes) > 0


def _sqlite_messages(path: Path) -> Iterator[Message]:
    uri = f"{path.resolve().as_uri()}?{'mode=ro' if has_write_ahead_log(path) else 'immutable=1'}"
    with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
        database.execute("PRAGMA writable_schema = ON")  # or SQLite refuses a file that is shorter than it claims
        topics = database.execute("SELECT id, name, type FROM topics")
        channels = {key: Channel(topic, msgtype, "", False) for key, topic, msgtype in topics}
        rows = database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id")
        messages = ((channels[key], int(recorded_ns), bytes(memoryview(data))) for key, recorded_ns, data in rows)
        if not ends_inside_a_page(path):
            yield from messages
            return
        held = next(messages, None)  # the last that can be read may end in those zeros
        for message in messages:
            yield held or message
            held = message
        raise EOFError


def recovered_messages(path: Path, suffix: str) -> Iterator[Message]:
    return {".mcap": _mcap_messages, ".bag": _ros1_messages, ".db3": _sqlite_messages}[suffix](path)
