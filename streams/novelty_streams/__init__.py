"""Frames in and messages out. Imports neither numba nor ONNX Runtime."""

from novelty_streams.control import ControlClient
from novelty_streams.errors import StreamError
from novelty_streams.sender import FrameSender
from novelty_streams.subscriber import subscribe

__all__ = ["ControlClient", "FrameSender", "StreamError", "subscribe"]
