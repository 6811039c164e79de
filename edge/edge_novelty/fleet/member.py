"""One robot's part in the fleet: it offers its findings, links them to other robots', and follows their decisions."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from edge_novelty.fleet import reports
from edge_novelty.fleet.ledger import Key, Ledger, Thing, name_of
from edge_novelty.fleet.records import Report
from edge_novelty.map.findings import Finding
from edge_novelty.map.site import Map
from edge_novelty.store import decisions, findings, log
from edge_novelty.store.memory import Memory
from edge_novelty.tracking.tracker import Changes
from novelty_streams.messages import Message
from novelty_streams.mqtt_board import MOST_ITEMS

MOST_GONE = 200  # they tell robots that were away
_REPOST_AFTER_S = 2.0  # a finding in view changes with every look


def _as_settled(finding: Finding, thing: Thing) -> tuple[Finding, str | None]:
    """With the fleet's latest word on it, and whose that is."""
    by = None
    if (ruling := thing.ruling) and (finding.decided_at is None or ruling.date > finding.decided_at):
        is_echo = finding.decided_at is None and ruling.state == finding.state  # an earlier format's own decision
        by = name_of(thing.ruled_by or "")
        finding = finding if is_echo else replace(finding, state=ruling.state, decided_at=ruling.date, decided_by=by)
    if finding.state == "open" and thing.cleared_by:
        return replace(finding, state="gone"), name_of(thing.cleared_by)
    return finding, by


