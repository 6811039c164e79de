"""One look: encode, localise, compare, detect, associate. It writes nothing, and returns what should change."""

from dataclasses import dataclass, field, replace

import numpy as np

from edge_novelty.attention.glances import Glance
from edge_novelty.choices import Mode
from edge_novelty.judges import Judges
from edge_novelty.localisation.localiser import Localiser, Location
from edge_novelty.map import boxes
from edge_novelty.map.cameras import Camera
from edge_novelty.map.hints import hint_of
from edge_novelty.map.mapping import Mapper, Sight
from edge_novelty.map.site import Growth, Map
from edge_novelty.map.surroundings import Surroundings
from edge_novelty.motion import Motion, measure_motion
from edge_novelty.perception import Inspection, Perception
from edge_novelty.thresholds import (
    LEAST_COVERAGE,
    LONE_STEP_S,
    LOOK_INTERVAL_S,
    MARGIN_CELLS,
    MERGE_ABOVE,
    PHOTO_WEIGHT,
)
from edge_novelty.tracking.looks import Moment
from edge_novelty.tracking.tracker import Changes, Tracker
from novelty_models.arrays import Mask, grown
from novelty_models.geometry.registration import Query
from novelty_models.views import View


class Pass:
    """What one outing carries from look to look."""

    def __init__(self, number: int, perception: Perception, judges: Judges, pose_radius_m: float) -> None:
        self.number, self.perception = number, perception
        self.localiser = Localiser(judges.revisit, perception.engine.runtime, pose_radius_m)
        self.tracker, self.mapper = Tracker(judges, perception.engine.tag), Mapper(number)
        self.last_view: View | None = None
        self.published_view: View | None = None
        self.last_clock_s = -np.inf

    def drop_pictures(self) -> None:
        """Lets go of all that it holds of earlier looks."""
        self.last_view = self.published_view = None
        self.tracker.drop_candidates()


@dataclass
class Update:
    verdict: str
    reason: str | None = None
    place: int | None = None
    coverage: float = 0.0
    view: View | None = None
    motion: Motion = field(default_factory=Motion)
    location: Location = field(default_factory=Location)
    inspection: Inspection | None = None
    changes: Changes = field(default_factory=Changes)
    growth: Growth = field(default_factory=Growth)
    normal: Mask | None = None  # the cells that the patch filter may learn from

    def drop_growth(self) -> bool:
        """For when the keyframe cannot be stored. True if storing it was all that the look was for."""
        self.growth = Growth()
        if not self.inspection:
            self.verdict, self.reason, self.place, self.normal = "unjudged", "not_stored", None, None
        return not self.inspection


def step(site: Map, current: Pass, glance: Glance, mode: Mode) -> Update:
    if glance.fault or glance.source.image is None:
        current.tracker.lose_sight()
        return Update("unjudged", glance.fault, motion=Motion(moved=glance.source.name is not None))
    perception, hint = current.perception, hint_of(glance.source.meta)
    runtime, timed = perception.engine.runtime, perception.stopwatch
    with timed("encode"):
        query = Query(perception.view(glance.source.image), runtime)
        _ = query.view.matching_tokens  # or both threads would make them
    with timed("recognise"):
        moving = runtime.meanwhile(
            lambda: measure_motion(query, current.last_view, current.published_view, glance.is_photo)
        )
        location = current.localiser.locate(site, query, hint, current.number, glance.clock_s)
        update = Update("unjudged", view=query.view, motion=moving(), location=location)
    if update.motion.since_last is None:
        current.mapper.lose_sight()
    sight = Sight(query, glance.frame, hint, glance.is_photo, update.motion.at_rest, taught=mode == "learn")
    if location.outcome == "known" and mode != "learn":
        _judge(site, current, glance, sight, update)
    else:
        current.tracker.lose_sight()
        _explore(site, current, sight, update)
    if mode == "inspect":
        update.growth, update.normal = Growth(), None
        update.place = None if update.verdict == "new_place" else update.place
    if update.growth.new:
        _supersede(update, update.growth.new.keyframe.id)
        current.localiser.recent.add(update.growth.new.keyframe.id, glance.clock_s)
    current.last_view, current.last_clock_s = query.view, glance.clock_s
    return update


