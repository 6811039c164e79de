"""Subscribers that pause, links that die and logs that are rewound, against the daemon's own sockets."""

import re
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
import zmq

from novelty_streams import subscribe, subscriber
from novelty_streams.control import ControlServer
from novelty_streams.messages import message
from novelty_streams.publisher import Publisher
from novelty_streams.sockets import Listener, Security, connect
from support import ROOT, endpoint, of, until

pytestmark = pytest.mark.quick


class Log:
    """Publishes findings and replays them, as one run of a daemon does."""

    def __init__(self, publish, control, stored, memory_id):
        self.stored, self._memory_id = list(stored), memory_id
        self._first_seq, self._began_s = len(stored) + 1, time.monotonic()
        self.publisher, self._control = Publisher(publish, Security()), ControlServer(control, Security())
        self._control.serve(lambda request: self.stored[request["since"] :][:1000])

    def add(self, *ids, **fields):
        for name in ids:
            fields |= {"seq": len(self.stored) + 1, "id": name, "state": "new", "change": "appeared", "box": None}
            self.stored.append(message("finding", 0.0, "camera", self._memory_id, **fields))
            self.publisher.publish(self.stored[-1])

    def status(self):
        fields = {"first_seq": self._first_seq, "last_seq": len(self.stored), "control": self._control.endpoint}
        uptime_s = time.monotonic() - self._began_s
        self.publisher.publish(message("status", 0.0, "camera", self._memory_id, uptime_s=uptime_s, **fields))

    def close(self):
        self.publisher.close()
        self._control.close()


@pytest.fixture
def runs():
    """Each call ends the run before it, and starts another on the same ports."""
    publish, control, running = endpoint(), endpoint(), []

    def start(stored=(), memory_id="m"):
        if running:
            running.pop().close()
        running.append(Log(publish, control, stored, memory_id))
        return running[0]

    yield start
    running.pop().close()


def ids(messages):
    return [each["id"] for each in of(messages, "finding")]


def test_the_readmes_subscriber_catches_up_after_a_pause_and_a_restart(runs, spawn):
    log, names = runs(), [f"f{number}" for number in range(3000)]
    code = re.search(r"```python\n(from novelty_streams.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    code = code.replace("tcp://127.0.0.1:5556", log.publisher.endpoint) + "        event['seq'] == 1 and input()"
    process = spawn(sys.executable, "-uc", code, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    watchdog = threading.Timer(60, process.kill)
    watchdog.start()
    until(log.publisher.someone_joined)
    log.status()
    log.add(names[0])
    printed = [process.stdout.readline()]
    for first in range(1, 700, 100):  # slowly enough to fill its queue rather than the publisher's
        log.add(*names[first : first + 100])
        time.sleep(0.05)
    log = runs(log.stored)
    log.add(*names[701:])
    time.sleep(4.5)  # with heartbeats on, the second after the link closed would abort it
    assert process.poll() is None
    print(file=process.stdin, flush=True)
    until(log.publisher.someone_joined)
    log.status()
    printed += [process.stdout.readline() for _ in names[1:]]
    watchdog.cancel()
    assert [line.partition(" ")[0] for line in printed] == names


def test_a_subscriber_that_falls_far_behind_fetches_what_was_dropped(runs):
    log, names = runs(), [f"f{number}" for number in range(4000)]
    with closing(subscribe(log.publisher.endpoint, since=0)) as messages:
        threading.Thread(target=lambda: until(log.publisher.someone_joined) and log.status()).start()
        next(messages)
        log.add(*names, mask=bytes(10_000))
        heard = []
        while len(ids(heard)) < len(names):
            log.status()
            heard += [next(messages)]
            heard += [next(messages) for _ in range(min(200, len(names) - len(ids(heard))))]
    assert ids(heard) == names


def test_no_socket_has_heartbeats_and_each_has_keepalive():
    """Any receive queue can fill, and a heartbeat then aborts libzmq or cuts off a peer that has only paused."""
    with closing(Listener(zmq.ROUTER, endpoint(), Security())) as bound, connect(zmq.SUB, endpoint()) as connected:
        assert {(each.heartbeat_ivl, each.tcp_keepalive) for each in (bound.socket, connected)} == {(0, 1)}


def test_a_silent_link_is_made_anew(runs, monkeypatch):
    monkeypatch.setattr(subscriber, "_LONGEST_SILENCE_MS", 500)
    log = runs()
    heard, messages = [], subscribe(log.publisher.endpoint)
    threading.Thread(target=lambda: heard.append(next(messages)), daemon=True).start()
    for _link in range(2):
        until(log.publisher.someone_joined, 10)
    assert until(lambda: log.status() or heard)[0]["topic"] == "status"
    messages.close()


def test_messages_that_wait_for_a_status_are_bounded_and_none_is_lost(runs, listen):
    log, names = runs(), [f"f{number}" for number in range(1500)]
    heard = listen(log.publisher.endpoint, since=0)
    until(log.publisher.someone_joined)
    for name in names:
        log.add(name)
        log.publisher.publish(message("patch", 0.0, "camera", "m"))
        time.sleep(0.0002)
    until(lambda: log.status() or len(ids(heard)) >= len(names))
    assert ids(heard) == names
    assert len(of(heard, "patch")) <= 500


@pytest.mark.parametrize("status_first", [True, False])
@pytest.mark.parametrize("kept", [0, 1, 3])
def test_a_rewound_log_loses_no_new_message_and_a_plain_restart_repeats_none(runs, listen, caplog, kept, status_first):
    log = runs()
    heard = listen(log.publisher.endpoint, since=0)
    until(log.publisher.someone_joined)
    log.add("a", "b", "c")
    log.status()
    until(lambda: of(heard, "status"))
    log = runs(log.stored[:kept])
    until(log.publisher.someone_joined)
    if status_first:
        log.status()
    log.add("d", "e", "f", "g")
    log.status()
    log.add("last")
    until(lambda: "last" in ids(heard))
    assert ids(heard) == [*"abcdefg", "last"]
    assert ("rewound" in caplog.text) == (kept < 3)


def test_what_can_no_longer_be_fetched_is_a_gap(runs):
    log = runs()
    log.add("a", "b")
    with closing(subscribe(log.publisher.endpoint, since=0, control=(control := endpoint()))) as messages:
        with closing(Log(endpoint(), control, [], "restored")) as other:
            other.add("x")
            threading.Thread(target=lambda: until(log.publisher.someone_joined) and log.status()).start()
            first = next(messages)
        assert (first["topic"], first.get("first"), first.get("last")) == ("gap", 1, 2)
