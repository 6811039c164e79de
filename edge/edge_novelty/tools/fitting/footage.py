"""Recordings, encoded once and kept on disk, so that a replay does not wait for the encoder."""

import hashlib
from pathlib import Path

import numpy as np

from edge_novelty.errors import NoveltyError
from edge_novelty.progress import progress
from novelty_models.arrays import Image
from novelty_models.engine import Engine
from novelty_models.views import View, working_image
from novelty_streams.sources import Recording, open_source


def cache_file(cache: Path, source: Path, recipe: str) -> Path:
    """Another file, a newer one or another recipe gets another name."""
    key = f"{source.resolve()} {source.stat().st_mtime_ns} {recipe}"
    return cache / f"{source.stem}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.npz"


def encoded(source: Path, engine: Engine, cache: Path) -> list[View]:
    """A view of every frame."""
    path = cache_file(cache, source, engine.tag)
    if not path.exists():
        if not isinstance(recording := open_source(str(source)), Recording):
            raise NoveltyError(f"{source} is live. Training takes a recording.")
        arrays: dict[str, Image] = {}
        for index, frame in enumerate(progress(recording.frames, f"Encoding {source.name}", recording.length)):
            if frame.image is None:
                raise NoveltyError(frame.problem)
            view = engine.view(working_image(frame.image))
            arrays |= {f"image{index}": view.image, f"tokens{index}": view.tokens}
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(partial := path.with_suffix(".partial.npz"), allow_pickle=False, **arrays)
        partial.replace(path)
    with np.load(path) as stored:
        return [View(stored[f"image{index}"], stored[f"tokens{index}"]) for index in range(len(stored.files) // 2)]