class Member:
    """All but `hear` is for the memory's one writer. `post` keeps a payload on the broker, as a `Board` does."""

    def __init__(self, memory: Memory, owner: str, post: Callable[[str, str], None]) -> None:
        self.ledger, self.unshared = Ledger(), 0
        self._memory, self._owner, self._post = memory, owner, post
        self._inbox: deque[tuple[str, str, bytes]] = deque()
        self._site: Map | None = None
        self._known: dict[str, Finding] = {}  # the standing findings as last offered, by id
        self._offered: dict[str, tuple[Finding, dict[str, str], float]] = {}  # with its items, and when
        self._posted: dict[str, str] = {}
        self._news: set[Key] = set()  # what has changed since this robot's findings were last settled

    def hear(self, owner: str, path: str, payload: bytes) -> None:
        self._inbox.append((owner, path, payload))

    def _read_inbox(self) -> None:
        while self._inbox:
            if key := self.ledger.hear(*self._inbox.popleft()):
                self._news.add(key)

    def consult(self, changes: Changes) -> Changes:
        """A look's changes, in which what the fleet knows already is not new, and is decided as the fleet has it."""
        self._read_inbox()
        database, opened = self._memory.database, (changes.findings[name] for name in changes.opened)
        found = [
            (match, finding.id)
            for finding in filter(reports.is_shared, opened)
            for match in self.ledger.matches(reports.trace_of(database, finding))
        ]
        taken: set[Key] = set()
        for (_, key, thing), name in sorted(found, key=lambda each: each[0].difference):
            # What this look sees beside it is another thing.
            own = {each.id for at, each in thing.reports.items() if at.owner == self._owner}
            is_free = thing.owners - {self._owner} and not own & changes.seen.keys() and key not in taken
            if is_free and not (finding := changes.findings[name]).raised_by:
                taken.update(thing.reports)
                known = replace(finding, same_as=(key.uid,), raised_by=name_of(thing.first.owner))
                changes.findings[name] = _as_settled(known, thing)[0]
        return changes

    def exchange(self, at_once: bool = False) -> list[Message]:
        """Returns the messages to publish. `at_once` holds back no finding for having just been posted."""
        self._read_inbox()
        self._offer(at_once)
        messages = self._settle()
        self._offer(at_once)
        return messages

    def _offer(self, at_once: bool) -> None:
        memory, site, before = self._memory, self._memory.site, self._offered.copy()
        if site is not self._site:  # at the start, and after forgetting
            self._site, self._known, self._offered = site, {}, {}
            for finding in findings.latest_gone(memory.database, MOST_GONE):
                self._note(finding.id, finding)
        for name in self._known.keys() - site.findings.keys():
            del self._known[name]
            self._note(name, findings.find(memory.database, name))
        for name, finding in site.findings.items():
            if finding is not self._known.get(name) and (at_once or self._is_due(finding)):
                self._known[name] = finding
                self._note(name, finding)
        if self._offered.keys() != before.keys() or any(self._offered[at] is not before[at] for at in before):
            self._post_changes()

    def _is_due(self, finding: Finding) -> bool:
        old, _, posted_s = self._offered.get(finding.id, (None, None, 0.0))
        if not old or (old.state, old.same_as, old.decided_at) != (finding.state, finding.same_as, finding.decided_at):
            return True
        return time.monotonic() - posted_s > _REPOST_AFTER_S

    def _note(self, name: str, finding: Finding | None) -> None:
        """A finding that could not be stored has no uid yet."""
        self._offered.pop(name, None)
        if finding and reports.is_shared(finding) and (uid := findings.uid_of(self._memory.database, name)):
            self._offered[name] = finding, reports.items_of(self._memory, finding, uid), time.monotonic()

    def _post_changes(self) -> None:
        """Where not all fit, open findings go before decided ones, and the latest seen first."""
        latest = sorted(self._offered.values(), key=lambda each: -(each[0].last_seen or 0))
        gone = [each for each in latest if each[0].state == "gone"]
        for finding, *_ in gone[MOST_GONE:]:
            del self._offered[finding.id]
        standing = sorted((each for each in latest if each[0].state != "gone"), key=lambda it: it[0].state != "open")
        items = [item for _, each, _ in (*gone[:MOST_GONE], *standing) for item in each.items()]
        wanted, self.unshared = dict(items[:MOST_ITEMS]), max(len(items) - MOST_ITEMS, 0)
        for path, payload in (dict.fromkeys(self._posted, "") | wanted).items():
            if payload != self._posted.get(path):
                self._post(path, payload)
                self.hear(self._owner, path, payload.encode())
        self._posted = wanted
        self._read_inbox()

    def _concerned(self) -> set[Key]:
        """This robot's reports that the news may bear on."""
        ledger, (news, self._news) = self.ledger, (self._news, set())
        keys = {key for thing in ledger.things(news) for key in thing.reports}
        keys |= {near for key in news if (report := ledger.reports.get(key)) for near in ledger.near(report.trace())}
        return {key for key in keys if key.owner == self._owner}

    def _settled(self, finding: Finding, report: Report, taken: set[Key]) -> tuple[Finding, str | None]:
        """As it should now be, and by whom. `taken` are the reports that others have just been linked to."""
        ledger = self.ledger
        if false := ledger.false_links(report):
            return replace(finding, same_as=tuple(uid for uid in finding.same_as if uid not in false)), None
        if finding.raised_by and not finding.same_as:
            return self._as_own(finding), None
        thing = ledger.thing([report.uid])
        # Robots that were out of touch each raised it. A robot's own two findings are two things.
        for _, other, its_thing in ledger.matches(report.trace(), finding.state):
            if not (thing.owners & its_thing.owners or other in taken):
                taken.update(its_thing.reports)
                linked = replace(finding, same_as=(*finding.same_as, other.uid))
                return _as_settled(linked, ledger.thing([report.uid, other.uid]))
        return _as_settled(finding, thing)

    def _as_own(self, finding: Finding) -> Finding:
        """It was taken for another thing, so nobody has raised it. If it is too late for that, the next look will."""
        memory, own = self._memory, replace(finding, raised_by=None)
        if own.state == "open" and log.latest_of_finding(memory.database, own.id, memory.pass_number):
            return own
        is_decided_here = own.state != "open" and not own.decided_by
        return own if is_decided_here else replace(own, state="gone", decided_at=None, decided_by=None)

    def _settle(self) -> list[Message]:
        changed, concerned, taken = [], self._concerned(), set[Key]()
        for report in (self.ledger.reports[key] for key in sorted(concerned)):
            if old := self._memory.site.findings.get(report.id):
                new, by = self._settled(old, report, taken)
                changed += [(old, new, by)] if new is not old else []
        failures = self._memory.failed_commits
        messages = decisions.follow(self._memory, changed) if changed else []
        if self._memory.failed_commits > failures:
            self._news |= concerned
        return messages
