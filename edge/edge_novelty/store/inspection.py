"""What a memory holds, and whether it is whole."""

import sqlite3
import zlib
from collections import Counter, defaultdict

from edge_novelty.errors import NoveltyError
from edge_novelty.map.site import place_id
from edge_novelty.store import findings, history, keyframes, log, passes
from edge_novelty.store.database import Database, damaged
from novelty_streams.errors import StreamError
from novelty_streams.messages import Message

_COUNTED = {"places": "places", "views": "keyframes", "links": "links", "events": "events"}


def summary(database: Database) -> Message:
    return {
        "memory": str(database.folder.resolve()),
        "memory_id": database.fact("memory_id"),
        "format": database.format,
        "camera": database.fact("camera"),
        "passes": database.fact("passes", 0),
        "last_seq": database.fact("last_seq", 0),
        **{name: database.value(f"SELECT count(*) FROM {table}") for name, table in _COUNTED.items()},
        "open_findings": database.value("SELECT count(*) FROM findings WHERE state = 'open'"),
        "used_bytes": database.used_bytes(),
    }


def places_called(database: Database, text: str) -> list[int]:
    """By id, or else by name, in any case."""
    names = database.execute("SELECT id, name FROM places").fetchall()
    called = [place for place, _ in names if text in (place_id(place), str(place))]
    if not (called := called or [place for place, name in names if name and name.casefold() == text.casefold()]):
        raise NoveltyError(f"There is no place {text}. `edge-novelty control places` lists them.")
    return called


def place_called(database: Database, text: str) -> int:
    first, *others = places_called(database, text)
    if others:
        raise NoveltyError(
            f"Several places are called {text}: {', '.join(f'p{at}' for at in (first, *others))}. Give an id."
        )
    return first


def list_findings(
    database: Database, closed_too: bool = False, at: str | None = None, since: float | None = None
) -> list[Message]:
    """The one seen last first."""
    names, wanted = dict(database.execute("SELECT id, name FROM places").fetchall()), at and places_called(database, at)
    seen_in = defaultdict(list)
    for name, number in database.execute("SELECT finding, pass FROM sightings WHERE state = 'seen' ORDER BY pass"):
        seen_in[name].append(number)
    listed: list[Message] = [
        {name: getattr(each, name) for name in ("id", "state", "change")}
        | {"place": place_id(each.place), "place_name": names.get(each.place), "confidence": each.confidence}
        | {name: getattr(each, name) for name in ("position", "position_sigma_m", "first_seen", "last_seen")}
        | {"first_time": each.first_time, "last_time": each.last_time, "passes": seen_in[each.id]}
        for each in (findings.load(database) if closed_too else findings.load(database, "open"))
        if (not wanted or each.place in wanted) and (since is None or (each.last_seen or 0) >= since)
    ]
    return sorted(listed, key=lambda each: (each["passes"][-1:], each["last_seen"] or each["last_time"]))[::-1]


def list_places(database: Database) -> list[Message]:
    """Each place's last verdict."""
    rows = database.execute("SELECT id, name, last_pass, verdict, reason, time, date FROM places ORDER BY id")
    fields = "place", "name", "pass", "verdict", "reason", "time", "date"
    return [dict(zip(fields, (place_id(place), *rest), strict=True)) for place, *rest in rows]


def list_passes(database: Database) -> list[Message]:
    """Their summaries, with places counted and not listed."""
    summaries = filter(None, (passes.summary(database, number) for number in passes.numbers(database)))
    return [each | {"places": dict(Counter(place["state"] for place in each["places"]))} for each in summaries]


def first_keyframe(database: Database, place: int) -> int | None:
    first: int | None = database.value("SELECT min(id) FROM keyframes WHERE place = ?", place)
    return first


def check(database: Database) -> None:
    """Reads every page, picture, finding, pass and event."""
    try:
        if (result := database.value("PRAGMA integrity_check(1)")) != "ok":
            raise damaged(database.folder, result.splitlines()[-1])
        for (keyframe_id,) in database.execute("SELECT id FROM keyframes"):
            if keyframes.picture(database, keyframe_id) is None:
                raise damaged(database.folder, f"keyframe {keyframe_id} has no picture")
        for finding in findings.load(database):
            history.load(database, finding.id)
        list_passes(database)
        for _ in log.stored(database):
            pass
    except (sqlite3.DatabaseError, KeyError, StreamError, TypeError, ValueError, zlib.error) as error:
        raise damaged(database.folder, error) from None
