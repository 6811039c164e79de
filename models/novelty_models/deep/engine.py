"""Encode, register, measure, classify."""

import hashlib
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from novelty_models.arrays import Image
from novelty_models.deep.encoder import LAYERS, Encoder, EncoderFiles, Projection
from novelty_models.deep.evidence import RECIPE, head_inputs, measure, query_inputs
from novelty_models.engine import SHIPPED_MODELS, Comparison
from novelty_models.errors import ModelError
from novelty_models.geometry.registration import Registration, believable
from novelty_models.runtime import Runtime, require_recipe
from novelty_models.views import View

HEAD_FILE, PROJECTION_FILE = "head.onnx", "projection.npz"
_DOUBT_OF_REPLACEMENT, _EAGERNESS_FOR_ANY_CHANGE = 100, 4  # on the odds that an area was replaced


def _token_tag(projection: Projection) -> str:
    return f"dinov2-small{LAYERS}-{hashlib.sha256(projection.axes.tobytes()).hexdigest()[:16]}"


def head_recipe(projection: Projection) -> str:
    return f"{RECIPE}/{_token_tag(projection)}"


class DeepEngine:
    sure_log_odds = 2.2

    def __init__(self, files: EncoderFiles, runtime: Runtime, models: Path = SHIPPED_MODELS) -> None:
        self.runtime = runtime
        self._head = runtime.session(models / HEAD_FILE)
        try:
            self._projection = Projection.load(models / PROJECTION_FILE)
        except (EOFError, KeyError, OSError, ValueError, zipfile.BadZipFile):
            raise ModelError(
                f"{models / PROJECTION_FILE} is missing or damaged. Copy it along with {HEAD_FILE}."
            ) from None
        require_recipe(self._head, head_recipe(self._projection), models / HEAD_FILE)
        self._encoder = Encoder(files, runtime)
        self.tag, self.provider = _token_tag(self._projection), self._encoder.provider

    def view(self, image: Image) -> View:
        return self._projection.view(image, self._encoder.encode(image))

    def compare(self, registrations: Sequence[Registration]) -> Comparison:
        own = query_inputs(registrations[0].query)
        measured = dict(zip(registrations, self.runtime.map(measure, registrations), strict=True))
        evidence = [measured[each] for each in believable(registrations)]
        (logits,) = self._head.run(None, {name: array[None] for name, array in head_inputs(*own, evidence).items()})
        witnesses = np.array([each.observed for each in evidence], np.int16).sum(axis=0)
        unchanged, appeared, missing, replaced = np.exp(logits[0] - logits[0].max(axis=0))
        either = (witnesses > 0) * (
            1 - unchanged / (unchanged + appeared + missing + replaced * _EAGERNESS_FOR_ANY_CHANGE)
        )
        # Asked for one kind, a replaced area must be beyond doubt: things near the camera look the same way.
        appeared += replaced / _DOUBT_OF_REPLACEMENT
        scale = (witnesses > 0) / (unchanged + appeared + missing)
        return Comparison(appeared * scale, missing * scale, either, witnesses)
