"""Images in ROS 1 and ROS 2 bags."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from novelty_streams.errors import StreamError
from novelty_streams.frames import Frame
from novelty_streams.images import decode_image
from novelty_streams.ros_images import ros_pixels
from novelty_streams.sources.recordings import Recording

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")


def is_bag(path: Path) -> bool:
    return path.suffix.lower() in (".bag", ".mcap", ".db3") or (path / "metadata.yaml").exists()


def _frame(image: Any, recorded_ns: int) -> Frame:
    stamp = {"sec": int(image.header.stamp.sec), "nanosec": int(image.header.stamp.nanosec)}
    time_s = stamp["sec"] + stamp["nanosec"] / 1e9 or recorded_ns / 1e9
    meta, data = {"stamp": stamp, "frame_id": image.header.frame_id}, image.data.tobytes()
    try:
        if hasattr(image, "format"):
            return Frame(decode_image(data), time_s, meta=meta)
        return Frame(
            ros_pixels(data, image.encoding, image.width, image.height, image.step, image.is_bigendian),
            time_s,
            meta=meta,
        )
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
