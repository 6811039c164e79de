"""Vieira Neto and Nehmzow's assessment of a patch filter: a contingency table and its statistics."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from novelty_models.arrays import Floats, Image, Mask
from novelty_models.attention.quality import frame_fault
from novelty_models.attention.saliency import SalientPatches, salient_patches, shrunk
from novelty_models.filters import NoveltyFilter

NOVEL_SHARE = 0.1


def _entropy(counts: Floats) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


def association(hits: int, misses: int, false_alarms: int, passes: int) -> dict[str, Any]:
    """Chi-squared without Yates's correction, Cramér's V with its sign, and U(truth | response).

    All are null where a row or a column of the table is empty.
    """
    table = np.array([[hits, misses], [false_alarms, passes]], float)
    result = {"table": {"hits": hits, "misses": misses, "false_alarms": false_alarms, "passes": passes}}
    truth, response = table.sum(axis=1), table.sum(axis=0)
    if not (truth.all() and response.all()):
        return result | dict.fromkeys(("chi_squared", "p", "cramers_v", "uncertainty_coefficient"))
    v = (hits * passes - false_alarms * misses) / math.sqrt(truth.prod() * response.prod())
    chi_squared = float(v**2 * table.sum())
    shared = _entropy(truth) + _entropy(response) - _entropy(table.ravel())
    figures = {"chi_squared": chi_squared, "cramers_v": v, "uncertainty_coefficient": shared / _entropy(truth)}
    return (
        result
        | {"p": math.erfc(math.sqrt(chi_squared / 2))}
        | {name: round(value, 4) for name, value in figures.items()}
    )


def usable_patches(image: Image) -> SalientPatches | None:
    small = shrunk(image)
    return None if frame_fault(image, small) else salient_patches(small)


def shares_in(patches: SalientPatches, mask: Mask) -> Floats:
    return np.array(
        [mask[top:bottom, left:right].mean() for left, top, right, bottom in patches.boxes(*mask.shape[::-1])]
    )


def assess(patch_filter: NoveltyFilter, frames: Iterable[tuple[SalientPatches, Mask, Mask]]) -> dict[str, Any]:
    """Each frame comes with its novel and its scored pixels. A patch is novel if a tenth of it is."""
    counts = np.zeros(4, int)
    for patches, novel, scored in frames:
        truly, flagged = shares_in(patches, novel) >= NOVEL_SHARE, patch_filter.judge(patches.vectors)[1]
        counted = truly | (shares_in(patches, ~scored) < NOVEL_SHARE)
        counts += np.bincount((2 * ~truly + ~flagged)[counted], minlength=4)
    return association(*counts.tolist()) | {"model": patch_filter.model.size}
