"""Turns sightings into findings that keep one id across frames, laps and restarts."""

from dataclasses import dataclass, field

import numpy as np

from edge_novelty.memory.findings import Anchor, Box, Finding
from edge_novelty.memory.store import Memory
from edge_novelty.pipeline.glances import Glance
from edge_novelty.pipeline.places import REFERENCES
from edge_novelty.pipeline.search import Match
from edge_novelty.pipeline.sightings import WITNESSES_NEEDED, Sighting, box_of, brought, carried
from novelty_models.arrays import Mask, grown, log_odds, unit_rows
from novelty_models.engine import Comparison, Engine
from novelty_models.geometry.registration import Registration

_MOST_ANCHORS, _MOST_CANDIDATES, _LOOKS_CARRIED = 24, 60, 3
_ALIKE = 0.55  # in training composites, about 95% of pairs of one thing are above this, and of two things below
_CONFIRM_STILL_S, _CONFIRM_MOVING_S, _GONE_AFTER_S = 0.25, 0.45, 0.4
_LONG_STEP_S = 5.0
_LOOKS_AT_THE_SIDE, _SIDE_SHARE, _ANOTHER_PATH_SHIFT = 4, 0.15, 0.03
_SURE_ONCE = 1.36  # in units of what the engine needs of a sighting that a second view confirms


@dataclass(frozen=True)
class Scene:
    """What one judged look gives the tracker."""

    glance: Glance
    nearby: list[Match]
    comparison: Comparison
    sightings: list[Sighting]
    since_last: Registration | None  # to the look before
    moved: bool


@dataclass
class _Trail:
    """What this pass has seen of a finding."""

    first_s: float
    box: Box | None = None  # in the latest look
    unseen_looks: int = 0
    sureness: list[float] = field(default_factory=list)
    missed_s: list[float] = field(default_factory=list)
    reported: Box | None = None
    clarity: float = 0.0


@dataclass
class Changes:
    """`seen` holds the open findings in view; `told` those of them whose message is due."""

    seen: dict[Finding, Sighting] = field(default_factory=dict)
    told: dict[Finding, str] = field(default_factory=dict)
    plainest: list[Finding] = field(default_factory=list)
    gone: list[Finding] = field(default_factory=list)
    accepted: dict[Finding, Sighting] = field(default_factory=dict)
    candidates: int = 0


def _overlap(one: Box, other: Box) -> tuple[float, float]:
    """The intersection, over the smaller box and over the union."""
    shared = np.prod(np.maximum(np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]), 0))
    areas = [(box[2] - box[0]) * (box[3] - box[1]) + 1e-9 for box in (one, other)]
    return float(shared / min(areas)), float(shared / (sum(areas) - shared))


def _distance(one: Box, other: Box) -> float:
    """Between centres, in units of what parallax or walking moves a thing of this size."""
    apart = np.hypot(one[0] + one[2] - other[0] - other[2], one[1] + one[3] - other[1] - other[3]) / 2
    size = np.mean([np.sqrt((box[2] - box[0]) * (box[3] - box[1])) for box in (one, other)])
    return float(apart / (size + 0.08))


def _may_have_swept_in(sighting: Sighting, best: Registration) -> bool:
    """A near thing cut by the side of the view may lie just outside a reference taken a step away."""
    if best.shift < _ANOTHER_PATH_SHIFT:
        return False
    left, _, right, _ = carried(sighting.mask, best)
    reach = max(_SIDE_SHARE, right - left)  # the nearer, the larger it looks and the farther a step moves it
    return (sighting.box[0] == 0 and left < reach) or (sighting.box[2] == 1 and right > 1 - reach)


