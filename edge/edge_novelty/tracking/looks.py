"""All that the tracker needs of one judged look. It holds no picture, so laps can be stored and replayed."""

from dataclasses import dataclass
from typing import NamedTuple

from edge_novelty.map.boxes import Correspondence
from edge_novelty.map.cameras import Camera, Pose
from edge_novelty.map.surroundings import Surroundings
from edge_novelty.tracking.detections import Detection
from novelty_models.arrays import Floats, Ints
from novelty_models.engine import Change


class Moment(NamedTuple):
    time_s: float  # by the frame's own clock
    date: float  # Unix seconds
    weight: float  # of this look's evidence: under 1 if it mostly repeats the last
    is_lone: bool = False  # no second look at these things can be expected


@dataclass(frozen=True, eq=False)
class Look:
    moment: Moment
    place: int
    around: Surroundings
    since_last: Correspondence | None  # with the look before, if they share anything
    detections: list[Detection]
    probability: dict[Change, Floats]  # in cells
    witnesses: Ints  # how many references show each cell
    tokens: Floats  # (rows, columns, length), unit length
    reference_tokens: Floats  # the same of the best reference, brought into this view
    camera: Camera | None = None
    reference_pose: Pose | None = None  # of the best reference
