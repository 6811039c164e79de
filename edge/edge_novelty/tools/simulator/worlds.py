"""An arena and a corridor after Vieira Neto and Nehmzow's, things to put in them, and laps through them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import default_rng

from edge_novelty.tools.simulator import textures
from edge_novelty.tools.simulator.renderer import Light, Pose, Solid, World
from edge_novelty.tools.simulator.textures import Colour

_THINGS: dict[str, tuple[str, tuple[float, float, float], Colour]] = {
    "ball": ("ellipsoid", (0.17, 0.17, 0.17), (20, 120, 250)),
    "box": ("box", (0.19, 0.16, 0.17), (118, 116, 114)),
    "bag": ("ellipsoid", (0.28, 0.24, 0.3), (32, 28, 28)),
    "bin": ("cylinder", (0.19, 0.19, 0.28), (28, 48, 78)),
    "board": ("box", (0.03, 0.26, 0.4), (60, 195, 225)),
    "extinguisher": ("cylinder", (0.09, 0.09, 0.27), (30, 30, 205)),
}


def thing(name: str, x_m: float, y_m: float) -> Solid:
    """One of ball, box, bag, bin, board and extinguisher, standing on the floor."""
    shape, half_size, colour = _THINGS[name]
    texture = textures.plain(default_rng(len(name)), colour, grain=7)
    return Solid(shape, (x_m, y_m, half_size[2]), half_size, texture, name=name)  # type: ignore[arg-type]


def _room(random: np.random.Generator, half_x: float, half_y: float, wall: Colour, floor: Colour) -> list[Solid]:
    return [
        Solid(
            "room", (0, 0, 1.2), (half_x, half_y, 1.25), textures.tiles(random, wall, 8, 4, stagger=True), tile_m=1.6
        ),
        Solid("box", (0, 0, -0.02), (half_x, half_y, 0.02), textures.tiles(random, floor, 2, 2), tile_m=1.1),
    ]


def arena(seed: int = 0) -> World:
    """Six metres square: cartons along four unlike walls, posters above them and a stack in the middle."""
    random = default_rng([seed, 1])
    solids = _room(random, 3, 3, wall=(196, 204, 208), floor=(150, 158, 152))
    cladding = {(0, 1): ((205, 200, 185), 1, 8), (-1, 0): ((170, 200, 185), 6, 6), (0, -1): ((175, 195, 215), 12, 1)}
    for east, north in ((1, 0), (0, 1), (-1, 0), (0, -1)):
        if (east, north) in cladding:
            size = 0.005 + 3 * abs(north), 0.005 + 3 * abs(east), 1.25
            solids.append(
                Solid(
                    "box", (3 * east, 3 * north, 1.2), size, textures.tiles(random, *cladding[east, north]), tile_m=1.6
                )
            )
        for along in (-1.7, -0.1, 1.5):
            along += random.uniform(-0.25, 0.25)
            half = random.uniform([0.2, 0.2, 0.2], [0.33, 0.33, 0.42]).tolist()
            centre = east * 2.68 - north * along, north * 2.68 + east * along, half[2]
            solids.append(Solid("box", centre, tuple(half), textures.carton(random)))
            wide, shifted = random.uniform(0.28, 0.42), along + random.uniform(0.2, 0.7)
            centre = east * 2.99 - north * shifted, north * 2.99 + east * shifted, random.uniform(1.0, 1.25)
            solids.append(
                Solid("box", centre, (0.02 + wide * abs(north), 0.02 + wide * abs(east), 0.33), textures.poster(random))
            )
    solids.append(Solid("box", (0, 0, 0.45), (0.35, 0.35, 0.45), textures.carton(random)))
    return World(tuple(solids))


def corridor(seed: int = 0) -> World:
    """Fourteen metres long, running east, with doors and posters on both sides."""
    random = default_rng([seed, 2])
    solids = _room(random, 7, 1.2, wall=(185, 210, 218), floor=(160, 150, 140))
    for index, x_m in enumerate(np.linspace(-4.5, 6, 7)):
        side = (-1) ** index * 1.19
        solids.append(Solid("box", (x_m, side, 1.0), (0.45, 0.03, 1.0), textures.door(random)))
        solids.append(
            Solid("box", (x_m + random.uniform(-0.3, 0.3), -side, 1.05), (0.38, 0.02, 0.33), textures.poster(random))
        )
    solids.append(Solid("box", (6.99, 0, 1.0), (0.03, 0.5, 1.0), textures.door(random)))
    return World(tuple(solids))


def daylight(lap: int, variation: float = 1.0) -> Light:
    random = default_rng([lap, 3])
    azimuth, warmth = 0.7 + variation * random.uniform(-1.6, 1.6), variation * random.uniform(-0.07, 0.07)
    sun = float(np.cos(azimuth)), float(np.sin(azimuth)), 2.2 + variation * random.uniform(-0.5, 0.8)
    return Light(sun, 1 + variation * random.uniform(-0.25, 0.12), (1 - warmth, 1, 1 + warmth))


def _sway(lap: int, frames: int) -> Iterator[tuple[float, float, float]]:
    """How far along the lap each frame is, and how far it strays sideways and in heading."""
    start, *phases = default_rng([lap, 4]).uniform(0, 2 * np.pi, 3)
    for index in range(frames):
        share = (index + start / (2 * np.pi)) / frames
        yield share, 0.1 * np.sin(4 * np.pi * share + phases[0]), 0.07 * np.sin(6 * np.pi * share + phases[1])


def arena_lap(lap: int, frames: int = 50) -> list[Pose]:
    """Anticlockwise round the middle, on another path each lap."""
    poses = []
    for share, sideways, turn in _sway(lap, frames):
        angle, radius = 2 * np.pi * share, 1.2 + sideways
        poses.append(Pose(radius * np.cos(angle), radius * np.sin(angle), angle + 1.25 + turn))
    return poses


def corridor_lap(lap: int, frames: int = 50) -> list[Pose]:
    start = Pose(0, 0, 0, pitch=-0.06)
    return [
        replace(start, x_m=-6.3 + 10.5 * share, y_m=sideways, heading=turn)
        for share, sideways, turn in _sway(lap, frames)
    ]
