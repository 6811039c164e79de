"""One look's search of the stored views: a shortlist by descriptor, scored by token matches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_novelty.memory.views import StoredView, ViewStore
from novelty_models.arrays import Floats, Ints
from novelty_models.geometry.registration import Query, Registration
from novelty_models.runtime import Runtime

# Places are numbered as they were first met. Those this near in number show much the same, or may share a vista.
NEIGHBOURHOOD, IN_SIGHT = 5, 10
STRANGERS = 4


@dataclass(frozen=True)
class Match:
    stored: StoredView
    registration: Registration

    @property
    def score(self) -> float:
        return self.registration.score

    @property
    def place(self) -> int:
        return self.stored.place


def elsewhere_than(place: int, places: Ints, likeness: Floats) -> Floats:
    """Passes over the place's neighbourhood, and puts what is in sight of it last."""
    distances = abs(places - place)
    return np.where(distances <= NEIGHBOURHOOD, -np.inf, likeness - 2 * (distances <= IN_SIGHT))


class Search:
    """A `likeness` has one value for each row of the index, and minus infinity for the views to pass over."""

    def __init__(self, views: ViewStore, query: Query, runtime: Runtime) -> None:
        self._views, self._query, self._runtime = views, query, runtime
        self.index = views.index
        self.matches: dict[int, Match] = {}

    def score(self, ids: list[int]) -> None:
        stored = (self._views.get(view_id) for view_id in dict.fromkeys(ids) if view_id not in self.matches)
        fresh = [Match(each, self._query.against(each.view)) for each in stored if each]
        self._runtime.map(lambda match: match.score, fresh)
        self.matches |= {match.stored.id: match for match in fresh}

    def shortlist(self, likeness: Floats, most: int) -> list[int]:
        rows = np.argpartition(-likeness, min(most, len(likeness) - 1))[:most]
        ids: list[int] = self.index["id"][np.sort(rows[np.isfinite(likeness[rows])])].tolist()
        return ids

    def likest(self, likeness: Floats, places: range, most: int = 1) -> list[int]:
        """The views of each place that are most like the query."""
        index, ids = self.index, []
        rows = np.flatnonzero((index["place"] >= places.start) & (index["place"] < places.stop) & np.isfinite(likeness))
        rows = rows[np.argsort(-likeness[rows], kind="stable")]
        for place in places:
            ids += index["id"][rows[index["place"][rows] == place][:most]].tolist()
        return ids

    def beyond(self, distance: int, places: Sequence[int]) -> list[Match]:
        return [each for each in self.matches.values() if all(abs(each.place - place) > distance for place in places)]

    def strangers(self, places: Sequence[int]) -> list[Match]:
        """The matches from elsewhere: out of sight of these places, if the memory is large enough for that."""
        out_of_sight = self.beyond(IN_SIGHT, places)
        return out_of_sight if len(out_of_sight) >= STRANGERS else self.beyond(NEIGHBOURHOOD, places)
