"""Reads a folder of training data.

objects/NAME.jpg, NAME.png   a photo, and the mask of one whole object in it
scenes/SCENE/*.jpg, *.png    a fixed camera's frames, with masks of what moves (128 is unknown)
places/PLACE/*.jpg           one place on several visits (`months/` is read the same way)
ROUTE/PASS/*.jpg             passes over a route; the nth photos of all passes show one place
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from novelty_models.arrays import Image, resized
from novelty_models.errors import ModelError

Item = TypeVar("Item")
_LONGEST_SIDE_PX = 800


@dataclass(frozen=True, eq=False)
class Photo:
    image: Image
    mask: Image  # 255 where something does not belong to the place, 128 where unknown


Route = list[list[Photo]]  # by pass, then position


@dataclass(frozen=True)
class Corpus:
    objects: list[Photo]
    scenes: list[list[Photo]]
    places: list[list[Photo]]
    routes: list[Route]

    def split(self) -> tuple["Corpus", "Corpus"]:
        """For fitting and for validation, with no object, scene, place or stretch of route in both.

        Where there are too few of a kind to spare one, validation has none of it.
        """

        def parts(items: Sequence[Item]) -> tuple[list[Item], list[Item]]:
            kept = len(items) - (len(items) + 4) // 8
            return list(items[:kept]), list(items[kept:])

        routes = [[[parts(photos)[side] for photos in route] for route in self.routes] for side in (0, 1)]
        fit, held = (
            Corpus(*(parts(kind)[side] for kind in (self.objects, self.scenes, self.places)), routes[side])  # type: ignore[arg-type,call-arg]
            for side in (0, 1)
        )
        return fit, replace(held, routes=[route for route in held.routes if route[0]])


def _read(path: Path, flags: int) -> Image:
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, flags) if data.size else None
    if image is None:
        raise ModelError(f"{path} is not a readable picture. Replace or remove it.")
    scale = min(1.0, _LONGEST_SIDE_PX / max(image.shape[:2]))
    return resized(image, (round(image.shape[0] * scale), round(image.shape[1] * scale)))


def _photos(folder: Path, limit: int | None = None) -> list[Photo]:
    photos = []
    for path in sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() in (".jpg", ".jpeg"))[:limit]:
        image, mask_path = _read(path, cv2.IMREAD_COLOR), path.with_suffix(".png")
        mask = _read(mask_path, cv2.IMREAD_GRAYSCALE) if mask_path.exists() else np.zeros(image.shape[:2], np.uint8)
        photos.append(Photo(image, resized(mask, image.shape)))
    return photos


def _groups(folder: Path, limit: int | None = None) -> list[list[Photo]]:
    groups = [_photos(child, limit) for child in sorted(folder.glob("[!.]*")) if child.is_dir()]
    return [group for group in groups if group]


def read_corpus(folder: Path, more_routes: Sequence[Path] = (), route_frames: int | None = None) -> Corpus:
    named = {field.name for field in fields(Corpus)} | {"months"}
    route_folders = [child for child in sorted(folder.glob("[!.]*")) if child.is_dir() and child.name not in named]
    routes = [_groups(route, route_frames) for route in (*route_folders, *more_routes)]
    corpus = Corpus(
        objects=[photo for photo in _photos(folder / "objects") if (photo.mask > 200).sum() > 100],
        scenes=_groups(folder / "scenes"),
        places=_groups(folder / "places") + _groups(folder / "months"),
        routes=[[photos[: min(map(len, route))] for photos in route] for route in routes if route],
    )
    if len(corpus.objects) < 4:
        raise ModelError(f"{folder / 'objects'} needs at least four photos (NAME.jpg), each with a mask (NAME.png).")
    return corpus
