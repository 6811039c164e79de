"""What there is to paste: objects, people and cars, plain solids, and pieces of other places."""

import cv2
import numpy as np
from numpy.random import Generator

from novelty_models.arrays import Image, Mask, resized
from novelty_models.deep.rebuilding import solid
from novelty_models.geometry.registration import identity_map
from novelty_models.kinds import Kind
from novelty_models.training.corpus import Corpus, Photo
from novelty_models.training.light import smooth_noise

_PLAIN_SHARE = 0.16


def cropped(image: Image, mask: Mask, kind: Kind | None = None) -> Photo:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    area = np.s_[y : y + height, x : x + width]
    return Photo(image[area], mask[area].astype(np.uint8) * 255, kind)


def _movers(photo: Photo) -> list[Photo]:
    """The people and cars that lie whole in a scene's frame."""
    count, ids, stats, _ = cv2.connectedComponentsWithStats((photo.mask > 200).astype(np.uint8))
    inside = (stats[:, :2] > 2).all(axis=1) & (stats[:, :2] + stats[:, 2:4] < np.subtract(ids.shape[::-1], 2)).all(
        axis=1
    )
    whole = [at for at in range(1, count) if inside[at] and stats[at, 4] > 700]
    return [cropped(photo.image, ids == at, photo.kind) for at in whole]


def _plain(random: Generator, silhouette: Image) -> Photo:
    """A box, drum or sack of one colour. A head that knows only textured objects takes these for shadows."""
    height, width = random.integers(50, 170, 2)
    mask, kind = np.zeros((height, width), np.uint8), random.integers(4)
    if kind == 0:
        mask = resized(silhouette, mask.shape)
    elif kind == 1:
        cv2.ellipse(mask, ((width / 2, height / 2), (float(width), float(height)), 0), (255,), -1)
    else:
        corners = (np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) + random.normal(0, 0.05, (4, 2))) * [width, height]
        cv2.fillConvexPoly(mask, corners.astype(np.int32), (255,))
    light = (
        1
        + random.uniform(0, 0.12) * smooth_noise(random, mask.shape, 2)
        + random.uniform(0, 0.05) * smooth_noise(random, mask.shape, 25)
    )
    if kind == 3:  # two faces
        light[:, : int(width * random.uniform(0.2, 0.8))] *= random.uniform(0.6, 1.4)
    level = random.uniform(15, 235) if random.random() < 0.7 else random.uniform(235, 290)  # or white passes for glare
    colour = level * np.exp(random.normal(0, random.choice([0.01, 0.05, 0.4, 0.4]), 3))
    mask[height // 2, width // 2] = 255  # a thin silhouette may have shrunk to nothing
    return Photo(np.clip(light[..., None] * colour, 0, 255).astype(np.uint8), mask, "object")


def rebuilt_area(random: Generator, image: Image, other: Image) -> tuple[Image, Mask]:
    """`other` at the size of `image`, and a large area in which either of them shows something solid."""
    other = resized(other[:, :: random.choice([1, -1])], image.shape)
    where = identity_map((image.shape[0], image.shape[1])) / image.shape[1::-1]
    middle, radii = random.uniform([0, 0.3], [1, 0.6]), random.uniform([0.1, 0.18], [0.4, 0.4])
    distance = np.linalg.norm((where - middle) / radii, ord=float(random.choice([2, 6])), axis=2)
    return other, (distance + 0.12 * smooth_noise(random, image.shape, 7) < 1) & (solid(image) | solid(other))


class Props:
    def __init__(self, corpus: Corpus) -> None:
        self._objects = [cropped(photo.image, photo.mask > 200, photo.kind) for photo in corpus.objects]
        movers = [[mover for photo in scene for mover in _movers(photo)] for scene in corpus.scenes]
        self._movers = [group for group in movers if group]
        passes = [photos for route in corpus.routes for photos in route]
        self._backdrops = [photo for photos in (corpus.objects, *corpus.places, *passes) for photo in photos]

    def family(self, random: Generator, mover_share: float = 0.3) -> list[Photo]:
        """Things of one kind: a scene's people or cars, or objects whose names sort together."""
        if self._movers and random.random() < mover_share:
            return self._movers[random.integers(len(self._movers))]
        start = random.integers(len(self._objects))
        return self._objects[start : start + 3]

    def thing(self, random: Generator, family: list[Photo]) -> Photo:
        cutout = family[random.integers(len(family))]
        if random.random() < _PLAIN_SHARE:
            return _plain(random, cutout.mask)
        flip = random.choice([1, -1])
        channels = random.permutation(3) if random.random() < 0.3 else np.arange(3)
        image = np.ascontiguousarray(cutout.image[:, ::flip, channels])
        return Photo(image, cutout.mask[:, ::flip].copy(), cutout.kind)

    def structure(self, random: Generator) -> Photo:
        """A piece of another place, ragged or blocky: a wall that was built, a heap of rubble."""
        image = self._backdrops[random.integers(len(self._backdrops))].image
        height, width = (np.array(image.shape[:2]) * random.uniform(0.4, 1, 2)).astype(int)
        top, left = random.integers(image.shape[0] - height + 1), random.integers(image.shape[1] - width + 1)
        if random.random() < 0.5:
            radius = np.linalg.norm(identity_map((64, 64)) / 32 - 1, axis=2)
            mask = resized(radius + 0.15 * smooth_noise(random, (64, 64), 7), (height, width)) < 0.85
        else:
            skyline = np.repeat(random.uniform(0, 0.5, 4), width // 4 + 1)[:width]
            mask = np.linspace(0, 1, height)[:, None] > skyline
        piece = image[top : top + height, left : left + width]
        built = mask & solid(piece)  # which gives it an outline of its own
        return cropped(piece, built if built.sum() > 0.4 * mask.sum() else mask)
