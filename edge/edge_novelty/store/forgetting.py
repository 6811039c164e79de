"""Erases a place, a pass or a span of time from the disk."""

import json
import sqlite3
from dataclasses import dataclass
from typing import Any

from edge_novelty.errors import NoveltyError
from edge_novelty.map.site import place_id
from edge_novelty.store import findings, inspection, keyframes, lineage, log, passes
from edge_novelty.store.database import Database, WritableDatabase
from edge_novelty.store.memory import Memory
from novelty_streams.messages import Message


@dataclass(frozen=True)
class Selection:
    condition: str  # on a table with `place`, `pass` and `date`
    values: tuple[float, ...]
    advice: str  # for when nothing matches
    place: int | None = None


def of_place(database: Database, text: str) -> Selection:
    try:
        place = inspection.place_called(database, text)
    except NoveltyError as error:  # an earlier `forget` of it may still have to be scrubbed
        return Selection("0", (), str(error))
    return Selection("place = ?", (place,), f"{text} holds nothing.", place)


def of_pass(number: int) -> Selection:
    return Selection("pass = ?", (number,), f"There is no pass {number}. `edge-novelty control passes` lists them.")


def of_span(start_s: float, end_s: float) -> Selection:
    if start_s > end_s:
        raise NoveltyError("The span ends before it starts. Swap --from and --to.")
    advice = "Nothing was recorded in that span, so nothing was erased. `edge-novelty control passes` gives the dates."
    return Selection("date BETWEEN ? AND ?", (start_s, end_s), advice)


def _column(database: WritableDatabase, column: str, table: str, selection: Selection) -> set[Any]:
    rows = database.execute(f"SELECT {column} FROM {table} WHERE {selection.condition}", *selection.values)
    return {value for (value,) in rows}


def _erase_events(database: WritableDatabase, selection: Selection, frames: set[str]) -> list[Message]:
    """Returns those erased. The others lose their mentions of `frames`, whose meta may say who or where."""
    chosen = set() if selection.place else _column(database, "seq", "events", selection)
    erased, edited = [], []
    for content in log.stored(database):
        references = [each for each in content.get("references", ()) if json.dumps(each) not in frames]
        if content["seq"] in chosen or (selection.place and content.get("place") == place_id(selection.place)):
            erased.append({name: content.get(name) for name in ("seq", "topic", "id")})
        elif content.get("then") and json.dumps(content["then"]["frame"]) in frames:
            edited.append(content | {"then": None})
        elif references != content.get("references", []):
            edited.append(content | {"references": references})
    for content in erased:
        database.execute("DELETE FROM events WHERE seq = ?", content["seq"])
    for content in edited:
        log.rewrite(database, content)
    return erased


def _erase_visits(database: WritableDatabase, selection: Selection) -> list[int]:
    """Places' last verdicts, and the passes of which nothing is left. Returns those."""
    visited = f"SELECT id FROM (SELECT id, last_pass AS pass, date FROM places) WHERE {selection.condition}"
    blank = "UPDATE places SET verdict = NULL, reason = NULL, time = NULL, date = NULL"
    database.execute(f"{blank} WHERE id IN ({visited})", *selection.values)
    empty = """(SELECT id AS pass, date FROM passes WHERE summary NOT NULL
        AND id NOT IN (SELECT pass FROM keyframes) AND NOT EXISTS (SELECT 1 FROM events WHERE pass = passes.id))"""
    emptied = list(_column(database, "pass", empty, selection))
    for number in emptied:
        lineage.bury(database, [database.value("SELECT uid FROM passes WHERE id = ?", number)])
        passes.delete(database, number)
    return emptied


def _erase(memory: Memory, selection: Selection, messages: list[Message]) -> dict[str, int]:
    database = memory.database
    query = f"SELECT id, frame FROM keyframes LEFT JOIN keyframe_data USING (id) WHERE {selection.condition}"
    frames = dict(database.execute(query, *selection.values).fetchall())
    lineage.bury(database, _column(database, "uid", "keyframes", selection), with_place=bool(selection.place))
    keyframes.remove(database, frames)
    events = _erase_events(database, selection, set(frames.values()))
    named = {each["id"] for each in events if each["topic"] == "finding"}
    named |= _column(database, "finding", "sightings", selection)
    held = {keyframe for (keyframe,) in database.execute("SELECT id FROM keyframes")}
    doomed = [
        each
        for each in findings.load(database)
        if each.id in named
        or each.place == selection.place
        or (frames.keys() & each.anchors and not held & each.anchors.keys())
    ]
    for finding in doomed:
        lineage.bury(database, filter(None, (findings.uid_of(database, finding.id), *finding.same_as)))
        findings.delete(database, finding.id)
    messages += [memory.decision(each, "forgotten") for each in doomed if each.state == "open"]
    emptied = [] if selection.place else _erase_visits(database, selection)
    return {"views": len(frames), "events": len(events), "findings": len(doomed), "passes": len(emptied)}


def forget(memory: Memory, selection: Selection) -> tuple[Message, list[Message]]:
    """The counts of what was erased, and the messages to publish. Call `scrub` afterwards."""
    database, messages, counts = memory.database, list[Message](), dict[str, int]()

    def write() -> None:
        counts.update(_erase(memory, selection, messages))
        if any(counts.values()):
            database.execute("DELETE FROM filters")  # they cannot unlearn, so they are rebuilt from what remains
            database.set_fact("unscrubbed", True)
        elif not database.fact("unscrubbed"):
            raise NoveltyError(selection.advice)

    memory.must_commit(messages, write)
    memory.reload()
    return counts, messages


def scrub(memory: Memory) -> None:
    """Old pages stay in the file, and in its write-ahead log, for as long as anyone reads an earlier state."""
    try:
        obstacle = None if memory.database.shrink() else "a report, a backup or another program is reading it"
    except sqlite3.OperationalError as error:
        obstacle = str(error)
    if obstacle:
        raise NoveltyError(
            f"It is out of the memory, but the pictures are still on the disk: {obstacle}. Run this again afterwards."
        )
    memory.remember("unscrubbed", None)
