"""The running daemon: frames on the caller's thread, looks and commands on one worker, status on a third."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from edge_novelty import commands
from edge_novelty.attention.glances import Glance, noticeable
from edge_novelty.choices import Mode
from edge_novelty.daemon import modes, systemd
from edge_novelty.daemon.access import Tokens
from edge_novelty.daemon.outputs import Outbox
from edge_novelty.errors import NoveltyError
from edge_novelty.map.hints import hint_of
from edge_novelty.map.site import place_id
from edge_novelty.pictures import annotated, boxed, fitted, write_on
from edge_novelty.step import Update
from edge_novelty.store import retention
from edge_novelty.store.database import Database
from edge_novelty.watcher import Watcher
from novelty_models.arrays import Image
from novelty_streams.errors import StreamError
from novelty_streams.frames import Frame
from novelty_streams.images import encode_image
from novelty_streams.messages import Message
from novelty_streams.sources import LiveSource

_STUCK_AFTER_S, _WARN_EVERY_S, _EXPIRE_EVERY_S = 30.0, 10.0, 600.0
_log = logging.getLogger(__name__)


def _shows_the_same(one: Glance, other: Glance) -> bool:
    return not (one.thumbnail is None or other.thumbnail is None or noticeable(one.thumbnail, other.thumbnail).any())


class Daemon:
    def __init__(self, watcher: Watcher, outbox: Outbox, stop: threading.Event, tokens: Tokens) -> None:
        self.watcher, self._outbox, self._stop, self._tokens = watcher, outbox, stop, tokens
        self.extra_status: Callable[[], Message] = dict
        self._reader = Database(watcher.memory.database.folder)
        self._worker = ThreadPoolExecutor(1, "look")  # the memory's one writer
        self.source: LiveSource | None = None
        self._newest: Glance | None = None
        self._taken: Glance | None = None
        self._looked: tuple[Glance, Update | None] | None = None
        self._failure: BaseException | None = None
        self._paused, self._skipped, self._warned_s = False, 0, -_WARN_EVERY_S
        self._began_s, self._first_seq = time.monotonic(), watcher.memory.last_seq + 1
        self._published_seq = watcher.memory.last_seq
        self._heard_s = self._glanced_s = self._looked_s = self._judged_s = self._expire_at_s = self._began_s
        self._busy_since: dict[str, float] = {}
        self._spent = time.monotonic(), time.process_time()

    def replay(self, frames: Iterable[Frame], after_each: Callable[[], None]) -> None:
        """A recording waits for each look, so the same frames and memory always give the same events."""
        self._expire_if_due()
        for frame in frames:
            while self._paused and not self._stop.wait(0.1):
                pass
            if self._stop.is_set():
                return
            self._glance(frame, None)
            self._worker.submit(self._look).result()
            after_each()

    def follow(self, source: LiveSource, after_each: Callable[[], None]) -> None:
        """A live source does not wait: every frame gets a glance, and each look takes the newest."""
        look: Future[None] | None = None
        self._heard_s = time.monotonic()
        while not self._stop.is_set():
            if self._failure:
                raise self._failure
            self._expire_if_due()
            frame = source.get(timeout_s=0.2)
            if frame is None and time.monotonic() - self._heard_s > self.watcher.settings.pass_gap_s:
                self.end_pass()
            if frame is not None:
                self._heard_s = time.monotonic()
            if frame is None or self._paused:
                continue
            glance = self._glance(frame, source.taken_index)
            if look and not (look.running() or look.done()):
                self._skipped += 1  # a look is queued, and will take this frame instead
            elif (look and look.running()) or self.watcher.schedule.due(glance):  # waking the worker is not free
                look = self._worker.submit(self._look)
            after_each()

    def _expire_if_due(self) -> None:
        if (keep_days := self.watcher.settings.keep_days) and time.monotonic() >= self._expire_at_s:
            self._expire_at_s = time.monotonic() + _EXPIRE_EVERY_S
            self._worker.submit(retention.expire, self.watcher.memory, keep_days)

    def end_pass(self, interrupted: bool = False) -> list[Message]:
        return self.on_worker(lambda: self.watcher.end_pass(interrupted)) if self.watcher.pass_number else []

    def on_worker(self, work: Callable[[], list[Message]]) -> list[Message]:
        """Returns the messages, once they are published."""

        def work_and_publish() -> list[Message]:
            messages: list[Message] = []
            try:
                return (messages := work())
            finally:  # even a failure may have committed something, which subscribers then fetch from the log
                self._publish(messages)

        return self._worker.submit(work_and_publish).result()

    def _glance(self, frame: Frame, index: int | None) -> Glance:
        self._busy_since["glance"] = time.monotonic()
        if frame.problem and (self.source is None or time.monotonic() - self._warned_s > _WARN_EVERY_S):
            self._warned_s = time.monotonic()
            _log.warning("%s", frame.problem)
        glance, patches = self.watcher.glance(frame, index)
        self._newest, self._glanced_s = glance, time.monotonic()
        self._outbox.send(patches)
        del self._busy_since["glance"]
        return glance

    def _look(self) -> None:
        self._keep_to_cpu_limit()
        glance = self._newest
        if glance is None or glance is self._taken or self._stop.is_set():
            return
        self._taken, self._busy_since["look"] = glance, time.monotonic()
        looks, glanced_s = self.watcher.looks, self._glanced_s
        try:
            messages = self.watcher.look_if_due(glance)
            if self.watcher.looks > looks:
                self._looked, self._looked_s = (glance, self.watcher.latest), glanced_s
            self._publish(messages)
        except BaseException as error:  # a daemon that cannot look must not go on seeming well
            self._failure = error
            raise
        del self._busy_since["look"]

    def _keep_to_cpu_limit(self) -> None:
        if limit := self.watcher.settings.cpu_limit_cores:
            (then_s, used_s), used_now_s = self._spent, time.process_time()
            paid_off_s = max(then_s + (used_now_s - used_s) / limit, time.monotonic() - 1)
            self._stop.wait(min(paid_off_s - time.monotonic(), 10))
            self._spent = min(paid_off_s, time.monotonic()), used_now_s

    def _publish(self, messages: list[Message]) -> None:
        self._outbox.send(messages)
        self._published_seq = self.watcher.memory.last_seq

    @property
    def _stuck(self) -> bool:
        return time.monotonic() - min(self._busy_since.copy().values(), default=float("inf")) > _STUCK_AFTER_S

    def _health(self) -> Message:
        return self.source.health() if self.source else {"state": "ok"}

    def _verdict(self, latest: Update | None, health: Message) -> tuple[str, str | None]:
        """The last look's, with its reason, unless the daemon has gone blind since."""
        if latest and health["state"] == "ok" and not self._paused and not self._stuck:
            return latest.verdict, latest.reason
        return "unjudged", "paused" if self._paused else "no_frames"

    def status(self) -> Message:
        watcher, source, latest = self.watcher, self.source, self.watcher.latest
        memory, attention, health = watcher.memory, watcher.attention, self._health()
        problem = memory.write_problem or watcher.quota.problem
        degraded = "the pipeline is stuck" if self._stuck else problem and f"the memory {problem}"
        verdict, reason = self._verdict(latest, health)
        if verdict != "unjudged" or reason == "learning":
            self._judged_s = time.monotonic()
        hint = hint_of(newest.source.meta if (newest := self._newest) else None)
        return memory.message(
            "status",
            time.time(),
            source=health,
            mode=watcher.mode,
            paused=self._paused,
            degraded=degraded,
            camera_fault=watcher.camera_fault,
            verdict=verdict,
            reason=reason,
            place=place_id(latest.place) if latest else None,
            unjudged_s=round(time.monotonic() - self._judged_s, 1),
            camera_pose=[*hint[1:4], *hint.quaternion] if hint.quaternion else None,
            engine=watcher.settings.engine,
            provider=watcher.engine.provider,
            gpu_problem=watcher.engine.runtime.gpu_problem,
            frames_received=source.received if source else attention.frames,
            frames_dropped=source.dropped if source else 0,
            frames_rejected=attention.rejected,
            frames_filtered=attention.filtered,
            frames_skipped=self._skipped,
            looks=watcher.looks,
            views=len(memory.site.index),
            open_findings=sum(finding.state == "open" for finding in list(memory.site.findings.values())),
            first_seq=self._first_seq,
            last_seq=self._published_seq,
            uptime_s=round(time.monotonic() - self._began_s, 2),
            memory=str(memory.database.folder.absolute()),
            **{"pass": watcher.pass_number, **self.extra_status()},
        )

    def report_status(self, someone_joined: Callable[[], bool], done: threading.Event) -> None:
        """Each second, and at once for a new subscriber."""
        due_s = 0.0
        while not done.is_set():
            if someone_joined() or time.monotonic() >= due_s:
                due_s = time.monotonic() + 0.95
                self._outbox.send([self.status()])
                if not self._stuck:
                    systemd.notify("WATCHDOG=1")
            done.wait(0.1)

    def picture(self) -> Image | None:
        """The newest frame, with its salient points and the last look's outlines and verdict."""
        glance, latest = self._newest, self.watcher.latest
        if glance is None or glance.source.image is None:
            return None
        masks = [(each.mask, each.change) for each in latest.changes.seen_in("open").values()] if latest else []
        picture = annotated(glance.source.image, masks, glance.patches, glance.novel)
        write_on(picture, ": ".join(filter(None, self._verdict(latest, self._health()))).replace("_", " "), 10, 24)
        return picture

    def snapshot(self) -> Message | None:
        """The newest frame that the last look's open findings are true of, with them boxed, and its age."""
        glance, taken_s, (looked, update) = self._newest, self._glanced_s, self._looked or (None, None)
        if glance is None:
            return None
        standing = self.watcher.memory.site.findings
        seen = update.changes.seen if update and update is self.watcher.latest else {}
        shown = [each for name, each in seen.items() if (finding := standing.get(name)) and finding.state == "open"]
        if shown and looked and not _shows_the_same(glance, looked):
            glance, taken_s = looked, self._looked_s
        if (image := glance.source.image) is None:
            return None
        picture = fitted(image, image.shape[1], image.shape[0])
        for each in shown:
            picture = boxed(picture, each.box, each.change)
        return {"jpeg": encode_image(picture, quality=80), "age_s": round(time.monotonic() - taken_s, 1)}

    def answer(self, raw: Message) -> Any:
        """On the control socket's thread."""
        try:
            request = commands.parse(raw)
            if request.command not in commands.PUBLIC:
                self._tokens.require(request.token, request.command in (*commands.READING, "live", "snapshot"))
            commands.require_memory(self._reader, request)
            return self._carry_out(request)
        except NoveltyError as error:
            raise StreamError(str(error)) from None

    def _carry_out(self, request: commands.Request) -> Any:
        if request.command == "status":
            return self.status()
        if request.command in commands.READING:
            return commands.read(self._reader, request)
        if request.command == "snapshot":
            return self.snapshot()
        if request.command == "live":
            return None if (picture := self.picture()) is None else encode_image(picture, quality=80)
        if isinstance(request, commands.SetMode):
            self.on_worker(lambda: self._set_mode(request.mode))
            return {"mode": request.mode}
        if isinstance(request, commands.StartPass):
            self._heard_s = time.monotonic()  # a robot that is still docked gets the whole gap to set off
            self.on_worker(lambda: self.watcher.start_pass(request.name))
            return {"pass": self.watcher.pass_number, "name": request.name}
        if request.command == "pass_end":
            if not (ended := self.end_pass()):
                raise NoveltyError("No pass is under way. The next frame, or `pass start`, begins one.")
            return ended[0]
        if isinstance(request, commands.Change):
            return self._change(request)
        self._paused, self._newest = request.command == "pause", None
        return {"paused": self._paused}

    def _set_mode(self, mode: Mode) -> list[Message]:
        if self.source:
            modes.keep_choice(self.watcher, mode)
        return self.watcher.set_mode(mode)

    def _change(self, request: commands.Change) -> Message:
        answer: Message = {}

        def work() -> list[Message]:
            result, messages = self.watcher.change(request)
            answer.update(result)
            if isinstance(request, commands.Forget):
                self._looked = None
            return messages

        self.on_worker(work)
        return answer

    def close(self) -> None:
        self._worker.shutdown()
        self._reader.close()
