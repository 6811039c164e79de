"""Gives a registered reference the query's light."""

import numpy as np

from novelty_models.arrays import Image, Mask
from novelty_models.kernels import kernel


@kernel
def exposure_table(query: Image, warped: Image, observed: Mask) -> Image:
    """A lookup table that maps `warped` to `query`, both as View.cells: L by histogram, a and b by their medians."""
    counts = np.zeros((2, 3, 256), np.float32)
    for y in range(0, query.shape[0], 2):
        for x in range(0, query.shape[1], 2):
            if observed[y, x]:
                for channel in range(3):
                    counts[0, channel, query[y, x, channel]] += 1
                    counts[1, channel, warped[y, x, channel]] += 1
    table = np.empty((256, 1, 4), np.uint8)
    table[:, 0, 3] = np.arange(256)
    for channel in range(3):
        wanted, found = np.cumsum(counts[0, channel]), np.cumsum(counts[1, channel])
        cast = np.searchsorted(wanted, wanted[-1] / 2) - np.searchsorted(found, found[-1] / 2)
        for level in range(256):
            by_rank = np.searchsorted(wanted, found[level] - counts[1, channel, level] / 2)
            table[level, 0, channel] = min(max(level + cast if channel else by_rank, 0), 255)
    return table
