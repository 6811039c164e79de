"""Scores a run's events against the boxes of a labelled patrol."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from edge_novelty.errors import NoveltyError
from edge_novelty.settings import read_text
from edge_novelty.tools.evaluation.masks import percent
from edge_novelty.tools.evaluation.truth import FrameTruth, PixelBox
from novelty_streams.messages import Message

_NOTHING, _PASSER_BY, _UNSCORED = ("nothing",), ("passer-by",), ("unscored",)


def read_events(path: Path) -> list[Message]:
    try:
        return [
            event
            for line in read_text(path, 2**30).split("\n")
            if line.strip() and (event := json.loads(line))["topic"]
        ]
    except (KeyError, TypeError, ValueError):
        raise NoveltyError(f"{path} is not a file of events. Write one with `run --events`.") from None


def _shares(box: PixelBox, other: PixelBox) -> tuple[float, float]:
    """The intersection, as a share of `box` and of the union."""
    low, high = np.maximum(box[:2], other[:2]), np.minimum(box[2:], other[2:])
    shared, own, its = (
        np.prod(np.maximum(sides, 0))
        for sides in (high - low, np.subtract(box[2:], box[:2]), np.subtract(other[2:], other[:2]))
    )
    return float(shared / max(own, 1)), float(shared / max(own + its - shared, 1))


def _subject(box: PixelBox, truth: FrameTruth) -> object:
    for thing in truth.objects:
        inside, iou = _shares(box, thing.box)
        if iou >= 0.3 or inside > 0.5:
            return thing.id
    covered = [sum(_shares(box, other)[0] for other in boxes) > 0.3 for boxes in (truth.passers_by, truth.unscored)]
    return _PASSER_BY if covered[0] else _UNSCORED if covered[1] else _NOTHING


def _finding_scores(
    sightings: dict[tuple[str, str], PixelBox], truth: dict[str, FrameTruth], frames: int
) -> dict[str, Any]:
    """A finding is of whatever most of its sightings show."""
    votes: dict[str, Counter[object]] = defaultdict(Counter)
    outlined = set()
    for (finding, name), box in sightings.items():
        if (subject := _subject(box, truth[name])) != _UNSCORED:
            votes[finding][subject] += 1
        outlined |= {(finding, thing.id) for thing in truth[name].objects if _shares(box, thing.box)[1] >= 0.3}
    subjects = {finding: counts.most_common(1)[0][0] for finding, counts in votes.items()}
    found = {thing for finding, thing in outlined if subjects.get(finding) == thing}
    objects, every = (
        {thing.id for frame in truth.values() for thing in frame.objects},
        sum(votes.values(), Counter[object]()),
    )
    return {
        "objects": len(objects),
        "recall": percent(len(found), len(objects)),
        "ids_per_object": round(sum(subject in found for subject in subjects.values()) / max(len(found), 1), 2),
        "false_per_100_frames": percent(sum(subject == _NOTHING for subject in subjects.values()), frames),
        "sighting_precision": percent(every.total() - every[_NOTHING], every.total()),
    }


def _sightings(events: list[Message], change: str | None = None) -> list[Message]:
    return [
        each
        for each in events
        if each["topic"] == "finding" and each["state"] != "gone" and change in (None, each["change"])
    ]


def score_patrol(events: list[Message], truth: dict[str, FrameTruth]) -> dict[str, Any]:
    """The truth is of the inspected photos, into which objects were put."""
    events = [each for each in events if "frame" in each and each["frame"]["name"] in truth]
    visits = {each["frame"]["name"]: each for each in events if each["topic"] == "visit"}
    if not visits:
        raise NoveltyError(
            "No visit is of a photo that the truth names. If it names the taught photos, pass --missing."
        )
    judged = {name: visit for name, visit in visits.items() if visit["verdict"] in ("changed", "unchanged")}
    right = [name for name, visit in judged.items() if visit["references"][0]["name"] in truth[name].nearby]
    changed = {name for name, visit in judged.items() if visit["verdict"] == "changed"}
    appeared = {(each["id"], each["frame"]["name"]): each["box"] for each in _sightings(events, "appeared")}
    return _finding_scores(appeared, truth, len(truth)) | {
        "missing_per_100_frames": percent(len({each["id"] for each in _sightings(events, "missing")}), len(truth)),
        "verdict_errors": len(changed ^ {each["frame"]["name"] for each in _sightings(events)}),
        "place_recall": percent(
            sum(truth[name].taught for name in right), sum(frame.taught for frame in truth.values())
        ),
        "place_precision": percent(len(right), len(judged)),
    }


def score_missing(events: list[Message], truth: dict[str, FrameTruth]) -> dict[str, Any]:
    """The truth is of the taught photos, whose objects were then removed: findings are scored by their `then`."""
    frames = sum(each["topic"] == "visit" for each in events)
    thens = [
        (each["id"], each["then"]) for each in _sightings(events, "missing") if each["then"]["frame"]["name"] in truth
    ]
    scores = _finding_scores({(finding, then["frame"]["name"]): then["box"] for finding, then in thens}, truth, frames)
    return scores | {
        "appeared_per_100_frames": percent(len({each["id"] for each in _sightings(events, "appeared")}), frames)
    }
