"""Turns detections into findings. One sum of evidence opens each finding, and closes it.

A detection first continues what the last looks saw, or begins a candidate. A candidate is then either recognised as
a finding that is already on the map, or reported as a new one once the evidence is enough.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from edge_novelty.judges import Judges
from edge_novelty.map.boxes import Box, clearance
from edge_novelty.map.findings import EXCUSED, Finding
from edge_novelty.map.site import Map
from edge_novelty.thresholds import (
    ACCEPTED_LIKENESS,
    CLOSE_BELOW,
    HEAD_DOUBT,
    IDLE_MISS,
    LARGEST_HOLE,
    OPEN_ABOVE,
    PATIENCE,
    RETURNING_BELIEF,
    SIGHT_M,
    SURE_MATCH,
    TRAIL_LOOKS,
    TREND_RATE,
)
from edge_novelty.tracking.absence import absence_features
from edge_novelty.tracking.association import PairFeatures, assign, pair_features
from edge_novelty.tracking.detections import Detection
from edge_novelty.tracking.expectations import Expectation, Trail, expect
from edge_novelty.tracking.looks import Look
from edge_novelty.tracking.movement import Footprint, MovementFeatures, movement_features
from edge_novelty.tracking.moves import other_end
from edge_novelty.tracking.observing import merged, observed
from novelty_models.arrays import Floats, sigmoid
from novelty_models.kinds import KINDS, Kind

_MOST_CANDIDATES = 60  # bounds a look's work


class Pair(NamedTuple):
    finding: Finding
    detection: Detection
    features: PairFeatures


@dataclass
class Changes:
    """What one look does to the findings, by id."""

    findings: dict[str, Finding] = field(default_factory=dict)  # those that changed, as they now are
    seen: dict[str, Detection] = field(default_factory=dict)
    opened: dict[str, str] = field(default_factory=dict)  # with the id that each had as a candidate
    gone: dict[str, Box] = field(default_factory=dict)  # with the spot that was seen to be clear
    passed: list[str] = field(default_factory=list)  # those that were moving, and have left the view
    in_doubt: bool = False  # another look at the same picture could settle something
    # What was weighed, which is what the models are fitted on.
    expectations: list[Expectation] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    movements: dict[str, MovementFeatures] = field(default_factory=dict)

    def seen_in(self, *states: str) -> dict[str, Detection]:
        return {name: each for name, each in self.seen.items() if self.findings[name].state in states}


class _Claim(NamedTuple):
    """A finding or candidate, and what this look shows of it."""

    finding: Finding
    detection: Detection
    evidence: float
    may_be_known: bool = False  # more rays could show that it has been reported already

    def joined(self, other: "_Claim") -> "_Claim":
        return _Claim(self.finding, self.detection.joined(other.detection), max(self.evidence, other.evidence))


class Tracker:
    """Follows one pass. Candidates live here until they are reported; reported findings live in the map."""

    def __init__(self, judges: Judges, tag: str, kinds: Collection[Kind] = KINDS) -> None:
        self._judges, self._tag, self._kinds = judges, tag, kinds
        self._candidates: dict[str, Finding] = {}
        self._trails: dict[str, Trail] = {}
        self._seen: set[str] = set()  # the reported findings that this pass has detected
        self._missed: set[str] = set()  # and those that it has had reason to doubt
        self._opened: set[str] = set()
        self._movers: dict[str, int] | None = None  # open and moving, with the looks since each was seen
        self._serials = count(1)

    def lose_sight(self, site: Map) -> Changes:
        """After a look that judged nothing."""
        self._trails = {name: trail._replace(missed=trail.missed + 1) for name, trail in self._trails.items()}
        return self._let_pass(site, Changes(), TRAIL_LOOKS)

    def finish(self, site: Map) -> Changes:
        """When the pass ends."""
        return self._let_pass(site, Changes(), 0)

    def _let_pass(self, site: Map, changes: Changes, after_looks: int) -> Changes:
        if self._movers is None:  # a pass that was cut short may have left some
            self._movers = {name: after_looks for name, each in site.findings.items() if each.moving}
        unseen = {name: looks + 1 for name, looks in self._movers.items()} | dict.fromkeys(changes.seen, 0)
        self._movers = {}
        for name, looks in unseen.items():
            finding = changes.findings.get(name) or site.findings.get(name)
            if finding and finding.state == "open" and finding.moving:
                if looks > after_looks:
                    changes.findings[name] = replace(finding, state="passed")
                    changes.passed.append(name)
                else:
                    self._movers[name], changes.in_doubt = looks, True
        return changes

    def drop_candidates(self) -> None:
        self._candidates, self._trails = {}, {}

    def update(self, site: Map, look: Look) -> Changes:
        changes = Changes(expectations=self._expectations(site, look))
        claims = self._continue_trails(look, changes)
        self._recognise_candidates(claims, look, changes)
        self._join_parts(claims, look, changes)
        for claim in claims.values():
            self._see(site, claim, look, changes)
        self._miss([each for each in changes.expectations if each.finding.id not in claims], look, changes)
        alive = [name for name, each in changes.findings.items() if each.state == "candidate"]
        self._candidates = {name: changes.findings[name] for name in alive[:_MOST_CANDIDATES]}
        known = {*changes.seen, *(each.finding.id for each in changes.expectations)}
        self._trails = {name: trail for name, trail in self._trails.items() if name in known}
        self._link_moves(site, changes)
        return self._let_pass(site, changes, TRAIL_LOOKS)

    def _expectations(self, site: Map, look: Look) -> list[Expectation]:
        nearby = {each.id: each for each in site.findings_in(look.around.reach)}
        nearby |= {name: site.findings[name] for name in self._trails if name in site.findings}
        if look.camera:
            here = look.camera.pose.position.tolist()
            for name, each in site.findings.items():
                if each.rays and math.dist(each.position or each.rays[-1].origin, here) < SIGHT_M:
                    nearby[name] = each
        standing = [each for each in nearby.values() if each.state != "ignored"]
        expected = [expect(each, self._trails.get(each.id), look) for each in (*standing, *self._candidates.values())]
        return [each for each in expected if each.is_possible]

    def _odds(self, pairs: dict[tuple[int, int], Pair], shape: tuple[int, int], changes: Changes) -> Floats:
        odds = np.full(shape, -np.inf)
        answers = self._judges.association([pair.features for pair in pairs.values()])
        for (at, pair), log_odds in zip(pairs.items(), answers, strict=True):
            if pair.finding.state not in EXCUSED or pair.features.likeness >= ACCEPTED_LIKENESS:
                odds[at] = log_odds
        changes.pairs += pairs.values()
        return odds

    def _continue_trails(self, look: Look, changes: Changes) -> dict[str, _Claim]:
        """Every detection ends up in one claim: of what is being followed, or of a new candidate."""
        followed = [each for each in changes.expectations if each.followed or each.finding.state == "candidate"]
        pairs = {
            (row, column): Pair(each.finding, detection, pair_features(each, detection))
            for row, each in enumerate(followed)
            for column, detection in enumerate(look.detections)
            if each.finding.change == detection.change
        }
        odds = self._odds(pairs, (len(followed), len(look.detections)), changes)
        rows = {column: row for row, column in assign(odds).items()}
        # The judge knows parallax, from rendered laps. The head knows real pictures. Each has half a say.
        features, claims = [each.features for each in look.detections], dict[str, _Claim]()
        evidence = (self._judges.detection(features) + [each.sureness - HEAD_DOUBT for each in features]) / 2
        for column, detection in enumerate(look.detections):
            finding = followed[rows[column]].finding if column in rows else self._candidate(detection, look)
            claims[finding.id] = _Claim(finding, detection, float(evidence[column]))
        return claims

    def _recognise_candidates(self, claims: dict[str, _Claim], look: Look, changes: Changes) -> None:
        """Hands a candidate's claim over to the finding that it is, or is a part of."""
        reported = [each for each in changes.expectations if each.finding.state != "candidate"]
        candidates = [claim for claim in claims.values() if claim.finding.state == "candidate"]
        for claim in sorted(candidates, key=lambda claim: -claim.detection.share):
            pooled = self._after(claim, look)
            pairs = {
                (0, at): Pair(
                    each.finding,
                    claim.detection,
                    pair_features(each, claim.detection, pooled, each.finding.id in claims),
                )
                for at, each in enumerate(reported)
                if each.finding.change == pooled.change
            }
            (odds,) = self._odds(pairs, (1, len(reported)), changes)
            if odds.max(initial=-np.inf) > (0 if self._is_due(pooled, look) else SURE_MATCH):
                finding = reported[int(odds.argmax())].finding
                del claims[pooled.id]
                self._candidates.pop(pooled.id, None)
                held = claims[finding.id].joined(claim) if finding.id in claims else claim._replace(finding=finding)
                claims[finding.id] = held._replace(finding=merged(held.finding, claim.finding))
            elif pooled.rays and not look.moment.is_lone:
                doubt = min(PATIENCE * sigmoid(odds).sum(), 1)
                claims[pooled.id] = claim._replace(may_be_known=pooled.appearance_weight < doubt)

    def _join_parts(self, claims: dict[str, _Claim], look: Look, changes: Changes) -> None:
        """Parts of one new thing would otherwise be reported together, as several."""
        candidates = {name: claim for name, claim in claims.items() if claim.finding.state == "candidate"}
        if len(candidates) < 2:
            return
        pooled = {name: self._after(claim, look) for name, claim in candidates.items()}
        due = sorted(
            (name for name in pooled if self._is_due(pooled[name], look)),
            key=lambda name: -claims[name].detection.share,
        )
        for at, name in enumerate(due):
            part, pairs = claims[name].detection, {}
            for row, whole in enumerate(due[:at]):
                if whole in claims and pooled[whole].change == part.change:
                    box = claims[whole].detection.box
                    as_seen = Expectation(pooled[whole], Trail(claims[whole].detection, box), box, [box], 0, None, True)
                    pairs[row, 0] = Pair(
                        pooled[whole], part, pair_features(as_seen, part, pooled[name], also_seen=True)
                    )
            odds = self._odds(pairs, (at, 1), changes)
            if odds.max(initial=0) > 0:
                whole = due[int(odds.argmax())]
                claims[whole] = claims[whole].joined(claims.pop(name))
                self._candidates.pop(name, None)

    def _candidate(self, detection: Detection, look: Look) -> Finding:
        name, (time_s, date, *_) = f"c{next(self._serials)}", look.moment
        return Finding(name, detection.change, "candidate", look.place, first_time=time_s, first_seen=date)

    def _with_evidence(self, finding: Finding, evidence: float, look: Look) -> Finding:
        # What was surely there may be taken at any moment, and more likely between passes, so belief is capped.
        belief = min(finding.belief, OPEN_ABOVE if finding.id in self._seen else RETURNING_BELIEF)
        belief = finding.belief if finding.state == "candidate" else belief
        return replace(finding, belief=round(belief + look.moment.weight * evidence, 3))

    def _after(self, claim: _Claim, look: Look) -> Finding:
        # A poor detection of a reported thing is still no sign that it has gone.
        evidence = claim.evidence if claim.finding.state == "candidate" else max(claim.evidence, 0)
        return self._with_evidence(observed(claim.finding, claim.detection, look, self._tag), evidence, look)

    def _is_due(self, candidate: Finding, look: Look) -> bool:
        """It takes two looks. A lone photo has no second to wait for, and needs only its own half of the evidence."""
        if look.moment.is_lone:
            return candidate.belief > OPEN_ABOVE / 2
        return candidate.belief > OPEN_ABOVE and candidate.id in self._trails

    def _is_reportable(self, finding: Finding) -> bool:
        """Whoever passed by when the place was taught is not missing from it."""
        was_passing = finding.change == "missing" and (finding.kind == "person" or finding.moving)
        return finding.kind in self._kinds and not was_passing

    def _with_movement(self, finding: Finding, detection: Detection, changes: Changes) -> tuple[Finding, Trail]:
        """What has stood since an earlier pass is not taken to move, or a passer-by could carry its id away."""
        box, before = detection.box, self._trails.get(finding.id)
        if finding.state != "candidate" and finding.id not in self._opened:
            return finding, Trail(detection, box)
        footprints = next((each.footprints for each in changes.expectations if each.finding.id == finding.id), ())
        features = changes.movements[finding.id] = movement_features(finding, box, footprints)
        (now,) = self._judges.movement([features]).tolist()
        # One sight shows no movement, nor does what hides the scenery. Neither may close an obstacle.
        if finding.kind != "person" and not (footprints and detection.share <= LARGEST_HOLE):
            now = -abs(now)
        movement = before.movement + TREND_RATE * (now - before.movement) if before else now
        footprints = *footprints, Footprint(box, was_cut=clearance(box) <= 0)
        # A last glimpse, cut by the side of the view, can make a thing that stood all along seem to move.
        is_sustained = finding.kind == "person" or (before is not None and before.movement > 0)
        return replace(finding, moving=movement > 0 and is_sustained), Trail(detection, box, 0, footprints, movement)

    def _see(self, site: Map, claim: _Claim, look: Look, changes: Changes) -> None:
        finding, trail = self._with_movement(self._after(claim, look), claim.detection, changes)
        is_due = finding.state == "candidate" and self._is_due(finding, look) and not claim.may_be_known
        if is_due and self._is_reportable(finding):
            name = f"f{site.last_finding + len(changes.opened) + 1}"
            self._opened.add(name)
            changes.opened[name] = finding.id
            place = site.place_near(finding.position) if finding.position else None
            finding = replace(finding, id=name, state="open", place=place or look.place)
        if finding.state == "candidate":
            finding = replace(finding, belief=min(max(finding.belief, CLOSE_BELOW), 2 * OPEN_ABOVE))
            changes.in_doubt |= claim.evidence > 0 and self._is_reportable(finding)
        else:
            self._seen.add(finding.id)
        changes.findings[finding.id], changes.seen[finding.id] = finding, claim.detection
        self._trails[finding.id] = trail

    def _link_moves(self, site: Map, changes: Changes) -> None:
        """Both ends of a move are first seen on one pass."""
        for name in sorted(changes.seen.keys() & self._opened):
            if (finding := changes.findings[name]).state == "open" and not (finding.moved_with or finding.moving):
                others = (changes.findings.get(each) or site.findings.get(each) for each in sorted(self._opened))
                if other := other_end(finding, filter(None, others)):
                    changes.findings[name] = replace(finding, moved_with=other.id)
                    changes.findings[other.id] = replace(other, moved_with=name)

    def _miss(self, missed: list[Expectation], look: Look, changes: Changes) -> None:
        missed = [each for each in missed if each.finding.state != "candidate" or each.finding.id in self._candidates]
        features = [absence_features(each, look) if each.finding.state not in EXCUSED else None for each in missed]
        answers = iter(self._judges.absence([each for each in features if each]).tolist())
        for expectation, could_show in zip(missed, features, strict=True):
            evidence, trail = min(next(answers) + IDLE_MISS, 0.0) if could_show else 0.0, expectation.trail
            finding = self._with_evidence(expectation.finding, evidence, look)
            if trail:
                self._trails[finding.id] = trail._replace(
                    box=expectation.followed, missed=trail.missed + 1, footprints=expectation.footprints
                )
            if finding.state == "candidate":
                if finding.belief > 0 or (trail and trail.missed < TRAIL_LOOKS):
                    changes.findings[finding.id] = finding
            elif evidence and expectation.box and not finding.moving:
                # As with opening, only a lone photo may settle it at the first look: it could be of a look-alike.
                if finding.belief < CLOSE_BELOW and (finding.id in self._missed or look.moment.is_lone):
                    finding, changes.gone[finding.id] = replace(finding, state="gone"), expectation.box
                self._missed.add(finding.id)
                changes.findings[finding.id] = finding
                changes.in_doubt |= finding.state == "open"
