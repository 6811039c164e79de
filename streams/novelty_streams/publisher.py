"""Publishes messages on ZeroMQ."""

import threading

import zmq

from novelty_streams.messages import Message, pack
from novelty_streams.sockets import Listener, Security


class Publisher:
    """Any thread may publish. A subscriber that falls 500 messages behind loses live ones, and mends from the log."""

    def __init__(self, endpoint: str, security: Security) -> None:
        self._listener = Listener(zmq.XPUB, endpoint, security, sndhwm=500, xpub_verbose=1, maxmsgsize=1024)
        self._lock = threading.Lock()
        self.endpoint = self._listener.endpoint

    def publish(self, content: Message) -> None:
        with self._lock:
            self._listener.socket.send_multipart([content["topic"].encode(), pack(content)])

    def someone_joined(self) -> bool:
        """Since this was last asked."""
        joined = False
        with self._lock:
            for _ in range(100):
                if not self._listener.socket.poll(0):
                    break
                joined |= self._listener.socket.recv().startswith(b"\x01")
        return joined

    def close(self) -> None:
        with self._lock:
            self._listener.close(linger_ms=500)
