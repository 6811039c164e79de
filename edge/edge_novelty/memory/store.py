"""An open memory, and the one way that changes to it are committed and announced."""

import logging
import sqlite3
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from edge_novelty.errors import NoveltyError
from edge_novelty.memory import findings, log
from edge_novelty.memory.database import WritableDatabase, damaged
from edge_novelty.memory.findings import Finding
from edge_novelty.memory.views import ViewStore
from novelty_streams.messages import Message, message

_log = logging.getLogger(__name__)


def place_name(place: int | None) -> str | None:
    return None if place is None else f"p{place}"


class Memory:
    def __init__(self, folder: Path, camera: str | None = None) -> None:
        database = self.database = WritableDatabase(folder)
        try:
            self.views = ViewStore(database)
            self.findings: list[Finding] = findings.load(database, "open", "accepted", "ignored")
            self.id: str = database.fact("memory_id")
            self.camera: str = camera or database.fact("camera", "camera")
            self.pass_number: int = database.fact("passes", 0)
            self.last_seq: int = database.fact("last_seq", 0)
            self._last_place: int = database.fact("last_place", 0)
            self._last_finding: int = database.fact("last_finding", 0)
        except (sqlite3.DatabaseError, KeyError, TypeError, ValueError) as error:
            database.close()
            raise damaged(folder, error) from None
        self.write_problem: str | None = None
        self.at_quota = False

    @property
    def degraded(self) -> str | None:
        return self.write_problem or ("is at its quota, so old material is pruned" if self.at_quota else None)

    def begin_pass(self) -> None:
        self.pass_number += 1
        self.commit([], lambda: self.database.set_fact("camera", self.camera))

    def new_place(self) -> int:
        self._last_place += 1
        return self._last_place

    def new_finding_id(self) -> str:
        self._last_finding += 1
        return f"f{self._last_finding}"

    def message(self, topic: str, time_s: float, **fields: Any) -> Message:
        return message(topic, time_s, self.camera, self.id, **fields)

    def commit(self, messages: list[Message], write: Callable[[], None] | None = None) -> bool:
        """Stores the messages and whatever `write` writes, or none of it: then each `seq` is null."""
        try:
            with self.database.transaction():
                if write:
                    write()
                log.append(self.database, self.pass_number, messages)
                for name, value in (
                    ("passes", self.pass_number),
                    ("last_place", self._last_place),
                    ("last_finding", self._last_finding),
                ):
                    self.database.set_fact(name, value)
        except sqlite3.OperationalError as error:
            self._not_stored(messages, error)
            return False
        except sqlite3.DatabaseError as error:
            raise damaged(self.database.folder, error) from None
        self.last_seq += len(messages)
        if messages:
            self.write_problem = None
        return True

    def _not_stored(self, messages: list[Message], error: sqlite3.OperationalError) -> None:
        if not self.write_problem:
            _log.warning("The memory cannot be written (%s). Events go on, but are not stored.", error)
        self.write_problem = f"cannot be written: {error}"
        # The counter was not stored either, so a restart would give these ids out again.
        fresh = {each["id"]: each for each in messages if each.get("state") == "new"}
        for finding in self.findings:
            if finding.id in fresh:
                fresh[finding.id]["id"] = finding.id = f"{finding.id}-{uuid.uuid4().hex[:8]}"
        for each in messages:
            each["seq"] = None
        with suppress(sqlite3.Error):
            self.database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()  # lets the log's space be used again
        self.views.reload()

    def must_commit(self, messages: list[Message], write: Callable[[], None]) -> None:
        if not self.commit(messages, write):
            raise NoveltyError(f"The memory {self.write_problem}. Free some disk, and try again.")

    def close(self) -> None:
        self.database.close()
