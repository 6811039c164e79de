"""Frames from `send`, FrameSender and stock imagezmq senders."""

import time
from contextlib import suppress
from functools import partial

import zmq

from novelty_streams.errors import StreamError
from novelty_streams.frame_messages import unpack_frame
from novelty_streams.frames import MOST_MESSAGE_BYTES
from novelty_streams.sockets import Listener, Security, connect, require_protection
from novelty_streams.sources.live import LiveSource

_RECEIVING = {"maxmsgsize": MOST_MESSAGE_BYTES, "rcvhwm": 2, "rcvtimeo": 200}


class _ZmqSource(LiveSource):
    def __init__(self, endpoint: str, security: Security, enough_pixels: int) -> None:
        super().__init__(endpoint)
        self._security, self._enough_pixels = security, enough_pixels

    def _offer_message(self, parts: list[bytes]) -> None:
        self._offer(partial(unpack_frame, parts, time.time(), self._enough_pixels), sum(map(len, parts)))


class ZmqListener(_ZmqSource):
    def __init__(self, endpoint: str, security: Security, enough_pixels: int) -> None:
        super().__init__(endpoint, security, enough_pixels)
        # Bound for good only once it is read: until then, each of a sender's retries would queue the frame again.
        self._bind().close()

    def _bind(self) -> Listener:
        return Listener(zmq.ROUTER, self.name, self._security, sndhwm=16, **_RECEIVING)

    def _read(self) -> None:
        listener = self._bind()
        try:
            while not self._closing.is_set():
                with suppress(zmq.Again):
                    parts = listener.socket.recv_multipart()
                    start = parts.index(b"") + 1 if b"" in parts else 1
                    listener.socket.send_multipart([*parts[:start], b"OK"])  # before any work, and to bad messages too
                    self._offer_message(parts[start:])
        finally:
            listener.close(linger_ms=100)


class ZmqSubscriber(_ZmqSource):
    def __init__(self, endpoint: str, security: Security, enough_pixels: int) -> None:
        super().__init__(endpoint, security, enough_pixels)
        require_protection(endpoint, security)

    def _read(self) -> None:
        with connect(zmq.SUB, self.name, self._security.keys, **_RECEIVING) as socket:
            socket.subscribe(b"")
            # One oversize message disconnects a subscriber for good, and says nothing of it.
            with socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as lost:
                while not self._closing.is_set():
                    try:
                        self._offer_message(socket.recv_multipart())
                    except zmq.Again:
                        if lost.poll(0):
                            raise StreamError(f"{self.name} went away, or sent too large a message.") from None
