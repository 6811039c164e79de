"""Frames in, events out, with no sockets and no threads of the caller's."""

import math
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from edge_novelty import commands
from edge_novelty.arguments import settings_from
from edge_novelty.attention.attention import Attention
from edge_novelty.attention.glances import Glance
from edge_novelty.attention.schedule import Schedule
from edge_novelty.attention.weather import Weather
from edge_novelty.choices import Mode
from edge_novelty.engines import build_engine, load_judges, warm_up
from edge_novelty.errors import NoveltyError
from edge_novelty.perception import Perception
from edge_novelty.positioning import Positioning
from edge_novelty.reporting import Reporter
from edge_novelty.settings import Settings, load_settings
from edge_novelty.step import Pass, Update, step
from edge_novelty.store import forgetting, retention
from edge_novelty.store.features import rebuild_features
from edge_novelty.store.journal import Journal
from edge_novelty.store.memory import Memory
from edge_novelty.store.passes import PassRecord
from edge_novelty.store.quota import Quota
from edge_novelty.tracking.tracker import Changes
from novelty_models.arrays import Image
from novelty_models.serial import serial_libraries
from novelty_streams.frames import Frame, Meta, plain_meta
from novelty_streams.images import to_bgr
from novelty_streams.messages import Message
from novelty_streams.sources.urls import without_secrets


class _Underway(NamedTuple):
    current: Pass
    reporter: Reporter
    journal: Journal


class Watcher:
    """`memory` is a folder, or None for a temporary one; the keywords are the settings. A frame begins a pass."""

    @serial_libraries()
    def __init__(
        self, memory: Path | str | None = None, config: Path | str | Settings | None = None, **settings: Any
    ) -> None:
        self.settings = settings_from(config, memory=memory, **settings)
        self.mode: Mode = self.settings.mode
        self.looks = self.unstored_keyframes = 0
        self.latest: Update | None = None
        self._weather = Weather()
        self.positioning = Positioning(self.settings.poses, self.settings.calibration)
        self._underway: _Underway | None = None
        self.consult_fleet: Callable[[Changes], Changes] = lambda changes: changes
        with ExitStack() as stack:
            folder = self.settings.memory or Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="edge-novelty-"))
            )
            self.memory = Memory(folder, self.settings.camera)
            stack.callback(self.memory.close)
            self.engine = build_engine(self.settings)
            self.perception = Perception(self.engine, self.settings.threshold, self.settings.ignore)
            self.judges = load_judges(self.settings.models)
            rebuild_features(self.memory, self.engine)
            self.memory.remember("camera", self.memory.camera)
            self.quota = Quota(self.memory, self.settings.quota_bytes)
            self.attention = Attention(self.memory, self.settings)
            stack.callback(self.attention.save)
            self.schedule = Schedule(self.settings.max_looks_per_s)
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
        frame = Frame(to_bgr(bgr).copy(), float(time_s), name, plain_meta(meta))
        glance, patches = self.glance(frame, self.attention.frames if name is None else None)
        return patches + self.look_if_due(glance)

    @serial_libraries()
    def glance(self, frame: Frame, index: int | None = None) -> tuple[Glance, list[Message]]:
        """The upper path. It may run on one thread while another calls everything else.

        `index` is a live camera's count of frames, and None for a recording or a photo.
        """
        glance = self.attention.glance(self.positioning.placed(frame), index)
        return glance, [] if self.mode == "learn" else self.attention.patch_messages(glance)

    @serial_libraries()
    def look_if_due(self, glance: Glance) -> list[Message]:
        if not self.schedule.due(glance):
            return []
        current, reporter, journal = self._underway or self._begin(None, glance.date)
        journal.calibrate(glance.source.calibration)
        expired = self.quota.make_room()
        update = step(self.memory.site, current, self._weather.cleared(glance), self.mode)
        with self.perception.stopwatch("store"):
            messages = self._store(update, glance, reporter, journal)
        self.schedule.taken(glance, update.changes.in_doubt or self._weather.took_some)
        self.looks, self.latest = self.looks + 1, update
        return expired + messages

    def _store(self, update: Update, glance: Glance, reporter: Reporter, journal: Journal) -> list[Message]:
        if update.growth.new and self.quota.is_full:
            self.unstored_keyframes += update.drop_growth()
        entry = reporter.entry(update, glance)
        if not journal.write(entry) and update.growth.new and update.drop_growth():
            self.unstored_keyframes += 1
            entry.messages = reporter.entry(update, glance).messages
        if update.normal is not None:
            self.attention.learn(glance, ~update.normal)
        return entry.messages

    @serial_libraries()
    def warm_up(self) -> None:
        """Compiles or loads every kernel now, so that a live source's first frames do not wait for it."""
        warm_up(self.engine, self.settings)

    @property
    def camera_fault(self) -> Literal["obstructed", "frozen"] | None:
        """What someone must go and put right: a lens that is covered or dirty, or a live camera that has hung."""
        if self.attention.is_frozen:
            return "frozen"
        return "obstructed" if (latest := self.latest) and latest.obstructed else None

    @property
    def pass_number(self) -> int | None:
        return underway.current.number if (underway := self._underway) else None

    def _begin(self, name: str | None, date: float) -> _Underway:
        retention.expire(self.memory, self.settings.keep_days)
        memory, source = self.memory, self.settings.source and without_secrets(self.settings.source)
        memory.pass_number += 1
        current = Pass(
            memory.pass_number, self.perception, self.judges, self.settings.pose_radius_m, self.settings.report_kinds
        )
        current.consult_fleet = self.consult_fleet
        journal = Journal(memory, PassRecord(current.number, name, source, self.mode, date), self.engine.tag)
        self._underway = _Underway(current, Reporter(memory, current), journal)
        return self._underway

    def start_pass(self, name: str | None = None) -> list[Message]:
        """Begins a pass. Returns the summary of the one that this ends."""
        ended = self.end_pass()
        self._begin(name, time.time()).journal.flush()
        return ended

    def end_pass(self, interrupted: bool = False) -> list[Message]:
        """Returns its `pass` message, or nothing if none is under way. The next frame begins another."""
        underway, self._underway, self._weather = self._underway, None, Weather()
        self.schedule.look_again()
        if not underway:
            return []
        current, _, journal = underway
        passed = journal.let_pass(current.tracker.finish(self.memory.site).findings.values())
        return passed + journal.finish(interrupted)

    def set_mode(self, mode: Mode) -> list[Message]:
        """Leaving `learn` ends the pass, so that what it taught is there to judge against."""
        before, self.mode = self.mode, load_settings(mode=mode).mode
        self.schedule.look_again()
        return self.end_pass() if before == "learn" != self.mode else []

    @serial_libraries()
    def change(self, request: commands.Change) -> tuple[Message, list[Message]]:
        """The answer, and the messages to publish."""
        if self._underway:
            self._underway.journal.flush()
        result = commands.change(self.memory, request)
        self.schedule.look_again()
        if isinstance(request, commands.Forget):
            self.attention.load_filter()
            self.latest, self._weather = None, Weather()
            if self._underway:
                self._underway.current.drop_pictures()
            forgetting.scrub(self.memory)
        return result

    def accept(self, finding_id: str) -> list[Message]:
        """Makes an open finding normal from now on."""
        return self.change(commands.Decide(command="accept", finding=finding_id))[1]

    def close(self) -> list[Message]:
        """Ends the pass, and returns its message."""
        try:
            return self.end_pass() if self._finaliser.alive else []
        finally:
            self._finaliser()

    def __enter__(self) -> "Watcher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
