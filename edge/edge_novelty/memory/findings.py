"""Stored findings, and the pictures that show them."""

import json
from dataclasses import asdict, dataclass, field
from typing import Literal, NamedTuple

import cv2
import numpy as np

from edge_novelty.errors import NoveltyError
from edge_novelty.memory.database import Database, WritableDatabase
from edge_novelty.memory.views import view_picture
from edge_novelty.pictures import COLOURS, fitted, outlined
from novelty_models.arrays import Floats, Image, Mask
from novelty_models.engine import Change
from novelty_streams.images import decode_image, encode_image
from novelty_streams.messages import Message, decode_mask, run_lengths

Box = tuple[float, float, float, float]  # left, top, right, bottom, as shares of a view
State = Literal["candidate", "open", "gone", "accepted", "ignored"]


class Anchor(NamedTuple):
    """Where a finding lies in a stored view."""

    box: Box
    clarity: float  # how plainly it showed when this view was the best reference; 0 if that never was


@dataclass(eq=False)
class Finding:
    change: Change
    place: int
    first_time: float
    last_time: float
    id: str = ""  # given when it is reported
    state: State = "candidate"
    confidence: float = 0.0
    anchors: dict[int, Anchor] = field(default_factory=dict)
    appearance: list[float] = field(default_factory=list)
    tag: str = ""  # of the tokens that `appearance` is the mean of

    def describe(self, appearance: Floats, tag: str) -> None:
        self.appearance, self.tag = appearance.astype(float).round(3).tolist(), tag


def save(database: WritableDatabase, finding: Finding, pass_number: int) -> None:
    row = finding.id, finding.state, pass_number, finding.first_time, finding.last_time, json.dumps(asdict(finding))
    database.execute("INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?, ?, ?)", *row)


def rewrite(database: WritableDatabase, finding: Finding) -> None:
    """Unlike `save`, this does not count as having seen it."""
    database.execute("UPDATE findings SET record = ? WHERE id = ?", json.dumps(asdict(finding)), finding.id)


def delete(database: WritableDatabase, finding_id: str) -> None:
    database.execute("DELETE FROM findings WHERE id = ?", finding_id)
    database.execute("DELETE FROM snapshots WHERE finding = ?", finding_id)


def load(database: Database, *states: State) -> list[Finding]:
    """The one seen longest ago first."""
    findings = []
    query = "SELECT record FROM findings WHERE state IN (SELECT value FROM json_each(?)) ORDER BY rowid"
    for (record,) in database.execute(query, json.dumps(states)):
        fields = json.loads(record)
        anchors = {int(view_id): Anchor(tuple(box), clarity) for view_id, (box, clarity) in fields["anchors"].items()}
        findings.append(Finding(**fields | {"anchors": anchors}))
    return findings


@dataclass(frozen=True)
class Snapshot:
    """A finding at its plainest. `then` is a stored view, so it is forgotten along with that."""

    change: Change
    frame: Message
    image: Image
    mask: Mask
    then_view: int
    then_box: Box


def save_snapshot(database: WritableDatabase, finding_id: str, snapshot: Snapshot) -> None:
    mask = run_lengths(snapshot.mask, 0, 0, snapshot.mask.shape[1], snapshot.mask.shape[0])
    record = {"change": snapshot.change, "frame": snapshot.frame, "mask": mask, "then_box": snapshot.then_box}
    row = (
        finding_id,
        snapshot.frame["time"],
        snapshot.then_view,
        json.dumps(record),
        encode_image(snapshot.image, quality=85),
    )
    database.execute("INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?, ?, ?)", *row)


def load_snapshot(database: Database, finding_id: str) -> Snapshot | None:
    rows = database.execute("SELECT then_view, record, jpeg FROM snapshots WHERE finding = ?", finding_id).fetchall()
    if not rows:
        return None
    ((then_view, text, jpeg),) = rows
    record = json.loads(text)
    mask = decode_mask(record["mask"])
    return Snapshot(record["change"], record["frame"], decode_image(jpeg), mask, then_view, tuple(record["then_box"]))


def then_and_now(database: Database, finding_id: str) -> tuple[Image | None, Image]:
    """`then` is None if its view is no longer stored."""
    if (snapshot := load_snapshot(database, finding_id)) is None:
        raise NoveltyError(f"There are no pictures of a finding {finding_id!r}. Check the id; old pictures are pruned.")
    now = fitted(snapshot.image, snapshot.frame["width"], snapshot.frame["height"])
    stored = view_picture(database, snapshot.then_view)
    then = stored and fitted(stored[0], stored[1]["width"], stored[1]["height"])
    if then is not None:
        left, top, right, bottom = (np.array(snapshot.then_box) * np.tile(then.shape[1::-1], 2)).astype(int).tolist()
        cv2.rectangle(then, (left - 4, top - 4), (right + 4, bottom + 4), COLOURS[snapshot.change], 1)
    return then, outlined(now, snapshot.mask, snapshot.change)
