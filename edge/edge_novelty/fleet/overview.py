"""The whole site as the broker has it, for someone who is no robot: to look at, and to decide on."""

import threading
import time
from dataclasses import dataclass, replace

from edge_novelty.errors import NoveltyError
from edge_novelty.fleet.ledger import Ledger, Thing, name_of
from edge_novelty.fleet.records import DECISIONS, HEALTH, ROUTE, Availability, Health, Route, Ruling, Verdict
from edge_novelty.settings import MqttSettings
from edge_novelty.store.lineage import now_after
from novelty_streams.messages import Message
from novelty_streams.mqtt_board import AVAILABILITY, MOST_ITEMS, Board

_SILENT_AFTER_S = 20  # a broker that was restarted has sent no will for a robot that went meanwhile
_VERDICTS: dict[str, Verdict] = {
    "accept": "accepted",
    "false_alarm": "false_alarm",
    "ignore": "ignored",
    "undo": "open",
}


@dataclass(frozen=True)
class Robot:
    name: str
    says_online: bool = False
    health: Health | None = None
    heard_s: float = 0.0
    route: Route | None = None

    @property
    def is_online(self) -> bool:
        return self.says_online and time.monotonic() - self.heard_s < _SILENT_AFTER_S


def _listed(thing: Thing) -> Message:
    """With the fields of a robot's own list that the console's parts read."""
    reports = [thing.reports[thing.first], *(each for key, each in sorted(thing.reports.items()) if key != thing.first)]
    first, surest = reports[0], min(reports, key=lambda each: (not each.position, each.position_sigma_m or 0))
    return first.model_dump(include={"change", "kind", "place", "first_seen"}) | {
        "id": first.uid,
        "state": thing.state,
        "place_name": next((each.place_name for each in reports if each.place_name), None),
        "last_seen": max((each.last_seen for each in reports if each.last_seen), default=None),
        "position": surest.position,
        "raised_by": name_of(thing.first.owner),
        "seen_by": [(name_of(key.owner), each.id) for key, each in sorted(thing.reports.items())],
        "decided_by": name_of(thing.ruled_by) if thing.ruled_by and thing.state not in ("open", "gone") else None,
        **{"confidence": 1, "moving": False, "moved_with": None, "passes": []},
    }


class Overview:
    """Any thread may use it."""

    def __init__(self, mqtt: MqttSettings) -> None:
        if not mqtt.site:
            raise NoveltyError("The settings name no site. Set mqtt.url and mqtt.site as on the robots.")
        self.site, self._ledger, self._robots = mqtt.site, Ledger(), dict[str, Robot]()
        self._lock, self._deciding = threading.Lock(), threading.Lock()
        self._findings: list[Message] | None = None
        self.board = Board(mqtt.broker(), mqtt.site, "console", self._hear, is_visitor=True)
        self.board.start()

    def _hear(self, owner: str, path: str, payload: bytes) -> None:
        with self._lock:
            robot, read = self._robots.get(owner) or Robot(name_of(owner)), self._ledger.read
            if path == AVAILABILITY and ((said := read(Availability, owner, path, payload)) or not payload):
                self._robots[owner] = replace(robot, says_online=bool(said and said.online))
            elif path == HEALTH and ((health := read(Health, owner, path, payload)) or not payload):
                self._robots[owner] = replace(robot, health=health, heard_s=time.monotonic())
            elif path == ROUTE and ((route := read(Route, owner, path, payload)) or not payload):
                self._robots[owner] = replace(robot, route=route)
            elif self._ledger.hear(owner, path, payload):
                self._findings = None

    @property
    def problem(self) -> str | None:
        return self._ledger.problem

    def robots(self) -> list[Robot]:
        with self._lock:
            return [robot for _, robot in sorted(self._robots.items()) if robot.health]

    def findings(self) -> list[Message]:
        """One for each thing."""
        with self._lock:
            if self._findings is None:
                self._findings = [_listed(thing) for thing in self._ledger.things()]
            return self._findings

    def decide(self, command: str, uid: str) -> Message:
        """The broker has it when this returns. Robots follow as they hear of it."""
        with self._deciding:
            with self._lock:
                thing, state, spent = self._ledger.thing([uid]), _VERDICTS[command], self._spent_rulings()
            if not thing.reports:
                raise NoveltyError("No robot has that finding any more.")
            if thing.state == "gone":
                raise NoveltyError("That finding has closed. A robot's own console can still mark it a false alarm.")
            if thing.state == state:
                return {"id": uid, "state": state, "already": True}
            for old in spent:
                self.board.deliver(f"{DECISIONS}/{old}", "")
            ruling = Ruling(uid=uid, state=state, date=now_after(thing.ruling.date if thing.ruling else None))
            self.board.deliver(path := f"{DECISIONS}/{uid}", payload := ruling.model_dump_json())
            self._hear(self.board.owner, path, payload.encode())
            return {"id": uid, "state": state}

    def _spent_rulings(self) -> list[str]:
        """This console's oldest, for which the broker has no more room."""
        own = [each for by in self._ledger.rulings.values() if (each := by.get(self.board.owner))]
        return [each.uid for each in sorted(own, key=lambda each: each.date)[: 1 - MOST_ITEMS]]
