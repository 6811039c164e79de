"""Turns a picture into DINOv2 tokens, and reduces them to the directions that tell places and things apart."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from novelty_models.arrays import Floats, Image
from novelty_models.errors import ModelError
from novelty_models.runtime import Runtime, UnusableModelError
from novelty_models.views import TOKEN_PX, View, quantised

LAYERS = (3, 6, 9)  # the last three blocks cost a quarter of the time and did not recognise places better
TOKEN_LENGTH = 96
_SHAPES = {bound: f"patches:1x{n}x588,positions:1x{n}x384" for bound, n in (("min", 360), ("opt", 432), ("max", 500))}


class EncoderFiles(NamedTuple):
    int8: Path  # the graph for a CPU
    fp16: Path  # the graph for a GPU
    positions: Path  # .npy, (37, 37, 384): the published position embeddings


class DamagedEncoderError(ModelError):
    pass


class Encoder:
    def __init__(self, files: EncoderFiles, runtime: Runtime) -> None:
        try:
            self._session = runtime.session(files.int8, files.fp16, _SHAPES)
            self._published_positions = np.load(files.positions)
        except (EOFError, OSError, UnusableModelError, ValueError) as error:
            raise DamagedEncoderError(
                f"The encoder in {files.int8.parent} is damaged. Run `edge-novelty weights`."
            ) from error
        self._positions = lru_cache(maxsize=8)(self._resized_positions)

    @property
    def provider(self) -> str:
        return str(self._session.get_providers()[0])

    def _resized_positions(self, rows: int, columns: int) -> Floats:
        side = len(self._published_positions)
        unit = np.eye(side, dtype=np.float32)
        down, across = (cv2.resize(unit, (side, n), interpolation=cv2.INTER_CUBIC) for n in (rows, columns))
        positions: Floats = across @ np.tensordot(down, self._published_positions, 1)
        return positions.reshape(1, rows * columns, -1)

    def encode(self, image: Image) -> Floats:
        """(layers, rows, columns, 384) for a working image."""
        rows, columns = image.shape[0] // TOKEN_PX, image.shape[1] // TOKEN_PX
        patches = image.reshape(rows, TOKEN_PX, columns, -1).transpose(0, 2, 1, 3).reshape(1, rows * columns, -1)
        layers = self._session.run(None, {"patches": patches, "positions": self._positions(rows, columns)})
        return np.stack([tokens[0, 1:].reshape(rows, columns, -1) for tokens in layers])


@dataclass(frozen=True)
class Projection:
    mean: Floats  # (layers, 384)
    axes: Floats  # (layers, 384, TOKEN_LENGTH), the most telling first

    @classmethod
    def load(cls, path: Path) -> "Projection":
        with np.load(path) as stored:
            return cls(stored["mean"], stored["axes"].astype(np.float32))

    def save(self, path: Path) -> None:
        np.savez(path, mean=self.mean, axes=self.axes.astype(np.float16))

    def view(self, image: Image, encoded: Floats) -> View:
        layers, rows, columns, _ = encoded.shape
        reduced = (encoded.reshape(layers, rows * columns, -1) - self.mean[:, None]) @ self.axes
        return View(image, quantised(reduced.transpose(1, 0, 2).reshape(rows, columns, layers, -1)))
