"""Finds the spots that several inputs learned apart. Keyframes that one input holds together are never compared."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from edge_novelty.engines import load_judges
from edge_novelty.localisation.localiser import Localiser
from edge_novelty.map.links import Link
from edge_novelty.map.site import Map
from edge_novelty.merging.keyframes import Stored
from edge_novelty.progress import progress
from edge_novelty.settings import Settings
from edge_novelty.thresholds import MERGE_ABOVE, OVERLAP_SCORE, POSE_SIGMA_M, POSE_SIGMA_RAD
from novelty_models.geometry.registration import Query, Registration
from novelty_models.runtime import Runtime

_NEAREST = 32  # by pose; a memory's own neighbours along the route are among them
_WITHIN_SIGMAS = 1.5
_LEAST_SCORE = 2 * OVERLAP_SCORE  # two floors, or two maps, may well have the same coordinates


def _by_pose(firsts: list[Stored]) -> Iterator[Link]:
    """A spot is the earlier one with the nearest pose, if the pictures agree."""
    poses = [(each, pose) for each in firsts if (pose := each.hint.pose)]
    if not poses:
        return
    points = np.array([[*pose.position / POSE_SIGMA_M, *pose.facing / POSE_SIGMA_RAD] for _, pose in poses])
    _, nearest = KDTree(points).query(points, _NEAREST, distance_upper_bound=_WITHIN_SIGMAS)
    view = lru_cache(16)(lambda at: poses[at][0].load().view)
    for at, (each, _) in enumerate(progress(poses, "Matching by pose", len(poses))):
        strangers = (it for it in nearest[at].tolist() if it < at and not poses[it][0].holders & each.holders)
        if (other := next(strangers, None)) is not None and Registration(view(at), view(other)).score > _LEAST_SCORE:
            yield Link(each.id, poses[other][0].id, "same")


def _by_sight(firsts: list[Stored], links: set[Link], holders: int, settings: Settings) -> Iterator[Link]:
    """Drives these inputs' passes again, through the earlier spots of the others, as teaching them would."""
    by_id = {each.id: each for each in firsts}
    site, unposed, pass_number = Map(lambda at: by_id[at].load()), 0, None
    judge, runtime = load_judges(settings.models).revisit, Runtime(settings.threads)
    arriving: dict[int, list[Link]] = {}
    for link in sorted(links):
        arriving.setdefault(max(link[:2]), []).append(link)
    for each in progress(firsts, "Matching by sight", len(firsts)):
        hint = each.hint
        if not each.holders & holders:
            site.index.append(each.id, each.id, each.pass_number, each.row["taught"], hint, each.descriptor)
            unposed += not hint.quaternion
            for link in arriving.get(each.id, ()):
                if site.holds(min(link[:2])):
                    site.links.add(link)
        elif each.holders == holders and len(site.index) and (not hint.quaternion or 2 * unposed > len(site.index)):
            if each.pass_number != pass_number:
                pass_number, localiser = each.pass_number, Localiser(judge, runtime, settings.pose_radius_m)
            location = localiser.locate(site, Query(each.load().view, runtime), hint, each.pass_number, each.id)
            if location.probability > MERGE_ABOVE:
                yield Link(each.id, location.best.id, "same")


def find_overlap(ordered: list[Stored], links: set[Link], settings: Settings) -> set[Link]:
    """New `same` links, each from a spot's first view to that of an earlier spot."""
    further = {max(link[:2]) for link in links if link.kind == "same"}
    firsts = [each for each in ordered if each.id not in further]
    found = {link.source: link for link in _by_pose(firsts)}
    if not all(each.hint.quaternion for each in firsts):
        for holders in {each.holders for each in firsts}:
            found = {link.source: link for link in _by_sight(firsts, links, holders, settings)} | found
    return set(found.values())
