"""One connection to an MQTT broker, and the true cause when there can be none."""

import logging
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from novelty_streams.errors import StreamError

KEEPALIVE_S = 15
_CONNECT_WITHIN_S, _POLL_S, _FIRST_WAIT_S = 5.0, 0.1, 0.5
_MOST_IN_FLIGHT = 20  # paho's own limit
_LARGEST_PACKET_BYTES, _HEADER_BYTES = 2**28, 10
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Broker:
    url: str  # mqtt://HOST[:PORT] or mqtts://HOST[:PORT]
    device: str
    prefix: str = "edge-novelty"
    username: str | None = None
    password: str | None = None
    ca_file: Path | None = None


class LinkError(Exception):
    """Its text is what `status` shows."""


class _UnansweredError(LinkError):
    """Perhaps the broker does not speak this version."""


class Connection:
    """Has no thread of its own, and never reconnects: after a LinkError, make another."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.window, self._largest_bytes = _MOST_IN_FLIGHT, _LARGEST_PACKET_BYTES
        self._accepted: ReasonCode | None = None
        self._hung_up: str | None = None
        self._answers: dict[int | None, ReasonCode] = {}
        self.inbox: deque[MQTTMessage] = deque()  # what subscriptions have brought

    def _on_connect(self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, limits: Any) -> None:
        self._accepted = reason
        self.window = min(self.window, getattr(limits, "ReceiveMaximum", self.window))
        self._largest_bytes = getattr(limits, "MaximumPacketSize", self._largest_bytes)

    def _on_end(self, _client: Client, _data: Any, flags: Any, reason: ReasonCode, _properties: Any) -> None:
        explained = flags.is_disconnect_packet_from_server or reason == "Keep alive timeout"
        self._hung_up = str(reason) if explained and reason.is_failure else "the link closed"

    def _on_publish(self, _client: Client, _data: Any, message_id: int, reason: ReasonCode, _properties: Any) -> None:
        self._answers[message_id] = reason

    def _on_subscribe(self, _client: Client, _data: Any, message_id: int, reasons: Any, _properties: Any) -> None:
        self._answers[message_id] = reasons[0]

    def open(self, host: str, port: int) -> None:
        client = self._client
        client.connect(host, port, KEEPALIVE_S)
        client.on_connect, client.on_disconnect, client.on_publish = self._on_connect, self._on_end, self._on_publish
        client.on_subscribe, client.on_message = (
            self._on_subscribe,
            lambda _client, _data, heard: self.inbox.append(heard),
        )
        deadline = time.monotonic() + _CONNECT_WITHIN_S
        with suppress(LinkError):
            while self._accepted is None and time.monotonic() < deadline:
                self.poll()
        if self._accepted is None or self._accepted.is_failure:
            self.close()
            if self._accepted is None:
                raise _UnansweredError("no answer: the port is open, but no MQTT broker answers there")
            kind = _UnansweredError if self._accepted == "Unsupported protocol version" else LinkError
            raise kind(f"refused: {self._accepted}")

    def poll(self) -> None:
        """Serves the link for a moment."""
        if self._client.loop(_POLL_S) or self._hung_up:
            raise LinkError(f"disconnected: {self._hung_up or 'the link closed'}")

    def fits(self, topic: str, payload: str) -> bool:
        """Within the limit that the broker announced, if it did."""
        return len(topic.encode()) + len(payload.encode()) + _HEADER_BYTES <= self._largest_bytes

    def send_once(self, topic: str, payload: str) -> None:
        self._answers.pop(self._client.publish(topic, payload).mid, None)

    def send(self, packets: Sequence[tuple[str, str]], retain: bool = False) -> list[ReasonCode]:
        """Sends up to `window` topics and payloads at QoS 1, and returns the broker's answer to each."""
        self._answers.clear()
        return self._await([self._client.publish(*packet, qos=1, retain=retain).mid for packet in packets])

    def subscribe(self, topics: str) -> ReasonCode:
        """At QoS 0: the session ends with the link, so nothing is gained by more, and a broker queues little of it."""
        self._answers.clear()
        return self._await([self._client.subscribe(topics)[1]])[0]

    def _await(self, sent: Sequence[int | None]) -> list[ReasonCode]:
        deadline = time.monotonic() + 4 * KEEPALIVE_S
        while not all(each in self._answers for each in sent):
            self.poll()
            if time.monotonic() > deadline:
                raise LinkError("disconnected: the broker does not acknowledge messages")
        return [self._answers[each] for each in sent]

    def close(self) -> None:
        self._client.disconnect()
        # paho closes its own sockets only when it is freed, and these refer back to it.
        self._client.on_connect = self._client.on_disconnect = self._client.on_publish = None
        self._client.on_subscribe = self._client.on_message = None


