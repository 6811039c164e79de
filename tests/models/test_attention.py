from itertools import product

import cv2
import numpy as np
import pytest

from novelty_models.attention.quality import frame_fault
from novelty_models.attention.saliency import _GABORS, saliency_map, salient_patches, shrunk
from support import shot, walk

pytestmark = pytest.mark.quick


def normalised(values):
    peak, inner = values.max(), values[1:-1, 1:-1]
    if peak < 1e-3:
        return np.zeros_like(values)
    maxima = (
        (inner > values[:-2, 1:-1])
        & (inner > values[1:-1, :-2])
        & (inner >= values[2:, 1:-1])
        & (inner >= values[1:-1, 2:])
    )
    others = inner[maxima & (inner > peak / 10) & (inner < peak)]
    return values / peak * (1 - (others.mean() / peak if len(others) else 0)) ** 2


def plain_saliency(small):
    """Itti's model in NumPy and OpenCV, as the kernels' twin."""
    half = cv2.resize(small, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).astype(np.float32)
    intensity = half.mean(axis=2)
    b, g, r = np.where(intensity > intensity.max() / 10, half.transpose(2, 0, 1) / np.maximum(intensity, 1e-6), 0)
    red, green, blue, yellow = np.maximum(
        [r - (g + b) / 2, g - (r + b) / 2, b - (r + g) / 2, (r + g) / 2 - abs(r - g) / 2 - b], 0
    )
    level, levels = np.dstack([intensity, red - green, blue - yellow]), {}
    for number in range(1, 6):
        grey = level[..., 0].copy()
        angles = [
            sum(abs(cv2.filter2D(grey, -1, phase, borderType=cv2.BORDER_REPLICATE)) for phase in pair)
            for pair in _GABORS
        ]
        levels[number], level = [*cv2.split(level), *angles], cv2.pyrDown(level)
    sums = np.zeros((7, 30, 38), np.float32)
    for centre, surround in ((1, 3), (1, 4), (2, 4), (2, 5)):
        for feature, (own, wide) in enumerate(zip(levels[centre], levels[surround], strict=True)):
            contrast = normalised(abs(own - cv2.resize(wide, own.shape[::-1])))
            sums[feature] += cv2.resize(contrast, (38, 30), interpolation=cv2.INTER_AREA)
    total = normalised(sums[0]) + normalised(sums[1] + sums[2]) + normalised(sum(map(normalised, sums[3:])))
    return cv2.resize(total / 3, (152, 120), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("index", [0, 4, 8])
def test_saliency_kernels_agree_with_the_plain_model(index):
    small = shrunk(shot("ball", index=index))
    assert np.allclose(saliency_map(small), plain_saliency(small), atol=0.02)


@pytest.mark.parametrize("odd_one", ["colour", "orientation"])
def test_the_odd_one_out_is_the_most_salient(odd_one):
    frame = np.full((120, 152, 3), 110, np.uint8)
    if odd_one == "colour":
        for x, y in product(range(20, 152, 25), range(15, 120, 25)):
            cv2.circle(frame, (x, y), 6, (20, 20, 170) if (x, y) == (95, 40) else (70, 70, 70), -1)
    else:
        for x, y in product(range(15, 152, 20), range(0, 130, 20)):
            dx, dy = (7, 0) if (x, y) == (95, 40) else (0, 7)
            cv2.rectangle(frame, (x - dx - 1, y - dy - 1), (x + dx + 2, y + dy + 2), (190, 190, 190), -1)
    assert np.abs(salient_patches(frame).centres[0] - (95, 40)).max() <= 8


def test_nine_unit_patches_lie_apart_and_are_the_frames_own_pixels():
    small = shrunk(shot())
    patches = salient_patches(small)
    assert patches.vectors.shape == (9, 1728)
    assert (np.linalg.norm(patches.centres[:, None] - patches.centres, axis=2) + 99 * np.eye(9)).min() > 12
    for (left, top, right, bottom), vector in zip(patches.boxes(152, 120), patches.vectors, strict=True):
        pixels = small[top:bottom, left:right].ravel().astype(float)
        assert np.allclose(vector, pixels / np.linalg.norm(pixels), atol=1e-5)


def test_the_gate_passes_ordinary_frames_however_they_are_exposed():
    frames = [cv2.convertScaleAbs(frame, alpha=gain) for frame in walk(1) for gain in (0.3, 1, 1.5)]
    assert {frame_fault(frame, shrunk(frame)) for frame in frames} == {None}
