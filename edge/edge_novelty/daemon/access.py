"""The token that guards commands and pictures, and how a client on the same machine finds it."""

import secrets
from contextlib import closing, suppress
from pathlib import Path

from novelty_streams.control import ControlClient
from novelty_streams.sockets import zmq_endpoint

_TOKEN_FILE, _ENDPOINT_FILE = "control-token", "control-endpoint"


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except (OSError, ValueError):
        return ""


def announce(folder: Path, endpoint: str | None) -> str:
    """Records where this memory's daemon takes commands. Returns the token, which outlives restarts."""
    token = _read(folder / _TOKEN_FILE) or secrets.token_urlsafe(24)
    for name, text in ((_TOKEN_FILE, token), (_ENDPOINT_FILE, endpoint or "")):
        if _read(folder / name) != text:
            with suppress(OSError):  # on a full disk the daemon still runs, but takes no commands
                (folder / name).touch(0o600)
                (folder / name).write_text(text)
    return token


def _local(endpoint: str) -> str:
    return endpoint.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")


def announced_endpoint(folder: Path) -> str | None:
    return _local(_read(folder / _ENDPOINT_FILE)) or None


def find_token(endpoint: str, keys: Path | None) -> str | None:
    """Asks the daemon for its folder. The token is only ever sent to the endpoint that the folder names."""
    with closing(ControlClient(endpoint, keys=keys)) as client:
        folder = Path(client.call("status")["memory"])
    return _read(folder / _TOKEN_FILE) or None if announced_endpoint(folder) == _local(zmq_endpoint(endpoint)) else None
