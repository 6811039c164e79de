"""Turns an update into what is stored and published: messages, pictures, and what was checked."""

import numpy as np

from edge_novelty.attention.glances import Glance
from edge_novelty.localisation.search import Match
from edge_novelty.map import boxes
from edge_novelty.map.boxes import Box
from edge_novelty.map.checks import Check
from edge_novelty.map.findings import Finding
from edge_novelty.map.hints import hint_of
from edge_novelty.map.site import Map, place_id
from edge_novelty.step import Pass, Update
from edge_novelty.store.history import Sighting
from edge_novelty.store.journal import Entry
from edge_novelty.store.memory import Memory
from edge_novelty.thresholds import LARGEST_HOLE, LEAST_COVERAGE, MOVED_BELOW_IOU
from edge_novelty.tracking.detections import Detection
from novelty_models.arrays import area_mask
from novelty_streams.messages import Message


def _where(detection: Detection, frame: Message, best: Match) -> Message:
    box, mask = detection.in_frame(frame["width"], frame["height"])
    then = best.keyframe.frame
    then_box = np.clip(boxes.in_reference(detection.mask, best.registration), 0, 1) * (
        [then["width"], then["height"]] * 2
    )
    return {"box": box, "mask": mask, "then": {"frame": then, "box": then_box.round().astype(int).tolist()}}


def _checks(site: Map, update: Update, glance: Glance) -> dict[int, Check]:
    """What this look did at each keyframe."""
    if update.location.outcome == "new":
        waypoint = hint_of(glance.source.meta).waypoint  # only a sender can say where an unrecognised frame was taken
        there = site.index["id"][site.index["waypoint"] == waypoint].tolist() if waypoint else []
        return dict.fromkeys(there, Check.NOT_JUDGED)
    near = site.links.reach(update.location.best.id, 1)
    here = [keyframe for keyframe, links in near.items() if not links]
    if update.inspection and update.inspection.suspect.mean() > LARGEST_HOLE:
        # An earlier look may have matched here, but what lies ahead is hidden too.
        return {keyframe: Check.BLOCKED for keyframe, links in near.items() if links >= 0}
    if update.verdict == "unjudged" or not update.inspection or update.coverage < LEAST_COVERAGE:
        return dict.fromkeys(here, Check.NOT_JUDGED)
    return dict.fromkeys(near, Check.PASSED) | dict.fromkeys(here, Check.CHECKED)


class Reporter:
    """Follows one pass. A look from where the last visit was told, with the same result, tells nothing."""

    def __init__(self, memory: Memory, current: Pass) -> None:
        self._memory, self._pass = memory, current
        self._told: tuple[object, ...] | None = None
        self._boxes: dict[str, Box] = {}  # of the findings in view, as last told
        self._worth: dict[str, float] = {}  # of each finding's picture of this pass

    def entry(self, update: Update, glance: Glance) -> Entry:
        changes, visit = update.changes, (update.verdict, update.reason)
        seen = changes.seen_in("open")
        moved = any(
            boxes.iou(self._boxes.get(name, (0, 0, 0, 0)), each.box) < MOVED_BELOW_IOU for name, each in seen.items()
        )
        reported = [each for each in changes.findings.values() if each.state != "candidate"]
        checks = _checks(self._memory.site, update, glance)
        entry = Entry(glance.source.time_s, glance.date, update.place, visit, update.growth, reported, {}, checks)
        # A load that is not yet masked makes photos of two spots seem to be from a camera at rest.
        spot = (
            self._memory.site.links.spot(update.location.best.id)[0] if glance.is_photo and update.inspection else None
        )
        result = (
            *visit,
            spot,
            {(each.id, each.kind, each.moving, each.moved_with) for each in reported if each.id in seen},
        )
        if update.motion.moved or moved or changes.gone or result != self._told:
            self._told, self._pass.published_view = result, update.view
            self._boxes = {name: each.box for name, each in seen.items()}
            entry.messages = [self._finding(changes.findings[name], update, glance) for name in (*seen, *changes.gone)]
            entry.messages.append(self._visit(update, glance.frame))
        entry.messages += [self._memory.decision(changes.findings[name], "passed") for name in changes.passed]
        entry.sightings = self._sightings(update, glance.frame)
        return entry

    def _sightings(self, update: Update, frame: Message) -> dict[str, Sighting]:
        if not (update.inspection and update.view):
            return {}
        best, changes, sightings = update.location.best, update.changes, {}
        for name, detection in changes.seen_in("open").items():
            worth = detection.confidence * detection.share**0.5 / (1 if boxes.clearance(detection.box) > 0 else 3)
            if worth > 1.2 * self._worth.get(name, 0):  # a little better is not worth a write
                self._worth[name], then_box = worth, boxes.in_reference(detection.mask, best.registration)
                picture = update.view.image, detection.mask, best.id, then_box
                sightings[name] = Sighting("seen", detection.change, frame, *picture)
        for name, box in changes.gone.items():
            mask = area_mask([box], update.view.shape)
            picture = update.view.image, mask, best.id, boxes.in_reference(mask, best.registration)
            sightings[name] = Sighting("cleared", changes.findings[name].change, frame, *picture)
        return sightings

    def _heading(self, topic: str, place: int | None, frame: Message) -> Message:
        name = self._memory.site.place_names.get(place or 0)
        heading = self._memory.message(topic, frame["time"], seq=None, place=place_id(place), place_name=name)
        return heading | {"pass": self._pass.number, "frame": frame}

    def _finding(self, finding: Finding, update: Update, glance: Glance) -> Message:
        detection = update.changes.seen.get(finding.id)
        where = _where(detection, glance.frame, update.location.best) if detection else {}
        is_new = finding.id in update.changes.opened and not finding.raised_by
        return self._heading("finding", finding.place, glance.frame) | {
            "id": finding.id,
            "state": "gone" if not detection else "new" if is_new else "update",
            "raised_by": finding.raised_by,
            "change": finding.change,
            "kind": finding.kind,
            "moving": finding.moving,
            "moved_with": finding.moved_with,
            "confidence": finding.confidence,
            **{name: where.get(name) for name in ("box", "mask", "then")},
            "position": list(finding.position) if finding.position else None,
            "position_sigma_m": finding.position_sigma_m,
            "first_seen": finding.first_seen,
            "last_seen": finding.last_seen,
        }

    def _visit(self, update: Update, frame: Message) -> Message:
        references = [match.keyframe for match in update.location.references] if update.inspection else []
        return self._heading("visit", update.place, frame) | {
            "verdict": update.verdict,
            "reason": update.reason,
            "coverage": round(update.coverage, 3),
            "candidates": len(update.changes.seen_in("candidate")),
            "references": [each.frame for each in references],
            "places": list(dict.fromkeys(place_id(each.place) for each in references)),
        }
