"""Fits the deep engine's projection and head."""

import io
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.random import Generator, default_rng
from sklearn.metrics import average_precision_score
from torch.nn import functional

from novelty_models.arrays import Image
from novelty_models.deep.encoder import Encoder, EncoderFiles, Projection
from novelty_models.deep.engine import HEAD_FILE, PROJECTION_FILE, head_recipe
from novelty_models.errors import ModelError
from novelty_models.runtime import Runtime
from novelty_models.training import Progress
from novelty_models.training.composites import APPEARED, MISSING, REPLACED, UNCHANGED, UNSCORED, compose
from novelty_models.training.corpus import Corpus, Photo
from novelty_models.training.examples import Example, examples_of
from novelty_models.training.muon import Muon
from novelty_models.training.network import Head
from novelty_models.training.projection import fit_projection
from novelty_models.training.props import Props
from novelty_models.training.spool import spooled
from novelty_models.training.stages import Stager
from novelty_models.views import View, working_image

_BATCH = 12
_CLASS_WEIGHTS = torch.tensor([1.0, 1.0, 1.0, 3.0])  # real rebuilding is subtler than the pasted kind
_INPUTS = ("cells", "tokens", "query")


class ExampleMaker:
    """Encodes the real photos once, fits the projection to them, then makes examples on every core."""

    def __init__(self, fit: Corpus, held: Corpus, files: EncoderFiles, threads: int, progress: Progress) -> None:
        self._encoder, self._pool, self._progress = Encoder(files, Runtime(1)), ThreadPoolExecutor(threads), progress
        photos = _revisited(fit) + fit.objects + _revisited(held)
        encodings = self._pool.map(lambda photo: self._encoder.encode(working_image(photo.image)), photos)
        encoded = dict(zip(photos, progress(encodings, "Encoding photos", len(photos)), strict=True))
        revisits: list[Sequence[Photo]] = [same for route in fit.routes for same in zip(*route, strict=True)]
        revisits += [place[start::3] for place in fit.places for start in range(3)]
        self.projection = fit_projection(
            [encoded[photo] for photo in _revisited(fit) + fit.objects],
            [[encoded[photo] for photo in same] for same in revisits],
        )
        self._views = {photo: self.projection.view(working_image(photo.image), encoded[photo]) for photo in photos}

    def _view(self, image: Image) -> View:
        return self.projection.view(image, self._encoder.encode(image))

    def make(self, corpus: Corpus, stages: int, random: Generator) -> Iterator[Example]:
        stager, props = Stager(corpus, self._views.__getitem__), Props(corpus)
        made = self._pool.map(
            lambda r: examples_of(compose(r, stager.stage(r), props), self._view), random.spawn(stages)
        )
        return (example for examples in self._progress(made, "Making examples", stages) for example in examples)


def _revisited(corpus: Corpus) -> list[Photo]:
    passes = [photos for route in corpus.routes for photos in route]
    return [photo for photos in passes + corpus.places for photo in photos]


def _batch(examples: Sequence[Example], random: Generator) -> dict[str, torch.Tensor]:
    drawn = [example.draw(random) for example in examples]
    batch = {name: torch.from_numpy(np.stack([each[name] for each in drawn])) for name in drawn[0]}
    batch["cells"] = batch["cells"].contiguous(memory_format=torch.channels_last)
    return batch


def _loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Cross-entropy, plus each picture's Dice loss so that small things count as much as large ones."""
    scored = (labels != UNSCORED)[:, None]
    truth = torch.stack([labels == kind for kind in (UNCHANGED, APPEARED, MISSING, REPLACED)], dim=1).float()
    log_probability = functional.log_softmax(logits.contiguous(), dim=1)
    entropy = -((truth * log_probability).sum(dim=(0, 2, 3)) * _CLASS_WEIGHTS).sum() / scored.sum().clamp(min=1)
    found, wanted = log_probability[:, 1:3].exp() * scored, truth[:, 1:3]
    dice = (2 * (found * wanted).sum(dim=(2, 3)) + 30) / ((found + wanted).sum(dim=(2, 3)) + 30)
    return entropy + ((1 - dice) * torch.tensor([0.25, 0.14])).sum(dim=1).mean()


