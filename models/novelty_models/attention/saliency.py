"""Itti, Koch and Niebur's saliency map, and the patches at its peaks.

A 152x120 frame is too small for their nine levels: centres are levels 1 and 2, surrounds lie two and
three levels up, and the maps are added at level 2.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from novelty_models.arrays import Floats, Image, Ints, resized, unit_rows
from novelty_models.kernels import kernel

GLANCE_SHAPE, PATCH_PX, PATCHES = (120, 152), 24, 9
PATCH_LENGTH = PATCH_PX * PATCH_PX * 3
_FEATURES = 7  # intensity, red-green, blue-yellow and four orientations
_GABOR_PX = 9
_ONE, _ZERO = np.float32(1), np.float32(0)


def _gabor_bank() -> Floats:
    """(4 angles, 2 phases, 9, 9): period 7 px, each of zero mean and unit norm."""
    ys, xs = np.mgrid[-4:5, -4:5]
    along = np.array([xs * np.cos(angle) + ys * np.sin(angle) for angle in np.radians([0, 45, 90, 135])])
    bank = np.exp(-(xs**2 + ys**2) / (2 * 2.333**2)) * np.stack([f(2 * np.pi * along / 7) for f in (np.cos, np.sin)], 1)
    bank -= bank.mean(axis=(2, 3), keepdims=True)
    return unit_rows(bank.reshape(4, 2, -1)).reshape(bank.shape).astype(np.float32)


_GABORS = _gabor_bank()


@kernel
def _opponents(bgr: Image) -> Floats:
    """(height, width, 3): intensity, R - G and B - Y, with hue freed from intensity where it is bright enough."""
    pixels = bgr.reshape(-1, 3)
    maps = np.zeros((len(pixels), 3), np.float32)
    for at in range(len(pixels)):
        maps[at, 0] = (np.float32(pixels[at, 0]) + np.float32(pixels[at, 1]) + np.float32(pixels[at, 2])) / 3
    dark, half = maps[:, 0].max() / 10, np.float32(0.5)
    for at in range(len(pixels)):
        scale = _ONE / maps[at, 0] if maps[at, 0] > dark else _ZERO
        b, g, r = pixels[at, 0] * scale, pixels[at, 1] * scale, pixels[at, 2] * scale
        maps[at, 1] = max(r - half * (g + b), _ZERO) - max(g - half * (r + b), _ZERO)
        maps[at, 2] = max(b - half * (r + g), _ZERO) - max(min(r, g) - b, _ZERO)
    return maps.reshape(bgr.shape)


@kernel
def _features(level: Floats, padded_intensity: Floats, gabors: Floats) -> Floats:
    """(7, height, width). The padded rows are filtered as one long row, which vectorises well."""
    height, width, _ = level.shape
    stride, source = padded_intensity.shape[1], padded_intensity.ravel()
    length = (height - 1) * stride + width
    phases = np.zeros((8, length), np.float32)
    for row in range(_GABOR_PX):
        line = source[row * stride :]
        for index in range(8):
            taps, total = gabors[index // 2, index % 2, row].copy(), phases[index]
            for at in range(length):
                value = total[at]
                for tap in range(_GABOR_PX):
                    value += taps[tap] * line[np.uint64(at + tap)]
                total[at] = value
    maps = np.empty((_FEATURES, height, width), np.float32)
    for y in range(height):
        for channel in range(3):
            for x in range(width):
                maps[channel, y, x] = level[y, x, channel]
        for angle in range(4):
            even, odd = phases[2 * angle, y * stride :], phases[2 * angle + 1, y * stride :]
            for x in range(width):
                maps[3 + angle, y, x] = abs(even[x]) + abs(odd[x])
    return maps


@kernel
def _contrast(centre: Floats, surround: Floats) -> Floats:
    """|centre - surround| for each feature, with the surround enlarged bilinearly."""
    features, height, width = centre.shape
    _, rows, columns = surround.shape
    widened = np.empty((features, rows, width), np.float32)
    for x in range(width):
        at = min(max((x + 0.5) * columns / width - 0.5, 0.0), columns - 1.001)
        left, share = int(at), np.float32(at - int(at))
        for feature in range(features):
            for y in range(rows):
                widened[feature, y, x] = (_ONE - share) * surround[feature, y, left] + share * surround[
                    feature, y, left + 1
                ]
    contrast = np.empty_like(centre)
    for y in range(height):
        at = min(max((y + 0.5) * rows / height - 0.5, 0.0), rows - 1.001)
        top, share = int(at), np.float32(at - int(at))
        for feature in range(features):
            own, above, below, out = (
                centre[feature, y],
                widened[feature, top],
                widened[feature, top + 1],
                contrast[feature, y],
            )
            for x in range(width):
                out[x] = abs(own[x] - (_ONE - share) * above[x] - share * below[x])
    return contrast


@kernel
def _normalising_gain(values: Floats) -> float:
    """N(.) as a factor: scales to a peak of 1, times (1 - the mean of the other local maxima)^2."""
    flat, width = values.ravel(), values.shape[1]
    # Non-negative floats order as their bits do, and an integer maximum vectorises.
    bits, highest = flat.view(np.int32), np.zeros(1, np.int32)
    best = np.int32(0)
    for at in range(len(bits)):
        best = max(best, bits[at])
    highest[0] = best
    peak = highest.view(np.float32)[0]
    if peak < 1e-3:
        return 0.0
    total, count, floor = _ZERO, _ZERO, peak / np.float32(10)
    for y in range(1, len(values) - 1):
        above, left, own, right, below = values[y - 1, 1:], values[y], values[y, 1:], values[y, 2:], values[y + 1, 1:]
        for x in range(width - 2):
            value = own[x]
            is_maximum = (value > floor) & (value < peak) & (value > above[x]) & (value > left[x])
            weight = np.float32(is_maximum & (value >= right[x]) & (value >= below[x]))
            total += weight * value
            count += weight
    return float((1 - total / (max(count, _ONE) * peak)) ** 2 / peak)


@kernel
def _add_normalised(sums: Floats, contrast: Floats) -> None:
    for feature in range(_FEATURES):
        gain, values, total = np.float32(_normalising_gain(contrast[feature])), contrast[feature], sums[feature]
        for y in range(total.shape[0]):
            if values.shape == total.shape:
                for x in range(total.shape[1]):
                    total[y, x] += gain * values[y, x]
            else:
                upper, lower = values[2 * y], values[2 * y + 1]
                for x in range(total.shape[1]):
                    total[y, x] += (
                        gain * np.float32(0.25) * (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1])
                    )


@kernel
def _saliency(one: Floats, two: Floats, three: Floats, four: Floats, five: Floats) -> Floats:
    sums = np.zeros_like(two)
    for centre, surround in ((one, three), (one, four), (two, four), (two, five)):
        _add_normalised(sums, _contrast(centre, surround))
    orientation = np.zeros_like(sums[0])
    for feature in range(3, _FEATURES):
        orientation += np.float32(_normalising_gain(sums[feature])) * sums[feature]
    saliency: Floats = np.zeros_like(orientation)
    for conspicuity in (sums[0], sums[1] + sums[2], orientation):
        saliency += np.float32(_normalising_gain(conspicuity) / 3) * conspicuity
    return saliency


def saliency_map(small: Image) -> Floats:
    """float32 (120, 152) for a BGR frame of that size."""
    levels, level = [], _opponents(cv2.resize(small, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    for _ in range(5):
        padded = cv2.copyMakeBorder(cv2.extractChannel(level, 0), 4, 4, 4, 4, cv2.BORDER_REPLICATE)
        levels.append(_features(level, padded, _GABORS))
        level = cv2.pyrDown(level)
    return cv2.resize(_saliency(*levels), GLANCE_SHAPE[::-1], interpolation=cv2.INTER_CUBIC)


@dataclass(frozen=True)
class SalientPatches:
    centres: Ints  # (n, 2) as x, y in the 152x120 frame, the most salient first
    vectors: Floats  # (n, 1728), unit length

    def boxes(self, width: int, height: int) -> Ints:
        """(n, 4) in a frame of the given size."""
        corners = np.hstack([self.centres - PATCH_PX // 2, self.centres + PATCH_PX // 2])
        boxes: Ints = corners * np.tile([width, height], 2) // np.tile(GLANCE_SHAPE[::-1], 2)
        return boxes


@kernel
def _pick(saliency: Floats, small: Image) -> tuple[Ints, Floats]:
    """Winner takes all, then inhibition of return within half a patch."""
    half = PATCH_PX // 2
    inner = saliency[half:-half, half:-half].copy()
    height = len(inner)
    row_peaks = np.array([inner[y].max() for y in range(height)])
    centres, vectors, count = np.empty((PATCHES, 2), np.int64), np.empty((PATCHES, PATCH_LENGTH), np.float32), 0
    for _ in range(PATCHES):
        top = int(row_peaks.argmax())
        left = inner[top].argmax()
        for y in range(max(top - half, 0), min(top + half + 1, height)):
            reach = int(np.sqrt(half * half - (y - top) ** 2))
            inner[y, max(left - reach, 0) : left + reach + 1] = -1
            row_peaks[y] = inner[y].max()
        vector, squares = vectors[count], _ZERO
        for y in range(PATCH_PX):
            line, out = small[top + y].ravel()[3 * left :], vector[y * PATCH_PX * 3 :]
            for at in range(PATCH_PX * 3):
                out[at] = line[at]
                squares += out[at] * out[at]
        if squares > 0:  # a black patch has no direction
            vector *= _ONE / np.sqrt(squares)
            centres[count] = left + half, top + half
            count += 1
    return centres[:count], vectors[:count]


def shrunk(bgr: Image) -> Image:
    return np.ascontiguousarray(resized(bgr, GLANCE_SHAPE))


def salient_patches(small: Image) -> SalientPatches:
    """The nine most salient 24x24 patches of a `shrunk` frame."""
    return SalientPatches(*_pick(saliency_map(small), small))
