"""What a growing fleet costs one robot and the site's page: `python benchmarks/fleet_size.py`.

Each simulated robot has its own connection to mosquitto, its own aisle, and 20 findings with all their rays.
The robot that is measured has findings in the first aisle.
"""

import json
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import Mosquitto, print_table
from starlette.requests import Request

from edge_novelty.fleet.member import Member
from edge_novelty.fleet.overview import Overview
from edge_novelty.fleet.reports import items_of
from edge_novelty.map.findings import Finding, Ray
from edge_novelty.review.site_pages import SitePages
from edge_novelty.settings import MqttSettings
from edge_novelty.store import findings
from edge_novelty.store.memory import Memory
from edge_novelty.tracking.tracker import Changes
from novelty_models.arrays import unit_rows
from novelty_streams.mqtt_board import Board
from novelty_streams.mqtt_connection import Dialler

SIZES, FINDINGS, APART_M, ROUNDS = (10, 30, 100), 20, 3, 10
HEALTH = {"time": 0, "source": {"state": "ok"}, "mode": "auto", "paused": False, "unjudged_s": 0, "open_findings": 20}
HEALTH |= dict.fromkeys(("degraded", "camera_fault", "reason", "place", "camera_pose"))


def thing(aisle, number):
    position = np.array([APART_M * number, APART_M * aisle, 0.5])
    origins = position + [[step, -1.5, 0.4] for step in np.linspace(-2, 2, 24)]
    rays = [Ray(at.round(3).tolist(), unit_rows(position - at).round(4).tolist(), 0.1, 0.1, False) for at in origins]
    looks = unit_rows(np.random.default_rng([aisle, number]).normal(size=288))
    where = {"position": tuple(position.tolist()), "rays": tuple(rays)}
    return Finding(f"f{number + 1}", "appeared", "open", 1, confidence=1, appearance=looks, last_seen=0, **where)


class Publisher:
    def __init__(self, mqtt, memory, aisle):
        self._root, self._memory, self._aisle = f"{mqtt.prefix}/sites/{mqtt.site}/robot-{aisle}/front", memory, aisle
        self.link = Dialler(mqtt.broker(), self._root, None).connect()
        for number in range(FINDINGS):
            self.report(number, 0)
        route = {"paths": [[[APART_M * at, APART_M * aisle - 1.5] for at in range(FINDINGS)]]}
        self._send({"health": json.dumps(HEALTH), "route": json.dumps(route), "availability": '{"online": true}'})

    def _send(self, items):
        self.link.send([(f"{self._root}/{path}", payload) for path, payload in items.items()], retain=True)

    def report(self, number, last_seen):
        finding = replace(thing(self._aisle, number), last_seen=last_seen)
        self._send(items_of(self._memory, finding, f"{self._aisle:016x}{number:016x}"))


class Visitor:
    """Stands for the page's access rules, which cost nothing."""

    def trusts(self, _):
        return True


@contextmanager
def timed(row, count=1, wall=False):
    """Adds milliseconds of CPU to the row, for each of `count`, and before them those of the clock if asked."""
    began = np.array([time.perf_counter(), time.process_time()])
    yield
    spent = 1000 * ([time.perf_counter(), time.process_time()] - began) / count
    row += [f"{each:.{int(each < 100)}f}" for each in spent[not wall :]]


def measure_robot(row, mqtt, memory, publishers):
    board = Board(mqtt.broker(), mqtt.site, "front", lambda *heard: member.hear(*heard))
    member = Member(memory, board.owner, board.post)
    with closing(board):
        with timed(row, wall=True):
            board.start()
            board.caught_up.wait()
            member.exchange(at_once=True)
        assert all(each.same_as for each in memory.site.findings.values())
        spent_s = 0.0
        for turn in range(1, ROUNDS + 1):  # as if every robot had a finding in view
            began_s, publishing_s = time.process_time(), time.thread_time()
            for each in publishers:
                each.report(turn, turn)
            began_s += time.thread_time() - publishing_s
            while sum(each.last_seen == turn for each in member.ledger.reports.values()) < len(publishers):
                time.sleep(0.1)
                member.exchange()
            spent_s += time.process_time() - began_s
        row.append(f"{1000 * spent_s / ROUNDS:.1f}")
        seen = [thing(len(publishers) // 2, number) for number in range(FINDINGS)]
        with timed(row, FINDINGS):
            known = [member.consult(Changes({each.id: each}, opened={each.id: "c1"})) for each in seen]
        assert all(it.raised_by for each in known for it in each.findings.values())


def measure_page(row, mqtt):
    overview, request = Overview(mqtt), Request({"type": "http", "query_string": b""})
    with closing(overview.board):
        overview.board.caught_up.wait()
        SitePages(overview, Visitor(), None).state(request)  # which compiles the templates
        with timed(row):
            SitePages(overview, Visitor(), None).state(request)


def measure(size):
    with ExitStack() as stack:
        scratch, row = Path(stack.enter_context(tempfile.TemporaryDirectory())), [size]
        mqtt = MqttSettings(url=stack.enter_context(closing(Mosquitto(scratch))).url, site="site", device="measured")
        memory = stack.enter_context(closing(Memory(scratch / "memory")))
        for number in range(FINDINGS):
            findings.save(memory.database, thing(0, number), 1)
        memory.reload()
        publishers = [Publisher(mqtt, memory, aisle) for aisle in range(size)]
        measure_robot(row, mqtt, memory, publishers)
        measure_page(row, mqtt)
        for each in publishers:
            each.link.close()
    return row


if __name__ == "__main__":
    print("Milliseconds of CPU, but for the first")
    columns = ["Robots", "Catching up, by the clock", "Catching up", "A report from each", "A new finding", "The page"]
    print_table(columns, map(measure, SIZES))
