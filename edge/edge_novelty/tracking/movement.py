"""Is it moving? Where a thing would be by now had it stood still, and what the movement model reads of the gap."""

import math
from typing import NamedTuple

import numpy as np

from edge_novelty.map import boxes
from edge_novelty.map.boxes import Box, Correspondence
from edge_novelty.map.findings import Finding
from edge_novelty.thresholds import TRAIL_LOOKS
from novelty_models.arrays import log_odds


class Footprint(NamedTuple):
    """An earlier box, carried into this look by the scenery round it."""

    box: Box
    travel: float = 0.0  # how far the camera has moved since, in widths of the view
    was_cut: bool = False


class MovementFeatures(NamedTuple):
    person: float
    missing: float
    size: float
    slimness: float
    cut: float
    footprints: float
    travel: float  # with which parallax grows, and the drift of things that stand still
    overlap: float  # these are against the oldest footprint
    outwards: float
    downwards: float
    growth: float
    excess: float  # of how far it is from there over `travel`, as a log
    step: float  # against the latest


def carried(footprints: tuple[Footprint, ...], box: Box, since_last: Correspondence) -> tuple[Footprint, ...]:
    """`box` is where the thing was in the look before. Its own matches are left out, since they move with it."""
    outside = np.maximum(np.subtract(box[:2], since_last.there), since_last.there - box[2:]).max(axis=1) > 0
    scenery = since_last._replace(here=since_last.here[outside], there=since_last.there[outside])
    shift = float(np.median(np.linalg.norm(scenery.here - scenery.there, axis=1))) if outside.any() else 0.0
    return tuple(
        Footprint(now, each.travel + shift, each.was_cut)
        for each in footprints[-2 * TRAIL_LOOKS :]
        if (now := scenery.to_live(each.box))
    )


def movement_features(finding: Finding, box: Box, footprints: tuple[Footprint, ...]) -> MovementFeatures:
    oldest, latest = (footprints[0], footprints[-1]) if footprints else (Footprint(box),) * 2
    then, unit = oldest.box, (boxes.size(box) + boxes.size(oldest.box)) / 2
    outwards = (boxes.centre(box)[0] - boxes.centre(then)[0]) * math.copysign(1, boxes.centre(then)[0] - 0.5)
    return MovementFeatures(
        person=float(log_odds(finding.share_of("person"))),
        missing=finding.change == "missing",
        size=math.log(boxes.size(box)),
        slimness=math.log((box[3] - box[1]) / (box[2] - box[0])),
        cut=oldest.was_cut or boxes.clearance(box) <= 0,
        footprints=len(footprints),
        travel=math.sqrt(oldest.travel),
        overlap=max(boxes.share_inside(box, then), boxes.share_inside(then, box)),
        outwards=math.asinh(2 * outwards / unit),
        downwards=math.asinh(2 * (box[3] - then[3]) / unit),
        growth=math.log((box[3] - box[1]) / (then[3] - then[1])),
        excess=math.log((math.dist(boxes.centre(box), boxes.centre(then)) + 0.02) / (oldest.travel + 0.02)),
        step=math.sqrt(math.dist(boxes.centre(box), boxes.centre(latest.box)) / unit),
    )
