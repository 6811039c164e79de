"""Pastes things into the pictures of a stage, and says what each shows that another does not.

Being pasted must tell nothing: the same things are pasted into every picture, into one visit's, into
one picture, and elsewhere in the others, so only a comparison with the references gives the label.
"""

from dataclasses import dataclass
from enum import IntFlag

import cv2
import numpy as np
from numpy.random import Generator

from novelty_models.arrays import Floats, Image, Ints, Mask, resized, resized_mask
from novelty_models.geometry.registration import identity_map, transformed, warp_mask
from novelty_models.training.corpus import Photo
from novelty_models.training.light import relit
from novelty_models.training.props import Props
from novelty_models.training.stages import Shot, Stage
from novelty_models.views import CELLS_PER_TOKEN, TOKEN_PX

UNCHANGED, APPEARED, MISSING, REPLACED, UNSCORED = 0, 1, 2, 3, 255
_CELLS_PER_PX = CELLS_PER_TOKEN / TOKEN_PX


class Relation(IntFlag):
    """What one reference says of a query's cell."""

    SEES = 1
    LACKS = 2  # the thing that the query has here
    HAS_EXTRA = 4
    DOUBTS = 8
    REBUILT = 16  # a structure is in one picture and not the other


def labels(relations: Image) -> Image:
    """From (references, height, width). One reference that has a thing makes it known; only all can miss it."""
    sees = (relations & Relation.SEES) > 0

    def share(flag: Relation) -> Floats:
        agreeing: Floats = (sees & ((relations & flag) > 0)).sum(axis=0) / np.maximum(sees.sum(axis=0), 1)
        return agreeing

    result = np.full(relations.shape[1:], UNCHANGED, np.uint8)
    extra = share(Relation.HAS_EXTRA)
    result[extra > 0.6] = UNSCORED
    result[extra == 1] = MISSING
    rebuilt = share(Relation.REBUILT)
    result[rebuilt > 0.6] = UNSCORED
    result[rebuilt == 1] = REPLACED
    result[share(Relation.LACKS) == 1] = APPEARED
    unseen_thing = ~sees.any(axis=0) & ((relations & Relation.LACKS) > 0).all(axis=0)
    result[(share(Relation.DOUBTS) > 0) | unseen_thing] = UNSCORED
    return result


@dataclass(frozen=True)
class _Thing:
    cutout: Photo
    centre: Floats  # in the world's unit square
    size: float  # the root of its area, as a share of the first picture's
    present: Mask  # by shot
    structure: bool = False
    softness_px: float = 0.0


def _things(random: Generator, stage: Stage, props: Props) -> list[_Thing]:
    visits = np.array([shot.visit for shot in stage.shots])
    alone = np.eye(len(visits), dtype=bool)
    patterns = [visits >= 0] * random.integers(1, 5)
    patterns += [visits == visit for visit in (0, 1) for _ in range(random.integers(0, 3))]
    patterns += [random.random(len(visits)) < 0.5 for _ in range(random.integers(0, 2))]
    patterns += [row for row in alone for _ in range(random.choice([0, 0, 1, 1, 2]))]
    things: list[_Thing] = []
    families: list[list[Photo]] = []
    for present in patterns:
        centre, size = random.uniform([0.03, 0.12], [0.97, 0.95]), np.exp(random.uniform(np.log(0.024), np.log(0.3)))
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
        things.append(_Thing(cutout, centre, size, present))
        families.append(family)
    if random.random() < 0.3:
        options = [visits == 0, visits == 1, visits == 0, visits == 1, visits == 0, visits == 1, visits >= 0]
        for _ in range(random.integers(2, 9)):
            centre, size = random.uniform([0, 0.3], [1, 0.8]), random.uniform(0.15, 0.45)
            present, softness_px = options[random.integers(len(options))], random.choice([0, 1.5, 4])
            things.append(_Thing(props.structure(random), centre, size, present, True, softness_px))
    return sorted(things, key=lambda thing: (not thing.structure, -thing.size))


def _placed(random: Generator, thing: _Thing, shot: Shot, first: Shot, stray: Floats) -> tuple[Image, Floats]:
    """The thing's colours and opacity in a shot."""
    cross = thing.centre + 0.01 * np.array([[0, 0], [1, 0], [0, 1]])
    here, there = transformed(cross, shot.from_world), transformed(cross, first.from_world)
    stretch = (here[1:] - here[0]).T @ np.linalg.inv((there[1:] - there[0]).T)
    zoom = float(np.clip(np.sqrt(abs(np.linalg.det(stretch))), 0.4, 2.5))
    scale = zoom * thing.size * np.sqrt(shot.mask.size / np.count_nonzero(thing.cutout.mask))
    shape = np.clip(np.array(thing.cutout.mask.shape) * scale, 3, 900).astype(int)
    linear = 0.5 * (stretch / zoom + np.eye(2)) + random.normal(0, min(float(np.abs(stray).sum()) * 2, 0.05), (2, 2))
    move = np.column_stack([linear, here[0] + stray * shot.mask.shape[::-1] - linear @ (shape[::-1] / 2)])
    size = shot.mask.shape[::-1]
    colours = cv2.warpAffine(resized(thing.cutout.image, tuple(shape)), move, size, borderMode=cv2.BORDER_REPLICATE)
    opacity = cv2.warpAffine(resized(thing.cutout.mask, tuple(shape)), move, size)
    return colours, cv2.GaussianBlur(opacity, (0, 0), random.uniform(0.3, 0.9) + thing.softness_px).astype(
        np.float32
    ) / 255


