"""Recognising places on real footage, where light and path differ from pass to pass."""

import cv2

from edge_novelty import Watcher
from support import feed, of


def verdicts(data, memory, light, numbers, mode, meta=None):
    photos = sorted((data / "routes/campus" / light).iterdir())
    with Watcher(memory, mode=mode) as watcher:
        events = feed(watcher, [cv2.imread(str(photos[number])) for number in numbers], step_s=1, meta=meta)
    return {numbers[visit["frame"]["index"]]: visit["verdict"] for visit in of(events, "visit")}


def judged(found):
    return [number for number, verdict in found.items() if verdict in ("changed", "unchanged")]


def test_a_route_that_was_stored_twice_is_still_recognised(data, tmp_path):
    for light in ("day_left", "night_right"):  # the waypoints keep the two from being merged
        verdicts(data, tmp_path, light, range(0, 50, 2), "learn", {"waypoint": light})
    assert len(judged(verdicts(data, tmp_path, "day_right", range(20, 40), "inspect"))) >= 8


def test_what_is_only_in_sight_past_the_end_of_a_route_is_not_judged(data, tmp_path):
    verdicts(data, tmp_path, "day_right", range(46, 61), "learn")
    numbers = judged(verdicts(data, tmp_path, "day_left", range(52, 70), "inspect"))
    assert len(numbers) >= 7
    assert max(numbers) <= 64
