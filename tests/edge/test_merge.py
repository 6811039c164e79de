"""`memory merge`."""

import json
import random
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from edge_novelty import NoveltyError, Watcher
from edge_novelty.client import Client
from edge_novelty.merging.merge import merge
from edge_novelty.settings import Settings
from fleet_support import calibration, posed
from support import ROOT, cli, of, refusal, shot

TAUGHT = {"west": range(5), "east": range(3, 8)}


def drive(memory, mode, lap, indices, *things, poses=True):
    with Watcher(memory, mode=mode, calibration=calibration(memory.parent)) as watcher:
        frames = posed(lap, indices, *things)
        events = [
            it for image, time_s, meta in frames for it in watcher.process(image, time_s, meta if poses else None)
        ]
        return events + watcher.end_pass()


def merged(out, *inputs):
    merge(inputs, out, Settings())
    return out


def content(memory):
    """Every row, but for what makes it this one copy."""
    with closing(sqlite3.connect(memory / "memory.db")) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        rows = {table: sorted(database.execute(f"SELECT * FROM {table}"), key=repr) for table in tables}
    return rows | {"facts": [each for each in rows["facts"] if each[0] not in ("memory_id", "stamp", "inode")]}


def files(*memories):
    return {path: path.read_bytes() for memory in memories for path in memory.iterdir()}


def findings(memory):
    return Client(memory=memory).call("findings", all=True)


@pytest.fixture(scope="module")
def _halves(tmp_path_factory):
    folder = tmp_path_factory.mktemp("halves")
    for lap, (name, indices) in enumerate(TAUGHT.items()):
        drive(folder / name, "learn", lap, indices)
        assert of(drive(folder / name, "inspect", lap + 2, indices, "ball" if lap else "bin", "box"), "finding")
    return folder


@pytest.fixture
def halves(_halves, tmp_path):
    """Each learned its part of a route by itself, and then found the box, and one other thing."""
    return [shutil.copytree(_halves / name, tmp_path / name) for name in TAUGHT]


def test_two_halves_judge_the_whole_route_and_raise_nothing_again(halves, tmp_path):
    before, out = files(*halves), tmp_path / "site"
    result = json.loads(cli("memory", "merge", *halves, "--out", out).stdout)
    assert files(*halves) == before
    assert result["renumbered"][str(halves[1])]["passes"] == {"1": 3, "2": 4}
    assert result["places"] < sum(len(Client(memory=each).call("places")) for each in halves)
    assert result["open_findings"] == 3 < sum(len(findings(each)) for each in halves)
    events = drive(out, "inspect", 4, range(8), "ball", "bin", "box")
    assert {each["verdict"] for each in of(events, "visit")} <= {"changed", "unchanged"}
    assert {each["state"] for each in events[-1]["places"]} == {"checked"}
    assert (events[-1]["new"], events[-1]["still_there"]) == ([], ["f1", "f2", "f3"])
    assert all(Client(memory=out).call("pictures", finding="f2").values())
    assert len(Client(memory=out).call("report", **{"pass": 4})["findings"]) == 2


def test_without_poses_a_stretch_that_both_learned_is_linked_and_its_thing_is_one(tmp_path):
    for lap, (name, things) in enumerate({"a": ("bin", "box"), "b": ("ball", "box")}.items()):
        drive(tmp_path / name, "learn", lap, range(3, 5), poses=False)
        drive(tmp_path / name, "inspect", lap + 2, range(3, 5), *things, poses=False)
    result = merge([tmp_path / "a", tmp_path / "b"], tmp_path / "site", Settings())
    assert (result["places"], result["open_findings"]) == (1, 3)
    assert sorted(each["passes"] for each in findings(tmp_path / "site")) == [[2], [2, 4], [4]]


def test_the_latest_decision_and_name_hold_and_every_note_is_kept(halves, tmp_path):
    west, east = halves
    copy = shutil.copytree(west, tmp_path / "copy")
    shared = merge(halves, tmp_path / "plain", Settings())["renumbered"][str(east)]["findings"]
    ((easts, box),) = [
        (each["id"], it) for each in findings(east) if (it := shared.get(each["id"], each["id"])) != "f3"
    ]
    other = "f2" if box == "f1" else "f1"
    Client(memory=west).call("accept", finding=other)
    Client(memory=copy).call("false_alarm", finding=other)
    Client(memory=east).call("accept", finding=easts)
    for memory, name in ((copy, "Dock"), (west, "Dock 3")):
        Client(memory=memory).call("name", place="p1", name=name)
        Client(memory=memory).call("note", finding=box, text=f"At {name}")
    client = Client(memory=merged(tmp_path / "site", west, copy, east))
    listed = {each["id"]: each for each in findings(client.memory)}
    assert {name: each["state"] for name, each in listed.items()} == {
        box: "accepted",
        other: "false_alarm",
        "f3": "open",
    }
    assert (listed[box]["notes"], client.call("places")[0]["name"]) == (["At Dock", "At Dock 3"], "Dock 3")
    assert not of(drive(client.memory, "inspect", 4, range(2, 7), "box"), "finding", id=box)
    assert client.call("undo", finding=other)["state"] == "open"
    assert {each["id"]: each["state"] for each in findings(merged(tmp_path / "again", copy, client.memory))}[
        other
    ] == "open"


