"""How much of a memory's log an MQTT broker has, kept in a file across restarts."""

import json
import logging
from contextlib import suppress
from pathlib import Path

_log = logging.getLogger(__name__)


class Cursor:
    """The broker has every message up to `seq`, but of each topic in `denied` only those up to that topic's own."""

    def __init__(self, path: Path, memory_id: str | None, last_seq: int) -> None:
        """`memory_id` is None while the log is empty. With no file, the log so far is not owed."""
        self._path, self.memory_id, self.seq = path, memory_id, last_seq
        self.denied: dict[str, int] = {}
        if path.exists() and not self._resume(last_seq):
            self.seq, self.denied = 0, {}  # repeats are better than losses
            if last_seq:
                _log.info("It is not known how much of this log the MQTT broker has, so all of it is sent.")
        self.save()

    def _resume(self, last_seq: int) -> bool:
        try:
            saved = json.loads(self._path.read_text())
            self.seq, self.denied = int(saved["seq"]), {name: int(seq) for name, seq in saved["denied"].items()}
            return bool(saved["memory_id"] == self.memory_id and self.seq <= last_seq)
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return False

    def save(self) -> None:
        partial = self._path.with_suffix(".partial")
        with suppress(OSError):  # a full disk costs repeats after a restart
            self._path.touch(0o600)
            partial.touch(0o600)
            partial.write_text(json.dumps({"memory_id": self.memory_id, "seq": self.seq, "denied": self.denied}))
            partial.replace(self._path)
