"""Sorts things into groups by the links between them."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

from scipy.cluster.hierarchy import DisjointSet

Item = TypeVar("Item", bound=Hashable)


def groups(linked: Iterable[Iterable[Item]]) -> list[set[Item]]:
    """Each of `linked` names things that belong together."""
    sets = DisjointSet()
    for first, *others in linked:
        sets.add(first)
        for other in others:
            sets.add(other)
            sets.merge(first, other)
    return list(sets.subsets())
