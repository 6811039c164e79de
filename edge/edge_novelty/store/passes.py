"""Stored passes: what each checked while it runs, and its summary once it has ended."""

import json
import zlib
from dataclasses import dataclass

from edge_novelty.map.checks import Check, place_result
from edge_novelty.map.findings import DECIDED
from edge_novelty.map.site import place_id
from edge_novelty.store import findings, lineage
from edge_novelty.store.database import Database, WritableDatabase
from novelty_streams.calibration import Calibration
from novelty_streams.messages import Message

OUTCOMES = ("new", "still_there", "not_seen", "cleared", "passed")


@dataclass(frozen=True)
class PassRecord:
    number: int
    name: str | None
    source: str | None
    mode: str
    date: float
    calibration: Calibration | None = None


def _uid(database: Database, number: int) -> str | None:
    uid: str | None = database.value("SELECT uid FROM passes WHERE id = ?", number)
    return uid


def save(database: WritableDatabase, record: PassRecord) -> None:
    calibration = record.calibration and json.dumps(record.calibration.camera_info())
    uid = _uid(database, record.number) or lineage.new_uid(database)
    database.execute(
        """INSERT INTO passes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, NULL)
        ON CONFLICT (id) DO UPDATE SET name = ?3, mode = ?5, date = ?6, calibration = ?7""",
        *(record.number, uid, record.name, record.source, record.mode, record.date, calibration),
    )
    database.set_fact("passes", record.number)


def save_checks(database: WritableDatabase, number: int, checks: dict[int, Check]) -> None:
    for keyframe, result in checks.items():
        database.execute("INSERT OR REPLACE INTO checks VALUES (?, ?, ?)", number, keyframe, int(result))


def _places(database: Database, number: int) -> list[Message]:
    """Those that were there when the pass began."""
    query = """
        SELECT place, name, json_group_array(coalesce(result, 0)) FROM keyframes JOIN places ON place = places.id
        LEFT JOIN checks ON checks.pass = ?1 AND keyframe = keyframes.id WHERE keyframes.pass < ?1 GROUP BY place
    """
    return [
        {"place": place_id(place), "name": name, "state": place_result([*map(Check, json.loads(results))])}
        for place, name, results in database.execute(query, number)
    ]


def _findings(database: Database, number: int) -> Message:
    query = """
        SELECT finding, CASE WHEN findings.state = 'passed' THEN 'passed'
            WHEN max(sightings.state = 'cleared') THEN 'cleared'
            WHEN first_pass = pass AND json_extract(findings.record, '$.raised_by') IS NULL THEN 'new'
            ELSE 'still_there' END
        FROM sightings JOIN findings ON finding = id WHERE pass = ? GROUP BY finding ORDER BY findings.rowid
    """
    groups = dict(database.execute(query, number).fetchall())
    earlier = database.execute("SELECT id FROM findings WHERE state = 'open' AND first_pass < ? ORDER BY rowid", number)
    lists = {group: [name for name in groups if groups[name] == group] for group in OUTCOMES}
    return lists | {"not_seen": [name for (name,) in earlier if name not in groups]}


def summary(database: Database, number: int) -> Message | None:
    """As it was when the pass ended, or as it stands if it has not. None if there is no such pass."""
    query = "SELECT name, source, mode, date, summary FROM passes WHERE id = ?"
    for name, source, mode, date, stored in database.execute(query, number).fetchall():
        if stored:
            return dict(json.loads(zlib.decompress(stored)))
        heading = {"pass": number, "name": name, "source": source, "mode": mode, "date": date, "ended": False}
        return heading | _findings(database, number) | {"places": _places(database, number)}
    return None


def _outcome_by_finding(summary: Message) -> dict[str, str]:
    return {name: outcome for outcome in OUTCOMES for name in summary.get(outcome, ())}


def _as_of(database: Database, finding: Message, summary: Message) -> Message:
    """For a pass under way, or one without stored outcomes: the finding, less what later passes are known to add."""
    number = summary["pass"]
    earlier = [each for each in finding["passes"] if each <= number]
    if earlier != finding["passes"]:
        query = "SELECT max(date) FROM sightings WHERE finding = ? AND pass <= ? AND state = 'seen'"
        finding = finding | {"passes": earlier, "last_seen": database.value(query, finding["id"], number)}
    if summary["ended"]:
        name = next((each["name"] for each in summary["places"] if each["place"] == finding["place"]), None)
        finding = finding | {"state": "open", "notes": [], "place_name": name}
    return finding


def outcomes(database: Database, summary: Message) -> list[Message]:
    """Its findings as they were when it ended. `state` is what the pass made of each, and `decision` the operator."""
    states = _outcome_by_finding(summary)
    rows = database.execute("SELECT finding, record FROM outcomes WHERE pass = ?", summary["pass"])
    listed = {name: json.loads(record) for name, record in rows}
    for each in findings.listing(database, ids=[name for name in states if name not in listed]):
        listed[each["id"]] = _as_of(database, each, summary)
    return [
        listed[name] | {"state": state, "decision": listed[name]["state"] if listed[name]["state"] in DECIDED else None}
        for name, state in states.items()
        if name in listed
    ]


def finish(database: WritableDatabase, number: int, interrupted: bool) -> Message:
    standing = summary(database, number) or {}
    final: Message = standing | {"ended": True, "interrupted": interrupted}
    database.execute("UPDATE passes SET summary = ? WHERE id = ?", zlib.compress(json.dumps(final).encode()), number)
    database.execute("DELETE FROM checks WHERE pass = ?", number)
    for each in findings.listing(database, ids=list(_outcome_by_finding(final))):
        record = json.dumps(_as_of(database, each, standing))
        database.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?)", number, each["id"], record)
    checked = [(number, int(each["place"][1:])) for each in final["places"] if each["state"] == "checked"]
    database.connection.executemany("UPDATE places SET checked_pass = ? WHERE id = ?", checked)
    return final


def numbers(database: Database, unfinished: bool = False) -> list[int]:
    query = "SELECT id FROM passes WHERE summary IS NULL OR NOT ? ORDER BY id"
    return [each for (each,) in database.execute(query, unfinished)]


def delete(database: WritableDatabase, number: int) -> None:
    lineage.drop_rank(database, _uid(database, number))
    database.execute("DELETE FROM passes WHERE id = ?", number)
    for table in ("checks", "outcomes"):
        database.execute(f"DELETE FROM {table} WHERE pass = ?", number)
