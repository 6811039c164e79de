"""Truth, as masks and as boxes."""

from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from edge_novelty.errors import NoveltyError
from edge_novelty.settings import explain, read_text
from novelty_models.arrays import Image, Mask, Shape
from novelty_streams.images import read_image

PixelBox = tuple[float, float, float, float]


def read_levels(path: Path, shape: Shape | None = None) -> Image:
    levels: Image = read_image(path).max(axis=2)
    if shape and levels.shape != shape[:2]:
        raise NoveltyError(
            f"{path} is {levels.shape[1]}x{levels.shape[0]}, not {shape[1]}x{shape[0]}. Give it its picture's size."
        )
    return levels


def read_marks(path: Path, shape: Shape | None = None) -> Image:
    levels = read_levels(path, shape)
    if 0 < levels.max() < 16:
        raise NoveltyError(f"{path} goes no higher than {levels.max()}. Mark pixels with 255.")
    return levels


def read_truth(path: Path | None, shape: Shape | None, name: str) -> tuple[Mask, Mask]:
    """Which pixels changed, and which are scored: 255 is changed, 0 unchanged and 128 not scored."""
    if path is None:
        raise NoveltyError(f"The case {name} has no truth. Add the path of its mask.")
    levels = read_marks(path, shape)
    return levels > 128, levels != 128


class Thing(BaseModel):
    id: int | str
    box: PixelBox


class FrameTruth(BaseModel):
    taught: bool = True
    nearby: list[str] = []
    objects: list[Thing] = []
    passers_by: list[PixelBox] = []
    unscored: list[PixelBox] = []


def read_patrol_truth(path: Path) -> dict[str, FrameTruth]:
    """By photo name."""
    try:
        return TypeAdapter(dict[str, FrameTruth]).validate_json(read_text(path, 64 * 2**20))
    except ValidationError as error:
        raise NoveltyError(
            f"{path} is not a patrol's truth: {explain(error, FrameTruth)} See docs/results.md."
        ) from None
