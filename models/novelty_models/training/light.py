"""Changes of light and camera that are not changes of the place."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from novelty_models.arrays import Floats, Image, Shape


def smooth_noise(random: Generator, shape: Shape, cells: int) -> Floats:
    """About standard normal, with `cells` features down the picture."""
    coarse = random.standard_normal((cells, max(2, cells * shape[1] // shape[0])), np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def _shadow(random: Generator, shape: Shape) -> Floats:
    if random.random() < 0.5:
        shade = (smooth_noise(random, shape, int(random.integers(2, 12))) > random.uniform(0, 1.2)).astype(np.float32)
    else:
        shade = np.zeros(shape[:2], np.float32)
        corners = (random.random(2) + random.normal(0, 0.3, (4, 2))) * shape[1::-1]
        cv2.fillConvexPoly(shade, cv2.convexHull(corners.astype(np.int32)), (1,))
    softness = int(random.choice([3, 5, 11, 31]))
    return 1 - np.float32(random.uniform(0.2, 0.6)) * cv2.blur(shade, (softness, softness))


def relit(random: Generator, image: Image, strength: float) -> Image:
    """`strength` runs from 0, sensor noise alone, to 1, another day and another exposure."""
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(random.normal(0, 0.25 * strength))
    levels = levels * np.exp(random.normal(0, 0.3 * strength) + random.normal(0, 0.07 * strength, 3))
    values: Floats = cv2.LUT(image, (255 * levels[:, None]).astype(np.float32))
    light = np.exp(np.float32(0.1 * strength) * smooth_noise(random, image.shape, 2))
    if random.random() < 0.35 * strength:
        light *= _shadow(random, image.shape)
    values *= light[..., None]
    if random.random() < 0.12 * strength:
        glare = np.maximum(smooth_noise(random, image.shape, int(random.integers(2, 6))) - 0.8, 0)
        values += np.float32(random.uniform(40, 140)) * glare[..., None]
    if random.random() < 0.25 * strength:
        values = cv2.blur(values, (int(random.choice([1, 3, 5, 7])), int(random.choice([1, 3]))))
    values += np.float32(random.uniform(0, 4)) * random.standard_normal((*image.shape[:2], 1), np.float32)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(55, 96))]
    _, jpeg = cv2.imencode(".jpg", np.clip(values, 0, 255).astype(np.uint8), quality)
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))


def weather(random: Generator) -> Callable[[Image], Image]:
    """Mostly none; or else flakes or streaks of rain, which fall anew in each picture."""
    if random.random() > 0.05:
        return lambda image: image
    count, streak = np.exp(random.uniform(2, 5.5)), random.normal([0, 18], 7) * random.choice([0.1, 1])
    widest_px, softness_px = 2 if np.abs(streak).max() > 5 else random.integers(2, 6), random.uniform(0.6, 2)

    def fall(image: Image) -> Image:
        veil = np.zeros(image.shape[:2], np.uint8)
        for start in random.random((random.poisson(count), 2)) * image.shape[1::-1]:
            ends = [each.astype(int).tolist() for each in (start, start + streak * random.uniform(0.5, 1.5))]
            cv2.line(veil, ends[0], ends[1], (random.uniform(70, 255),), int(random.integers(widest_px)) + 1)
        opacity = cv2.GaussianBlur(veil, (0, 0), softness_px).astype(np.float32) / 255
        return cv2.blendLinear(np.full_like(image, 235), image, opacity, 1 - opacity)

    return fall
