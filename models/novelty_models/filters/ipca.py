"""Incremental PCA (Artač, Jogan and Leonardis): what the eigenspace cannot rebuild is novel, and extends it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from novelty_models.arrays import Floats, Mask
from novelty_models.kernels import kernel


class IpcaSettings(NamedTuple):
    """The paper's constants. Its cut stops all learning once a few hundred vectors are stored; 0 turns it off."""

    residual_threshold: float = 0.2
    eigenvalue_cut: float = 0.01  # as a share of the largest
    most_dimensions: int = 128
    most_vectors: int = 512


@kernel
def _split(centred: Floats, axes: Floats) -> tuple[Floats, Floats]:
    """Coordinates and residual. Taking off one axis at a time keeps the residual orthogonal in float32."""
    coordinates, residual = np.empty(len(axes), np.float32), centred.copy()
    for index in range(len(axes)):
        axis, along = axes[index], np.float32(0)
        for at in range(len(axis)):
            along += axis[at] * residual[at]
        for at in range(len(axis)):
            residual[at] -= along * axis[at]
        coordinates[index] = along
    return coordinates, residual


class Ipca:
    def __init__(self, length: int, settings: IpcaSettings | None = None) -> None:
        self.settings = settings or IpcaSettings()
        self.mean: Floats = np.zeros(length, np.float32)
        self.axes: Floats = np.zeros((0, length), np.float32)  # orthonormal rows, the largest eigenvalue first
        self._stored: Floats = np.zeros((0, 0), np.float32)  # the learned vectors' coordinates

    @property
    def size(self) -> dict[str, int]:
        return {"vectors": len(self._stored), "dimensions": len(self.axes)}

    @property
    def variances(self) -> Floats:
        variances: Floats = (self._stored**2).sum(axis=0) / max(len(self._stored), 1)
        return variances

    def prototypes(self) -> Floats:
        rebuilt: Floats = self._stored @ self.axes + self.mean
        return rebuilt

    def project(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Coordinates, and the lengths of the residuals."""
        centred = vectors - self.mean
        coordinates = (self.axes @ centred.T).T
        left = np.einsum("ij,ij->i", centred, centred) - np.einsum("ij,ij->i", coordinates, coordinates)
        return coordinates, np.sqrt(np.maximum(left, 0))

    def scores(self, vectors: Floats) -> Floats:
        return self.project(vectors)[1]

    def novel(self, vectors: Floats) -> Mask:
        return self.scores(vectors) > self.settings.residual_threshold

    def learn(self, vectors: Floats) -> None:
        extended = False
        for vector in np.ascontiguousarray(vectors, np.float32):
            if not len(self._stored):
                self.mean, self._stored = vector.copy(), np.zeros((1, 0), np.float32)
            coordinates, residual = _split(vector - self.mean, self.axes)
            length = np.linalg.norm(residual)
            if length > self.settings.residual_threshold:
                self.axes = np.vstack([self.axes, residual / length])
                self._stored = np.vstack([np.pad(self._stored, [(0, 0), (0, 1)]), np.append(coordinates, length)])
                extended = True
                if self.settings.eigenvalue_cut:
                    self._rotate()
        # With no cut, rotating changes no residual, so once serves for all the vectors.
        if extended and not self.settings.eigenvalue_cut:
            self._rotate()

    def _rotate(self) -> None:
        """The paper's step 7: a batch PCA of the stored coordinates."""
        stored = self._stored[-self.settings.most_vectors :]
        centre = stored.mean(axis=0)
        variances, directions = np.linalg.eigh((stored - centre).T @ (stored - centre))
        wanted = int((variances > max(self.settings.eigenvalue_cut, 1e-6) * variances[-1]).sum())
        kept = np.ascontiguousarray(directions[:, ::-1][:, : min(wanted, self.settings.most_dimensions)])
        self.mean, self.axes, self._stored = (
            self.mean + centre @ self.axes,
            kept.T @ self.axes,
            (stored - centre) @ kept,
        )

    def state(self) -> dict[str, Floats]:
        return {"mean": self.mean, "axes": self.axes, "stored": self._stored}

    def restore(self, state: Mapping[str, Floats]) -> None:
        self.mean = state["mean"].reshape(self.mean.shape)
        self.axes = state["axes"].reshape(state["stored"].shape[1], len(self.mean))
        self._stored = state["stored"]
