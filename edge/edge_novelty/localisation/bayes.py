"""A Bayes filter over keyframes, which moves along links as RTAB-Map's does."""

from collections import defaultdict

from edge_novelty.map.links import Links
from edge_novelty.thresholds import JUMP_ODDS, NEIGHBOURHOOD_LINKS, SHARPNESS, STEP_DECAY
from novelty_models.arrays import Floats

_STEP_ODDS = {
    step: STEP_DECAY ** abs(step - 1) * (1 - STEP_DECAY) / (1 + STEP_DECAY)
    for step in range(-NEIGHBOURHOOD_LINKS, NEIGHBOURHOOD_LINKS + 1)
}


def likelihood(score: float) -> float:
    return float((score + 0.01) ** SHARPNESS)  # views that match nothing are all as likely as each other


def predict(belief: dict[int, float], links: Links) -> dict[int, float]:
    """Where the camera may be one look later. Keyframes of one spot are one state, so each gets its whole share."""
    prior: dict[int, float] = defaultdict(float)
    for keyframe, probability in belief.items():
        if probability > JUMP_ODDS:
            for other, step in links.reach(keyframe, NEIGHBOURHOOD_LINKS, jumps=True).items():
                prior[other] += probability * _STEP_ODDS[step]
    return dict(prior)


def correct(prior: dict[int, float], likelihoods: dict[int, float]) -> dict[int, float]:
    """The belief over the keyframes that were measured."""
    odds = {keyframe: each * (prior.get(keyframe, 0) + JUMP_ODDS) for keyframe, each in likelihoods.items()}
    total = sum(odds.values())
    return {keyframe: each / total for keyframe, each in odds.items()}


def expectation(prior: dict[int, float], keyframe: int) -> float:
    """1 if the links led about here, falling to 0 as it takes more of a leap."""
    return min(prior.get(keyframe, 0) / _STEP_ODDS[3], 1.0)


def descriptor_likelihood(likeness: Floats) -> Floats:
    """A rough one, for choosing what to measure."""
    rough: Floats = (1 + likeness) ** (2 * SHARPNESS)
    return rough
