"""Array types, and the few operations on them that every stage shares."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs lose dtypes, so these names document them instead of enforcing them.
Image: TypeAlias = NDArray[Any]  # uint8, (height, width, 3) in BGR order or (height, width)
Floats: TypeAlias = NDArray[Any]  # float32 unless a docstring says otherwise
Ints: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[Any]  # bool
Shape: TypeAlias = tuple[int, ...]  # (height, width, ...)


def unit_rows(vectors: Floats) -> Floats:
    """Scales the last axis to unit length; zero vectors stay zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    units: Floats = vectors / np.maximum(lengths, 1e-9)
    return units


def resized(image: Image, shape: Shape) -> Image:
    """Resizes without aliasing. Halving first is many times cheaper than an area average at an odd ratio."""
    height, width = shape[:2]
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        even = image[: image.shape[0] // 2 * 2, : image.shape[1] // 2 * 2]
        image = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    lopsided = image.shape[0] >= 3 * height or image.shape[1] >= 3 * width
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if lopsided else cv2.INTER_LINEAR)


def resized_mask(mask: Mask, shape: Shape) -> Mask:
    return resized(mask.astype(np.uint8) * 255, shape) > 127


def grown(mask: Mask, radius: int) -> Mask:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
    return cv2.dilate(mask.astype(np.uint8), disc) > 0


def area_mask(areas: Sequence[Sequence[float]], shape: Shape) -> Mask:
    """Each area is left, top, right and bottom, as shares of the frame."""
    mask = np.zeros(shape[:2], bool)
    for left, top, right, bottom in np.reshape(areas, (-1, 4)).clip(0, 1) * np.tile(shape[1::-1], 2):
        mask[int(top) : int(np.ceil(bottom)), int(left) : int(np.ceil(right))] = True
    return mask


def sigmoid(logits: Floats) -> Floats:
    probability: Floats = 0.5 + 0.5 * np.tanh(logits / 2)
    return probability


def log_odds(probability: Floats | float) -> Floats:
    """Finite at 0 and 1."""
    odds: Floats = np.log((probability + 1e-4) / (1.0001 - probability))
    return odds
