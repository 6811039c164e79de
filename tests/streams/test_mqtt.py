import json
import subprocess

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from novelty_streams import FrameSender
from support import free_port, of, program, shot, until


@pytest.fixture
def broker(tmp_path, spawn):
    """Starts a mosquitto that wants TLS and a password, and keeps its sessions across restarts."""
    port, key, certificate, passwords = free_port(), tmp_path / "key.pem", tmp_path / "ca.pem", tmp_path / "passwords"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(
        [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject], check=True, capture_output=True
    )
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
            json.loads(message.payload) for message in heard if message.topic in (f"{root}/visit", f"{root}/finding")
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
