"""Passes, their summaries, and poses, through the command line and a live daemon."""

import csv
import json
import time

import jsonschema
import numpy as np
import pytest

from edge_novelty import Watcher
from edge_novelty.client import Client
from novelty_streams import FrameSender
from support import ROOT, SPOTS, cli, feed, json_lines, of, refusal, shot, until, walk, write_lap


def patrol(memory, stops, mode="auto"):
    """One photo at each waypoint. Returns the pass's message."""
    with Watcher(memory, mode=mode) as watcher:
        for at, (waypoint, photo) in enumerate(stops.items()):
            watcher.process(photo, 20 * at, {"waypoint": waypoint}, f"{at}.jpg")
        return watcher.close()[0]


def test_a_summary_says_what_was_found_and_truly_checked_and_never_changes(tmp_path):
    stops = {"=dock": shot(), "gate": shot(index=13), "stairs": shot(index=23), "yard": shot(index=33)}
    patrol(tmp_path, stops, "learn")
    second = patrol(tmp_path, {"=dock": shot("ball", "box"), "gate": stops["gate"], "stairs": 0 * shot()})
    jsonschema.validate(second, json.loads((ROOT / "docs/events.schema.json").read_text()))
    states = {"=dock": "checked", "gate": "checked", "stairs": "not_judged", "yard": "not_visited"}
    assert ({each["name"]: each["state"] for each in second["places"]}, second["new"]) == (states, ["f1", "f2"])
    third, fourth = patrol(tmp_path, {"=dock": shot("ball")}), patrol(tmp_path, {"gate": stops["gate"]})
    assert (len(third["still_there"]), len(third["cleared"]), third["new"]) == (1, 1, [])
    assert (fourth["not_seen"], fourth["still_there"]) == (third["still_there"], [])
    for name in ("pass.json", "pass.csv"):
        cli("report", "--memory", tmp_path, "--pass", 2, "--out", tmp_path / name)
    written = json.loads((tmp_path / "pass.json").read_text())
    assert all(written[name] == second[name] for name in ("new", "cleared", "places", "date"))
    rows = list(csv.DictReader((tmp_path / "pass.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["id"], row["state"], row["place_name"]) for row in rows] == [
        (f"f{n}", "new", "'=dock") for n in (1, 2)
    ]


def test_a_place_that_was_left_half_way_is_not_checked(taught):
    for frames, state in ((4, "not_judged"), (10, "checked")):
        with Watcher(taught, mode="inspect") as watcher:
            feed(watcher, walk(1, frames=frames))
            assert watcher.end_pass()[0]["places"][0]["state"] == state


def test_teaching_then_switching_to_inspect_is_the_same_as_two_runs(taught):
    def second_lap(watcher):
        events = feed(watcher, walk(1, "ball", frames=5), start_s=100)
        return [
            (each["topic"], each["frame"]["time"], each.get("verdict"), each.get("box"))
            for each in events
            if "seq" in each
        ]

    with Watcher(mode="learn") as one_run, Watcher(taught, mode="inspect") as second_run:
        feed(one_run, walk(0))
        assert of(one_run.set_mode("inspect"), "pass", mode="learn")
        one_run.process(0 * shot(), 99.5)
        second_run.process(0 * shot(), 99.5)
        assert second_lap(one_run) == (expected := second_lap(second_run))
    assert "finding" in {topic for topic, *_ in expected}


def test_passes_begin_and_end_by_command_after_a_silence_and_after_a_crash(tmp_path, daemons):
    (tmp_path / "gap.toml").write_text("pass_gap_s = 3")
    daemon, control = daemons("--config", tmp_path / "gap.toml").start(), Client(memory=tmp_path / "memory")
    with FrameSender(daemon.frames) as sender:
        daemon.show(sender, shot(), lambda: daemon.status()["verdict"] == "unchanged")
        assert control.call("pass_start", name="Night round") == {"pass": 2, "name": "Night round"}
        daemon.show(sender, shot("ball"), lambda: of(daemon.events(), "finding", state="new"))
        (ended,) = until(lambda: of(daemon.events(), "pass", name="Night round"))
        assert (ended["new"], daemon.status()["pass"]) == (["f1"], None)
        daemon.show(sender, shot("ball"), lambda: daemon.status()["pass"] == 3 and time.sleep(0.5) is None)
    assert json.loads(cli("control", "--control", daemon.control, "pass", "end").stdout)["pass"] >= 3
    number = control.call("pass_start")["pass"]
    daemon.kill()
    daemon.start()
    assert of(control.call("replay", since=0), "pass", interrupted=True)[0]["pass"] == number
    assert [each["ended"] for each in control.call("passes")] == [True] * number


@pytest.mark.quick
def test_with_poses_and_a_calibration_a_finding_has_its_position(tmp_path):
    for name, lap, things, mode in (("teach", 0, (), "learn"), ("lap1", 1, ("ball",), "auto")):
        write_lap(tmp_path, name, lap, *things)
        files = ["--poses", tmp_path / f"{name}.tum", "--calibration", tmp_path / "camera.yaml"]
        run = ["run", "--source", tmp_path / f"{name}.mp4", "--memory", tmp_path / "memory", "--events", "-"]
        events = json_lines(cli(*run, "--mode", mode, *files).stdout)
    last = of(events, "finding", id="f1")[-1]
    assert np.linalg.norm(np.subtract(last["position"], (*SPOTS["ball"], 0.17))) < 0.15
    assert 0 < last["position_sigma_m"] < 0.5
    (tmp_path / "camera.yaml").write_text((tmp_path / "camera.yaml").read_text().replace("height: 240", "height: 180"))
    assert "320x180" in refusal(*run, *files)
