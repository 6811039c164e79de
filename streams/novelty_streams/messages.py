"""The messages that the daemon publishes, and their two encodings."""

import json
from typing import Any, TypeAlias

import msgpack
import numpy as np

from novelty_streams.errors import StreamError
from novelty_streams.frames import Pixels

Message: TypeAlias = dict[str, Any]

SCHEMA = 1
DEFAULT_PUBLISH, DEFAULT_CONTROL = "tcp://127.0.0.1:5556", "tcp://127.0.0.1:5557"


def message(topic: str, time_s: float, camera: str, memory_id: str, **fields: Any) -> Message:
    return {"schema": SCHEMA, "topic": topic, "time": time_s, "camera": camera, "memory_id": memory_id, **fields}


def gap(before: Message, first: int, last: int) -> Message:
    """Stands in for stored messages that are no longer to be had."""
    return message("gap", before["time"], before["camera"], before["memory_id"], seq=last, first=first, last=last)


def pack(content: Message) -> bytes:
    packed: bytes = msgpack.packb(content)
    return packed


def unpack(data: bytes) -> Message:
    try:
        content = msgpack.unpackb(data)
    except (TypeError, ValueError, msgpack.UnpackException) as error:
        raise StreamError("The message is not msgpack.") from error
    if not isinstance(content, dict):
        raise StreamError("The message is not a msgpack map.")
    return content


def json_line(content: Message) -> str:
    return json.dumps(content, separators=(",", ":"), allow_nan=False)


def run_lengths(mask: Pixels, left: int, top: int, width: int, height: int) -> Message:
    """COCO's uncompressed form over a whole frame, from the part of the mask at `left`, `top`."""
    columns, rows = np.nonzero(np.diff(mask.T, axis=1, prepend=False, append=False))
    steps, repeats = np.unique((columns + left) * height + rows + top, return_counts=True)
    steps = steps[(repeats == 1) & (steps < width * height)]  # a run may go on into the next column
    return {"size": [height, width], "counts": np.diff(steps, prepend=0, append=width * height).tolist()}


def decode_mask(encoded: Message) -> Pixels:
    """A finding's `mask` as a bool array of the frame's size."""
    height, width = encoded["size"]
    return np.repeat(np.arange(len(encoded["counts"])) % 2 == 1, encoded["counts"]).reshape(width, height).T
