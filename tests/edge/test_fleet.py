"""Daemons that share a site, through a real mosquitto."""

import json
import shutil

import pytest

from edge_novelty import Watcher
from edge_novelty.fleet.member import Member
from fleet_support import SiteBroker, calibration, posed, report
from novelty_streams import FrameSender
from support import Daemon, of, until


@pytest.fixture(scope="module")
def route(tmp_path_factory):
    """A memory that was taught with poses, and its camera's calibration."""
    folder = tmp_path_factory.mktemp("route")
    with Watcher(folder / "memory", mode="learn", calibration=calibration(folder)) as watcher:
        for frame in posed(0, range(8)):
            watcher.process(*frame)
    return folder / "memory", folder / "camera.yaml"


@pytest.fixture
def fleet(route, tmp_path, spawn):
    """A broker, and three daemons on copies of one memory."""
    (taught, camera), broker, robots = route, SiteBroker(tmp_path, spawn).start(), []
    try:
        for name in "abc":
            shutil.copytree(taught, tmp_path / name / "memory")
            options = "--config", broker.settings(name), "--calibration", camera, "--camera", "front"
            robots.append(Daemon(tmp_path / name, *options, "--mode", "inspect"))
        yield broker, *(each.start() for each in robots)
    finally:
        for each in robots:
            each.kill()


def drive(robot, lap, indices, *things):
    """Returns the pass's events."""
    since = robot.status()["last_seq"]
    with FrameSender(robot.frames) as sender:
        for looks, frame in enumerate(posed(lap, indices, *things), robot.status()["looks"] + 1):
            sender.send(*frame)
            until(lambda looks=looks: robot.status()["looks"] >= looks)
    robot.call("pass_end", robot.token)
    return robot.call("replay", since=since)


def states(robot):
    return sorted(each["state"] for each in robot.call("findings", all=True))


def test_three_robots_raise_each_thing_once_and_follow_one_decision_across_an_outage(fleet):
    broker, a, b, c = fleet

    def shared(device):
        return [each for each in broker.retained() if f"/{device}/front/findings/" in each]

    (box,) = of(drive(a, 1, range(3, 8), "box"), "finding", state="new")
    until(lambda: shared("a"))
    events = drive(b, 2, range(2, 7), "box")
    assert {(each["state"], each["raised_by"]) for each in of(events, "finding")} == {("update", "a/front")}
    assert (events[-1]["new"], events[-1]["still_there"]) == ([], ["f1"])

    broker.stop()
    until(lambda: c.status()["fleet"] != "connected")
    assert len(of(drive(c, 3, range(4), "bin", "box"), "finding", state="new")) == 1
    a.call("accept", a.token, finding=box["id"])
    assert b.stop() == 0
    broker.start()
    b.start()
    until(lambda: states(b) == ["accepted"] and shared("c"))
    assert of(b.call("replay", since=0), "decision", action="accepted", by="a/front")

    events = drive(b, 4, range(7), "bin", "box")
    assert {(each["state"], each["raised_by"]) for each in of(events, "finding")} == {("update", "c/front")}
    assert not of(drive(c, 5, range(5, 8), "box"), "finding")
    b.call("undo", b.token, finding="f1")
    until(lambda: states(a) == ["open"])

    assert len(of(drive(b, 6, range(5), "box"), "finding", state="gone")) == 1
    until(lambda: of(c.call("replay", since=0), "decision", action="cleared", by="b/front"))
    logs = [each for robot in (a, b, c) for each in robot.call("replay", since=0)]
    assert [len(of(logs, "finding", state=state)) for state in ("new", "gone")] == [2, 1]
    assert {robot.status()["fleet"] for robot in (a, b, c)} == {"connected"}

    a.call("forget", a.token, **{"pass": 2})
    until(lambda: not shared("a"))


def test_a_thing_that_was_taken_for_another_is_raised_once_that_is_placed_elsewhere(route, tmp_path):
    (taught, camera), posted = route, {}

    def meet(name, *heard):
        watcher = Watcher(shutil.copytree(taught, tmp_path / name), mode="inspect", calibration=camera)
        member = Member(watcher.memory, f"{name}/front", posted.__setitem__)
        watcher.consult_fleet = member.consult
        for each in heard:
            member.hear("a/front", *each)
        events = [it for frame in posed(1, range(3, 7), "box") for it in watcher.process(*frame)]
        return watcher, member, of(events + member.exchange(at_once=True), "finding", state="new")

    def placed_elsewhere(member):
        member.hear(
            "a/front",
            path,
            json.dumps(json.loads(glimpse) | {key: report("a1", 9)[key] for key in ("position", "rays")}).encode(),
        )
        return [each for _ in range(3) for each in member.exchange()]

    watcher, _, raised = meet("a")
    watcher.close()
    ((path, glimpse),) = posted.items()
    watcher, member, again = meet("b", (path, glimpse.encode()))
    with watcher:
        assert (len(raised), again) == (1, [])
        assert [(each["state"], each["raised_by"]) for each in placed_elsewhere(member)] == [("new", None)]
        assert watcher.end_pass()[0]["new"] == ["f1"]

    ruling = json.dumps({"uid": (uid := path.partition("/")[2]), "state": "accepted", "date": 1})
    watcher, member, again = meet("c", (path, glimpse.encode()), (f"decisions/{uid}", ruling.encode()))
    with watcher:
        assert (again, [each["action"] for each in placed_elsewhere(member)]) == ([], ["expired"])
        events = [
            it for frame in posed(1, range(3, 7), "box") for it in watcher.process(frame[0], frame[1] + 9, frame[2])
        ]
        assert len(of(events, "finding", state="new")) == 1
