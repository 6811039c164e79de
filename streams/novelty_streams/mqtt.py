"""Reports to an MQTT broker from the event log, so that what the broker missed is delivered when it is back."""

import logging
import math
import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from novelty_streams.messages import Message, gap, json_line
from novelty_streams.mqtt_connection import KEEPALIVE_S, Broker, Connection, Dialler, LinkError
from novelty_streams.mqtt_cursor import Cursor

__all__ = ["Broker", "MqttReporter"]

_RETRY_DENIED_S, _LONGEST_WAIT_S, _FLUSH_S = 2.0, 8.0, 1.0
_ANNOUNCE_EVERY_S = 2 * KEEPALIVE_S  # the will of a run that lost power comes after its successor's `online`
_HANG_UPS_TO_BLAME_SIZE, _MOST_UNSTORED = 3, 500
_UNSTORED_LOSS = "messages that could be neither stored nor delivered"
_log = logging.getLogger(__name__)


def _first_seq(content: Message) -> int:
    return int(content["first" if content["topic"] == "gap" else "seq"])


def _forms(content: Message) -> list[Message]:
    """The message, then what stands in for it, in turn, where the broker takes nothing so large."""
    trimmed = [content | {"mask": None, "omitted": ["mask"]}] if content.get("mask") else []
    stand_in = [gap(content, content["seq"], content["seq"])] if content["seq"] and content["topic"] != "gap" else []
    return [content, *trimmed, *stand_in]


