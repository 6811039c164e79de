import json
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest

from edge_novelty import NoveltyError, Watcher
from edge_novelty.client import Client
from edge_novelty.memory.findings import Anchor, Finding
from edge_novelty.memory.pruning import MOST_STANDING_FINDINGS
from support import ROOT, cli, feed, of, refusal, shot, walk, write_photos


def on_disk(folder):
    return b"".join(path.read_bytes() for path in sorted(folder.glob("memory.db*")))


def query(folder, statement):
    with closing(sqlite3.connect(folder / "memory.db", isolation_level=None)) as database:
        return database.execute(statement).fetchall()


@pytest.mark.quick
def test_a_memory_of_format_one_opens_whole(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/memory-format-1", tmp_path / "memory")
    client = Client(memory=folder)
    with Watcher(folder, mode="inspect") as watcher:
        stored = client.call("replay", since=0)
        events = feed(watcher, [shot("ball", lap=1, index=index) for index in (2, 3)])
    assert [each["seq"] for each in stored + [each for each in events if "seq" in each]][: len(stored) + 1] == list(
        range(1, len(stored) + 2)
    )
    assert of(stored, "finding", id="f1", state="new")
    assert {(each["id"], each["state"]) for each in of(events, "finding")} == {("f1", "update")}
    assert all(client.call("pictures", finding="f1").values())


def test_under_new_weights_an_accepted_thing_does_not_excuse_another_in_its_spot(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/memory-format-1", tmp_path / "memory")
    Client(memory=folder).call("accept", finding="f1")
    verdicts = []
    for name in ("ball", "extinguisher"):
        with Watcher(folder, mode="inspect") as watcher:
            events = feed(watcher, [shot(name, lap=1, index=index) for index in (2, 3)])
        verdicts.append(of(events, "visit")[-1]["verdict"])
    assert verdicts == ["unchanged", "changed"]


@pytest.mark.parametrize("harm", ["newer", "garbage", "cut"])
def test_a_newer_or_damaged_memory_is_refused_untouched(taught, tmp_path, harm):
    path = taught / "memory.db"
    if harm == "newer":
        query(taught, "PRAGMA user_version = 99")
    else:
        path.write_bytes(b"not a database" * 999 if harm == "garbage" else path.read_bytes()[:30_000])
    before = path.read_bytes()
    message = refusal("run", "--source", write_photos(tmp_path / "photos", [shot()]), "--memory", taught)
    assert ("format 99" if harm == "newer" else "damaged") in message
    assert path.read_bytes() == before


def test_check_finds_a_damaged_picture_and_a_run_passes_over_it(taught):
    assert "is whole" in cli("memory", "check", "--memory", taught).stdout
    query(taught, "UPDATE view_data SET jpeg = x'00' WHERE id = 2")
    query(taught, "UPDATE filters SET state = x''")
    assert "damaged" in refusal("memory", "check", "--memory", taught)
    with Watcher(taught) as watcher:
        assert any(watcher.attention.filter.model.size.values())
        assert of(feed(watcher, walk(1, "ball", frames=5)), "finding")


def test_a_memory_is_its_owners_alone_and_takes_one_writer(tmp_path):
    with Watcher(folder := tmp_path / "memory") as watcher:
        with pytest.raises(NoveltyError, match=str(folder)):
            Watcher(folder)
        assert watcher.process(shot(), 0)[0]["seq"] == 1
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (folder, *folder.iterdir())} == {0}


def test_a_backup_made_while_running_is_a_memory_of_its_own(taught, tmp_path):
    with Watcher(taught) as watcher:
        feed(watcher, walk(1, "ball", frames=5))
        cli("memory", "backup", "--memory", taught, tmp_path / "copy")
    assert "already holds" in refusal("memory", "copy", "--memory", taught, tmp_path / "copy")
    with Watcher(tmp_path / "copy") as second:
        findings = of(feed(second, walk(2, "ball", frames=5)), "finding")
    assert {(each["id"], each["state"]) for each in findings} == {("f1", "update")}
    assert findings[0]["memory_id"] != json.loads(cli("memory", "show", "--memory", taught).stdout)["memory_id"]


def test_a_forgotten_afternoon_is_gone_from_the_disk(taught):
    with Watcher(taught) as watcher:
        feed(watcher, walk(1, "ball", frames=5), start_s=5000, meta={"note": "that-afternoon"})
        feed(watcher, [shot(index=index) for index in range(20, 23)], start_s=5010, meta={"note": "that-afternoon"})
    with Watcher(taught, mode="inspect") as watcher:
        last_seq = feed(watcher, [shot(lap=1, index=21)], start_s=9000)[-1]["seq"]
    pictures = query(
        taught, "SELECT jpeg FROM view_data JOIN views USING (id) WHERE time > 4000 UNION SELECT jpeg FROM snapshots"
    )
    traces = [
        b"that-afternoon",
        *(blob[-200:-160] for (blob,) in pictures),
        query(taught, "SELECT state FROM filters")[0][0][-1000:-960],
    ]
    assert sum(trace in on_disk(taught) for trace in traces) >= len(traces) - 1 >= 5
    cli("control", "--memory", taught, "forget", "--from", 4000, "--to", 6000)
    assert [trace for trace in traces if trace in on_disk(taught)] == []
    log = Client(memory=taught).call("replay", since=0)
    assert "that-afternoon" not in json.dumps(log)
    assert [seq for each in log for seq in range(each.get("first", each["seq"]), each["seq"] + 1)] == list(
        range(1, last_seq + 2)
    )
    assert of(log, "decision", action="forgotten", id="f1")
    with Watcher(taught) as watcher:
        assert of(feed(watcher, walk(2, frames=3)), "visit", verdict="unchanged")


def test_a_place_can_be_forgotten(taught):
    client = Client(memory=taught)
    assert client.call("forget", place="p2")["views"] == 1
    assert "p2" not in [each["place"] for each in client.call("places")]
    assert "no place p2" in refusal("control", "--memory", taught, "forget", "p2")


def test_at_the_quota_passing_places_go_and_taught_views_and_open_findings_stay(taught):
    with Watcher(taught, quota_bytes=20 * 10**6) as watcher:
        feed(watcher, walk(1, "ball", frames=5))
        for place in range(90):
            watcher.process(shot(index=12 + place % 24), 10 + place, {"waypoint": place, "pose": [100 * place, 0]})
            assert len(on_disk(taught)) <= 20 * 10**6
        assert "quota" in watcher.memory.degraded
    assert query(taught, "SELECT count(*) FROM views WHERE taught") == [(10,)]
    assert query(taught, "SELECT count(*) < 90 FROM views WHERE NOT taught") == [(1,)]
    assert all(Client(memory=taught).call("pictures", finding="f1").values())


def test_standing_findings_are_capped_and_subscribers_are_told(taught):
    with Watcher(taught) as watcher:
        anchors = {10: Anchor((0, 0, 0.1, 0.1), 0.1)}
        watcher.memory.findings += [
            Finding("appeared", 10, 0, 0, f"old{n}", "open", anchors=anchors) for n in range(MOST_STANDING_FINDINGS + 3)
        ]
        events = watcher.process(shot(index=25), 0)
        assert len(watcher.memory.findings) == MOST_STANDING_FINDINGS
    assert [each["id"] for each in of(events, "decision", action="expired")] == ["old0", "old1", "old2"]
