"""What an operator decides about findings and places. Each decision on a finding can be undone."""

import time
from dataclasses import replace

from edge_novelty.errors import NoveltyError
from edge_novelty.map.boxes import Box
from edge_novelty.map.findings import Anchor, Finding, State
from edge_novelty.map.site import place_id
from edge_novelty.store import findings, inspection, keyframes
from edge_novelty.store.memory import Memory
from novelty_streams.messages import Message

_STATES: dict[str, State] = {"accept": "accepted", "ignore": "ignored", "false_alarm": "false_alarm"}


def decide(memory: Memory, finding_id: str, command: str) -> tuple[Message, list[Message]]:
    """The answer, and the message to publish. Only a false alarm can be declared of a finding that has closed."""
    database, finding = memory.database, memory.site.findings.get(finding_id)
    if not finding and command in ("false_alarm", "undo"):
        finding = findings.find(database, finding_id)
    if not finding:
        raise NoveltyError(f"There is no open finding {finding_id!r}. `edge-novelty control findings` lists them.")
    before, undone = finding.state, findings.last_decision(database, finding_id) if command == "undo" else None
    if command == "undo" and not undone:
        raise NoveltyError(f"There is no decision about {finding_id} to undo.")
    decided = replace(finding, state=undone[1] if undone else _STATES[command])
    messages = [memory.decision(decided, "undone" if undone else decided.state) | {"finding_state": decided.state}]

    def write() -> None:
        findings.save(database, decided, memory.pass_number)
        if undone:
            findings.undo_decision(database, undone[0])
        elif decided.state != before:
            findings.note_decision(database, finding_id, before, decided.state, time.time())

    memory.must_commit(messages, write)
    memory.site.put_finding(decided)
    return {"id": finding_id, "state": decided.state}, messages


def ignore_area(memory: Memory, place: int, box: Box) -> Message:
    """`box` is in the place's first keyframe."""
    database, number = memory.database, memory.site.last_finding + 1
    anchors = {inspection.first_keyframe(database, place) or 0: Anchor(box, 0)}
    area = Finding(f"f{number}", "appeared", "ignored", place, anchors=anchors)

    def write() -> None:
        findings.save(database, area, memory.pass_number)
        findings.note_decision(database, area.id, "gone", "ignored", time.time())
        database.set_fact("last_finding", number)

    memory.must_commit([], write)
    memory.site.last_finding = number
    memory.site.put_finding(area)
    return {"id": area.id, "state": area.state}


def name_place(memory: Memory, place: int, name: str | None) -> Message:
    memory.must_commit([], lambda: keyframes.name_place(memory.database, place, name))
    memory.site.place_names[place] = name
    return {"place": place_id(place), "name": name}
