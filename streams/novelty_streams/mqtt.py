"""Reports to an MQTT broker from the event log, so that what the broker missed is delivered when it is back."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from novelty_streams.errors import StreamError
from novelty_streams.messages import Message, json_line

_WINDOW = 50
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Broker:
    url: str  # mqtt://HOST[:PORT] or mqtts://HOST[:PORT]
    device: str
    prefix: str = "edge-novelty"
    username: str | None = None
    password: str | None = None
    ca_file: Path | None = None


class MqttReporter:
    """`cursor` is a file that holds the last `seq` that the broker acknowledged."""

    def __init__(
        self, broker: Broker, camera: str, replay: Callable[[int], list[Message]], cursor: Path, last_seq: int
    ) -> None:
        self._replay, self._cursor = replay, cursor
        self._root = "/".join([broker.prefix, quote(broker.device, safe=""), quote(camera, safe="")])
        self._wake, self._closing = threading.Event(), threading.Event()
        self.state = "connecting"
        try:
            self._delivered = min(int(cursor.read_text()), last_seq)
        except FileNotFoundError:
            self._advance(last_seq)
        except ValueError:  # emptied by a power cut: repeats are better than losses
            self._delivered = 0
        self._client = self._connect(broker)
        self._thread = threading.Thread(target=self._deliver, name="mqtt", daemon=True)
        self._thread.start()

    def _connect(self, broker: Broker) -> Client:
        client = Client(CallbackAPIVersion.VERSION2, client_id=self._root)
        try:
            url = urlsplit(broker.url)
            if url.scheme not in ("mqtt", "mqtts") or not url.hostname:
                raise ValueError
            port = url.port or {"mqtt": 1883, "mqtts": 8883}[url.scheme]
        except ValueError:
            raise StreamError("mqtt.url must look like mqtt://HOST:PORT or mqtts://HOST:PORT.") from None
        if url.scheme == "mqtts":
            try:
                client.tls_set(str(broker.ca_file) if broker.ca_file else None)
            except OSError:
                raise StreamError(f"{broker.ca_file} is not a certificate file. Check mqtt.ca_file.") from None
        if broker.username or url.username:
            client.username_pw_set(
                broker.username or unquote(url.username or ""), broker.password or unquote(url.password or "")
            )
        client.will_set(f"{self._root}/availability", "offline", qos=1, retain=True)
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: self._set_state("unreachable")
        client.reconnect_delay_set(1, 8)
        client.connect_async(url.hostname, port, keepalive=15)
        client.loop_start()
        return client

    def _set_state(self, state: str) -> None:
        if state != self.state:
            _log.log(logging.INFO if state == "connected" else logging.WARNING, "MQTT broker: %s", state)
        self.state = state

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        self._set_state(f"refused: {reason}" if reason.is_failure else "connected")
        if not reason.is_failure:
            client.publish(f"{self._root}/availability", "online", qos=1, retain=True)
            self._wake.set()

    def publish(self, content: Message) -> None:
        if content.get("seq"):
            self._wake.set()
        elif content["topic"] != "patch" and self._client.is_connected():
            self._client.publish(f"{self._root}/{content['topic']}", json_line(content), qos=int("seq" in content))

    def _advance(self, seq: int) -> None:
        self._delivered = seq
        with suppress(OSError):  # a full disk costs repeats after a restart
            self._cursor.touch(0o600)
            self._cursor.write_text(str(seq))

    def _deliver(self) -> None:
        while True:
            self._wake.wait(1)
            self._wake.clear()
            closing = self._closing.is_set()
            while self._client.is_connected() and (page := self._replay(self._delivered)[:_WINDOW]):
                sent = [self._client.publish(f"{self._root}/{each['topic']}", json_line(each), qos=1) for each in page]
                # The client sends these again by itself after a reconnection.
                while not all(each._published for each in sent):
                    if self._closing.is_set() and not self._client.is_connected():
                        return
                    self._wake.wait(0.02)
                    self._wake.clear()
                self._advance(page[-1]["seq"])
            if closing:
                return

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        self._thread.join(1)
        if self._client.is_connected():
            with suppress(RuntimeError):
                self._client.publish(f"{self._root}/availability", "offline", qos=1, retain=True).wait_for_publish(0.5)
        self._client.disconnect()
