"""Examples for the tracker's judges, from replaying it over labelled laps."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from edge_novelty.judges import Judges
from edge_novelty.map.site import Map
from edge_novelty.tools.evaluation.sites import FIRST_CART, FIRST_MOVER, Site
from edge_novelty.tools.evaluation.whole_patrols import PatrolScore
from edge_novelty.tools.fitting.networks import Examples
from edge_novelty.tools.fitting.replay import Laps, apply_changes
from edge_novelty.tracking.absence import absence_features
from edge_novelty.tracking.association import PairFeatures
from edge_novelty.tracking.detections import Detection
from edge_novelty.tracking.looks import Look
from edge_novelty.tracking.tracker import Changes, Tracker
from novelty_models.kinds import KINDS
from novelty_streams.messages import Message

_IMPOSTOR_EVERY = 8
_CART_WEIGHT = 2.0  # they are few, and only their motion gives them away
_STANDING_WEIGHT = 0.2  # a site's standing people are in view for far longer than its passers-by
_LOOKS = "likeness", "latest_likeness", "pooled_likeness", "colour_distance", "lightness_distance"


class Replayed(NamedTuple):
    lap: str
    frame: int
    look: Look
    site: Map
    changes: Changes


class TrackExamples(NamedTuple):
    association: Examples
    absence: Examples
    movement: Examples


def replay(laps: Laps, judges: Judges, with_poses: bool) -> Iterator[Replayed]:
    site = Map(lambda _: None)
    for lap, looks in laps.items():
        tracker = Tracker(judges, "")
        for frame, look in looks.items():
            lost = tracker.lose_sight(site) if frame - 1 not in looks else Changes()
            apply_changes(site, lost)
            look = look if with_poses else replace(look, camera=None)
            apply_changes(site, changes := tracker.update(site, look))
            if frame == max(looks):
                apply_changes(site, ended := tracker.finish(site))
                changes.passed += ended.passed
            changes.passed += lost.passed
            yield Replayed(lap, frame, look, site, changes)


def score(site: Site, laps: Laps, judges: Judges, with_poses: bool) -> PatrolScore:
    """As a run would score, but for `judged`, since only judged looks are replayed."""
    events: dict[str, list[Message]] = defaultdict(list)
    for lap, index, _, _, changes in replay(laps, judges, with_poses):
        frame = {"index": index, "width": 1, "height": 1}
        for name, detection in changes.seen_in("open").items():
            finding = changes.findings[name]
            fields = {"change": finding.change, "position": finding.position, "kind": finding.kind, "frame": frame}
            events[lap].append({"topic": "finding", "id": name, "box": detection.box, **fields})
        events[lap] += [{"topic": "finding", "id": name, "box": None} for name in (*changes.gone, *changes.passed)]
    scored = PatrolScore(site)
    for lap in laps:
        scored.add_lap(lap, events[lap])
    return scored


def add_detections(
    examples: Examples, site: Site, lap: str, frame: int, detections: list[Detection], weight: float = 1.0
) -> None:
    for each in detections:
        # The teaching lap's passers-by are truly gone, though the truth has no box for them.
        if each.change == "appeared" or KINDS[each.kind_shares.argmax()] != "person":
            examples.add(each.features, site.subject(lap, frame, each.change, each.box) is not None, weight)


def detection_examples(site: Site, laps: Laps) -> Examples:
    examples = Examples()
    for lap, looks in laps.items():
        for frame, look in looks.items():
            add_detections(examples, site, lap, frame, look.detections)
    return examples


def _add_impostors(pairs: Examples) -> None:
    """One thing in another's spot is rare on a site, but must not inherit its id: true pairs get strange looks."""
    rows = [PairFeatures(*row) for row in pairs.rows]
    same, other = (
        [row for row, label in zip(rows, pairs.labels, strict=True) if label == wanted] for wanted in (True, False)
    )
    for true, stranger in zip(
        same[::_IMPOSTOR_EVERY], other[:: max(len(other) * _IMPOSTOR_EVERY // max(len(same), 1), 1)], strict=False
    ):
        pairs.add(true._replace(**{name: getattr(stranger, name) for name in _LOOKS}), False)


def track_examples(site: Site, laps: Laps, judges: Judges, with_poses: bool) -> TrackExamples:
    """A finding is of whatever most of its detections so far were of.

    Findings are closed by the truth, and only when a lap ends. Closed any sooner, what has gone would be seen only from
    afar, and distance would pass for a sign of absence.
    """
    association, absence, movement, looks = Examples(), Examples(), Examples(), Counter[bool]()
    votes: dict[str, Counter[int | None]] = defaultdict(Counter)

    def thing_of(name: str) -> int | None:
        return max(votes[name], key=votes[name].__getitem__, default=None)

    never_closing = judges._replace(absence=lambda rows: np.zeros(len(rows)))
    for lap, frame, look, found, changes in replay(laps, never_closing, with_poses):
        subject, changed = partial(site.subject, lap, frame), site.changes(lap)
        for finding, detection, features in changes.pairs:
            things = thing_of(finding.id), subject(detection.change, detection.box)
            if things != (None, None):
                association.add(features, things[0] == things[1])
        shown = {subject(each.change, each.box) for each in look.detections}
        for expectation in changes.expectations:
            thing = thing_of(expectation.finding.id)
            is_so, is_passer_by = thing in changed, (thing or 0) >= FIRST_MOVER
            if not is_passer_by and (missed := absence_features(expectation, look)):
                looks[is_so] += 1
                if not (thing in shown if is_so else expectation.finding.id in changes.seen):
                    absence.add(missed, is_so)
        for name, detection in changes.seen.items():
            moves = changes.movements.get(changes.opened.get(name, name))
            if moves and (thing := site.subject(lap, frame, detection.change, detection.box)):
                weight = (
                    _CART_WEIGHT if thing >= FIRST_CART else _STANDING_WEIGHT if thing in site.standing_people else 1
                )
                movement.add(moves, thing >= FIRST_MOVER, weight)
        for name, candidate in changes.opened.items():
            votes[name] = votes[candidate]
        for name, detection in changes.seen.items():
            votes[name][subject(detection.change, detection.box)] += 1
        if frame == max(laps[lap]):
            for name in [name for name in found.findings if thing_of(name) not in changed]:
                found.remove_finding(name)
            votes = defaultdict(Counter, {name: votes[name] for name in found.findings})
    _add_impostors(association)
    # Weighed so that its log odds are a likelihood ratio: each class, with the looks that did detect it, sums alike.
    absence.weights = [looks.total() / (2 * looks[label]) for label in absence.labels]
    return TrackExamples(association, absence, movement)
