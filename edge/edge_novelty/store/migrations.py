"""Entry n takes a memory from format n to n + 1, inside one transaction. A released entry is never edited."""

import hashlib
import json
import re
import sqlite3
import zlib
from collections.abc import Callable

import msgpack

_FORMAT_1 = """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
    CREATE TABLE places (id INTEGER PRIMARY KEY, last_pass INTEGER NOT NULL, verdict TEXT, reason TEXT, time REAL);
    CREATE TABLE views (
        id INTEGER PRIMARY KEY AUTOINCREMENT, place INTEGER NOT NULL, pass INTEGER NOT NULL, time REAL NOT NULL,
        taught INTEGER NOT NULL, hint TEXT NOT NULL, tag TEXT NOT NULL, descriptor BLOB NOT NULL
    );
    CREATE TABLE view_data (
        id INTEGER PRIMARY KEY, frame TEXT NOT NULL, unobserved BLOB, jpeg BLOB NOT NULL, tokens BLOB NOT NULL
    );
    CREATE TABLE findings (
        id TEXT PRIMARY KEY, state TEXT NOT NULL, pass INTEGER NOT NULL, first_time REAL NOT NULL,
        last_time REAL NOT NULL, record TEXT NOT NULL
    );
    CREATE TABLE snapshots (
        finding TEXT PRIMARY KEY, time REAL NOT NULL, then_view INTEGER NOT NULL, record TEXT NOT NULL,
        jpeg BLOB NOT NULL
    );
    CREATE TABLE events (seq INTEGER PRIMARY KEY, pass INTEGER NOT NULL, time REAL NOT NULL, body BLOB NOT NULL);
    CREATE TABLE filters (name TEXT PRIMARY KEY, state BLOB NOT NULL)
"""

# A `uid` names a thing in every copy of a memory, so that copies can be merged. Those of format 1 are made from the
# content: two copies that are migrated apart agree on them. A `date` is Unix seconds, or null where it is unknown.
_FORMAT_2 = """
    ALTER TABLE views RENAME TO keyframes;
    ALTER TABLE view_data RENAME TO keyframe_data;
    ALTER TABLE keyframes ADD COLUMN uid TEXT;
    ALTER TABLE keyframes ADD COLUMN date REAL;
    UPDATE keyframes SET date = dated(time),
        uid = (SELECT digest(frame, jpeg) FROM keyframe_data WHERE keyframe_data.id = keyframes.id);
    CREATE INDEX keyframes_by_place ON keyframes (place);
    INSERT INTO facts SELECT 'last_keyframe', seq FROM sqlite_sequence WHERE name = 'keyframes';

    ALTER TABLE places ADD COLUMN uid TEXT;
    ALTER TABLE places ADD COLUMN name TEXT;
    ALTER TABLE places ADD COLUMN date REAL;
    UPDATE places SET date = dated(time), (uid, name) = (
        SELECT digest('place', uid), json_extract(replace(hint, ', NaN', ', null'), '$[0]')
        FROM keyframes WHERE place = places.id ORDER BY id LIMIT 1
    );

    CREATE TABLE links (
        source INTEGER NOT NULL, target INTEGER NOT NULL, kind TEXT NOT NULL, PRIMARY KEY (source, target, kind)
    ) WITHOUT ROWID;
    CREATE INDEX links_by_target ON links (target);
    CREATE TEMP TABLE firsts AS SELECT place, min(id) AS id FROM keyframes GROUP BY place;
    CREATE INDEX temp.firsts_by_place ON firsts (place);
    INSERT INTO links SELECT one.id, other.id, 'next' FROM firsts one JOIN firsts other ON other.place = one.place + 1;
    INSERT INTO links SELECT keyframes.id, firsts.id, 'same' FROM keyframes JOIN firsts USING (place)
        WHERE keyframes.id != firsts.id;
    DROP TABLE firsts;

    ALTER TABLE events ADD COLUMN date REAL;
    UPDATE events SET date = dated(time) WHERE dated(time);
    CREATE INDEX events_by_pass ON events (pass);

    CREATE TABLE passes (
        id INTEGER PRIMARY KEY, uid TEXT NOT NULL, name TEXT, source TEXT, mode TEXT, date REAL, calibration TEXT,
        summary BLOB
    );
    CREATE TABLE checks (
        pass INTEGER NOT NULL, keyframe INTEGER NOT NULL, result INTEGER NOT NULL, PRIMARY KEY (pass, keyframe)
    ) WITHOUT ROWID;
    CREATE TABLE sightings (
        finding TEXT NOT NULL, pass INTEGER NOT NULL, state TEXT NOT NULL, date REAL, place INTEGER,
        then_keyframe INTEGER, record TEXT, jpeg BLOB, UNIQUE (finding, pass, state)
    );
    CREATE INDEX sightings_by_pass ON sightings (pass);
    CREATE TABLE decisions (
        id INTEGER PRIMARY KEY, uid TEXT NOT NULL, finding TEXT NOT NULL, date REAL, before TEXT NOT NULL,
        after TEXT NOT NULL, undone INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX decisions_by_finding ON decisions (finding);
    ALTER TABLE findings RENAME TO old_findings;
    CREATE TABLE findings (
        id TEXT PRIMARY KEY, uid TEXT NOT NULL, state TEXT NOT NULL, first_pass INTEGER NOT NULL, record TEXT NOT NULL
    )
"""

