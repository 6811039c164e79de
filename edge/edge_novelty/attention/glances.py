"""What the upper path makes of one frame."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from edge_novelty.thresholds import SPARSE_STEP_S
from novelty_models.arrays import Floats, Image, Mask
from novelty_models.attention.saliency import PATCH_LENGTH, SalientPatches
from novelty_streams.frames import Frame
from novelty_streams.messages import Message

_NOTICEABLE_LEVELS = 12
_NO_PATCHES = SalientPatches(np.zeros((0, 2), int), np.zeros((0, PATCH_LENGTH), np.float32))


@dataclass(frozen=True, eq=False)
class Glance:
    source: Frame
    frame: Message  # as messages give it
    clock_s: float  # since the run began; steady, whatever the frames' own clock does
    step_s: float  # since the frame before
    date: float  # Unix seconds: the frame's own, or its recording's, or else when it was read
    fault: str | None = None
    thumbnail: Image | None = None
    patches: SalientPatches = _NO_PATCHES
    scores: Floats = field(default_factory=lambda: np.zeros(0))
    novel: Mask = field(default_factory=lambda: np.zeros(0, bool))

    @property
    def is_photo(self) -> bool:
        """One of a sparse series, not of a video."""
        return self.source.name is not None or self.step_s >= SPARSE_STEP_S


def noticeable(thumbnail: Image, other: Image) -> Mask:
    return cv2.absdiff(thumbnail, other) > _NOTICEABLE_LEVELS
