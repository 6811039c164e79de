"""The lower path: encode, recognise, compare, track, and only then remember."""

from dataclasses import dataclass, replace

import numpy as np

from edge_novelty.choices import Mode
from edge_novelty.memory import findings
from edge_novelty.memory.findings import Snapshot
from edge_novelty.memory.hints import hint_of
from edge_novelty.memory.store import Memory
from edge_novelty.pipeline.glances import Attention, Glance
from edge_novelty.pipeline.keeping import VIEWS_A_PLACE, Keeper
from edge_novelty.pipeline.outcomes import Outcome, finding_messages, visit_message
from edge_novelty.pipeline.places import Recogniser, Recognition
from edge_novelty.pipeline.sightings import WITNESSES_NEEDED, carried, find_sightings
from edge_novelty.pipeline.stopwatch import Stopwatch
from edge_novelty.pipeline.tracking import Scene, Tracker
from edge_novelty.settings import Settings
from novelty_models.arrays import area_mask, grown
from novelty_models.engine import Engine
from novelty_models.geometry.registration import Query, Registration
from novelty_models.views import View, working_image
from novelty_streams.messages import Message

_LEAST_COVERAGE, _SUSPECT_PROBABILITY, _OVERLAP_SCORE, _NEW_VIEW_SHIFT = 0.5, 0.2, 0.06, 0.015


@dataclass(frozen=True)
class _Motion:
    since_last: Registration | None  # None if this look shares nothing with the one before
    at_rest: bool
    moved: bool  # since the last visit that was told


