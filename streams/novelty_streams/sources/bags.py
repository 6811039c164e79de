"""Images in ROS 1 and ROS 2 bags."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from novelty_streams.errors import StreamError
from novelty_streams.frames import Frame, Pixels
from novelty_streams.images import decode_image, to_bgr
from novelty_streams.sources.recordings import Recording

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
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


def is_bag(path: Path) -> bool:
    return path.suffix.lower() in (".bag", ".mcap", ".db3") or (path / "metadata.yaml").exists()


def ros_pixels(data: bytes, encoding: str, width: int, height: int, step: int, big_endian: bool) -> Pixels:
    """BGR from the fields of a sensor_msgs/Image."""
    if encoding.lower() not in _ENCODINGS:
        raise StreamError(f"The encoding {encoding!r} is not supported. Use rgb8, bgr8, mono8 or a compressed topic.")
    kind, channels, conversion = _ENCODINGS[encoding.lower()]
    dtype = np.dtype((">" if big_endian else "<") + kind)
    try:
        rows = np.frombuffer(data, np.uint8).reshape(height, step)[:, : width * channels * dtype.itemsize]
        pixels = np.ascontiguousarray(rows).view(dtype).astype(kind, copy=False).reshape(height, width, channels)
        return to_bgr(pixels if conversion is None else cv2.cvtColor(pixels, conversion))
    except (ValueError, cv2.error):
        raise StreamError("An image's bytes do not fill its size.") from None


def _frame(image: Any, recorded_ns: int) -> Frame:
    stamp = {"sec": int(image.header.stamp.sec), "nanosec": int(image.header.stamp.nanosec)}
    time_s = stamp["sec"] + stamp["nanosec"] / 1e9 or recorded_ns / 1e9
    meta, data = {"stamp": stamp, "frame_id": image.header.frame_id}, image.data.tobytes()
    try:
        if hasattr(image, "format"):
            return Frame(decode_image(data), time_s, meta=meta)
        return Frame(ros_pixels(data, image.encoding, image.width, image.height, image.step, image.is_bigendian), time_s, meta=meta)
    except StreamError as error:
        return Frame(None, time_s, meta=meta, problem=f"An image in the bag was refused. {error}")


def _choose_topic(path: Path, topics: list[str], wanted: str | None) -> str:
    if not topics:
        raise StreamError(f"{path} holds no images. Record a sensor_msgs/Image or CompressedImage topic.")
    if wanted:
        fitting = [topic for topic in topics if topic.strip("/") == wanted.strip("/")]
    else:
        fitting = [topic for topic in topics if "depth" not in topic.lower()] or topics
    if len(fitting) != 1:
        raise StreamError(f"Name one of the image topics in {path} with --topic: {', '.join(topics)}.")
    return fitting[0]


def read_bag(path: Path, topic: str | None) -> Recording:
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    try:
        reader = AnyReader([path], default_typestore=get_typestore(Stores.LATEST))
        reader.open()
    except Exception as error:  # each storage format has its own errors
        raise StreamError(f"{path} is not a readable ROS bag. If its recording was cut off, reindex it.") from error
    images = [each for each in reader.connections if each.msgtype in _IMAGE_TYPES and each.msgcount]
    chosen = _choose_topic(path, sorted({each.topic for each in images}), topic)
    connections = [each for each in images if each.topic == chosen]

    def frames() -> Iterator[Frame]:
        try:
            for connection, recorded_ns, data in reader.messages(connections):
                yield _frame(reader.deserialize(data, connection.msgtype), recorded_ns)
        except Exception as error:
            raise StreamError(f"{path} is damaged part of the way through. What was read is processed.") from error
        finally:
            reader.close()

    rest = frames()
    return Recording(chain([next(rest)], rest), sum(each.msgcount for each in connections))
