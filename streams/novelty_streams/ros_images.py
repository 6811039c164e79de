"""The pixel encodings of ROS's sensor_msgs/Image."""

import cv2
import numpy as np

from novelty_streams.errors import StreamError
from novelty_streams.frames import Pixels, check_size
from novelty_streams.images import to_bgr

# An encoding's dtype, its channels, and OpenCV's way from it to BGR.
_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **dict.fromkeys(("mono8", "8uc1"), ("u1", 1, None)),
    **dict.fromkeys(("mono16", "16uc1"), ("u2", 1, None)),
    **dict.fromkeys(("bgr8", "8uc3"), ("u1", 3, None)),
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2BGR_YUY2)),
    "32fc1": ("f4", 1, None),
    "bgr16": ("u2", 3, None),
    "bgra8": ("u1", 4, None),
    "rgb8": ("u1", 3, cv2.COLOR_RGB2BGR),
    "rgb16": ("u2", 3, cv2.COLOR_RGB2BGR),
    "rgba8": ("u1", 4, cv2.COLOR_RGBA2BGR),
    "bayer_rggb8": ("u1", 1, cv2.COLOR_BayerRGGB2BGR),
    "bayer_bggr8": ("u1", 1, cv2.COLOR_BayerBGGR2BGR),
    "bayer_gbrg8": ("u1", 1, cv2.COLOR_BayerGBRG2BGR),
    "bayer_grbg8": ("u1", 1, cv2.COLOR_BayerGRBG2BGR),
}


def ros_pixels(data: bytes, encoding: str, width: int, height: int, step: int, big_endian: bool) -> Pixels:
    """BGR from the fields of a sensor_msgs/Image."""
    if encoding.lower() not in _ENCODINGS:
        raise StreamError(f"The encoding {encoding!r} is not supported. Use rgb8, bgr8, mono8 or a compressed topic.")
    check_size(width, height)
    kind, channels, conversion = _ENCODINGS[encoding.lower()]
    dtype = np.dtype((">" if big_endian else "<") + kind)
    try:
        rows = np.frombuffer(data, np.uint8).reshape(height, step)[:, : width * channels * dtype.itemsize]
        pixels = np.ascontiguousarray(rows).view(dtype).astype(kind, copy=False).reshape(height, width, channels)
        return to_bgr(pixels if conversion is None else cv2.cvtColor(pixels, conversion))
    except (OverflowError, ValueError, cv2.error):
        raise StreamError("An image's bytes do not fill its size.") from None
