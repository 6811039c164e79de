"""Sends frames to a daemon that listens on `zmq://`."""

import time
from pathlib import Path

from novelty_streams.calibration import Calibration
from novelty_streams.errors import StreamError
from novelty_streams.frames import Meta, Pixels
from novelty_streams.sockets import Requester

_RETRY_AFTER_S = 3.0


class FrameSender:
    """Waits up to `patience_s` for a daemon that is starting or restarting, and sends the frame again."""

    def __init__(self, endpoint: str, keys: Path | None = None, patience_s: float = 60) -> None:
        self._requester, self.patience_s = Requester(endpoint, keys), patience_s

    def send(
        self,
        image: Pixels | bytes,
        time_s: float | None = None,
        meta: Meta | None = None,
        name: str | None = None,
        calibration: Calibration | None = None,
    ) -> None:
        """`image` is a BGR array, sent as JPEG, or a picture file's bytes. Returns once the daemon has it."""
        # Imported here so that a subscriber need not load OpenCV.
        from novelty_streams.frame_messages import pack_frame
        from novelty_streams.images import encode_image, to_bgr

        picture = image if isinstance(image, bytes) else encode_image(to_bgr(image))
        parts = pack_frame(picture, None if time_s is None else float(time_s), name, meta, calibration)
        deadline = time.monotonic() + self.patience_s
        while self._requester.request(parts, min(_RETRY_AFTER_S, self.patience_s)) is None:
            if time.monotonic() >= deadline:
                endpoint = self._requester.endpoint
                raise StreamError(
                    f"No daemon answers at {endpoint}. Start `edge-novelty run --source zmq://...` there."
                )

    def close(self) -> None:
        self._requester.close()

    def __enter__(self) -> "FrameSender":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
