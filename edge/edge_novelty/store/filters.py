"""The patch filters' stored states."""

from edge_novelty.store.database import Database, WritableDatabase
from novelty_models.filters import FilterKind, NoveltyFilter, Preset


def load(database: Database, kind: FilterKind, preset: Preset) -> NoveltyFilter | None:
    """None if there is none, or it is damaged."""
    loaded = NoveltyFilter(kind, preset)
    try:
        loaded.restore(database.value("SELECT state FROM filters WHERE name = ?", loaded.name) or b"")
    except ValueError:
        return None
    return loaded


def save(database: WritableDatabase, learned: NoveltyFilter) -> None:
    database.execute("INSERT OR REPLACE INTO filters VALUES (?, ?)", learned.name, learned.to_bytes())
