"""Pele and Werman's Quadratic-Chi distance, between local histograms of two pictures."""

import numpy as np

from novelty_models.arrays import Floats, Image, Ints
from novelty_models.kernels import kernel

BINS, WINDOWS, STRIDE = 16, (6, 10, 18, 34), 2


def bin_similarity(bins: int, reach: float) -> Floats:
    """A_ij = max(0, 1 - |i - j| / reach); a reach of 1 gives the identity."""
    similarity: Floats = np.maximum(0, 1 - np.abs(np.subtract.outer(np.arange(bins), np.arange(bins))) / reach)
    return similarity.astype(np.float32)


def quadratic_chi(p: Floats, q: Floats, similarity: Floats) -> Floats:
    """QC with m = 0.5, along the first axis: D = (P - Q) / sqrt(A (P + Q)), and QC = sqrt(D' A D)."""
    differences = (p - q) / np.sqrt(similarity @ (p + q) + np.float32(1e-9))
    distances: Floats = np.sqrt(np.maximum(np.einsum("i...,i...->...", differences, similarity @ differences), 0))
    return distances


@kernel
def _integral(levels: Image) -> Ints:
    """(BINS, rows + 1, columns + 1): the integral histogram, over blocks of STRIDE pixels."""
    rows, columns = levels.shape[0] // STRIDE, levels.shape[1] // STRIDE
    integral = np.zeros((BINS, rows + 1, columns + 1), np.float32)
    for y in range(rows * STRIDE):
        for x in range(columns * STRIDE):
            integral[levels[y, x] * BINS // 256, y // STRIDE + 1, x // STRIDE + 1] += 1
    for plane in integral:
        for y in range(1, rows + 1):
            running = np.float32(0)
            for x in range(1, columns + 1):
                running += plane[y, x]
                plane[y, x] = plane[y - 1, x] + running
    return integral


@kernel
def _windowed(integral: Floats, reach: int) -> Floats:
    rows, columns = integral.shape[1] - 1, integral.shape[2] - 1
    histograms = np.empty((BINS, rows * columns), np.float32)
    lefts, rights = np.maximum(np.arange(columns) - reach, 0), np.minimum(np.arange(columns) + reach + 1, columns)
    shares = (1 / (STRIDE**2 * (rights - lefts))).astype(np.float32)
    strip = np.empty(columns + 1, np.float32)
    for level in range(BINS):
        for y in range(rows):
            top, bottom = max(y - reach, 0), min(y + reach + 1, rows)
            upper, lower, share, out = (
                integral[level, top],
                integral[level, bottom],
                np.float32(1 / (bottom - top)),
                histograms[level, y * columns :],
            )
            for x in range(columns + 1):
                strip[x] = (lower[x] - upper[x]) * share
            for x in range(columns):
                out[x] = (strip[np.uint64(rights[x])] - strip[np.uint64(lefts[x])]) * shares[x]
    return histograms


def local_histograms(levels: Image) -> list[Floats]:
    """For each window, (BINS, points) summing to 1, at every STRIDE-th pixel of an 8-bit channel."""
    integral = _integral(np.ascontiguousarray(levels))
    return [_windowed(integral, window // STRIDE // 2) for window in WINDOWS]
