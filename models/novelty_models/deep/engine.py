"""Encode, register, measure, classify."""

import hashlib
import zipfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from novelty_models.arrays import Floats, Image, sigmoid
from novelty_models.deep.encoder import LAYERS, Encoder, EncoderFiles, Projection
from novelty_models.deep.evidence import RECIPE, Evidence, head_inputs, measure, query_inputs
from novelty_models.deep.rebuilding import rebuilt_log_odds
from novelty_models.engine import SHIPPED_MODELS, Comparison
from novelty_models.errors import ModelError
from novelty_models.geometry.registration import Registration, believable, warp
from novelty_models.runtime import Runtime, require_recipe
from novelty_models.views import View

HEAD_FILE, PROJECTION_FILE = "head.onnx", "projection.npz"
_DOUBT_OF_REPLACEMENT = 100  # on its odds
_WORTH_LOOKING_BACK, _LOOK_BACK_WEIGHT, _LOOK_BACK_RANGE = -1.0, 0.7, (-2, 4)  # in log odds
_FEWEST_CELLS = 12


def _token_tag(projection: Projection) -> str:
    return f"dinov2-small{LAYERS}-{hashlib.sha256(projection.axes.tobytes()).hexdigest()[:16]}"


def head_recipe(projection: Projection) -> str:
    return f"{RECIPE}/{_token_tag(projection)}"


class DeepEngine:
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
        self.recipe = f"{self.tag}/{hashlib.sha256((models / HEAD_FILE).read_bytes()).hexdigest()[:16]}"

    def view(self, image: Image) -> View:
        return self._projection.view(image, self._encoder.encode(image))

    def _log_odds(self, query: View, evidence: Sequence[Evidence]) -> Floats:
        """(3, height, width): appeared, missing and replaced, each against unchanged."""
        inputs = head_inputs(*query_inputs(query), evidence)
        ((logits,),) = self._head.run(None, {name: array[None] for name, array in inputs.items()})
        odds: Floats = logits[1:] - logits[0]
        return odds

    def compare(self, registrations: Sequence[Registration]) -> Comparison:
        slowest_first = registrations[::-1]  # the best are often registered already
        measured = dict(zip(slowest_first, self.runtime.map(measure, slowest_first), strict=True))
        best, *_ = believed = believable(registrations)
        witnesses = np.array([each.observed for each in believed], np.int16).sum(axis=0)
        appeared, missing, replaced = self._log_odds(best.query, [measured[each] for each in believed])

        @cache
        def backwards() -> list[Floats]:
            """With the best reference as the query, where what went is a thing in plain view."""
            odds = self._log_odds(best.reference, [measure(best.reversed())])
            return [warp(kind, best.bent) for kind in odds]

        if np.count_nonzero(missing > _WORTH_LOOKING_BACK) >= _FEWEST_CELLS:
            missing = missing + best.observed * np.clip(backwards()[0], *_LOOK_BACK_RANGE) * _LOOK_BACK_WEIGHT

        def either() -> Floats:
            was_there, _, was_replaced = backwards()
            rebuilt = rebuilt_log_odds((appeared + replaced + was_there + was_replaced) / 4, best, measured[best])
            likeliest = np.max([appeared, missing, np.where(best.observed, rebuilt, replaced)], axis=0)
            return np.where(witnesses > 0, sigmoid(likeliest), 0)

        # Asked for one kind, a replaced area must be beyond doubt: things near the camera look the same way.
        came, went, swapped = np.exp(np.minimum([appeared, missing, replaced], 30))
        came += swapped / _DOUBT_OF_REPLACEMENT
        scale = (witnesses > 0) / (1 + came + went)
        return Comparison(came * scale, went * scale, either, witnesses)
