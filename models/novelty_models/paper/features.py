"""The paper's equation 1: colour, SIFT and histogram errors against each reference, 26 in all."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from novelty_models.aggregation import AGGREGATIONS, aggregate
from novelty_models.arrays import Floats, Image, Ints, Mask, resized
from novelty_models.geometry.exposure import exposure_table
from novelty_models.geometry.registration import Registration, identity_map, warp
from novelty_models.kernels import kernel
from novelty_models.paper.histograms import BINS, STRIDE, WINDOWS, bin_similarity, local_histograms, quadratic_chi
from novelty_models.paper.sift_flow import FlowSettings, dense_sift, pyramid, sift_flow
from novelty_models.views import View

_SIGMAS, _SIMILARITY = (0, 2, 6, 12), bin_similarity(BINS, 3)
_LAB_WEIGHTS = np.array([0.015, 0.1, 0.1], np.float32)  # lightness changes with every cloud
_FLOW = FlowSettings(alpha=200.0, d=4000.0, top_iterations=24, iterations=16)  # the authors' is too stiff for parallax

# Each error's kind and scale, and each feature's kind, scale and aggregation, in their order.
ERRORS = [("colour", scale) for scale in range(10)] + [("sift", scale) for _ in range(2) for scale in range(4)]
ERRORS += [("histogram", scale) for _ in range(2) for scale in range(len(WINDOWS))]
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


def _nearby_colour_errors(ours: Floats, theirs: Floats) -> list[Floats]:
    """Against the nearest colour within 8 and within 24 cells, which forgives a poor match. Six maps."""
    maps, quarter = [], (ours.shape[0] // 4, ours.shape[1] // 4)
    for blur in (0.5, 3):
        one, other = (resized(cv2.GaussianBlur(lab, (0, 0), blur), quarter) for lab in (ours, theirs))
        for step in (1, 3):
            padded = np.pad(other, [(2 * step,) * 2, (2 * step,) * 2, (0, 0)], mode="edge")
            windows = sliding_window_view(padded, quarter, axis=(0, 1))[::step, ::step]
            maps.append(np.sqrt(((windows - one.transpose(2, 0, 1)) ** 2).sum(axis=2).min(axis=(0, 1))))
        maps.append(cv2.GaussianBlur(maps[-1], (0, 0), 1.5))
    return [resized(each, ours.shape) for each in maps]


def _contrast(*pictures: Image) -> Floats:
    """Near 0 where both are smooth and near 2 where either is busy. SIFT sees as much in a cloud as in a house."""
    gradients = (
        cv2.magnitude(*(cv2.Sobel(each[..., 0], cv2.CV_32F, dx, 1 - dx, ksize=1) for dx in (0, 1))) for each in pictures
    )
    busy = cv2.GaussianBlur(np.maximum(*(cv2.GaussianBlur(each, (0, 0), 3) for each in gradients)), (0, 0), 2)
    weights: Floats = 2 * busy / (busy + busy.mean() + 1)
    return weights


def measure(query: Query, registration: Registration) -> Errors:
    shape, observed = registration.query.shape, registration.observed
    rough = warp(registration.reference.cells, registration.bent)
    descriptors = pyramid(dense_sift(np.ascontiguousarray(rough[..., 0])))
    where = np.clip(
        identity_map(shape) + sift_flow(query.sift, descriptors, _FLOW), 0, np.subtract(shape[::-1], 1)
    ).astype(np.int32)
    warped = rough[where[..., 1], where[..., 0]]
    warped = cv2.LUT(warped, exposure_table(registration.query.cells, warped, observed))[..., :3]
    ours, theirs = query.lab * _LAB_WEIGHTS, warped * _LAB_WEIGHTS
    maps = _smoothed(np.linalg.norm(ours - theirs, axis=2), observed) + _nearby_colour_errors(ours, theirs)
    sift_error = _sift_error(query.sift[0], descriptors[0], where) / 100
    maps += _smoothed(sift_error, observed) + _smoothed(sift_error * _contrast(query.lab, rough), observed)
    histograms = _histograms(np.where(observed[..., None], warped, query.lab))
    for channels, scale in product((range(3), range(3, 6)), range(len(WINDOWS))):
        distances = [quadratic_chi(query.histograms[at][scale], histograms[at][scale], _SIMILARITY) for at in channels]
        maps.append(resized(np.sum(distances, axis=0).reshape(shape[0] // STRIDE, -1), shape))
    return Errors(np.array(maps, np.float32), observed)


def features(errors: Sequence[Errors]) -> tuple[Floats, Ints]:
    """(78, height, width), and how many references observed each cell."""
    observed = np.stack([each.observed for each in errors])
    return aggregate(np.stack([each.maps for each in errors]), observed, floor=0.02), observed.sum(axis=0)
