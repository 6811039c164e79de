"""The paper's equation 1: colour, SIFT and histogram errors against each reference, 26 in all."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from novelty_models.aggregation import AGGREGATIONS, aggregate
from novelty_models.arrays import Floats, Image, Ints, Mask, resized
from novelty_models.geometry.exposure import exposure_table
from novelty_models.geometry.registration import Registration, identity_map, warp
from novelty_models.kernels import kernel
from novelty_models.paper.histograms import BINS, STRIDE, WINDOWS, bin_similarity, local_histograms, quadratic_chi
from novelty_models.paper.sift_flow import dense_sift, pyramid, sift_flow
from novelty_models.views import View

_SIGMAS = (0, 1.5, 3, 6, 12)
_SIMILARITIES = (bin_similarity(BINS, 1), bin_similarity(BINS, 3))

# Each error's kind and scale, and each feature's kind, scale and aggregation, in their order.
ERRORS = [(kind, scale) for kind in ("colour", "sift") for scale in range(len(_SIGMAS))]
ERRORS += [("histogram", scale) for _, scale, _ in product(range(2), range(len(WINDOWS)), _SIMILARITIES)]
FEATURES = [(*error, aggregation) for aggregation in AGGREGATIONS for error in ERRORS]


def _histograms(lab: Image) -> list[list[Floats]]:
    """By channel: the raw L, a and b, then the same three equalised, which frees them of the light."""
    channels = [np.ascontiguousarray(lab[..., at]) for at in range(3)]
    chroma = [cv2.convertScaleAbs(np.clip(channel, 86, 170), alpha=3, beta=-256) for channel in channels[1:]]
    return [local_histograms(channel) for channel in (channels[0], *chroma, *map(cv2.equalizeHist, channels))]


class Query:
    """What is computed once, however many references there are."""

    def __init__(self, view: View) -> None:
        self.lab = view.cells[..., :3]
        self.sift = pyramid(dense_sift(np.ascontiguousarray(view.cells[..., 0])))
        self.histograms = _histograms(self.lab)


@dataclass(frozen=True)
class Errors:
    maps: Floats  # (26, height, width)
    observed: Mask


@kernel
def _sift_error(one: Image, other: Image, where: Ints) -> Floats:
    errors = np.empty(one.shape[:2], np.float32)
    for y in range(one.shape[0]):
        for x in range(one.shape[1]):
            ours, theirs, total = one[y, x], other[where[y, x, 1], where[y, x, 0]], np.float32(0)
            for at in range(len(ours)):
                total += (np.float32(ours[at]) - np.float32(theirs[at])) ** 2
            errors[y, x] = np.sqrt(total)
    return errors


def _smoothed(error: Floats, observed: Mask) -> list[Floats]:
    pair = np.dstack([error * observed, observed]).astype(np.float32)
    blurred = [cv2.GaussianBlur(pair, (0, 0), sigma) for sigma in _SIGMAS[1:]]
    return [error, *(each[..., 0] / (each[..., 1] + 1e-4) for each in blurred)]


def measure(query: Query, registration: Registration) -> Errors:
    shape, observed = registration.query.shape, registration.observed
    planar = warp(registration.reference.cells, registration.planar)
    descriptors = pyramid(dense_sift(np.ascontiguousarray(planar[..., 0])))
    where = np.clip(identity_map(shape) + sift_flow(query.sift, descriptors), 0, np.subtract(shape[::-1], 1)).astype(
        np.int32
    )
    warped = planar[where[..., 1], where[..., 0]]
    warped = cv2.LUT(warped, exposure_table(registration.query.cells, warped, observed))[..., :3]
    colour = np.linalg.norm((query.lab.astype(np.float32) - warped) * np.float32([100 / 255, 1, 1]), axis=2)
    maps = _smoothed(colour / 10, observed) + _smoothed(
        _sift_error(query.sift[0], descriptors[0], where) / 100, observed
    )
    theirs = _histograms(np.where(observed[..., None], warped, query.lab))
    for first, scale, similarity in product((0, 3), range(len(WINDOWS)), _SIMILARITIES):
        distances = [
            quadratic_chi(query.histograms[at][scale], theirs[at][scale], similarity) for at in range(first, first + 3)
        ]
        maps.append(resized(np.sum(distances, axis=0).reshape(shape[0] // STRIDE, -1), shape))
    return Errors(np.array(maps, np.float32), observed)


def _relative(errors: Errors) -> Floats:
    """Less what is usual for this pair, so that one model serves a still camera and another season."""
    sample = errors.maps[:, ::4, ::4][:, errors.observed[::4, ::4]].astype(np.float32)
    usual = np.quantile(sample, 0.4, axis=1) if sample.size else np.zeros(len(errors.maps))
    relative: Floats = errors.maps / (usual.astype(np.float32) + np.float32(0.5))[:, None, None]
    return relative


def features(errors: Sequence[Errors]) -> tuple[Floats, Ints]:
    """(78, height, width), and how many references observed each cell."""
    observed = np.stack([each.observed for each in errors])
    return aggregate(np.stack([_relative(each) for each in errors]), observed, floor=0.02), observed.sum(axis=0)
