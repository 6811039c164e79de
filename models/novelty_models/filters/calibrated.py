"""A filter with the threshold that its own experience sets, or with the paper's."""

import io
from collections.abc import Mapping
from typing import Literal, Protocol

import numpy as np

from novelty_models.arrays import Floats, Mask
from novelty_models.attention.saliency import PATCH_LENGTH
from novelty_models.filters.gwr import Gwr, GwrSettings
from novelty_models.filters.hybrid import Hybrid
from novelty_models.filters.ipca import Ipca, IpcaSettings

FilterKind = Literal["gwr", "ipca", "hybrid"]
Preset = Literal["calibrated", "paper"]

_REMEMBERED_SCORES, _FEWEST_SCORES, _FALSE_ALARM_RATE = 1000, 27, 0.02
_LOWEST_THRESHOLD = 0.12  # a parked camera's scores are sensor noise, and would set a hair trigger


class _Model(Protocol):
    @property
    def size(self) -> dict[str, int]: ...
    def prototypes(self) -> Floats: ...
    def scores(self, vectors: Floats) -> Floats: ...
    def novel(self, vectors: Floats) -> Mask: ...
    def learn(self, vectors: Floats) -> None: ...
    def state(self) -> dict[str, Floats]: ...
    def restore(self, state: Mapping[str, Floats]) -> None: ...


def _model(kind: FilterKind, preset: Preset) -> _Model:
    network, space = GwrSettings(), IpcaSettings()
    if preset == "calibrated":
        network, space = GwrSettings(activation_threshold=0.97), IpcaSettings(0.15, eigenvalue_cut=0.0)
    if kind == "hybrid":
        return Hybrid(PATCH_LENGTH, network, space)
    return Gwr(PATCH_LENGTH, network) if kind == "gwr" else Ipca(PATCH_LENGTH, space)


class NoveltyFilter:
    """Calibrated, a patch is novel if it scores above 98% of the normal patches, each scored before it was learned."""

    def __init__(self, kind: FilterKind, preset: Preset = "calibrated") -> None:
        self.kind, self.preset, self.model = kind, preset, _model(kind, preset)
        self._normal_scores = np.zeros(0, np.float32)
        self.name, self.threshold = f"{kind}/{preset}", float("inf")

    def judge(self, vectors: Floats) -> tuple[Floats, Mask]:
        """Each patch's score, and whether it is novel."""
        scores = self.model.scores(vectors)
        return scores, self.model.novel(vectors) if self.preset == "paper" else scores > self.threshold

    def learn(self, vectors: Floats) -> None:
        if any(self.model.size.values()):
            self._calibrate(np.append(self._normal_scores, self.model.scores(vectors)))
        self.model.learn(vectors)

    def _calibrate(self, scores: Floats) -> None:
        self._normal_scores = scores[-_REMEMBERED_SCORES:]
        if len(scores) >= _FEWEST_SCORES:
            self.threshold = max(float(np.quantile(self._normal_scores, 1 - _FALSE_ALARM_RATE)), _LOWEST_THRESHOLD)

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, normal_scores=self._normal_scores, **self.model.state())  # type: ignore[arg-type]
        return buffer.getvalue()

    def restore(self, data: bytes) -> None:
        """Raises ValueError, and changes nothing, if `data` is damaged."""
        model = _model(self.kind, self.preset)
        try:
            with np.load(io.BytesIO(data)) as stored:
                state = dict(stored)
            model.restore(state)
            scores = state["normal_scores"]
        except Exception as error:  # zip, numpy and shape errors share no base class
            raise ValueError("the filter's state is damaged") from error
        self.model = model
        self._calibrate(scores)
