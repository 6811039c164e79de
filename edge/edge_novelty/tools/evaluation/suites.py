"""Scores a listing of labelled cases."""

from pathlib import Path

from edge_novelty.cases import Case
from edge_novelty.progress import progress
from edge_novelty.segmenting import Segmenter, levels_of
from edge_novelty.tools.evaluation.masks import MaskScores
from edge_novelty.tools.evaluation.truth import read_levels, read_truth
from novelty_streams.images import read_image


def score_files(cases: list[Case], predictions: Path) -> MaskScores:
    """What `segment`, or another program, wrote."""
    scores = MaskScores()
    for case in progress(cases, "Cases", len(cases)):
        novel, scored = read_truth(case.truth, None, case.name)
        levels, mask = (read_levels(predictions / f"{case.name}.{kind}.png", novel.shape) for kind in ("prob", "mask"))
        scores.add(levels, mask > 127, novel, scored)
    return scores


def score_engine(cases: list[Case], segmenter: Segmenter) -> MaskScores:
    scores = MaskScores()
    for case in progress(cases, "Cases", len(cases)):
        picture = read_image(case.query)
        truth = read_truth(case.truth, picture.shape, case.name)
        mask, probability = segmenter.segment(picture, case.references, case.changes or "appeared")
        scores.add(levels_of(probability), mask, *truth)
    return scores
