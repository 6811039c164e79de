import json
import signal
import socket
import subprocess
import threading
from contextlib import suppress

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from novelty_streams import FrameSender, messages
from novelty_streams.mqtt import Broker, MqttReporter
from support import free_port, of, program, shot, until


@pytest.fixture
def tls(tmp_path):
    """A key, and its self-signed certificate."""
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(
        [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject], check=True, capture_output=True
    )
    return key, certificate


@pytest.fixture
def broker(tmp_path, spawn, tls):
    """Starts a mosquitto that wants TLS and a password, and keeps its sessions across restarts."""
    port, (key, certificate), passwords = free_port(), tls, tmp_path / "passwords"
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", passwords, "robot", "hunter2"], check=True)
    (tmp_path / "mosquitto.conf").write_text(
        f"user root\nlistener {port} 127.0.0.1\ncertfile {certificate}\nkeyfile {key}\npassword_file {passwords}\n"
        f"persistence true\npersistence_location {tmp_path}/\n"
    )
    (tmp_path / "settings.toml").write_text(
        f'[mqtt]\nurl = "mqtts://127.0.0.1:{port}"\ndevice = "r2"\n'
        'username = "robot"\npassword = "hunter2"\nca_file = "ca.pem"\n'
    )
    heard, client = [], Client(CallbackAPIVersion.VERSION2, "fleet", clean_session=False)
    client.tls_set(str(certificate))
    client.username_pw_set("robot", "hunter2")
    client.on_connect = lambda *_: client.subscribe("edge-novelty/#", qos=1)
    client.on_message = lambda _client, _data, message: heard.append(message)
    client.reconnect_delay_set(1, 1)
    client.connect_async("127.0.0.1", port)
    client.loop_start()

    def start():
        process = spawn(program("mosquitto"), "-c", tmp_path / "mosquitto.conf", stderr=subprocess.DEVNULL)
        until(client.is_connected)
        return process

    yield start, heard
    client.loop_stop()


def test_a_broker_gets_what_it_missed_and_learns_when_the_daemon_dies(tmp_path, broker, daemons):
    start_broker, heard = broker
    root = "edge-novelty/r2/front%2F%23"

    def availability():
        return [message.payload for message in heard if message.topic == f"{root}/availability"][-1:]

    def stored():
        return [
            json.loads(message.payload)
            for message in heard
            if message.topic in (f"{root}/visit", f"{root}/finding", f"{root}/pass")
        ]

    server = start_broker()
    daemon = daemons("--config", tmp_path / "settings.toml", "--camera", "front/#").start()
    with FrameSender(daemon.frames) as sender:
        daemon.show(sender, shot(), lambda: of(stored(), "visit", verdict="unchanged"))
        assert availability() == [b"online"]
        server.terminate()
        server.wait()
        daemon.show(sender, shot("ball"), lambda: of(daemon.events(), "finding"))
    assert daemon.stop() == 0
    last_seq = daemon.start().status()["last_seq"]
    start_broker()
    until(lambda: {message["seq"] for message in stored()} == set(range(1, last_seq + 1)))
    assert {message.qos for message in heard if message.topic == f"{root}/finding"} == {1}
    assert any(message.retain for message in heard if message.topic == f"{root}/availability")
    daemon.kill()
    until(lambda: availability() == [b"offline"])
    assert "hunter2" not in daemon.log.read_text()


class Mosquitto:
    """An open broker, and all that a listener hears from it. `extra` is more of its configuration."""

    def __init__(self, folder, spawn, extra):
        self.port, self._heard, subscribed = free_port(), [], threading.Event()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        (folder / "open.conf").write_text(f"user root\nallow_anonymous true\nlistener {self.port} 127.0.0.1\n{extra}\n")
        with (log := folder / "mosquitto.log").open("w") as out:
            self.process = spawn(program("mosquitto"), "-c", folder / "open.conf", stderr=out)
        until(lambda: "running" in log.read_text())
        self.listener = Client(CallbackAPIVersion.VERSION2)
        self.listener.on_subscribe = lambda *_: subscribed.set()
        self.listener.on_message = lambda _client, _data, heard: self._heard.append(heard)
        self.listener.connect("127.0.0.1", self.port)
        self.listener.subscribe("#", qos=1)
        self.listener.loop_start()
        assert subscribed.wait(20)
        self.log = log

    def heard(self):
        return [json.loads(each.payload) for each in self._heard if not each.topic.endswith("availability")]

    def seqs(self, memory_id="m"):
        return sorted({each["seq"] for each in self.heard() if each.get("seq") and each["memory_id"] == memory_id})


