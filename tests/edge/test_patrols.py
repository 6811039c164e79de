"""A moving camera, through Watcher."""

import json
import shutil

import jsonschema
import numpy as np
import pytest

from edge_novelty import NoveltyError, Watcher
from edge_novelty.client import Client
from novelty_streams.messages import decode_mask
from support import LAP_FRAMES, ROOT, feed, iou, of, shot, truth, walk


def lap(memory, number, *things, gain=1.0, **settings):
    with Watcher(memory, **settings) as watcher:
        return feed(watcher, [(frame * gain).astype(np.uint8) for frame in walk(number, *things)])


def states(events):
    return [(each["id"], each["state"]) for each in of(events, "finding") if each["state"] != "update"]


@pytest.mark.quick
def test_a_new_thing_is_one_finding_whose_messages_keep_the_contract(taught):
    events = lap(taught, 1, "ball", mode="inspect")
    assert states(events) == [("f1", "new")]
    for finding in of(events, "finding"):
        mask = decode_mask(finding["mask"])
        rows, columns = np.nonzero(mask)
        assert finding["box"] == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    first = of(events, "finding")[0]
    assert iou(decode_mask(first["mask"]), truth("ball", lap=1, index=first["frame"]["index"])) > 0.6
    indices = [
        [each["frame"]["index"] for each in chosen]
        for chosen in (of(events, "finding"), of(events, "visit", verdict="changed"))
    ]
    assert indices[0] == indices[1]
    stored = [each["seq"] for each in events if "seq" in each]
    assert stored == list(range(stored[0], stored[0] + len(stored)))
    schema = json.loads((ROOT / "docs/events.schema.json").read_text())
    for event in events:
        jsonschema.validate(json.loads(json.dumps(event)), schema)


def test_another_path_and_other_light_are_no_change_and_the_same_input_gives_the_same_events(taught, tmp_path):
    twin = shutil.copytree(taught, tmp_path / "twin")
    events, again = lap(taught, 2), lap(twin, 2)
    assert not of(events, "finding")
    assert len(of(events, "visit", verdict="unchanged")) >= 8
    assert [each | {"memory_id": 0} for each in events] == [each | {"memory_id": 0} for each in again]
    assert events[0]["memory_id"] != again[0]["memory_id"]


def test_one_box_over_five_laps_is_one_finding_until_it_is_seen_to_be_gone(taught):
    laps = [lap(taught, number, "box", gain=gain) for number, gain in enumerate((1, 0.5, 1, 0.7, 1), 1)]
    assert [states(events) for events in laps] == [[("f1", "new")], [], [], [], []]
    assert all(of(events, "finding") for events in laps)
    assert states(lap(taught, 6)) == [("f1", "gone")]
    assert states(lap(taught, 7, "box")) == [("f2", "new")]


def test_a_finding_out_of_view_stays_open_and_teaching_again_does_not_make_it_normal(taught):
    lap(taught, 1, "ball")
    with Watcher(taught) as watcher:
        assert not states(feed(watcher, [shot("ball", lap=2, index=index) for index in range(8, 16)]))
    assert not of(lap(taught, 2, "ball", mode="learn"), "finding")
    assert {(each["id"], each["state"]) for each in of(lap(taught, 3, "ball"), "finding")} == {("f1", "update")}


def test_an_accepted_finding_is_normal_and_another_thing_is_still_found(taught):
    with Watcher(taught) as watcher:
        feed(watcher, walk(1, "ball"))
        assert of(watcher.accept("f1"), "decision", action="accepted", id="f1")
    assert not of(lap(taught, 2, "ball"), "finding")
    assert states(lap(taught, 3, "ball", "box")) == [("f2", "new")]


def test_a_thing_that_was_taken_away_is_missing_but_a_passer_by_is_not(tmp_path):
    with Watcher(tmp_path, mode="learn") as watcher:
        feed(watcher, [shot("extinguisher", *["bin"] * (index == 1), index=index) for index in range(10)])
    events = lap(tmp_path, 1)
    assert [each["change"] for each in of(events, "finding", state="new")] == ["missing"]
    finding = of(events, "finding")[0]
    assert iou(decode_mask(finding["mask"]), truth("extinguisher", lap=1, index=finding["frame"]["index"])) > 0.3


def test_a_first_lap_is_all_new_and_the_second_lap_of_the_same_run_is_judged():
    with Watcher() as watcher:
        first = feed(watcher, walk(0, frames=LAP_FRAMES - 5))
        feed(watcher, walk(0, frames=LAP_FRAMES)[-5:], start_s=17.5)
        second = feed(watcher, walk(1, "ball"), start_s=20)
    assert {each["verdict"] for each in of(first, "visit")} == {"new_place"}
    assert states(second) == [("f1", "new")]


def test_inspecting_learns_nothing_and_names_an_untaught_place_as_new(taught):
    with Watcher(taught, mode="inspect") as watcher:
        views, before = len(watcher.memory.site.index), watcher.attention.filter.to_bytes()
        events = feed(watcher, [shot(lap=1, index=index) for index in range(20, 26)])
        assert (len(watcher.memory.site.index), watcher.attention.filter.to_bytes()) == (views, before)
    assert {each["verdict"] for each in of(events, "visit")} <= {"new_place", "unjudged"}
    assert len(of(events, "visit", verdict="new_place")) >= 4


