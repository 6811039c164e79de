"""What a look concluded, and the messages that say so."""

from dataclasses import dataclass, field

import numpy as np

from edge_novelty.memory.store import Memory, place_name
from edge_novelty.pipeline.keeping import Keep
from edge_novelty.pipeline.search import Match
from edge_novelty.pipeline.sightings import Sighting, carried
from edge_novelty.pipeline.tracking import Changes
from novelty_models.arrays import Mask
from novelty_streams.messages import Message


@dataclass
class Outcome:
    verdict: str
    reason: str | None = None
    place: int | None = None
    coverage: float = 0.0
    references: list[Match] = field(default_factory=list)
    changes: Changes = field(default_factory=Changes)
    keep: Keep | None = None
    cleared: bool = False  # whether the filters may learn from it, outside `holes`
    holes: Mask | None = None


def _where(sighting: Sighting, frame: Message, best: Match) -> Message:
    box, mask = sighting.in_frame(frame["width"], frame["height"])
    then_box = np.clip(carried(sighting.mask, best.registration), 0, 1) * (
        [best.stored.frame["width"], best.stored.frame["height"]] * 2
    )
    return {
        "box": box,
        "mask": mask,
        "then": {"frame": best.stored.frame, "box": then_box.round().astype(int).tolist()},
    }


def finding_messages(memory: Memory, outcome: Outcome, frame: Message) -> list[Message]:
    changes, nowhere = outcome.changes, dict.fromkeys(("box", "mask", "then"))
    return [
        memory.message(
            "finding",
            frame["time"],
            seq=None,
            id=finding.id,
            state=state,
            change=finding.change,
            place=place_name(finding.place),
            confidence=finding.confidence,
            frame=frame,
            **(nowhere if state == "gone" else _where(changes.seen[finding], frame, outcome.references[0])),
        )
        for finding, state in (changes.told | dict.fromkeys(changes.gone, "gone")).items()
    ]


def visit_message(memory: Memory, outcome: Outcome, frame: Message) -> Message:
    return memory.message(
        "visit",
        frame["time"],
        seq=None,
        place=place_name(outcome.place),
        verdict=outcome.verdict,
        reason=outcome.reason,
        coverage=round(outcome.coverage, 3),
        candidates=outcome.changes.candidates,
        frame=frame,
        references=[match.stored.frame for match in outcome.references],
        places=list(dict.fromkeys(place_name(match.place) for match in outcome.references)),
    )
