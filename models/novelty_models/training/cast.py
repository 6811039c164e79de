"""Which things stand where on a stage, and in which of its pictures.

Being pasted must tell nothing: the same things go into every picture, into one visit's, into one
picture, and elsewhere in the others, so only a comparison with the references gives the label.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from novelty_models.arrays import Floats, Mask
from novelty_models.geometry.registration import transformed
from novelty_models.training.corpus import Photo
from novelty_models.training.props import Props, cropped, rebuilt_area
from novelty_models.training.stages import Stage


@dataclass(frozen=True)
class Thing:
    cutout: Photo
    centre: Floats  # in the world's unit square
    size: float  # the root of its area, as a share of the first picture's
    present: Mask  # by shot
    depth: float  # how far it strays from the homography, in units of the stage's parallax
    blend: float  # how far it takes on the brightness and cast of what it covers
    structure: bool = False
    softness_px: float = 0.0


def _size(random: Generator, least: float, most: float) -> float:
    return float(np.exp(random.uniform(np.log(least), np.log(most))))


def _objects(random: Generator, stage: Stage, props: Props) -> list[Thing]:
    visits = stage.visits
    patterns = [visits >= 0] * random.integers(1, 5)
    patterns += [visits == visit for visit in (0, 1) for _ in range(random.integers(0, 4))]
    patterns += [random.random(len(visits)) < 0.5 for _ in range(random.integers(0, 2))]
    patterns += [row for row in np.eye(len(visits), dtype=bool) for _ in range(random.choice([0, 0, 1, 1, 2]))]
    things: list[Thing] = []
    families: list[list[Photo]] = []
    for present in patterns:
        centre, size = random.uniform([0.03, 0.12], [0.97, 0.95]), _size(random, 0.024, 0.3)
        family, trick = props.family(random), random.random()
        cutout = props.thing(random, family)
        if things and trick < 0.4:
            other, family = things[at := random.integers(len(things))], families[at]
            if trick < 0.15 and np.linalg.norm(centre - other.centre) > 1.3 * other.size + 3 * stage.parallax + 0.05:
                cutout, size = other.cutout, other.size
            else:  # one of its kind, beside it or in its stead
                apart = other.size * (1.0 if (other.present & present).any() else 0.5)
                cutout, size = props.thing(random, family), other.size * np.exp(random.normal(0, 0.25))
                centre = other.centre + random.normal(0, apart, 2) * [1, 0.4]
        things.append(Thing(cutout, centre, size, present, random.normal(), max(random.uniform(-0.3, 0.9), 0)))
        families.append(family)
    return things


def _crowd(random: Generator, stage: Stage, props: Props) -> list[Thing]:
    """Much the same few things in every picture, along one path but never at the same spot on it."""
    family = props.family(random, mover_share=0.8)
    cutouts = [props.thing(random, family) for _ in range(3)]
    middle, path = random.uniform([0.3, 0.3], [0.7, 0.8]), random.normal(0, [0.4, 0.2])
    size = (
        _size(random, 0.012, 0.035) if stage.parallax < 0.006 and random.random() < 0.7 else _size(random, 0.03, 0.13)
    )
    return [
        Thing(
            cutouts[random.integers(3)],
            middle + path * random.uniform(-1, 1) + random.normal(0, 0.04, 2),
            size * np.exp(random.normal(0, 0.25)),
            present,
            random.normal(),
            random.uniform(0.1, 0.9),
        )
        for present in np.eye(len(stage.shots), dtype=bool)
        for _ in range(random.integers(0, 3 if size > 0.035 else 7))
    ]


def _structures(random: Generator, stage: Stage, props: Props) -> list[Thing]:
    patterns = [stage.visits == 0, stage.visits == 1] * 3 + [stage.visits >= 0]
    return [
        Thing(
            props.structure(random),
            random.uniform([0, 0.3], [1, 0.8]),
            random.uniform(0.15, 0.45),
            patterns[random.integers(len(patterns))],
            random.normal(),
            random.uniform(0.7, 1),
            structure=True,
            softness_px=float(random.choice([0, 1.5, 4])),
        )
        for _ in range(random.integers(2, 9))
    ]


def _rebuilding(random: Generator, stage: Stage) -> list[Thing]:
    """Part of the view gives way to the same part of another place: buildings for buildings, or for sky."""
    first, things = stage.shots[0], []
    for _ in range(random.integers(1, 4)):
        visit = int(random.integers(2))
        other, area = rebuilt_area(random, first.image, stage.elsewhere[visit].image)
        if area.mean() > 0.01:
            rows, columns = np.nonzero(area)
            middle = np.array([columns.min() + columns.max(), rows.min() + rows.max()]) / 2
            centre = transformed(middle, np.linalg.inv(first.from_world))
            size, present = float(np.sqrt(area.mean())), stage.visits == visit
            things.append(Thing(cropped(other, area), centre, size, present, 0, random.uniform(0, 0.6), True, 2.0))
    return things


def _foreground(random: Generator, stage: Stage, props: Props) -> list[Thing]:
    """What stands by the path on every visit, so near that a step aside sweeps it across the view."""
    return [
        Thing(
            props.structure(random) if random.random() < 0.5 else props.thing(random, props.family(random)),
            np.array([0.5 + random.choice([-1, 1]) * random.uniform(0.25, 0.5), random.uniform(0.5, 0.85)]),
            random.uniform(0.15, 0.35),
            stage.visits >= 0,
            random.uniform(2, 6),
            random.uniform(0.4, 1),
            structure=True,
        )
        for _ in range(random.integers(1, 3))
    ]


def cast(random: Generator, stage: Stage, props: Props) -> list[Thing]:
    """From the back to the front."""
    works = random.random()
    behind = _structures(random, stage, props) if works < 0.17 else _rebuilding(random, stage) if works < 0.4 else []
    behind.sort(key=lambda thing: -thing.size)
    if stage.parallax > 0.009 and random.random() < 0.4:
        behind += _foreground(random, stage, props)
    things = _objects(random, stage, props) + (_crowd(random, stage, props) if random.random() < 0.4 else [])
    return behind + sorted(things, key=lambda thing: -thing.size)
