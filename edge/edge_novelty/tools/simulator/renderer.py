"""Ray-traces boxes, ellipsoids and upright cylinders inside a room, with a sun that casts hard shadows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from novelty_models.arrays import Floats, Image, Ints
from novelty_models.kernels import kernel

TEXTURE_PX = 256
_SHAPES = ("room", "box", "ellipsoid", "cylinder")
_FAR, _MIP_LEVELS = 1e9, 4
Vector = tuple[float, float, float]  # metres: x east, y north, z up


@dataclass(frozen=True, eq=False)
class Solid:
    shape: Literal["room", "box", "ellipsoid", "cylinder"]
    centre: Vector
    half_size: Vector
    texture: Image  # (256, 256, 3)
    tile_m: float | None = None  # the texture repeats at this size, or else is stretched over each face
    name: str = ""


@dataclass(frozen=True)
class Light:
    sun: Vector = (0.4, 0.3, 0.85)  # towards it
    exposure: float = 1.0
    tint: Vector = (1.0, 1.0, 1.0)  # blue, green, red
    shade: float = 0.62  # what is left in a shadow


@dataclass(frozen=True)
class Pose:
    x_m: float
    y_m: float
    heading: float  # radians from east, anticlockwise
    z_m: float = 0.55
    pitch: float = -0.12


@kernel
def _hit(solid: Floats, ox: float, oy: float, oz: float, dx: float, dy: float, dz: float) -> float:
    """The distance along a ray. A solid is its shape, centre and half sizes; in its own units it spans -1 to 1."""
    ox, oy, oz = (ox - solid[1]) / solid[4], (oy - solid[2]) / solid[5], (oz - solid[3]) / solid[6]
    dx, dy, dz = dx / solid[4], dy / solid[5], dz / solid[6]
    enter, leave = -oz / dz - 1 / abs(dz), -oz / dz + 1 / abs(dz)
    if solid[0] < 2:
        enter = max(enter, -ox / dx - 1 / abs(dx), -oy / dy - 1 / abs(dy))
        leave = min(leave, -ox / dx + 1 / abs(dx), -oy / dy + 1 / abs(dy))
    else:
        round_z = 1.0 if solid[0] == 2 else 0.0
        a, b = dx * dx + dy * dy + round_z * dz * dz, ox * dx + oy * dy + round_z * oz * dz
        root = b * b - a * (ox * ox + oy * oy + round_z * oz * oz - 1)
        if root < 0:
            return _FAR
        enter, leave = max(enter, (-b - np.sqrt(root)) / a), min(leave, (-b + np.sqrt(root)) / a)
    if solid[0] == 0:
        return float(leave)
    return float(enter) if 1e-4 < enter < leave else _FAR


@kernel
def _surface(solid: Floats, px: float, py: float, pz: float) -> tuple[float, float, float, float, float]:
    """The normal, and the texture's coordinates."""
    x, y, z = (px - solid[1]) / solid[4], (py - solid[2]) / solid[5], (pz - solid[3]) / solid[6]
    if solid[0] == 2 or (solid[0] == 3 and abs(z) < 0.999):
        nx, ny, nz = x / solid[4], y / solid[5], z / solid[6] * (solid[0] == 2)
        length = np.sqrt(nx * nx + ny * ny + nz * nz)
        return nx / length, ny / length, nz / length, np.arctan2(y, x) / (2 * np.pi) + 0.5, 0.5 - z / 2
    facing, tile = -1.0 if solid[0] == 0 else 1.0, solid[7]
    if abs(z) >= max(abs(x), abs(y)):
        return 0.0, 0.0, facing * np.sign(z), px / tile if tile else (x + 1) / 2, py / tile if tile else (y + 1) / 2
    down = -pz / tile if tile else (1 - z) / 2
    if abs(x) > abs(y):
        return facing * np.sign(x), 0.0, 0.0, py / tile if tile else (1 + y * np.sign(x)) / 2, down
    return 0.0, facing * np.sign(y), 0.0, px / tile if tile else (1 - x * np.sign(y)) / 2, down


