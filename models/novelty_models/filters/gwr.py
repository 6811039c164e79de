"""The Grow-When-Required network: prototypes that habituate, and a new one wherever none fits."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from novelty_models.arrays import Floats, Ints, Mask
from novelty_models.kernels import kernel

_NO_EDGE = -1


class GwrSettings(NamedTuple):
    """The paper's constants. Activation is exp(-distance^2), and h0 = S = 1."""

    activation_threshold: float = 0.9
    habituation_threshold: float = 0.3
    neighbour_share: float = 0.1  # eta
    learning_rate: float = 0.1  # epsilon
    tau: float = 3.33
    alpha: float = 1.05
    oldest_edge: int = 20
    most_nodes: int = 256


@kernel
def _remove(node: int, weights: Floats, habituation: Floats, ages: Ints, count: int) -> int:
    """The last node takes its slot."""
    last = count - 1
    weights[node], habituation[node] = weights[last], habituation[last]
    ages[node, :] = ages[last, :]
    ages[:, node] = ages[:, last]
    ages[last, :], ages[:, last], ages[node, node] = _NO_EDGE, _NO_EDGE, _NO_EDGE
    return last


@kernel
def _link(ages: Ints, one: int, other: int, age: int) -> None:
    ages[one, other], ages[other, one] = age, age


@kernel
def _learn(x: Floats, weights: Floats, habituation: Floats, ages: Ints, count: int, settings: GwrSettings) -> int:
    if count < 2:
        weights[count], habituation[count] = x, 1
        return count + 1
    squares = np.empty(count, np.float32)
    for node in range(count):
        total, weight = np.float32(0), weights[node]
        for at in range(len(x)):
            total += (x[at] - weight[at]) ** 2
        squares[node] = total
    winner = int(squares.argmin())
    nearest, squares[winner] = squares[winner], 1e30
    second = int(squares.argmin())
    _link(ages, winner, second, 0)
    if np.exp(-nearest) < settings.activation_threshold and habituation[winner] < settings.habituation_threshold:
        weights[count], habituation[count] = (x + weights[winner]) / 2, 1
        _link(ages, count, winner, 0)
        _link(ages, count, second, 0)
        _link(ages, winner, second, _NO_EDGE)
        count += 1
    for node in range(count):
        if node == winner or ages[winner, node] != _NO_EDGE:
            # A node just inserted is nearer than the winner; its share is capped.
            activation_ratio = np.exp(nearest - squares[node]) if node < len(squares) else 1.0
            share = 1.0 if node == winner else settings.neighbour_share * activation_ratio
            rate, weight = np.float32(share * settings.learning_rate), weights[node]
            for at in range(len(x)):
                weight[at] += rate * (x[at] - weight[at])
            habituation[node] += share * (settings.alpha * (1 - habituation[node]) - 1) / settings.tau
            if node != winner:
                age = ages[winner, node] + 1
                _link(ages, winner, node, age if age <= settings.oldest_edge else _NO_EDGE)
    for node in range(count - 1, -1, -1):
        if count > 2 and ages[node, :count].max() == _NO_EDGE:
            count = _remove(node, weights, habituation, ages, count)
    if count > settings.most_nodes:  # the least habituated of the older nodes has been the least use
        count = _remove(int(habituation[: count - 1].argmax()), weights, habituation, ages, count)
    return count


class Gwr:
    def __init__(self, length: int, settings: GwrSettings | None = None) -> None:
        self.settings = settings or GwrSettings()
        slots = self.settings.most_nodes + 1
        self._weights, self._habituation = np.zeros((slots, length), np.float32), np.ones(slots, np.float32)
        self._ages = np.full((slots, slots), _NO_EDGE, np.int16)
        self._count = 0
        self._squares: Floats | None = None

    @property
    def size(self) -> dict[str, int]:
        return {"nodes": self._count, "edges": int((self._ages != _NO_EDGE).sum()) // 2}

    def prototypes(self) -> Floats:
        return self._weights[: self._count].copy()

    def move_nodes(self, weights: Floats) -> None:
        self._weights[: self._count], self._squares = weights, None

    def _nearest(self, vectors: Floats) -> tuple[Floats, Ints]:
        if not self._count:
            return np.ones(len(vectors), np.float32), np.zeros(len(vectors), int)
        nodes = self._weights[: self._count]
        if self._squares is None:
            self._squares = np.einsum("ij,ij->i", nodes, nodes)
        squares = self._squares[:, None] - 2 * (nodes @ vectors.T) + np.einsum("ij,ij->i", vectors, vectors)
        return np.sqrt(np.maximum(squares.min(axis=0), 0)), squares.argmin(axis=0)

    def scores(self, vectors: Floats) -> Floats:
        """The distance to the nearest node."""
        return self._nearest(vectors)[0]

    def novel(self, vectors: Floats) -> Mask:
        """The paper's test: a poor match to a node that has habituated."""
        distances, winners = self._nearest(vectors)
        poor = np.exp(-(distances**2)) < self.settings.activation_threshold
        novel: Mask = poor & (self._habituation[winners] < self.settings.habituation_threshold)
        return novel

    def learn(self, vectors: Floats) -> None:
        for vector in np.ascontiguousarray(vectors, np.float32):
            self._count = _learn(vector, self._weights, self._habituation, self._ages, self._count, self.settings)
        self._squares = None

    def state(self) -> dict[str, Floats]:
        used = np.s_[: self._count]
        return {"nodes": self._weights[used], "habituation": self._habituation[used], "ages": self._ages[used, used]}

    def restore(self, state: Mapping[str, Floats]) -> None:
        self._count = len(state["nodes"])
        used = np.s_[: self._count]
        self.move_nodes(state["nodes"])
        self._habituation[used], self._ages[used, used] = state["habituation"], state["ages"]
