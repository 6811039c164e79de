"""Stored keyframes, links and places. The JPEG is the record; tokens and descriptor are a cache, tagged by engine."""

import io
import json
import logging
import time
import uuid
import zlib
from collections.abc import Iterable

import numpy as np

from edge_novelty.map.hints import Hint
from edge_novelty.map.keyframes import Keyframe
from edge_novelty.map.links import Link
from edge_novelty.map.site import Growth, Map, NewKeyframe
from edge_novelty.store.database import Database, WritableDatabase
from novelty_models.arrays import Image, Ints
from novelty_models.views import View, has_detail, working_image
from novelty_streams.errors import StreamError
from novelty_streams.images import decode_image, encode_image
from novelty_streams.messages import Message

_JPEG_QUALITY, _DETAIL_QUALITIES = 90, (80, 55)
_LARGEST_JPEG_BYTES = 68_000  # with its tokens, a keyframe then stays within 200 kB
_log = logging.getLogger(__name__)


def _packed(array: Ints) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def picture(database: Database, keyframe_id: int | None) -> tuple[Image, Message] | None:
    """Its picture and frame, if the keyframe is still stored."""
    rows = database.execute("SELECT jpeg, frame FROM keyframe_data WHERE id = ?", keyframe_id).fetchall()
    return (decode_image(rows[0][0]), json.loads(rows[0][1])) if rows else None


def load(database: Database, keyframe_id: int) -> Keyframe | None:
    """None if it is damaged."""
    query = "SELECT place, frame, unobserved, jpeg, tokens FROM keyframes JOIN keyframe_data USING (id) WHERE id = ?"
    try:
        ((place, frame, unobserved, jpeg, tokens),) = database.execute(query, keyframe_id).fetchall()
        hidden = unobserved and np.load(io.BytesIO(zlib.decompress(unobserved)))
        image = decode_image(jpeg)
        view = View(
            working_image(image),
            np.load(io.BytesIO(tokens)),
            hidden,
            detail=(lambda: image) if has_detail(image) else None,
        )
        return Keyframe(keyframe_id, place, json.loads(frame), view)
    except (EOFError, StreamError, ValueError, zlib.error):
        _log.warning("Keyframe %d is damaged, and was passed over. Run `edge-novelty memory check`.", keyframe_id)
        return None


def read_graph(database: Database, site: Map) -> None:
    """Keyframes whose features were made by another engine than the last one used are left out."""
    tag = database.fact("tag") or database.value("SELECT tag FROM keyframes ORDER BY id DESC")
    query = "SELECT id, place, pass, taught, hint, descriptor FROM keyframes WHERE tag = ? ORDER BY id"
    for keyframe_id, place, pass_number, taught, hint, descriptor in database.execute(query, tag):
        row = keyframe_id, place, pass_number, taught
        site.index.append(*row, Hint(*json.loads(hint)), np.frombuffer(descriptor, np.float16))
    held = set(site.index["id"].tolist())
    for source, target, kind in database.execute("SELECT source, target, kind FROM links"):
        if source in held and target in held:
            site.links.add(Link(source, target, kind))
    site.place_names = dict(database.execute("SELECT id, name FROM places WHERE name IS NOT NULL").fetchall())
    site.last_keyframe, site.last_place = database.fact("last_keyframe", 0), database.fact("last_place", 0)


def _jpeg(view: View) -> bytes:
    """Its detail, if that fits at a fair quality, and else its working image."""
    if view.detail:
        for quality in _DETAIL_QUALITIES:
            if len(jpeg := encode_image(view.detail(), quality=quality)) <= _LARGEST_JPEG_BYTES:
                return jpeg
    return encode_image(view.image, quality=_JPEG_QUALITY)


def _add(database: WritableDatabase, new: NewKeyframe, date: float, tag: str) -> None:
    keyframe, view = new.keyframe, new.keyframe.view
    hint, descriptor = json.dumps(new.hint), view.descriptor.astype(np.float16).tobytes()
    row = keyframe.id, keyframe.place, new.pass_number, keyframe.frame["time"], new.taught, hint, tag, descriptor
    database.execute("INSERT INTO keyframes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *row, uuid.uuid4().hex, date)
    hidden = zlib.compress(_packed(view.unobserved)) if view.unobserved is not None and view.unobserved.any() else None
    data = json.dumps(keyframe.frame), hidden, _jpeg(view), _packed(view.tokens)
    database.execute("INSERT INTO keyframe_data VALUES (?, ?, ?, ?, ?)", keyframe.id, *data)
    place = keyframe.place, new.pass_number, uuid.uuid4().hex, new.hint.waypoint
    database.execute("INSERT OR IGNORE INTO places (id, last_pass, uid, name) VALUES (?, ?, ?, ?)", *place)
    database.set_fact("last_keyframe", keyframe.id)
    database.set_fact("last_place", max(database.fact("last_place", 0), keyframe.place))


def grow(database: WritableDatabase, growth: Growth, date: float, tag: str) -> None:
    if growth.new:
        _add(database, growth.new, date, tag)
    for link in growth.links:
        database.execute("INSERT OR IGNORE INTO links VALUES (?, ?, ?)", *link)
    remove(database, growth.dropped)


def remove(database: WritableDatabase, keyframe_ids: Iterable[int]) -> None:
    """A place goes with its last keyframe."""
    for keyframe_id in keyframe_ids:
        place = database.value("SELECT place FROM keyframes WHERE id = ?", keyframe_id)
        for table in ("keyframes", "keyframe_data"):
            database.execute(f"DELETE FROM {table} WHERE id = ?", keyframe_id)
        database.execute("DELETE FROM links WHERE source = ?1 OR target = ?1", keyframe_id)
        database.execute(
            "DELETE FROM places WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM keyframes WHERE place = ?1)", place
        )


def note_verdict(
    database: WritableDatabase,
    place: int | None,
    pass_number: int,
    visit: tuple[str, str | None],
    when: tuple[float, float],
) -> None:
    """`visit` is the verdict and its reason; `when` is the frame's time and its date."""
    query = "UPDATE places SET last_pass = ?, verdict = ?, reason = ?, time = ?, date = ? WHERE id = ?"
    database.execute(query, pass_number, *visit, *when, place)


def name_place(database: WritableDatabase, place: int, name: str | None) -> None:
    database.execute("UPDATE places SET name = ?, named_at = ? WHERE id = ?", name, time.time(), place)


def uids(database: Database, keyframe_ids: list[int]) -> dict[int, str]:
    query = "SELECT id, uid FROM keyframes WHERE id IN (SELECT value FROM json_each(?))"
    return dict(database.execute(query, json.dumps(keyframe_ids)).fetchall())


def stale(database: Database, tag: str) -> list[int]:
    return [keyframe_id for (keyframe_id,) in database.execute("SELECT id FROM keyframes WHERE tag != ?", tag)]


def replace_features(database: WritableDatabase, views: dict[int, View], tag: str) -> None:
    for keyframe_id, view in views.items():
        descriptor = view.descriptor.astype(np.float16).tobytes()
        database.execute("UPDATE keyframes SET tag = ?, descriptor = ? WHERE id = ?", tag, descriptor, keyframe_id)
        database.execute("UPDATE keyframe_data SET tokens = ? WHERE id = ?", _packed(view.tokens), keyframe_id)
