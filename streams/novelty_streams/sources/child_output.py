"""What a camera's child process writes to its parent: a line, and after a frame's size its BGR bytes."""

import sys

from novelty_streams.frames import Pixels

AWAITING_KEY_FRAME, PROBLEM = b"awaiting a key frame\n", b"problem: "


def write(*parts: bytes | memoryview) -> None:
    sys.stdout.buffer.writelines(parts)
    sys.stdout.buffer.flush()


def write_frame(pixels: Pixels) -> None:
    write(b"%d %d\n" % (pixels.shape[1], pixels.shape[0]), pixels.data)
