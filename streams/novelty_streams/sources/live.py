"""What all live sources share: a reading thread, a short queue that drops its oldest, and health."""

import logging
import statistics
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from novelty_streams.errors import StreamError
from novelty_streams.frames import Frame

STALLED_AFTER_S = 3.0
_QUEUED_FRAMES, _QUEUED_BYTES, _RECONNECT_AFTER_S = 8, 64 * 2**20, 1.0
_log = logging.getLogger(__name__)


class LiveSource(ABC):
    is_local_camera = False  # then `probe` refuses it if it gives no first frame

    def __init__(self, name: str) -> None:
        self.name = name
        self.received = self.dropped = self.reconnections = self.taken_index = 0
        self._queue: deque[tuple[Callable[[], Frame], int]] = deque()
        self._arrived, self._closing = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._keep_reading, name="source", daemon=True)
        self._last_frame_s: float | None = None
        self._intervals_s: deque[float] = deque(maxlen=3)
        self._interval_s = 0.0  # their median, so that an outage does not pass for a habit
        self._problem: str | None = None
        self.awaits_key_frame = False

    @abstractmethod
    def _read(self) -> None:
        """Offers frames until `_closing` is set. Raises StreamError to be called again shortly."""

    def probe(self) -> None:  # noqa: B027
        """Raises StreamError if the source is such that it should give frames now, and does not."""

    def start(self) -> None:
        """What came before this is dropped, and not counted."""
        with self._arrived:
            self._queue.clear()
            self.received = self.dropped = 0
        if not self._thread.is_alive():
            self._thread.start()

    def _keep_reading(self) -> None:
        while not self._closing.is_set():
            try:
                self._read()
                continue
            except StreamError as error:
                problem = str(error)
            except Exception as error:  # such as no memory for a child process. Its whole text may hold a password
                problem = f"{self.name} cannot be read: {getattr(error, 'strerror', None) or type(error).__name__}."
            self._report(problem, " Trying again." if self._last_frame_s is None else " Reconnecting.")
            self.reconnections += 1
            self._closing.wait(_RECONNECT_AFTER_S)

    def _report(self, problem: str, ending: str = "") -> None:
        will_be_refused = self.is_local_camera and self._last_frame_s is None
        if problem != self._problem and not will_be_refused:
            _log.warning("%s%s", problem, ending)
        self._problem = problem

    def _offer(self, decode: Callable[[], Frame], size_bytes: int) -> None:
        """Decoding is left to the taker, so that a dropped frame costs nothing."""
        now = time.monotonic()
        with self._arrived:
            if self._last_frame_s is not None:
                self._intervals_s.append(now - self._last_frame_s)
                self._interval_s = statistics.median_low(self._intervals_s)
            self._last_frame_s, self._problem, self.awaits_key_frame = now, None, False
            self.received += 1
            self._queue.append((decode, size_bytes))
            while len(self._queue) > 1 and (
                len(self._queue) > _QUEUED_FRAMES or sum(size for _, size in self._queue) > _QUEUED_BYTES
            ):
                self._queue.popleft()
                self.dropped += 1
            self._arrived.notify()

    def get(self, timeout_s: float) -> Frame | None:
        with self._arrived:
            if not self._arrived.wait_for(lambda: self._queue, timeout_s):
                return None
            self.taken_index = self.received - len(self._queue)
            decode, _ = self._queue.popleft()
        return decode()

    def health(self) -> dict[str, str | float | None]:
        """`waiting` for a first frame, `ok`, or `stalled`: silent for much longer than is its habit."""
        silent_s = None if self._last_frame_s is None else round(time.monotonic() - self._last_frame_s, 2)
        late = silent_s is not None and silent_s > min(max(STALLED_AFTER_S, 3 * self._interval_s), 120)
        state = "waiting" if silent_s is None else "stalled" if late or self._problem else "ok"
        return {"state": state, "silent_s": silent_s, "reconnections": self.reconnections, "problem": self._problem}

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()