# A note is a decision that changes no state. `along_with` names a finding that the same act decided. An outcome is a
# finding as it was listed when a pass ended.
_FORMAT_3 = """
    ALTER TABLE decisions ADD COLUMN note TEXT;
    ALTER TABLE decisions ADD COLUMN along_with TEXT;
    ALTER TABLE places ADD COLUMN checked_pass INTEGER;
    CREATE TABLE outcomes (
        pass INTEGER NOT NULL, finding TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (pass, finding)
    ) WITHOUT ROWID;
    CREATE INDEX outcomes_by_finding ON outcomes (finding)
"""

# A rank orders passes and findings alike in every copy; where there is none, the number in the id serves. `forgotten`
# keeps the uids of what was erased, so that a merge does not bring it back.
_FORMAT_4 = """
    ALTER TABLE decisions ADD COLUMN decided_by TEXT;
    ALTER TABLE places ADD COLUMN named_at REAL;
    CREATE TABLE ranks (uid TEXT PRIMARY KEY, rank REAL NOT NULL) WITHOUT ROWID;
    CREATE TABLE forgotten (uid TEXT PRIMARY KEY, with_place INTEGER NOT NULL) WITHOUT ROWID
"""
_DEFAULT_QUOTA_OF_FORMAT_1 = 2 * 10**9
_NAME_WITH_PASSWORD = re.compile(r"^(rtsps?-.*?(?:password|passwd|pwd|[-_]pass|token|auth))-.+", re.IGNORECASE)


def _run(connection: sqlite3.Connection, script: str) -> None:
    for statement in script.split(";"):  # `executescript` would commit
        connection.execute(statement)


def _dated(time_s: float | None) -> float | None:
    return time_s if time_s is not None and 10**8 < time_s < 10**11 else None


def _digest(*parts: object) -> str:
    encoded = (each if isinstance(each, bytes) else str(each).encode() for each in parts)
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()[:32]


def _without_password(camera: str) -> str:
    """Format 1 named a camera after its URL, with any password that was in the path."""
    return _NAME_WITH_PASSWORD.sub(r"\1", camera)


def _read_history(connection: sqlite3.Connection) -> dict[tuple[str, float], int]:
    """Fills sightings and checks from the log. Returns the pass in which each finding was seen at each time."""
    passes = {}
    for seq, number, date, body in connection.execute("SELECT seq, pass, date, body FROM events ORDER BY seq"):
        try:
            event = msgpack.unpackb(zlib.decompress(body))
        except (ValueError, zlib.error):
            continue  # it stays in the log, where `memory check` finds it
        if (camera := _without_password(event["camera"])) != event["camera"]:
            body = zlib.compress(msgpack.packb(event | {"camera": camera}), 1)
            connection.execute("UPDATE events SET body = ? WHERE seq = ?", (body, seq))
        place = int(event["place"][1:]) if event.get("place") else None
        if event["topic"] == "finding":
            passes[event["id"], event["time"]] = number
            row = event["id"], number, "cleared" if event["state"] == "gone" else "seen", date, place
            connection.execute("INSERT OR IGNORE INTO sightings VALUES (?, ?, ?, ?, ?, NULL, NULL, NULL)", row)
        elif event["topic"] == "visit":
            connection.execute(
                """INSERT INTO checks SELECT ?, id, ? FROM keyframes WHERE place = ?
                ON CONFLICT (pass, keyframe) DO UPDATE SET result = max(result, excluded.result)""",
                (number, 4 if event["verdict"] in ("changed", "unchanged") else 2, place),
            )
    return passes