def fit_head(examples: Sequence[Example], steps: int, seed: int, progress: Progress) -> Head:
    torch.manual_seed(seed)
    head: Head = Head().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    random, weights = default_rng(seed), dict(head.named_parameters())
    inner = [weights.pop(name) for name in list(weights) if weights[name].ndim == 4 and "logits" not in name]
    optimisers = Muon(inner, 0.025, 0.04), torch.optim.Adam(weights.values(), 5e-3, fused=True)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda step: min((step + 1) / 30, 1, (1 - step / steps) / 0.8))
        for each in optimisers
    ]
    for _ in progress(range(steps), "Fitting the head", steps):
        batch = _batch([examples[at] for at in random.integers(len(examples), size=_BATCH)], random)
        head.zero_grad()
        _loss(head(*(batch[name] for name in _INPUTS)), batch["labels"]).backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
    return head.eval()


@torch.no_grad()
def validate(head: Head, examples: Sequence[Example]) -> dict[str, float]:
    """Average precision, in percent, for each kind of change that the examples hold."""
    random, probabilities, truths = default_rng(0), [], []
    for start in range(0, len(examples), _BATCH):
        batch = _batch(examples[start : start + _BATCH], random)
        probabilities.append(head(*(batch[name] for name in _INPUTS)).softmax(dim=1)[..., ::2, ::2].numpy())
        truths.append(batch["labels"][..., ::2, ::2].numpy())
    probability, truth = np.concatenate(probabilities), np.concatenate(truths)
    scored = truth != UNSCORED
    return {
        name: round(100 * float(average_precision_score(truth[scored] == kind, probability[:, kind][scored])), 1)
        for name, kind in (("appeared", APPEARED), ("missing", MISSING), ("replaced", REPLACED))
        if (truth == kind).any()
    }


def export(head: Head, projection: Projection, example: Example, out: Path) -> None:
    batch, buffer = _batch([example], default_rng(0)), io.BytesIO()
    inputs = tuple(batch[name].contiguous() for name in _INPUTS)
    cells, tokens = {2: "height", 3: "width"}, {2: "rows", 3: "columns"}
    axes = {"cells": cells, "tokens": {1: "references", 3: "rows", 4: "columns"}, "query": tokens, "logits": cells}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the newer exporter cannot write the opset that JetPack 6 needs
        torch.onnx.export(
            head, inputs, buffer, input_names=list(_INPUTS), output_names=["logits"],  # type: ignore[arg-type]
            dynamic_axes=axes, opset_version=17, dynamo=False,
        )  # fmt: skip
    model = onnx.load_from_string(buffer.getvalue())
    model.ir_version = 9
    onnx.helper.set_model_props(model, {"recipe": head_recipe(projection)})
    feed = {name: tensor.numpy() for name, tensor in zip(_INPUTS, inputs, strict=True)}
    (exported,) = Runtime(1).cpu_session(model.SerializeToString()).run(None, feed)
    if not np.allclose(exported, head(*inputs).detach().numpy(), atol=0.01):
        raise ModelError("The exported head disagrees with the trained one. Try another version of torch.")
    projection.save(out / PROJECTION_FILE)
    onnx.save(model, out / HEAD_FILE)


def train(
    corpus: Corpus, files: EncoderFiles, out: Path, stages: int, steps: int, seed: int, threads: int, progress: Progress
) -> dict[str, float]:
    """Writes the models to `out`, and returns their scores on the held-out part of the corpus."""
    torch.set_num_threads(threads)
    out.mkdir(parents=True, exist_ok=True)
    fit, held = corpus.split()
    maker = ExampleMaker(fit, held, files, threads, progress)
    examples = spooled(maker.make(fit, stages, default_rng([seed, 0])), out)
    head = fit_head(examples, steps, seed, progress)
    export(head, maker.projection, examples[0], out)
    return validate(head, list(maker.make(held, max(stages // 15, 2), default_rng([seed, 1]))))
