"""Memories that released versions wrote. A README beside one says what it holds."""

import json
import shutil
import sqlite3
import zlib
from contextlib import closing

import msgpack
import pytest

from edge_novelty import Watcher
from edge_novelty.client import Client
from support import ROOT, cli, feed, of, shot


def query(folder, statement, *values):
    with closing(sqlite3.connect(folder / "memory.db", isolation_level=None)) as database:
        return database.execute(statement, values).fetchall()


@pytest.fixture
def old(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/memory-format-1-decisions", tmp_path / "old")
    query(folder, "UPDATE facts SET value = ? WHERE name = 'inode'", str((folder / "memory.db").stat().st_ino))
    return folder


def inspect(folder, *things):
    with Watcher(folder, mode="inspect") as watcher:
        frames = [
            (shot(*things, lap=4, index=at), at / 2, {"waypoint": "bay", "pose": [at / 4, 0]}) for at in (2, 3, 4)
        ]
        return [event for frame in frames for event in watcher.process(*frame)]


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


@pytest.mark.quick
def test_a_memory_of_format_two_opens_whole_and_its_passes_can_be_reported(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/memory-format-2", tmp_path / "memory")
    tables = "keyframes", "keyframe_data", "links", "findings", "sightings", "passes", "events"
    before, client = [query(folder, f"SELECT * FROM {table}") for table in tables], Client(memory=folder)
    assert client.call("status")["format"] == 4
    assert [query(folder, f"SELECT * FROM {table}") for table in tables] == before
    assert [(each["name"], each["checked_pass"]) for each in client.call("places")] == [("dock", 3), ("gate", 2)]
    cli("report", "--memory", folder, "--pass", 2, "--out", tmp_path / "2.json")
    reported = json.loads((tmp_path / "2.json").read_text())["findings"]
    assert [(each["id"], each["state"], each["decision"], each["last_seen"]) for each in reported] == [
        (name, "new", None, 1_800_086_400) for name in ("f1", "f2")
    ]
    client.call("note", finding="f1", text="Moved to the store")
    assert client.call("undo", finding="f2")["state"] == "open"
    assert "is whole" in cli("memory", "check", "--memory", folder).stdout


@pytest.mark.quick
def test_a_memory_of_format_three_opens_whole_and_its_decisions_can_be_undone(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/memory-format-3", tmp_path / "memory")
    tables = "keyframes", "keyframe_data", "links", "findings", "sightings", "passes", "outcomes", "events"
    before, client = [query(folder, f"SELECT * FROM {table}") for table in tables], Client(memory=folder)
    assert (query(folder, "PRAGMA user_version"), client.call("status")["format"]) == ([(3,)], 4)
    assert [query(folder, f"SELECT * FROM {table}") for table in tables] == before
    history = client.call("history", finding="f2")
    assert (history["state"], history["place_name"], history["notes"]) == ("accepted", "Dock 3", ["Ours"])
    decisions = [(each["action"], each["undone"]) for each in history["decisions"]]
    assert decisions == [("note", False), ("ignored", True), ("accepted", False)]
    assert client.call("undo", finding="f2")["state"] == "open"
    assert client.call("forget", place="Dock 3")["findings"] == 2


def test_under_new_weights_an_accepted_thing_does_not_excuse_another_in_its_spot(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/memory-format-1", tmp_path / "memory")
    Client(memory=folder).call("accept", finding="f1")
    verdicts = []
    for name in ("ball", "extinguisher"):
        with Watcher(folder, mode="inspect") as watcher:
            events = feed(watcher, [shot(name, lap=1, index=index) for index in (2, 3)])
        verdicts.append(of(events, "visit")[-1]["verdict"])
    assert verdicts == ["unchanged", "changed"]


@pytest.mark.quick
def test_migration_keeps_every_view_picture_finding_id_and_event(old):
    views = query(
        old, "SELECT id, place, pass, time, taught, hint, frame, unobserved, jpeg FROM views JOIN view_data USING (id)"
    )
    events, pictures = query(old, "SELECT * FROM events"), query(old, "SELECT finding, jpeg FROM snapshots")
    client = Client(memory=old)
    status, findings = client.call("status"), {each["id"]: each for each in client.call("findings", all=True)}
    assert (status["format"], status["memory_id"], status["last_seq"]) == (4, "2726be010b864267a96799e877eea353", 33)
    columns = "id, place, pass, time, taught, hint, frame, unobserved, jpeg"
    assert query(old, f"SELECT {columns} FROM keyframes JOIN keyframe_data USING (id)") == views
    assert query(old, "SELECT seq, pass, time, body FROM events") == events
    assert sorted(query(old, "SELECT finding, jpeg FROM sightings WHERE jpeg IS NOT NULL")) == sorted(pictures)
    states = {"f1": "gone", "f2": "accepted", "f3": "open", "f4": "ignored", "f5": "ignored"}
    assert {name: each["state"] for name, each in findings.items()} == states
    assert (findings["f2"]["passes"], findings["f3"]["place"], findings["f3"]["place_name"]) == ([3, 4, 5], "p3", "bay")
    passes = client.call("passes")
    assert [each["date"] // 86_400 - 1_800_000_000 // 86_400 for each in passes] == [0, 1, 2, 3, 4]
    assert (passes[3]["cleared"], passes[3]["places"]) == (["f1"], {"checked": 2, "not_visited": 3})
    assert "is whole" in cli("memory", "check", "--memory", old).stdout


def test_decisions_made_before_migration_still_hold_and_can_be_undone(old):
    assert {(each["id"], each["state"]) for each in of(inspect(old, "box", "ball"), "finding")} == {("f3", "update")}
    Client(memory=old).call("undo", finding="f2")
    assert {each["id"] for each in of(inspect(old, "box", "ball"), "finding")} == {"f2", "f3"}
    assert Client(memory=old).call("ignore_area", place="p1", area=[0, 0, 0.1, 0.1])["id"] == "f6"


def test_a_backup_leaves_the_format_alone_and_copies_migrated_apart_agree_on_identities(old, tmp_path):
    cli("memory", "backup", "--memory", old, copy := tmp_path / "copy")
    assert query(old, "PRAGMA user_version") == query(copy, "PRAGMA user_version") == [(1,)]
    uids = []
    for folder in (old, copy):
        Client(memory=folder).call("status")
        tables = ("keyframes", "places", "findings", "decisions", "passes")
        uids.append([uid for table in tables for (uid,) in query(folder, f"SELECT uid FROM {table}")])
    assert uids[0] == uids[1]
    assert len(set(uids[0])) == 9 + 5 + 5 + 3 + 5


def test_a_migration_that_fails_leaves_format_one_as_it_was(old):
    query(old, "UPDATE findings SET record = '{}' WHERE id = 'f4'")
    assert "damaged" in cli("memory", "show", "--memory", old, check=False).stderr
    assert (query(old, "PRAGMA user_version"), query(old, "SELECT count(*) FROM views")) == ([(1,)], [(9,)])


def test_a_password_that_was_part_of_the_cameras_name_is_taken_out(old):
    camera = "rtsp-10-0-0-9-user-admin-password-hunter2-channel-1"
    query(old, "UPDATE facts SET value = ? WHERE name = 'camera'", camera)
    for seq, body in query(old, "SELECT seq, body FROM events"):
        event = msgpack.unpackb(zlib.decompress(body)) | {"camera": camera}
        query(old, "UPDATE events SET body = ? WHERE seq = ?", zlib.compress(msgpack.packb(event)), seq)
    client = Client(memory=old)
    assert "hunter2" not in str([client.call("replay", since=0), client.call("status")])
    assert b"hunter2" not in b"".join(path.read_bytes() for path in old.iterdir())
