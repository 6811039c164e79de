"""Where the camera must be although its view is not recognised. Something may stand in the way, or have knocked it.

Without this, an obstacle would be learned as a new place, and be normal from then on.
"""

import math
from dataclasses import replace

import numpy as np

from edge_novelty.localisation.localiser import Location, pose_fit, references_at
from edge_novelty.localisation.search import Match, Search
from edge_novelty.map.mapping import Sight
from edge_novelty.map.site import Map
from edge_novelty.thresholds import KNOWN_ABOVE, NEW_BELOW, NEW_VIEW_SHIFT, OVERLAP_SCORE, POSE_SIGMA_M, RETURN_SHARE
from novelty_models.geometry.registration import Registration
from novelty_models.runtime import Runtime
from novelty_models.views import View

_WITHIN_A_SIGMA = math.exp(-1 / 2)


def _is_from_same_spot(registration: Registration) -> bool:
    """What little matches has not moved at all, as no look-alike's does."""
    if registration.shift >= NEW_VIEW_SHIFT:
        return False
    return registration.still or bool(np.median(registration.tokens.similarity) > KNOWN_ABOVE)


class Presumption:
    """Follows one pass."""

    def __init__(self, pass_number: int, runtime: Runtime) -> None:
        self._pass_number, self._runtime = pass_number, runtime
        self._keyframe: int | None = None  # where the last look was
        self._was_presumed = self._was_at_rest = False
        self._obstacle: View | None = None  # the last blocked view that was recognised all the same
        self._clear_score = 0.0  # of the last look that was at a known place, and not blocked
        self.was_blocked = False

    @property
    def was_known(self) -> bool:
        return self._keyframe is not None

    def is_recognised(self, location: Location) -> bool:
        """By its looks. Night lowers the score of a whole pass, but only an obstacle lowers it at once."""
        least = np.clip(RETURN_SHARE * self._clear_score, OVERLAP_SCORE / 10, OVERLAP_SCORE)
        return bool(location.best.score > (OVERLAP_SCORE if location.is_presumed else least))

    def note(self, location: Location, sight: Sight, is_blocked: bool) -> None:
        """What became of this look."""
        self._keyframe = location.best.id if location.outcome == "known" else None
        self._was_presumed, self._was_at_rest, self.was_blocked = location.is_presumed, sight.at_rest, is_blocked
        if self.was_known and not is_blocked:
            self._clear_score = location.best.score
        if not (is_blocked and location.is_presumed):
            self._obstacle = sight.query.view if is_blocked else None

    def applied(self, site: Map, location: Location, sight: Sight, since_last: Registration | None) -> Location:
        if location.outcome == "known" or not location.references:
            return location
        search, hint, index = Search(site, sight.query, self._runtime), sight.hint, site.index
        earlier = index["pass"] < self._pass_number
        named = earlier & (index["waypoint"] == hint.waypoint) & (hint.waypoint is not None)
        has_stopped = sight.is_photo or sight.at_rest
        fit = pose_fit(index, hint)
        if location.revisit > KNOWN_ABOVE:  # two places fit, and only the way here can say which
            there = self._by_route(site, search, sight, since_last) if self.was_blocked else []
        elif fit is not None and (posed := earlier & (fit > _WITHIN_A_SIGMA)).any():
            there = [int(index["id"][np.where(posed, fit, 0).argmax()])]
        elif has_stopped and named.any():
            there = search.best_of(search.likeness, named)
        elif earlier[index.row(location.best.id)] and _is_from_same_spot(location.best.registration):
            there = [location.best.id]
        else:
            there = self._by_route(site, search, sight, since_last)
        if matches := search.matches(there):
            best = max(matches, key=lambda each: each.score)
            others = search.matches([*there, *site.links.spot(best.id)])
            return Location(1.0, 1.0, references_at(best, others, site), is_presumed=True)
        # These say where the camera is, but not which way it faces.
        near = earlier & (np.linalg.norm(index["position"] - hint[1:4], axis=1) < POSE_SIGMA_M)
        if named.any() or (has_stopped and fit is None and near.any()):
            return replace(location, revisit=max(location.revisit, NEW_BELOW))
        return location

    def _by_route(self, site: Map, search: Search, sight: Sight, since_last: Registration | None) -> list[int]:
        """The keyframe of the last look or the next on the route, if the camera cannot have left."""
        last = self._keyframe
        if last is None or not site.holds(last):
            return []
        if self._was_presumed and sight.at_rest:
            return [last]
        if self._obstacle and sight.query.against(self._obstacle).score > OVERLAP_SCORE:
            return [last]
        if self._was_presumed:
            return []
        route = site.links.reach(last, 1, jumps=True)
        matches: list[Match] = search.matches(each for each, step in route.items() if step >= 0)
        if self._was_at_rest and (knocked := [each.id for each in matches if each.score > OVERLAP_SCORE]):
            return knocked
        # From one frame of a video to the next, no camera gets to where nothing is the same.
        is_taught = site.index["pass"][site.index.row(site.links.spot(last)[0])] < self._pass_number
        return [each.id for each in matches] if is_taught and since_last is None and not sight.is_photo else []
