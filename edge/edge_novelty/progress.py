"""Progress on standard error: a bar on a terminal, and a line now and then elsewhere."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
_LINE_EVERY_S = 15.0
_log = logging.getLogger(__name__)


def progress(items: Iterable[Item], what: str, total: int | None) -> Iterator[Item]:
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
            yield from bar.track(items, total, description=what)
        return
    told_s = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - told_s > _LINE_EVERY_S:
            told_s = time.monotonic()
            _log.info("%s: %d of %s", what, done, total or "?")
        yield item
