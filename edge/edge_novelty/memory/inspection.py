"""What a memory holds, and whether it is whole."""

import sqlite3
import zlib

from edge_novelty.memory import findings, log
from edge_novelty.memory.database import Database, damaged
from edge_novelty.memory.store import place_name
from edge_novelty.memory.views import view_picture
from novelty_streams.errors import StreamError
from novelty_streams.messages import Message


def summary(database: Database) -> Message:
    return {
        "memory": str(database.folder.resolve()),
        "memory_id": database.fact("memory_id"),
        "format": database.value("PRAGMA user_version"),
        "camera": database.fact("camera"),
        "passes": database.fact("passes", 0),
        "last_seq": database.fact("last_seq", 0),
        **{table: database.value(f"SELECT count(*) FROM {table}") for table in ("places", "views", "events")},
        "open_findings": database.value("SELECT count(*) FROM findings WHERE state = 'open'"),
        "used_bytes": database.used_bytes(),
    }


def open_findings(database: Database) -> list[Message]:
    """The one seen last first."""
    return [
        {"id": each.id, "change": each.change, "place": place_name(each.place), "confidence": each.confidence}
        | {"first_time": each.first_time, "last_time": each.last_time}
        for each in reversed(findings.load(database, "open"))
    ]


def places(database: Database) -> list[Message]:
    """Each place's last verdict."""
    rows = database.execute("SELECT id, last_pass, verdict, reason, time FROM places ORDER BY id")
    return [
        dict(zip(("place", "pass", "verdict", "reason", "time"), (place_name(row[0]), *row[1:]), strict=True))
        for row in rows
    ]


def check(database: Database) -> None:
    """Reads every page, picture, finding and event."""
    try:
        if (result := database.value("PRAGMA integrity_check(1)")) != "ok":
            raise damaged(database.folder, result.splitlines()[-1])
        for (view_id,) in database.execute("SELECT id FROM views"):
            if view_picture(database, view_id) is None:
                raise damaged(database.folder, f"view {view_id} has no picture")
        findings.load(database, "open", "accepted", "ignored", "gone")
        for _ in log.stored(database):
            pass
    except (sqlite3.DatabaseError, KeyError, StreamError, TypeError, ValueError, zlib.error) as error:
        raise damaged(database.folder, error) from None
