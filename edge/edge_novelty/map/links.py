"""How keyframes are joined. Junctions, a loop's seam and a place stored twice are all just links."""

from collections import defaultdict
from typing import Literal, NamedTuple

# `next`: came next, and shares some of the view. `jump`: came next, and shares nothing. `same`: shows the same.
LinkKind = Literal["next", "jump", "same"]


class Link(NamedTuple):
    source: int
    target: int
    kind: LinkKind


class Links:
    def __init__(self) -> None:
        self._onward: dict[int, dict[int, LinkKind]] = defaultdict(dict)
        self._back: dict[int, dict[int, LinkKind]] = defaultdict(dict)
        self._same: dict[int, list[int]] = defaultdict(list)

    def add(self, link: Link) -> None:
        source, target, kind = link
        if kind != "same":
            self._onward[source][target] = self._back[target][source] = kind
        elif target not in self._same[source]:
            self._same[source].append(target)
            self._same[target].append(source)

    def remove(self, keyframe: int) -> None:
        for target in self._onward.pop(keyframe, ()):
            del self._back[target][keyframe]
        for source in self._back.pop(keyframe, ()):
            del self._onward[source][keyframe]
        for other in self._same.pop(keyframe, ()):
            self._same[other].remove(keyframe)

    def spot(self, keyframe: int) -> list[int]:
        """The keyframes that show the same as this one, the oldest first."""
        oldest = min([keyframe, *self._same.get(keyframe, ())])
        return sorted({oldest, keyframe, *self._same.get(oldest, ())})

    def reach(self, keyframe: int, most: int, jumps: bool = False) -> dict[int, int]:
        """The keyframes up to `most` links away, and how many: positive ahead, negative behind, 0 for the same spot."""
        steps = dict.fromkeys(self.spot(keyframe), 0)
        fronts = {1: list(steps), -1: list(steps)}
        for count in range(1, most + 1):
            for sign, links in ((1, self._onward), (-1, self._back)):
                found = [
                    same
                    for each in fronts[sign]
                    for other, kind in links.get(each, {}).items()
                    if other not in steps and (jumps or kind == "next")
                    for same in self.spot(other)
                ]
                fronts[sign] = [each for each in dict.fromkeys(found) if each not in steps]
                steps |= dict.fromkeys(fronts[sign], sign * count)
        return steps
