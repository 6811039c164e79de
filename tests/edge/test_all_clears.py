"""`unchanged` means that the view was seen to match: obstacles, the lens, loads, weather and slow change."""

import cv2
import numpy as np
import pytest

from edge_novelty import Watcher
from novelty_streams.frames import Frame
from novelty_streams.sources import open_source
from support import SIZE, feed, noisy, of, shot, walk

WIDTH, HEIGHT = SIZE


def video(watcher, frames, meta=None):
    return feed(watcher, [noisy(frame, at) for at, frame in enumerate(frames)], step_s=0.25, meta=meta)


def photos(watcher, frames, metas=None):
    metas = metas or [None] * len(frames)
    return [e for at, frame in enumerate(frames) for e in watcher.process(frame, 10 * at, metas[at], f"{at}.jpg")]


def verdicts(events):
    return [each["verdict"] for each in of(events, "visit")]


def news(events):
    return [(each["id"], each["state"]) for each in of(events, "finding") if each["state"] != "update"]


def crate(frame, box):
    """Blue slats with a label, over a box given in shares."""
    frame, (left, top, right, bottom) = frame.copy(), (np.array(box) * np.tile(SIZE, 2)).astype(int)
    part = frame[top:bottom, left:right]
    part[:] = 150, 70, 20
    part[::16] = part[1::16] = part[:, ::28] = part[:, 1::28] = 60, 20, 0
    cv2.putText(part, "EX 47", (6, len(part) // 2), 0, part.shape[1] / 120, (240, 240, 240), 2)
    return frame


@pytest.fixture
def still(tmp_path):
    """A watcher whose still camera was taught its view on an earlier pass."""
    with Watcher(tmp_path, mode="learn", threads=1) as watcher:
        video(watcher, [shot()] * 6)
        watcher.set_mode("auto")
        yield watcher


def views(watcher):
    return len(watcher.memory.site.index)


@pytest.mark.parametrize("box", [(0.1, 0.1, 0.9, 1), (0, 0, 0.7, 1), (0, 0, 1, 1)])
def test_an_obstacle_before_a_still_camera_is_a_finding_until_it_goes_and_is_never_learned(still, box):
    before = views(still)
    events = video(still, [shot()] * 2 + [crate(shot(), box)] * 8 + [shot()] * 8)
    assert news(events) == [("f1", "new"), ("f1", "gone")]
    blocked = [each for each in of(events, "visit") if 2 <= each["frame"]["index"] - 6 < 10]
    assert blocked
    assert all(each["verdict"] in ("changed", "unjudged") and each["coverage"] < 0.5 for each in blocked)
    assert (verdicts(events)[-1], views(still)) == ("unchanged", before)


def test_an_obstacle_on_the_route_blocks_its_place(taught):
    with Watcher(taught, threads=1) as watcher:
        events = video(watcher, walk(1, frames=4) + [crate(shot(lap=1, index=4), (0.08, 0.1, 0.92, 1))] * 8)
        (summary,) = watcher.end_pass()
    assert news(events) == [("f1", "new")]
    assert "new_place" not in verdicts(events)
    assert "blocked" in [each["state"] for each in summary["places"]]


@pytest.mark.parametrize("key", ["waypoint", "camera_pose"])
def test_a_stop_that_is_wholly_hidden_is_a_finding_on_every_pass_where_a_hint_says_that_it_was_taught(key):
    stops = [shot(index=index) for index in (3, 13, 23)]
    metas = [{key: at if key == "waypoint" else [4.0 * at, 0, 1, 0, 0, 0, 1]} for at in range(3)]
    hidden = [stops[0], crate(stops[1], (0, 0, 1, 1)), stops[2]]
    with Watcher(mode="learn", threads=1) as watcher:
        photos(watcher, stops, metas)
        watcher.set_mode("auto")
        for expected in ([("f1", "new")], []):
            events = photos(watcher, hidden, metas) + watcher.end_pass()
            assert (verdicts(events), news(events)) == (["unchanged", "changed", "unchanged"], expected)
        assert news(photos(watcher, stops, metas)) == [("f1", "gone")]


def test_an_obstacle_that_is_accepted_becomes_normal(still):
    blocked = crate(shot(), (0.1, 0.1, 0.9, 1))
    video(still, [shot()] * 2 + [blocked] * 4)
    still.accept("f1")
    events = video(still, [blocked] * 12)
    assert (news(events), verdicts(events)[-1]) == ([], "unchanged")


def test_a_robot_that_goes_on_past_the_taught_route_learns_new_ground_and_finds_no_obstacle(taught):
    with Watcher(taught, threads=1) as watcher:
        events = video(watcher, walk(1, frames=22))
    assert (news(events), verdicts(events)[-1]) == ([], "new_place")


def smeared(frame, kind):
    cover = np.zeros((HEIGHT, WIDTH), np.float32)
    if "tape" in kind:
        cover[:, : WIDTH * 2 // 5] = 1
    else:
        cv2.ellipse(cover, (WIDTH // 2, HEIGHT * 2 // 5), (70, 60), 20, 0, 360, 1, -1)
    cover = cv2.GaussianBlur(cover, (0, 0), 1 if kind == "black tape" else 8)[..., None]
    colours = {"black tape": (7, 7, 7), "pale tape": (190, 225, 235), "mud": (30, 50, 70)}
    behind = colours.get(kind) or cv2.GaussianBlur(frame, (0, 0), 10)
    return (frame * (1 - cover) + cover * behind).astype(np.uint8)


@pytest.mark.parametrize("kind", ["black tape", "pale tape", "mud", "drop"])
def test_what_is_on_the_lens_is_told_and_neither_covered_nor_learned(still, kind):
    before = views(still)
    events = video(still, [smeared(shot(), kind)] * 8)
    assert (still.camera_fault, news(events), views(still)) == ("obstructed", [], before)
    assert max(each["coverage"] for each in of(events, "visit")) < (0.62 if "tape" in kind else 0.9)
    assert "tape" not in kind or {each["reason"] for each in of(events, "visit")} == {"obstructed"}
    video(still, [shot()] * 2)
    assert (still.camera_fault, still.latest.verdict, still.latest.coverage > 0.95) == (None, "unchanged", True)


def test_a_thing_beside_the_tape_is_still_found(still):
    events = video(still, [crate(smeared(shot(), "black tape"), (0.65, 0.6, 0.85, 0.9))] * 6)
    assert (news(events), still.camera_fault) == ([("f1", "new")], "obstructed")


def test_dusk_is_no_dirty_lens(still):
    events = video(still, [(shot() * 0.25).astype(np.uint8)] * 4)
    assert (still.camera_fault, set(verdicts(events))) == (None, {"unchanged"})


def test_a_load_does_not_make_places_one():
    stops = [crate(np.roll(shot(index=10 * at), at % 2, axis=0), (0.3, 0.6, 0.7, 1)) for at in range(4)]
    with Watcher(mode="learn", threads=1) as watcher:
        taught = photos(watcher, stops)
        watcher.set_mode("auto")
        again = photos(watcher, stops)
    assert verdicts(taught) == ["new_place"] * 4
    assert (verdicts(again), news(again)) == (["unchanged"] * 4, [])
    assert [each["references"][0]["name"] for each in of(again, "visit")] == [f"{at}.jpg" for at in range(4)]
    assert of(again, "visit")[-1]["coverage"] < 0.9


@pytest.mark.parametrize("rider", ["load", "caption"])
def test_what_rides_along_on_a_later_pass_is_no_finding(taught, rider):
    def with_rider(frame):
        if rider == "load":
            return crate(frame, (0.62, 0.7, 0.98, 1))
        frame[:22, :200] = 0
        return cv2.putText(frame, "CAM 3 2027-01-04", (4, 17), 0, 0.6, (255, 255, 255), 2)

    with Watcher(taught, threads=1) as watcher:
        events = video(watcher, [with_rider(frame) for frame in walk(1)])
    assert not news(events)
    assert verdicts(events).count("unchanged") >= 7


@pytest.mark.parametrize(("roll", "pan_px"), [(20, 0), (0, 85)])
def test_a_knocked_camera_keeps_its_finding(still, roll, pan_px):
    frame = crate(shot(), (0.35, 0.6, 0.5, 0.85))
    turn = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), roll, 1) + np.array([[0, 0, pan_px], [0, 0, 0]])
    events = video(still, [frame] * 4 + [cv2.warpAffine(frame, turn, SIZE, borderMode=cv2.BORDER_REFLECT)] * 30)
    assert news(events) == [("f1", "new")]
    assert (verdicts(events)[-1], still.latest.verdict) == ("changed", "changed")


def in_weather(frame, kind, seed):
    random, frame = np.random.default_rng(seed), frame.copy()
    for x, y, size in random.integers((0, 0, 2), (WIDTH, HEIGHT, 6), ({"snow": 30, "rain": 120, "moth": 1}[kind], 3)):
        axes = {"snow": (size, size), "rain": (0, 4 * size), "moth": (13, 8)}[kind]
        cv2.ellipse(frame, (int(x), int(y)), tuple(map(int, axes)), 10, 0, 360, (245, 245, 245), -1)
    return frame


@pytest.mark.parametrize("kind", ["snow", "rain", "moth"])
def test_weather_is_no_finding_and_hides_none(still, kind):
    assert not news(video(still, [in_weather(shot(), kind, at) for at in range(10)]))
    assert news(video(still, [in_weather(shot("box"), kind, at) for at in range(10, 16)])) == [("f1", "new")]


def test_a_small_white_thing_that_stays_is_no_flake(still):
    frame = cv2.rectangle(shot(), (151, 196), (169, 214), (250, 250, 250), -1)
    assert news(video(still, [shot()] * 2 + [frame] * 6)) == [("f1", "new")]


def test_the_shadow_of_a_thing_that_went_is_not_taken_for_weather_and_kept():
    frames = {0: shot(), 1: shot(), 1.3: shot("ball"), 1.7: shot("ball"), 2.7: shot(), 3.05: shot(), 4: shot()}
    with Watcher() as watcher:
        events = [e for at, time_s in enumerate(frames) for e in watcher.process(noisy(frames[time_s], at), time_s)]
    assert news(events) == [("f1", "new"), ("f1", "gone")]


def test_a_covered_deep_camera_is_too_dark_and_a_faint_thermal_scene_is_not():
    random = np.random.default_rng(0)
    columns = random.normal(0, 2, WIDTH)
    covered = [(800 + columns + random.normal(0, 6, (HEIGHT, WIDTH))).astype(np.uint16) for _ in range(3)]
    with Watcher(threads=1) as watcher:
        assert {each["reason"] for each in of(feed(watcher, covered), "visit")} == {"too_dark"}
        assert not views(watcher)
        assert verdicts(watcher.process(covered[0] + shot()[..., 1] // 4, 2.0)) == ["new_place"]


def test_a_live_camera_that_repeats_one_frame_is_frozen_until_it_moves_on(still):
    events = feed(still, [shot()] * 10, start_s=10, step_s=10)
    assert (still.camera_fault, of(events, "visit")[-1]["reason"]) == ("frozen", "frozen")
    assert verdicts(still.process(noisy(shot(), 0), 111)) == ["unchanged"]
    assert still.camera_fault is None


def test_a_recording_or_photos_may_repeat_one_frame(still):
    photos(still, [shot()] * 10)
    assert still.camera_fault is None
    for at in range(10):
        still.look_if_due(still.glance(Frame(shot(), 100 + 10 * at))[0])
    assert (still.camera_fault, still.latest.verdict) == (None, "unchanged")


def test_a_thing_stays_found_however_well_later_views_with_a_hole_for_it_match(taught):
    def night(lap):
        greys = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in walk(lap, "bin")]
        return [cv2.createCLAHE(6).apply(grey) for grey in greys]

    with Watcher(taught, threads=1) as watcher:
        nights = [video(watcher, night(1)) + watcher.end_pass() for _ in range(3)]
    assert [news(events) for events in nights] == [[("f1", "new")], [], []]
    assert verdicts(nights[2]).count("changed") >= verdicts(nights[0]).count("changed")


def test_a_stain_that_darkens_over_eight_laps_is_reported_as_if_none_had_been_learned():
    stain = cv2.ellipse(np.zeros((HEIGHT, WIDTH, 1), np.float32), (160, 195), (34, 20), 10, 0, 360, 1, -1)

    def lap(watcher, number):
        frame = shot() + stain * number / 8 * (np.array([15, 30, 70]) - shot())
        turn = cv2.getRotationMatrix2D((160, 120), 7 * (number > 0), 1 + 0.1 * (number > 0))  # so that it is learned
        return video(watcher, [cv2.warpAffine(frame, turn, SIZE, borderMode=cv2.BORDER_REFLECT)] * 7)

    def first_reported(mode):
        with Watcher(mode="learn", threads=1) as watcher:
            lap(watcher, 0)
            watcher.set_mode(mode)
            return next(number for number in range(1, 9) if news(lap(watcher, number) + watcher.end_pass()))

    assert first_reported("auto") <= first_reported("inspect") + 1


def passes(data, name):
    """The events of each pass of a recorded fault but the first, which teaches; and the camera's fault at the end."""
    told = []
    with Watcher(mode="learn", threads=1) as watcher:
        for path in sorted((data / "faults" / name).iterdir()):
            frames = open_source(str(path)).frames
            told.append([e for each in frames for e in watcher.process(each.image, each.time_s, name=each.name)])
            watcher.end_pass()
            watcher.set_mode("auto")
        return told[1:], watcher.camera_fault


@pytest.mark.parametrize(
    ("name", "findings", "last", "fault"),
    [
        ("blocked", [("f1", "new")], "changed", None),
        ("half-covered", [], "unjudged", "obstructed"),
        ("knocked", [("f1", "new")], "changed", None),
        ("flakes", [], "unchanged", None),
        ("carried-load", [], "unchanged", None),
    ],
)
def test_recorded_faults(data, name, findings, last, fault):
    (events,), told = passes(data, name)
    assert (news(events), verdicts(events)[-1], told) == (findings, last, fault)
    assert "new_place" not in verdicts(events)


def test_a_second_night_past_a_thing_is_changed_too(data):
    (first, second), _ = passes(data, "night-twice")
    assert verdicts(second)[5:7] == verdicts(first)[5:7] == ["changed"] * 2
    assert len({each["id"] for each in of(first + second, "finding") if each["time"] in (5, 6)}) == 1


def test_what_was_taken_after_one_photo_a_stop_is_missing(data):
    (events,), _ = passes(data, "taken-after-one-photo")
    assert {each["change"] for each in of(events, "finding")} == {"missing"}
    assert verdicts(events).count("changed") >= 6
