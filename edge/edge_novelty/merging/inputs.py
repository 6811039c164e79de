"""The memories to merge, each held at one moment, in this release's format and with one engine's features."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from edge_novelty.settings import Settings
from edge_novelty.store.database import Database, back_up
from edge_novelty.store.features import rebuild_features
from edge_novelty.store.memory import Memory
from edge_novelty.store.migrations import FORMAT_VERSION

Row = dict[str, Any]


class Input:
    """The dicts lead from its own ids to those of the merged memory, for what goes into that."""

    def __init__(self, database: Database, folder: Path, bit: int) -> None:
        self.database, self.folder, self.bit = database, folder, bit
        self.passes: dict[int, int] = {}
        self.keyframes: dict[int, int] = {}
        self.places: dict[int, int] = {}
        self.findings: dict[str, str] = {}
        self.forgotten_places: set[int] = set()

    def rows(self, query: str) -> list[Row]:
        cursor = self.database.execute(query)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor]


def _tags(database: Database) -> set[str]:
    return {tag for (tag,) in database.execute("SELECT DISTINCT tag FROM keyframes")}


def open_inputs(stack: ExitStack, folders: Sequence[Path], scratch: Path, settings: Settings) -> list[Input]:
    """What must be migrated or encoded again is copied into `scratch` first, so that no input changes."""

    def copied(database: Database) -> Database:
        back_up(database, copy := Path(tempfile.mkdtemp(dir=scratch)))
        Memory(copy).close()
        return stack.enter_context(closing(Database(copy)))

    databases = [stack.enter_context(closing(Database(folder))) for folder in folders]
    databases = [each if each.format == FORMAT_VERSION else copied(each) for each in databases]
    if len(set().union(*map(_tags, databases))) > 1:
        from edge_novelty.engines import build_engine

        engine = build_engine(settings)
        for at, database in enumerate(databases):
            if _tags(database) - {engine.tag}:
                databases[at] = database if database.folder.parent == scratch else copied(database)
                with closing(Memory(databases[at].folder)) as memory:
                    rebuild_features(memory, engine)
    for database in databases:
        database.execute("BEGIN")  # a daemon may be writing
    return [Input(*pair, 1 << at) for at, pair in enumerate(zip(databases, folders, strict=True))]
