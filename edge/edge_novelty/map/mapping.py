"""Which views become keyframes, and how they are linked: enough to cover light and viewpoint, and no more."""

import math
from dataclasses import dataclass

import numpy as np

from edge_novelty.map.hints import Hint
from edge_novelty.map.keyframes import Keyframe
from edge_novelty.map.links import Link, LinkKind
from edge_novelty.map.site import Growth, Map, NewKeyframe
from edge_novelty.thresholds import (
    KEYFRAME_SCORE,
    KEYFRAME_SHIFT,
    LARGEST_HOLE,
    NEIGHBOURHOOD_LINKS,
    NEW_GROUND_COVERAGE,
    NEW_LIGHT_SCORE,
    PLACE_KEYFRAMES,
    PLACE_M,
    REFERENCES,
)
from novelty_models.arrays import Mask
from novelty_models.geometry.registration import Query, Registration
from novelty_streams.messages import Message


@dataclass(frozen=True)
class Sight:
    """A look, as the mapper needs it."""

    query: Query
    frame: Message
    hint: Hint
    is_photo: bool
    at_rest: bool
    taught: bool


class Mapper:
    """Follows one pass."""

    def __init__(self, pass_number: int) -> None:
        self._pass_number = pass_number
        self._cursor: int | None = None  # the keyframe that the camera was last at
        self._link_kind: LinkKind = "jump"  # from there to here
        self._newest: int | None = None

    def lose_sight(self) -> None:
        """The view has nothing in common with the one before."""
        self._link_kind = "jump"

    def place(self, site: Map) -> int | None:
        """Of the keyframe that the camera was last at."""
        cursor = self._held(site, self._cursor)
        return int(site.index["place"][site.index.row(cursor)]) if cursor else None

    def on_new_ground(self, site: Map, sight: Sight, like: int | None = None, holes: Mask | None = None) -> Growth:
        """`like` is a keyframe that probably shows the same. A camera at rest needs a view from just there."""
        if not (sight.at_rest or self._moved_on(site, sight)):
            return Growth()
        return self._add(site, sight, self._place_for(site, sight), like, holes)

    def at_known_place(
        self, site: Map, sight: Sight, best: Keyframe, fit: Registration, holes: Mask, coverage: float, wanted: bool
    ) -> Growth:
        """`holes` is what is, or may be, a finding. `wanted` asks for a view however like the others it is."""
        hole = float(holes.mean())
        if hole <= LARGEST_HOLE and (wanted or sight.at_rest or self._moved_on(site, sight)):
            if coverage < NEW_GROUND_COVERAGE and fit.shift > KEYFRAME_SHIFT:
                return self._add(site, sight, self._place_for(site, sight), None, holes)
            spot = site.links.spot(best.id)
            useful = wanted or fit.score < NEW_LIGHT_SCORE * (1 - 2 * hole)
            if useful and (dropped := _make_room(site, spot)) is not None:
                growth = self._add(site, sight, best.place, spot[0], holes)
                return Growth(growth.new, growth.links, dropped)
        return Growth(links=self._arrive(site, site.links.spot(best.id)[0]))

    def _held(self, site: Map, keyframe: int | None) -> int | None:
        return keyframe if keyframe and site.holds(keyframe) else None

    def _arrive(self, site: Map, keyframe: int) -> list[Link]:
        """The link that led here, unless the map already has a way."""
        cursor, kind = self._held(site, self._cursor), self._link_kind
        self._cursor, self._link_kind = keyframe, "next"
        if cursor is None or keyframe in site.links.reach(cursor, NEIGHBOURHOOD_LINKS, jumps=True):
            return []
        return [Link(cursor, keyframe, kind)]

    def _moved_on(self, site: Map, sight: Sight) -> bool:
        newest = self._held(site, self._newest)
        if not (keyframe := site.keyframe(newest) if newest else None):
            return True
        since = sight.query.against(keyframe.view)
        return since.shift >= KEYFRAME_SHIFT or since.score <= KEYFRAME_SCORE or (sight.is_photo and not since.still)

    def _place_for(self, site: Map, sight: Sight) -> int:
        """A place is a waypoint, or a short unbroken stretch that one pass laid down."""
        index, hint, place = site.index, sight.hint, self.place(site)
        if hint.waypoint is not None:
            named = index["place"][index["waypoint"] == hint.waypoint]
            return int(named[0]) if len(named) else site.last_place + 1
        if place is None or self._link_kind == "jump":
            return site.last_place + 1
        rows = np.flatnonzero(index["place"] == place)
        span_m = math.dist(index["position"][rows[0]], hint[1:4])
        is_full = len(rows) >= PLACE_KEYFRAMES if math.isnan(span_m) else span_m > PLACE_M
        is_open = index["pass"][rows[0]] == self._pass_number and index["waypoint"][rows[0]] is None
        return place if is_open and place == site.last_place and not is_full else site.last_place + 1

    def _add(self, site: Map, sight: Sight, place: int, like: int | None, holes: Mask | None) -> Growth:
        view = sight.query.view
        keyframe = Keyframe(site.last_keyframe + 1, place, sight.frame, view if holes is None else view.without(holes))
        is_view_of_spot = like is not None and site.index["place"][site.index.row(like)] == place
        links = self._arrive(site, like if like and is_view_of_spot else keyframe.id)
        links += [Link(keyframe.id, site.links.spot(like)[0], "same")] if like else []
        self._newest = keyframe.id
        return Growth(NewKeyframe(keyframe, sight.hint, self._pass_number, sight.taught), links)


def _make_room(site: Map, spot: list[int]) -> list[int] | None:
    """What to drop for one more view of a spot: that most like another. None if all are taught or needed."""
    if len(spot) < REFERENCES:
        return []
    rows = site.index.rows(spot)
    descriptors = site.index.descriptors[rows]
    redundancy = (descriptors @ descriptors.T - np.eye(len(spot))).max(axis=1)
    needed = {
        keyframe
        for finding in site.findings_in(spot)
        for keyframe in (*finding.shown_in, *(finding.anchors if spot[0] not in finding.anchors else ()))
    }
    spare = [at for at in range(1, len(spot)) if not site.index["taught"][rows[at]] and spot[at] not in needed]
    return [spot[max(spare, key=redundancy.__getitem__)]] if spare else None