class MqttReporter:
    """`cursor` is a file that keeps what the broker has. `replay` gives the page of the log after a `seq`."""

    def __init__(
        self, broker: Broker, camera: str, replay: Callable[[int], list[Message]], cursor: Path, last_seq: int
    ) -> None:
        self._root = "/".join([broker.prefix, quote(broker.device, safe=""), quote(camera, safe="")])
        # Robots cloned from one image share all that is stored, and a broker keeps only one client of an id.
        client_id = f"{self._root}-{secrets.token_hex(4)}"
        self._dialler = Dialler(broker, client_id, will=(f"{self._root}/availability", "offline"))
        self._replay, self._last_seq = replay, last_seq
        self._cursor = Cursor(cursor, replay(last_seq - 1)[0]["memory_id"] if last_seq else None, last_seq)
        self._statuses: deque[Message] = deque(maxlen=1)
        self._unstored: deque[Message] = deque()  # the log does not have these
        self._link_problem: str | None = "connecting"
        self._denials: dict[str, str] = {}  # the broker's reason, by topic
        self._losses: dict[str, str] = {}  # by kind; they stay in `state` for the rest of the run
        self._hang_ups = Counter[int | None]()  # by the seq that was alone in flight
        self._in_doubt_until = 0  # up to this seq, messages go one at a time, to show which one the broker hung up on
        self._closing, self._stop_by_s = threading.Event(), math.inf
        self._thread = threading.Thread(target=self._keep_connected, name="mqtt", daemon=True)
        self._thread.start()

    @property
    def state(self) -> str:
        """`connected` only if nothing is wrong."""
        denials = [f"denied: {self._root}/{topic}: {reason}" for topic, reason in self._denials.copy().items()]
        problems = [self._link_problem] if self._link_problem else denials
        return "; ".join([*problems, *self._losses.copy().values()]) or "connected"

    def publish(self, content: Message) -> None:
        if content.get("seq"):
            self._last_seq = content["seq"]
        elif content["topic"] == "status":
            self._statuses.append(content)
        elif "seq" in content and len(self._unstored) < _MOST_UNSTORED:
            self._unstored.append(content)
        elif "seq" in content:
            self._note_loss("lost", _UNSTORED_LOSS)

    def close(self) -> None:
        self._stop_by_s = time.monotonic() + _FLUSH_S
        self._closing.set()
        self._thread.join(_FLUSH_S + 0.5)
        if self._cursor.seq < self._last_seq or self._cursor.denied or self._unstored:
            _log.warning(
                "The MQTT broker lacks some messages (%s). The next run on this memory sends those that are stored.",
                self.state,
            )

    def _set_link_problem(self, problem: str | None) -> None:
        if problem != self._link_problem:
            _log.log(logging.WARNING if problem else logging.INFO, "MQTT broker: %s", problem or "connected")
        self._link_problem = problem

    def _note_loss(self, kind: str, detail: str) -> None:
        if kind not in self._losses:
            _log.warning("MQTT broker: %s: %s", kind, detail)
        self._losses[kind] = f"{kind}: {detail}"

    def _note_denial(self, topic: str, reason: str | None) -> None:
        if reason and topic not in self._denials:
            _log.warning("MQTT broker: denied: %s/%s: %s", self._root, topic, reason)
        if reason:
            self._denials[topic] = reason
        else:
            self._denials.pop(topic, None)

    def _keep_connected(self) -> None:
        def serve(link: Connection) -> None:
            self._announce(link, "online")
            self._set_link_problem(None)
            self._serve(link)
            self._announce(link, "offline")

        self._dialler.keep_connected(serve, self._set_link_problem, self._closing, _LONGEST_WAIT_S)

    def _announce(self, link: Connection, availability: str) -> None:
        (answer,) = link.send([(f"{self._root}/availability", availability)], retain=True)
        self._note_denial("availability", str(answer) if answer.is_failure else None)
        self._announce_at_s = time.monotonic() + (_RETRY_DENIED_S if answer.is_failure else _ANNOUNCE_EVERY_S)

    @property
    def _has_time(self) -> bool:
        return time.monotonic() < self._stop_by_s

    def _serve(self, link: Connection) -> None:
        retry_at_s = 0.0
        while self._has_time:
            last_round = self._closing.is_set()
            if time.monotonic() >= self._announce_at_s:
                self._announce(link, "online")
            if time.monotonic() >= retry_at_s:
                retry_at_s = time.monotonic() + _RETRY_DENIED_S
                for topic in list(self._cursor.denied):
                    self._retry_denied(link, topic)
            if self._cursor.seq < self._last_seq:
                self._send_page(link)
            self._send_unstored(link)
            self._send_status(link)
            if self._cursor.seq >= self._last_seq:
                if last_round:
                    return
                link.poll()

    def _send_unstored(self, link: Connection) -> None:
        while self._unstored and self._has_time:
            content = self._unstored[0]
            hopeless = self._hang_ups[None] >= _HANG_UPS_TO_BLAME_SIZE * len(_forms(content))
            if hopeless or self._send(link, [content]):
                self._note_loss("lost", _UNSTORED_LOSS)
            del self._unstored[0], self._hang_ups[None]

    def _send_status(self, link: Connection) -> None:
        if self._statuses:
            packet = self._packet(self._statuses.pop())
            if link.fits(*packet):
                link.send_once(*packet)
            else:
                self._note_loss("status too large", "it is over the broker's packet size, and is not sent")

    def _send_page(self, link: Connection) -> None:
        """A denied topic waits in the log, and does not hold up the others."""
        cursor, page = self._cursor, self._replay(self._cursor.seq)
        if not page:
            raise LinkError(f"failed: the log ends at {cursor.seq}, before {self._last_seq}")
        while page and self._has_time:
            count = 1 if cursor.seq < self._in_doubt_until else link.window
            batch, page = page[:count], page[count:]
            self._in_doubt_until = max(self._in_doubt_until, batch[-1]["seq"])
            for denied in self._send(link, [each for each in batch if each["topic"] not in cursor.denied]):
                cursor.denied.setdefault(denied["topic"], _first_seq(denied) - 1)
            cursor.memory_id, cursor.seq = batch[-1]["memory_id"], batch[-1]["seq"]
            cursor.save()

    def _retry_denied(self, link: Connection, topic: str) -> None:
        cursor = self._cursor
        while self._has_time and (since := cursor.denied[topic]) < cursor.seq:
            page = [each for each in self._replay(since) if _first_seq(each) <= cursor.seq]
            for content in page:
                # A gap may stand for messages of this topic that were pruned while they waited.
                if not self._has_time or (content["topic"] in (topic, "gap") and self._send(link, [content])):
                    return
                cursor.denied[topic] = content["seq"]
            if not page:
                break
        if self._has_time:
            del cursor.denied[topic]
            self._note_denial(topic, None)
            cursor.save()

    def _packet(self, content: Message) -> tuple[str, str]:
        return f"{self._root}/{content['topic']}", json_line(content)

    def _send(self, link: Connection, batch: list[Message]) -> list[Message]:
        """Returns the messages that the broker denied."""
        chosen = [self._fitting(link, content) for content in batch]
        if len(batch) == 1:
            self._hang_ups[batch[0]["seq"]] += 1  # unless an answer comes
        denied = []
        for content, form, answer in zip(batch, chosen, link.send(list(map(self._packet, chosen))), strict=True):
            del self._hang_ups[content["seq"]]
            self._note_denial(form["topic"], str(answer) if answer.is_failure else None)
            if answer.is_failure:
                denied.append(content)
            elif form is not content:
                how = "as a gap" if form["topic"] == "gap" else "without its mask"
                self._note_loss("too large", f"seq {content['seq']} is over the broker's packet size, and went {how}")
        return denied

    def _fitting(self, link: Connection, content: Message) -> Message:
        """Its fullest form that may fit. A broker that announces no limit hangs up on a message over it."""
        forms, failed = _forms(content), self._hang_ups[content["seq"]] // _HANG_UPS_TO_BLAME_SIZE
        return next((form for form in forms[failed:] if link.fits(*self._packet(form))), forms[-1])
