"""ZeroMQ sockets that do not hang on exit, notice dead peers, and stay private unless told otherwise."""

import ipaddress
import os
import socket as bsd
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import zmq
import zmq.auth
from zmq.auth.thread import ThreadAuthenticator

from novelty_streams.errors import StreamError

Socket: TypeAlias = "zmq.Socket[bytes]"
_SERVER, _CLIENT = "server", "client"
# The kernel drops a vanished peer in about 11 s, and answers for one that has only paused. ZeroMQ's own heartbeats
# must stay off: libzmq 4.3.5 aborts the process when one meets a full receive queue (libzmq #3937, #4364, #4767).
_KEEPALIVE = {"tcp_keepalive": 1, "tcp_keepalive_idle": 5, "tcp_keepalive_intvl": 2, "tcp_keepalive_cnt": 3}


@dataclass(frozen=True)
class Security:
    keys: Path | None = None  # a folder made by `make_keys`
    allow_unencrypted: bool = False


def make_keys(folder: Path, clients: list[str]) -> list[Path]:
    """Makes `folder/daemon`, and a folder for each new client. Returns the clients' folders."""
    daemon = folder / "daemon"
    previous = os.umask(0o077)
    try:
        (daemon / "allowed").mkdir(parents=True, exist_ok=True)
        if not (daemon / f"{_SERVER}.key").exists():
            zmq.auth.create_certificates(daemon, _SERVER)
        for name in clients:
            if name == "daemon" or not name.replace("-", "").replace("_", "").isalnum():
                raise StreamError(f"{name!r} cannot name a client. Use letters, digits, - and _.")
        # The daemon's folder is a client of itself, so that commands on the robot work with it.
        for name in ("daemon", *clients):
            (folder / name).mkdir(exist_ok=True)
            if not (folder / name / f"{_CLIENT}.key").exists():
                zmq.auth.create_certificates(folder / name, _CLIENT)
            (folder / name / f"{_SERVER}.key").write_bytes((daemon / f"{_SERVER}.key").read_bytes())
            (daemon / "allowed" / f"{name}.key").write_bytes((folder / name / f"{_CLIENT}.key").read_bytes())
    finally:
        os.umask(previous)
    return [folder / name for name in clients]


def _certificate(path: Path) -> tuple[bytes, bytes]:
    try:
        public, secret = zmq.auth.load_certificate(path)
    except (OSError, ValueError):
        raise StreamError(f"{path} is missing or is not a key. Make keys with `edge-novelty keys`.") from None
    return public, secret or b""


def zmq_endpoint(endpoint: str) -> str:
    """Accepts the schemes of `--source` too, and a bare HOST:PORT."""
    scheme, _, address = endpoint.rpartition("://")
    if scheme == "ipc":
        return endpoint
    host, _, port = address.rpartition(":")
    if (
        scheme not in ("", "tcp", "zmq", "zmq-sub")
        or not host
        or not (port == "*" or (port.isdecimal() and int(port) < 2**16))
    ):
        raise StreamError(f"{endpoint!r} is not an endpoint. Write it as tcp://HOST:PORT or ipc://PATH.")
    return f"tcp://{'127.0.0.1' if host == 'localhost' else host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _is_local(endpoint: str) -> bool:
    return endpoint.startswith("ipc://") or is_loopback(endpoint.removeprefix("tcp://").rpartition(":")[0])


def _socket(context: "zmq.Context[Socket]", kind: int, endpoint: str, options: dict[str, int]) -> Socket:
    socket = context.socket(kind)
    defaults = {"linger": 0, "ipv6": int("[" in endpoint), **_KEEPALIVE}
    for name, value in (defaults | options).items():
        setattr(socket, name, value)
    return socket


def connect(kind: int, endpoint: str, keys: Path | None = None, **options: int) -> Socket:
    endpoint = zmq_endpoint(endpoint)
    socket = _socket(zmq.Context.instance(), kind, endpoint, options)
    try:
        if keys:
            socket.curve_publickey, socket.curve_secretkey = _certificate(keys / f"{_CLIENT}.key_secret")
            socket.curve_serverkey = _certificate(keys / f"{_SERVER}.key")[0]
        socket.connect(endpoint)
    except zmq.ZMQError as error:
        socket.close()
        raise StreamError(
            f"Cannot connect to {endpoint}: {zmq.strerror(error.errno or 0)}. Check the address."
        ) from None
    return socket


def require_protection(endpoint: str, security: Security) -> None:
    if not (_is_local(zmq_endpoint(endpoint)) or security.keys or security.allow_unencrypted):
        raise StreamError(
            f"{endpoint} is beyond this machine, and frames show people. Make keys with `edge-novelty keys`"
            " and pass --keys, or set allow_unencrypted_network = true."
        )


def _require_free_path(path: Path) -> None:
    """Binding to an ipc path replaces whatever is there."""
    if not path.exists():
        return
    with bsd.socket(bsd.AF_UNIX) as probe:
        if not path.is_socket() or probe.connect_ex(str(path)) == 0:
            raise StreamError(f"{path} is in use. Stop the other daemon, or choose another path.")


class Listener:
    """A bound socket. With keys, only the allowed clients get in."""

    def __init__(self, kind: int, endpoint: str, security: Security, **options: int) -> None:
        require_protection(endpoint, security)
        endpoint = zmq_endpoint(endpoint)
        if endpoint.startswith("ipc://"):
            _require_free_path(Path(endpoint.removeprefix("ipc://")))
        pair = _certificate(security.keys / f"{_SERVER}.key_secret") if security.keys else None
        self._context = zmq.Context()
        self._authenticator: ThreadAuthenticator | None = None
        self.socket = _socket(self._context, kind, endpoint, options)
        if security.keys and pair:
            self._authenticator = ThreadAuthenticator(self._context)
            self._authenticator.start()
            self._authenticator.configure_curve(location=str(security.keys / "allowed"))
            self.socket.curve_publickey, self.socket.curve_secretkey = pair
            self.socket.curve_server = True
        try:
            self.socket.bind(endpoint)
        except zmq.ZMQError as error:
            self.close()
            remedy = (
                "Stop the other daemon, or choose another port"
                if error.errno == zmq.EADDRINUSE
                else "Check the address"
            )
            raise StreamError(f"Cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}. {remedy}.") from None
        self.endpoint = self.socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def close(self, linger_ms: int = 0) -> None:
        self.socket.close(linger_ms)
        if self._authenticator:
            self._authenticator.stop()
        self._context.term()


class Requester:
    """Request and reply that outlives its peer: after a silence the socket is made anew."""

    def __init__(self, endpoint: str, keys: Path | None) -> None:
        self.endpoint, self._keys = endpoint, keys
        self._socket = connect(zmq.REQ, endpoint, keys)

    def request(self, parts: list[bytes], timeout_s: float) -> bytes | None:
        self._socket.send_multipart(parts, copy=False)
        if self._socket.poll(round(timeout_s * 1000)):
            return self._socket.recv_multipart()[-1]
        self._socket.close()
        self._socket = connect(zmq.REQ, self.endpoint, self._keys)
        return None

    def close(self) -> None:
        self._socket.close()
