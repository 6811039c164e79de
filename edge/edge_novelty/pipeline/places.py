"""Which place is this? A global shortlist, token matches, then the order in which places were met."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from edge_novelty.memory.hints import Hint
from edge_novelty.memory.views import StoredView, ViewStore
from edge_novelty.pipeline.acceptance import Acceptance, beyond_any_look_alike
from edge_novelty.pipeline.own_views import OwnViews
from novelty_models.arrays import Floats, Mask
from novelty_models.geometry.registration import Query, Registration
from novelty_models.runtime import Runtime

REFERENCES = 5
_SHORTLIST, _STRANGERS, _NEIGHBOURHOOD = 4, 4, 5
# Places are numbered as they were first met, so the next look is mostly a few numbers on.
_STEP_ODDS = {-3: 0.01, -2: 0.03, -1: 0.08, 0: 0.25, 1: 0.35, 2: 0.17, 3: 0.07, 4: 0.04}
_JUMP_ODDS, _SHARPNESS = 0.001, 5
_KNOWN_ABOVE, _NEW_BELOW, _UNAMBIGUOUS_SHARE, _TWIN_SHARE, _LOOK_ALIKE_SHARE = 0.7, 0.3, 0.7, 0.92, 0.75
_SURE_ENOUGH_TO_MERGE = 0.99  # when teaching, a place stored twice does less harm than two stored as one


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

    @property
    def references(self) -> list[Match]:
        """The best views, and always the one that founded the place: later ones may have holes."""
        best = self.nearby[0].stored.place
        founder = min((match for match in self.nearby if match.stored.place == best), key=lambda match: match.stored.id)
        chosen = self.nearby[:REFERENCES]
        return chosen if founder in chosen else [*chosen[:-1], founder]


def _has_a_twin(best: Match, rival_score: float) -> bool:
    if rival_score > _TWIN_SHARE * best.score:
        return True
    return rival_score > _LOOK_ALIKE_SHARE * best.score and not beyond_any_look_alike(best.registration)


class Recogniser:
    def __init__(self, views: ViewStore, runtime: Runtime, pose_radius_m: float) -> None:
        self._views, self._runtime, self._pose_radius_m = views, runtime, pose_radius_m
        self._belief: dict[int, float] = {}
        self._own = OwnViews(views)
        self._acceptance = Acceptance()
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

    def _match(self, query: Query, ids: list[int], matches: dict[int, Match]) -> None:
        stored = [
            each for view_id in dict.fromkeys(ids) if view_id not in matches and (each := self._views.get(view_id))
        ]
        fresh = [Match(each, query.against(each.view)) for each in stored]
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

    def recognise(self, query: Query, hint: Hint, clock_s: float, teaching: bool = False) -> Recognition:
        index = self._views.index
        if not len(index):
            return Recognition("new")
        likeness, allowed = index.descriptors @ query.view.descriptor, self._allowed(hint)
        recent = self._own.not_yet_left(likeness, clock_s)
        stand = self._own.standing_at(query, recent & allowed, clock_s)
        # Views that may not be references still show what a look-alike scores, unless they are from just now.
        just_now = recent & (index["place"] >= index["place"][recent].max(initial=0) - _NEIGHBOURHOOD)
        elsewhere = np.where(just_now, -np.inf, likeness)
        likeness[~allowed | (recent & (index["place"] != (stand and stand.place)))] = -np.inf
        matches: dict[int, Match] = {}
        ids = ([stand.id] if stand else []) + self._shortlist(likeness, _SHORTLIST)
        if self._belief:
            last = max(self._belief, key=self._belief.__getitem__)
            ids += self._likest(likeness, range(last, last + 3))
        self._match(query, ids, matches)
        if not matches:
            return Recognition("new")
        prior = self._prior()
        place = max(matches.values(), key=lambda match: self._odds(match, prior)).stored.place
        founder = np.flatnonzero(index["place"] == place)[:1]
        ids = index["id"][founder[np.isfinite(likeness[founder])]].tolist()
        ids += self._likest(likeness, range(place - 1, place + 2), most=2)
        far = abs(index["place"] - place) > _NEIGHBOURHOOD
        if stand is None:
            ids += self._shortlist(np.where(far & allowed, elsewhere, -np.inf), _STRANGERS)
        self._match(query, ids, matches)
        eligible = [
            match for match in matches.values() if np.isfinite(likeness[index["id"].searchsorted(match.stored.id)])
        ]
        return self._decide(eligible, list(matches.values()), prior, hint, stand is not None, teaching)

    def _shortlist(self, likeness: Floats, most: int) -> list[int]:
        rows = np.argpartition(-likeness, min(most, len(likeness) - 1))[:most]
        ids: list[int] = self._views.index["id"][np.sort(rows[np.isfinite(likeness[rows])])].tolist()
        return ids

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
        self,
        matches: list[Match],
        scored: list[Match],
        prior: dict[int, float],
        hint: Hint,
        standing: bool,
        teaching: bool,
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
        others = [
            each for each in matches if each is not best and each.score >= (0.3 if each in near else 0.9) * best.score
        ]
        nearby = [best, *sorted(others, key=lambda match: -match.score)]
        if self._oriented:  # acceptance will register the best one, and the other threads need not wait for that
            self._runtime.map(lambda match: match.registration.bent, nearby[: self._runtime.threads])
        probability = self._acceptance.update(
            best.registration, strangers, expected, vouched, standing, self._own.holds(best.stored.id)
        )
        self._belief = {other: value / total for other, value in odds.items()}
        share = sum(belief for other, belief in self._belief.items() if abs(other - place) <= _NEIGHBOURHOOD)
        # Only the way that led here can tell twins apart.
        twinned = not self._oriented and _has_a_twin(best, max(strangers, default=0))
        self._oriented = probability > _KNOWN_ABOVE and (standing or (share > _UNAMBIGUOUS_SHARE and not twinned))
        if self._oriented and (probability >= _SURE_ENOUGH_TO_MERGE or not teaching):
            return Recognition("known", nearby)
        return Recognition("new" if probability < _NEW_BELOW else "doubtful", nearby)
