"""The findings of all inputs, with those of one thing made one, and their pictures and decisions."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from edge_novelty.groups import groups
from edge_novelty.map.findings import DECIDED, Finding, State
from edge_novelty.merging.inputs import Input, Row
from edge_novelty.merging.spots import Spots
from edge_novelty.store import findings
from edge_novelty.store.database import WritableDatabase
from edge_novelty.tracking.sameness import Trace, Traces, difference

Value = TypeVar("Value")

# Formats 1 and 2 did not note when a finding was decided on. An undoing then counts as just after its decision.
_HEADINGS = """
    SELECT id, uid, first_pass, coalesce(rank, CAST(substr(id, 2) AS INTEGER)) AS rank,
        (SELECT max(date) FROM sightings WHERE finding = findings.id AND state = 'cleared') AS cleared,
        (SELECT max(coalesce(date, 0) + undone / 1e3) FROM decisions WHERE finding = findings.id AND before != after)
        AS decided_at
    FROM findings LEFT JOIN ranks USING (uid)
"""


@dataclass(frozen=True, eq=False)
class Version:
    """A finding as one input has it, in the merged memory's keyframes and places."""

    source: Input
    row: Row
    finding: Finding

    @property
    def uids(self) -> tuple[str, ...]:
        return self.row["uid"], *self.finding.same_as

    @property
    def closed_at(self) -> float | None:
        is_closed = self.finding.state in ("gone", "passed")
        return max(self.row["cleared"] or 0, self.finding.last_seen or 0) if is_closed else None


Thing = list[Version]


def _versions(source: Input) -> Iterable[Version]:
    """Without those whose place, or whose every keyframe, was forgotten."""

    def moved(by_keyframe: Mapping[int, Value]) -> dict[int, Value]:
        return {source.keyframes[at]: each for at, each in by_keyframe.items() if at in source.keyframes}

    rows = {row["id"]: row for row in source.rows(_HEADINGS)}
    held = {keyframe for (keyframe,) in source.database.execute("SELECT id FROM keyframes")}
    for old in findings.load(source.database):
        anchors, row = moved(old.anchors), rows[old.id]
        if old.place not in source.forgotten_places and (anchors or not held & old.anchors.keys()):
            finding = replace(old, anchors=anchors, shown_in=moved(old.shown_in), outdated_in=moved(old.outdated_in))
            decided_at = row["decided_at"] if old.decided_at is None else old.decided_at
            yield Version(source, row, replace(finding, place=source.places.get(old.place, 0), decided_at=decided_at))


def _union(parts: Iterable[Mapping[int, Any]]) -> dict[int, Any]:
    """By keyframe. Of two anchors in one, the surer holds."""
    return dict(sorted((pair for each in parts for pair in each.items()), key=lambda pair: (pair[0], pair[1][::-1])))


def _state(thing: Thing, ruled: Finding) -> State:
    """The latest decision holds. Without one, it is closed unless some input saw it afterwards."""
    if ruled.state in DECIDED:
        return ruled.state
    last_seen = max(each.finding.last_seen or 0 for each in thing)
    closed = [each.finding.state for each in thing if each.closed_at is not None and each.closed_at >= last_seen]
    return min(closed, default="open")


def _joined(thing: Thing) -> Finding:
    all_ = [each.finding for each in thing]
    latest = max(all_, key=lambda each: (each.last_seen or 0, each.confidence, each.belief, each.appearance.tolist()))
    earliest = min(all_, key=lambda each: (each.first_seen or math.inf, each.first_time))
    surest = min(all_, key=lambda each: (each.position_sigma_m or math.inf, -len(each.rays), each.rays))
    ruled = max(
        all_,
        key=lambda each: (
            -1 if each.decided_at is None else each.decided_at,
            each.state if each.state in DECIDED else "",
            each.decided_by or "",
        ),
    )
    others = [each.source.findings[it] for each in thing if (it := each.finding.moved_with) in each.source.findings]
    return replace(
        latest,
        state=_state(thing, ruled),
        place=min(filter(None, (each.place for each in all_)), default=0),
        moved_with=min(others, default=None),
        raised_by=min(each.raised_by or "" for each in all_) or None,
        first_seen=earliest.first_seen,
        first_time=earliest.first_time,
        rays=surest.rays,
        position=surest.position,
        position_sigma_m=surest.position_sigma_m,
        decided_at=ruled.decided_at,
        decided_by=ruled.decided_by,
        anchors=_union(each.anchors for each in all_),
        shown_in=_union(each.shown_in for each in all_),
        outdated_in=_union(each.outdated_in for each in all_),
    )


def _birth(thing: Thing) -> tuple[float, str]:
    return min((each.row["rank"], each.row["uid"]) for each in thing)


