"""Passes a source's frames on to a daemon."""

import logging
import math
import time
from contextlib import closing

from novelty_streams.frames import Frame
from novelty_streams.sender import FrameSender
from novelty_streams.sources import LiveSource, Recording

_LONGEST_PAUSE_S = 60.0  # photos taken days apart are not sent days apart
_log = logging.getLogger(__name__)


def _send(frame: Frame, sender: FrameSender) -> bool:
    if frame.image is None:
        _log.warning("%s", frame.problem)
    else:
        sender.send(frame.image, frame.time_s, frame.meta, frame.name, calibration=frame.calibration)
    return frame.image is not None


def _relay_live(source: LiveSource, sender: FrameSender, fps: float | None) -> int:
    with closing(source):
        source.probe()
        source.start()
        sender.patience_s, due_s = math.inf, 0.0
        while True:
            if (frame := source.get(timeout_s=1)) and time.monotonic() >= due_s:
                due_s = time.monotonic() + (0.9 / fps if fps else 0)
                _send(frame, sender)


def relay(source: Recording | LiveSource, sender: FrameSender, fps: float | None) -> int:
    """Returns how many frames were sent. A live source is relayed for ever."""
    if isinstance(source, LiveSource):
        return _relay_live(source, sender, fps)
    sent, due_s, previous_s = 0, 0.0, None
    for frame in source.frames:
        if previous_s is not None:
            due_s += 1 / fps if fps else min(max(frame.time_s - previous_s, 0), _LONGEST_PAUSE_S)
            time.sleep(max(due_s - time.monotonic(), 0))
        sent, previous_s = sent + _send(frame, sender), frame.time_s
        if time.monotonic() - due_s > 0.5:  # after waiting for the daemon, go on at pace instead of in a burst
            due_s = time.monotonic()
    return sent
