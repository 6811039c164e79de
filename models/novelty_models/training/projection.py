"""Finds the token directions that vary between things and hold steady between visits."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from novelty_models.arrays import Floats, unit_rows
from novelty_models.deep.encoder import TOKEN_LENGTH, Projection
from novelty_models.geometry.matching import coherent, token_matches
from novelty_models.views import CELLS_PER_TOKEN


def _matched_differences(one: Floats, other: Floats) -> Floats:
    ours, theirs = (encoded[-1].reshape(-1, encoded.shape[-1]).astype(np.float32) for encoded in (one, other))
    centre = (ours.mean(axis=0) + theirs.mean(axis=0)) / 2
    matches = coherent(
        token_matches(unit_rows(ours - centre) @ unit_rows(theirs - centre).T, one.shape[2], other.shape[2])
    )
    here, there = (((points + 0.5) // CELLS_PER_TOKEN).astype(int) for points in (matches.here, matches.there))
    differences: Floats = one[:, here[:, 1], here[:, 0]].astype(np.float32) - other[:, there[:, 1], there[:, 0]]
    return differences


def fit_projection(pictures: Sequence[Floats], revisits: Sequence[Sequence[Floats]]) -> Projection:
    """A linear discriminant of encoded `pictures`. Each of `revisits` holds encoded pictures of one place."""
    tokens = np.concatenate(
        [encoded.reshape(len(encoded), -1, encoded.shape[-1])[:, ::3] for encoded in pictures], axis=1
    )
    noise = [_matched_differences(*pair) for visits in revisits for pair in combinations(visits, 2)]
    means, axes = [], []
    for layer, values in enumerate(tokens.astype(np.float32)):
        unit = np.eye(values.shape[1])
        between_visits = np.cov(np.concatenate([each[layer] for each in noise]).T) if noise else unit
        between_visits += 0.2 * np.trace(between_visits) / len(unit) * unit
        whitening = np.linalg.inv(np.linalg.cholesky(between_visits)).T
        variances, directions = np.linalg.eigh(whitening.T @ np.cov(values.T) @ whitening)
        best = np.argsort(-variances)[:TOKEN_LENGTH]
        means.append(values.mean(axis=0))
        axes.append(whitening @ directions[:, best] * variances[best] ** -0.25)
    # Rounded as it will be stored, so that the head is trained on what it will see.
    return Projection(np.array(means, np.float32), np.array(axes, np.float16).astype(np.float32))
