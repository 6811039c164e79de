"""Edge-aware graph cuts. The only module that imports PyMaxflow, which is GPL."""

import maxflow
import numpy as np

from novelty_models.arrays import Floats, Mask

_NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))  # half of the eight; each edge runs both ways


def edge_weights(guide: Floats, sigma: float | None = None) -> Floats:
    """exp(-|g(x) - g(y)|^2 / 2 sigma^2) / |x - y| towards four neighbours, as (4, height, width).

    `guide` is (height, width, channels). By default sigma^2 is the mean squared difference.
    """
    padded = np.pad(guide.astype(np.float32), [(0, 1), (1, 1), (0, 0)], mode="edge")
    height, width = guide.shape[:2]
    steps = np.stack(
        [padded[dy : dy + height, 1 + dx : 1 + dx + width] - padded[:height, 1:-1] for dy, dx in _NEIGHBOURS]
    )
    squares = np.einsum("...i,...i->...", steps, steps)
    variance = squares.mean() + 1e-6 if sigma is None else sigma**2
    weights: Floats = np.exp(-squares / (2 * variance)) / np.array([1, 1, 2**0.5, 2**0.5], np.float32)[:, None, None]
    return weights


def cut(log_odds: Floats, weights: Floats) -> Mask:
    """The labelling that minimises the data term plus the weights of the edges that it cuts."""
    log_odds, weights = np.nan_to_num(log_odds), np.nan_to_num(weights)  # a NaN hangs the solver for good
    graph = maxflow.GraphFloat(log_odds.size, 4 * log_odds.size)
    nodes = graph.add_grid_nodes(log_odds.shape)
    height, width = nodes.shape
    for (dy, dx), weight in zip(_NEIGHBOURS, weights, strict=True):
        here = np.s_[: height - dy, max(-dx, 0) : width - max(dx, 0)]
        there = np.s_[dy:, max(dx, 0) : width - max(-dx, 0)]
        capacity = weight[here].ravel()
        graph.add_edges(nodes[here].ravel(), nodes[there].ravel(), capacity, capacity)
    graph.add_grid_tedges(nodes, np.maximum(-log_odds, 0), np.maximum(log_odds, 0))
    graph.maxflow()
    labelling: Mask = graph.get_grid_segments(nodes)
    return labelling
