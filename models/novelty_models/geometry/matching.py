"""Correspondences between two views: mutual nearest tokens and corners."""

from dataclasses import dataclass

import numpy as np

from novelty_models.arrays import Floats, Ints, Mask
from novelty_models.kernels import kernel
from novelty_models.views import CELLS_PER_TOKEN, View


@dataclass(frozen=True)
class Matches:
    here: Floats  # (n, 2) as x, y in the first view's cells
    there: Floats  # the same points in the second view
    similarity: Floats

    def __len__(self) -> int:
        return len(self.here)

    def where(self, keep: Mask) -> "Matches":
        return Matches(self.here[keep], self.there[keep], self.similarity[keep])


def mutual_nearest(similarity: Floats) -> tuple[Ints, Ints]:
    """The rows and columns that are each other's best."""
    if not similarity.size:
        return np.zeros(0, int), np.zeros(0, int)
    return _reciprocated(similarity, similarity.argmax(axis=1))  # NumPy's argmax vectorises, and numba's does not


@kernel
def _reciprocated(similarity: Floats, row_best: Ints) -> tuple[Ints, Ints]:
    column_best = similarity[0].copy()
    for line in similarity:
        for column in range(len(line)):
            column_best[column] = max(column_best[column], line[column])
    mutual = np.zeros(len(similarity), np.bool_)
    for row, column in enumerate(row_best):
        if similarity[row, column] >= column_best[column]:
            mutual[row], column_best[column] = True, 9  # of equal rows, only the first matches
    return np.flatnonzero(mutual), row_best[mutual]


@kernel
def _peak(line: Floats, index: int, stride: int, position: int, length: int) -> float:
    """The position of a maximum to a fraction of a token, from a parabola through its neighbours."""
    if position == 0 or position == length - 1:
        return float(position)
    before, after = line[index - stride], line[index + stride]
    return float(position + 0.5 * (after - before) / max(2 * line[index] - before - after, 1e-6))


@kernel
def _token_points(similarity: Floats, rows: Ints, columns: Ints, width: int, other_width: int) -> Floats:
    points = np.empty((2, len(rows), 2), np.float32)
    other_height = similarity.shape[1] // other_width
    for index in range(len(rows)):
        row, column = rows[index], columns[index]
        points[0, index, 0], points[0, index, 1] = row % width, row // width
        points[1, index, 0] = _peak(similarity[row], column, 1, column % other_width, other_width)
        points[1, index, 1] = _peak(similarity[row], column, other_width, column // other_width, other_height)
    return (points + np.float32(0.5)) * np.float32(CELLS_PER_TOKEN) - np.float32(0.5)


def token_matches(similarity: Floats, width: int, other_width: int) -> Matches:
    """From the (tokens, other tokens) similarities of two grids of the given widths."""
    rows, columns = mutual_nearest(similarity)
    here, there = _token_points(similarity, rows, columns, width, other_width)
    return Matches(here, there, similarity[rows, columns])


def corner_matches(view: View, other: View) -> Matches:
    similarity = view.corners.descriptors @ other.corners.descriptors.T
    rows, columns = mutual_nearest(similarity)
    return Matches(view.corners.points[rows], other.corners.points[columns], similarity[rows, columns])


@kernel
def _supporters(here: Floats, shift: Floats, radius: float, tolerance: float) -> Ints:
    counts = np.zeros(len(here), np.int32)
    x, y, dx, dy = here[:, 0].copy(), here[:, 1].copy(), shift[:, 0].copy(), shift[:, 1].copy()
    near, alike = np.float32(radius**2), np.float32(tolerance**2)
    for one in range(len(here)):
        count = np.int32(-1)
        for other in range(len(here)):
            apart = (x[one] - x[other]) ** 2 + (y[one] - y[other]) ** 2
            unlike = (dx[one] - dx[other]) ** 2 + (dy[one] - dy[other]) ** 2
            count += np.int32((apart <= near) & (unlike <= alike))
        counts[one] = count
    return counts


def coherent(matches: Matches) -> Matches:
    """The matches whose neighbours moved the same way. Unlike a homography, this tolerates parallax."""
    shift = matches.there - matches.here
    return matches.where(_supporters(matches.here, shift, 2.9 * CELLS_PER_TOKEN, 1.1 * CELLS_PER_TOKEN) >= 3)
