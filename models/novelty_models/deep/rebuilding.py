"""Finds rebuilt areas: rubble where a house stood, a wall that is new.

No training picture shows real rebuilding, so the head is unsure of it, and leans a little towards
several kinds of change at once. That lean is read against the calm part of the same view, since
night or snow raises it everywhere.
"""

import cv2
import numpy as np

from novelty_models.arrays import Floats, Image, Mask, resized
from novelty_models.deep.evidence import Evidence
from novelty_models.geometry.registration import Registration, warp

_STRANGENESS_WEIGHT = 8
_USUAL = 0.2  # 90% of the cells of held-out revisits, by night and in snow too, score below this


def solid(image: Image) -> Mask:
    """Whatever is not sky or bare ground."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    edges = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 12 + 0.12 * grey.mean()
    closed = cv2.morphologyEx(edges.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((21, 21), np.uint8))
    return cv2.medianBlur(closed, 9) > 0


def rebuilt_log_odds(lean: Floats, registration: Registration, evidence: Evidence) -> Floats:
    """`lean` is the head's mean log odds of appeared and replaced, taken both ways round."""
    ours, theirs = (
        resized(solid(view.image).astype(np.float32), view.shape)
        for view in (registration.query, registration.reference)
    )
    built = cv2.GaussianBlur(np.maximum(ours, warp(theirs, registration.bent)), (0, 0), 2)
    score = lean + _STRANGENESS_WEIGHT * built * resized(evidence.strangeness, lean.shape)
    relative: Floats = score - np.float32(0.5 * np.quantile(score, 1 / 3) + _USUAL)
    return relative
