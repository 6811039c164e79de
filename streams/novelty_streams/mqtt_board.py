"""A site's retained topics on a broker. Each owner keeps its own there, and hears everyone else's.

An owner is DEVICE/CAMERA. Its notices are at ROOT/OWNER/NAME, and its items at ROOT/OWNER/KIND/KEY. As all is retained,
a new link brings the whole present state, however long the last one was gone.
"""

import json
import logging
import math
import secrets
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from itertools import islice
from urllib.parse import quote

from novelty_streams.errors import StreamError
from novelty_streams.mqtt_connection import Broker, Connection, Dialler

AVAILABILITY = "availability"
MOST_ITEMS = 900  # of one owner, whose items are fetched together: mosquitto drops what is queued beyond 1,000
_LONGEST_WAIT_S, _RETRY_DENIED_S, _FLUSH_S, _DELIVER_WITHIN_S = 2.0, 5.0, 1.0, 10.0
_log = logging.getLogger(__name__)

Hear = Callable[[str, str, bytes], None]  # the owner, the path below it, and the payload: empty if it was withdrawn


class Board:
    """`hear` is called on the board's thread. A visitor hears all notices, and leaves no trace until it posts."""

    def __init__(self, broker: Broker, site: str, name: str, hear: Hear, is_visitor: bool = False) -> None:
        self._root = f"{broker.prefix}/sites/{quote(site, safe='')}"
        self.owner = f"{quote(broker.device, safe='')}/{quote(name, safe='')}"
        self._hear, self._is_visitor, self._run = hear, is_visitor, secrets.token_hex(4)
        will = None if is_visitor else (self._topic(AVAILABILITY), self._availability(False))
        self._dialler = Dialler(broker, f"{self._root}/{self.owner}-{self._run}", will)
        self.caught_up = threading.Event()
        self._changed = threading.Condition()  # guards the next three
        self._posted: dict[str, str] = {}
        self._unsent: dict[str, None] = {}  # in order
        self._denied: dict[str, str] = {}  # the broker's reason, by path
        self._held = defaultdict[str, set[str]](set)  # the items that `hear` has been given, by owner
        self._owners: set[str] = set()  # those that this link knows of
        self._unfetched: deque[str] = deque()
        self._link_problem: str | None = "connecting"
        self._faults: dict[str, str] = {}
        self._closing, self._stop_by_s = threading.Event(), math.inf
        arguments = self._serve, self._set_link_problem, self._closing, _LONGEST_WAIT_S
        self._thread = threading.Thread(target=self._dialler.keep_connected, args=arguments, name="site", daemon=True)

    def start(self) -> None:
        """Post first: whatever else of this owner's is on the broker is withdrawn, unless it is a visitor."""
        if not self._is_visitor:
            self.post(AVAILABILITY, self._availability(True))
        self._thread.start()

    @property
    def link_problem(self) -> str | None:
        return self._link_problem

    @property
    def state(self) -> str:
        """`connected` only if nothing is wrong."""
        kinds = {path.partition("/")[0]: reason for path, reason in self._denied.copy().items()}
        denials = [f"denied: {self._topic(kind)}: {reason}" for kind, reason in kinds.items()]
        return self._link_problem or "; ".join([*denials, *self._faults.copy().values()]) or "connected"

    def post(self, path: str, payload: str) -> None:
        """Keeps it on the broker from now on. An empty payload withdraws it."""
        with self._changed:
            if self._posted.get(path) != payload:
                self._posted[path], self._unsent[path] = payload, None
                self._denied.pop(path, None)

    def deliver(self, path: str, payload: str) -> None:
        """A visitor's post: it is on the broker when this returns, and is not tried again if it fails."""
        for each in ((AVAILABILITY, self._availability(False)), (path, payload)):  # the first makes others fetch it
            with self._changed:
                if not (problem := self._link_problem):
                    self.post(*each)
                    is_sent = self._changed.wait_for(lambda: not self._unsent, _DELIVER_WITHIN_S)
                    problem = self._denied.get(each[0]) if is_sent else "no answer"
                for kept in (self._posted, self._unsent, self._denied):
                    kept.clear()
            if problem:
                raise StreamError(f"The broker did not take {self._topic(each[0].partition('/')[0])}: {problem}.")

    def close(self) -> None:
        if not self._is_visitor:
            self.post(AVAILABILITY, self._availability(False))
        self._stop_by_s = time.monotonic() + _FLUSH_S
        self._closing.set()
        self._thread.join(_FLUSH_S + 0.2)

    def _topic(self, path: str) -> str:
        return f"{self._root}/{self.owner}/{path}"

    def _availability(self, is_online: bool) -> str:
        return json.dumps({"online": is_online, "run": self._run})

    def _set_link_problem(self, problem: str | None) -> None:
        if problem != self._link_problem and problem != "catching up":
            _log.log(logging.WARNING if problem else logging.INFO, "The site's broker: %s", problem or "connected")
        self._link_problem = problem

    def _serve(self, link: Connection) -> None:
        self._set_link_problem("catching up")
        self._owners, self._unfetched, self._faults = {self.owner}, deque(), {}
        self._fetch(link, f"+/+/{'+' if self._is_visitor else AVAILABILITY}")
        self._resume(link)
        retry_at_s = time.monotonic() + _RETRY_DENIED_S
        while time.monotonic() < self._stop_by_s:
            if self._unsent:
                self._send(link)
            elif self._closing.is_set():
                return
            if self._unfetched:
                self._follow(link, self._unfetched.popleft())
            elif self._link_problem:
                self._set_link_problem(None)
                self.caught_up.set()
            elif not self._unsent:
                link.poll()
            self._take(link)
            if time.monotonic() > retry_at_s:
                retry_at_s = time.monotonic() + _RETRY_DENIED_S
                with self._changed:
                    self._unsent |= dict.fromkeys(self._denied)

    def _resume(self, link: Connection) -> None:
        """Finds what the broker lacks of this owner's, and what it should no longer have."""
        if self._is_visitor:
            self._unfetched.append(self.owner)
            return
        there = self._fetch(link, f"{self.owner}/+/+")[self.owner]
        with self._changed:
            self._posted = dict.fromkeys(there, "") | {path: each for path, each in self._posted.items() if each}
            self._denied = {}
            stale = [path for path, each in self._posted.items() if there.get(path) != each.encode()]
            # Others take an owner's items to be complete once they hear of it.
            self._unsent = dict.fromkeys(sorted(stale, key=lambda path: path == AVAILABILITY))
        # A broker that lets a client subscribe may still deliver nothing. Its own `availability` shows if it does.
        self._faults["unread"] = f"denied: nothing under {self._root} can be read"
        while self._unsent and time.monotonic() < self._stop_by_s:
            self._send(link)
        self._fetch(link, f"{self.owner}/{AVAILABILITY}")

    def _fetch(self, link: Connection, topics: str) -> dict[str, dict[str, bytes]]:
        """Subscribes, and returns all that was heard by the end of the retained messages, by owner and path."""
        if (answer := link.subscribe(f"{self._root}/{topics}")).is_failure:
            self._faults["refused"] = f"denied: subscribing to {self._root}/{topics}: {answer}"
        link.subscribe(self._topic("end"))  # nothing is ever there, and its answer comes after those messages
        return self._take(link)

    def _follow(self, link: Connection, owner: str) -> None:
        there = self._fetch(link, f"{owner}/+/+")[owner]
        for path in self._held[owner] - there.keys():  # withdrawn while there was no link
            self._pass_on(owner, path, b"")

    def _take(self, link: Connection) -> dict[str, dict[str, bytes]]:
        taken = defaultdict[str, dict[str, bytes]](dict)
        while link.inbox:
            heard = link.inbox.popleft()
            device, camera, path = heard.topic.removeprefix(f"{self._root}/").split("/", 2)
            owner, payload = f"{device}/{camera}", bytes(heard.payload)
            taken[owner][path] = payload
            if owner not in self._owners:
                self._owners.add(owner)
                self._unfetched.append(owner)
            if owner != self.owner or self._is_visitor:
                self._pass_on(owner, path, payload)
            elif path == AVAILABILITY:
                self._hear_own_name(payload, is_news=not heard.retain)
        return taken

    def _pass_on(self, owner: str, path: str, payload: bytes) -> None:
        if "/" in path:
            (self._held[owner].add if payload else self._held[owner].discard)(path)
        self._hear(owner, path, payload)

    def _hear_own_name(self, payload: bytes, is_news: bool) -> None:
        self._faults.pop("unread", None)
        if not is_news or self._run.encode() in payload:
            return
        if b"true" in payload:
            self._faults["name"] = f"name taken: another robot is {self.owner} too. Give each its own mqtt.device"
            _log.warning("The site's broker: %s.", self._faults["name"])
        else:  # the will of a run that lost power comes after its successor has begun
            with self._changed:
                self._unsent[AVAILABILITY] = None

    def _send(self, link: Connection) -> None:
        with self._changed:
            batch = {path: self._posted[path] for path in islice(self._unsent, link.window)}
        fitting = [path for path in batch if link.fits(self._topic(path), batch[path])]
        answers = link.send([(self._topic(path), batch[path]) for path in fitting], retain=True)
        reasons = dict.fromkeys(batch, "Packet too large")
        reasons |= {path: str(each) if each.is_failure else "" for path, each in zip(fitting, answers, strict=True)}
        with self._changed:
            for path, payload in batch.items():
                if self._posted.get(path) != payload:
                    continue  # it has changed meanwhile
                self._unsent.pop(path, None)
                self._denied.pop(path, None)
                if reasons[path] and (payload or self._is_visitor):
                    self._denied[path] = reasons[path]
                elif not payload:
                    del self._posted[path]
            self._changed.notify_all()
