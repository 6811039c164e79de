"""Keeps OpenCV and BLAS to one thread during a call, since `Runtime` shares the work out itself."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2
from threadpoolctl import ThreadpoolController

_blas = ThreadpoolController().select(user_api="blas")  # found once: the search takes milliseconds
_lowered = threading.Lock()


@contextmanager
def serial_libraries() -> Iterator[None]:
    """A context or a decorator. The counts belong to the whole process, so one call at a time changes them.

    That call also restores them, since threadpoolctl lets no other thread do so. A call on another thread that
    outlasts it ends on the host's counts.
    """
    with ExitStack() as restore:
        if _lowered.acquire(blocking=False):
            restore.callback(_lowered.release)
            restore.enter_context(_blas.limit(limits=1))
            if (threads := cv2.getNumThreads()) > 1:
                cv2.setNumThreads(1)
                restore.callback(cv2.setNumThreads, threads)
        yield
