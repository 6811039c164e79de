import json
import subprocess
import sys
from itertools import takewhile

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_novelty import Watcher
from edge_novelty.tools.evaluation.masks import MaskScores
from edge_novelty.tools.evaluation.patches import association
from novelty_streams.images import read_image
from support import cli, json_lines, of, truth, walk, write_photos

metrics = pytest.importorskip("sklearn.metrics", reason="the test extra is not installed")
stats = pytest.importorskip("scipy.stats")


@given(st.integers(0, 10**6))
def test_mask_scores_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    novel, scored = random.random((2, 20, 30)) < [[[0.3]], [[0.9]]]
    levels = (random.integers(0, 180, novel.shape) + 75 * novel).astype(np.uint8)
    scores = MaskScores()
    for half in (np.s_[:10], np.s_[10:]):
        scores.add(levels[half], levels[half] > 127, novel[half], scored[half])
    expected = {
        "ap": metrics.average_precision_score(novel[scored], levels[scored]),
        "f1": metrics.f1_score(novel[scored], levels[scored] > 127),
        "accuracy": metrics.accuracy_score(novel[scored], levels[scored] > 127),
    }
    assert {name: scores.summary()[name] / 100 for name in expected} == pytest.approx(expected, abs=6e-4)


@given(st.lists(st.integers(1, 900), min_size=4, max_size=4))
def test_association_agrees_with_scipy(counts):
    table, result = np.reshape(counts, (2, 2)), association(*counts)
    test = stats.chi2_contingency(table, correction=False)
    assert (result["chi_squared"], result["p"]) == pytest.approx((test.statistic, test.pvalue), abs=1e-4)
    assert abs(result["cramers_v"]) == pytest.approx(stats.contingency.association(table), abs=1e-4)
    shared = metrics.mutual_info_score(None, None, contingency=table)
    assert result["uncertainty_coefficient"] == pytest.approx(shared / stats.entropy(table.sum(axis=1)), abs=1e-4)


def test_an_inverted_detector_is_negative_and_a_silent_one_undefined():
    assert association(0, 10, 10, 0)["cramers_v"] == -1
    assert association(0, 10, 0, 10)["cramers_v"] is None


def test_patches_and_places_are_scored_on_a_users_own_passes(tmp_path):
    write_photos(tmp_path / "truth", [])
    for index in range(10):
        cv2.imwrite(str(tmp_path / f"truth/{index}.png"), truth("ball", lap=3, index=index) * np.uint8(255))
    inspect = ["--inspect", write_photos(tmp_path / "inspect", walk(3, "ball"))]
    laps = write_photos(tmp_path / "laps", walk(0) + walk(1) + walk(2))
    done = cli(
        "evaluate",
        "patches",
        "--learn",
        laps,
        *inspect,
        "--truth",
        tmp_path / "truth",
        "--pictures",
        tmp_path / "drawn",
    )
    assert sum(json.loads(done.stdout)["table"].values()) == 90
    assert json.loads(done.stdout)["cramers_v"] > 0.5
    assert len(list((tmp_path / "drawn").iterdir())) == 10
    assert (
        json.loads(cli("evaluate", "places", "--learn", write_photos(tmp_path / "lap", walk(0)), *inspect).stdout)[
            "recall_at_1"
        ]
        == 100
    )


def yardstick(data, *arguments):
    return json.loads(subprocess.check_output([sys.executable, data.parent / "score.py", *arguments]))


def test_real_streets_are_segmented_and_scored_as_the_yardstick_scores_them(data, tmp_path):
    suite = data / "cases/streets"
    cli("segment", "--cases", suite / "cases.jsonl", "--out", tmp_path)
    scores = json.loads(
        cli("evaluate", "masks", suite / "cases.jsonl", "--predictions", tmp_path, "--plot", tmp_path / "pr.png").stdout
    )
    assert scores == yardstick(data, "masks", suite, tmp_path)
    assert scores["ap"] > 93
    assert cv2.imread(str(tmp_path / "pr.png")).std() > 5


@pytest.mark.parametrize("name", [pytest.param("campus", marks=pytest.mark.slow), "office"])
def test_a_real_patrol_is_found_and_scored_as_the_yardstick_scores_it(data, tmp_path, name):
    patrol, events = data / "patrols" / name, tmp_path / "events.jsonl"
    (tmp_path / "one.toml").write_text("threads = 1")
    run = "run", "--memory", tmp_path, "--config", tmp_path / "one.toml"
    cli(*run, "--source", patrol / "teach", "--mode", "learn")
    cli(*run, "--source", patrol / "inspect", "--mode", "inspect", "--events", events)
    scores = json.loads(cli("evaluate", "patrol", events, patrol / "truth.json").stdout)
    assert scores == yardstick(data, "patrol", patrol, events)
    assert scores["recall"] >= 87
    assert scores["false_per_100_frames"] <= {"campus": 4, "office": 0}[name]
    assert min(scores["place_recall"], scores["place_precision"]) >= 90
    assert scores["verdict_errors"] == 0


def test_six_people_come_and_go_and_the_empty_room_is_quiet(data, tmp_path):
    (tmp_path / "slow.toml").write_text("max_looks_per_s = 2\nthreads = 1")
    video = data / "files/one-by-one-person-detection.mp4"
    events = json_lines(cli("run", "--source", video, "--events", "-", "--config", tmp_path / "slow.toml").stdout)

    def open_at(index):
        so_far = list(takewhile(lambda each: each.get("frame", {}).get("index", 0) <= index, events))
        closed = of(so_far, "finding", state="gone") + of(so_far, "decision")
        return {each["id"] for each in of(so_far, "finding")} - {each["id"] for each in closed}

    assert not any(open_at(index) for index in (25, 50, 230, 480, 730, 905, 1230))
    kinds = {each["id"]: each["kind"] for each in of(events, "finding")}
    people = [name for name, kind in kinds.items() if kind == "person"]
    assert [open_at(index) & set(people) for index in (125, 340, 600, 800, 1050, 1300)] == [{name} for name in people]
    assert len(kinds) <= 7


def test_a_memory_of_three_photos_does_not_take_another_corridor_for_its_own(data, tmp_path):
    taught, later = (sorted((data / "patrols/office" / name).iterdir()) for name in ("teach", "inspect"))

    def verdicts(photos, mode):
        with Watcher(tmp_path, mode=mode) as watcher:
            events = [
                each for at, path in enumerate(photos) for each in watcher.process(read_image(path), at, name="x")
            ]
        return {each["verdict"] for each in of(events, "visit")}

    verdicts(taught[28:31], "learn")
    assert verdicts(later[6:13], "inspect") <= {"new_place", "unjudged"}
    assert verdicts(later[28:31], "inspect") <= {"changed", "unchanged"}