class Looker:
    def __init__(self, memory: Memory, engine: Engine, attention: Attention, settings: Settings) -> None:
        self._memory, self._engine, self._attention, self._settings = memory, engine, attention, settings
        self._recogniser = Recogniser(memory.views, engine.runtime, settings.pose_radius_m)
        self._keeper = Keeper(memory, engine.tag)
        self.tracker = Tracker(memory, settings.threshold, engine)
        self.stopwatch = Stopwatch()
        self._last_view: View | None = None
        self._told_view: View | None = None
        self._told: tuple[str, str | None] | None = None
        self.latest: Outcome | None = None

    def start_afresh(self) -> None:
        """Lets go of every picture held from earlier looks."""
        self._last_view = self._told_view = self._told = self.latest = None
        self._keeper.forget_pass()
        self._recogniser.start_afresh()
        self.tracker.start_afresh()

    def look(self, glance: Glance, mode: Mode) -> list[Message]:
        if glance.fault:
            self.tracker.lose_sight()
            return self._conclude(glance, None, Outcome("unjudged", glance.fault), glance.source.name is not None, mode)
        with self.stopwatch("encode"):
            query = Query(self._view(glance), self._engine.runtime)
        with self.stopwatch("recognise"):
            _ = query.view.matching_tokens  # or both threads would make them
            measured_motion = self._engine.runtime.meanwhile(lambda: self._motion(query, glance))
            recognition = self._recogniser.recognise(
                query, hint_of(glance.source.meta), glance.clock_s, mode == "learn"
            )
            motion = measured_motion()
        if recognition.outcome == "known" and mode != "learn":
            outcome = self._judge(query, glance, recognition, motion, mode)
        else:
            self.tracker.lose_sight()
            outcome = self._explore(query, glance, recognition, motion, mode)
        self._last_view = query.view
        with self.stopwatch("store"):
            return self._conclude(glance, query.view, outcome, motion.moved, mode)

    def _view(self, glance: Glance) -> View:
        assert glance.source.image is not None
        image = working_image(glance.source.image)
        if not self._settings.ignore:
            return self._engine.view(image)
        image[area_mask(self._settings.ignore, image.shape)] = 127  # so that it sways no token, and is never stored
        view = self._engine.view(image)
        return replace(view, unobserved=grown(area_mask(self._settings.ignore, view.shape), 1))

    def _motion(self, query: Query, glance: Glance) -> _Motion:
        since_last = query.against(self._last_view) if self._last_view else None
        if since_last is None or since_last.score < _OVERLAP_SCORE:
            return _Motion(None, at_rest=False, moved=True)
        # Needed later in any case, and made here, beside the search for the place.
        _ = since_last.bent if self.tracker.following else query.view.corners
        since_told = query.against(self._told_view) if self._told_view else since_last
        return _Motion(
            since_last,
            since_last.still,
            moved=not since_told.still and (glance.is_photo or since_told.shift >= _NEW_VIEW_SHIFT),
        )

    def _explore(self, query: Query, glance: Glance, recognition: Recognition, motion: _Motion, mode: Mode) -> Outcome:
        """A look that judges nothing: the place is new or in doubt, or the mode is `learn`."""
        if recognition.outcome == "known":
            best, holes = recognition.nearby[0], self.tracker.areas(recognition.nearby, "open")
            coverage = float(np.mean(np.any([match.registration.observed for match in recognition.references], axis=0)))
            lone = len(recognition.nearby) == 1
            keep = self._keeper.at_known_place(query, glance, best, holes, coverage, wanted=lone)
            return Outcome("unjudged", "learning", best.place, coverage, keep=keep, cleared=True, holes=holes)
        if recognition.outcome == "doubtful" and (
            mode != "learn" or self.tracker.areas(recognition.nearby, "open").any()
        ):
            return Outcome("unjudged", "place_in_doubt")
        if mode == "inspect":
            return Outcome("new_place")
        keep = self._keeper.at_new_place(query, glance, motion.at_rest)
        return Outcome("new_place", place=keep.place if keep else self._keeper.last_place, keep=keep, cleared=True)

    def _judge(self, query: Query, glance: Glance, recognition: Recognition, motion: _Motion, mode: Mode) -> Outcome:
        references, nearby = recognition.references, recognition.nearby
        with self.stopwatch("compare"):
            comparison = self._engine.compare([match.registration for match in references])
        watched = ~self.tracker.areas(nearby, "ignored")
        if query.view.unobserved is not None:
            watched &= ~query.view.unobserved
        with self.stopwatch("track"):
            sightings = find_sightings(comparison, nearby[0].registration, watched, self._settings.threshold)
            changes = self.tracker.update(
                Scene(glance, nearby, comparison, sightings, motion.since_last, not motion.at_rest)
            )
        coverage = float(np.count_nonzero(comparison.witnesses[watched]) / max(watched.sum(), 1))
        outcome = Outcome(
            "changed" if changes.seen else "unchanged", None, nearby[0].place, coverage, references, changes
        )
        if not changes.seen and coverage < _LEAST_COVERAGE:
            outcome.verdict, outcome.reason = "unjudged", "low_coverage"
        if mode == "auto":
            suspect = watched & (
                comparison.appeared + comparison.missing > min(_SUSPECT_PROBABILITY, self._settings.threshold)
            )
            for sighting in changes.accepted.values():
                suspect &= ~grown(sighting.mask, 6)
            outcome.cleared, outcome.holes = True, grown(suspect, 4) | self.tracker.areas(nearby, "open", "candidate")
            # It takes two views to tell a thing that is missing from one that was passing.
            quiet = motion.at_rest and not any(sighting.witnessed for sighting in sightings)
            lone = quiet and (comparison.witnesses[watched] < WITNESSES_NEEDED["missing"]).mean() > 0.002
            room = len(self._memory.views.index.of_place(nearby[0].place)) < VIEWS_A_PLACE - 1
            wanted = bool(changes.accepted) or (lone and room)
            outcome.keep = self._keeper.at_known_place(query, glance, nearby[0], outcome.holes, coverage, wanted)
        return outcome

    def _conclude(self, glance: Glance, view: View | None, outcome: Outcome, moved: bool, mode: Mode) -> list[Message]:
        changes, frame = outcome.changes, glance.frame
        if moved or changes.told or changes.gone or (outcome.verdict, outcome.reason) != self._told:
            changes.told = dict.fromkeys(changes.seen, "update") | changes.told
        messages = finding_messages(self._memory, outcome, frame)
        if messages or moved or (outcome.verdict, outcome.reason) != self._told:
            self._told, self._told_view = (outcome.verdict, outcome.reason), view
            messages.append(visit_message(self._memory, outcome, frame))
        view_ids: list[int] = []
        if messages or outcome.keep:
            committed = self._memory.commit(messages, lambda: view_ids.extend(self._write(glance, outcome, mode)))
            if committed and outcome.keep:
                self._keeper.stored(outcome.keep, glance)
                self._recogniser.stored(view_ids[0], glance.clock_s)
        if outcome.cleared and mode != "inspect":
            self._attention.learn(glance, outcome.holes)
        self.latest = outcome
        return messages

    def _write(self, glance: Glance, outcome: Outcome, mode: Mode) -> list[int]:
        memory, changes = self._memory, outcome.changes
        for finding in (*changes.told, *changes.gone):
            findings.save(memory.database, finding, memory.pass_number)
        for finding in changes.plainest:
            best, mask = outcome.references[0], changes.seen[finding].mask
            now, then_box = best.registration.query.image, carried(mask, best.registration)
            snapshot = Snapshot(finding.change, glance.frame, now, mask, best.stored.id, then_box)
            findings.save_snapshot(memory.database, finding.id, snapshot)
        if outcome.keep:  # from now on this view alone speaks for what was accepted
            for sighting in changes.accepted.values():
                for match in outcome.references:
                    there = area_mask([carried(sighting.mask, match.registration)], match.stored.view.shape)
                    memory.views.hide(match.stored.id, grown(there, 3))
        view_ids = [self._keeper.store(outcome.keep, glance, taught=mode == "learn")] if outcome.keep else []
        row = memory.pass_number, outcome.verdict, outcome.reason, glance.frame["time"], outcome.place
        memory.database.execute("UPDATE places SET last_pass = ?, verdict = ?, reason = ?, time = ? WHERE id = ?", *row)
        return view_ids
