"""The event log: stored messages, numbered from 1 without gaps."""

import zlib
from collections.abc import Iterator

from edge_novelty.store.database import Database, WritableDatabase
from novelty_streams.messages import Message, gap, pack, unpack

_PAGE_MESSAGES, _PAGE_BYTES = 1000, 2**20


def _decoded(body: bytes) -> Message:
    return unpack(zlib.decompress(body))


def append(database: WritableDatabase, pass_number: int, messages: list[Message], date: float) -> None:
    """Inside a transaction. Sets each message's `seq`."""
    seq = database.fact("last_seq", 0)
    for seq, content in enumerate(messages, seq + 1):  # noqa: B020
        content["seq"] = seq
        row = seq, pass_number, content["time"], zlib.compress(pack(content), 1), date
        database.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?)", *row)
    database.set_fact("last_seq", seq)


def rewrite(database: WritableDatabase, content: Message) -> None:
    database.execute("UPDATE events SET body = ? WHERE seq = ?", zlib.compress(pack(content), 1), content["seq"])


def stored(database: Database, pass_number: int | None = None) -> Iterator[Message]:
    condition, values = ("1", ()) if pass_number is None else ("pass = ?", (pass_number,))
    rows = database.execute(f"SELECT body FROM events WHERE {condition} ORDER BY seq", *values)
    return (_decoded(body) for (body,) in rows)


def latest_of_finding(database: Database, finding_id: str, pass_number: int) -> Message | None:
    """Its last `finding` message of that pass."""
    own = [each for each in stored(database, pass_number) if (each["topic"], each.get("id")) == ("finding", finding_id)]
    return own[-1] if own else None


def replay(database: Database, since: int) -> list[Message]:
    """The next page after `since`, with a `gap` for each range that was pruned or forgotten."""
    last, memory_id = database.fact("last_seq", 0), database.fact("memory_id")
    page: list[Message] = []
    size = 0
    rows = database.execute("SELECT seq, body FROM events WHERE seq > ? ORDER BY seq LIMIT ?", since, _PAGE_MESSAGES)
    for seq, body in rows:
        content = _decoded(body) | {"memory_id": memory_id}
        page += [gap(content, since + 1, seq - 1), content] if seq > since + 1 else [content]
        since, size = seq, size + len(body)
        if size > _PAGE_BYTES:
            break
    rows.close()
    if not page and since < last:
        page.append(gap({"time": 0.0, "camera": database.fact("camera"), "memory_id": memory_id}, since + 1, last))
    return page