@kernel
def _trace(
    solids: Floats, textures: Image, eye: Floats, axes: Floats, sun: Floats, shade: float, colours: Floats, ids: Ints
) -> None:
    height, width = ids.shape
    focal = 0.8 * width
    for row in range(height):
        for column in range(width):
            right, down = (column + 0.5 - width / 2) / focal, (row + 0.5 - height / 2) / focal
            dx = axes[0, 0] + right * axes[1, 0] + down * axes[2, 0] + 1e-9
            dy = axes[0, 1] + right * axes[1, 1] + down * axes[2, 1] + 1e-9
            dz = axes[0, 2] + right * axes[1, 2] + down * axes[2, 2] + 1e-9
            nearest, distance = 0, _FAR
            for index in range(len(solids)):
                found = _hit(solids[index], eye[0], eye[1], eye[2], dx, dy, dz)
                if found < distance:
                    nearest, distance = index, found
            px, py, pz = eye[0] + distance * dx, eye[1] + distance * dy, eye[2] + distance * dz
            solid = solids[nearest]
            nx, ny, nz, u, v = _surface(solid, px, py, pz)
            lit = max(nx * sun[0] + ny * sun[1] + nz * sun[2], 0.0)
            for index in range(1, len(solids)):
                if lit and index != nearest and _hit(solids[index], px, py, pz, sun[0], sun[1], sun[2]) < _FAR:
                    lit = 0.0
            texels = (
                distance / focal * TEXTURE_PX / (solid[7] or 2 * solid[6]) / max(abs(nx * dx + ny * dy + nz * dz), 0.2)
            )
            texture = textures[nearest, min(int(np.log2(1 + texels)), _MIP_LEVELS - 1)]
            texel = texture[int(v % 1 * TEXTURE_PX) % TEXTURE_PX, int(u % 1 * TEXTURE_PX) % TEXTURE_PX]
            brightness = shade * (1 + 0.1 * nx + 0.12 * nz) + 1.2 * (1 - shade) * lit
            for channel in range(3):
                colours[row, column, channel] = texel[channel] * brightness
            ids[row, column] = nearest


@dataclass(frozen=True, eq=False)
class World:
    solids: tuple[Solid, ...]  # the room first

    def with_(self, *solids: Solid) -> "World":
        return World(self.solids + solids)

    @cached_property
    def _arrays(self) -> tuple[Floats, Image]:
        rows = [[_SHAPES.index(each.shape), *each.centre, *each.half_size, each.tile_m or 0] for each in self.solids]
        blurs = [
            [cv2.GaussianBlur(each.texture, (0, 0), 0.4 * 2**level) for level in range(_MIP_LEVELS)]
            for each in self.solids
        ]
        return np.array(rows), np.array(blurs)

    def render(self, pose: Pose, light: Light, size: tuple[int, int] = (480, 360), seed: int = 0) -> tuple[Image, Ints]:
        """The BGR picture, with sensor noise, and each pixel's index into `solids`."""
        level = np.cos(pose.pitch)
        ahead = np.array([np.cos(pose.heading) * level, np.sin(pose.heading) * level, np.sin(pose.pitch)])
        right = np.array([np.sin(pose.heading), -np.cos(pose.heading), 0])
        axes, sun = np.array([ahead, right, np.cross(ahead, right)]), np.array(light.sun) / np.linalg.norm(light.sun)
        colours, ids = np.empty((size[1], size[0], 3), np.float32), np.empty(size[::-1], np.int16)
        _trace(*self._arrays, np.array([pose.x_m, pose.y_m, pose.z_m], float), axes, sun, light.shade, colours, ids)
        exposed = cv2.GaussianBlur(colours, (3, 3), 0.6) * (
            np.array(light.tint, np.float32) * np.float32(light.exposure)
        )
        noise = np.random.default_rng(seed).standard_normal((*ids.shape, 1), np.float32)
        return np.clip(exposed + 1.5 * noise, 0, 255).astype(np.uint8), ids

    def mask(self, ids: Ints, *names: str) -> Image:
        return np.array([each.name in names for each in self.solids])[ids]
