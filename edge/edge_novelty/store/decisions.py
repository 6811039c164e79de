"""What an operator decides about findings and places. Each decision on a finding can be undone."""

import time
from dataclasses import dataclass, replace

from edge_novelty.errors import NoveltyError
from edge_novelty.map.boxes import Box
from edge_novelty.map.findings import DECIDED, Anchor, Finding, State
from edge_novelty.map.site import place_id
from edge_novelty.store import findings, keyframes, lineage, log
from edge_novelty.store.memory import Memory
from novelty_streams.messages import Message

_STATES: dict[str, State] = {"accept": "accepted", "ignore": "ignored", "false_alarm": "false_alarm"}


@dataclass(frozen=True)
class _Decision:
    before: State
    finding: Finding  # as it becomes
    note: str | None = None
    undoes: int | None = None
    along_with: str | None = None


def _in_state(finding: Finding, state: State) -> Finding:
    if state == finding.state:
        return finding
    return replace(finding, state=state, decided_at=lineage.now_after(finding.decided_at), decided_by=None)


def _decision(memory: Memory, finding_id: str, command: str, note: str | None = None) -> _Decision:
    finding = memory.site.findings.get(finding_id) or findings.find(memory.database, finding_id)
    if not finding:
        raise NoveltyError(f"There is no open finding {finding_id!r}. `edge-novelty control findings` lists them.")
    if command in ("accept", "ignore") and finding_id not in memory.site.findings:
        raise NoveltyError(f"There is no open finding {finding_id!r}: it has closed. It can still be a false alarm.")
    if command in ("accept", "false_alarm") and not finding.confidence:
        raise NoveltyError(f"{finding_id} is an ignored area, not a thing. Undo it to watch that area again.")
    if command != "undo":
        return _Decision(finding.state, _in_state(finding, _STATES.get(command, finding.state)), note)
    if not (last := findings.last_decision(memory.database, finding_id)):
        raise NoveltyError(f"There is no decision about {finding_id} to undo.")
    return _Decision(
        finding.state,
        _in_state(finding, last.before or finding.state),
        undoes=last.number,
        along_with=last.along_with,
    )


def _carry_out(memory: Memory, decisions: list[_Decision], last_finding: int) -> list[Message]:
    """All or none. Subscribers are told of no note, and of no area until it is undone."""
    database = memory.database
    messages = [
        memory.decision(each.finding, "undone" if each.undoes else each.finding.state)
        | {"finding_state": each.finding.state}
        for each in decisions
        if each.finding.state != each.before and (each.undoes or each.finding.confidence)
    ]

    def write() -> None:
        for each in decisions:
            findings.save(database, each.finding, memory.pass_number)
            if each.undoes:
                findings.undo_decision(database, each.undoes)
            elif each.note or each.finding.state != each.before:
                findings.note_decision(database, each.finding, each.before, time.time(), each.note, each.along_with)
        database.set_fact("last_finding", last_finding)

    memory.must_commit(messages, write)
    memory.site.last_finding = last_finding
    for each in decisions:
        memory.site.put_finding(each.finding)
    return messages


def _answer(decision: _Decision) -> Message:
    """`already` warns that there is nothing new to undo."""
    finding = decision.finding
    is_repeat = finding.state == decision.before and not (decision.note or decision.undoes)
    return {"id": finding.id, "state": finding.state} | ({"already": True} if is_repeat else {})


def decide(
    memory: Memory, ids: list[str], command: str, note: str | None = None
) -> tuple[list[Message], list[Message]]:
    """An answer for each finding, and the messages to publish."""
    decisions = [_decision(memory, name, command, note) for name in dict.fromkeys(ids)]
    # An area and the finding that it was drawn around are undone together, or one would go on silencing the other.
    for name, other in [(each.finding.id, each.along_with) for each in decisions]:
        last = findings.last_decision(memory.database, other) if other and other not in ids else None
        if other and last and last.along_with == name:
            decisions.append(_decision(memory, other, "undo"))
    return [*map(_answer, decisions)], _carry_out(memory, decisions, memory.site.last_finding)


def ignore_area(memory: Memory, areas: dict[int, Box], covered: str | None = None) -> tuple[Message, list[Message]]:
    """`areas` is one area, by keyframe. `covered` is a finding that lies in it, and is ignored too if it is open."""
    number, anchors = memory.site.last_finding + 1, {keyframe: Anchor(box, 0) for keyframe, box in areas.items()}
    place = memory.database.value("SELECT place FROM keyframes WHERE id = ?", next(iter(areas)))
    area = _Decision("gone", Finding(f"f{number}", "appeared", "ignored", place, anchors=anchors))
    inside = memory.site.findings.get(covered or "")
    closed = [_decision(memory, inside.id, "ignore")] if inside and inside.state == "open" else []
    together = [replace(each, along_with=area.finding.id) for each in closed]
    messages = _carry_out(memory, [replace(area, along_with=covered if closed else None), *together], number)
    return _answer(area) | ({"findings": [*map(_answer, closed)]} if closed else {}), messages


def follow(memory: Memory, changed: list[tuple[Finding, Finding, str | None]]) -> list[Message]:
    """Takes over what the fleet has settled: each finding as it was and as it becomes, and by whom.

    Returns the messages to publish. If nothing can be stored, nothing changes.
    """
    database, messages = memory.database, []
    for old, new, by in changed:
        if new.state != old.state:
            action = {"open": "undone", "gone": "cleared" if by else "expired"}.get(new.state, new.state)
            messages.append(memory.decision(new, action) | {"finding_state": new.state, "by": by})
        elif new.state == "open" and old.raised_by and not new.raised_by:  # it has turned out to be news after all
            last = log.latest_of_finding(database, new.id, memory.pass_number)
            messages += (
                [last | {"seq": None, "memory_id": memory.id, "state": "new", "raised_by": None}] if last else []
            )

    def write() -> None:
        for old, new, _ in changed:
            findings.save(database, new, memory.pass_number)
            if new.state != old.state and new.state in DECIDED:
                findings.note_decision(database, new, old.state, new.decided_at or time.time())
            elif new.state != old.state:
                findings.undo_all_but_notes(database, new.id)

    if not memory.commit(messages, write):
        return []
    for _, new, _ in changed:
        memory.site.put_finding(new)
    return messages


def name_place(memory: Memory, place: int, name: str | None) -> Message:
    memory.must_commit([], lambda: keyframes.name_place(memory.database, place, name))
    memory.site.place_names[place] = name
    return {"place": place_id(place), "name": name}
