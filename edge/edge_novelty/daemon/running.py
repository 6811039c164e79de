"""Opens what a run needs, cheapest refusal first, and closes it all whatever happens."""

import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from edge_novelty.daemon import access, systemd
from edge_novelty.daemon.outputs import EventFile, Narrator, Outbox, Output, print_json
from edge_novelty.daemon.video import AnnotatedVideo
from edge_novelty.errors import NoveltyError
from edge_novelty.progress import progress
from edge_novelty.settings import Settings
from edge_novelty.store import log
from edge_novelty.store.database import Database, in_use, is_in_use
from novelty_streams.control import ControlServer
from novelty_streams.messages import DEFAULT_CONTROL, DEFAULT_PUBLISH, Message
from novelty_streams.poses import posed
from novelty_streams.publisher import Publisher
from novelty_streams.sources import CameraFormat, LiveSource, Recording, SourceOptions, open_source
from novelty_streams.sources.urls import camera_name, former_camera_name, without_secrets

if TYPE_CHECKING:
    from edge_novelty.daemon.loop import Daemon
    from edge_novelty.watcher import Watcher

ENOUGH_PIXELS = 640 * 480  # a look gains nothing from more
_EXIT_WITHIN_S = 2.5
_log = logging.getLogger(__name__)


def source_options(settings: Settings) -> SourceOptions:
    return SourceOptions(CameraFormat(**settings.capture.model_dump()), settings.topic, settings.security)


def _folder_name(text: str) -> str:
    return re.sub(r"[^\w-]", lambda found: f"%{ord(found[0]):02x}", text)


def default_memory(camera: str) -> Path:
    return platformdirs.user_data_path("edge-novelty") / _folder_name(camera)


def _find_former_memory(source: str) -> None:
    """Release 0.3 kept a password in the path in a default name, and left the query out."""
    name = former_camera_name(source)
    former, folder = default_memory(name), default_memory(camera_name(source))
    if folder.exists() or not former.is_dir():
        return
    if name == former_camera_name(without_secrets(source)):
        # Any channel of this camera may own it, so only the user can say.
        _log.warning("Starting an empty memory. If %s is this camera's, run with --camera %s.", former, name)
    elif is_in_use(former):
        raise NoveltyError("Another daemon is using this camera's memory. Stop it, or give this one its own --memory.")
    else:
        former.rename(folder)
        _log.warning("This camera's memory had a password in its name, and is now %s.", folder)


def _with_defaults(settings: Settings, source: LiveSource | Recording) -> Settings:
    if isinstance(source, Recording):
        if not settings.memory:
            _log.info("Using a temporary memory. Pass --memory DIR to keep what is learned.")
        return settings
    camera = settings.camera or camera_name(settings.source or "")
    if not settings.camera and not settings.memory:
        _find_former_memory(settings.source or "")
    endpoints = {"publish": settings.publish or DEFAULT_PUBLISH, "control": settings.control or DEFAULT_CONTROL}
    return settings.model_copy(
        update={"camera": camera, "memory": settings.memory or default_memory(camera), **endpoints}
    )


def _stop_on_signals(stop: threading.Event) -> None:
    def begin_stopping(*_: object) -> None:
        stop.set()
        # Everything published is committed, so cutting short a compilation or a stuck read loses nothing.
        deadline = threading.Timer(_EXIT_WITHIN_S, os._exit, [0])
        deadline.daemon = True
        deadline.start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, begin_stopping)


def _to_standard_output(output: Output, stop: threading.Event) -> Output:
    def write(content: Message) -> None:
        try:
            output(content)
        except BrokenPipeError:  # its reader has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            stop.set()
        except OSError:  # a file on a full disk; the other outputs go on
            pass

    return write


def _report_to_broker(stack: ExitStack, watcher: "Watcher", outbox: Outbox) -> Callable[[], str | None]:
    """Returns a way to ask for the link's state."""
    mqtt, memory = watcher.settings.mqtt, watcher.memory
    if not mqtt.url:
        return lambda: None
    from novelty_streams.mqtt import MqttReporter

    broker = mqtt.broker()
    replay = partial(log.replay, stack.enter_context(closing(Database(memory.database.folder))))
    reporter = MqttReporter(broker, memory.camera, replay, memory.database.folder / "mqtt-cursor", memory.last_seq)
    stack.callback(reporter.close)
    outbox.outputs.append(reporter.publish)
    return lambda: reporter.state


def _keep_reporting(stack: ExitStack, daemon: "Daemon", outbox: Outbox, publisher: Publisher | None) -> None:
    done = threading.Event()
    joined = publisher.someone_joined if publisher else bool
    thread = threading.Thread(target=daemon.report_status, args=(joined, done), name="status", daemon=True)
    thread.start()
    stack.callback(lambda: outbox.send([daemon.status()]))
    stack.callback(thread.join)
    stack.callback(done.set)


