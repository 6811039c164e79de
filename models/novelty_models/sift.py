"""Upright SIFT descriptors at any pixels: corners for registration, a grid or every pixel for SIFT Flow."""

import cv2
import numpy as np

from novelty_models.arrays import Floats, Image, Ints
from novelty_models.kernels import kernel

ORIENTATIONS, CELLS = 8, 4
LENGTH = CELLS * CELLS * ORIENTATIONS


@kernel
def _orientation_energy(dx: Floats, dy: Floats) -> Floats:
    """magnitude * max(cos, 0)^9 for each orientation; opposite ones share the product."""
    height, width = dx.shape
    energy = np.zeros((height, width, ORIENTATIONS), np.float32)
    diagonal = np.float32(np.sqrt(0.5))
    for y in range(height):
        for x in range(width):
            gx, gy = dx[y, x], dy[y, x]
            inverse = np.float32(1) / (gx * gx + gy * gy + np.float32(1e-4))
            for index, along in enumerate((gx, (gx + gy) * diagonal, gy, (gy - gx) * diagonal)):
                cos2 = along * along * inverse
                cos4 = cos2 * cos2
                energy[y, x, index + 4 * (along < 0)] = abs(along) * cos4 * cos4
    return energy


@kernel
def _gather(pooled: Floats, points: Ints, cell_px: int, flat_below: float) -> Image:
    height, width, _ = pooled.shape
    descriptors = np.empty((len(points), LENGTH), np.uint8)
    values = np.empty(LENGTH, np.float32)
    for index in range(len(points)):
        for row in range(CELLS):
            y = min(max(points[index, 1] + (2 * row - 3) * cell_px // 2, 0), height - 1)
            for column in range(CELLS):
                x = min(max(points[index, 0] + (2 * column - 3) * cell_px // 2, 0), width - 1)
                cell, start = pooled[y, x], np.uint32((row * CELLS + column) * ORIENTATIONS)
                for orientation in range(ORIENTATIONS):
                    values[start + np.uint32(orientation)] = cell[orientation]
        squares = np.float32(1e-9)
        for position in range(LENGTH):
            squares += values[position] * values[position]
        length = np.sqrt(squares)
        clipped = np.float32(1e-9)
        for position in range(LENGTH):
            values[position] = min(values[position], np.float32(0.2) * length)
            clipped += values[position] * values[position]
        # Flat areas stay near zero instead of amplifying their noise.
        scale = np.float32(255 * min(length / flat_below, 1.0) / np.sqrt(clipped))
        for position in range(LENGTH):
            descriptors[index, position] = np.int32(values[position] * scale + np.float32(0.5))
    return descriptors


def describe(grey: Image, points: Ints, cell_px: int) -> Image:
    """uint8 (n, 128), of length 255 at most, at `points`: int32 (n, 2) as x, y."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 0.8)
    dx, dy = (cv2.Sobel(smooth, -1, x, 1 - x, ksize=1, scale=0.5) for x in (1, 0))
    triangle = np.bartlett(2 * cell_px + 1)[1:-1].astype(np.float32) / cell_px
    pooled = cv2.sepFilter2D(_orientation_energy(dx, dy), -1, triangle, triangle)
    return _gather(pooled, points, cell_px, 2.0)


def grid_points(height: int, width: int, step: int = 1) -> Ints:
    """The centres of `step`-sized blocks, row by row, as x, y."""
    ys, xs = np.mgrid[step // 2 : height : step, step // 2 : width : step]
    return np.column_stack([xs.ravel(), ys.ravel()]).astype(np.int32)