def _paste(random: Generator, image: Image, colours: Image, opacity: Floats, blend: float) -> Image:
    """`blend` is how far the thing takes on the brightness and cast of what it covers."""
    covered = (opacity > 0.5).astype(np.uint8)
    if not covered.any():
        return image
    behind, own, whole = (np.add(cv2.mean(*area)[:3], 12) for area in ((image, covered), (colours, covered), (image,)))
    gain = (np.sqrt(behind * whole).mean() / own.mean() * whole / whole.mean()) ** blend * np.exp(
        random.normal(0, 0.08)
    )
    mixing = np.diag(gain)
    if np.abs(image[::16, ::16].astype(int) - image[::16, ::16, :1]).mean() < 1.5:  # a monochrome camera
        mixing = np.tile(gain / 3, (3, 1))
    return cv2.blendLinear(cv2.transform(colours, mixing), image, opacity, 1 - opacity)


@dataclass(frozen=True)
class Composite:
    shot: Shot
    image: Image
    outlines: Mask  # (things, height, width) in cells: where each thing is, or would be
    present: Mask  # by thing
    structures: Mask  # by thing
    on_top: Ints  # in cells: the thing in view, or -1

    def relation_to(self, reference: "Composite") -> Image:
        """Relation flags for this picture's cells."""
        shape = self.on_top.shape
        zoom = np.diag([_CELLS_PER_PX, _CELLS_PER_PX, 1])
        homography = zoom @ reference.shot.from_world @ np.linalg.inv(zoom @ self.shot.from_world)
        where = transformed(identity_map((shape[0], shape[1])), homography)
        in_view = np.bincount(reference.on_top.ravel() + 1, minlength=len(self.present) + 1)[1:]
        shown = in_view / np.maximum(self.outlines.sum(axis=(1, 2)), 1)
        ours, theirs = (resized(each.shot.mask, shape) for each in (self, reference))
        bare, real = self.on_top < 0, ours > 200
        theirs_real = warp_mask((theirs > 200) & (reference.on_top < 0), where)
        lingers = (real & theirs_real).sum() > 0.45 * (real | theirs_real).sum()  # someone who stood still
        half_hidden = reference.present & (shown < 0.25) & ~self.structures
        extra = reference.present & ~self.present & ~half_hidden
        uncovered = bare | self.structures[self.on_top]
        rebuilt = self.outlines[self.structures & (self.present != reference.present)].any(axis=0)
        shared = self.structures & self.present & reference.present
        flags = {
            Relation.SEES: warp_mask(np.ones(shape, bool), where),
            Relation.LACKS: np.where(bare, real, (~reference.present & ~self.structures)[self.on_top]),
            Relation.HAS_EXTRA: self.outlines[extra & ~self.structures].any(axis=0) | theirs_real,
            Relation.REBUILT: rebuilt & uncovered,
            Relation.DOUBTS: np.where(bare, (abs(ours - 128.0) < 30) | (real & lingers), half_hidden[self.on_top])
            | (rebuilt & uncovered & self.outlines[shared].any(axis=0)),
        }
        return np.bitwise_or.reduce([cells * np.uint8(flag) for flag, cells in flags.items()])  # type: ignore[no-any-return]


def compose(random: Generator, stage: Stage, props: Props) -> list[Composite]:
    things = _things(random, stage, props)
    blends = [random.uniform(0.7, 1) if thing.structure else random.uniform(0.1, 0.9) for thing in things]
    depths = random.normal(0, 1, len(things))
    sideways = random.normal(0, stage.parallax, (2, 2)) * [1, 0.3]
    composites, structures = [], np.array([thing.structure for thing in things])
    for index, shot in enumerate(stage.shots):
        image, shape = shot.image, tuple(round(side * _CELLS_PER_PX) for side in shot.mask.shape)
        baseline = sideways[shot.visit] + random.normal(0, stage.parallax / 3, 2)
        outlines, on_top = np.zeros((len(things), *shape), bool), np.full(shape, -1)
        for at, thing in enumerate(things):
            colours, opacity = _placed(random, thing, shot, stage.shots[0], baseline * depths[at])
            outlines[at] = resized_mask(opacity > 0.5, shape)
            if thing.present[index]:
                image = _paste(random, image, colours, opacity, blends[at])
                on_top[outlines[at]] = at
        present = np.array([thing.present[index] for thing in things])
        composites.append(Composite(shot, relit(random, image, stage.relight), outlines, present, structures, on_top))
    return composites
