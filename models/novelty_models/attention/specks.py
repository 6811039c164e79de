"""Snow, rain and insects: small bright things near the lens, which are never twice in one place."""

import cv2
import numpy as np

from novelty_models.arrays import Image, grown
from novelty_models.views import TOKEN_PX

WIDEST_TOKENS, BRIGHTER_LEVELS = 2, 16
_WIDEST_PX = WIDEST_TOKENS * TOKEN_PX + 1


def peaks(grey: Image, widest: int) -> Image:
    """By how much each pixel outshines its surround, if it is part of something narrower than `widest`."""
    return cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, np.ones((widest, widest), np.uint8))


def without_specks(now: Image, before: Image) -> Image | None:
    """A still camera's working image with its specks filled in from the one before; None if it has none, or moved."""
    grey, earlier = (cv2.cvtColor(each, cv2.COLOR_BGR2GRAY) for each in (now, before))
    differs = (
        np.maximum.reduce(cv2.split(cv2.absdiff(now, before))) > BRIGHTER_LEVELS
    )  # a thing may differ in hue alone
    if np.count_nonzero(differs) < TOKEN_PX:
        return None
    # Specks only add light. Something thin and dark that was not there before is the scene, moving.
    lines = peaks(cv2.bitwise_not(grey), 5) > BRIGHTER_LEVELS
    came = (
        lines
        & (cv2.subtract(earlier, grey) > BRIGHTER_LEVELS)
        & (peaks(cv2.bitwise_not(earlier), 5) < BRIGHTER_LEVELS // 2)
    )
    if np.count_nonzero(came) > np.count_nonzero(lines) / 5 + TOKEN_PX:
        return None
    is_wide = cv2.blur(differs.astype(np.float32), (2 * _WIDEST_PX,) * 2) > 0.5  # a real thing, or a change of light
    found = (cv2.subtract(grey, earlier) > BRIGHTER_LEVELS) & (peaks(grey, _WIDEST_PX) > BRIGHTER_LEVELS)
    found &= cv2.dilate(is_wide.view(np.uint8), np.ones((2 * _WIDEST_PX,) * 2, np.uint8)) == 0
    return np.where(grown(found, 1)[..., None], np.minimum(now, before), now) if found.any() else None
