"""The quality gate: why a frame must be neither judged nor learned."""

import cv2
import numpy as np

from novelty_models.arrays import Image

SMALLEST_SIDE_PX = 48


def _levels_at(grey: Image, *shares: float) -> list[int]:
    """Quantiles of an 8-bit picture."""
    below = np.cumsum(cv2.calcHist([grey], [0], None, [256], [0, 256]))
    return [int(level) for level in below.searchsorted(np.multiply(shares, grey.size))]


def _cut_short(bgr: Image) -> bool:
    """A JPEG decoder fills what it never got with mid-grey; a rotation tag can put that on any side."""
    edges = bgr[-6:, ::8], bgr[:6, ::8], bgr[::8, -6:], bgr[::8, :6]
    corners = bgr[-1, 0], bgr[0, 0], bgr[0, -1], bgr[0, 0]
    return any(corner[0] == 128 and (edge == 128).all() for corner, edge in zip(corners, edges, strict=True))


def frame_fault(bgr: Image, small: Image) -> str | None:
    """`small` is the frame shrunk for saliency. None means that the frame is fit to use."""
    grey = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)
    if min(bgr.shape[:2]) < SMALLEST_SIDE_PX:
        return "too_small"
    darkest, dark, brightest = _levels_at(grey, 0.01, 0.12, 0.99)
    if brightest < 16:
        return "too_dark"
    if dark >= 250:
        return "blown_out"
    if brightest - darkest < 8:
        return "featureless"
    if _cut_short(bgr):
        return "damaged"
    # A sharp edge bends as fast as it rises, whatever its contrast; a blurred one only rises.
    (rise,) = _levels_at(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), 0.995)
    (bend,) = _levels_at(cv2.convertScaleAbs(cv2.Laplacian(grey, cv2.CV_16S)), 0.995)
    if rise < 7:
        return "featureless"
    return "blurred" if bend < 0.36 * rise else None
