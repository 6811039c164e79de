"""Scores the patch filter and place recognition on two recorded passes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from edge_novelty.engines import build_engine, load_judges
from edge_novelty.errors import NoveltyError
from edge_novelty.localisation.localiser import Localiser
from edge_novelty.map.hints import Hint
from edge_novelty.map.keyframes import Keyframe
from edge_novelty.map.links import Link
from edge_novelty.map.site import Growth, Map, NewKeyframe
from edge_novelty.perception import Perception
from edge_novelty.pictures import annotated
from edge_novelty.progress import progress
from edge_novelty.settings import Settings
from edge_novelty.tools.evaluation.masks import percent
from edge_novelty.tools.evaluation.patches import assess, usable_patches
from edge_novelty.tools.evaluation.truth import FrameTruth, read_patrol_truth, read_truth
from novelty_models.arrays import Image, Mask, Shape, area_mask
from novelty_models.attention.saliency import SalientPatches
from novelty_models.filters import NoveltyFilter
from novelty_models.geometry.registration import Query
from novelty_streams.images import write_image
from novelty_streams.sources import Recording, open_source


def _frames(path: Path, what: str) -> Iterator[tuple[str, Image]]:
    """A video's frames are named by their number: 0, 1, 2..."""
    if not isinstance(source := open_source(str(path)), Recording):
        raise NoveltyError(f"{path} is live. Evaluation takes a recording.")
    for index, frame in enumerate(progress(source.frames, what, source.length)):
        if frame.image is None:
            raise NoveltyError(frame.problem)
        yield frame.name or str(index), frame.image


def _box_masks(truth: FrameTruth, shape: Shape) -> tuple[Mask, Mask]:
    groups = [thing.box for thing in truth.objects], truth.passers_by + truth.unscored
    novel, unscored = (
        area_mask((np.reshape(boxes, (-1, 4)) / np.tile(shape[1::-1], 2)).tolist(), shape) for boxes in groups
    )
    return novel, novel | ~unscored


def score_patches(learn: Path, inspect: Path, truth: Path, settings: Settings, pictures: Path | None) -> dict[str, Any]:
    """`truth` is a folder of masks named as the frames are, or a patrol's boxes."""
    boxes = None if truth.is_dir() else read_patrol_truth(truth)
    patch_filter = NoveltyFilter(settings.filter, settings.filter_preset)
    for _, image in _frames(learn, "Exploring"):
        if patches := usable_patches(image):
            patch_filter.learn(patches.vectors)

    def labelled() -> Iterator[tuple[SalientPatches, Mask, Mask]]:
        for name, image in _frames(inspect, "Inspecting"):
            if boxes is not None and name not in boxes:
                raise NoveltyError(f"{truth} says nothing of {name}. Check that it belongs to {inspect}.")
            if patches := usable_patches(image):
                stem = Path(name).stem
                yield (
                    patches,
                    *(
                        _box_masks(boxes[name], image.shape)
                        if boxes
                        else read_truth(truth / f"{stem}.png", image.shape, name)
                    ),
                )
                if pictures:
                    write_image(
                        pictures / f"{stem}.points.jpg",
                        annotated(image, [], patches, patch_filter.judge(patches.vectors)[1]),
                    )

    return {"filter": patch_filter.name} | assess(patch_filter, labelled())


def score_places(learn: Path, inspect: Path, within: int, first: int, settings: Settings) -> dict[str, Any]:
    """The nth frames of both passes show one place. Every learned frame is stored; scoring starts at `first`."""
    engine, keyframes = build_engine(settings), dict[int, Keyframe]()
    site, perception = Map(keyframes.get), Perception(engine)
    for number, (_, image) in enumerate(_frames(learn, "Learning"), 1):
        keyframes[number] = Keyframe(number, number, {}, perception.view(image))
        site.grow(
            Growth(NewKeyframe(keyframes[number], Hint(), 1, True), [Link(number - 1, number, "next")][: number - 1])
        )
    localiser, outcomes = Localiser(load_judges(settings.models).revisit, engine.runtime, settings.pose_radius_m), []
    for number, (_, image) in enumerate(_frames(inspect, "Recognising"), 1):
        query = Query(perception.view(image), engine.runtime)
        found = localiser.locate(site, query, Hint(), 2, number)
        shortlist = np.argsort(-(site.index.descriptors @ query.view.descriptor))[:20] + 1
        alone = max(shortlist.tolist(), key=lambda at: query.against(keyframes[at].view).score)
        right = [abs(keyframe - number) <= within for keyframe in (found.best.id, alone)]
        outcomes.append((*right, found.outcome == "known", found.outcome == "known" and right[0]))
    scored = outcomes[first:]
    in_sequence, single, accepted, rightly = np.reshape(scored, (-1, 4)).sum(axis=0)
    return {
        "frames": len(scored),
        "recall_at_1": percent(in_sequence, len(scored)),
        "recall_at_1_single_frame": percent(single, len(scored)),
        "accepted": percent(accepted, len(scored)),
        "accepted_precision": percent(rightly, accepted),
    }