class Tracker:
    def __init__(self, memory: Memory, threshold: float, engine: Engine) -> None:
        self._memory, self._threshold, self._tag = memory, threshold, engine.tag
        self._sure_log_odds = engine.sure_log_odds
        self._candidates: list[Finding] = []
        self._trails: dict[Finding, _Trail] = {}
        self._blind = False

    @property
    def question_open(self) -> bool:
        """Whether another look at the same picture could settle something."""
        young = any(len(self._trails[each].sureness) < 4 for each in self._candidates)
        return young or any(0 < len(trail.missed_s) < 8 and trail.unseen_looks < 8 for trail in self._trails.values())

    @property
    def following(self) -> bool:
        """Whether anything is being carried from one look to the next."""
        return any(trail.box for trail in self._trails.values())

    def _anchored(self, nearby: list[Match], *states: str) -> dict[Finding, list[tuple[Anchor, Match]]]:
        by_id = {match.stored.id: match for match in nearby}
        return {
            finding: [(finding.anchors[view_id], by_id[view_id]) for view_id in by_id if view_id in finding.anchors]
            for finding in (*self._memory.findings, *self._candidates)
            if finding.state in states and not by_id.keys().isdisjoint(finding.anchors)
        }

    def areas(self, nearby: list[Match], *states: str) -> Mask:
        """Where the findings in these states lie in the query."""
        areas = np.zeros(nearby[0].registration.query.shape, bool)
        for anchors in self._anchored(nearby, *states).values():
            for anchor, match in anchors[:2]:
                areas |= brought(anchor.box, match.registration)
        return grown(areas, 3) if areas.any() else areas

    def start_afresh(self) -> None:
        self._candidates.clear()
        self._trails.clear()

    def lose_sight(self) -> None:
        """After a look that judged nothing. One such look does not break a trail."""
        if self._blind:
            self.start_afresh()
        self._blind = True

    def update(self, scene: Scene) -> Changes:
        self._blind = False
        standing = {*self._memory.findings, *self._candidates}
        self._trails = {each: trail for each, trail in self._trails.items() if each in standing}
        anchored = self._anchored(scene.nearby, "candidate", "open", "accepted")
        assigned, strangers = self._assign(scene, self._expected_boxes(scene, anchored))
        time_s, changes = scene.glance.frame["time"], Changes()
        for sighting in strangers[: _MOST_CANDIDATES - len(self._candidates)]:
            self._candidates.append(Finding(sighting.change, scene.nearby[0].place, time_s, time_s))
            assigned[self._candidates[-1]] = sighting
        for finding, sighting in sorted(assigned.items(), key=lambda pair: pair[0].state == "candidate"):
            self._see(finding, sighting, scene, changes)
        for finding in dict.fromkeys([*self._trails, *anchored]):
            if finding not in assigned:
                self._overlook(finding, anchored.get(finding, []), scene, changes)
        changes.candidates = sum(finding.state == "candidate" for finding in assigned)
        for finding in changes.told:
            self._trails[finding].reported = changes.seen[finding].box
        return changes

    def _expected_boxes(
        self, scene: Scene, anchored: dict[Finding, list[tuple[Anchor, Match]]]
    ) -> dict[Finding, list[Box]]:
        expected: dict[Finding, list[Box]] = {}
        for finding, trail in self._trails.items():
            if trail.box and scene.since_last and trail.unseen_looks < _LOOKS_CARRIED:
                # Where it was in the picture counts too: a thing straight ahead stays as all else streams by.
                cells = brought(trail.box, scene.since_last)
                expected[finding] = [trail.box, box_of(cells)] if cells.any() else [trail.box]
                trail.box = expected[finding][-1]
        for finding, anchors in anchored.items():
            areas = (brought(anchor.box, match.registration) for anchor, match in anchors[:3])
            expected.setdefault(finding, []).extend(box_of(cells) for cells in areas if cells.any())
        return {finding: boxes for finding, boxes in expected.items() if boxes}

    def _affinity(self, finding: Finding, boxes: list[Box], sighting: Sighting, scene: Scene) -> float:
        """Positive if they may be the same thing. The more alike they look, the farther apart they may be."""
        if finding.change != sighting.change:
            return -1.0
        alike = float(np.dot(finding.appearance, sighting.appearance)) if finding.tag == self._tag else 0.7
        distance = min(_distance(box, sighting.box) for box in boxes)
        if finding.state == "accepted":
            return min(alike - _ALIKE - 0.1, 1 - distance)
        followed = finding in self._trails and self._trails[finding].box is not None
        # From one moment to the next a thing can turn or come into view; across a gap it must look itself.
        unbroken = followed and not (scene.glance.is_photo and scene.moved) and not self._trails[finding].unseen_looks
        needed = min(_ALIKE + 0.05 * distance, 0.15 + 0.4 * distance if unbroken else 1)
        return min(alike - needed, (3.0 if followed else 1.3) - distance)

    def _seniority(self, finding: Finding) -> float:
        """A candidate may be the first glimpse of an earlier lap's finding, which must then take over from it."""
        if finding.state == "candidate":
            return 0.0
        return 0.25 if finding in self._trails and self._trails[finding].sureness else 1.0

    def _assign(
        self, scene: Scene, expected: dict[Finding, list[Box]]
    ) -> tuple[dict[Finding, Sighting], list[Sighting]]:
        """Each finding takes its likeliest sighting, reported ones first, and then any piece inside its outline."""
        pairs = [
            (affinity + self._seniority(finding), finding, sighting)
            for finding, boxes in expected.items()
            for sighting in scene.sightings
            if (affinity := self._affinity(finding, boxes, sighting, scene)) > 0
        ]
        pairs.sort(key=lambda pair: -pair[0])
        assigned: dict[Finding, Sighting] = {}
        free = list(scene.sightings)
        for _, finding, sighting in pairs:
            if sighting in free and finding not in assigned:
                assigned[finding] = sighting
                free.remove(sighting)
        for _, finding, sighting in pairs:
            if sighting in free and any(
                _overlap(box, sighting.box)[0] > 0.6 for box in (*expected[finding], assigned[finding].box)
            ):
                assigned[finding] = assigned[finding].joined(sighting)
                free.remove(sighting)
        return assigned, [sighting for sighting in free if sighting.witnessed]

    def _see(self, finding: Finding, sighting: Sighting, scene: Scene, changes: Changes) -> None:
        trail = self._trails.setdefault(finding, _Trail(scene.glance.clock_s))
        trail.box, trail.unseen_looks, trail.missed_s = sighting.box, 0, []
        trail.sureness = [
            *trail.sureness[-7:],
            float(log_odds(sighting.confidence) - log_odds(self._threshold)) / self._sure_log_odds,
        ]
        if finding.state == "accepted":
            changes.accepted[finding] = sighting
            return
        clarity = round(sighting.confidence * sighting.share**0.5, 4)
        self._remember(finding, sighting, clarity, scene)
        if finding.state == "candidate":
            if not self._confirmed(sighting, trail, scene, changes):
                return
            self._candidates.remove(finding)
            finding.id, finding.state = self._memory.new_finding_id(), "open"
            self._memory.findings.append(finding)
            changes.told[finding] = "new"
        elif trail.reported is None or _overlap(trail.reported, sighting.box)[1] < 0.7:
            changes.told[finding] = "update"
        changes.seen[finding] = sighting
        whole = min(*sighting.box[:2], 1 - max(sighting.box[2:])) > 0.02
        if (worth := clarity if whole else clarity / 3) > 1.2 * trail.clarity:
            trail.clarity = worth
            changes.plainest.append(finding)

    def _remember(self, finding: Finding, sighting: Sighting, clarity: float, scene: Scene) -> None:
        finding.place, finding.last_time = scene.nearby[0].place, scene.glance.frame["time"]
        finding.confidence = round(sighting.confidence, 3)
        before = finding.appearance if finding.tag == self._tag else 0
        finding.describe(unit_rows(sighting.appearance + before), self._tag)
        for match in scene.nearby[:REFERENCES]:
            same_place = match.place == finding.place
            if same_place or not finding.anchors.get(match.stored.id, Anchor(sighting.box, 0)).clarity:
                finding.anchors.pop(match.stored.id, None)
                finding.anchors[match.stored.id] = Anchor(
                    carried(sighting.mask, match.registration), clarity * same_place
                )
        finding.anchors = dict(list(finding.anchors.items())[-_MOST_ANCHORS:])

    def _confirmed(self, sighting: Sighting, trail: _Trail, scene: Scene, changes: Changes) -> bool:
        sureness = sorted(trail.sureness, reverse=True)
        if len(sureness) < _LOOKS_AT_THE_SIDE and _may_have_swept_in(sighting, scene.nearby[0].registration):
            return False
        if scene.glance.is_photo:
            # A photo that shares nothing with the one before may share nothing with the next.
            alone = scene.since_last is None or not scene.moved or scene.glance.step_s >= _LONG_STEP_S
            # Where one thing stands in for another, either vouches for the spot.
            alone |= any(
                each.change != sighting.change and _distance(each.box, sighting.box) < 1
                for each in changes.seen.values()
            )
            return (alone and sureness[0] >= _SURE_ONCE) or (len(sureness) > 1 and sum(sureness[:2]) >= 2)
        waited = scene.glance.clock_s - trail.first_s >= (_CONFIRM_MOVING_S if scene.moved else _CONFIRM_STILL_S)
        return waited and len(sureness) > 1 and sum(sureness[:2]) >= 2

    def _overlook(self, finding: Finding, anchors: list[tuple[Anchor, Match]], scene: Scene, changes: Changes) -> None:
        trail = self._trails.setdefault(finding, _Trail(scene.glance.clock_s))
        trail.unseen_looks += 1
        if trail.unseen_looks >= _LOOKS_CARRIED:
            trail.box = trail.reported = None
        if finding.state == "candidate" and trail.unseen_looks >= 2:
            self._candidates.remove(finding)
        elif finding.state == "open" and self._seen_to_be_absent(finding, anchors, scene):
            trail.missed_s.append(scene.glance.clock_s)
            viewpoints = sum(anchor.clarity > 0 for anchor in finding.anchors.values())
            patient = len(trail.missed_s) >= 2 and trail.missed_s[-1] - trail.missed_s[0] >= _GONE_AFTER_S
            if patient or (scene.glance.is_photo and viewpoints == 1):
                finding.state = "gone"
                self._memory.findings.remove(finding)
                changes.gone.append(finding)
        if finding.state == "gone" or (finding not in self._candidates and trail.box is None and not anchors):
            del self._trails[finding]

    def _seen_to_be_absent(self, finding: Finding, anchors: list[tuple[Anchor, Match]], scene: Scene) -> bool:
        """Only from a place where it showed plainly, and only if the spot is in view, observed and not covered."""
        plain = 0.6 * max(anchor.clarity for anchor in finding.anchors.values())
        for anchor, match in anchors:
            if match.place == scene.nearby[0].place and anchor.clarity >= plain:
                cells = brought(anchor.box, match.registration)
                left, top, right, bottom = np.clip(anchor.box, 0, 1)
                if cells.mean() <= 0.5 * (right - left) * (bottom - top):
                    return False
                observed = scene.comparison.witnesses[cells] >= WITNESSES_NEEDED[finding.change]
                suspect = (scene.comparison.appeared + scene.comparison.missing)[cells] > 0.5 * self._threshold
                return bool(observed.mean() > 0.7 and suspect.mean() < 0.05)
        return False
