"""The paper's proposed next step: a GWR network in the incremental eigenspace, with the Mahalanobis distance."""

from collections.abc import Mapping

import numpy as np

from novelty_models.arrays import Floats, Mask
from novelty_models.filters.gwr import Gwr, GwrSettings
from novelty_models.filters.ipca import Ipca, IpcaSettings

# The variance given to every direction besides its eigenvalue, those outside the eigenspace included.
# Distances are in units of its root, so that the network's own thresholds keep their meaning.
_NOISE_VARIANCE = 0.002


class Hybrid:
    def __init__(self, length: int, network: GwrSettings | None = None, space: IpcaSettings | None = None) -> None:
        self._space = Ipca(length, space)
        self._network = Gwr(self._space.settings.most_dimensions, network)
        self._whitening = self._current_whitening()

    def _current_whitening(self) -> Floats:
        whitening: Floats = np.sqrt(_NOISE_VARIANCE / (self._space.variances + _NOISE_VARIANCE)).astype(np.float32)
        return whitening

    @property
    def size(self) -> dict[str, int]:
        return {"nodes": self._network.size["nodes"], "dimensions": self._space.size["dimensions"]}

    def _whitened(self, coordinates: Floats) -> Floats:
        padded = np.zeros((len(coordinates), self._space.settings.most_dimensions), np.float32)
        padded[:, : len(self._whitening)] = coordinates * self._whitening
        return padded

    def _node_coordinates(self) -> Floats:
        coordinates: Floats = self._network.prototypes()[:, : len(self._whitening)] / self._whitening
        return coordinates

    def prototypes(self) -> Floats:
        rebuilt: Floats = self._node_coordinates() @ self._space.axes + self._space.mean
        return rebuilt

    def scores(self, vectors: Floats) -> Floats:
        """The Mahalanobis distance to the nearest node."""
        coordinates, residuals = self._space.project(vectors)
        distances: Floats = np.hypot(self._network.scores(self._whitened(coordinates)), residuals)
        return distances

    def novel(self, vectors: Floats) -> Mask:
        coordinates, residuals = self._space.project(vectors)
        novel: Mask = self._network.novel(self._whitened(coordinates)) | (
            residuals > self._space.settings.residual_threshold
        )
        return novel

    def learn(self, vectors: Floats) -> None:
        nodes, axes, mean = self._node_coordinates(), self._space.axes, self._space.mean
        self._space.learn(vectors)
        if self._space.axes is not axes:
            self._whitening = self._current_whitening()
            moved = nodes @ (axes @ self._space.axes.T) + self._space.project(mean[None])[0]
            self._network.move_nodes(self._whitened(moved))
        self._network.learn(self._whitened(self._space.project(vectors)[0]))

    def state(self) -> dict[str, Floats]:
        return self._network.state() | self._space.state()

    def restore(self, state: Mapping[str, Floats]) -> None:
        self._network.restore(state)
        self._space.restore(state)
        self._whitening = self._current_whitening()
