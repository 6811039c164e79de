"""Registers a reference to a query: a homography, a smooth correction for parallax, then dense flow."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import cv2
import numpy as np

from novelty_models.arrays import Floats, Image, Mask, Shape, grown
from novelty_models.geometry.matching import Matches, coherent, corner_matches, token_matches
from novelty_models.lazy import lazy
from novelty_models.runtime import Runtime
from novelty_models.views import CELLS_PER_TOKEN, View

_FEWEST_MATCHES = 8
_LARGEST_PARALLAX_CELLS = 5 * CELLS_PER_TOKEN
_per_thread = threading.local()


@lru_cache(maxsize=16)
def identity_map(shape: tuple[int, int]) -> Floats:
    """(height, width, 2): each cell's own x, y."""
    ys, xs = np.indices(shape, np.float32)
    return np.dstack([xs, ys])


def warp(image: Image, where: Floats) -> Image:
    return cv2.remap(image, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def warp_mask(mask: Mask, where: Floats) -> Mask:
    """What falls outside the mask's own frame is False."""
    return cv2.remap(mask.view(np.uint8), where, None, cv2.INTER_NEAREST) > 0


def transformed(points: Floats, homography: Floats) -> Floats:
    """`points` is (..., 2)."""
    return cv2.perspectiveTransform(points.reshape(1, -1, 2), homography).reshape(points.shape)


def _plausible(homography: Floats | None, shape: Shape) -> bool:
    """A revisit may pan and zoom, but does not mirror, fold or send a corner to the horizon."""
    if homography is None or not np.isfinite(homography).all():
        return False
    corners = np.array([[0, 0, 1], [shape[1], 0, 1], [0, shape[0], 1], [shape[1], shape[0], 1]])
    depths = corners @ homography[2]
    if depths.min() <= 0.4 * depths.max():
        return False
    return bool(0.1 < np.linalg.det(homography) / depths.mean() ** 3 < 10)


def _fit(matches: Matches, tolerance: float, shape: Shape) -> Floats | None:
    if len(matches) < _FEWEST_MATCHES:
        return None
    homography, _ = cv2.findHomography(matches.here, matches.there, cv2.USAC_FAST, tolerance, maxIters=400)
    if _plausible(homography, shape):
        return homography
    similar, _ = cv2.estimateAffinePartial2D(matches.here, matches.there, ransacReprojThreshold=2 * tolerance)
    homography = None if similar is None else np.vstack([similar, [0, 0, 1]])
    return homography if _plausible(homography, shape) else None


def _residuals(matches: Matches, homography: Floats) -> Floats:
    residuals: Floats = matches.there - transformed(matches.here, homography) if len(matches) else matches.there
    return residuals


@dataclass(frozen=True, eq=False)
class Registration:
    """Where each cell of `query` lies in `reference`. Maps are (height, width, 2) as x, y; each is made on demand."""

    query: View
    reference: View
    products: Callable[[Floats, Floats], Floats] = np.inner  # of every row with every row; a GPU may do it

    def reversed(self) -> "Registration":
        back = Registration(self.reference, self.query, self.products)
        vars(back)["similarity"] = cv2.transpose(self.similarity)
        return back

    @lazy
    def similarity(self) -> Floats:
        """(query tokens, reference tokens), averaged over the matching layers."""
        return self.products(self.query.matching_tokens, self.reference.matching_tokens)

    @lazy
    def tokens(self) -> Matches:
        matches = token_matches(self.similarity, self.query.grid[1], self.reference.grid[1])
        if self.query.unobserved is not None:
            matches = matches.where(~self.query.unobserved[tuple(matches.here[:, ::-1].astype(int).T)])
        return coherent(matches)

    @lazy
    def score(self) -> float:
        """From 0 for unrelated views to 1 for the same one: the tokens that match coherently, by their similarity."""
        return float(self.tokens.similarity.sum() / max(self.query.observed_tokens.sum(), 1))

    @property
    def is_scored(self) -> bool:
        return "score" in vars(self)

    @lazy
    def corners(self) -> Matches:
        return coherent(corner_matches(self.query, self.reference))

    @lazy
    def _best_fit(self) -> tuple[float, Floats]:
        """Tokens survive seasons but align any car with any other; corners are exact but fragile. The pictures vote."""
        shape = self.query.shape
        fits = [_fit(self.tokens, 4.0, shape), _fit(self.corners, 1.2, shape)]
        unmoved = np.diag([self.reference.shape[1] / shape[1], self.reference.shape[0] / shape[0], 1])
        return max(((self._support(fit), fit) for fit in (*fits, unmoved) if fit is not None), key=lambda pair: pair[0])

    @property
    def homography(self) -> Floats:
        return self._best_fit[1]

    @property
    def support(self) -> float:
        """How well pixels and tokens agree with the homography: about 0 by chance, and 1.5 at most."""
        return self._best_fit[0]

    def _support(self, homography: Floats) -> float:
        size, flags = self.query.shape[::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpPerspective(self.reference.structure, homography, size, flags=flags, borderValue=(128,))
        one, other = (image.ravel().astype(np.float32) - 128 for image in (self.query.structure, warped))
        correlation = one @ other / np.sqrt((one @ one) * (other @ other) + 1)
        agreeing = np.linalg.norm(_residuals(self.tokens, homography), axis=1) < CELLS_PER_TOKEN
        return float(correlation + 0.5 * agreeing.sum() / len(self.similarity))

    @lazy
    def planar(self) -> Floats:
        return transformed(identity_map(self.query.shape), self.homography)

    @lazy
    def bent(self) -> Floats:
        """The planar map, drawn towards the token matches nearby."""
        residuals = _residuals(self.tokens, self.homography)
        lengths = np.linalg.norm(residuals, axis=1)
        near = lengths < _LARGEST_PARALLAX_CELLS
        # Tokens place a point to a third of a token at best; below that the homography knows better.
        trusted = residuals * np.clip(lengths / 3 - 0.7, 0, 1)[:, None]
        columns, rows = (self.tokens.here[near] // CELLS_PER_TOKEN).astype(int).T
        sums = np.zeros((*self.query.grid, 3), np.float32)
        sums[rows, columns] = np.column_stack([trusted[near], np.ones(near.sum())])
        sums = cv2.GaussianBlur(sums, (0, 0), 1.1) + 0.05 * cv2.GaussianBlur(sums, (0, 0), 3.5)
        bent: Floats = self.planar + cv2.resize(sums[..., :2] / (sums[..., 2:] + 0.002), self.query.shape[::-1])
        return bent

    @lazy
    def dense(self) -> Floats:
        """The bent map, refined by optical flow between the contrast-normalised pictures."""
        flow = _optical_flow().calc(self.query.structure, warp(self.reference.structure, self.bent), None)  # type: ignore[call-overload]
        return warp(self.bent, identity_map(self.query.shape) + flow)

    @lazy
    def observed(self) -> Mask:
        """The query's cells that the reference shows."""
        hidden = self.reference.unobserved
        shown = np.ones(self.reference.shape, bool) if hidden is None else ~hidden
        # The outermost cells fall in or out by a fraction of a cell.
        return grown(warp_mask(shown, self.bent), 1)

    @lazy
    def shift(self) -> float:
        """How far the view has moved, as a share of its width; 1 if there is no telling."""
        if len(self.tokens) < _FEWEST_MATCHES or self.query.shape != self.reference.shape:
            return 1.0
        return float(np.median(np.linalg.norm(self.tokens.there - self.tokens.here, axis=1))) / self.query.shape[1]

    @lazy
    def still(self) -> bool:
        """Whether both were taken by a camera that did not move, whatever passed in front of it."""
        if self.shift > 0.03:
            return False
        # Noise moves a corner by a pixel, two thirds of a cell, and every way alike. Panning moves them all one way.
        moves = self.corners.there - self.corners.here
        jitter = moves[np.linalg.norm(moves, axis=1) < 0.75]
        return len(jitter) >= max(_FEWEST_MATCHES, 0.4 * len(moves)) and bool(np.abs(jitter.mean(axis=0)).max() < 0.3)


class Query:
    """A view that is registered to each reference once, however many ask."""

    def __init__(self, view: View, runtime: Runtime) -> None:
        self.view = view
        self.against: Callable[[View], Registration] = cache(partial(Registration, view, products=runtime.products))


def believable(registrations: Sequence[Registration]) -> list[Registration]:
    """Without those that evidently failed. A reference that shares nothing with the query makes all of it look new."""
    best = max(each.support for each in registrations)
    return [each for each in registrations if each.support >= min(0.08, 0.3 * best, best)]


def _optical_flow() -> cv2.DISOpticalFlow:
    if not hasattr(_per_thread, "flow"):
        flow = _per_thread.flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        flow.setFinestScale(1)
        flow.setPatchSize(8)
        flow.setPatchStride(4)
        flow.setGradientDescentIterations(8)
    solver: cv2.DISOpticalFlow = _per_thread.flow
    return solver
