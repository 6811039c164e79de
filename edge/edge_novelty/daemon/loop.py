"""The running daemon: frames on the caller's thread, looks and commands on one worker, status on a third."""

import hmac
import logging
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from edge_novelty import commands
from edge_novelty.attention.glances import Glance
from edge_novelty.choices import Mode
from edge_novelty.daemon import modes, systemd
from edge_novelty.daemon.outputs import Outbox
from edge_novelty.errors import NoveltyError
from edge_novelty.map.site import place_id
from edge_novelty.pictures import annotated, write_on
from edge_novelty.step import Update
from edge_novelty.store.database import Database
from edge_novelty.watcher import Watcher
from novelty_models.arrays import Image
from novelty_streams.errors import StreamError
from novelty_streams.frames import Frame
from novelty_streams.images import encode_image
from novelty_streams.messages import Message
from novelty_streams.sources import LiveSource

_STUCK_AFTER_S, _WARN_EVERY_S = 30.0, 10.0
_log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, watcher: Watcher, outbox: Outbox, stop: threading.Event, token: str) -> None:
        self.watcher, self._outbox, self._stop, self._token = watcher, outbox, stop, token
        self.extra_status: Callable[[], Message] = dict
        self._reader = Database(watcher.memory.database.folder)
        self._worker = ThreadPoolExecutor(1, "look")  # the memory's one writer
        self.source: LiveSource | None = None
        self._newest: Glance | None = None
        self._taken: Glance | None = None
        self._failure: BaseException | None = None
        self._paused, self._skipped, self._warned_s = False, 0, -_WARN_EVERY_S
        self._began_s, self._first_seq = time.monotonic(), watcher.memory.last_seq + 1
        self._published_seq = watcher.memory.last_seq
        self._heard_s = self._began_s
        self._busy_since: dict[str, float] = {}
        self._spent = time.monotonic(), time.process_time()

    def replay(self, frames: Iterable[Frame], after_each: Callable[[], None]) -> None:
        """A recording waits for each look, so the same frames and memory always give the same events."""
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

    def end_pass(self, interrupted: bool = False) -> list[Message]:
        return self._on_worker(lambda: self.watcher.end_pass(interrupted)) if self.watcher.pass_number else []

    def _on_worker(self, work: Callable[[], list[Message]]) -> list[Message]:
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
        self._newest = glance
        self._outbox.send(patches)
        del self._busy_since["glance"]
        return glance

    def _look(self) -> None:
        self._keep_to_cpu_limit()
        glance = self._newest
        if glance is None or glance is self._taken or self._stop.is_set():
            return
        self._taken, self._busy_since["look"] = glance, time.monotonic()
        try:
            self._publish(self.watcher.look_if_due(glance))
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
        return memory.message(
            "status",
            time.time(),
            source=health,
            mode=watcher.mode,
            paused=self._paused,
            degraded=degraded,
            verdict=verdict,
            reason=reason,
            place=place_id(latest.place) if latest else None,
            engine=watcher.settings.engine,
            provider=watcher.engine.provider,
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

    def answer(self, raw: Message) -> Any:
        """On the control socket's thread."""
        try:
            request = commands.parse(raw)
            if request.command not in commands.PUBLIC and not hmac.compare_digest(
                (request.token or "").encode(), self._token.encode()
            ):
                raise NoveltyError("That needs the daemon's token. Run it as the daemon's owner, or pass --token-file.")
            return self._carry_out(request)
        except NoveltyError as error:
            raise StreamError(str(error)) from None

    def _carry_out(self, request: commands.Request) -> Any:
        if request.command == "status":
            return self.status()
        if request.command in commands.READING:
            return commands.read(self._reader, request)
        if request.command == "live":
            return None if (picture := self.picture()) is None else encode_image(picture, quality=80)
        if isinstance(request, commands.SetMode):
            self._on_worker(lambda: self._set_mode(request.mode))
            return {"mode": request.mode}
        if isinstance(request, commands.StartPass):
            self._heard_s = time.monotonic()  # a robot that is still docked gets the whole gap to set off
            self._on_worker(lambda: self.watcher.start_pass(request.name))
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
            return messages

        self._on_worker(work)
        return answer

    def close(self) -> None:
        self._worker.shutdown()
        self._reader.close()
