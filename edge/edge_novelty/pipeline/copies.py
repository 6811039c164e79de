"""A place that was not recognised, by night or in snow, is stored again under another number.

Taken for strangers, such copies would make every later revisit look poor, and the place would be stored a third time.
"""

from edge_novelty.pipeline.acceptance import Acceptance
from edge_novelty.pipeline.search import IN_SIGHT, NEIGHBOURHOOD, STRANGERS, Match, Search, elsewhere_than
from novelty_models.arrays import Floats

_MOST_COPIES, _SPREADS_TO_BEGIN, _SPREADS_TO_GO_ON = 2, 3.0, 1.0


class Copies:
    """A copy is far away in number, and yet stands out from the true strangers as a revisit does."""

    def __init__(self, acceptance: Acceptance) -> None:
        self._acceptance = acceptance
        self._last: list[int] = []

    def _stands_out(self, rival: Match, strangers: list[Match]) -> bool:
        followed = any(abs(rival.place - place) <= NEIGHBOURHOOD for place in self._last)
        spreads = self._acceptance.spreads(rival.score, [each.score for each in strangers])
        return spreads >= (_SPREADS_TO_GO_ON if followed else _SPREADS_TO_BEGIN)

    def find(self, search: Search, place: int, elsewhere: Floats) -> list[int]:
        """Every number of this place, or none if it has one. Strangers from `elsewhere` make up for the copies."""
        rivals: list[Match] = []
        places, usual = [place], dict(search.matches)
        for _ in range(_MOST_COPIES):
            rival = max(search.beyond(IN_SIGHT, places), key=lambda match: match.score, default=None)
            if rival is None or not self._stands_out(rival, []):
                break
            rivals.append(rival)
            places.append(rival.place)
            elsewhere = elsewhere_than(rival.place, search.index["place"], elsewhere)
            search.score(search.shortlist(elsewhere, STRANGERS))
        copies = [rival.place for rival in rivals if self._stands_out(rival, search.strangers(places))]
        if not copies:  # the best of more strangers would be a harsher yardstick than other looks have
            search.matches = usual
        self._last = [place, *copies] if copies else []
        return self._last
