"""What a robot keeps on the broker. Whoever may write there may write anything, so every field has bounds."""

import math
from typing import Annotated, Literal, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from edge_novelty.choices import Mode
from edge_novelty.errors import NoveltyError
from edge_novelty.map import boxes
from edge_novelty.map.boxes import Box
from edge_novelty.map.findings import Ray
from edge_novelty.map.hints import hint_of
from edge_novelty.settings import explain
from edge_novelty.tracking.sameness import Trace
from novelty_models.engine import Change
from novelty_models.kinds import Kind

FINDINGS, DECISIONS, HEALTH, ROUTE = "findings", "decisions", "health", "route"
MOST_ANCHORS, MOST_LINKS, MOST_RAYS, MOST_PATHS, MOST_TEXT = 96, 200, 24, 500, 400
_LARGEST_BYTES = 2**16


def _unit(vector: tuple[float, ...]) -> tuple[float, ...]:
    if abs(math.hypot(*vector) - 1) > 0.05:
        raise ValueError("its length must be 1")
    return vector


def _with_rotation(pose: tuple[float, ...]) -> tuple[float, ...]:
    if not hint_of({"camera_pose": list(pose)}).quaternion:
        raise ValueError("it is no pose")
    return pose


def _with_area(box: Box) -> Box:
    if boxes.area(box) < 1e-9:
        raise ValueError("it has no area")
    return box


Number = Annotated[float, Field(gt=-1e13, lt=1e13)]
Angle = Annotated[float, Field(ge=0, le=math.pi)]
Point = tuple[Number, Number, Number]
Text = Annotated[str, Field(max_length=MOST_TEXT)]
Uid = Annotated[str, Field(pattern=r"^[0-9a-f]{1,32}$")]
Verdict = Literal["open", "accepted", "false_alarm", "ignored"]


class Record(BaseModel):
    """Fields that a later release adds are passed over."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Report(Record):
    """One robot's finding. Its `state` is that robot's own, and binds no other unless it is `gone`."""

    uid: Uid
    id: Text
    state: Verdict | Literal["gone"]
    change: Change
    kind: Kind = "object"
    same_as: Annotated[tuple[Uid, ...], Field(max_length=MOST_LINKS)] = ()
    raised_by: Text | None = None
    place: Annotated[str, Field(pattern=r"^p[0-9]{1,20}$")]
    place_name: Text | None = None
    first_seen: Number | None = None
    last_seen: Number | None = None
    position: Point | None = None
    position_sigma_m: Number | None = None
    tag: Text = ""
    appearance: Annotated[tuple[Annotated[float, Field(ge=-1, le=1)], ...], Field(max_length=4096)] = ()
    rays: Annotated[
        tuple[tuple[Point, Annotated[Point, AfterValidator(_unit)], Angle, Angle, bool], ...],
        Field(max_length=MOST_RAYS),
    ] = ()
    anchors: Annotated[
        dict[Uid, Annotated[tuple[Number, Number, Number, Number], AfterValidator(_with_area)]],
        Field(max_length=MOST_ANCHORS),
    ] = {}

    def trace(self) -> Trace:
        rays = tuple(Ray(list(origin), list(way), width, height, cut) for origin, way, width, height, cut in self.rays)
        return Trace(self.change, np.array(self.appearance, np.float32), self.tag, self.position, rays, self.anchors)


class Ruling(Record):
    """A decision about a finding, and so about its thing. `open` takes an earlier one back."""

    uid: Uid
    state: Verdict
    date: Annotated[float, Field(ge=0, lt=1e11)]


class Availability(Record):
    online: bool


class Source(Record):
    state: Text
    silent_s: Number | None = None
    problem: str | None = None


class Health(Record):
    """The part of `status` that tells whether a robot is doing its job."""

    time: Number
    source: Source
    mode: Mode
    paused: bool
    degraded: str | None
    camera_fault: Text | None
    reason: Text | None
    unjudged_s: Number
    open_findings: Annotated[int, Field(ge=0, lt=10**9)]
    place: Text | None
    camera_pose: Annotated[tuple[float, ...], AfterValidator(_with_rotation)] | None
    fleet: str | None = None


class Route(Record):
    paths: Annotated[list[Annotated[list[tuple[Number, Number]], Field(min_length=1)]], Field(max_length=MOST_PATHS)]


Parsed = TypeVar("Parsed", bound=Record)


def parse(model: type[Parsed], payload: bytes) -> Parsed:
    if len(payload) > _LARGEST_BYTES:
        raise NoveltyError(f"it is over {_LARGEST_BYTES} bytes.")
    try:
        return model.model_validate_json(payload)
    except ValidationError as error:
        raise NoveltyError(explain(error, model).removeprefix(": ")[:MOST_TEXT]) from None
