"""Frames in, events out, with no sockets and no threads of the caller's."""

import math
import tempfile
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from edge_novelty import commands
from edge_novelty.arguments import settings_from
from edge_novelty.choices import Mode
from edge_novelty.engines import build_engine, warm_up
from edge_novelty.errors import NoveltyError
from edge_novelty.memory.pruning import prune
from edge_novelty.memory.store import Memory
from edge_novelty.pipeline.features import rebuild_features
from edge_novelty.pipeline.glances import Attention, Glance
from edge_novelty.pipeline.looks import Looker
from edge_novelty.pipeline.schedule import Schedule
from edge_novelty.settings import Settings, load_settings
from novelty_models.arrays import Image
from novelty_models.serial import serial_libraries
from novelty_streams.frames import Frame, Meta, plain_meta
from novelty_streams.images import to_bgr
from novelty_streams.messages import Message


class Watcher:
    """One pass over a route. `memory` is a folder, or None for a temporary one; the keywords are the settings."""

    @serial_libraries()
    def __init__(
        self, memory: Path | str | None = None, config: Path | str | Settings | None = None, **settings: Any
    ) -> None:
        self.settings = settings_from(config, memory=memory, **settings)
        self.mode: Mode = self.settings.mode
        self.looks = 0
        with ExitStack() as stack:
            folder = self.settings.memory or Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="edge-novelty-"))
            )
            self.memory = Memory(folder, self.settings.camera)
            stack.callback(self.memory.close)
            self.engine = build_engine(self.settings)
            rebuild_features(self.memory, self.engine)
            self.attention = Attention(self.memory, self.settings)
            stack.callback(self.attention.save)
            self.looker = Looker(self.memory, self.engine, self.attention, self.settings)
            self.schedule = Schedule(self.settings.max_looks_per_s)
            self.memory.begin_pass()
            self._finaliser = weakref.finalize(self, stack.pop_all().close)

    @serial_libraries()
    def process(self, bgr: Image, time_s: float, meta: Meta | None = None, name: str | None = None) -> list[Message]:
        """The events of one frame. `bgr` is (height, width, 3) uint8, or grey; a `name` marks it as a photo."""
        if not self._finaliser.alive:
            raise NoveltyError("This Watcher is closed. Make a new one for the next pass.")
        if not isinstance(bgr, np.ndarray) or not math.isfinite(time_s):
            raise NoveltyError(
                "process takes a numpy image and a finite time in seconds. Check that the frame was read."
            )
        # A copy, since callers reuse their buffers and the next frame is compared with this one.
        glance, patches = self.glance(Frame(to_bgr(bgr).copy(), float(time_s), name, plain_meta(meta)))
        return patches + self.look_if_due(glance)

    @serial_libraries()
    def glance(self, frame: Frame, index: int | None = None) -> tuple[Glance, list[Message]]:
        """The upper path. It may run on one thread while another calls everything else."""
        glance = self.attention.glance(frame, index)
        return glance, [] if self.mode == "learn" else self.attention.patch_messages(glance)

    @serial_libraries()
    def look_if_due(self, glance: Glance) -> list[Message]:
        if not self.schedule.due(glance):
            return []
        self.looks += 1
        messages = self.looker.look(glance, self.mode)
        self.schedule.taken(glance, self.looker.tracker.question_open)
        return messages + prune(self.memory, self.settings.quota_bytes, glance.frame["time"])

    @serial_libraries()
    def warm_up(self) -> None:
        """Compiles or loads every kernel now, so that a live source's first frames do not wait for it."""
        warm_up(self.engine, self.settings)

    def set_mode(self, mode: Mode) -> None:
        self.mode = load_settings(mode=mode).mode
        self.schedule.look_again()

    @serial_libraries()
    def change(self, request: commands.Decide | commands.IgnoreArea | commands.Forget) -> tuple[Message, list[Message]]:
        """The answer, and the messages to publish."""
        result = commands.change(self.memory, request)
        if isinstance(request, commands.Forget):
            self.attention.load_filter()
            self.looker.start_afresh()
        self.schedule.look_again()
        return result

    def accept(self, finding_id: str) -> list[Message]:
        """Makes an open finding normal from now on."""
        return self.change(commands.Decide(command="accept", finding=finding_id))[1]

    def close(self) -> None:
        self._finaliser()

    def __enter__(self) -> "Watcher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
