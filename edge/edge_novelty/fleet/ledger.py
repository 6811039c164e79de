"""What a site's robots have found and decided, and what that makes of each thing."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from edge_novelty.errors import NoveltyError
from edge_novelty.fleet.records import DECISIONS, FINDINGS, MOST_TEXT, Parsed, Report, Ruling, parse
from edge_novelty.tracking.sameness import Trace, Traces, are_apart, difference

_log = logging.getLogger(__name__)


class Key(NamedTuple):
    owner: str
    uid: str


def name_of(owner: str) -> str:
    """DEVICE/CAMERA as people wrote them."""
    return unquote(owner)[:MOST_TEXT]


@dataclass(frozen=True)
class Thing:
    """The reports that are linked by `same_as`, and the latest decision about any of them."""

    reports: dict[Key, Report]
    ruling: Ruling | None
    ruled_by: str | None

    @property
    def owners(self) -> set[str]:
        return {key.owner for key in self.reports}

    @property
    def first(self) -> Key:
        """The report that raised it."""
        return min(self.reports, key=lambda at: (bool((it := self.reports[at]).raised_by), it.first_seen or 0, at))

    @property
    def cleared_by(self) -> str | None:
        """A robot that has two findings of the thing may only have lost track of one."""
        standing = {key.owner for key, each in self.reports.items() if each.state != "gone"}
        return min(self.owners - standing, default=None)

    @property
    def state(self) -> str:
        """One robot's `gone` is final, whatever the clocks say. If the thing is still there, it is raised anew."""
        if self.ruling and self.ruling.state != "open":
            return self.ruling.state
        return "gone" if self.cleared_by else "open"


class Match(NamedTuple):
    difference: float
    key: Key  # of the thing's likest report
    thing: Thing


class Ledger:
    def __init__(self) -> None:
        self.reports: dict[Key, Report] = {}
        self.rulings = defaultdict[str, dict[str, Ruling]](dict)  # by uid and owner
        self._naming = defaultdict[str, set[Key]](set)  # the reports that have a uid as their own, or in `same_as`
        self._traces = Traces[Key]()
        self._malformed: dict[str, str] = {}  # why, by topic

    @property
    def problem(self) -> str | None:
        return next((f"malformed: {topic}: {why}" for topic, why in self._malformed.copy().items()), None)

    def read(self, model: type[Parsed], owner: str, path: str, payload: bytes) -> Parsed | None:
        """None if it is empty or malformed."""
        topic = ascii(f"{owner}/{path}"[:MOST_TEXT])
        was_malformed = self._malformed.pop(topic, None)
        try:
            record = parse(model, payload) if payload else None
            if isinstance(record, Report | Ruling) and record.uid != path.partition("/")[2]:
                raise NoveltyError("uid: it is not the topic's.")
        except NoveltyError as error:
            self._malformed[topic] = ascii(str(error))[1:-1]
            if not was_malformed:
                _log.warning("Passing over %s on the site's broker: %s", topic, self._malformed[topic])
            return None
        return record

    def hear(self, owner: str, path: str, payload: bytes) -> Key | None:
        """Returns what it was about. A malformed message leaves the last good one in force."""
        kind, _, uid = path.partition("/")
        if kind == FINDINGS and ((report := self.read(Report, owner, path, payload)) or not payload):
            self._put(Key(owner, uid), report)
        elif kind == DECISIONS and (ruling := self.read(Ruling, owner, path, payload)):
            self.rulings[uid][owner] = ruling
        elif kind == DECISIONS and not payload:
            self.rulings[uid].pop(owner, None)
            if not self.rulings[uid]:
                del self.rulings[uid]
        else:
            return None
        return Key(owner, uid)

    def _put(self, key: Key, report: Report | None) -> None:
        if old := self.reports.pop(key, None):
            for uid in {old.uid, *old.same_as}:
                self._naming[uid].discard(key)
                if not self._naming[uid]:
                    del self._naming[uid]
        if report:
            self.reports[key] = report
            for uid in (report.uid, *report.same_as):
                self._naming[uid].add(key)
        self._traces.put(key, report.trace() if report else None)

    def thing(self, uids: Iterable[str]) -> Thing:
        waiting, reports = list(uids), dict[Key, Report]()
        known = set(waiting)
        while waiting:
            for key in self._naming.get(waiting.pop(), set()) - reports.keys():
                report = reports[key] = self.reports[key]
                waiting += (new := {report.uid, *report.same_as} - known)
                known |= new
        rulings = [(each, owner) for uid in known for owner, each in self.rulings.get(uid, {}).items()]
        ruling, owner = max(rulings, key=lambda pair: (pair[0].date, pair[1], pair[0].state), default=(None, None))
        return Thing(reports, ruling, owner)

    def things(self, keys: Iterable[Key] | None = None) -> Iterator[Thing]:
        """Those of these reports, or all, each once."""
        done: set[Key] = set()
        for key in self.reports if keys is None else keys:
            if key not in done:
                thing = self.thing([key.uid])
                done.update(thing.reports)
                yield thing

    def near(self, trace: Trace) -> dict[Key, Trace]:
        return self._traces.near(trace)

    def matches(self, trace: Trace, state: str = "open") -> list[Match]:
        """The standing things that a finding in this state may be, the likeliest first."""
        near, found = self.near(trace), []
        for thing in self.things(near):
            if thing.state != "gone":
                states = state, thing.state
                found.append(
                    Match(*min((difference(trace, near[at], states), at) for at in thing.reports if at in near), thing)
                )
        return sorted(each for each in found if each.difference < 1)

    def false_links(self, report: Report) -> set[str]:
        """Those of its `same_as` that nearer looks have placed elsewhere: a first glimpse gives only a direction."""

        def named(uids: Iterable[str]) -> list[Report]:
            return [self.reports[key] for uid in uids for key in self._naming.get(uid, ()) if key.uid == uid]

        def is_elsewhere(uid: str) -> bool:
            """One that has no position goes by those that it is linked to."""
            others = [it for each in named([uid]) for it in ([each] if each.position else named(each.same_as))]
            return bool(others) and all(are_apart(report.trace(), each.trace()) for each in others)

        return set(filter(is_elsewhere, report.same_as))