def _bind(stack: ExitStack, settings: Settings) -> tuple[Publisher | None, ControlServer | None]:
    publisher = (
        stack.enter_context(closing(Publisher(settings.publish, settings.security))) if settings.publish else None
    )
    control = (
        stack.enter_context(closing(ControlServer(settings.control, settings.security))) if settings.control else None
    )
    return publisher, control


def _start(
    stack: ExitStack, settings: Settings, source: LiveSource | Recording, outbox: Outbox, stop: threading.Event
) -> "Daemon":
    publisher, control = _bind(stack, settings)
    # Imported only now, so that every refusal above is quick.
    from edge_novelty.alerts.receivers import Receivers
    from edge_novelty.daemon.loop import Daemon
    from edge_novelty.daemon.modes import restore_choice
    from edge_novelty.watcher import Watcher

    watcher = stack.enter_context(Watcher(config=settings))
    restore_choice(watcher, isinstance(source, LiveSource))
    outbox.outputs += [publisher.publish] if publisher else []
    broker_state, endpoint = _report_to_broker(stack, watcher, outbox), control.endpoint if control else None
    receivers = stack.enter_context(closing(Receivers(settings, watcher.memory, stop)))
    outbox.outputs.append(receivers.publish)
    daemon = stack.enter_context(
        closing(Daemon(watcher, outbox, stop, access.announce(watcher.memory.database.folder, endpoint)))
    )
    daemon.extra_status = lambda: {"control": endpoint, "mqtt": broker_state(), "alerts": receivers.states()}
    if settings.mqtt.site:
        from edge_novelty.daemon.sharing import Sharing

        stack.enter_context(closing(Sharing(daemon, outbox, settings.mqtt.site)))
    if isinstance(source, LiveSource):
        daemon.source = source
        watcher.warm_up()
        source.start()
        _log.info(
            "Watching %s in %s mode. Memory: %s. Events: %s.",
            source.name,
            watcher.mode,
            settings.memory,
            settings.publish,
        )
    if control:
        control.serve(daemon.answer)
        stack.callback(control.stop)
    _keep_reporting(stack, daemon, outbox, publisher)
    systemd.notify("READY=1")
    return daemon


def _play(daemon: "Daemon", recording: Recording, after_each: Callable[[], None]) -> None:
    daemon.watcher.attention.recording_date_s, frames = recording.date_s, recording.frames
    if trajectory := daemon.watcher.positioning.trajectory:
        frames = posed(frames, trajectory)  # which fails at the end if the two clocks never met
    daemon.replay(progress(frames, "Frames", recording.length), after_each)


def _require_stored(watcher: "Watcher") -> None:
    if watcher.memory.failed_commits:
        raise NoveltyError("The memory could not be written, so part of this pass is not stored. Free some disk.")
    if watcher.unstored_keyframes:
        raise NoveltyError(f"The memory reached its quota, and {watcher.unstored_keyframes} views were not learned.")


def run(settings: Settings, events: str | None, video: Path | None) -> None:
    if not settings.source:
        raise NoveltyError("Name a source, such as --source /dev/video0, a video or a folder of photos.")
    if settings.memory and is_in_use(settings.memory):
        raise in_use(settings.memory)
    stop, outbox, narrator = threading.Event(), Outbox(), Narrator()
    _stop_on_signals(stop)
    with ExitStack() as stack:
        source = open_source(settings.source, replace(source_options(settings), enough_pixels=ENOUGH_PIXELS))
        if isinstance(source, LiveSource):
            stack.callback(source.close)
            source.probe()
        outbox.outputs.append(_to_standard_output(print_json if events == "-" else narrator, stop))
        event_file = None
        if events and events != "-":
            event_file = stack.enter_context(closing(EventFile(Path(events), append=isinstance(source, LiveSource))))
            outbox.outputs.append(event_file)
        recorder = stack.enter_context(closing(AnnotatedVideo(video))) if video else None
        daemon = _start(stack, _with_defaults(settings, source), source, outbox, stop)
        watcher = daemon.watcher

        def after_each() -> None:
            if recorder:
                recorder.add(daemon.picture(), watcher.attention.clock_s)

        is_whole = False
        try:
            if isinstance(source, LiveSource):
                daemon.follow(source, after_each)
            else:
                _play(daemon, source, after_each)
            is_whole = isinstance(source, LiveSource) or not stop.is_set()
        finally:
            daemon.end_pass(interrupted=not is_whole)
            if events != "-":
                print(
                    narrator.summary(watcher.attention.frames, watcher.looks, daemon.status()["open_findings"]),
                    flush=True,
                )
        if isinstance(source, Recording):
            _require_stored(watcher)
            if event_file and event_file.has_failed:
                raise NoveltyError(f"Not every event could be written to {events}. Free some disk, and run it again.")