def _with_strangers(things: list[Thing], spots: Spots) -> list[Thing]:
    """Joins what different inputs found apart, the best matches first. What one input holds apart stays so."""
    joined, traces, pairs = [_joined(each) for each in things], Traces[int](), []
    holders = [sum({each.source.bit for each in thing}) for thing in things]
    ends = [
        max(each.closed_at or 0 for each in thing) if finding.state == "gone" else math.inf
        for thing, finding in zip(things, joined, strict=True)
    ]
    still = {at: it for at, it in enumerate(joined) if it.confidence and it.state != "passed" and not it.moving}
    all_have_rays = all(each.rays for each in still.values())
    for at, finding in still.items():
        boxes = {keyframe: anchor.box for keyframe, anchor in finding.anchors.items()}
        boxes |= {} if all_have_rays else spots.carried(finding)
        trace = Trace.of(finding, {str(keyframe): box for keyframe, box in boxes.items()})
        for other, its_trace in traces.near(trace).items():
            # What came after the other had gone is a new thing.
            overlap = (finding.first_seen or 0) <= ends[other] and (joined[other].first_seen or 0) <= ends[at]
            if overlap and not holders[at] & holders[other]:
                pairs.append((difference(trace, its_trace, (finding.state, joined[other].state)), other, at))
        traces.put(at, trace)
    group_of = {at: [at] for at in range(len(things))}
    for _, one, other in sorted(pair for pair in pairs if pair[0] < 1):
        if not any(holders[left] & holders[right] for left in group_of[one] for right in group_of[other]):
            together = sorted(group_of[one] + group_of[other])
            group_of |= dict.fromkeys(together, together)
    return [[each for at in group for each in things[at]] for first, group in group_of.items() if first == group[0]]


def number_findings(inputs: list[Input], forgotten: dict[str, bool], spots: Spots) -> list[Thing]:
    """Each thing's versions, the one reported first first. Adds to `forgotten` the other uids of what is in it."""
    versions = [each for source in inputs for each in _versions(source)]
    things = []
    for group in groups((each, *each.uids) for each in versions):
        uids = [each for each in group if isinstance(each, str)]
        if any(uid in forgotten for uid in uids):
            forgotten |= dict.fromkeys(uids, False)
        else:
            things.append([each for each in group if isinstance(each, Version)])
    things = _with_strangers(sorted(things, key=_birth), spots)
    for number, thing in enumerate(things, 1):
        for each in thing:
            each.source.findings[each.finding.id] = f"f{number}"
    return things


def _sightings(thing: Thing, name: str) -> Iterable[tuple[Any, ...]]:
    """For each pass the latest picture, unless an input has erased it."""
    query = "SELECT pass, state, date, place, then_keyframe, record, jpeg FROM sightings WHERE finding = ?"
    rows = []
    for each in thing:
        source = each.source
        for number, state, date, place, then, *picture in source.database.execute(query, each.finding.id):
            if number in source.passes:
                where = source.places.get(place), source.keyframes.get(then, 0)
                rows.append((name, source.passes[number], state, date, *where, *picture))
    rows.sort(key=lambda row: (row[1:3], row[-1] is None, row[3] or 0, row[-2] or "", row[-3], row[-4] or 0))
    return {row[1:3]: row for row in rows}.values()


def _decisions(thing: Thing, finding: Finding) -> Iterable[tuple[Any, ...]]:
    """What any input has undone is undone."""
    query = "SELECT date, uid, before, after, undone, note, along_with, decided_by FROM decisions WHERE finding = ?"
    rows = []
    for each in thing:
        for date, uid, before, after, undone, note, other, by in each.source.database.execute(query, each.finding.id):
            undone = undone or (before != after and finding.state not in DECIDED)
            rows.append((None, uid, finding.id, date, before, after, undone, note, each.source.findings.get(other), by))
    rows.sort(key=lambda row: (row[3] or 0, row[1], row[6]))
    return {row[1]: row for row in rows}.values()


def write_findings(out: WritableDatabase, things: list[Thing]) -> None:
    for number, thing in enumerate(things, 1):
        rank, uid = _birth(thing)
        same_as = tuple(sorted({it for each in thing for it in each.uids} - {uid}))
        finding = replace(_joined(thing), id=f"f{number}", same_as=same_as)
        first_pass = min(filter(None, (each.source.passes.get(each.row["first_pass"]) for each in thing)), default=0)
        out.insert("findings", [(finding.id, uid, finding.state, first_pass, findings.record_of(finding))])
        out.insert("ranks", [(uid, rank)])
        out.insert("sightings", _sightings(thing, finding.id))
        out.insert("decisions", _decisions(thing, finding))