def test_a_wearable_that_takes_one_photo_of_a_place_finds_the_change(taught):
    with Watcher(taught) as watcher:
        events = feed(watcher, [shot(lap=1, index=25), shot("ball", lap=1, index=3), shot(lap=1, index=15)], step_s=20)
    assert states(events) == [("f1", "new")]


@pytest.mark.parametrize(
    "hints", [({"waypoint": "east"}, {"waypoint": "west"}), ({"pose": [0, 0]}, {"pose": {"x": 40, "y": 0}})]
)
def test_a_hint_tells_twin_corridors_apart_and_without_one_there_is_doubt(tmp_path, hints):
    for hint in hints:
        with Watcher(tmp_path, mode="learn") as watcher:
            feed(watcher, walk(0), meta=hint)
    for hint in (*hints, None):
        with Watcher(tmp_path, mode="inspect") as watcher:
            visits = of(feed(watcher, walk(1, frames=4), meta=hint), "visit")
        if hint:
            assert [each["frame"]["meta"] for each in visits] == [hint] * 4
            assert all(reference["meta"] == hint for each in visits for reference in each["references"])
        assert {(each["verdict"], each["reason"]) for each in visits} == {
            ("unchanged", None) if hint else ("unjudged", "place_in_doubt")
        }


def test_a_clock_that_jumps_makes_no_false_revisit_and_costs_nothing(taught):
    times = [1.78e9, 1.78e9 + 0.5, 3.0, 3.5, 1.78e9 + 2, 1.78e9 - 3, 1.78e9 - 2.5, 1.78e9 - 2]
    with Watcher(taught) as watcher:
        views = len(watcher.memory.site.index)
        visits = of(
            [event for at, time_s in enumerate(times) for event in watcher.process(shot(index=20 + at), time_s)],
            "visit",
        )
        assert len(watcher.memory.site.index) > views
    assert [each["time"] for each in visits] == times
    assert np.diff([each["seq"] for each in visits]).tolist() == [1] * 7
    assert not {each["verdict"] for each in visits} & {"changed", "unchanged"}


def test_the_paper_engine_reads_the_other_engines_memory_and_finds_the_change(taught):
    with Watcher(taught, engine="paper", filter="hybrid", mode="inspect") as watcher:
        findings = of(feed(watcher, [shot("ball", index=index, seed=1) for index in range(1, 4)]), "finding")
    assert (
        max(iou(decode_mask(each["mask"]), truth("ball", index=each["frame"]["index"] + 1)) for each in findings) > 0.5
    )


def test_a_thing_that_slides_out_of_view_as_the_camera_passes_is_not_gone(taught):
    for number in (1, 2):
        with Watcher(taught) as watcher:
            events = feed(watcher, walk(number, "box", "ball", frames=16))
        assert not of(events, "finding", state="gone")
    assert len(Client(memory=taught).call("findings")) == 2


def test_the_same_photos_inspected_twice_give_each_thing_the_same_id(taught):
    def boxes():
        with Watcher(taught, mode="inspect") as watcher:
            events = [
                e
                for at, photo in enumerate(walk(1, "ball", "bin", "box"))
                for e in watcher.process(photo, at, name=f"{at}")
            ]
        assert not of(events, "finding", state="gone")
        return {(each["frame"]["name"], *each["box"]): each["id"] for each in of(events, "finding")}

    first, second = boxes(), boxes()
    assert len(set(first.values())) == 3
    assert first.items() <= second.items()
    assert set(second.values()) == set(first.values())


def test_the_places_of_findings_stay_put_and_can_be_named(taught):
    with Watcher(taught) as watcher:
        (place,) = {each["place"] for each in of(feed(watcher, walk(1, "ball")), "finding")}
    client = Client(memory=taught)
    client.call("name", place=place, name="Dock 3")
    assert {(each["place_name"], each["pass"]) for each in of(lap(taught, 2, "ball"), "finding")} == {("Dock 3", 3)}
    (listed,) = client.call("findings", at="dock 3")
    assert (listed["passes"], listed["first_seen"] < listed["last_seen"]) == ([2, 3], True)
    assert not client.call("findings", since=listed["last_seen"] + 1)


def test_an_accepted_thing_that_is_then_taken_away_is_missing(taught):
    lap(taught, 1, "bin")
    Client(memory=taught).call("accept", finding="f1")
    assert not of(lap(taught, 2, "bin"), "finding")
    assert [each["change"] for each in of(lap(taught, 1), "finding", state="new")] == ["missing"]


def test_each_decision_can_be_undone(taught):
    lap(taught, 1, "ball")
    client = Client(memory=taught)
    for number, command in enumerate(("accept", "false_alarm", "ignore"), 2):
        client.call(command, finding="f1")
        assert not of(lap(taught, number, "ball"), "finding")
        assert client.call("undo", finding="f1")["state"] == "open"
        assert {each["id"] for each in of(lap(taught, 1, "ball"), "finding")} == {"f1"}
    with pytest.raises(NoveltyError, match="no decision"):
        client.call("undo", finding="f1")


def test_a_false_alarm_that_has_closed_is_not_raised_again_but_another_thing_there_is(taught):
    lap(taught, 1, "ball")
    assert states(lap(taught, 2)) == [("f1", "gone")]
    Client(memory=taught).call("false_alarm", finding="f1")
    assert not of(lap(taught, 1, "ball"), "finding")
    assert states(lap(taught, 1, "extinguisher")) == [("f2", "new")]
