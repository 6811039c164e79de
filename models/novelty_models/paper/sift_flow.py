"""SIFT Flow (Liu, Yuen and Torralba): coarse to fine, by belief propagation on two coupled layers.

Over integer flow (u, v) and four-neighbour pairs (p, q), it minimises

    sum_p min(|s1(p) - s2(p + w(p))|_1, t) + gamma (|u(p)| + |v(p)|)
    + sum_pq min(alpha |u(p) - u(q)|, d) + min(alpha |v(p) - v(q)|, d)
"""

from typing import NamedTuple

import cv2
import numpy as np

from novelty_models import sift
from novelty_models.arrays import Floats, Image, Ints
from novelty_models.kernels import kernel

# Tree reweighting. Unweighted, a raster sweep counts its first corner over and over, and freezes on that answer.
_CHAIN_SHARE = np.float32(1 / 2)


class FlowSettings(NamedTuple):
    """The authors' own values, for descriptors from 0 to 255."""

    alpha: float = 2.0 * 255
    d: float = 40.0 * 255
    gamma: float = 0.005 * 255
    levels: int = 4
    top_radius: int = 10
    radius: int = 2
    top_iterations: int = 60
    iterations: int = 30


def dense_sift(grey: Image) -> Image:
    """uint8 (height, width, 128)."""
    return sift.describe(grey, sift.grid_points(*grey.shape), cell_px=3).reshape(*grey.shape, sift.LENGTH)


def pyramid(descriptors: Image, levels: int = FlowSettings().levels) -> list[Image]:
    """The finest level first."""
    images = [descriptors]
    for _ in range(levels - 1):
        images.append(np.ascontiguousarray(cv2.GaussianBlur(images[-1], (5, 5), 0.67)[::2, ::2]))
    return images


@kernel
def _match_costs(one: Image, other: Image, centres: Ints, radius: int) -> Floats:
    """(height, width, u, v); negative where the match would leave the picture."""
    height, width, _ = one.shape
    labels = 2 * radius + 1
    costs = np.full((height, width, labels, labels), -1, np.float32)
    for y in range(height):
        for x in range(width):
            ours = one[y, x]
            for v in range(labels):
                for u in range(labels):
                    column, row = x + centres[0, y, x] + u - radius, y + centres[1, y, x] + v - radius
                    if 0 <= column < other.shape[1] and 0 <= row < other.shape[0]:
                        theirs, total = other[row, column], np.int32(0)
                        for at in range(len(ours)):
                            total = np.int32(total + np.uint8(max(ours[at], theirs[at]) - min(ours[at], theirs[at])))
                        costs[y, x, u, v] = total
    return costs


@kernel
def _sweep(
    costs: Floats, centres: Ints, messages: Floats, layer: int, step: int, alpha: float, d: float, gamma: float
) -> None:
    """Updates one layer in raster order, forwards or backwards.

    `messages[layer, y, x]` holds what a node has heard from left, right, above, below and the other layer.
    """
    height, width, labels, _ = costs.shape
    belief, envelope = np.empty(labels, np.float32), np.empty(labels, np.float32)
    own, slope, radius = messages[layer], np.float32(alpha), labels // 2
    for y in range(height) if step > 0 else range(height - 1, -1, -1):
        for x in range(width) if step > 0 else range(width - 1, -1, -1):
            centre = centres[layer, y, x]
            for label in range(labels):
                heard = own[y, x, 0, label] + own[y, x, 1, label] + own[y, x, 2, label] + own[y, x, 3, label]
                belief[label] = (heard + own[y, x, 4, label] + gamma * abs(centre + label - radius)) * _CHAIN_SHARE
            across, lowest = messages[1 - layer, y, x, 4], np.float32(1e30)
            for other in range(labels):
                least = np.float32(1e30)
                for label in range(labels):
                    cost = costs[y, x, other, label] if layer else costs[y, x, label, other]
                    least = min(least, belief[label] - own[y, x, 4, label] + cost)
                across[other], lowest = least, min(lowest, least)
            for other in range(labels):
                across[other] -= lowest
            for axis in range(2):
                row, column = y + step * axis, x + step * (1 - axis)
                if not (0 <= row < height and 0 <= column < width):
                    continue
                arrives = 2 * axis + (step < 0)
                lowest, running = np.float32(1e30), np.float32(1e30)
                for label in range(labels):  # a distance transform gives the lower envelope in linear time
                    running = min(running + slope, belief[label] - own[y, x, arrives ^ 1, label])
                    envelope[label], lowest = running, min(lowest, running)
                for label in range(labels - 2, -1, -1):
                    envelope[label] = min(envelope[label], envelope[label + 1] + slope)
                offset = centres[layer, row, column] - centre
                for label in range(labels):
                    nearest = min(max(label + offset, 0), labels - 1)
                    own[row, column, arrives, label] = min(
                        envelope[nearest] - lowest + slope * abs(label + offset - nearest), d
                    )


def _solve(
    one: Image, other: Image, centres: Ints, radius: int, iterations: int, gamma: float, settings: FlowSettings
) -> Ints:
    costs = _match_costs(one, other, centres, radius)
    sample = costs.ravel()[::7]
    truncation = np.median(sample[sample >= 0]) if (sample >= 0).any() else 0
    costs = np.where(costs < 0, truncation, np.minimum(costs, truncation)).astype(np.float32)
    messages = np.zeros((2, *one.shape[:2], 5, 2 * radius + 1), np.float32)
    for iteration in range(iterations):
        _sweep(costs, centres, messages, iteration % 2, 1 - 2 * (iteration // 2 % 2), settings.alpha, settings.d, gamma)
    candidates = centres[..., None] + np.arange(-radius, radius + 1, dtype=np.int32)
    beliefs = np.einsum("lyxmk->lyxk", messages) + np.float32(gamma) * np.abs(candidates).astype(np.float32)
    flow: Ints = centres + beliefs.argmin(axis=3).astype(np.int32) - radius
    return flow


def sift_flow(one: list[Image], other: list[Image], settings: FlowSettings | None = None) -> Ints:
    """int32 (height, width, 2): `one` at x, y matches `other` at x + u, y + v. Takes two `pyramid`s."""
    settings = settings or FlowSettings()
    top = len(one) - 1
    flow = np.zeros((2, *one[top].shape[:2]), np.int32)
    for level in range(top, -1, -1):
        height, width = one[level].shape[:2]
        radius, iterations = settings.top_radius, settings.top_iterations
        if level < top:
            radius, iterations = settings.radius, settings.iterations
            flow = np.ascontiguousarray(2 * flow.repeat(2, axis=1).repeat(2, axis=2)[:, :height, :width])
        flow = _solve(one[level], other[level], flow, radius, iterations, settings.gamma * 2**level, settings)
    return flow.transpose(1, 2, 0)
