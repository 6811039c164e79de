"""The separate things that one look saw change."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import cv2
import numpy as np

from edge_novelty.memory.findings import Box
from novelty_models.arrays import Floats, Mask, area_mask, grown, resized, unit_rows
from novelty_models.engine import Change, Comparison
from novelty_models.geometry.registration import Registration, warp_mask
from novelty_models.segmentation import outline
from novelty_models.views import View
from novelty_streams.messages import Message, run_lengths

_SMALLEST_SHARE, _MOST_SIGHTINGS = 0.0008, 20
WITNESSES_NEEDED = {"appeared": 1, "missing": 2}  # what one reference alone shows may have been passing by


def box_of(mask: Mask) -> Box:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    rows, columns = mask.shape
    return left / columns, top / rows, (left + width) / columns, (top + height) / rows


def carried(mask: Mask, registration: Registration) -> Box:
    """The box in the reference of the query's cells in `mask`. It may lie outside the reference's frame."""
    points = (registration.bent[mask] + 0.5) / registration.reference.shape[::-1]
    margin = 0.5 / np.array(registration.reference.shape[::-1])
    left, top, right, bottom = np.append(points.min(axis=0) - margin, points.max(axis=0) + margin).round(4).tolist()
    return left, top, right, bottom


def mean_token(view: View, mask: Mask) -> Floats:
    weights = cv2.resize(mask.astype(np.float32), view.grid[::-1], interpolation=cv2.INTER_AREA).ravel() ** 2
    return unit_rows(weights @ view.matching_tokens)


@dataclass(frozen=True, eq=False)
class Sighting:
    change: Change
    mask: Mask  # in cells
    confidence: float
    appearance: Floats  # unit length; of the reference where the thing is missing
    witnessed: bool  # by enough references to begin a finding; otherwise it can only continue one

    @cached_property
    def box(self) -> Box:
        return box_of(self.mask)

    @cached_property
    def share(self) -> float:
        return float(self.mask.mean())

    def joined(self, other: "Sighting") -> "Sighting":
        weight = self.share / (self.share + other.share)
        appearance = unit_rows(weight * self.appearance + (1 - weight) * other.appearance)
        confidence = max(self.confidence, other.confidence)
        return replace(self, mask=self.mask | other.mask, confidence=confidence, appearance=appearance)

    def in_frame(self, width: int, height: int) -> tuple[list[int], Message]:
        """The box and run-length mask in a frame's own pixels. Only the box's part is ever enlarged."""
        rows, columns = self.mask.shape
        x, y, across, down = cv2.boundingRect(self.mask.view(np.uint8))
        left, top = x * width // columns, y * height // rows
        right, bottom = -(-(x + across) * width // columns), -(-(y + down) * height // rows)
        levels = resized(self.mask[y : y + down, x : x + across] * np.uint8(255), (bottom - top, right - left))
        part = levels >= min(128, levels.max())
        x, y, across, down = cv2.boundingRect(part.view(np.uint8))
        return [left + x, top + y, left + x + across, top + y + down], run_lengths(part, left, top, width, height)


def find_sightings(comparison: Comparison, best: Registration, watched: Mask, threshold: float) -> list[Sighting]:
    """`watched` is the part of the view that may be reported."""
    sightings = []
    for change in get_args(Change):
        probability = comparison.probability(change) * watched
        mask = outline(probability, best.query.cells[..., :3], threshold) & watched
        if not mask.any():
            continue
        count, groups = cv2.connectedComponents(grown(mask, 2).view(np.uint8))
        shares = np.bincount(groups[mask], minlength=count) / mask.size
        for group in np.argsort(-shares, kind="stable")[:_MOST_SIGHTINGS]:
            if shares[group] >= _SMALLEST_SHARE:
                cells = mask & (groups == group)
                confidence = float(np.quantile(probability[cells], 0.7))
                witnessed = bool(np.median(comparison.witnesses[cells]) >= WITNESSES_NEEDED[change])
                sightings.append(Sighting(change, cells, confidence, _appearance(change, cells, best), witnessed))
    return sightings


def _appearance(change: Change, cells: Mask, best: Registration) -> Floats:
    if change == "appeared":
        return mean_token(best.query, cells)
    there = np.zeros(best.reference.shape, bool)
    columns, rows = np.clip(best.bent[cells].round().astype(int), 0, np.subtract(there.shape[::-1], 1)).T
    there[rows, columns] = True
    return mean_token(best.reference, there)


def brought(box: Box, registration: Registration) -> Mask:
    """The query's cells that lie in a box of the reference."""
    return warp_mask(area_mask([box], registration.reference.shape), registration.bent)