class Robot:
    """A log, and the reporter of its present run."""

    def __init__(self, cursor, memory_id):
        self.cursor, self.memory_id, self.log, self.reporter = cursor, memory_id, [], None

    def run(self, url, **options):
        self.stop()
        broker = Broker(url, "r2", **options)
        self.reporter = MqttReporter(broker, "front", lambda since: self.log[since:], self.cursor, len(self.log))
        return self

    def add(self, *topics, **fields):
        for topic in topics:
            self.log.append(messages.message(topic, 0.0, "front", self.memory_id, seq=len(self.log) + 1, **fields))
            if self.reporter:
                self.reporter.publish(self.log[-1])

    def says(self, start):
        return until(lambda: (state := self.reporter.state).startswith(start) and state)

    def stop(self):
        if self.reporter:
            self.reporter.close()
        self.reporter = None


@pytest.fixture
def mosquitto(tmp_path, spawn):
    started = []
    yield lambda extra="": started.append(Mosquitto(tmp_path, spawn, extra)) or started[-1]
    for each in started:
        each.listener.disconnect()


@pytest.fixture
def robots(tmp_path):
    made = []
    yield lambda memory_id="m": made.append(Robot(tmp_path / f"cursor{len(made)}", memory_id)) or made[-1]
    for robot in made:
        robot.stop()


