"""A frame, and the limits on what one may hold."""

import json
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgpack
from numpy.typing import NDArray

from novelty_streams.calibration import Calibration
from novelty_streams.errors import StreamError

Pixels: TypeAlias = NDArray[Any]
Meta: TypeAlias = dict[str, Any]

MOST_PIXELS = 64_000_000
MOST_MESSAGE_BYTES = 128 * 2**20  # a raw 8K frame is 100 MB
MOST_META_BYTES = 16 * 2**10
_DEEPEST_META = 16


@dataclass(frozen=True, eq=False)
class Frame:
    image: Pixels | None  # upright BGR; None if it could not be decoded
    time_s: float
    name: str | None = None  # a photo's file name
    meta: Meta | None = None
    problem: str | None = None  # why there is no image
    whole_size: tuple[int, int] | None = None  # width and height, where `image` was decoded smaller
    calibration: Calibration | None = None

    @property
    def size(self) -> tuple[int, int]:
        """The upright source's width and height."""
        return self.whole_size or ((0, 0) if self.image is None else (self.image.shape[1], self.image.shape[0]))


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise StreamError(f"{width}x{height} is over the limit of {MOST_PIXELS // 10**6} megapixels. Scale it down.")


def _depth(value: Any) -> int:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, children), default=0)


def plain_meta(meta: Meta | None) -> Meta | None:
    """A copy that JSON and msgpack can both carry: numpy values become plain ones, and NaN becomes null."""
    if meta is None:
        return None
    try:
        text = json.dumps(dict(meta), default=lambda value: value.tolist())
        plain: Meta = json.loads(text, parse_constant=lambda _: None)
        msgpack.packb(plain)
        too_deep = _depth(plain) > _DEEPEST_META
    except (AttributeError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise StreamError("A frame's meta must be a dict of text, 64-bit numbers, lists and dicts.") from error
    if len(text) > MOST_META_BYTES or too_deep:
        raise StreamError(f"A frame's meta may hold {MOST_META_BYTES} bytes, {_DEEPEST_META} levels deep. Send less.")
    return plain
