"""How far the patrol figures move under changes that should not matter: a little noise, and a mirror."""

import json
import tempfile
from pathlib import Path

import cv2
import numpy as np
from harness import data_folder, patrol, print_table

SEEDS = range(1, 7)


def disturbed(source: Path, folder: Path, seed: int) -> Path:
    """A copy of the patrol with one grey level of noise, mirrored if the seed is odd."""
    random, mirrored, truth = np.random.default_rng(seed), seed % 2, json.loads((source / "truth.json").read_text())
    for path in sorted([*source.glob("teach/*"), *source.glob("inspect/*")]):
        photo, copy = cv2.imread(str(path)), folder / path.relative_to(source)
        photo = np.clip(photo + random.integers(-1, 2, photo.shape), 0, 255).astype(np.uint8)
        copy.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(copy), cv2.flip(photo, 1) if mirrored else photo, [cv2.IMWRITE_JPEG_QUALITY, 100])
        if mirrored and path.parent.name == "inspect":
            frame, width = truth[path.name], photo.shape[1]
            for box in (*(each["box"] for each in frame["objects"]), *frame["passers_by"], *frame["unscored"]):
                box[0], box[2] = width - box[2], width - box[0]
    (folder / "truth.json").write_text(json.dumps(truth))
    return folder


if __name__ == "__main__":
    for name in ("campus", "office"):
        with tempfile.TemporaryDirectory() as scratch:
            copies = (disturbed(data_folder() / "patrols" / name, Path(scratch) / str(seed), seed) for seed in SEEDS)
            scores = [patrol(copy, Path(scratch)) for copy in copies]
        print_table([name, *SEEDS], ([key, *(each[key] for each in scores)] for key in scores[0]))
