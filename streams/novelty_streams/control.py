"""Commands to a running daemon: a msgpack map each way."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import zmq

from novelty_streams.errors import StreamError
from novelty_streams.messages import DEFAULT_CONTROL, Message, pack, unpack
from novelty_streams.sockets import Listener, Requester, Security

MOST_COMMAND_BYTES = 4096
_log = logging.getLogger(__name__)


class NoAnswerError(StreamError):
    pass


class ControlClient:
    def __init__(
        self, endpoint: str = DEFAULT_CONTROL, token: str | None = None, keys: Path | None = None, timeout_s: float = 5
    ) -> None:
        self.token, self.timeout_s, self._requester = token, timeout_s, Requester(endpoint, keys)

    def call(self, command: str, **arguments: Any) -> Any:
        request = pack({"command": command, "token": self.token, **arguments})
        reply = self._requester.request([request], self.timeout_s)
        if reply is None:
            raise NoAnswerError(
                f"No daemon answers at {self._requester.endpoint}. Start one, or check --control and --keys."
            )
        answer = unpack(reply)
        if "error" in answer:
            raise StreamError(answer["error"])
        return answer["result"]

    def close(self) -> None:
        self._requester.close()


class ControlServer:
    """Binds at once, and answers on a thread of its own from `serve` on. `answer` refuses by raising StreamError."""

    def __init__(self, endpoint: str, security: Security) -> None:
        self._listener = Listener(zmq.ROUTER, endpoint, security, maxmsgsize=MOST_COMMAND_BYTES, sndhwm=4, rcvhwm=16)
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self.endpoint = self._listener.endpoint

    def serve(self, answer: Callable[[Message], Any]) -> None:
        self._thread = threading.Thread(target=self._serve, args=(answer,), name="control", daemon=True)
        self._thread.start()

    def _serve(self, answer: Callable[[Message], Any]) -> None:
        socket = self._listener.socket
        while not self._closing.is_set():
            if not socket.poll(200):
                continue
            *envelope, request = socket.recv_multipart()
            try:
                reply = pack({"result": answer(unpack(request))})
            except StreamError as error:
                reply = pack({"error": str(error)})
            except Exception:  # one bad command must not end all later ones
                _log.exception("A command failed")
                reply = pack({"error": "The command failed. The daemon's log has the cause."})
            socket.send_multipart([*envelope, reply])

    def stop(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join()

    def close(self) -> None:
        self.stop()
        self._listener.close()
