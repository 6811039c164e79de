"""Which place is this? A global shortlist, token matches, then the order in which places were met."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from edge_novelty.memory.hints import Hint
from edge_novelty.memory.views import StoredView, ViewStore
from edge_novelty.pipeline.acceptance import Acceptance
from novelty_models.arrays import Floats, Mask
from novelty_models.geometry.registration import Registration
from novelty_models.runtime import Runtime
from novelty_models.views import View

REFERENCES = 5
_SHORTLIST, _STRANGERS, _NEIGHBOURHOOD = 4, 4, 5
# Places are numbered as they were first met, so the next look is mostly a few numbers on.
_STEP_ODDS = {-3: 0.01, -2: 0.03, -1: 0.08, 0: 0.25, 1: 0.35, 2: 0.17, 3: 0.07, 4: 0.04}
_JUMP_ODDS, _SHARPNESS = 0.001, 5
_KNOWN_ABOVE, _NEW_BELOW, _UNAMBIGUOUS_SHARE, _TWIN_SHARE = 0.7, 0.3, 0.7, 0.92
_UNLIKE, _WAY_BACK = 0.6, 0.25
_SHORTEST_LAP_S, _DWELL_S, _DWELL_SHIFT, _DWELL_SCORE, _STAND_KEPT_S = 5.0, 3.0, 0.04, 0.3, 120.0


@dataclass(frozen=True)
class Match:
    stored: StoredView
    registration: Registration

    @property
    def score(self) -> float:
        return self.registration.score


@dataclass(frozen=True)
class Recognition:
    outcome: Literal["known", "new", "doubtful"]
    nearby: list[Match] = field(default_factory=list)  # the views that show the likeliest place, the best first
    probability: float = 0.0  # that it is that place

    @property
    def references(self) -> list[Match]:
        """The best views, and always the one that founded the place: later ones may have holes."""
        best = self.nearby[0].stored.place
        founder = min((match for match in self.nearby if match.stored.place == best), key=lambda match: match.stored.id)
        chosen = self.nearby[:REFERENCES]
        return chosen if founder in chosen else [*chosen[:-1], founder]


class Recogniser:
    def __init__(self, views: ViewStore, runtime: Runtime, pose_radius_m: float) -> None:
        self._views, self._runtime, self._pose_radius_m = views, runtime, pose_radius_m
        self._belief: dict[int, float] = {}
        self._own = _OwnViews()
        self._acceptance = Acceptance()
        self._stands: dict[int, float] = {}  # views that the camera stood at, and when it last did
        self._oriented = False

    def stored(self, view_id: int, clock_s: float) -> None:
        self._own.add(view_id, clock_s)

    def _allowed(self, hint: Hint) -> Mask:
        index = self._views.index
        allowed: Mask = np.ones(len(index), bool)
        if hint.waypoint is not None:
            allowed &= np.equal(index["waypoint"], hint.waypoint) | np.equal(index["waypoint"], None)  # type: ignore[call-overload]
        if not np.isnan(hint.x_m):
            allowed &= ~(np.linalg.norm(index["position"] - hint[1:], axis=1) > self._pose_radius_m)
        return allowed

    def _match(self, view: View, ids: list[int], matches: dict[int, Match]) -> None:
        stored = [
            each for view_id in dict.fromkeys(ids) if view_id not in matches and (each := self._views.get(view_id))
        ]
        fresh = [Match(each, Registration(view, each.view, self._runtime.products)) for each in stored]
        self._runtime.map(lambda match: match.score, fresh)
        matches.update({match.stored.id: match for match in fresh})

    def _likest(self, likeness: Floats, places: range, most: int = 1) -> list[int]:
        """The eligible views of each place that are most like the query."""
        index, ids = self._views.index, []
        near = np.flatnonzero((index["place"] >= places.start) & (index["place"] < places.stop) & np.isfinite(likeness))
        near = near[np.argsort(-likeness[near], kind="stable")]
        for place in places:
            ids += index["id"][near[index["place"][near] == place][:most]].tolist()
        return ids

    def recognise(self, view: View, hint: Hint, clock_s: float) -> Recognition:
        index = self._views.index
        if not len(index):
            return Recognition("new")
        likeness, allowed = index.descriptors @ view.descriptor, self._allowed(hint)
        recent = self._own.not_yet_left(index["id"], likeness, clock_s)
        matches: dict[int, Match] = {}
        standing = self._standing_at(view, recent & allowed, clock_s, matches)
        # Views that may not be references still show what a look-alike scores, unless they are from just now.
        just_now = recent & (index["place"] >= index["place"][recent].max(initial=0) - _NEIGHBOURHOOD)
        elsewhere = np.where(just_now, -np.inf, likeness)
        likeness[~allowed | (recent & (index["place"] != standing))] = -np.inf
        ids = self._shortlist(likeness, _SHORTLIST)
        if self._belief:
            last = max(self._belief, key=self._belief.__getitem__)
            ids += self._likest(likeness, range(last, last + 3))
        self._match(view, ids, matches)
        if not matches:
            return Recognition("new")
        prior = self._prior()
        place = max(matches.values(), key=lambda match: self._odds(match, prior)).stored.place
        founder = np.flatnonzero(index["place"] == place)[:1]
        ids = index["id"][founder[np.isfinite(likeness[founder])]].tolist()
        ids += self._likest(likeness, range(place - 1, place + 2), most=2)
        far = abs(index["place"] - place) > _NEIGHBOURHOOD
        if standing is None:
            ids += self._shortlist(np.where(far & allowed, elsewhere, -np.inf), _STRANGERS)
        self._match(view, ids, matches)
        eligible = [
            match for match in matches.values() if np.isfinite(likeness[index["id"].searchsorted(match.stored.id)])
        ]
        return self._decide(eligible, list(matches.values()), prior, hint, standing is not None)

    def _shortlist(self, likeness: Floats, most: int) -> list[int]:
        rows = np.argpartition(-likeness, min(most, len(likeness) - 1))[:most]
        ids: list[int] = self._views.index["id"][np.sort(rows[np.isfinite(likeness[rows])])].tolist()
        return ids

    def _standing_at(self, view: View, recent: Mask, clock_s: float, matches: dict[int, Match]) -> int | None:
        """The place of a view of this pass that the camera has not moved from.

        Earlier stands come first: the new place that someone makes by filling the picture must not outlast them.
        """
        recent_ids = self._views.index["id"][recent].tolist()
        for view_id in dict.fromkeys([*self._stands, *recent_ids[-1:]]):
            if view_id not in recent_ids or not (stored := self._views.get(view_id)):
                continue
            registration = Registration(view, stored.view, self._runtime.products)
            dwelling = registration.shift < _DWELL_SHIFT and registration.score > _DWELL_SCORE
            if registration.still or (dwelling and self._own.age_s(view_id, clock_s) >= _DWELL_S):
                matches[view_id] = Match(stored, registration)
                self._stands[view_id] = clock_s
                return stored.place
        fresh = [(view_id, at_s) for view_id, at_s in self._stands.items() if clock_s - at_s < _STAND_KEPT_S]
        self._stands = dict(fresh[:1] + fresh[1:][-1:])
        return None

    def _prior(self) -> dict[int, float]:
        prior: dict[int, float] = defaultdict(float)
        for place, belief in self._belief.items():
            for step, odds in _STEP_ODDS.items():
                prior[place + step] += belief * odds
        return prior

    @staticmethod
    def _odds(match: Match, prior: dict[int, float]) -> float:
        return float((match.score + 0.01) ** _SHARPNESS * (prior[match.stored.place] + _JUMP_ODDS))

    def _decide(
        self, matches: list[Match], scored: list[Match], prior: dict[int, float], hint: Hint, standing: bool
    ) -> Recognition:
        odds: dict[int, float] = defaultdict(float)
        for match in matches:
            odds[match.stored.place] = max(odds[match.stored.place], self._odds(match, prior))
        best = max(matches, key=lambda match: self._odds(match, prior))
        place, total = best.stored.place, sum(odds.values())
        near = [match for match in matches if abs(match.stored.place - place) <= _NEIGHBOURHOOD]
        strangers = [match.score for match in scored if abs(match.stored.place - place) > _NEIGHBOURHOOD]
        expected = sum(prior[place + step] for step in (-1, 0, 1))
        index = self._views.index
        vouched = hint.waypoint is not None and hint.waypoint in index["waypoint"][index["place"] == place]
        probability = self._acceptance.update(
            best.registration, strangers, expected, vouched, standing, self._own.holds(best.stored.id)
        )
        self._belief = {other: value / total for other, value in odds.items()}
        share = sum(belief for other, belief in self._belief.items() if abs(other - place) <= _NEIGHBOURHOOD)
        others = [
            each for each in matches if each is not best and each.score >= (0.3 if each in near else 0.9) * best.score
        ]
        nearby = [best, *sorted(others, key=lambda match: -match.score)]
        # Only the way that led here can tell twins apart.
        twinned = not self._oriented and max(strangers, default=0) > _TWIN_SHARE * best.score
        self._oriented = probability > _KNOWN_ABOVE and (standing or (share > _UNAMBIGUOUS_SHARE and not twinned))
        if self._oriented:
            return Recognition("known", nearby, probability)
        return Recognition("new" if probability < _NEW_BELOW else "doubtful", nearby, probability)


class _OwnViews:
    """The views stored in this pass. One may serve as a reference once the camera has left it and come back."""

    def __init__(self) -> None:
        self._ids, self._stored_s, self._lowest = np.zeros(0, int), np.zeros(0), np.zeros(0)

    def add(self, view_id: int, clock_s: float) -> None:
        self._ids, self._stored_s = np.append(self._ids, view_id), np.append(self._stored_s, clock_s)
        self._lowest = np.append(self._lowest, 1.0)

    def holds(self, view_id: int) -> bool:
        return view_id in self._ids

    def age_s(self, view_id: int, clock_s: float) -> float:
        return float(clock_s - self._stored_s[self._ids == view_id][-1])

    def not_yet_left(self, ids: Floats, likeness: Floats, clock_s: float) -> Mask:
        """Over the index's rows. Going by likeness instead of by time makes it proof against speed and clock jumps."""
        rows = np.minimum(ids.searchsorted(self._ids), len(ids) - 1)
        kept = ids[rows] == self._ids
        rows, self._ids, self._stored_s = rows[kept], self._ids[kept], self._stored_s[kept]
        self._lowest = np.minimum(self._lowest[kept], likeness[rows])
        # Indoors everything is much alike, so a view is also left once enough others have followed it.
        left = (self._lowest < _UNLIKE) | (np.arange(len(rows))[::-1] > 2 * _NEIGHBOURHOOD)
        returned = left & (likeness[rows] > self._lowest + _WAY_BACK * (1 - self._lowest))
        recent = np.zeros(len(ids), bool)
        recent[rows] = ~returned | (clock_s - self._stored_s < _SHORTEST_LAP_S)
        return recent
