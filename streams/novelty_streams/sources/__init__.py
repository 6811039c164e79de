"""Where frames come from. A recording waits for its reader; a live source does not."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from novelty_streams.errors import StreamError
from novelty_streams.frames import MOST_PIXELS, Frame
from novelty_streams.images import PHOTO_SUFFIXES
from novelty_streams.sockets import Security
from novelty_streams.sources.bags import is_bag, read_bag
from novelty_streams.sources.cameras import CameraFormat, CsiCamera, NetworkCamera, V4l2Camera
from novelty_streams.sources.folders import read_folder
from novelty_streams.sources.live import LiveSource
from novelty_streams.sources.recordings import Recording, printable, read_photos
from novelty_streams.sources.urls import may_hold_secrets, without_secrets
from novelty_streams.sources.videos import read_video
from novelty_streams.sources.zeromq import ZmqListener, ZmqSubscriber

__all__ = ["CameraFormat", "LiveSource", "Recording", "SourceOptions", "open_source", "without_secrets"]
_KINDS = "Use rtsp://, rtsps://, http://, https://, zmq://, zmq-sub://, csi:// or a path."


@dataclass(frozen=True)
class SourceOptions:
    camera: CameraFormat = field(default_factory=CameraFormat)
    topic: str | None = None  # in a ROS bag
    security: Security = field(default_factory=Security)
    enough_pixels: int = MOST_PIXELS  # larger JPEG photos and messages may be decoded smaller, down to this


def open_source(source: str, options: SourceOptions | None = None) -> Recording | LiveSource:
    """Refuses at once what cannot work. A live source is not read until it is started."""
    options = options or SourceOptions()
    scheme, _, address = source.partition("://") if "://" in source else ("", "", source)
    match scheme.lower():
        case "rtsp" | "rtsps" | "http" | "https":
            return NetworkCamera(source, options.camera.certificate)
        case "":
            return _open_path(Path(source).expanduser(), options)
        case _ if may_hold_secrets(source):
            raise StreamError(
                "Only an rtsp://, rtsps://, http:// or https:// source takes a password. Check the scheme."
            )
        case "zmq":
            return ZmqListener(source, options.security, options.enough_pixels)
        case "zmq-sub":
            return ZmqSubscriber(source, options.security, options.enough_pixels)
        case "csi":
            return CsiCamera(address, options.camera)
    raise StreamError(f"{scheme}:// is not a kind of source. {_KINDS}")


def _open_path(path: Path, options: SourceOptions) -> Recording | LiveSource:
    if str(path).startswith(("/dev/video", "/dev/v4l/")) or path.is_char_device():
        return V4l2Camera(path, options.camera)
    if not path.exists():
        if may_hold_secrets(str(path)):
            raise StreamError(f"The source is no file, and is not shown as it may hold a password. {_KINDS}")
        remedy = f"For a camera, write /dev/video{path}" if str(path).isdecimal() else "Check the path"
        raise StreamError(f"{path} does not exist. {remedy}.")
    recording = _open_recording(path, options)
    return replace(recording, frames=_failing_if_none_is_read(recording.frames, path))


def _open_recording(path: Path, options: SourceOptions) -> Recording:
    if is_bag(path):
        return read_bag(path, options.topic)
    if path.is_dir():
        return read_folder(path, options.enough_pixels, options.camera.fps)
    if path.suffix.lower() in PHOTO_SUFFIXES:
        return read_photos([path], path.parent, options.enough_pixels)
    return read_video(path, options.camera.fps)


def _failing_if_none_is_read(frames: Iterator[Frame], path: Path) -> Iterator[Frame]:
    any_read, problem = False, None
    for frame in frames:
        any_read, problem = any_read or frame.image is not None, problem or frame.problem
        yield frame
    if not any_read:
        raise StreamError(f"No frame of {printable(str(path))} could be read. {problem or 'Check that it plays.'}")
