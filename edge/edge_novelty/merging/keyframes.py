"""The keyframes of all inputs, less what any of them forgot."""

import json
from dataclasses import dataclass, field

import numpy as np

from edge_novelty.groups import groups
from edge_novelty.map.hints import Hint
from edge_novelty.map.keyframes import Keyframe
from edge_novelty.map.links import Link
from edge_novelty.merging.inputs import Input, Row
from edge_novelty.progress import progress
from edge_novelty.store import keyframes
from edge_novelty.store.database import WritableDatabase, damaged
from novelty_models.arrays import Floats

_DATA = "SELECT frame, unobserved, jpeg, tokens FROM keyframe_data WHERE id = ?"


@dataclass
class Stored:
    """One keyframe, however many inputs hold it."""

    source: Input
    row: Row
    copies: list[tuple[Input, Row]] = field(default_factory=list)
    id: int = 0  # in the merged memory
    holders: int = 0  # the bits of the inputs that hold it

    @property
    def hint(self) -> Hint:
        return Hint(*json.loads(self.row["hint"]))

    @property
    def descriptor(self) -> Floats:
        return np.frombuffer(self.row["descriptor"], np.float16)

    @property
    def pass_number(self) -> int:
        return self.source.passes[self.row["pass"]]

    def load(self) -> Keyframe:
        if not (loaded := keyframes.load(self.source.database, self.row["id"])):
            raise damaged(self.source.folder, f"keyframe {self.row['id']} cannot be read")
        return Keyframe(self.id, self.id, loaded.frame, loaded.view)

    def order(self) -> tuple[int, int, str]:
        frame = self.source.database.value("SELECT frame FROM keyframe_data WHERE id = ?", self.row["id"])
        if frame is None:
            raise damaged(self.source.folder, f"keyframe {self.row['id']} has no picture")
        return self.pass_number, json.loads(frame)["index"], self.row["uid"]


def number_keyframes(inputs: list[Input], forgotten: dict[str, bool]) -> list[Stored]:
    """In the order in which they were taken. Adds to `forgotten` the other views of places that were forgotten."""
    rows = [(each, row) for each in inputs for row in each.rows("SELECT * FROM keyframes")]
    for place in groups((row["uid"], (each.bit, row["place"])) for each, row in rows):
        uids = [each for each in place if isinstance(each, str)]
        if any(map(forgotten.get, uids)):
            forgotten |= dict.fromkeys(uids, True)
    by_uid: dict[str, Stored] = {}
    for each, row in rows:
        if forgotten.get(row["uid"]):
            each.forgotten_places.add(row["place"])
        elif row["uid"] not in forgotten and row["pass"] in each.passes:
            stored = by_uid.setdefault(row["uid"], Stored(each, row))
            stored.copies.append((each, row))
            stored.holders |= each.bit
    ordered = sorted(by_uid.values(), key=Stored.order)
    for number, stored in enumerate(ordered, 1):
        stored.id = number
        for each, row in stored.copies:
            each.keyframes[row["id"]] = number
    return ordered


def recorded_links(inputs: list[Input]) -> set[Link]:
    return {
        Link(each.keyframes[source], each.keyframes[target], kind)
        for each in inputs
        for source, target, kind in each.database.execute("SELECT source, target, kind FROM links")
        if source in each.keyframes and target in each.keyframes
    }


def write_keyframes(out: WritableDatabase, ordered: list[Stored], links: set[Link]) -> None:
    def heading(each: Stored) -> tuple[object, ...]:
        rest = (each.row[name] for name in ("time", "taught", "hint", "tag", "descriptor", "uid", "date"))
        return each.id, each.source.places[each.row["place"]], each.pass_number, *rest

    out.insert("keyframes", map(heading, ordered))
    copied = progress(ordered, "Copying keyframes", len(ordered))
    out.insert("keyframe_data", ((it.id, *it.source.database.execute(_DATA, it.row["id"]).fetchone()) for it in copied))
    out.insert("links", sorted(links))
