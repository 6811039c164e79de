"""What the revisit model reads.

No fixed score can tell a revisit: a wrong corridor outscores the right park in snow. So the best match is measured
against look-alikes from elsewhere, and against how the last few looks went. Scores are in roots, whose noise is about
the same at every level.
"""

import math
from statistics import median
from typing import NamedTuple

import numpy as np

from edge_novelty.thresholds import OVERLAP_SCORE, TREND_RATE
from novelty_models.geometry.registration import Registration

_NOISE_FLOOR = 0.05  # keeps the ratios of roots finite


class RevisitFeatures(NamedTuple):
    score: float  # the margins are shares of it, so that they mean the same in snow as indoors
    margin: float  # over the usual look-alike
    lead: float  # over the second best, since the best may be this place stored twice
    support: float  # of the pixels for the homography
    unsupported: float  # a look-alike has the same kinds of things, so it scores, but has them in other spots
    corners: float  # look-alikes share a few dozen; only the same place has a hundred
    zoom: float  # large where a place is in sight, but not reached or already passed
    expected: float  # how much of the last look's belief led here
    dead_end: float  # how near the taught route is to stopping
    margin_trend: float  # these three are means along the links that led here
    lead_trend: float
    progress: float  # chance matches may stay at one keyframe, but seldom advance link by link
    fading: float  # the score against its best since the last advance; past a route's end no next keyframe takes over
    same_pass: float  # then the light is the same, and a revisit scores higher


class Circumstances(NamedTuple):
    expected: float
    advanced: bool  # farther along the links than any look before
    dead_end: float
    same_pass: bool


class Trend(NamedTuple):
    peak: float = -math.inf
    margin: float = 0.0
    lead: float = 0.0
    progress: float = 0.0

    def after(self, features: RevisitFeatures, advanced: bool) -> "Trend":
        peak = math.log(features.score) - (0 if advanced else features.fading)
        return Trend(peak, features.margin_trend, features.lead_trend, features.progress)


def _zoom(best: Registration) -> float:
    matches = best.tokens
    spreads = [points.var(axis=0).sum() + 1 for points in (matches.here, matches.there)] if len(matches) else [1, 1]
    return float(np.log(spreads[0] / spreads[1]) / 2)


def revisit_features(
    best: Registration, look_alikes: list[float], circumstances: Circumstances, trend: Trend
) -> RevisitFeatures:
    """`look_alikes` are scores. A map too small to have any is measured against what unrelated views may score."""
    root, *roots = (math.sqrt(score) + _NOISE_FLOOR for score in (best.score, *(look_alikes or [OVERLAP_SCORE])))
    margin, lead = 1 - median(roots) / root, 1 - sorted(roots)[-2:][0] / root
    kept = (1 - TREND_RATE) * circumstances.expected  # a trend starts again where the links did not lead here
    return RevisitFeatures(
        score=root,
        margin=margin,
        lead=lead,
        support=best.support,
        unsupported=max(best.score - best.support, 0),
        corners=math.tanh(len(best.corners) / 100),
        zoom=abs(_zoom(best)),
        expected=circumstances.expected,
        dead_end=circumstances.dead_end,
        margin_trend=kept * trend.margin + TREND_RATE * margin,
        lead_trend=kept * trend.lead + TREND_RATE * lead,
        progress=kept * trend.progress + TREND_RATE * circumstances.advanced,
        fading=min(math.log(root) - trend.peak, 0) if kept else 0,
        same_pass=circumstances.same_pass,
    )
