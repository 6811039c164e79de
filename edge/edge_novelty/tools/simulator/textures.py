"""Seeded textures. Colours are BGR."""

import cv2
import numpy as np
from numpy.random import Generator

from edge_novelty.tools.simulator.renderer import TEXTURE_PX
from novelty_models.arrays import Image

Colour = tuple[int, int, int]
_INKS: list[Colour] = [(150, 80, 30), (60, 120, 40), (50, 50, 50), (130, 130, 20), (120, 60, 110), (50, 45, 140)]


def plain(random: Generator, colour: Colour, grain: float = 5) -> Image:
    layers = [random.standard_normal((cells, cells), np.float32) for cells in (5, 20, 80)]
    mottle = np.sum(
        [cv2.resize(layer, (TEXTURE_PX, TEXTURE_PX), interpolation=cv2.INTER_CUBIC) for layer in layers], axis=0
    )
    texture: Image = np.clip(np.array(colour) + 0.6 * grain * mottle[..., None], 0, 255).astype(np.uint8)
    return texture


def tiles(random: Generator, colour: Colour, rows: int, columns: int, stagger: bool = False) -> Image:
    texture, height, width = plain(random, colour), TEXTURE_PX // rows, TEXTURE_PX // columns
    joint = [int(0.72 * level) for level in colour]
    for row in range(rows):
        cv2.line(texture, (0, row * height), (TEXTURE_PX, row * height), joint, 2)
        for column in range(columns):
            x = column * width + stagger * (row % 2) * width // 2
            cv2.line(texture, (x, row * height), (x, (row + 1) * height), joint, 2)
    return texture


def _label(random: Generator, texture: Image, x: int, y: int, scale: float, ink: Colour) -> None:
    text = f"{random.choice(list('ABCDEFGHKMNPRSTX'))}{random.integers(10, 99)}"
    cv2.putText(texture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, ink, round(2.5 * scale), cv2.LINE_AA)


def carton(random: Generator) -> Image:
    blue, green, red = (np.array([105, 150, 185]) * random.uniform(0.8, 1.15)).astype(int).tolist()
    texture = plain(random, (blue, green, red))
    tape, x, y = random.integers([60, 15, 20], [190, 110, 130]).tolist()
    cv2.rectangle(texture, (tape, 0), (tape + 22, TEXTURE_PX), (blue - 20, green - 25, red - 25), -1)
    cv2.rectangle(texture, (x, y), (x + 125, y + 65), (225, 230, 230), -1)
    _label(random, texture, x + 10, y + 48, 1.5, (40, 40, 40))
    return cv2.rectangle(texture, (0, 0), (TEXTURE_PX - 1, TEXTURE_PX - 1), (blue // 2, green // 2, red // 2), 4)


def poster(random: Generator) -> Image:
    texture = plain(random, (225, 228, 230), grain=2)
    for _ in range(6):
        ink, corners = _INKS[random.integers(len(_INKS))], random.integers(15, [240, 180], (3, 2)).astype(np.int32)
        if random.random() < 0.4:
            cv2.circle(texture, corners[0].tolist(), int(random.integers(12, 45)), ink, -1, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(texture, corners, ink, cv2.LINE_AA)
    _label(random, texture, int(random.integers(15, 110)), 238, 1.8, (40, 40, 40))
    return cv2.rectangle(texture, (0, 0), (TEXTURE_PX - 1, TEXTURE_PX - 1), (70, 70, 70), 8)


def door(random: Generator) -> Image:
    texture = plain(random, _INKS[random.integers(2)], grain=4)
    cv2.rectangle(texture, (70, 50), (190, 100), (225, 225, 225), -1)
    _label(random, texture, 85, 90, 1.3, (40, 40, 40))
    cv2.rectangle(texture, (200, 135), (235, 141), (200, 200, 200), -1)
    return cv2.rectangle(texture, (0, 0), (TEXTURE_PX - 1, TEXTURE_PX), (200, 205, 205), 16)
