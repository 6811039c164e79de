"""Daemons that share a site, through a real mosquitto."""

import shutil

import pytest

from edge_novelty import Watcher
from fleet_support import SiteBroker, calibration, posed
from novelty_streams import FrameSender
from support import Daemon, of, until


@pytest.fixture
def fleet(tmp_path, spawn):
    """A broker, and three daemons on copies of one memory."""
    camera, broker, robots = calibration(tmp_path), SiteBroker(tmp_path, spawn).start(), []
    with Watcher(tmp_path / "taught", mode="learn", calibration=camera) as watcher:
        for frame in posed(0, range(8)):
            watcher.process(*frame)
    try:
        for name in "abc":
            shutil.copytree(tmp_path / "taught", tmp_path / name / "memory")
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