@pytest.fixture
def before_version_5():
    """Puts a front before a broker that turns MQTT 5 away with `answer`, as a 3.1.1 broker does."""
    server = socket.create_server(("127.0.0.1", 0))

    def pump(source, sink):
        with source, suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def serve(port, answer):
        with suppress(OSError):
            while client := server.accept()[0]:
                if b"MQTT\x05" in (hello := client.recv(65536)):
                    client.sendall(answer)
                    client.close()
                    continue
                real = socket.create_connection(("127.0.0.1", port))
                real.sendall(hello)
                for ends in ((client, real), (real, client)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    def start(port, answer=b"\x20\x02\x00\x01"):
        threading.Thread(target=serve, args=(port, answer), daemon=True).start()
        return f"mqtt://127.0.0.1:{server.getsockname()[1]}"

    with server:
        yield start


def test_a_denied_topic_waits_across_a_restart_and_holds_up_no_other(tmp_path, mosquitto, robots, caplog):
    (acl := tmp_path / "acl").write_text("topic readwrite #\ntopic deny edge-novelty/r2/front/finding\n")
    server = mosquitto(f"acl_file {acl}")
    robot = robots().run(server.url)
    robot.add("visit", "finding", "visit", "finding", "visit")
    assert robot.says("denied") == "denied: edge-novelty/r2/front/finding: Not authorized"
    until(lambda: server.seqs() == [1, 3, 5])
    robot.run(server.url).add("finding", "visit")
    assert "lacks some messages" in caplog.text
    until(lambda: server.seqs() == [1, 3, 5, 7])
    robot.says("denied")
    acl.write_text("topic readwrite #\n")
    server.process.send_signal(signal.SIGHUP)
    until(lambda: len(server.seqs()) == 7)
    assert [each["seq"] for each in server.heard()] == [1, 3, 5, 7, 2, 4, 6]
    robot.says("connected")


def test_clones_do_not_evict_each_other(mosquitto, robots):
    server = mosquitto()
    one, other = robots("one").run(server.url), robots("other").run(server.url)
    for robot in (one, other, one):
        robot.says("connected")
        robot.add("visit")
    until(lambda: (server.seqs("one"), server.seqs("other")) == ([1, 2], [1]))
    assert "already connected" not in server.log.read_text()


def test_a_message_over_the_packet_size_is_cut_down_and_stalls_nothing(mosquitto, robots):
    server = mosquitto("max_packet_size 1000")
    robot = robots().run(server.url)
    for size in range(780, 880):  # on both sides of the limit
        robot.add("finding", mask="x" * size)
    robot.add("visit", frame="x" * 2000)
    robot.add("visit")
    until(lambda: server.seqs() == list(range(1, 103)))
    first, *_, last, stand_in, _ = server.heard()
    assert (len(first["mask"]), last["mask"], last["omitted"]) == (780, None, ["mask"])
    assert (stand_in["topic"], stand_in["first"], stand_in["last"]) == ("gap", 101, 101)
    robot.says("too large: seq 101")
    assert "oversize" not in server.log.read_text()


@pytest.mark.parametrize(("limit", "old"), [("max_packet_size", True), ("message_size_limit", False)])
def test_a_limit_that_the_broker_does_not_announce_stalls_nothing(mosquitto, robots, before_version_5, limit, old):
    server = mosquitto(f"{limit} 1000")
    robot = robots().run(before_version_5(server.port) if old else server.url)
    for size in (10, 2000, 10):
        robot.add("finding", mask="x" * size)
    until(lambda: server.seqs() == [1, 2, 3])
    assert {each["seq"] for each in server.heard() if not each["mask"]} == {2}
    robot.says("too large: seq 2")


@pytest.mark.parametrize("answer", [b"\x20\x02\x00\x01", b""], ids=["refuses", "hangs up"])
def test_a_broker_without_mqtt_5_gets_everything(mosquitto, robots, before_version_5, answer):
    server = mosquitto()
    robot = robots().run(before_version_5(server.port, answer))
    robot.add(*["visit"] * 50)
    robot.reporter.publish(messages.message("status", 0.0, "front", "m"))
    until(lambda: len(server.seqs()) == 50 and of(server.heard(), "status"))
    assert robot.reporter.state == "connected"


def test_status_gives_the_cause_when_there_is_no_link(tmp_path, mosquitto, robots, tls):
    (key, certificate), port = tls, free_port()
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", tmp_path / "passwords", "robot", "right"], check=True)
    server = mosquitto(
        f"password_file {tmp_path}/passwords\nlistener {port} 127.0.0.1\ncertfile {certificate}\nkeyfile {key}"
    )
    for url, options, cause in (
        (f"mqtt://127.0.0.1:{free_port()}", {}, "unreachable: Connection refused"),
        (server.url, {"username": "robot", "password": "wrong"}, "refused: Not authorized"),
        (f"mqtts://127.0.0.1:{port}", {}, "bad certificate: self"),
        (f"mqtt://127.0.0.1:{port}", {}, "wrong scheme: the port wants TLS"),
        (f"mqtts://127.0.0.1:{server.port}", {}, "TLS failed"),
    ):
        robot = robots().run(url, **options)
        until(lambda robot=robot: robot.reporter.state != "connecting")
        assert robot.reporter.state.startswith(cause)


def test_a_restored_memory_is_delivered_though_its_seq_passed_the_cursor_while_the_broker_was_away(mosquitto, robots):
    server = mosquitto()
    robot = robots().run(server.url)
    robot.add(*["visit"] * 5)
    until(lambda: len(server.seqs()) == 5)
    robot.stop()
    robot.memory_id, robot.log = "restored", [each | {"memory_id": "restored"} for each in robot.log[:2]]
    robot.run(f"mqtt://127.0.0.1:{free_port()}").add(*["finding"] * 4)
    robot.run(server.url)
    until(lambda: {3, 4, 5, 6} <= set(server.seqs("restored")))


@pytest.mark.parametrize(
    ("cursor", "owed"), [(None, [4]), ("2", [1, 2, 3, 4]), ("9", [1, 2, 3, 4]), ("", [1, 2, 3, 4])]
)
def test_a_cursor_that_names_no_memory_costs_repeats_but_no_loss(mosquitto, robots, cursor, owed):
    server, robot = mosquitto(), robots()
    robot.add("visit", "visit", "visit")
    if cursor is not None:
        robot.cursor.write_text(cursor)
    robot.run(server.url).add("finding")
    until(lambda: 4 in server.seqs())
    robot.run(server.url).add("finding")
    until(lambda: 5 in server.seqs())
    assert [each["seq"] for each in server.heard()] == [*owed, 5]


def test_messages_that_could_not_be_stored_wait_for_the_broker_and_an_overflow_is_told(mosquitto, robots):
    server = mosquitto()
    server.process.send_signal(signal.SIGSTOP)
    robot = robots().run(server.url)
    for number in range(510):
        robot.reporter.publish(messages.message("finding", 0.0, "front", "m", seq=None, id=number))
    server.process.send_signal(signal.SIGCONT)
    until(lambda: len(server.heard()) == 500)
    assert [each["id"] for each in server.heard()] == list(range(500))
    robot.says("lost")
