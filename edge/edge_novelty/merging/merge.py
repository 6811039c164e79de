"""`memory merge`: reads the inputs, and writes a new memory whole or not at all."""

import logging
import sqlite3
import tempfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from edge_novelty.errors import NoveltyError
from edge_novelty.merging.findings import number_findings, write_findings
from edge_novelty.merging.inputs import Input, open_inputs
from edge_novelty.merging.keyframes import number_keyframes, recorded_links, write_keyframes
from edge_novelty.merging.overlap import find_overlap
from edge_novelty.merging.passes import number_passes, write_passes
from edge_novelty.merging.places import number_places, write_places
from edge_novelty.merging.spots import Spots
from edge_novelty.settings import Settings
from edge_novelty.store import inspection
from edge_novelty.store.database import DATABASE_FILE, WritableDatabase, require_no_memory
from edge_novelty.store.memory import Memory
from edge_novelty.store.quota import MOST_KEYFRAMES, quota_of
from novelty_models.serial import serial_libraries
from novelty_streams.messages import Message

_ROOM_TO_GROW = 1.25
_log = logging.getLogger(__name__)


def _write_facts(out: WritableDatabase, inputs: list[Input]) -> None:
    counted = {"passes": "passes", "last_keyframe": "keyframes", "last_place": "places", "last_finding": "findings"}
    for name, table in counted.items():
        out.set_fact(name, out.value(f"SELECT count(*) FROM {table}"))
    out.set_fact("last_rank", out.value("SELECT max(rank) FROM ranks"))
    out.set_fact("tag", out.value("SELECT tag FROM keyframes LIMIT 1"))
    out.set_fact("camera", min(filter(None, (each.database.fact("camera") for each in inputs)), default=None))
    # Or its first run would prune what has just been merged.
    quotas = [quota_of(each.database, None) for each in inputs]
    out.set_fact("quota_bytes", max(*quotas, round(_ROOM_TO_GROW * out.used_bytes())))


def _fill(out: WritableDatabase, inputs: list[Input], settings: Settings) -> None:
    buried = (row for each in inputs for row in each.database.execute("SELECT uid, with_place FROM forgotten"))
    forgotten: dict[str, bool] = dict(sorted(buried))
    passes = number_passes(inputs, forgotten)
    keyframes, links = number_keyframes(inputs, forgotten), recorded_links(inputs)
    overlap = find_overlap(keyframes, links, settings)
    number_places(keyframes, links, overlap)
    spots = Spots(keyframes, links | overlap)
    things = number_findings(inputs, forgotten, spots)
    write_keyframes(out, keyframes, {link for link in links if link.kind != "same"} | spots.links)
    write_places(out, inputs, keyframes)
    write_findings(out, things)
    write_passes(out, inputs, passes)
    out.insert("forgotten", forgotten.items())
    _write_facts(out, inputs)


def _renumbered(source: Input) -> Message:
    return {
        "findings": {old: new for old, new in source.findings.items() if old != new},
        "places": {f"p{old}": f"p{new}" for old, new in sorted(source.places.items()) if old != new},
        "passes": {str(old): new for old, new in source.passes.items() if old != new},
    }


@serial_libraries()
def merge(folders: Sequence[Path], destination: Path, settings: Settings) -> Message:
    """Returns what the new memory holds, and each input's ids that have changed."""
    require_no_memory(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        beside = destination if destination.is_dir() else destination.parent
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=beside, prefix=".merging-")))
        try:
            inputs = open_inputs(stack, folders, scratch, settings)
            with closing(WritableDatabase(scratch / "merged")) as out:
                out.execute("PRAGMA journal_mode = OFF").fetchall()  # or all would be written twice
                with out.transaction():
                    _fill(out, inputs, settings)
        except sqlite3.OperationalError as error:
            raise NoveltyError(f"The merge into {destination} failed: {error}. Check the disk.") from None
        except (sqlite3.DatabaseError, KeyError, TypeError, ValueError, zlib.error) as error:
            raise NoveltyError(f"An input is damaged ({error!r}). Run `edge-novelty memory check` on each.") from None
        destination.mkdir(0o700, exist_ok=True)
        out.path.replace(destination / DATABASE_FILE)
    with closing(Memory(destination)) as memory:  # which gives it its own `memory_id`
        summary = inspection.summary(memory.database)
    if summary["views"] >= MOST_KEYFRAMES:
        _log.warning("A memory learns up to %d keyframes, so this one will judge but learn no more.", MOST_KEYFRAMES)
    return summary | {"renumbered": {str(each.folder): _renumbered(each) for each in inputs}}
