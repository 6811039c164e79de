"""Stored views. The JPEG is the record; tokens and descriptor are a cache, tagged by what made them."""

import io
import json
import logging
import zlib
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from edge_novelty.memory.database import Database, WritableDatabase
from edge_novelty.memory.hints import Hint
from novelty_models.arrays import Floats, Image, Ints, Mask
from novelty_models.views import View
from novelty_streams.errors import StreamError
from novelty_streams.images import decode_image, encode_image
from novelty_streams.messages import Message

_CACHED_VIEWS, _JPEG_QUALITY = 64, 90
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredView:
    id: int
    place: int
    frame: Message
    view: View


def _packed(array: Ints) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _packed_mask(mask: Mask | None) -> bytes | None:
    return None if mask is None or not mask.any() else zlib.compress(_packed(mask))


def view_picture(database: Database, view_id: int) -> tuple[Image, Message] | None:
    """The working image and its frame, if the view is still stored."""
    rows = database.execute("SELECT jpeg, frame FROM view_data WHERE id = ?", view_id).fetchall()
    return (decode_image(rows[0][0]), json.loads(rows[0][1])) if rows else None


class ViewIndex:
    """What is searched on every look, as one array a column, in the order stored."""

    def __init__(self, database: Database) -> None:
        self._rows = np.zeros(
            0, [("id", "i8"), ("place", "i8"), ("pass", "i8"), ("waypoint", "O"), ("position", "f8", 3)]
        )
        self._descriptors: Floats = np.zeros((0, 0), np.float32)
        self._count = 0
        for view_id, place, pass_number, hint, descriptor in database.execute(
            "SELECT id, place, pass, hint, descriptor FROM views"
        ):
            self.append(view_id, place, pass_number, Hint(*json.loads(hint)), np.frombuffer(descriptor, np.float16))

    def append(self, view_id: int, place: int, pass_number: int, hint: Hint, descriptor: Floats) -> None:
        if self._count == len(self._rows):
            self._rows = np.resize(self._rows, 2 * self._count + 64)
            self._descriptors = np.resize(self._descriptors, (len(self._rows), len(descriptor)))
        self._rows[self._count] = view_id, place, pass_number, hint.waypoint, hint[1:]
        # Until stale features are rebuilt, two engines' descriptors may differ in length.
        self._descriptors[self._count] = descriptor if len(descriptor) == self._descriptors.shape[1] else 0
        self._count += 1

    def remove(self, view_ids: list[int]) -> None:
        kept = np.flatnonzero(~np.isin(self["id"], view_ids))
        self._count = len(kept)
        self._rows[: self._count], self._descriptors[: self._count] = self._rows[kept], self._descriptors[kept]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, column: str) -> Ints:
        return self._rows[column][: self._count]

    @property
    def descriptors(self) -> Floats:
        return self._descriptors[: self._count]

    def of_place(self, place: int) -> list[int]:
        """Its views' ids, the founding one first."""
        ids: list[int] = self["id"][self["place"] == place].tolist()
        return ids


class ViewStore:
    """Writes happen inside the caller's transaction; after a rollback, `reload` drops what was not kept."""

    def __init__(self, database: WritableDatabase) -> None:
        self._database = database
        self._cache: OrderedDict[int, StoredView] = OrderedDict()
        self.index = ViewIndex(database)

    def reload(self) -> None:
        self._cache.clear()
        self.index = ViewIndex(self._database)

    def get(self, view_id: int) -> StoredView | None:
        """None if it is damaged."""
        if view_id not in self._cache:
            query = "SELECT place, frame, unobserved, jpeg, tokens FROM views JOIN view_data USING (id) WHERE id = ?"
            ((place, frame, unobserved, jpeg, tokens),) = self._database.execute(query, view_id).fetchall()
            try:
                hidden = unobserved and np.load(io.BytesIO(zlib.decompress(unobserved)))
                view = View(decode_image(jpeg), np.load(io.BytesIO(tokens)), hidden)
            except (EOFError, StreamError, ValueError, zlib.error):
                _log.warning("View %d is damaged, and was passed over. Run `edge-novelty memory check`.", view_id)
                return None
            self._cache[view_id] = StoredView(view_id, place, json.loads(frame), view)
            if len(self._cache) > _CACHED_VIEWS:
                self._cache.popitem(last=False)
        self._cache.move_to_end(view_id)
        return self._cache[view_id]

    def add(self, view: View, place: int, frame: Message, hint: Hint, pass_number: int, taught: bool, tag: str) -> int:
        descriptor = view.descriptor.astype(np.float16)
        row = place, pass_number, frame["time"], taught, json.dumps(hint), tag, descriptor.tobytes()
        view_id = self._database.execute("INSERT INTO views VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", *row).lastrowid or 0
        data = (
            json.dumps(frame),
            _packed_mask(view.unobserved),
            encode_image(view.image, quality=_JPEG_QUALITY),
            _packed(view.tokens),
        )
        self._database.execute("INSERT INTO view_data VALUES (?, ?, ?, ?, ?)", view_id, *data)
        self.index.append(view_id, place, pass_number, hint, descriptor)
        return view_id

    def hide(self, view_id: int, area: Mask) -> None:
        if stored := self.get(view_id):
            hidden = area if stored.view.unobserved is None else area | stored.view.unobserved
            self._database.execute("UPDATE view_data SET unobserved = ? WHERE id = ?", _packed_mask(hidden), view_id)
            self._cache[view_id] = replace(stored, view=replace(stored.view, unobserved=hidden))

    def remove(self, view_ids: Iterable[int]) -> None:
        """A place goes with its last view."""
        view_ids = list(view_ids)
        places = set(self.index["place"][np.isin(self.index["id"], view_ids)].tolist())
        for view_id in view_ids:
            for table in ("views", "view_data"):
                self._database.execute(f"DELETE FROM {table} WHERE id = ?", view_id)
            self._cache.pop(view_id, None)
        self.index.remove(view_ids)
        for place in places - set(self.index["place"].tolist()):
            self._database.execute("DELETE FROM places WHERE id = ?", place)

    def stale(self, tag: str) -> list[int]:
        return [view_id for (view_id,) in self._database.execute("SELECT id FROM views WHERE tag != ?", tag)]

    def replace_features(self, views: dict[int, View], tag: str) -> None:
        for view_id, view in views.items():
            descriptor = view.descriptor.astype(np.float16).tobytes()
            self._database.execute("UPDATE views SET tag = ?, descriptor = ? WHERE id = ?", tag, descriptor, view_id)
            self._database.execute("UPDATE view_data SET tokens = ? WHERE id = ?", _packed(view.tokens), view_id)
