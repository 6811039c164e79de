"""The pixel encodings of ROS's sensor_msgs/Image."""

import re

import cv2
import numpy as np

from novelty_streams.errors import StreamError
from novelty_streams.frames import Pixels, check_size
from novelty_streams.images import to_bgr

_BAYER = {
    "bayer_rggb": cv2.COLOR_BayerRGGB2BGR,
    "bayer_bggr": cv2.COLOR_BayerBGGR2BGR,
    "bayer_gbrg": cv2.COLOR_BayerGBRG2BGR,
    "bayer_grbg": cv2.COLOR_BayerGRBG2BGR,
}
_COLOURS: dict[str, tuple[int, int | None]] = {
    "mono": (1, None),
    "bgr": (3, None),
    "bgra": (4, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    **{name: (1, conversion) for name, conversion in _BAYER.items()},
}
_OPENCV_TYPES = {"8u": "u1", "8s": "i1", "16u": "u2", "16s": "i2", "32s": "i4", "32f": "f4", "64f": "f8"}
# An interleaved encoding's dtype, its channels, and OpenCV's way from it to BGR.
_INTERLEAVED: dict[str, tuple[str, int, int | None]] = {
    **{f"{name}{bits}": (f"u{bits // 8}", *colour) for name, colour in _COLOURS.items() for bits in (8, 16)},
    **{f"{name}c{n or ''}": (kind, n or 1, None) for name, kind in _OPENCV_TYPES.items() for n in range(5)},
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2BGR_YUY2)),
}
_YUV420 = {"nv12": cv2.COLOR_YUV2BGR_NV12, "nv21": cv2.COLOR_YUV2BGR_NV21}
# BT.601 in video range, as OpenCV reads the other YUV encodings. Its own 4:4:4 conversion is in full range.
_YUV_TO_BGR = np.array([[1.164, 2.018, 0], [1.164, -0.391, -0.813], [1.164, 0, 1.596]])
_YUV_AFFINE = np.column_stack([_YUV_TO_BGR, -_YUV_TO_BGR @ (16, 128, 128)])


def _rows(data: Pixels, height: int, step: int, row_bytes: int) -> Pixels:
    """Without the padding at each row's end."""
    return np.ascontiguousarray(data[: height * step].reshape(height, step)[:, :row_bytes]).reshape(height, row_bytes)


def _interleaved(data: Pixels, encoding: str, width: int, height: int, step: int, big_endian: bool) -> Pixels:
    kind, channels, conversion = _INTERLEAVED[encoding]
    dtype = np.dtype((">" if big_endian else "<") + kind)
    row_bytes = width * channels * dtype.itemsize
    rows = _rows(data, height, row_bytes if len(data) == height * row_bytes else step, row_bytes)
    pixels = rows.view(dtype).astype(kind, copy=False).reshape(height, width, channels)
    if conversion is not None:
        return cv2.cvtColor(pixels, conversion)
    # Two unnamed channels are mostly YUV 4:2:2 in an unknown order, and their mean shows the scene either way.
    return pixels.mean(axis=2).astype(kind) if channels == 2 else pixels


def _yuv420(data: Pixels, encoding: str, width: int, height: int, step: int) -> Pixels:
    """Drivers differ on whether `step` or `height` counts the chroma plane, so the data's length decides."""
    if 2 * len(data) == 3 * width * height:
        step = width
    elif len(data) == step * height and height % 3 == 0 and 2 * step < 3 * width:
        height = height * 2 // 3
    elif len(data) == step * height:
        step = step * 2 // 3
    luma_rows = max(2 * len(data) // (3 * step), height)  # hardware pads 1080 rows to 1088
    planes = _rows(data, height, step, width), _rows(data[luma_rows * step :], height // 2, step, width)
    return cv2.cvtColor(np.vstack(planes), _YUV420[encoding])


def _yuv444(data: Pixels, width: int, height: int) -> Pixels:
    step = len(data) // (3 * height)
    chroma = _rows(data[height * step :], height, 2 * step, 2 * width).reshape(height, width, 2)
    return cv2.transform(np.dstack([_rows(data, height, step, width), chroma]), _YUV_AFFINE)


def ros_pixels(data: bytes, encoding: str, width: int, height: int, step: int, big_endian: bool) -> Pixels:
    """BGR from the fields of a sensor_msgs/Image."""
    name, flat = encoding.strip().lower(), np.frombuffer(data, np.uint8)
    check_size(width, height)
    try:
        if name in _INTERLEAVED:
            return to_bgr(_interleaved(flat, name, width, height, step, big_endian))
        if name in _YUV420:
            return _yuv420(flat, name, width, height, step)
        if name == "nv24":
            return _yuv444(flat, width, height)
    except (ArithmeticError, ValueError, cv2.error):
        raise StreamError(f"An image's bytes do not fill its size, {width}x{height} in {name}.") from None
    raise StreamError(f"The encoding {encoding!r} is not supported. Use rgb8, bgr8, mono8 or a compressed topic.")


def demosaiced(bgr: Pixels, compressed_format: str) -> Pixels:
    """image_transport compresses a Bayer picture as grey, and says so: `bayer_rggb8; png compressed`."""
    pattern = re.match(r"(bayer_[rgb]{4})(?!.*compressed (bgr|rgb))", compressed_format)
    if pattern and pattern[1] in _BAYER and min(bgr.shape[:2]) > 2:
        return cv2.cvtColor(np.ascontiguousarray(bgr[..., 0]), _BAYER[pattern[1]])
    return bgr
