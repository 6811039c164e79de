"""The paper's section 2.2: graph cuts that alternate with kernel density estimates of both regions."""

from itertools import product
from typing import Literal, NamedTuple, get_args

import cv2
import numpy as np

from novelty_models.arrays import Floats, Image, Mask, resized
from novelty_models.cuts import cut, edge_weights

Prior = Literal["H", "SF", "S"]
MOST_ITERATIONS, _KDE_STRIDE, _BOUNDARY_SIGMA = 25, 2, 0.12
_COLUMNS = {"C": [0, 1, 2], "S": [3, 4, 5], "P": [6, 7]}


class CutSettings(NamedTuple):
    features: str  # of C, S and P: colour, three SIFT components and position
    bandwidth: float  # h
    smoothness: float  # lambda
    margin: float  # m0
    prior: Prior


def _pool() -> list[CutSettings]:
    """50 settings around the paper's ten best, with every prior and feature set among them."""
    priors: tuple[Prior, ...] = get_args(Prior)
    pool = [CutSettings("CSP", *values) for values in product((0.5, 0.75), (0.5, 2.0, 5.0), (0.1, 0.4), priors)]
    pool += [CutSettings(kinds, 0.5, 1.0, 0.3, prior) for kinds in ("C", "CP", "CS", "SP") for prior in priors]
    return [*pool, CutSettings("CSP", 0.66, 10.0, 0.4, "SF"), CutSettings("CSP", 1.0, 10.0, 0.4, "SF")]


POOL = _pool()


def boundaries(lab: Image) -> Floats:
    """In place of gPb: the colour gradient at three scales, from 0 to 1."""
    strength = np.zeros(lab.shape[:2], np.float32)
    for sigma in (0.7, 1.4, 2.8):
        smooth = cv2.GaussianBlur(lab.astype(np.float32) * np.array([1, 2.5, 2.5], np.float32), (0, 0), sigma)
        strength += sigma * np.sqrt(sum(cv2.Sobel(smooth, -1, dx, 1 - dx) ** 2 for dx in (0, 1)).sum(axis=2))  # type: ignore[union-attr]
    return np.minimum(strength / (np.quantile(strength, 0.99) + 1), 1).astype(np.float32)  # type: ignore[no-any-return]


def _whitened(points: Floats, most: int) -> Floats:
    """The first `most` principal components, each of unit variance."""
    centred = points - points.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(points))
    whitened: Floats = centred @ (directions / np.sqrt(np.maximum(variances, 0) + 1e-4))[:, -most:]
    return whitened.astype(np.float32)


def _prior_log_odds(probability: Floats, prior: Prior) -> Floats:
    """The paper's table 2."""
    novel = np.clip(probability, 1e-4, 1 - 1e-4)
    if prior == "H":
        novel = np.full_like(novel, novel.mean())
    odds: Floats = np.log(novel) if prior == "SF" else np.log(novel / (1 - novel))
    return odds


class IteratedCuts:
    """Any number of settings on one picture, at half its size. Each kernel matrix is built once."""

    def __init__(self, lab: Image, descriptors: Image, probability: Floats) -> None:
        self._shape, half = probability.shape, (lab.shape[0] // 2, lab.shape[1] // 2)
        self._probability, small = resized(probability, half), resized(np.ascontiguousarray(lab), half)
        self._weights = edge_weights(boundaries(small)[..., None], _BOUNDARY_SIGMA)
        self._grid = half[0] // _KDE_STRIDE, half[1] // _KDE_STRIDE
        every = np.s_[_KDE_STRIDE :: 2 * _KDE_STRIDE]
        components = _whitened(descriptors[every, every].reshape(-1, descriptors.shape[2]).astype(np.float32), 3)
        self._points = np.hstack(
            [resized(small, self._grid).reshape(-1, 3), components, np.indices(self._grid).reshape(2, -1).T]
        )
        self._kernels: dict[tuple[str, float], Floats] = {}

    def _kernel(self, features: str, bandwidth: float) -> Floats:
        if (features, bandwidth) not in self._kernels:
            columns = [column for kind in features for column in _COLUMNS[kind]]
            points = _whitened(self._points[:, columns], len(columns)) / np.float32(bandwidth)
            half_squares = (points**2).sum(axis=1) / 2
            exponents = points @ points.T - half_squares[:, None] - half_squares
            self._kernels[features, bandwidth] = np.exp(np.clip(exponents, -40, 0, out=exponents), out=exponents)
        return self._kernels[features, bandwidth]

    def _likelihood_log_odds(self, kernel: Floats, novel: Mask, background: Mask) -> Floats:
        members = np.array([resized(region.astype(np.float32), self._grid).ravel() for region in (novel, background)])
        densities = (members / members.sum(axis=1, keepdims=True)) @ kernel + 1e-9
        return resized(np.log(densities[0] / densities[1]).reshape(self._grid), novel.shape)

    def segment(self, settings: CutSettings) -> Floats:
        """From 0 to 1 at the picture's size: the labelling, enlarged."""
        novel, background = self._probability > 0.5 + settings.margin, self._probability < 0.5 - settings.margin
        prior = _prior_log_odds(self._probability, settings.prior)
        for _ in range(MOST_ITERATIONS):
            if not (novel.any() and background.any()):
                break
            likelihood = self._likelihood_log_odds(
                self._kernel(settings.features, settings.bandwidth), novel, background
            )
            novel, before = cut(likelihood + prior, settings.smoothness * self._weights), novel
            background = ~novel
            if np.count_nonzero(novel != before) <= 0.005 * np.count_nonzero(novel):
                break
        return resized(novel.astype(np.float32), self._shape)
