"""A bag's image messages as frames, with the camera's pose and calibration where the bag has them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import Any

from novelty_streams.errors import StreamError
from novelty_streams.frames import Frame
from novelty_streams.images import decode_image
from novelty_streams.ros_images import demosaiced, ros_pixels
from novelty_streams.sources.bag_cameras import Calibrations
from novelty_streams.sources.bag_files import Bag, deserialized, stamp_s
from novelty_streams.sources.bag_recovery import Channel
from novelty_streams.sources.bag_tf import CameraPoses, TransformTree, tf_channels
from novelty_streams.sources.bag_video import video_decoder, video_frames


def _messages(bag: Bag, channels: list[Channel]) -> Iterator[tuple[Frame, Any]]:
    """Each message, with its frame that has no image yet."""
    for channel, recorded_ns, data in bag.messages(channels):
        if (message := deserialized(channel, data)) is None:
            yield Frame(None, recorded_ns / 1e9, problem=f"A message on {channel.topic} is damaged."), None
            continue
        header = getattr(message, "header", message)  # Foxglove's messages have none
        stamp = message.timestamp if header is message else header.stamp
        meta = {"stamp": {"sec": int(stamp.sec), "nanosec": int(stamp.nanosec)}, "frame_id": header.frame_id}
        yield Frame(None, stamp_s(stamp, recorded_ns), meta=meta), message


def _format(message: Any) -> str:
    return str(getattr(message, "format", None) or getattr(message, "encoding", ""))


def _still(blank: Frame, message: Any) -> Frame:
    if message is None:
        return blank
    data = message.data.tobytes()
    try:
        if hasattr(message, "step"):
            layout = message.width, message.height, message.step, message.is_bigendian
            return replace(blank, image=ros_pixels(data, message.encoding, *layout))
        return replace(blank, image=demosaiced(decode_image(data), _format(message)))
    except StreamError as error:
        return replace(blank, problem=f"An image in the bag, in the format {_format(message)!r}, was refused. {error}")


def _decoded(bag: Bag, channels: list[Channel]) -> Iterator[Frame]:
    decoder = None

    def decoder_of(pair: tuple[Frame, Any]) -> str | None:
        nonlocal decoder
        if pair[1] is not None:  # a damaged message must not restart the video
            decoder = video_decoder(_format(pair[1]))
        return decoder

    for name, pairs in groupby(_messages(bag, channels), decoder_of):
        if name is None:
            yield from (_still(*pair) for pair in pairs)
        else:
            packets = ((blank, message.data.tobytes()) for blank, message in pairs if message is not None)
            yield from video_frames(name, packets, f"{channels[0].topic} in {bag.path}")


def _located(bag: Bag, topic: str, frames: Iterator[Frame]) -> Iterator[Frame]:
    if (first := next(frames, None)) is None:
        return
    calibrations = Calibrations(bag, topic, (first.meta or {}).get("frame_id", ""))
    poses = CameraPoses(TransformTree(bag, tf)) if (tf := tf_channels(bag, topic)) else None
    for frame in chain([first], frames):
        meta = frame.meta
        if meta and poses and (pose := poses.at(meta["frame_id"], frame.time_s)):
            meta = {**meta, "camera_pose": pose}
        yield replace(frame, meta=meta, calibration=calibrations.at(frame.time_s))
    if poses:
        poses.warn_if_none()


def bag_frames(bag: Bag, channels: list[Channel]) -> Iterator[Frame]:
    """Raises StreamError after the last frame if part of the bag could not be read."""
    read = 0
    try:
        for frame in _located(bag, channels[0].topic, _decoded(bag, channels)):
            read += 1
            yield frame
    except (AttributeError, TypeError) as error:  # a bag brings its own definitions of the types
        raise StreamError(f"{bag.path} has a damaged message definition ({error}). Copy it again.") from error
    finally:
        bag.close()
    if damage := bag.damage():
        raise StreamError(
            f"{damage} What could be read is processed: {read} frames. Copy it again, unless the recording was cut off."
        )
    if not read:
        raise StreamError(f"{bag.path} lists images, but none can be read. Copy it again.")
