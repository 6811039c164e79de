"""Which place is this? A global shortlist, token matches, then the order in which places were met."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from edge_novelty.memory.hints import Hint
from edge_novelty.memory.views import ViewStore
from edge_novelty.pipeline.acceptance import Acceptance, Circumstances, has_a_twin
from edge_novelty.pipeline.approach import Approach
from edge_novelty.pipeline.copies import Copies
from edge_novelty.pipeline.own_views import OwnViews
from edge_novelty.pipeline.search import NEIGHBOURHOOD, STRANGERS, Match, Search, elsewhere_than
from novelty_models.arrays import Mask
from novelty_models.geometry.registration import Query
from novelty_models.runtime import Runtime

REFERENCES, _SHORTLIST = 5, 4
# The next look is mostly a few numbers on.
_STEP_ODDS = {-3: 0.01, -2: 0.03, -1: 0.08, 0: 0.25, 1: 0.35, 2: 0.17, 3: 0.07, 4: 0.04}
_JUMP_ODDS, _SHARPNESS = 0.001, 5
_KNOWN_ABOVE, _NEW_BELOW, _UNAMBIGUOUS_SHARE = 0.7, 0.3, 0.7
_SURE_ENOUGH_TO_MERGE = 0.99  # when teaching, a place stored twice does less harm than two stored as one


@dataclass(frozen=True)
class Recognition:
    outcome: Literal["known", "new", "doubtful"]
    nearby: list[Match] = field(default_factory=list)  # the views that show the likeliest place, the best first

    @property
    def references(self) -> list[Match]:
        """The best views, and always the one that founded the place: later ones may have holes."""
        best = self.nearby[0].place
        founder = min((match for match in self.nearby if match.place == best), key=lambda match: match.stored.id)
        chosen = self.nearby[:REFERENCES]
        return chosen if founder in chosen else [*chosen[:-1], founder]


class _Route:
    """Where along the stored route the camera is believed to be."""

    def __init__(self) -> None:
        self.belief: dict[int, float] = {}
        self._prior: dict[int, float] = defaultdict(float)

    def odds(self, match: Match) -> float:
        return float((match.score + 0.01) ** _SHARPNESS * (self._prior[match.place] + _JUMP_ODDS))

    def leads_to(self, place: int) -> float:
        return sum(self._prior[place + step] for step in (-1, 0, 1))

    def update(self, matches: list[Match]) -> None:
        odds = {match.place: self.odds(match) for match in sorted(matches, key=self.odds)}
        total = sum(odds.values())
        self.belief, self._prior = {place: value / total for place, value in odds.items()}, defaultdict(float)
        for place, belief in self.belief.items():
            for step, step_odds in _STEP_ODDS.items():
                self._prior[place + step] += belief * step_odds

    def share(self, place: int) -> float:
        return sum(belief for other, belief in self.belief.items() if abs(other - place) <= NEIGHBOURHOOD)


def _showing_the_same(best: Match, matches: list[Match]) -> list[Match]:
    def least(match: Match) -> float:
        return best.score * (0.3 if abs(match.place - best.place) <= NEIGHBOURHOOD else 0.9)

    others = [each for each in matches if each is not best and each.score >= least(each)]
    return [best, *sorted(others, key=lambda match: -match.score)]


class Recogniser:
    def __init__(self, views: ViewStore, runtime: Runtime, pose_radius_m: float) -> None:
        self._views, self._runtime, self._pose_radius_m = views, runtime, pose_radius_m
        self._own, self._route, self._acceptance = OwnViews(views), _Route(), Acceptance()
        self._copies, self._approach = Copies(self._acceptance), Approach()
        self._oriented = False

    def stored(self, view_id: int, clock_s: float) -> None:
        self._own.add(view_id, clock_s)

    def start_afresh(self) -> None:
        self._approach = Approach()

    def _allowed(self, hint: Hint) -> Mask:
        index = self._views.index
        allowed: Mask = np.ones(len(index), bool)
        if hint.waypoint is not None:
            allowed &= np.equal(index["waypoint"], hint.waypoint) | np.equal(index["waypoint"], None)  # type: ignore[call-overload]
        if not np.isnan(hint.x_m):
            allowed &= ~(np.linalg.norm(index["position"] - hint[1:], axis=1) > self._pose_radius_m)
        return allowed

    def recognise(self, query: Query, hint: Hint, clock_s: float, teaching: bool = False) -> Recognition:
        index, search = self._views.index, Search(self._views, query, self._runtime)
        if not len(index):
            return Recognition("new")
        likeness, allowed = index.descriptors @ query.view.descriptor, self._allowed(hint)
        recent = self._own.not_yet_left(likeness, clock_s)
        stand = self._own.standing_at(query, recent & allowed, clock_s)
        eligible = np.where(allowed & (~recent | (index["place"] == (stand and stand.place))), likeness, -np.inf)
        ids = ([stand.id] if stand else []) + search.shortlist(eligible, _SHORTLIST)
        if belief := self._route.belief:
            last = max(belief, key=belief.__getitem__)
            ids += search.likest(eligible, range(last, last + 3))
        search.score(ids)
        if not search.matches:
            return Recognition("new")
        place = max(search.matches.values(), key=self._route.odds).place
        founder = np.flatnonzero(index["place"] == place)[:1]
        ids = index["id"][founder[np.isfinite(eligible[founder])]].tolist()
        ids += search.likest(eligible, range(place - 1, place + 2), most=2)
        # Views that may not be references still show what a look-alike scores, unless they are from just now.
        just_now = recent & (index["place"] >= index["place"][recent].max(initial=0) - NEIGHBOURHOOD)
        elsewhere = np.where(allowed & ~just_now & (stand is None), likeness, -np.inf)
        elsewhere = elsewhere_than(place, index["place"], elsewhere)
        search.score(ids + search.shortlist(elsewhere, STRANGERS))
        copies = self._copies.find(search, place, elsewhere)
        matches = [each for at, each in search.matches.items() if np.isfinite(eligible[index["id"].searchsorted(at)])]
        found = self._decide(search, matches, copies, hint, stand is not None, teaching)
        has_left = self._approach.has_left(found.nearby, query, clock_s)
        return replace(found, outcome="doubtful") if has_left and found.outcome == "known" else found

    def _decide(
        self, search: Search, matches: list[Match], copies: list[int], hint: Hint, standing: bool, teaching: bool
    ) -> Recognition:
        index, best = self._views.index, max(matches, key=self._route.odds)
        nearby = _showing_the_same(best, matches)
        if self._oriented:  # acceptance will register the best one, and the other threads need not wait for that
            self._runtime.map(lambda match: match.registration.bent, nearby[: self._runtime.threads])
        circumstances = Circumstances(
            expected=self._route.leads_to(best.place),
            vouched=hint.waypoint is not None and hint.waypoint in index["waypoint"][index["place"] == best.place],
            standing=standing,
            same_pass=self._own.holds(best.stored.id),
        )
        strangers = [match.score for match in search.strangers([best.place, *copies])]
        probability = self._acceptance.update(best.registration, strangers, circumstances)
        self._route.update(matches)
        # Only the way that led here can tell twins apart.
        rivals = [match.score for match in search.beyond(NEIGHBOURHOOD, [best.place])]
        twinned = not self._oriented and has_a_twin(best.registration, max(rivals, default=0))
        unambiguous = standing or (self._route.share(best.place) > _UNAMBIGUOUS_SHARE and not twinned)
        self._oriented = probability > _KNOWN_ABOVE and unambiguous
        if self._oriented and (probability >= _SURE_ENOUGH_TO_MERGE or not teaching):
            return Recognition("known", nearby)
        return Recognition("new" if probability < _NEW_BELOW else "doubtful", nearby)
