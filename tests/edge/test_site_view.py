"""`view --site`, and who may decide: under the ACL that the manual gives."""

import json
import re
from contextlib import closing

import pytest

from console_support import NAME, button, expect
from edge_novelty import NoveltyError
from edge_novelty.fleet.overview import Overview
from edge_novelty.settings import load_settings
from fleet_support import SiteBroker, report
from novelty_streams import StreamError
from novelty_streams.mqtt_board import Board
from support import ROOT, until

SITE = "edge-novelty/sites/depot"
HEALTH = {
    "time": 1.8e9,
    "source": {"state": "ok"},
    "mode": "auto",
    "paused": False,
    "unjudged_s": 0,
    "open_findings": 1,
}
HEALTH |= dict.fromkeys(("degraded", "camera_fault", "reason", "place")) | {"camera_pose": [0, 0, 1, 0.7, 0, 0, -0.7]}


@pytest.fixture
def broker(tmp_path, spawn):
    """The test itself has no user name, and may do anything."""
    acl = re.search(r"```\n(pattern .*?)```", (ROOT / "docs/fleet.md").read_text(), re.S)[1]
    return SiteBroker(tmp_path, spawn, acl=f"topic readwrite #\n{acl}").start()


def test_the_site_shows_each_robot_and_each_thing_once_and_takes_decisions(broker, view, phone):
    topics = {
        "a/front/findings/a1": report("a1", place_name=NAME),
        "b/%3Ci%3E%2F%23/findings/b1": report("b1", same_as=["a1"], raised_by="a/front"),
        "a/front/findings/a2": {"uid": "a2"},
        "a/front/route": {"paths": [[[0, 0], [5, 0]]]},
        "a/front/health": HEALTH,
        "b/%3Ci%3E%2F%23/health": HEALTH | {"camera_fault": "obstructed"},
        "c/front/health": HEALTH,
        "d/front/health": HEALTH | {"camera_pose": [0] * 7},
    }
    topics |= {f"{owner}/availability": {"online": True} for owner in ("a/front", "b/%3Ci%3E%2F%23", "d/front")}
    for topic, record in topics.items():
        broker.publish(f"{SITE}/{topic}", json.dumps(record))
    for root in ("edge-novelty", SITE):
        broker.publish(f"{root}/a/front/home-assistant/availability", "online")
    phone.goto(view("--site", broker.settings("office")))
    expect(phone.locator("#headline")).to_contain_text("1 finding needs attention")
    expect(phone.locator(".card")).to_contain_text([re.compile(f"{re.escape(NAME)}.*b/<i>/# as f1", re.S)])
    expect(phone.locator("#robots li")).to_contain_text(["Watching", "lens is covered", "Not in touch"])
    expect(phone.locator("#robots .notice")).to_contain_text("d/front/health")
    expect(phone.locator("#map .pin")).to_have_count(1)
    assert phone.evaluate("document.documentElement.scrollWidth <= innerWidth")

    button(phone, "Normal").click()
    expect(phone.locator(".card .foot")).to_have_text("Normal by office/console")
    assert json.loads(broker.retained()[f"{SITE}/office/console/decisions/a1"])["state"] == "accepted"
    broker.stop()
    expect(phone.locator("#headline")).to_contain_text("There is no link to the broker")
    button(phone, "Take back").click()
    expect(phone.locator(".outcome.failed")).to_contain_text("The broker did not take")


def test_whoever_may_not_decide_is_told_so_and_binds_nobody(broker):
    robot = Board(load_settings(broker.settings("robot-7")).mqtt.broker(), "depot", "front", lambda *_: None)
    broker.publish(stale := f"{SITE}/robot-7/front/findings/a0", json.dumps(report("a0")))
    robot.post("findings/a1", json.dumps(report("a1", state="accepted")))
    robot.post("decisions/a1", json.dumps({"uid": "a1", "state": "accepted", "date": 1}))
    robot.start()
    with closing(robot):
        until(lambda: robot.state == f"denied: {SITE}/robot-7/front/decisions: Not authorized")
    assert stale not in broker.retained()
    guest = Overview(load_settings(broker.settings("guest")).mqtt)
    with closing(guest.board):
        until(lambda: guest.board.state == "connected")
        with pytest.raises(StreamError, match="guest/console/decisions: Not authorized"):
            guest.decide("accept", "a1")
        assert [each["state"] for each in guest.findings()] == ["open"]


def test_a_site_needs_a_broker_and_the_view_a_site():
    with pytest.raises(NoveltyError, match=r"Set mqtt\.url"):
        load_settings(mqtt={"site": "depot"})
    with pytest.raises(NoveltyError, match="name no site"):
        Overview(load_settings(mqtt={"url": "mqtt://127.0.0.1:1"}).mqtt)
