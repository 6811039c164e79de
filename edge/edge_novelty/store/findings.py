"""Stored findings, and the decisions that were made about them."""

import json
import uuid
from typing import Any

import numpy as np

from edge_novelty.map.findings import Anchor, Finding, Ray, State
from edge_novelty.store.database import Database, WritableDatabase


def _record(finding: Finding) -> str:
    return json.dumps(vars(finding) | {"appearance": finding.appearance.astype(float).round(3).tolist()})


def _finding(record: str) -> Finding:
    fields: dict[str, Any] = json.loads(record)
    fields["anchors"] = {int(at): Anchor(tuple(box), sure) for at, (box, sure) in fields["anchors"].items()}
    fields["appearance"] = np.array(fields["appearance"], np.float32)
    fields["rays"] = tuple(Ray(*each) for each in fields.get("rays", ()))
    for name in ("shown_in", "outdated_in"):
        fields[name] = {int(at): tuple(box) for at, box in fields.get(name, {}).items()}
    return Finding(**fields)


def save(database: WritableDatabase, finding: Finding, pass_number: int) -> None:
    database.execute(
        """INSERT INTO findings VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (id) DO UPDATE SET state = excluded.state, record = excluded.record""",
        *(finding.id, uuid.uuid4().hex, finding.state, pass_number, _record(finding)),
    )


def delete(database: WritableDatabase, finding_id: str) -> None:
    database.execute("DELETE FROM findings WHERE id = ?", finding_id)
    for table in ("sightings", "decisions"):
        database.execute(f"DELETE FROM {table} WHERE finding = ?", finding_id)


def load(database: Database, *states: State) -> list[Finding]:
    """Those in these states, or all. The one reported first comes first."""
    query = "SELECT record FROM findings WHERE ?1 = '[]' OR state IN (SELECT value FROM json_each(?1)) ORDER BY rowid"
    return [_finding(record) for (record,) in database.execute(query, json.dumps(states))]


def find(database: Database, finding_id: str) -> Finding | None:
    record = database.value("SELECT record FROM findings WHERE id = ?", finding_id)
    return _finding(record) if record else None


def note_decision(database: WritableDatabase, finding_id: str, before: State, after: State, date: float) -> None:
    row = uuid.uuid4().hex, finding_id, date, before, after
    database.execute("INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, 0)", *row)


def last_decision(database: Database, finding_id: str) -> tuple[int, State] | None:
    """The latest that still holds: its number, and the state before it."""
    query = "SELECT id, before FROM decisions WHERE finding = ? AND NOT undone ORDER BY id DESC LIMIT 1"
    return next(iter(database.execute(query, finding_id).fetchall()), None)


def undo_decision(database: WritableDatabase, number: int) -> None:
    database.execute("UPDATE decisions SET undone = 1 WHERE id = ?", number)
