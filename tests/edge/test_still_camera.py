"""A camera that stands still, through Watcher."""

import cv2
import numpy as np
import pytest

from edge_novelty import NoveltyError, Watcher
from edge_novelty.commands import Decide
from edge_novelty.store.inspection import summary
from novelty_streams import StreamError
from novelty_streams.images import decode_image
from support import feed, jpeg, noisy, of, shot


class Camera:
    """Ten frames a second."""

    def __init__(self, watcher):
        self.watcher, self.frames = watcher, 0

    def show(self, frame, seconds=1.0):
        frames = [noisy(frame, self.frames + at) for at in range(round(10 * seconds))]
        self.frames += len(frames)
        return feed(self.watcher, frames, (self.frames - len(frames)) / 10, 0.1)


@pytest.fixture
def camera():
    with Watcher() as watcher:
        camera = Camera(watcher)
        camera.show(shot("extinguisher"), seconds=8)
        yield camera


def news(events):
    return [(each["id"], each["state"], each["change"]) for each in of(events, "finding")]


@pytest.mark.quick
def test_a_thing_is_found_within_a_second_told_once_and_gone_when_it_goes(camera):
    events = camera.show(shot("extinguisher", "box"))
    assert news(events) == [("f1", "new", "appeared")]
    assert not [each for each in camera.show(shot("extinguisher", "box"), seconds=5) if "seq" in each]
    events = camera.show(shot("extinguisher"))
    assert news(events) == [("f1", "gone", "appeared")]
    assert (of(events, "finding")[0]["box"], of(events, "visit")[-1]["verdict"]) == (None, "unchanged")
    assert news(camera.show(shot())) == [("f2", "new", "missing")]


def test_novel_patches_are_published_at_a_limited_rate(camera):
    assert not of(camera.show(shot("extinguisher")), "patch")
    patches = of(camera.show(shot("extinguisher", "bin"), seconds=2), "patch")
    assert 1 <= len(patches) <= 4
    assert len(patches[0]["boxes"]) == len(patches[0]["scores"])


def test_a_thing_that_moves_keeps_its_id(camera):
    events = []
    for x in range(30, 200, 12):
        frame = cv2.rectangle(shot("extinguisher"), (x, 150), (x + 35, 225), (160, 60, 20), -1)
        events += camera.show(cv2.circle(frame, (x + 17, 140), 14, (130, 160, 220), -1), seconds=0.2)
    assert {each["id"] for each in of(events, "finding")} == {"f1"}
    assert len(of(events, "finding", state="update")) > 5


def test_someone_who_fills_the_picture_does_not_cost_the_place(camera):
    camera.show(cv2.resize(shot(index=22)[60:180, 80:240], (320, 240)), seconds=2)
    events = camera.show(shot("extinguisher", "box"))
    assert [each["place"] for each in of(events, "finding", state="new")] == ["p1"]


def test_light_and_shadow_are_no_finding_and_do_not_hide_one(camera):
    def lit(frame, step):
        shade = np.ones(frame.shape[:2], np.float32)
        shade[:, 20 * step : 20 * step + 70] = 0.6
        gains = (0.3 + 1.2 * step / 9) * np.array([1 - 0.02 * step, 1, 1 + 0.02 * step])
        return np.clip(frame * gains * cv2.blur(shade, (9, 9))[..., None], 0, 255).astype(np.uint8)

    assert not news([event for step in range(10) for event in camera.show(lit(shot("extinguisher"), step), 0.2)])
    events = [event for step in range(10) for event in camera.show(lit(shot("extinguisher", "bin"), step), 0.2)]
    assert [each for each in news(events) if each[1] != "update"] == [("f1", "new", "appeared")]


def test_bad_frames_are_unjudged_with_their_reason_and_are_not_learned(camera):
    whole = jpeg(shot("extinguisher"))
    bad = [
        ("too_dark", noisy(np.zeros((240, 320, 3)), 0)),
        ("blown_out", cv2.convertScaleAbs(shot(), alpha=8)),
        ("blurred", cv2.GaussianBlur(shot(), (0, 0), 5)),
        ("featureless", np.full((240, 320, 3), (0, 135, 0), np.uint8)),
        ("too_small", shot()[:3, :3]),
        ("featureless", noisy(np.full((240, 320, 3), (40, 45, 90)), 0)),
        ("damaged", decode_image(whole[: len(whole) * 2 // 3] + b"\xff\xd9")),
    ]
    watcher = camera.watcher
    before = len(watcher.memory.site.index), watcher.attention.filter.to_bytes()
    events = feed(watcher, [frame for _, frame in bad], start_s=9)
    assert [(each["topic"], each["verdict"], each["reason"]) for each in events] == [
        ("visit", "unjudged", reason) for reason, _ in bad
    ]
    assert (len(watcher.memory.site.index), watcher.attention.filter.to_bytes()) == before


def test_a_parked_robot_levels_off():
    with Watcher() as watcher:
        sizes = []
        for hour in range(10):
            feed(watcher, [noisy(shot(), 5 * hour + at) for at in range(5)], 3600 * hour, 720)
            sizes.append([summary(watcher.memory.database)[key] for key in ("places", "views", "events")])
        assert sizes[2] == sizes[-1]
        assert max(watcher.attention.filter.model.size.values()) < 20
        looks = watcher.looks
        feed(watcher, [noisy(shot(), at) for at in range(300)], 36_000, 0.2)
        assert watcher.looks - looks < 12


def test_an_area_of_the_image_can_be_ignored():
    with Watcher(ignore=[[0, 0, 0.4, 0.15]]) as watcher:
        camera, events = Camera(watcher), []
        for second in range(4):
            clock = cv2.rectangle(shot(), (5, 4), (120, 32), (70 * second, 0, 255 - 70 * second), -1)
            events += camera.show(clock)
        assert not news(events)
        assert news(camera.show(shot("ball"))) == [("f1", "new", "appeared")]


def test_a_screen_can_be_ignored_whatever_it_shows(camera):
    def screen(picture):
        frame = shot("extinguisher")
        frame[20:80, 30:110] = cv2.resize(picture, (80, 60))
        return frame

    assert news(camera.show(screen(shot("ball")[100:, 100:] // 2))) == [("f1", "new", "appeared")]
    camera.watcher.change(Decide(command="ignore", finding="f1"))
    assert not news(camera.show(screen(255 - shot(index=20)), seconds=2))


def test_bad_calls_are_refused_and_leave_the_watcher_working(camera):
    for arguments in (
        (None, 1.0),
        (shot(), float("nan")),
        (np.zeros((4, 4, 2), np.uint8), 1.0),
        (shot(), 1.0, {"a": object()}),
    ):
        with pytest.raises((NoveltyError, StreamError)):
            camera.watcher.process(*arguments)
    assert news(camera.show(shot("extinguisher", "box")))
