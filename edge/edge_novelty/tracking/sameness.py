"""Did two robots, or two memories, find the same thing? There is no look to go by, only what each has recorded."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from itertools import product
from statistics import median
from typing import Generic, NamedTuple, TypeVar

from edge_novelty.map import boxes
from edge_novelty.map.boxes import Box
from edge_novelty.map.findings import EXCUSED, Finding, Ray
from edge_novelty.thresholds import ACCEPTED_LIKENESS, SIGHT_M
from edge_novelty.tracking.triangulation import disagreement
from novelty_models.arrays import Floats

Key = TypeVar("Key", bound=Hashable)

_LIKENESS = 0.5  # one thing in another light, or from another side, is seldom less alike
_GLIMPSE_LIKENESS = 0.3  # but a first, far glimpse of its other side may be; the rays must then meet closely
_CLOSELY = 3.0  # by so many times
_SIGMAS = 4.0  # rays through one thing miss it by a few at most, and those through its neighbour by dozens
_HEIGHT_RATIO = 4.0  # rays also cross by chance, but then they disagree on the thing's size
_SLACK_M = 0.3  # how far a position is commonly off
_FARTHEST_M = 2.0  # positions farther apart are of two things, however their rays line up
_OVERLAP = 0.5  # of the smaller box, in a keyframe that both have


class Trace(NamedTuple):
    """What a finding can be known by."""

    change: str
    appearance: Floats
    tag: str
    position: tuple[float, ...] | None
    rays: tuple[Ray, ...]
    anchors: Mapping[str, Box]  # by a name of the keyframe that both sides know

    @classmethod
    def of(cls, finding: Finding, anchors: Mapping[str, Box]) -> "Trace":
        return cls(finding.change, finding.appearance, finding.tag, finding.position, finding.rays, anchors)


def _by_anchors(one: Trace, other: Trace) -> float:
    pairs = ((one.anchors[at], other.anchors[at]) for at in one.anchors.keys() & other.anchors.keys())
    overlaps = sorted(max(boxes.share_inside(*pair), boxes.share_inside(*pair[::-1])) for pair in pairs)
    return (1 - overlaps[len(overlaps) // 2]) / (1 - _OVERLAP) if overlaps else math.inf


def _half_width_m(rays: tuple[Ray, ...], position: tuple[float, ...]) -> float:
    return median(each.half_width * math.dist(each.origin, position) for each in rays)


def _by_rays(one: Trace, other: Trace) -> float:
    sigmas, _, heights = disagreement(one.rays, other.rays)
    return max(sigmas / _SIGMAS, heights / math.log(_HEIGHT_RATIO))


def _by_place(one: Trace, other: Trace) -> float:
    if not (one.rays and other.rays):
        return _by_anchors(one, other)  # only then, as a thing's box may cover another's behind it
    if not (one.position and other.position):
        return _by_rays(one, other)
    if (apart_m := math.dist(one.position, other.position)) > _FARTHEST_M:
        return math.inf
    # Each may have outlined another part, or another side, of a large thing.
    reach_m = _SLACK_M + max(_half_width_m(one.rays, one.position), _half_width_m(other.rays, other.position))
    return min(_by_rays(one, other), apart_m / reach_m)


def are_apart(one: Trace, other: Trace) -> bool:
    """Beyond doubt. It leaves room for estimates to wander, so that what `difference` has joined is seldom parted."""
    if not (one.position and other.position):
        return False
    rays_miss = bool(one.rays and other.rays) and min(_by_rays(one, other), _by_place(one, other)) > 2
    return rays_miss or math.dist(one.position, other.position) > 1.5 * _FARTHEST_M


def difference(one: Trace, other: Trace, states: Collection[str]) -> float:
    """Below 1 they are the same. What either's state excuses must be more alike, and an ignored spot need not be."""
    is_comparable = one.change == other.change and (one.tag, len(one.appearance)) == (other.tag, len(other.appearance))
    likeness = one.appearance @ other.appearance if is_comparable else -1
    is_excused = any(state in EXCUSED for state in states)
    if likeness >= (ACCEPTED_LIKENESS if is_excused else _LIKENESS):
        return _by_place(one, other)
    # Rays that fix no position lead through many things, so `other`, which was known first, must have one.
    may_be_glimpse = likeness >= _GLIMPSE_LIKENESS and one.rays and other.rays and other.position and not is_excused
    return _CLOSELY * _by_place(one, other) if may_be_glimpse or "ignored" in states else math.inf


class Traces(Generic[Key]):
    """Finds the traces that may be of the same thing, in a time that does not grow with the site."""

    def __init__(self) -> None:
        self._traces: dict[Key, Trace] = {}
        self._buckets: dict[Hashable, set[Key]] = defaultdict(set)

    @staticmethod
    def _buckets_of(trace: Trace, reach: int) -> Iterator[Hashable]:
        yield from trace.anchors
        if point := trace.position or (trace.rays[-1].origin if trace.rays else None):
            x, y = (math.floor(each / SIGHT_M) for each in point[:2])
            yield from product(range(x - reach, x + reach + 1), range(y - reach, y + reach + 1))

    def put(self, key: Key, trace: Trace | None) -> None:
        """None takes it out."""
        if old := self._traces.pop(key, None):
            for bucket in self._buckets_of(old, 0):
                self._buckets[bucket].discard(key)
                if not self._buckets[bucket]:
                    del self._buckets[bucket]
        if trace:
            self._traces[key] = trace
            for bucket in self._buckets_of(trace, 0):
                self._buckets[bucket].add(key)

    def near(self, trace: Trace) -> dict[Key, Trace]:
        return {key: self._traces[key] for each in self._buckets_of(trace, 1) for key in self._buckets.get(each, ())}