class Dialler:
    """Checks the settings at once, and makes connections: by MQTT 5, or 3.1.1 where the broker has no other."""

    def __init__(self, broker: Broker, client_id: str, will: tuple[str, str] | None) -> None:
        self._client_id, self._will = client_id, will
        try:
            url = urlsplit(broker.url)
            if url.scheme not in ("mqtt", "mqtts") or not url.hostname:
                raise ValueError
            self._address = url.hostname, url.port or {"mqtt": 1883, "mqtts": 8883}[url.scheme]
        except ValueError:
            raise StreamError("mqtt.url must look like mqtt://HOST:PORT or mqtts://HOST:PORT.") from None
        try:
            self._tls = ssl.create_default_context(cafile=broker.ca_file) if url.scheme == "mqtts" else None
        except OSError:
            raise StreamError(f"{broker.ca_file} is not a certificate file. Check mqtt.ca_file.") from None
        if self._tls:  # Python 3.13's strict checks refuse many home-made authorities
            self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._username = broker.username or unquote(url.username or "")
        self._password = broker.password or unquote(url.password or "")

    def keep_connected(
        self,
        serve: Callable[[Connection], None],
        on_problem: Callable[[str], None],
        stop: threading.Event,
        longest_wait_s: float,
    ) -> None:
        """Serves one link after another, until `stop` is set and the last has ended."""
        wait_s = _FIRST_WAIT_S
        while True:
            try:
                with closing(self.connect()) as link:
                    wait_s = _FIRST_WAIT_S
                    serve(link)
            except LinkError as error:
                on_problem(str(error))
            except Exception as error:  # such as a log that cannot be read; this thread must not end unnoticed
                on_problem(f"failed: {error!r}")
            if stop.wait(wait_s):
                return
            wait_s = min(2 * wait_s, longest_wait_s)

    def connect(self) -> Connection:
        try:
            return self._newest_version()
        except _UnansweredError:
            if not self._tls and self._speaks_tls():
                raise LinkError("wrong scheme: the port wants TLS. Write mqtts:// in mqtt.url") from None
            raise
        except ssl.SSLCertVerificationError as error:
            cause = error.verify_message.rstrip(".")
            raise LinkError(f"bad certificate: {cause}. Check mqtt.ca_file, the host's name and the clock") from None
        except (OSError, UnicodeError) as error:  # the second is for a name that DNS cannot hold
            cause = getattr(error, "strerror", None) or str(error)
            if self._tls and isinstance(error, ssl.SSLError | ConnectionResetError):
                raise LinkError(f"TLS failed: {cause}. If the port has no TLS, write mqtt:// in mqtt.url") from None
            raise LinkError(f"unreachable: {cause}") from None

    def _newest_version(self) -> Connection:
        with suppress(_UnansweredError):
            return self._open(MQTTProtocolVersion.MQTTv5)
        # A broker that was only starting up must not be taken for an old one, which cannot report a refusal.
        self._open(MQTTProtocolVersion.MQTTv311).close()
        with suppress(_UnansweredError):
            return self._open(MQTTProtocolVersion.MQTTv5)
        _log.info("The MQTT broker does not speak MQTT 5, so it cannot say when it denies a topic.")
        return self._open(MQTTProtocolVersion.MQTTv311)

    def _open(self, version: MQTTProtocolVersion) -> Connection:
        client = Client(CallbackAPIVersion.VERSION2, self._client_id, protocol=version)
        if self._tls:
            client.tls_set_context(self._tls)
        if self._username:
            client.username_pw_set(self._username, self._password)
        if self._will:
            client.will_set(*self._will, qos=1, retain=True)
        connection = Connection(client)
        connection.open(*self._address)
        return connection

    def _speaks_tls(self) -> bool:
        try:
            return bool(ssl.get_server_certificate(self._address, timeout=_CONNECT_WITHIN_S))
        except OSError:
            return False