def uids(memory):
    rows = content(memory)
    return {row[1] for table in ("findings", "passes") for row in rows[table]} | {row[8] for row in rows["keyframes"]}


def operate(memory, chance):
    """Does something at random, and returns the uids that this erased."""
    client, before = Client(memory=memory), uids(memory)
    finding, place, text = f"f{chance.randint(1, 2)}", f"p{chance.randint(1, 2)}", str(chance.random())
    command, arguments = chance.choice(
        [
            *((command, {"finding": finding}) for command in ("accept", "false_alarm", "ignore", "undo", "undo")),
            ("note", {"finding": finding, "text": text}),
            ("name", {"place": place, "name": text}),
            ("ignore_area", {"place": place, "area": [0, 0, 0.1, 0.1]}),
            ("forget", chance.choice([{"place": place}, {"pass": 1}, {"pass": 2}])),
        ]
    )
    with suppress(NoveltyError):  # there is nothing to undo, or it has been forgotten
        client.call(command, **arguments)
    return before - uids(memory)


@pytest.mark.parametrize("seed", range(5))
def test_merging_is_order_free_and_idempotent_and_brings_back_nothing_forgotten(halves, tmp_path, seed):
    chance = random.Random(seed)
    inputs = [*halves, shutil.copytree(chance.choice(halves), tmp_path / "copy")]
    inputs.append(merged(tmp_path / "earlier", *chance.sample(inputs, 2)))
    forgotten = set().union(*(operate(chance.choice(inputs), chance) for _ in range(10)))
    before, site = files(*inputs), merged(tmp_path / "site", *inputs)
    expected = content(site)
    assert content(merged(tmp_path / "shuffled", *chance.sample(inputs, 4))) == expected
    assert content(merged(tmp_path / "twice", chance.choice(inputs), site)) == expected
    assert files(*inputs) == before
    assert not forgotten & uids(site)
    kept = {row[8] for each in inputs for row in content(each)["keyframes"]} - dict(expected["forgotten"]).keys()
    assert kept == {row[8] for row in expected["keyframes"]}


def test_a_forgotten_place_takes_a_copys_later_views_and_findings_of_it_along(tmp_path):
    with Watcher(one := tmp_path / "one", mode="learn") as watcher:
        watcher.process(shot(), 0, {"waypoint": "changing room"}, "1.jpg")
        watcher.process(shot(index=13), 20, {"waypoint": "gate"}, "2.jpg")
    with Watcher(other := shutil.copytree(one, tmp_path / "other")) as watcher:
        assert of(watcher.process(shot("box"), 40, {"waypoint": "changing room"}, "3.jpg"), "finding")
    Client(memory=one).call("forget", place="changing room")
    site = merged(tmp_path / "site", one, other)
    assert ([each["name"] for each in Client(memory=site).call("places")], findings(site)) == (["gate"], [])
    assert b"changing room" not in (site / "memory.db").read_bytes()


@pytest.mark.quick
def test_memories_of_earlier_formats_are_merged_and_stay_in_their_formats(tmp_path):
    inputs = [shutil.copytree(ROOT / f"tests/data/memory-format-{each}", tmp_path / each) for each in "123"]
    before, site = files(*inputs), merged(tmp_path / "site", *inputs)
    assert files(*inputs) == before
    assert [each["name"] for each in Client(memory=site).call("places") if each["name"]] == ["Dock 3", "gate"]
    assert {each["state"] for each in findings(site)} >= {"gone", "accepted"}
    assert ["Ours"] in [each["notes"] for each in findings(site)]


def test_a_merge_that_cannot_be_done_says_why_and_leaves_nothing(halves, tmp_path):
    (west, east), out = halves, tmp_path / "out/site"
    assert "two memories" in refusal("memory", "merge", west, "--out", out)
    with pytest.raises(NoveltyError, match="already holds a memory"):
        merged(west, west, east)
    with pytest.raises(NoveltyError, match="holds no memory"):
        merged(out, west, tmp_path)
    with closing(sqlite3.connect(east / "memory.db", isolation_level=None)) as database:
        database.execute("UPDATE findings SET record = '{}'")
    with pytest.raises(NoveltyError, match="damaged"):
        merged(out, west, east)
    assert not list(out.parent.iterdir())
