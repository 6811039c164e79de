"""What lets copies of a memory be merged: uids, an order that all copies agree on, and a record of the forgotten."""

import time
import uuid
from collections.abc import Iterable

from edge_novelty.store.database import WritableDatabase

_TICK_S = 0.001


def now_after(earlier: float | None) -> float:
    """The date, or just after `earlier` if this clock is behind it: what answers something must sort after it."""
    return max(time.time(), (earlier or 0) + _TICK_S)


def new_uid(database: WritableDatabase) -> str:
    """For a pass or a finding, which ranks after all that the memory holds."""
    uid, rank = uuid.uuid4().hex, now_after(database.fact("last_rank"))
    database.execute("INSERT INTO ranks VALUES (?, ?)", uid, rank)
    database.set_fact("last_rank", rank)
    return uid


def drop_rank(database: WritableDatabase, uid: str | None) -> None:
    database.execute("DELETE FROM ranks WHERE uid = ?", uid)


def bury(database: WritableDatabase, uids: Iterable[str], with_place: bool = False) -> None:
    """A keyframe that is buried `with_place` takes other copies' later views of that place with it."""
    database.connection.executemany(
        "INSERT OR REPLACE INTO forgotten VALUES (?, ?)", ((each, with_place) for each in uids)
    )
