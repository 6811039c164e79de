import json
import sqlite3
import stat
from collections import Counter
from contextlib import closing

import pytest

from edge_novelty import NoveltyError, Watcher
from edge_novelty.client import Client
from edge_novelty.store import quota
from support import cli, feed, of, refusal, shot, walk, write_photos

DATE = 1_700_000_000


def on_disk(folder):
    return b"".join(path.read_bytes() for path in sorted(folder.glob("memory.db*")))


def query(folder, statement):
    with closing(sqlite3.connect(folder / "memory.db", isolation_level=None)) as database:
        return database.execute(statement).fetchall()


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
    query(taught, "UPDATE keyframe_data SET jpeg = x'00' WHERE id = 2")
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
        feed(watcher, walk(1, "ball", frames=5), start_s=DATE, meta={"note": "that-afternoon"})
        feed(
            watcher, [shot(index=index) for index in range(20, 23)], start_s=DATE + 10, meta={"note": "that-afternoon"}
        )
    with Watcher(taught, mode="inspect") as watcher:
        feed(watcher, [shot(lap=1, index=21)], start_s=DATE + 4000)
        last_seq = watcher.close()[-1]["seq"]
    pictures = query(
        taught,
        "SELECT jpeg FROM keyframe_data JOIN keyframes USING (id) WHERE pass = 2 UNION SELECT jpeg FROM sightings",
    )
    traces = [
        b"that-afternoon",
        *(blob[-200:-160] for (blob,) in pictures),
        query(taught, "SELECT state FROM filters")[0][0][-1000:-960],
    ]
    assert sum(trace in on_disk(taught) for trace in traces) >= len(traces) - 1 >= 5
    cli("control", "--memory", taught, "forget", "--from", DATE - 1000, "--to", DATE + 1000)
    assert [trace for trace in traces if trace in on_disk(taught)] == []
    log = Client(memory=taught).call("replay", since=0)
    assert "that-afternoon" not in json.dumps(log)
    assert [seq for each in log for seq in range(each.get("first", each["seq"]), each["seq"] + 1)] == list(
        range(1, last_seq + 1 + len(of(log, "decision")))
    )
    assert of(log, "decision", action="forgotten", id="f1")
    with Watcher(taught) as watcher:
        assert of(feed(watcher, walk(2, frames=3)), "visit", verdict="unchanged")


def test_a_place_can_be_forgotten(taught):
    client = Client(memory=taught)
    assert client.call("forget", place="p1")["views"] >= 1
    assert "p1" not in [each["place"] for each in client.call("places")]
    assert "no place p1" in refusal("control", "--memory", taught, "forget", "p1")


def test_at_the_quota_passing_places_go_and_taught_views_and_open_findings_stay(taught):
    with Watcher(taught, quota_bytes=14 * 10**6) as watcher:
        feed(watcher, walk(1, "ball", frames=5))
        for place in range(40):
            watcher.process(shot(index=12 + place % 24), 10 + place, {"waypoint": place, "pose": [100 * place, 0]})
            assert len(on_disk(taught)) <= 14 * 10**6
        assert "quota" in watcher.quota.problem
    assert query(taught, "SELECT count(*) FROM keyframes WHERE taught") == [(10,)]
    assert query(taught, "SELECT count(*) < 40 FROM keyframes WHERE NOT taught") == [(1,)]
    assert all(Client(memory=taught).call("pictures", finding="f1").values())


def test_a_new_finding_is_kept_however_many_were_accepted_and_only_the_stalest_open_one_expires(taught, monkeypatch):
    monkeypatch.setattr(quota, "MOST_OPEN_FINDINGS", 1)
    with Watcher(taught, mode="inspect") as watcher:
        feed(watcher, walk(1, "ball", frames=5))
        watcher.accept("f1")
    copies = "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 1000)"
    record = "json_set(record, '$.id', 'old' || i, '$.anchors', json('{}'))"
    query(taught, f"{copies} INSERT INTO findings SELECT 'old' || i, i, state, 2, {record} FROM findings, n")
    expired = []
    for thing in ("box", "bin"):
        with Watcher(taught, mode="inspect") as watcher:
            events = feed(watcher, [*walk(1, "ball", "box", *[thing] * (thing == "bin"), frames=4), shot(index=25)])
        with Watcher(taught, mode="inspect") as watcher:
            expired.append([each["id"] for each in of(events + feed(watcher, [shot(index=25)]), "decision")])
    listed = Client(memory=taught).call("findings", all=True)
    assert [len(each) for each in expired] == [0, 1]
    assert Counter(each["state"] for each in listed) == {"accepted": 1001, "open": 1}


def test_a_damaged_first_view_is_passed_over_when_the_engine_changes(taught):
    query(taught, "UPDATE keyframe_data SET jpeg = x'00' WHERE id = 1")
    for engine in ("paper", "deep"):
        with Watcher(taught, engine=engine, mode="inspect") as watcher:
            assert of(feed(watcher, [shot(index=index, seed=1) for index in (3, 4, 5)]), "visit", verdict="unchanged")
