"""One look: encode, localise, compare, detect, associate. It writes nothing, and returns what should change."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import numpy as np

from edge_novelty.attention.glances import Glance
from edge_novelty.choices import Mode
from edge_novelty.judges import Judges
from edge_novelty.lens import Lens
from edge_novelty.localisation.localiser import Localiser, Location
from edge_novelty.localisation.presumption import Presumption
from edge_novelty.map import boxes
from edge_novelty.map.cameras import Camera
from edge_novelty.map.hints import hint_of
from edge_novelty.map.mapping import Mapper, Sight
from edge_novelty.map.site import Growth, Map
from edge_novelty.map.surroundings import Surroundings
from edge_novelty.motion import Motion, fleeting, measure_motion
from edge_novelty.perception import Inspection, Perception
from edge_novelty.thresholds import (
    LARGEST_HOLE,
    LEAST_COVERAGE,
    LONE_STEP_S,
    LOOK_INTERVAL_S,
    MARGIN_CELLS,
    MERGE_ABOVE,
    OVERLAP_SCORE,
    PHOTO_WEIGHT,
)
from edge_novelty.tracking.looks import Moment
from edge_novelty.tracking.tracker import Changes, Tracker
from novelty_models.arrays import Mask, grown
from novelty_models.geometry.registration import Query
from novelty_models.kinds import KINDS, Kind
from novelty_models.views import View


class Pass:
    """What one outing carries from look to look."""

    def __init__(
        self, number: int, perception: Perception, judges: Judges, pose_radius_m: float, kinds: Collection[Kind] = KINDS
    ) -> None:
        self.number, self.perception = number, perception
        self.localiser = Localiser(judges.revisit, perception.engine.runtime, pose_radius_m)
        self.tracker, self.mapper = Tracker(judges, perception.engine.tag, kinds), Mapper(number)
        self.last_clock_s = -np.inf
        self.disjoint_looks = 0  # how many more of its looks shared nothing with the one before than did
        self.drop_pictures()
        self.consult_fleet: Callable[[Changes], Changes] = lambda changes: changes

    def drop_pictures(self) -> None:
        """Lets go of all that it holds of earlier looks."""
        self.last_view: View | None = None
        self.published_view: View | None = None
        self.lens, self.presumption = Lens(), Presumption(self.number, self.perception.engine.runtime)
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
    obstructed: bool = False  # something is on the lens

    def drop_growth(self) -> bool:
        """For when the keyframe cannot be stored. True if storing it was all that the look was for."""
        self.growth = Growth()
        if not self.inspection:
            self.verdict, self.reason, self.place, self.normal = "unjudged", "not_stored", None, None
        return not self.inspection


def step(site: Map, current: Pass, glance: Glance, mode: Mode) -> Update:
    if glance.fault or glance.source.image is None:
        motion, changes = Motion(moved=glance.source.name is not None), current.tracker.lose_sight(site)
        return Update("unjudged", glance.fault, motion=motion, changes=changes)
    perception, lens, presumption = current.perception, current.lens, current.presumption
    with perception.stopwatch("encode"):
        view = lens.masked(perception.view(glance.source.image), presumption.was_known, presumption.was_blocked)
    with perception.stopwatch("recognise"):
        sight, update = _locate(site, current, glance, view, mode)
        if (smeared := lens.new_smears(update.location)) is not None:
            sight, update = _locate(site, current, glance, view.without(smeared), mode)
    if update.motion.since_last is None:
        current.mapper.lose_sight()
    if update.location.outcome == "known" and mode != "learn":
        _judge(site, current, glance, sight, update)
    else:
        update.changes = current.tracker.lose_sight(site)
        _explore(site, current, sight, update)
    if mode == "inspect":
        update.growth, update.normal = Growth(), None
        update.place = None if update.verdict == "new_place" else update.place
    if update.growth.new:
        _supersede(update, update.growth.new.keyframe.id)
        current.localiser.recent.add(update.growth.new.keyframe.id, glance.clock_s)
    presumption.note(update.location, sight, bool(update.inspection and update.inspection.is_blocked))
    current.disjoint_looks += -1 if update.motion.since_last else bool(current.last_view)
    current.last_view, current.last_clock_s = update.view, glance.clock_s
    return update


def _locate(site: Map, current: Pass, glance: Glance, view: View, mode: Mode) -> tuple[Sight, Update]:
    runtime, hint = current.perception.engine.runtime, hint_of(glance.source.meta)
    query, _ = Query(view, runtime), view.matching_tokens  # or both threads would make them
    moving = runtime.meanwhile(
        lambda: measure_motion(query, current.last_view, current.published_view, glance.is_photo)
    )
    location, motion = current.localiser.locate(site, query, hint, current.number, glance.clock_s), moving()
    sight = Sight(query, glance.frame, hint, glance.is_photo, motion.at_rest, taught=mode == "learn")
    if not sight.taught:
        location = current.presumption.applied(site, location, sight, motion.since_last)
    return sight, Update("unjudged", view=view, motion=motion, location=location, obstructed=current.lens.is_obstructed)


def _moment(current: Pass, glance: Glance, motion: Motion) -> Moment:
    # If this photo or most so far shared nothing with the one before, it may share nothing with the next.
    is_disjoint = motion.since_last is None or current.disjoint_looks > 0
    is_lone = glance.is_photo and (is_disjoint or motion.at_rest or glance.step_s >= LONE_STEP_S)
    weight = min((glance.clock_s - current.last_clock_s) / LOOK_INTERVAL_S, PHOTO_WEIGHT)
    return Moment(glance.source.time_s, glance.date, PHOTO_WEIGHT if glance.is_photo else weight, is_lone)


def _judge(site: Map, current: Pass, glance: Glance, sight: Sight, update: Update) -> None:
    references, pose, calibration = update.location.references, sight.hint.pose, glance.source.calibration
    camera = Camera(pose, calibration) if pose and calibration else None
    moment = _moment(current, glance, update.motion)

    def withheld(changed: Mask) -> Mask:
        riding = current.lens.suspected(changed, glance.is_photo)
        return riding if glance.is_photo else riding | fleeting(changed, sight.query.view, update.motion)

    is_recognised = current.presumption.is_recognised(update.location)
    inspection = current.perception.inspect(
        site, sight.query, references, is_recognised, update.motion, moment, camera, withheld
    )
    with current.perception.stopwatch("track"):
        changes = current.consult_fleet(current.tracker.update(site, inspection.look))
    accepted, excused = changes.seen_in("accepted"), np.zeros(sight.query.view.shape, bool)
    for detection in accepted.values():
        excused |= grown(detection.mask, 2 * MARGIN_CELLS)
    changes.in_doubt |= bool((inspection.suspect & ~inspection.watched).any())
    update.inspection, update.changes = inspection, changes
    update.place, update.coverage = inspection.look.place, inspection.coverage(excused)
    update.verdict, update.reason = _verdict(update, inspection, bool(accepted))
    holes = grown(inspection.suspect & ~excused, MARGIN_CELLS) | inspection.look.around.areas(
        site, "open", excused.shape
    )
    if update.obstructed or (update.location.is_presumed and update.verdict == "unjudged"):
        return  # such a view would be a poor record of the place
    # It takes two views to tell a thing that is missing from one that was passing.
    lone = sight.at_rest and not inspection.look.detections and len(references) == 1
    best, update.normal = references[0], ~holes
    update.growth = current.mapper.at_known_place(
        site, sight, best.keyframe, best.registration, holes, inspection.overlap, wanted=lone or bool(accepted)
    )


def _verdict(update: Update, inspection: Inspection, is_excused: bool) -> tuple[str, str | None]:
    """An all-clear needs most of the view to have matched, and no large part of it to be hidden."""
    if update.changes.seen_in("open"):
        return "changed", None
    if update.obstructed and update.coverage < 1 - LARGEST_HOLE:
        return "unjudged", "obstructed"
    if update.coverage < LEAST_COVERAGE or (inspection.is_blocked and not is_excused):
        return "unjudged", "low_coverage"
    if update.location.is_presumed and update.location.best.score <= OVERLAP_SCORE and not is_excused:
        return "unjudged", "place_in_doubt"
    return "unchanged", None


def _explore(site: Map, current: Pass, sight: Sight, update: Update) -> None:
    """A look that judges nothing: the place is new or in doubt, or it is being taught."""
    location, references = update.location, update.location.references
    holes = np.zeros(sight.query.view.shape, bool)
    if references:
        around = Surroundings.of(site, sight.query, [match.id for match in references])
        # New ground may still have a finding in sight, but only a keyframe that overlaps it can say where.
        holes = (replace(around, references=[]) if location.outcome == "new" else around).areas(
            site, "open", holes.shape
        )
    if location.probability > MERGE_ABOVE:
        best = location.best
        update.reason, update.place = "learning", best.keyframe.place
        update.coverage = float(np.any([match.registration.observed for match in references], axis=0).mean())
        update.growth = current.mapper.at_known_place(
            site, sight, best.keyframe, best.registration, holes, update.coverage, wanted=len(references) == 1
        )
    elif location.outcome == "new" or (sight.taught and not holes.any()):
        like = location.best.id if location.outcome == "known" else None
        update.verdict, update.growth = (
            "new_place",
            current.mapper.on_new_ground(site, sight, like, holes if holes.any() else None),
        )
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
