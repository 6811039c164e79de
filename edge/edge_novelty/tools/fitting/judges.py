"""Fits all the judges, and says how well each does on data that it was not fitted to."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from edge_novelty.engines import JUDGED_FEATURES
from edge_novelty.judges import Judge, Judges
from edge_novelty.progress import progress
from edge_novelty.tools.evaluation.sites import Site
from edge_novelty.tools.fitting import revisits, tracks
from edge_novelty.tools.fitting.arena import arena_site
from edge_novelty.tools.fitting.footage import encoded
from edge_novelty.tools.fitting.networks import Examples, Network, assess, export, fit
from edge_novelty.tools.fitting.replay import looks_of
from edge_novelty.tools.fitting.stops import stop_examples
from novelty_models.engine import Engine

# Hidden units and penalty, chosen on held-out buildings and routes.
_SHAPES = {
    "revisit": (12, 1.5),
    "detection": (12, 15.0),
    "association": (12, 4.0),
    "absence": (12, 15.0),
    "movement": (12, 5.0),
}
_REAL_WEIGHT, _RENDERED_WEIGHT = 1500, 2000  # of all the examples of each other source, and of all the sites together'
_ROUNDS, _ARENA_SITES = 2, 24


@dataclass(frozen=True)
class Footage:
    sites: list[Site]
    routes: list[list[Path]]  # each has its passes, whose nth frames show one place
    route_frames: int | None
    walks: list[Path]  # each through another place


def _linear(name: str, bias: float, **weights: float) -> Judge:
    vector = np.array([weights.get(feature, 0) for feature in JUDGED_FEATURES[name]])
    return lambda rows: np.reshape(rows, (-1, len(vector))) @ vector + bias


def first_guess(revisit: Judge) -> Judges:
    """Only good enough to drive the first laps, whose examples then replace it."""
    association = _linear("association", -4, likeness=12, followed_distance=-0.7, anchored_distance=-0.7)
    return Judges(
        revisit,
        _linear("detection", -1.5, sureness=1),
        association,
        _linear("absence", -1),
        _linear("movement", 0, person=1),
    )


def revisit_episodes(footage: Footage, engine: Engine, cache: Path, seed: int) -> Iterator[list[revisits.Episode]]:
    """Those of each route, of the arena, of the walks, and of each site."""
    random = np.random.default_rng(seed)
    for route in footage.routes:
        passes = [encoded(each, engine, cache)[: footage.route_frames] for each in route]
        yield list(revisits.route_episodes(passes, random))
    yield list(revisits.arena_episodes(engine, random))
    if footage.walks:
        yield list(revisits.walk_episodes([encoded(each, engine, cache) for each in footage.walks], random))
    for site in footage.sites:
        views = {lap: encoded(site.folder / f"{lap}.mp4", engine, cache) for lap in site.laps}
        yield list(revisits.site_episodes(site, views, random))


class _Fitter:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.networks: dict[str, Network] = {}
        self.scores: dict[str, Any] = {}

    def fit(self, name: str, groups: Sequence[Examples]) -> Network:
        """Every third group is held out for the scores. The model that is kept is then fitted to all."""
        held_out, rest = (
            sum((each for at, each in enumerate(groups) if (at % 3 == 1) == wanted), Examples())
            for wanted in (True, False)
        )
        if len(set(held_out.labels)) == len(set(rest.labels)) == 2:
            self.scores[name] = assess(fit(rest, *_SHAPES[name], self._seed), held_out)
        self.networks[name] = fit(rest + held_out, *_SHAPES[name], self._seed)
        return self.networks[name]


def fit_judges(footage: Footage, engine: Engine, out: Path, seed: int, threads: int) -> dict[str, Any]:
    """`engine` should have one thread, since laps are driven side by side."""
    cache, fitter, sites = out / "cache", _Fitter(seed), footage.sites
    pool = ThreadPoolExecutor(threads)
    groups = [
        sum(pool.map(partial(revisits.examples_of, engine=engine), episodes), Examples())
        for episodes in progress(revisit_episodes(footage, engine, cache, seed), "Localising", None)
    ]
    for at, group in enumerate(groups):
        total = _REAL_WEIGHT if at < len(groups) - len(sites) else _RENDERED_WEIGHT / len(sites)
        group.weights = [total / len(group.labels) for _ in group.labels]
    judges = first_guess(fitter.fit("revisit", groups))
    driven = pool.map(partial(looks_of, engine=engine, judges=judges, cache=cache), sites)
    laps = list(zip(sites, progress(driven, "Driving laps", len(sites)), strict=True))
    seeds = np.random.default_rng(seed).spawn(_ARENA_SITES)
    laps += pool.map(partial(arena_site, engine, judges), seeds, cycle([True, False]))
    detections = [tracks.detection_examples(*each) for each in laps]
    for at, from_stops in enumerate(pool.map(partial(stop_examples, engine=engine, cache=cache), sites)):
        detections[at] += from_stops
    judges = judges._replace(detection=fitter.fit("detection", detections))
    for _ in progress(range(_ROUNDS), "Tracking", _ROUNDS):  # each round learns from the mistakes of the last
        pairs = [[tracks.track_examples(*each, judges, with_poses) for with_poses in (False, True)] for each in laps]
        judges = judges._replace(
            association=fitter.fit("association", [one.association + other.association for one, other in pairs]),
            absence=fitter.fit("absence", [one.absence + other.absence for one, other in pairs]),
            movement=fitter.fit("movement", [one.movement for one, _ in pairs]),
        )
    for name, network in fitter.networks.items():
        export(network, JUDGED_FEATURES[name], out / f"{name}.onnx")
    return fitter.scores