def _moment(current: Pass, glance: Glance, motion: Motion) -> Moment:
    # A photo that shares nothing with the one before may share nothing with the next.
    is_lone = glance.is_photo and (motion.since_last is None or motion.at_rest or glance.step_s >= LONE_STEP_S)
    weight = min((glance.clock_s - current.last_clock_s) / LOOK_INTERVAL_S, PHOTO_WEIGHT)
    return Moment(glance.source.time_s, glance.date, PHOTO_WEIGHT if glance.is_photo else weight, is_lone)


def _judge(site: Map, current: Pass, glance: Glance, sight: Sight, update: Update) -> None:
    references, pose, calibration = update.location.references, sight.hint.pose, glance.source.calibration
    camera = Camera(pose, calibration) if pose and calibration else None
    moment = _moment(current, glance, update.motion)
    inspection = current.perception.inspect(site, sight.query, references, update.motion, moment, camera)
    with current.perception.stopwatch("track"):
        changes = current.tracker.update(site, inspection.look)
    update.inspection, update.changes = inspection, changes
    update.place, update.coverage = inspection.look.place, inspection.coverage
    if changes.seen_in("open"):
        update.verdict = "changed"
    elif inspection.coverage >= LEAST_COVERAGE:
        update.verdict = "unchanged"
    else:
        update.reason = "low_coverage"
    suspect, accepted = inspection.suspect, changes.seen_in("accepted")
    for detection in accepted.values():
        suspect = suspect & ~grown(detection.mask, 2 * MARGIN_CELLS)
    holes = grown(suspect, MARGIN_CELLS) | inspection.look.around.areas(site, "open", suspect.shape)
    # It takes two views to tell a thing that is missing from one that was passing.
    lone = sight.at_rest and not inspection.look.detections and len(references) == 1
    best, update.normal = references[0], ~holes
    update.growth = current.mapper.at_known_place(
        site, sight, best.keyframe, best.registration, holes, update.coverage, wanted=lone or bool(accepted)
    )


def _explore(site: Map, current: Pass, sight: Sight, update: Update) -> None:
    """A look that judges nothing: the place is new or in doubt, or it is being taught."""
    location, references = update.location, update.location.references
    holes = np.zeros(sight.query.view.shape, bool)
    if location.outcome != "new":
        holes = Surroundings.of(site, sight.query, [match.id for match in references]).areas(site, "open", holes.shape)
    if location.probability > MERGE_ABOVE:
        best = location.best
        update.reason, update.place = "learning", best.keyframe.place
        update.coverage = float(np.any([match.registration.observed for match in references], axis=0).mean())
        update.growth = current.mapper.at_known_place(
            site, sight, best.keyframe, best.registration, holes, update.coverage, wanted=len(references) == 1
        )
    elif location.outcome == "new" or (sight.taught and not holes.any()):
        like = location.best.id if location.outcome == "known" else None
        update.verdict, update.growth = "new_place", current.mapper.on_new_ground(site, sight, like)
        update.place = update.growth.new.keyframe.place if update.growth.new else current.mapper.place(site)
    else:
        update.reason = "place_in_doubt"
        return
    update.normal = ~holes


def _supersede(update: Update, keyframe: int) -> None:
    """A new keyframe that shows an accepted thing speaks for that spot from now on, in place of the references."""
    changes = update.changes
    for name, detection in changes.seen_in("accepted").items():
        finding = changes.findings[name]
        outdated = {
            match.id: boxes.in_reference(detection.mask, match.registration)
            for match in update.location.references
            if match.id not in finding.shown_in
        }
        shown_in, outdated_in = finding.shown_in | {keyframe: detection.box}, finding.outdated_in | outdated
        update.growth.accepted.append(replace(finding, shown_in=shown_in, outdated_in=outdated_in))
