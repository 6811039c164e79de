"""The library inside someone else's program."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from edge_novelty import NoveltyError, Watcher, segment
from edge_novelty.settings import Settings
from support import iou, of, shot, truth, write_photos


def thread_counts():
    return cv2.getNumThreads(), max(pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"])


def in_a_thread_that_ends(work):
    """threadpoolctl lets only the thread that last set a limit change it, for as long as that thread lives."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.fixture
def host_with_three_threads():
    before = cv2.getNumThreads()
    cv2.setNumThreads(3)
    limits = in_a_thread_that_ends(lambda: threadpool_limits(3, "blas"))
    yield
    in_a_thread_that_ends(limits.restore_original_limits)
    cv2.setNumThreads(before)


class SlowPath:
    """Holds a call of `segment` open."""

    def __init__(self, path):
        self.path, self.reached, self.may_go_on = str(path), threading.Event(), threading.Event()

    def __fspath__(self):
        self.reached.set()
        self.may_go_on.wait(60)
        return self.path


def test_a_watchers_arguments_override_its_settings_object(taught):
    with Watcher(taught, config=Settings(camera="mast", mode="learn"), mode="inspect") as watcher:
        (visit,) = of(watcher.process(shot("ball"), 0, name="now.jpg"), "visit")
    assert (visit["camera"], visit["verdict"]) == ("mast", "changed")
    with pytest.raises(NoveltyError, match="Did you mean 'mode'"):
        Watcher(taught, config=Settings(), mood="inspect")


def test_segment_takes_lists_and_dicts_and_ignores_what_it_is_told_to():
    now, then = shot("ball", "bin", lap=1), [shot()]
    ball, bin_ = truth("ball", "bin", lap=1), truth("bin", "ball", lap=1)
    assert segment(now, then).mask[bin_].mean() > 0.5
    mask, probability = segment(now, then, ignore=[[0.65, 0, 1, 1]], capture={"width": 640})
    assert iou(mask, ball) > 0.6
    assert not probability[:, 208:].any()
    now[:, 208:] = 255
    assert (
        abs(segment(now, then, ignore=[[0.65, 0, 1, 1]], capture={"width": 640}).probability - probability).max() < 0.2
    )


def test_the_hosts_thread_counts_are_as_they_were_after_each_call(host_with_three_threads):
    with Watcher() as watcher:
        assert thread_counts() == (3, 3)
        watcher.process(shot(), 0)
        with pytest.raises(NoveltyError):
            watcher.process(None, 1)
        segment(shot("ball"), [shot()])
        assert thread_counts() == (3, 3)


@pytest.mark.parametrize("ending_order", [(0, 1), (1, 0)])
def test_calls_that_overlap_are_serial_and_leave_the_host_as_it_was(host_with_three_threads, tmp_path, ending_order):
    photo = write_photos(tmp_path / "photos", [shot("ball")]) / "0.jpg"
    paths, calls = [SlowPath(photo), SlowPath(photo)], []
    with ThreadPoolExecutor(2) as pool:
        for path in paths:
            calls.append(pool.submit(segment, path, [shot()]))
            assert path.reached.wait(60)
        during = thread_counts()
        for index in ending_order:
            paths[index].may_go_on.set()
            assert calls[index].result().mask.any()
        assert (during, thread_counts()) == ((1, 1), (3, 3))


@pytest.mark.quick
def test_the_command_line_is_serial_throughout(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    script = """
import contextlib, edge_novelty.cli
with contextlib.suppress(SystemExit):
    edge_novelty.cli.main()
import cv2, threadpoolctl
print({cv2.getNumThreads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())})
"""
    assert subprocess.check_output([sys.executable, "-c", script, "--version"], text=True).split()[-1] == "{1}"
