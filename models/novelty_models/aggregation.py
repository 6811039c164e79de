"""Aghazadeh et al.'s summary of the errors against several references."""

import numpy as np

from novelty_models.arrays import Floats, Mask
from novelty_models.kernels import kernel

AGGREGATIONS = ("mean", "harmonic", "minimum")


@kernel
def _aggregate(errors: Floats, observed: Mask, floor: float, summary: Floats) -> None:
    references, channels, cells = errors.shape
    weights = observed.astype(np.float32)
    count = weights.sum(axis=0)
    offset, zero, huge = np.float32(floor), np.float32(0), np.float32(1e9)
    for channel in range(channels):
        total, inverse, least = np.zeros(cells, np.float32), np.zeros(cells, np.float32), np.full(cells, huge)
        for reference in range(references):
            values, weight = errors[reference, channel], weights[reference]
            for cell in range(cells):
                value = np.float32(values[cell])
                total[cell] += weight[cell] * value
                inverse[cell] += weight[cell] / (value + offset)
                least[cell] = min(least[cell], value if weight[cell] > zero else huge)
        means, harmonics, minima = summary[0, channel], summary[1, channel], summary[2, channel]
        for cell in range(cells):
            means[cell] = total[cell] / max(count[cell], np.float32(1))
        for cell in range(cells):
            harmonics[cell] = max(count[cell] / (inverse[cell] + np.float32(1e-12)) - offset, zero)
        for cell in range(cells):
            minima[cell] = least[cell] if count[cell] > zero else zero


def aggregate(errors: Floats, observed: Mask, floor: float) -> Floats:
    """Mean, harmonic mean and minimum over the references that observed each cell; zero where none did.

    `errors` is (references, channels, height, width) and `observed` is (references, height, width).
    `floor` keeps the harmonic mean finite. Returns (3 * channels, height, width) of the errors' dtype.
    """
    references, channels, height, width = errors.shape
    summary = np.empty((len(AGGREGATIONS), channels, height * width), errors.dtype)
    _aggregate(errors.reshape(references, channels, -1), observed.reshape(references, -1), floor, summary)
    return summary.reshape(-1, height, width)
