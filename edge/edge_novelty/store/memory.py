"""An open memory: its map, and the one way that changes to it are committed and announced."""

import logging
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from edge_novelty.errors import NoveltyError
from edge_novelty.map.findings import STANDING, Finding
from edge_novelty.map.site import Map, place_id
from edge_novelty.store import findings, identity, keyframes, log, passes
from edge_novelty.store.database import Database, WritableDatabase, damaged
from edge_novelty.store.migrations import FORMAT_VERSION
from novelty_streams.messages import Message, message

_log = logging.getLogger(__name__)


class Memory:
    """The map follows the database: whoever commits a change applies it to `site` afterwards, or calls `reload`."""

    def __init__(self, folder: Path, camera: str | None = None) -> None:
        database = self.database = WritableDatabase(folder)
        self.write_problem: str | None = None
        self.failed_commits = 0
        try:
            self.id = identity.claim(database)
            self.camera: str = camera or database.fact("camera", "camera")
            self.pass_number: int = database.fact("passes", 0)
            self.last_seq: int = database.fact("last_seq", 0)
            self.site = self._read_map()
            for number in passes.numbers(database, unfinished=True):
                self.finish_pass(number, interrupted=True)
        except BaseException as error:
            database.close()
            if isinstance(error, sqlite3.DatabaseError | KeyError | TypeError | ValueError):
                raise damaged(folder, error) from None
            raise

    def _read_map(self) -> Map:
        site = Map(partial(keyframes.load, self.database))
        keyframes.read_graph(self.database, site)
        site.last_finding = self.database.fact("last_finding", 0)
        for finding in findings.load(self.database, *STANDING):
            site.put_finding(finding)
        return site

    def reload(self) -> None:
        self.site = self._read_map()

    def message(self, topic: str, time_s: float, **fields: Any) -> Message:
        return message(topic, time_s, self.camera, self.id, **fields)

    def decision(self, finding: Finding, action: str) -> Message:
        return self.message(
            "decision", time.time(), seq=None, action=action, id=finding.id, place=place_id(finding.place)
        )

    def finish_pass(self, number: int, interrupted: bool = False, date: float | None = None) -> list[Message]:
        """Fixes its summary for good. Passes of format 1 ended long ago, and are not announced."""
        messages: list[Message] = []

        def write() -> None:
            has_mode = (passes.summary(self.database, number) or {}).get("mode") is not None
            summary = passes.finish(self.database, number, interrupted and has_mode)
            messages.extend([self.message("pass", date or time.time(), seq=None, **summary)] if has_mode else [])

        self.commit(messages, write, date)
        return messages

    def commit(
        self, messages: list[Message], write: Callable[[], None] | None = None, date: float | None = None
    ) -> bool:
        """Stores the messages and whatever `write` writes, or none of it: then each `seq` is null."""
        try:
            with self.database.transaction():
                if write:
                    write()
                log.append(self.database, self.pass_number, messages, date or time.time())
        except sqlite3.OperationalError as error:
            self._not_stored(messages, error)
            return False
        except sqlite3.DatabaseError as error:
            raise damaged(self.database.folder, error) from None
        if messages:
            self.last_seq, self.write_problem = self.last_seq + len(messages), None
            identity.note_seq(self.database.folder, self.last_seq)
        return True

    def _not_stored(self, messages: list[Message], error: sqlite3.OperationalError) -> None:
        if not self.write_problem:
            _log.warning("The memory cannot be written (%s). Events go on, but are not stored.", error)
        self.write_problem, self.failed_commits = f"cannot be written: {error}", self.failed_commits + 1
        for each in messages:
            each["seq"] = None
        with suppress(sqlite3.Error):
            self.database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()  # lets the log's space be used again

    def must_commit(self, messages: list[Message], write: Callable[[], None]) -> None:
        if not self.commit(messages, write):
            raise NoveltyError(f"The memory {self.write_problem}. Free some disk, and try again.")

    def remember(self, name: str, value: Any) -> None:
        """Keeps a fact, if the disk allows."""
        if self.database.fact(name) != value:
            self.commit([], lambda: self.database.set_fact(name, value))

    def close(self) -> None:
        self.database.close()


def open_for_reading(folder: Path) -> closing[Database]:
    """A memory of an earlier format is migrated first."""
    with closing(Database(folder)) as database:
        is_current = database.format == FORMAT_VERSION
    if not is_current:
        Memory(folder).close()
    return closing(Database(folder))
