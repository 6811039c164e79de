"""Full memories, full disks, forgetting and restoring, through the public interface alone."""

import json
import re
import resource
import shutil
import subprocess
import sys
from datetime import datetime, timedelta

import pytest

from edge_novelty import Watcher
from novelty_streams import FrameSender, StreamError
from support import COMMAND, cli, json_lines, of, program, shot, write_photos, write_video

SMALLEST_QUOTA_BYTES, HEADROOM_BYTES, TIME_S = 12 * 10**6, 10 * 2**20, 1_600_000_000


def size_bytes(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def summary(folder):
    return json.loads(cli("memory", "show", "--memory", folder).stdout)


def forget(folder, *arguments, check=True):
    return cli("control", "--memory", folder, "forget", *arguments, check=check)


def visit_stop(watcher, stop):
    """Each stop is a place of its own, by its waypoint and pose."""
    meta = {"waypoint": stop, "pose": [100 * stop, 0]}
    return of(watcher.process(shot(index=12 + stop % 24), TIME_S + 10 * stop, meta, f"{stop}.jpg"), "visit")[-1]


@pytest.fixture(scope="module")
def _large(tmp_path_factory):
    folder, stops = tmp_path_factory.mktemp("large") / "memory", 0
    with Watcher(folder, mode="learn") as watcher:
        while (folder / "memory.db").stat().st_size <= SMALLEST_QUOTA_BYTES - HEADROOM_BYTES:
            assert visit_stop(watcher, stops)["verdict"] == "new_place"
            stops += 1
    return folder, stops


@pytest.fixture
def large(_large, tmp_path):
    """A memory taught past what the smallest quota has room for, and how many stops it knows."""
    return shutil.copytree(_large[0], tmp_path / "memory"), _large[1]


def test_a_lower_quota_deletes_no_taught_place(large):
    folder, stops = large
    with Watcher(folder, mode="inspect", quota_bytes=SMALLEST_QUOTA_BYTES) as watcher:
        assert [visit_stop(watcher, stop)["verdict"] for stop in (stops - 1, 0, 1)] == ["unchanged"] * 3
    assert summary(folder)["views"] == stops


def test_a_memory_keeps_its_quota_until_given_another_and_stops_learning_there(large, caplog):
    folder, stops = large
    quota_bytes = size_bytes(folder) + HEADROOM_BYTES + 500_000
    Watcher(folder, quota_bytes=quota_bytes).close()
    with Watcher(folder, mode="learn") as watcher:
        for stop in range(stops, stops + 8):  # twice what there is room for
            visit_stop(watcher, stop)
    assert size_bytes(folder) <= quota_bytes
    assert any("quota" in record.getMessage() for record in caplog.records if record.levelname == "WARNING")
    assert stops < (views := summary(folder)["views"]) < stops + 8
    Watcher(folder, quota_bytes=10 * quota_bytes).close()
    with Watcher(folder, mode="learn") as watcher:
        assert visit_stop(watcher, 2 * stops)["verdict"] == "new_place"
    assert summary(folder)["views"] == views + 1


def test_teaching_a_full_memory_fails_and_a_daemon_says_that_it_is_full(large, tmp_path, daemons):
    folder, stops = large
    (config := tmp_path / "small.toml").write_text(f"quota_bytes = {SMALLEST_QUOTA_BYTES}")
    photos = write_photos(tmp_path / "photos", [shot(index=3)])
    done = cli("run", "--source", photos, "--memory", folder, "--mode", "learn", "--config", config, check=False)
    assert done.returncode != 0
    assert "quota" in done.stderr
    daemon = daemons().start()
    with FrameSender(daemon.frames) as sender:
        daemon.show(sender, shot(index=3), lambda: "quota" in (daemon.status()["degraded"] or ""))
    assert daemon.status()["views"] == stops


def test_teaching_onto_a_disk_that_fills_fails_and_counts_what_was_stored(taught, tmp_path):
    """`taught` only ensures that nothing is left to download or compile under the limit."""
    folder, events = tmp_path / "new", tmp_path / "events.jsonl"
    photos = write_photos(tmp_path / "photos", [shot(index=index) for index in range(12, 36, 2)])
    arguments = ["run", "--source", photos, "--memory", folder, "--mode", "learn", "--events", events]
    limited = [program("prlimit"), f"--fsize={800_000}", *COMMAND, *map(str, arguments)]
    done = subprocess.run(limited, capture_output=True, text=True, timeout=300)
    stored, visits = summary(folder)["views"], of(json_lines(events.read_text()), "visit")
    assert 0 < stored < len(visits)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    assert int(re.search(r"(\d+) new place", done.stdout)[1]) == stored == len(of(visits, "visit", verdict="new_place"))
    assert of(visits, "visit", verdict="unjudged", reason="not_stored")


@pytest.fixture(scope="module")
def _filmed(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("filmed")
    for index, date in ((3, "2024-03-14T12:00:00Z"), (15, "2024-06-01T12:00:00Z"), (30, None)):
        video = write_video(scratch / f"{index}.avi", [shot(index=index)] * 2)
        if date:
            plain, video = video, video.with_suffix(".mov")
            dating = ["-c", "copy", "-metadata", f"creation_time={date}"]
            subprocess.run([program("ffmpeg"), "-v", "error", "-i", plain, *dating, video], check=True)
        cli("run", "--source", video, "--memory", scratch / "memory", "--mode", "learn")
    cli("control", "--memory", scratch / "memory", "ignore", "p1", "--area", 0.2, 0.35, 0.7, 0.9)
    return scratch / "memory"


@pytest.fixture
def filmed(_filmed, tmp_path):
    """Three passes over three places: videos of March and June 2024, and an undated one. A ball's spot is ignored."""
    return shutil.copytree(_filmed, tmp_path / "memory")


def verdicts(folder, *things):
    """At each of the three filmed places, in a pass of its own, so that the route does not sway it."""
    events = []
    for frame in (shot(*things), shot(index=15), shot(index=30)):
        with Watcher(folder, mode="inspect") as watcher:
            events += watcher.process(frame, TIME_S, name="now.jpg")
    return [visit["verdict"] for visit in of(events, "visit")]


@pytest.mark.parametrize("which", [("--from", "2024-05-30", "--to", "2024-06-03"), ("--pass", 2)], ids=["date", "pass"])
def test_forgetting_one_video_leaves_the_other_passes_and_their_ignored_areas(filmed, which):
    forget(filmed, *which)
    assert verdicts(filmed, "ball") == ["unchanged", "new_place", "unchanged"]


def test_a_video_with_no_date_has_that_of_its_run(filmed):
    start, end = (datetime.now() + timedelta(days=days) for days in (-1, 1))
    forget(filmed, "--from", start.isoformat(), "--to", end.isoformat())
    assert verdicts(filmed) == ["unchanged", "unchanged", "new_place"]


def test_a_forget_that_matches_nothing_fails_and_erases_nothing(filmed):
    for which in (
        ("--from", 0, "--to", 1),
        ("--from", 10, "--to", 20),
        ("--from", "2023-01-01", "--to", "2023-12-31"),
        ("--pass", 9),
    ):
        done = forget(filmed, *which, check=False)
        assert done.returncode == 1, which
        assert "Traceback" not in done.stderr
    assert verdicts(filmed, "ball") == ["unchanged"] * 3


READER = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("BEGIN")
print(database.execute("PRAGMA schema_version").fetchall())
input()
print(database.execute("COMMIT"))
input()  # it stays connected, since the last to leave would tidy the files
"""


def test_a_forget_beside_a_reader_erases_the_pictures_or_fails_and_can_be_repeated(tmp_path, spawn):
    with Watcher(folder := tmp_path / "memory", mode="learn") as watcher:
        watcher.process(shot(), TIME_S, {"note": "that-afternoon"}, "0.jpg")
    picture = (before := on_disk(folder)).index(b"JFIF\0")
    traces = [b"that-afternoon", b"JFIF\0", *(before[picture + at :][:40] for at in (1000, 2000))]

    def left():
        return [trace for trace in traces if trace in on_disk(folder)]

    reader = spawn(sys.executable, "-uc", READER, folder / "memory.db", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert reader.stdout.readline()
    done = forget(folder, "p1", check=False)
    if done.returncode:
        assert re.search(r"\bread", done.stderr) and "Traceback" not in done.stderr
    else:
        assert left() == []
    reader.stdin.write(b"\n")
    reader.stdin.flush()
    assert reader.stdout.readline()
    forget(folder, "p1", check=False)
    assert left() == []


def test_a_forget_that_cannot_be_committed_changes_nothing(with_finding):
    daemon, sender, finding = with_finding
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    with pytest.raises(StreamError):
        daemon.call("forget", daemon.token, place=finding["place"])
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert [each["id"] for each in daemon.call("findings")] == [finding["id"]]
    assert daemon.status()["open_findings"] == 1
    daemon.show(sender, shot(), lambda: of(daemon.events(), "finding", state="gone", id=finding["id"]))
    assert not of(daemon.events(), "decision")


@pytest.mark.parametrize("pattern", ["memory.db", "*"], ids=["the database", "every file"])
def test_a_memory_that_is_copied_back_uses_no_id_and_seq_twice(taught, tmp_path, pattern):
    def run(thing):
        with Watcher(taught, mode="inspect") as watcher:
            events = watcher.process(shot(thing, lap=1), TIME_S, name="now.jpg")
        return [(each["memory_id"], each["seq"]) for each in events if "seq" in each]

    used = run("bin")
    aside = shutil.copytree(taught, tmp_path / "aside")
    for thing in ("ball", "box", "extinguisher"):
        used += run(thing)
        for path in aside.glob(pattern):
            shutil.copy2(path, taught)  # in place, and with its old time
    assert len(set(used)) == len(used) >= 4


def test_an_operators_mode_holds_across_a_restart_until_the_settings_name_another(tmp_path, daemons):
    (config := tmp_path / "settings.toml").write_text('mode = "learn"')
    daemon = daemons("--config", config).start()
    cli("control", "--control", daemon.control, "mode", "inspect")
    assert daemon.stop() == 0
    assert daemon.start().status()["mode"] == "inspect"
    assert daemon.stop() == 0
    config.write_text('mode = "auto"')
    assert daemon.start().status()["mode"] == "auto"
