"""Where messages go besides the log."""

import logging
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from edge_novelty.errors import NoveltyError
from novelty_streams.messages import Message, json_line

Output = Callable[[Message], None]
_log = logging.getLogger(__name__)


class Outbox:
    """Any thread may send, and each output sees one message at a time."""

    def __init__(self) -> None:
        self.outputs: list[Output] = []
        self._lock = threading.Lock()

    def send(self, messages: Iterable[Message]) -> None:
        with self._lock:
            for content in messages:
                for output in self.outputs:
                    output(content)


class EventFile:
    """One JSON object a line, flushed. Unless appending, the first message empties the file."""

    def __init__(self, path: Path, append: bool = False) -> None:
        self._path, self._fresh, self._failing = path, not append, False
        self.has_failed = False
        try:
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        except OSError as error:
            raise NoveltyError(f"Cannot write events to {path}: {error.strerror}. Check the path.") from None

    def __call__(self, content: Message) -> None:
        if self._fresh:
            self._fresh = False
            with suppress(OSError):  # a pipe has no length
                os.ftruncate(self._descriptor, 0)
        try:
            line = json_line(content).encode() + b"\n"
            while line:  # a disk that fills takes part of a line before it refuses
                line = line[os.write(self._descriptor, line) :]
            self._failing = False
        except OSError as error:
            if not self._failing:
                _log.warning("Cannot write events to %s: %s.", self._path, error.strerror)
            self._failing = self.has_failed = True

    def close(self) -> None:
        os.close(self._descriptor)


def print_json(content: Message) -> None:
    sys.stdout.write(json_line(content) + "\n")
    sys.stdout.flush()


def shown(text: str) -> str:
    """A sender's text, with nothing in it that a terminal would obey."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


class Narrator:
    """A readable line for each finding, and the counts for a summary."""

    def __init__(self) -> None:
        self._verdicts, self._reasons, self._states = Counter[str](), Counter[str](), Counter[str]()

    def __call__(self, content: Message) -> None:
        if content["topic"] == "visit":
            self._verdicts[content["verdict"]] += 1
            self._reasons.update([content["reason"]] if content["reason"] else [])
        elif content["topic"] == "finding" and content["state"] != "update":
            self._states[content["state"]] += 1
            frame = content["frame"]
            where = shown(frame["name"]) if frame["name"] else f"frame {frame['index']}"
            what = f"something {'appeared' if content['change'] == 'appeared' else 'is missing'}, box {content['box']}"
            detail = (
                f"{what}, confidence {content['confidence']:.2f}" if content["state"] == "new" else "as it was before"
            )
            place = shown(content["place_name"] or content["place"])
            print(f"{content['state']:4} {content['id']} at {place} ({where}): {detail}", flush=True)
        elif content["topic"] == "pass" and content["places"]:
            states = Counter(place["state"].replace("_", " ") for place in content["places"])
            places = ", ".join(f"{count} {state}" for state, count in states.most_common())
            print(f"Pass {content['pass']}. Known places: {places}.", flush=True)

    def summary(self, frames: int, looks: int, still_open: int) -> str:
        verdicts = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in self._verdicts.most_common())
        reasons = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in self._reasons.most_common())
        visits = f"Visits: {verdicts or 'none'}" + (f" ({reasons})" if reasons else "")
        findings = f"{self._states['new']} new, {self._states['gone']} gone, {still_open} open"
        return f"Frames: {frames}. Looks: {looks}. {visits}. Findings: {findings}."