def _convert_findings(connection: sqlite3.Connection, origin: str) -> None:
    passes = _read_history(connection)
    for name, state, last_pass, text in connection.execute(
        "SELECT id, state, pass, record FROM old_findings ORDER BY rowid"
    ).fetchall():
        old = json.loads(text)
        record = old | {
            "first_seen": _dated(old["first_time"]),
            "last_seen": _dated(old["last_time"]),
            "belief": 8.0,
            "anchors": {at: [box, old["confidence"] * bool(clarity)] for at, (box, clarity) in old["anchors"].items()},
        }
        uid = _digest(origin, name, old["first_time"], old["change"])
        (first_pass,) = connection.execute("SELECT min(pass) FROM sightings WHERE finding = ?", (name,)).fetchone()
        row = name, uid, state, first_pass or last_pass, json.dumps(record)
        connection.execute("INSERT INTO findings VALUES (?, ?, ?, ?, ?)", row)
        if state in ("accepted", "ignored"):
            before = "open" if old["confidence"] else "gone"  # an ignored area never was a finding
            decision = _digest(uid, state), name, before, state
            connection.execute("INSERT INTO decisions VALUES (NULL, ?, ?, NULL, ?, ?, 0)", decision)
        for time_s, *pictures in connection.execute(
            "SELECT time, then_view, record, jpeg FROM snapshots WHERE finding = ?", (name,)
        ).fetchall():
            number = passes.get((name, time_s), last_pass)
            sighting = name, number, _dated(time_s), old["place"], *pictures
            connection.execute("INSERT OR REPLACE INTO sightings VALUES (?, ?, 'seen', ?, ?, ?, ?, ?)", sighting)


def _to_format_2(connection: sqlite3.Connection) -> None:
    connection.create_function("dated", 1, _dated)
    connection.create_function("digest", -1, _digest)
    connection.create_function("without_password", 1, _without_password)
    _run(connection, _FORMAT_2)
    connection.execute("UPDATE facts SET value = without_password(value) WHERE name = 'camera'")
    origin = connection.execute("SELECT uid FROM keyframes ORDER BY id").fetchone() or ("",)
    _convert_findings(connection, origin[0])
    connection.execute(
        """INSERT INTO passes (id, uid, date) SELECT pass, digest(?, pass, min(time)), min(date) FROM (
            SELECT pass, time, date FROM keyframes UNION ALL
            SELECT pass, time, date FROM events WHERE seq IN (SELECT min(seq) FROM events GROUP BY pass)
        ) GROUP BY pass""",
        origin,
    )
    _run(connection, "DROP TABLE old_findings; DROP TABLE snapshots")
    # Format 1 did not record its quota. One that had outgrown the default must have been given more.
    pages, size = (connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
    if pages * size > _DEFAULT_QUOTA_OF_FORMAT_1:
        connection.execute("INSERT INTO facts VALUES ('quota_bytes', ?)", (pages * size * 5 // 4,))


def _to_format_3(connection: sqlite3.Connection) -> None:
    _run(connection, _FORMAT_3)
    for number, stored in connection.execute("SELECT id, summary FROM passes WHERE summary NOT NULL ORDER BY id"):
        places = json.loads(zlib.decompress(stored))["places"]
        checked = [(number, int(each["place"][1:])) for each in places if each["state"] == "checked"]
        connection.executemany("UPDATE places SET checked_pass = ? WHERE id = ?", checked)


MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [
    lambda connection: _run(connection, _FORMAT_1),
    _to_format_2,
    _to_format_3,
    lambda connection: _run(connection, _FORMAT_4),
]
FORMAT_VERSION = len(MIGRATIONS)
