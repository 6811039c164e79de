"""Stored findings, and the decisions that were made about them."""

import json
import uuid
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from edge_novelty.map.findings import Anchor, Finding, Ray, State
from edge_novelty.map.site import place_id
from edge_novelty.store import lineage
from edge_novelty.store.database import Database, WritableDatabase
from novelty_streams.messages import Message

_LISTED = (
    *("id", "state", "change", "kind", "moving", "moved_with", "place", "confidence", "position", "position_sigma_m"),
    *("first_seen", "last_seen", "first_time", "last_time", "raised_by"),
)


class LastDecision(NamedTuple):
    number: int
    before: State | None  # None for a note
    along_with: str | None


def record_of(finding: Finding) -> str:
    return json.dumps(vars(finding) | {"appearance": finding.appearance.astype(float).round(3).tolist()})


def _finding(record: str) -> Finding:
    fields: dict[str, Any] = json.loads(record)
    fields["anchors"] = {int(at): Anchor(tuple(box), sure) for at, (box, sure) in fields["anchors"].items()}
    fields["appearance"] = np.array(fields["appearance"], np.float32)
    fields["rays"] = tuple(Ray(*each) for each in fields.get("rays", ()))
    fields["same_as"] = tuple(fields.get("same_as", ()))
    for name in ("shown_in", "outdated_in"):
        fields[name] = {int(at): tuple(box) for at, box in fields.get(name, {}).items()}
    return Finding(**fields)


def save(database: WritableDatabase, finding: Finding, pass_number: int) -> None:
    uid = uid_of(database, finding.id) or lineage.new_uid(database)
    database.execute(
        """INSERT INTO findings VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (id) DO UPDATE SET state = excluded.state, record = excluded.record""",
        *(finding.id, uid, finding.state, pass_number, record_of(finding)),
    )


def uid_of(database: Database, finding_id: str) -> str | None:
    uid: str | None = database.value("SELECT uid FROM findings WHERE id = ?", finding_id)
    return uid


def delete(database: WritableDatabase, finding_id: str) -> None:
    lineage.drop_rank(database, uid_of(database, finding_id))
    database.execute("DELETE FROM findings WHERE id = ?", finding_id)
    for table in ("sightings", "decisions", "outcomes"):
        database.execute(f"DELETE FROM {table} WHERE finding = ?", finding_id)


def load(database: Database, *states: State) -> list[Finding]:
    """Those in these states, or all. The one reported first comes first."""
    query = "SELECT record FROM findings WHERE ?1 = '[]' OR state IN (SELECT value FROM json_each(?1)) ORDER BY rowid"
    return [_finding(record) for (record,) in database.execute(query, json.dumps(states))]


def find(database: Database, finding_id: str) -> Finding | None:
    record = database.value("SELECT record FROM findings WHERE id = ?", finding_id)
    return _finding(record) if record else None


def latest_gone(database: Database, most: int) -> list[Finding]:
    query = "SELECT record FROM findings WHERE state = 'gone' ORDER BY json_extract(record, '$.last_seen') DESC LIMIT ?"
    return [_finding(record) for (record,) in database.execute(query, most)]


def listing(database: Database, open_only: bool = False, ids: Sequence[str] | None = None) -> list[Message]:
    """As commands give them, the one reported first first. SQLite picks the fields, as records are large."""
    chosen = "(state = 'open' OR NOT ?1) AND (?2 IS NULL OR id IN (SELECT value FROM json_each(?2)))"
    values, paths = (open_only, None if ids is None else json.dumps(ids)), ", ".join(f"'$.{name}'" for name in _LISTED)
    among = f"finding IN (SELECT id FROM findings WHERE {chosen})"
    passes, notes = defaultdict[str, list[int]](list), defaultdict[str, list[str]](list)
    for name, number in database.execute(
        f"SELECT finding, pass FROM sightings WHERE state = 'seen' AND {among} ORDER BY pass", *values
    ):
        passes[name].append(number)
    for name, note in database.execute(
        f"SELECT finding, note FROM decisions WHERE note NOT NULL AND {among} ORDER BY id", *values
    ):
        notes[name].append(note)
    names = dict(database.execute("SELECT id, name FROM places").fetchall())
    rows = database.execute(
        f"SELECT json_extract(record, {paths}) FROM findings WHERE {chosen} ORDER BY rowid", *values
    )
    return [
        each
        | {"kind": each["kind"] or "object", "moving": bool(each["moving"])}  # older records lack them
        | {"place": place_id(each["place"]), "place_name": names.get(each["place"])}
        | {"passes": passes[each["id"]], "notes": notes[each["id"]]}
        for each in (dict(zip(_LISTED, json.loads(fields), strict=True)) for (fields,) in rows)
    ]


def note_decision(
    database: WritableDatabase,
    finding: Finding,
    before: State,
    date: float,
    note: str | None = None,
    along_with: str | None = None,
) -> None:
    row = uuid.uuid4().hex, finding.id, date, before, finding.state, note, along_with
    by = None if note else finding.decided_by
    database.execute("INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, 0, ?, ?, ?)", *row, by)


def last_decision(database: Database, finding_id: str) -> LastDecision | None:
    """The latest that still holds."""
    query = """SELECT id, CASE WHEN before != after THEN before END, along_with FROM decisions
        WHERE finding = ? AND NOT undone ORDER BY id DESC LIMIT 1"""
    return next((LastDecision(*row) for row in database.execute(query, finding_id).fetchall()), None)


def undo_decision(database: WritableDatabase, number: int) -> None:
    """A note's text is erased."""
    database.execute("UPDATE decisions SET undone = 1, note = NULL WHERE id = ?", number)


def undo_all_but_notes(database: WritableDatabase, finding_id: str) -> None:
    database.execute("UPDATE decisions SET undone = 1 WHERE finding = ? AND before != after", finding_id)


def list_decisions(database: Database, finding_id: str) -> list[Message]:
    """The oldest first, without the notes that were taken back."""
    query = """SELECT date, CASE WHEN note IS NULL THEN after ELSE 'note' END, note, undone, decided_by
        FROM decisions WHERE finding = ? AND (before != after OR note NOT NULL) ORDER BY id"""
    return [
        {"date": date, "action": action, "note": note, "undone": bool(undone)} | ({"by": by} if by else {})
        for date, action, note, undone, by in database.execute(query, finding_id)
    ]
