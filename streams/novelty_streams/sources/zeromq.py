"""Frames from `send`, FrameSender and stock imagezmq senders."""

import time
from functools import partial

import zmq

from novelty_streams.errors import StreamError
from novelty_streams.frame_messages import unpack_frame
from novelty_streams.frames import MOST_MESSAGE_BYTES
from novelty_streams.sockets import Listener, Security, connect, require_protection
from novelty_streams.sources.live import LiveSource


class ZmqListener(LiveSource):
    def __init__(self, endpoint: str, security: Security) -> None:
        super().__init__(endpoint)
        self._bind = partial(
            Listener, zmq.ROUTER, endpoint, security, maxmsgsize=MOST_MESSAGE_BYTES, rcvhwm=2, sndhwm=16
        )
        # Bound for good only once it is read: until then, each of a sender's retries would queue the frame again.
        self._bind().close()

    def _read(self) -> None:
        listener = self._bind()
        while not self._closing.is_set():
            if listener.socket.poll(200):
                parts = listener.socket.recv_multipart()
                start = parts.index(b"") + 1 if b"" in parts else 1
                listener.socket.send_multipart([*parts[:start], b"OK"])  # before any work, and to bad messages too
                self._offer(partial(unpack_frame, parts[start:], time.time()), sum(map(len, parts)))
        listener.close(linger_ms=100)


class ZmqSubscriber(LiveSource):
    def __init__(self, endpoint: str, security: Security) -> None:
        super().__init__(endpoint)
        require_protection(endpoint, security)
        self._keys = security.keys

    def _read(self) -> None:
        with connect(zmq.SUB, self.name, self._keys, maxmsgsize=MOST_MESSAGE_BYTES, rcvhwm=2) as socket:
            socket.subscribe(b"")
            # One oversize message disconnects a subscriber for good, and says nothing of it.
            lost = socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
            with lost:
                while not self._closing.is_set():
                    if socket.poll(200):
                        parts = socket.recv_multipart()
                        self._offer(partial(unpack_frame, parts, time.time()), sum(map(len, parts)))
                    elif lost.poll(0):
                        raise StreamError(f"{self.name} went away, or sent too large a message.")
