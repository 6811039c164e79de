"""A finding's position on the map, from the rays through its boxes."""

import math

import numpy as np

from edge_novelty.map import boxes
from edge_novelty.map.boxes import Box
from edge_novelty.map.cameras import Camera
from edge_novelty.map.findings import Ray
from edge_novelty.thresholds import LARGEST_SIGMA_M, RAY_SIGMA_RAD, SIGHT_M
from edge_novelty.tracking.detections import Detection
from edge_novelty.tracking.looks import Look
from novelty_models.arrays import Floats, unit_rows

_MOST_RAYS = 24  # bounds a finding's record
_NEAREST_M = 0.3  # no ray is of something nearer, or behind its camera


def ray_of(detection: Detection, look: Look) -> Ray | None:
    """What is missing is in plain view only in the reference, so its ray starts from there."""
    if not look.camera:
        return None
    matches = look.around.correspondence(look.around.references[0]) if detection.change == "missing" else None
    if look.reference_pose and matches and (box := matches.from_live(detection.box)):
        ray = ray_through(box, Camera(look.reference_pose, look.camera.calibration))
        return ray._replace(cut=ray.cut or boxes.clearance(detection.box) <= 0)
    return ray_through(detection.box, look.camera)


def ray_through(box: Box, camera: Camera) -> Ray:
    x, y = boxes.centre(box)
    left, right, top, bottom = camera.rays(np.array([[box[0], y], [box[2], y], [x, box[1]], [x, box[3]]]))
    direction = unit_rows(left + right + top + bottom).round(4).tolist()
    half_width, half_height = (round(math.dist(*pair) / 2, 4) for pair in ((left, right), (top, bottom)))
    return Ray(camera.pose.position.round(3).tolist(), direction, half_width, half_height, boxes.clearance(box) <= 0)


def with_ray(rays: tuple[Ray, ...], ray: Ray) -> tuple[Ray, ...]:
    """A ray from where another was taken replaces that one. Of too many, the one most parallel to another goes."""
    rays = (*(each for each in rays if math.dist(each.origin, ray.origin) > 2 * RAY_SIGMA_RAD), ray)
    if len(rays) <= _MOST_RAYS:
        return rays
    directions = np.array([each.direction for each in rays])
    nearest = np.linalg.norm(directions[:, None] - directions, axis=2) + np.eye(len(rays))
    worth = nearest.min(axis=1) * [each.half_width + each.half_height for each in rays] / _sigmas(rays)
    return rays[: (spare := int(worth.argmin()))] + rays[spare + 1 :]


def _misses(rays: tuple[Ray, ...], position: Floats) -> tuple[Floats, Floats]:
    """How far each ray passes from a position, and how far it might by chance, both in metres."""
    offsets, directions = position - [each.origin for each in rays], np.array([each.direction for each in rays])
    ranges = np.maximum((offsets * directions).sum(axis=1), _NEAREST_M)
    return np.linalg.norm(offsets - ranges[:, None] * directions, axis=1), ranges * _sigmas(rays)


def _sigmas(rays: tuple[Ray, ...]) -> Floats:
    """A box's centre is off by a part of its size, and by much of it where the view cuts the thing."""
    return np.array([RAY_SIGMA_RAD + (each.half_width + each.half_height) / (2 if each.cut else 10) for each in rays])


def _floor_ranges(rays: tuple[Ray, ...]) -> tuple[Floats, Floats]:
    """How far along each ray the thing is if it stands on the floor at height 0, and that range's standard deviation.

    Most things do, which places them before the rays have spread. Where one does not, the rays soon outvote this.
    """
    heights, elevations = np.array([(each.origin[2], math.asin(max(min(each.direction[2], 1), -1))) for each in rays]).T
    dips = np.array([each.half_height for each in rays]) - elevations
    usable = (heights > _NEAREST_M) & (dips > 3 * _sigmas(rays)) & [not each.cut for each in rays]
    dips = np.where(usable, dips, 1)
    ranges = np.abs(heights) / np.tan(dips) / np.cos(elevations)
    # The error is shared by all the rays, so their number must not shrink it.
    return ranges, np.where(usable, (_NEAREST_M + ranges * _sigmas(rays) / dips) * math.sqrt(len(rays)), np.inf)


def _intersect(rays: tuple[Ray, ...]) -> tuple[Floats, float]:
    """Least squares with Cauchy weights, so that a wrong association does not drag the point."""
    origins, directions = (
        np.array([each.origin for each in rays]),
        unit_rows(np.array([each.direction for each in rays])),
    )
    along, (ranges, range_sigmas) = directions[:, :, None] * directions[:, None, :], _floor_ranges(rays)
    feet = origins - origins[0] + ranges[:, None] * directions
    sideways, lengthways = 1 / (_sigmas(rays) * SIGHT_M / 4) ** 2, 1 / range_sigmas**2
    for _ in range(4):
        weights = sideways[:, None, None] * (np.eye(3) - along) + lengthways[:, None, None] * along
        information = weights.sum(axis=0) + 1e-6 * np.eye(3)
        position = origins[0] + np.linalg.solve(information, np.einsum("nij,nj->i", weights, feet))
        misses, sigmas = _misses(rays, position)
        short = ((position - origins) * directions).sum(axis=1) - ranges
        sideways, lengthways = 1 / (sigmas**2 + misses**2), 1 / (range_sigmas**2 + len(rays) * short**2)
    return position, float(np.linalg.eigvalsh(information)[0] ** -0.5)


def triangulate(rays: tuple[Ray, ...]) -> tuple[Floats, float] | None:
    """The point nearest the rays and its standard deviation in metres, or None while they are too near parallel."""
    position, sigma = _intersect(rays)
    ahead = np.median([(position - each.origin) @ each.direction for each in rays])
    return (position, sigma) if sigma < LARGEST_SIGMA_M and ahead > _NEAREST_M + 2 * sigma else None


def _heights(rays: tuple[Ray, ...], position: Floats) -> Floats:
    return np.array([each.half_height * math.dist(each.origin, position) + 1e-3 for each in rays])


def disagreement(one: tuple[Ray, ...], other: tuple[Ray, ...]) -> tuple[float, float, float]:
    """If both sets of rays were of one thing: how badly the worse set would miss it, in standard deviations and in
    metres, and the log of the ratio between the heights that they would give it."""
    position, _ = _intersect(one + other)
    misses = [_misses(rays, position) for rays in (one, other)]
    heights = [_heights(rays, position).max() for rays in (one, other)]
    sigmas, metres = max(np.median(by / may) for by, may in misses), max(np.median(by) for by, _ in misses)
    return float(sigmas), float(metres), abs(math.log(heights[0] / heights[1]))


def project(position: Floats, rays: tuple[Ray, ...], camera: Camera) -> Box | None:
    """The box that a thing at `position`, as large as these rays found it, has in the camera's picture."""
    ranges = np.linalg.norm(position - [each.origin for each in rays], axis=1)
    half_width, half_height = np.median(
        [[each.half_width, each.half_height] for each in rays] * ranges[:, None], axis=0
    )
    corner = camera.pose.rotation @ [half_width, half_height, 0]
    if (points := camera.project(np.array([position - corner, position + corner]))) is None:
        return None
    left, top, right, bottom = points.ravel().tolist()
    return left, top, right, bottom
