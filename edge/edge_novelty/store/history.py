"""A finding's history: for each pass, its plainest picture, and the picture that cleared it."""

import json
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from edge_novelty.errors import NoveltyError
from edge_novelty.map.boxes import Box
from edge_novelty.pictures import COLOURS, fitted, outlined
from edge_novelty.store import keyframes
from edge_novelty.store.database import Database, WritableDatabase
from novelty_models.arrays import Image, Mask
from novelty_models.engine import Change
from novelty_streams.images import decode_image, encode_image
from novelty_streams.messages import Message, decode_mask, run_lengths

SightingState = Literal["seen", "cleared"]


@dataclass(frozen=True)
class Sighting:
    """`then` is a keyframe, so it is forgotten along with that."""

    state: SightingState
    change: Change
    frame: Message
    image: Image
    mask: Mask  # the thing, or the spot that it has left
    then_keyframe: int
    then_box: Box


def save(
    database: WritableDatabase, finding_id: str, sighting: Sighting, pass_number: int, place: int | None, date: float
) -> None:
    mask = run_lengths(sighting.mask, 0, 0, sighting.mask.shape[1], sighting.mask.shape[0])
    record = json.dumps(
        {"change": sighting.change, "frame": sighting.frame, "mask": mask, "then_box": sighting.then_box}
    )
    row = finding_id, pass_number, sighting.state, date, place, sighting.then_keyframe, record
    jpeg = encode_image(sighting.image, quality=85)
    database.execute("INSERT OR REPLACE INTO sightings VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row, jpeg)


def load(database: Database, finding_id: str, until_pass: int | None = None) -> Sighting | None:
    """The latest picture that shows it, up to a pass."""
    query = """SELECT then_keyframe, record, jpeg FROM sightings WHERE finding = ?1 AND state = 'seen' AND jpeg NOT NULL
        ORDER BY pass <= coalesce(?2, pass) DESC, pass DESC LIMIT 1"""
    for then, text, jpeg in database.execute(query, finding_id, until_pass).fetchall():
        record = json.loads(text)
        picture, mask = decode_image(jpeg), decode_mask(record["mask"])
        return Sighting("seen", record["change"], record["frame"], picture, mask, then, tuple(record["then_box"]))
    return None


def then_and_now(database: Database, finding_id: str, until_pass: int | None = None) -> tuple[Image | None, Image]:
    """`then` is None if its keyframe is no longer stored."""
    if (sighting := load(database, finding_id, until_pass)) is None:
        raise NoveltyError(f"There are no pictures of a finding {finding_id!r}. Check the id; old pictures are pruned.")
    now = fitted(sighting.image, sighting.frame["width"], sighting.frame["height"])
    stored = keyframes.picture(database, sighting.then_keyframe)
    then = stored and fitted(stored[0], stored[1]["width"], stored[1]["height"])
    if then is not None:
        left, top, right, bottom = (np.array(sighting.then_box) * np.tile(then.shape[1::-1], 2)).astype(int).tolist()
        cv2.rectangle(then, (left - 4, top - 4), (right + 4, bottom + 4), COLOURS[sighting.change], 1)
    return then, outlined(now, sighting.mask, sighting.change)
