"""The merged memory's spots. Without poses, two findings can only be compared in a keyframe that stands for both."""

from functools import lru_cache

from edge_novelty.groups import groups
from edge_novelty.map.boxes import Box, Correspondence
from edge_novelty.map.findings import Finding
from edge_novelty.map.links import Link
from edge_novelty.merging.keyframes import Stored
from novelty_models.geometry.registration import Registration

_MOST_CARRIED = 12  # of a finding's anchors; each costs a registration


class Spots:
    def __init__(self, ordered: list[Stored], links: set[Link]) -> None:
        spots = groups(link[:2] for link in links if link.kind == "same")
        self._first_of = {other: first for first, *others in map(sorted, spots) for other in others}
        self._view = lru_cache(32)(lambda keyframe: ordered[keyframe - 1].load().view)

    @property
    def links(self) -> set[Link]:
        """A spot's further views all link to its first."""
        return {Link(other, first, "same") for other, first in self._first_of.items()}

    def carried(self, finding: Finding) -> dict[int, Box]:
        """Its box in the first views of the spots from which it was surest."""
        further = [at for at in finding.anchors if self._first_of.get(at, at) not in finding.anchors]
        found: dict[int, Box | None] = {}
        for keyframe in sorted(further, key=lambda at: -finding.anchors[at].confidence)[:_MOST_CARRIED]:
            if (first := self._first_of[keyframe]) not in found:
                matches = Correspondence.of(Registration(self._view(keyframe), self._view(first)))
                found[first] = matches.from_live(finding.anchors[keyframe].box)
        return {first: box for first, box in found.items() if box}
