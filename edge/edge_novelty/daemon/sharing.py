"""Keeps a running daemon in touch with the other robots of its site."""

import logging
import threading
import time

from edge_novelty.daemon.loop import Daemon
from edge_novelty.daemon.outputs import Outbox
from edge_novelty.fleet.member import Member
from edge_novelty.fleet.records import HEALTH, ROUTE, Health
from edge_novelty.fleet.reports import route_of
from novelty_streams.messages import Message
from novelty_streams.mqtt_board import MOST_ITEMS, Board

_EXCHANGE_EVERY_S, _HEALTH_EVERY_S, _CATCH_UP_S = 0.5, 3.0, 10.0
_log = logging.getLogger(__name__)


class Sharing:
    def __init__(self, daemon: Daemon, outbox: Outbox, site: str) -> None:
        watcher, status = daemon.watcher, daemon.extra_status
        self._daemon, self._memory = daemon, watcher.memory
        self._board = Board(watcher.settings.mqtt.broker(), site, watcher.memory.camera, self._hear)
        self._member = Member(watcher.memory, self._board.owner, self._board.post)
        self._wake, self._is_closing, self._failure = threading.Event(), False, ""
        self._health_at_s, self._routed = 0.0, object()
        watcher.consult_fleet, daemon.extra_status = self._member.consult, lambda: status() | {"fleet": self.state}
        daemon.on_worker(self._exchange)
        self._board.start()
        self._catch_up()
        outbox.outputs.append(self._notice)
        self._thread = threading.Thread(target=self._keep_exchanging, name="fleet", daemon=True)
        self._thread.start()

    @property
    def state(self) -> str:
        """`connected` only if nothing is wrong."""
        link, unshared = self._board.state, self._member.unshared
        excess = unshared and f"too many: {unshared} findings and decisions over {MOST_ITEMS} are not shared"
        problems = [link != "connected" and link, self._member.ledger.problem, excess, self._failure]
        return "; ".join(each for each in problems if each) or link

    def _hear(self, owner: str, path: str, payload: bytes) -> None:
        self._member.hear(owner, path, payload)

    def _catch_up(self) -> None:
        """Or the first looks would raise what the fleet knows. A broker that is away holds nothing up."""
        deadline = time.monotonic() + _CATCH_UP_S
        while self._board.link_problem in ("connecting", "catching up") and time.monotonic() < deadline:
            self._board.caught_up.wait(0.05)

    def _notice(self, content: Message) -> None:
        if content["topic"] == "status" and time.monotonic() >= self._health_at_s:
            self._health_at_s = time.monotonic() + _HEALTH_EVERY_S
            self._board.post(HEALTH, Health.model_validate(content).model_dump_json())
        elif content["topic"] == "pass":
            self._routed = object()
        elif content["topic"] == "decision" or content.get("state") in ("new", "gone"):
            self._wake.set()

    def _exchange(self) -> list[Message]:
        if self._routed is not self._memory.site:  # forgetting replaces the map
            self._routed = self._memory.site
            self._board.post(ROUTE, route_of(self._memory.database))
        if messages := self._member.exchange(at_once=self._is_closing):
            self._daemon.watcher.schedule.look_again()
        return messages

    def _keep_exchanging(self) -> None:
        is_last = False
        while not is_last:
            self._wake.wait(_EXCHANGE_EVERY_S)
            self._wake.clear()
            is_last = self._is_closing
            try:
                self._daemon.on_worker(self._exchange)
                self._failure = ""
            except Exception as error:  # the robot goes on watching by itself
                if not self._failure:
                    _log.warning("Sharing with the fleet failed: %r", error)
                self._failure = f"failed: {error!r}"

    def close(self) -> None:
        self._is_closing = True
        self._wake.set()
        self._thread.join()
        self._board.close()
