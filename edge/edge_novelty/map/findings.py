"""A finding: one thing in the world, with where it has shown and a belief that it is still so."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from edge_novelty.map.boxes import Box
from novelty_models.arrays import Floats
from novelty_models.engine import Change
from novelty_models.kinds import KINDS, Kind

State = Literal["candidate", "open", "gone", "passed", "accepted", "false_alarm", "ignored"]
STANDING: tuple[State, ...] = ("open", "accepted", "false_alarm", "ignored")  # these bear on later looks
EXCUSED: tuple[State, ...] = ("accepted", "false_alarm")
DECIDED: tuple[State, ...] = ("accepted", "false_alarm", "ignored")


class Anchor(NamedTuple):
    """Where a finding lies in a keyframe."""

    box: Box
    confidence: float  # with which it was detected from there; 0 if the keyframe was only a further reference


class Ray(NamedTuple):
    """One observation from a known camera, in the map frame."""

    origin: list[float]
    direction: list[float]
    half_width: float  # as angles
    half_height: float
    cut: bool  # by the edge of the view, so that the centre is unsure


@dataclass(frozen=True, eq=False)
class Finding:
    id: str
    change: Change
    state: State
    place: int
    first_time: float = 0.0  # by the frames' own clock
    last_time: float = 0.0
    first_seen: float | None = None  # Unix seconds; unknown for what an undated pass of format 1 saw
    last_seen: float | None = None
    belief: float = 0.0  # log odds
    confidence: float = 0.0  # of its latest detection
    kind: Kind = "object"
    kind_shares: tuple[float, ...] = ()  # how probable each of KINDS is
    moving: bool = False
    moved_with: str | None = None  # the finding at the other end, if the thing was moved
    anchors: dict[int, Anchor] = field(default_factory=dict)  # by keyframe
    appearance: Floats = field(default_factory=lambda: np.zeros(0, np.float32))  # its mean token
    tag: str = ""  # of the tokens that `appearance` is made of
    appearance_weight: float = 0.0  # how much has gone into it
    colour: tuple[float, ...] = ()  # mean Lab
    rays: tuple[Ray, ...] = ()
    position: tuple[float, ...] | None = None
    position_sigma_m: float | None = None
    # Once it is accepted, new keyframes show it as normal, in place of older ones that show its spot without it.
    shown_in: dict[int, Box] = field(default_factory=dict)
    outdated_in: dict[int, Box] = field(default_factory=dict)
    same_as: tuple[str, ...] = ()  # the uids that other robots and memories have for this thing
    raised_by: str | None = None  # the robot that reported it first, if that was another
    decided_at: float | None = None  # when it was last decided on, or that was undone. Of several, the latest holds
    decided_by: str | None = None  # who did so, if it was not done here

    def share_of(self, kind: Kind) -> float:
        return self.kind_shares[KINDS.index(kind)] if self.kind_shares else float(kind == self.kind)

    @property
    def hides(self) -> dict[int, Box]:
        """The parts of keyframes that must not serve as a reference. Undoing an `accept` swaps them."""
        return self.outdated_in if self.state == "accepted" else self.shown_in
