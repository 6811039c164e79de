"""Receives a daemon's messages: every stored one once and in order, whatever the link does."""

import logging
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import zmq

from novelty_streams.control import ControlClient, NoAnswerError
from novelty_streams.errors import StreamError
from novelty_streams.messages import DEFAULT_PUBLISH, Message, gap, unpack
from novelty_streams.sockets import connect, zmq_endpoint

_MOST_FAILED_REPLAYS = 5
_MOST_WAITING = 500  # what overflows is fetched from the log
_LONGEST_SILENCE_MS = 10_000  # a daemon sends a status each second
_log = logging.getLogger(__name__)


class _Follower:
    """Keeps a position in the daemon's log, and replays whatever the live messages skip."""

    def __init__(self, endpoint: str, since: int | None, control: str | None, keys: Path | None) -> None:
        self._endpoint, self._position, self._control, self._keys = zmq_endpoint(endpoint), since, control, keys
        self._began = time.monotonic()
        self._status: Message | None = None
        self._held: deque[Message] = deque(maxlen=_MOST_WAITING)
        self._last_heard_seq, self._rewound = 0, False
        self._failures = 0

    def receive(self, content: Message) -> Iterator[Message]:
        """Holds messages back until a status says which log they belong to and where it can be replayed."""
        self._held.append(content)
        if self._status and self._status["memory_id"] == content["memory_id"]:
            self._rewound |= self._goes_back(content, self._status)
        if content["topic"] == "status":
            self._orient(content)
        if self._status and self._status["memory_id"] == content["memory_id"] and not self._rewound:
            while self._held:
                each = self._held.popleft()
                if each["memory_id"] == content["memory_id"]:
                    self._last_heard_seq = each.get("seq") or self._last_heard_seq
                    yield from self._in_order(each)
                else:  # its daemon ended before sending a status
                    yield each

    def _goes_back(self, content: Message, before: Message) -> bool:
        """Whether the log uses a `seq` again, as when a disk's snapshot is restored. `before` is the last status."""
        if content["topic"] != "status":
            return 0 < (content.get("seq") or 0) <= self._last_heard_seq
        restarted = content["first_seq"] != before["first_seq"] or content["uptime_s"] < before["uptime_s"]
        return bool(
            content["first_seq"] <= before["last_seq"] if restarted else content["last_seq"] < before["last_seq"]
        )

    def _orient(self, status: Message) -> None:
        if self._rewound:
            _log.warning("The daemon's log was rewound, so seq starts again from %d.", status["first_seq"])
        if self._rewound or (self._status and self._status["memory_id"] != status["memory_id"]):
            self._position, self._last_heard_seq, self._rewound = status["first_seq"] - 1, 0, False
        elif self._position is None:
            began_after_us = status["uptime_s"] < time.monotonic() - self._began
            waiting = [each["seq"] - 1 for each in self._held if each.get("seq")]
            self._position = status["first_seq"] - 1 if began_after_us else min([status["last_seq"], *waiting])
        elif not self._status and self._position > status["last_seq"]:
            raise StreamError(
                f"The daemon's log ends at {status['last_seq']}, before {self._position}. It is another memory's."
            )
        self._status = status

    def _in_order(self, content: Message) -> Iterator[Message]:
        assert self._position is not None
        seq = content.get("seq")
        known_before = seq - 1 if seq else content.get("last_seq", 0)
        if known_before > self._position:
            yield from self._replay(content, known_before)
        if not seq:
            yield content
        elif seq == self._position + 1:
            self._position = seq
            yield content

    def _control_endpoint(self) -> str | None:
        announced: str | None = self._status["control"] if self._status else None
        if self._control or not announced or "ipc://" in announced + self._endpoint:
            return self._control or announced
        return f"{self._endpoint.rpartition(':')[0]}:{announced.rpartition(':')[2]}"

    def _replay(self, latest: Message, until: int) -> Iterator[Message]:
        assert self._position is not None
        control = self._control_endpoint()
        if control is None:
            first, self._position = self._position + 1, until
            yield gap(latest, first, until)
            return
        with closing(ControlClient(control, keys=self._keys)) as client:
            while self._position < until:
                try:
                    page = client.call("replay", since=self._position)
                except NoAnswerError:
                    self._failures += 1
                    if self._failures >= _MOST_FAILED_REPLAYS:
                        raise
                    return
                self._failures = 0
                if not page or page[0]["memory_id"] != latest["memory_id"]:  # the daemon has another log by now
                    page = [gap(latest, self._position + 1, until)]
                for content in page:
                    self._position = content["seq"]
                    yield content


def subscribe(
    endpoint: str = DEFAULT_PUBLISH, since: int | None = None, control: str | None = None, keys: Path | None = None
) -> Generator[Message, None, None]:
    """Yields messages for ever, starting after `seq` `since`, or from now. The daemon need not be up yet.

    `control` is where missed messages are fetched; by default the daemon's status names it.
    """
    follower = _Follower(endpoint, since, control, keys)

    def messages() -> Generator[Message, None, None]:
        while True:  # after a silence the link may be dead without having closed, so it is made anew
            with connect(zmq.SUB, endpoint, keys, rcvhwm=_MOST_WAITING) as socket:
                socket.subscribe(b"")
                while socket.poll(_LONGEST_SILENCE_MS):
                    content = unpack(socket.recv_multipart()[-1])
                    if "topic" not in content or "memory_id" not in content:
                        raise StreamError(f"What publishes at {endpoint} is not edge-novelty. Check the endpoint.")
                    yield from follower.receive(content)

    return messages()
