"""Writes what one look changed, in one transaction."""

import uuid
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from edge_novelty.map.checks import Check
from edge_novelty.map.findings import DECIDED, Finding
from edge_novelty.map.site import Growth
from edge_novelty.store import findings, history, keyframes, passes
from edge_novelty.store.history import Sighting
from edge_novelty.store.memory import Memory
from edge_novelty.store.passes import PassRecord
from novelty_streams.calibration import Calibration
from novelty_streams.messages import Message


@dataclass
class Entry:
    time_s: float
    date: float
    place: int | None
    visit: tuple[str, str | None]  # the verdict and its reason
    growth: Growth
    findings: list[Finding]
    sightings: dict[str, Sighting]
    checks: dict[int, Check]
    messages: list[Message] = field(default_factory=list)


class Journal:
    """Follows one pass. What is not worth a commit of its own, or whose commit failed, waits for the next."""

    def __init__(self, memory: Memory, record: PassRecord, tag: str) -> None:
        self.record, self._memory, self._tag = record, memory, tag
        self._stored: PassRecord | None = None
        self._waiting: dict[str, Finding] = {}
        self._checks: dict[int, Check] = {}
        self._waiting_checks: dict[int, Check] = {}
        self._waiting_sightings: dict[tuple[str, str], tuple[Sighting, int | None, float]] = {}
        self._born_decided: list[Finding] = []  # the fleet had decided on them before this robot saw them
        self._date = record.date

    def calibrate(self, calibration: Calibration | None) -> None:
        if calibration and calibration != self.record.calibration:
            self.record = replace(self.record, calibration=calibration)

    def write(self, entry: Entry) -> bool:
        """False if the entry's keyframe and messages were not stored. Findings are followed all the same."""
        memory, database, site = self._memory, self._memory.database, self._memory.site
        opened = [each for each in entry.findings if each.id not in site.findings]
        site.last_finding += len(opened)
        self._born_decided += [each for each in opened if each.state in DECIDED]
        for finding in entry.findings:
            site.put_finding(finding)
            self._waiting[finding.id] = finding
        better = {at: check for at, check in entry.checks.items() if check > self._checks.get(at, Check.NOT_VISITED)}
        self._checks |= better
        self._waiting_checks |= better
        self._date = entry.date
        for name, sighting in entry.sightings.items():
            self._waiting_sightings[name, sighting.state] = sighting, entry.place, entry.date

        def write() -> None:
            self._write_waiting()
            keyframes.grow(database, entry.growth, entry.date, self._tag)
            for finding in entry.growth.accepted:
                findings.save(database, finding, self.record.number)
            keyframes.note_verdict(database, entry.place, self.record.number, entry.visit, (entry.time_s, entry.date))

        if not (entry.messages or entry.growth or entry.sightings or opened):
            return True
        if committed := memory.commit(entry.messages, write, entry.date):
            site.grow(entry.growth)
            self._written()
        else:
            unique = {each.id: self._make_unique(each.id) for each in opened if each.state == "open"}
            for content in entry.messages:
                if content.get("id") in unique:
                    content["id"] = unique[content["id"]]
        return committed

    def _make_unique(self, name: str) -> str:
        """The counter was not stored either, so a restart would give this id out again."""
        finding = replace(self._waiting.pop(name), id=f"{name}-{uuid.uuid4().hex[:8]}")
        self._memory.site.remove_finding(name)
        self._memory.site.put_finding(finding)
        self._waiting[finding.id] = finding
        self._waiting_sightings[finding.id, "seen"] = self._waiting_sightings.pop((name, "seen"))
        return finding.id

    def flush(self) -> None:
        if self._memory.commit([], self._write_waiting):
            self._written()

    def let_pass(self, passed: Collection[Finding]) -> list[Message]:
        """Closes those that were still moving when the pass ended."""
        for finding in passed:
            self._memory.site.put_finding(finding)
            self._waiting[finding.id] = finding
        messages = [self._memory.decision(each, "passed") for each in passed]
        if messages and self._memory.commit(messages, self._write_waiting, self._date):
            self._written()
        return messages

    def finish(self, interrupted: bool) -> list[Message]:
        self.flush()
        return self._memory.finish_pass(self.record.number, interrupted, self._date)

    def _write_waiting(self) -> None:
        database, site, number = self._memory.database, self._memory.site, self.record.number
        if self.record != self._stored:
            passes.save(database, self.record)
        for name, finding in self._waiting.items():
            # It may have been decided on, or have expired, meanwhile.
            if current := site.findings.get(name, finding if finding.state in ("gone", "passed") else None):
                findings.save(database, current, number)
        for finding in self._born_decided:
            findings.note_decision(database, finding, "open", finding.decided_at or self._date)
        for (name, _), (sighting, place, date) in self._waiting_sightings.items():
            history.save(database, name, sighting, number, place, date)
        passes.save_checks(database, number, self._waiting_checks)
        database.set_fact("last_finding", site.last_finding)

    def _written(self) -> None:
        self._stored, self._waiting, self._waiting_checks, self._waiting_sightings = self.record, {}, {}, {}
        self._born_decided = []
