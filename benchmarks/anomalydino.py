"""Times anomalib's AnomalyDINO on one query against five encoded references. Run in an environment with anomalib.

    python anomalydino.py PIXELS FOLDER_OF_PHOTOS

Prints the median in milliseconds. Decoding, resizing and encoding the references are not timed.
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch
from anomalib.models.image.anomaly_dino.torch_model import AnomalyDINOModel
from PIL import Image


def load(path: Path, pixels: int) -> torch.Tensor:
    photo = Image.open(path).convert("RGB")
    tokens_a_pixel = (pixels / photo.width / photo.height) ** 0.5 / 14
    photo = photo.resize([14 * round(side * tokens_a_pixel) for side in photo.size])
    return (torch.tensor(np.array(photo)).movedim(2, 0)[None] / 255 - 0.45) / 0.225


if __name__ == "__main__":
    photos = [load(path, int(sys.argv[1])) for path in sorted(Path(sys.argv[2]).iterdir())[:25]]
    model, seconds = AnomalyDINOModel(), []
    with torch.no_grad():
        for photo in photos[:5]:
            model.train()(photo)
        model.memory_bank = torch.cat(list(model.embedding_store))
        model.eval()
        for photo in photos[5:]:
            began = time.perf_counter()
            model(photo)
            seconds.append(time.perf_counter() - began)
    print(1000 * statistics.median(seconds))
