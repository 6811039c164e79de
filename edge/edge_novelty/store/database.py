"""The SQLite file, and its one writer."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from edge_novelty.errors import NoveltyError
from edge_novelty.store.migrations import FORMAT_VERSION, MIGRATIONS

DATABASE_FILE, _LOCK_FILE = "memory.db", "lock"
_APPLICATION_ID = 0x45644E76


def is_in_use(folder: Path) -> bool:
    if not (folder / _LOCK_FILE).exists():
        return False
    try:
        with FileLock(folder / _LOCK_FILE, timeout=0, mode=0o600):
            return False
    except Timeout:
        return True


def in_use(folder: Path) -> NoveltyError:
    return NoveltyError(f"Another daemon is using the memory in {folder}. Stop it, or give this one its own --memory.")


def damaged(folder: Path, cause: object) -> NoveltyError:
    return NoveltyError(
        f"The memory in {folder} is damaged ({cause}), and was left as it is. Restore a backup, or move it away."
    )


def _format_version(connection: sqlite3.Connection, folder: Path) -> int:
    version, owner = (connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("user_version", "application_id"))
    if owner != _APPLICATION_ID and connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        raise NoveltyError(f"{folder / DATABASE_FILE} belongs to another program. Choose another --memory folder.")
    if version > FORMAT_VERSION:
        raise NoveltyError(
            f"The memory in {folder} has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade."
        )
    return int(version)


class Database:
    """A connection that may only read. Any number can be open beside the writer."""

    def __init__(self, folder: Path, connection: sqlite3.Connection | None = None) -> None:
        self.folder, self.path = folder, folder / DATABASE_FILE
        if not self.path.is_file():
            raise NoveltyError(f"{folder} holds no memory. Check --memory.")
        try:
            self.connection = connection or sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
            if connection is None:
                self.execute("PRAGMA query_only = ON")
            if not _format_version(self.connection, folder) and connection is None:
                raise NoveltyError(f"{folder} holds no memory. Check --memory.")
        except sqlite3.OperationalError as error:
            raise NoveltyError(
                f"Cannot open the memory in {folder}: {error}. Check its permissions and the disk."
            ) from None
        except sqlite3.DatabaseError as error:
            raise damaged(folder, error) from None

    def execute(self, statement: str, *parameters: Any) -> sqlite3.Cursor:
        return self.connection.execute(statement, parameters)

    def value(self, statement: str, *parameters: Any) -> Any:
        rows = self.execute(statement, *parameters).fetchall()
        return rows[0][0] if rows else None

    def fact(self, name: str, default: Any = None) -> Any:
        value = self.value("SELECT value FROM facts WHERE name = ?", name)
        return default if value is None else value

    @property
    def format(self) -> int:
        return int(self.value("PRAGMA user_version"))

    def used_bytes(self) -> int:
        pages, free, size = (self.value(f"PRAGMA {name}") for name in ("page_count", "freelist_count", "page_size"))
        return int((pages - free) * size)

    def close(self) -> None:
        self.connection.close()


class WritableDatabase(Database):
    """Holds the folder's lock for as long as it is open."""

    def __init__(self, folder: Path) -> None:
        self._lock = FileLock(folder / _LOCK_FILE, mode=0o600, thread_local=False)
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            self._lock.acquire(timeout=0.3)  # `is_in_use` holds it for a moment
            if not (folder / DATABASE_FILE).exists():
                (folder / DATABASE_FILE).touch(0o600)
        except Timeout:
            raise in_use(folder) from None
        except OSError as error:
            raise NoveltyError(
                f"Cannot keep a memory in {folder}: {error.strerror}. Give --memory a writable folder."
            ) from None
        try:
            super().__init__(
                folder, sqlite3.connect(folder / DATABASE_FILE, isolation_level=None, check_same_thread=False)
            )
            self._prepare()
        except BaseException as error:
            self._lock.release()
            if isinstance(error, sqlite3.OperationalError):
                raise self.unwritable(error) from None
            if isinstance(error, sqlite3.DatabaseError | KeyError | TypeError | ValueError):
                raise damaged(folder, error) from None
            raise

    def unwritable(self, cause: object) -> NoveltyError:
        return NoveltyError(f"Cannot write the memory in {self.folder}: {cause}. Check its permissions and the disk.")

    def _prepare(self) -> None:
        version = _format_version(self.connection, self.folder)
        if not version:
            self.execute("PRAGMA page_size = 8192")
            self.execute("PRAGMA auto_vacuum = INCREMENTAL")
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON", "wal_autocheckpoint = 256"):
            self.execute(f"PRAGMA {pragma}").fetchall()
        self.execute(f"PRAGMA journal_size_limit = {4 * 2**20}").fetchall()
        for reached, migrate in enumerate(MIGRATIONS[version:], version + 1):
            with self.transaction():
                migrate(self.connection)
                self.execute(f"PRAGMA user_version = {reached}")
                self.execute(f"PRAGMA application_id = {_APPLICATION_ID}")

    def set_fact(self, name: str, value: Any) -> None:
        self.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, value)

    def insert(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        """Each row has every column of the table, in its order."""
        columns = len(self.execute(f"PRAGMA table_info({table})").fetchall())
        self.connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * columns)})", rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(sqlite3.Error):
                self.execute("ROLLBACK")
            raise

    def shrink(self) -> bool:
        """Gives freed pages back to the disk, and empties the write-ahead log. False if a reader was in the way."""
        self.connection.executescript("PRAGMA incremental_vacuum")
        return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        super().close()
        self._lock.release()


def require_no_memory(folder: Path) -> None:
    if (folder / DATABASE_FILE).exists():
        raise NoveltyError(f"{folder} already holds a memory. Name a new folder.")


def back_up(source: Database, destination: Path) -> None:
    """A consistent copy, while a daemon runs or not. It gets its own `memory_id` when it is first opened."""
    target, partial = destination / DATABASE_FILE, destination / f"{DATABASE_FILE}.partial"
    require_no_memory(destination)
    destination.mkdir(0o700, parents=True, exist_ok=True)
    os.close(os.open(partial, os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o600))
    try:
        with closing(sqlite3.connect(partial, isolation_level=None)) as copy:
            source.connection.backup(copy)
            copy.execute("DELETE FROM facts WHERE name = 'inode'")
    except sqlite3.Error as error:
        partial.unlink()
        raise NoveltyError(f"The copy to {destination} failed: {error}. Check the disk.") from None
    partial.replace(target)
