"""Where frames come from. A recording waits for its reader; a live source does not."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from novelty_streams.errors import StreamError
from novelty_streams.frames import MOST_PIXELS
from novelty_streams.images import PHOTO_SUFFIXES
from novelty_streams.sockets import Security
from novelty_streams.sources.bags import is_bag, read_bag
from novelty_streams.sources.cameras import CameraFormat, CsiCamera, NetworkCamera, V4l2Camera
from novelty_streams.sources.live import LiveSource
from novelty_streams.sources.recordings import Recording, read_photos, read_video
from novelty_streams.sources.zeromq import ZmqListener, ZmqSubscriber

__all__ = ["CameraFormat", "LiveSource", "Recording", "SourceOptions", "open_source", "without_secrets"]


@dataclass(frozen=True)
class SourceOptions:
    camera: CameraFormat = field(default_factory=CameraFormat)
    topic: str | None = None  # in a ROS bag
    security: Security = field(default_factory=Security)
    enough_pixels: int = MOST_PIXELS  # larger JPEG photos and messages may be decoded smaller, down to this


def without_secrets(source: str) -> str:
    """A URL without its user, password and query; anything else as it is."""
    return re.sub(r"(?<=://).*@", "", source, flags=re.DOTALL).partition("?")[0] if "://" in source else source


def open_source(source: str, options: SourceOptions | None = None) -> Recording | LiveSource:
    """Refuses at once what cannot work. A live source is not read until it is started."""
    options = options or SourceOptions()
    scheme, _, address = source.partition("://") if "://" in source else ("", "", source)
    match scheme.lower():
        case "zmq":
            return ZmqListener(source, options.security, options.enough_pixels)
        case "zmq-sub":
            return ZmqSubscriber(source, options.security, options.enough_pixels)
        case "rtsp" | "rtsps":
            return NetworkCamera(source, without_secrets(source))
        case "csi":
            return CsiCamera(address, options.camera)
        case "":
            return _open_path(Path(source).expanduser(), options)
    raise StreamError(f"{scheme}:// is not a kind of source. Use zmq://, zmq-sub://, rtsp://, csi:// or a path.")


def _open_path(path: Path, options: SourceOptions) -> Recording | LiveSource:
    if str(path).startswith(("/dev/video", "/dev/v4l/")) or path.is_char_device():
        return V4l2Camera(path, options.camera)
    if not path.exists():
        remedy = f"For a camera, write /dev/video{path}" if str(path).isdecimal() else "Check the path"
        raise StreamError(f"{path} does not exist. {remedy}.")
    if is_bag(path):
        return read_bag(path, options.topic)
    are_photos = path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES
    return read_photos(path, options.enough_pixels) if are_photos else read_video(path)
