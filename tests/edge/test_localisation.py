"""Localisation and mapping by stories, on made-up views: a strip of random tokens that the camera slides along."""

from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_novelty.engines import load_judges
from edge_novelty.localisation.localiser import Localiser
from edge_novelty.map.hints import Hint
from edge_novelty.map.links import Link, Links
from edge_novelty.map.mapping import Mapper, Sight
from edge_novelty.map.site import Map
from novelty_models.geometry.registration import Query
from novelty_models.runtime import Runtime
from novelty_models.views import View, quantised

pytestmark = pytest.mark.quick
STOPS, STRIDE, RUNTIME = 14, 4, Runtime(1)


@cache
def street(name):
    random, columns = np.random.default_rng(list(name.encode())), 24 + STOPS * STRIDE
    picture = cv2.resize(random.integers(0, 256, (54, 3 * columns, 3), np.uint8), (14 * columns, 252))
    return picture, random.standard_normal((18, columns, 3, 32))


def view(name, stop, noise=0.0):
    """Streets whose names differ only in case look the same."""
    (picture, tokens), start = street(name.lower()), stop * STRIDE
    tokens = tokens[:, start : start + 24] + np.random.default_rng(stop).normal(0, noise, (18, 24, 3, 32))
    return View(np.ascontiguousarray(picture[:, 14 * start : 14 * (start + 24)]), quantised(tokens))


def route(names):
    return [(name, stop) for name in names for stop in range(STOPS)]


def posed(name, stop, heading=(-0.5, 0.5, -0.5, 0.5)):
    return Hint(None, stop / 2, 10.0 * ord(name), 1.0, heading)


def unposed(*_):
    return Hint()


class Site:
    def __init__(self):
        self.keyframes = {}
        self.map = Map(self.keyframes.get)

    def teach(self, stops, hint=unposed):
        mapper = Mapper(1)
        for name, stop in stops:
            sight = Sight(Query(view(name, stop), RUNTIME), {"at": (name, stop)}, hint(name, stop), False, False, True)
            growth = mapper.on_new_ground(self.map, sight)
            self.keyframes[growth.new.keyframe.id] = growth.new.keyframe
            self.map.grow(growth)
        return self

    def drive(self, stops, hint=unposed):
        """Where each look is placed, or else `new` or `doubtful`."""
        localiser, placed = Localiser(load_judges(None).revisit, RUNTIME, 5.0), []
        for name, stop in stops:
            found = localiser.locate(self.map, Query(view(name, stop, 0.7), RUNTIME), hint(name, stop), 2, 0)
            placed.append(found.best.keyframe.frame["at"] if found.outcome == "known" else found.outcome)
        return placed


def near(placed, stops):
    return [at[0] == name and abs(at[1] - stop) <= 1 for at, (name, stop) in zip(placed, stops, strict=True)]


def test_stretches_are_recognised_in_any_order_and_an_untaught_one_is_new():
    placed = Site().teach(route("abc")).drive(route("caxb"))
    assert all(near(placed[: 2 * STOPS] + placed[3 * STOPS :], route("cab")))
    assert set(placed[2 * STOPS : 2 * STOPS + 3]) <= {"doubtful", "new"}
    assert set(placed[2 * STOPS + 3 : 3 * STOPS]) == {"new"}


@pytest.mark.parametrize("way", ["at", "bT"])
def test_the_way_in_tells_twin_corridors_apart(way):
    assert all(near(Site().teach(route("atbT")).drive(route(way)), route(way)))


def test_a_camera_that_wakes_in_one_of_two_twins_is_in_doubt_until_it_has_a_pose():
    site, stops = Site().teach(route("atbT"), posed), route("T")[4:9]
    assert set(site.drive(stops)) == {"doubtful"}
    assert all(near(site.drive(stops, posed), stops))


def test_a_pose_that_faces_the_other_way_is_no_revisit():
    def turned(name, stop):
        return posed(name, stop, (-0.5, -0.5, 0.5, 0.5))

    site = Site().teach(route("a"), posed)
    assert set(site.drive(route("x"), lambda _, stop: turned("a", stop))) == {"new"}


def test_a_route_is_divided_into_places_by_distance_or_by_waypoint():
    by_pose = Site().teach(route("a"), posed).map
    assert np.bincount(by_pose.index["place"])[1:].tolist() == [7, 7]
    named = Site().teach(route("aba"), lambda name, _: Hint(f"bay {name}")).map
    assert named.place_names == {1: "bay a", 2: "bay b"}


def test_links_lead_both_ways_from_a_junction_and_round_a_loop():
    links = Links()
    for source, target in ((1, 2), (2, 3), (3, 4), (4, 1), (2, 5), (5, 6)):
        links.add(Link(source, target, "next"))
    links.add(Link(7, 5, "same"))
    assert links.reach(2, 1) == {2: 0, 3: 1, 5: 1, 7: 1, 1: -1}
    assert links.reach(7, 1) == {5: 0, 7: 0, 6: 1, 2: -1}
    assert links.reach(4, 2)[2] in (2, -2)


keyframes = st.integers(1, 8)


@given(st.lists(st.tuples(keyframes, keyframes, st.sampled_from(["next", "jump", "same"]))), keyframes, keyframes)
def test_no_link_leads_to_a_removed_keyframe(triples, removed, start):
    links = Links()
    for source, target, kind in triples:
        if source != target:
            links.add(Link(source, target, kind))
    links.remove(removed)
    reach = links.reach(start, 4, jumps=True)
    assert reach[start] == 0
    assert removed == start or removed not in reach
