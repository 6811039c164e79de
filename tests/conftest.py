import os
import shutil
import subprocess
import threading
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

from edge_novelty import Watcher
from novelty_streams import FrameSender, subscribe
from support import Daemon, feed, of, shot, walk

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    if "EDGE_NOVELTY_DATA" not in os.environ:
        pytest.skip("EDGE_NOVELTY_DATA does not name the folder of public data")
    return Path(os.environ["EDGE_NOVELTY_DATA"])


@pytest.fixture(scope="session")
def _taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught") / "memory"
    with Watcher(folder, mode="learn") as watcher:
        feed(watcher, walk(0))
    return folder


@pytest.fixture
def taught(_taught, tmp_path):
    """A memory of the first stretch of the empty arena."""
    return shutil.copytree(_taught, tmp_path / "memory")


@pytest.fixture
def daemons(tmp_path):
    made = []

    def make(*arguments, **options):
        made.append(Daemon(tmp_path, *arguments, **options))
        return made[-1]

    yield make
    for daemon in made:
        daemon.kill()


@pytest.fixture
def with_finding(daemons):
    """A still camera's daemon that has just found a ball, and the sender that feeds it."""
    daemon = daemons().start()
    with FrameSender(daemon.frames) as sender:
        daemon.show(sender, shot(), lambda: daemon.status()["verdict"] == "unchanged")
        (finding,) = daemon.show(sender, shot("ball"), lambda: of(daemon.events(), "finding", state="new"))
        yield daemon, sender, finding


@pytest.fixture
def spawn():
    started = []

    def start(*command, **options):
        started.append(subprocess.Popen([str(part) for part in command], **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def listen():
    """Collects a subscription's messages in a list, until the test ends."""
    done = threading.Event()

    def start(*arguments, **options):
        heard = []

        def collect():
            for message in subscribe(*arguments, **options):
                if done.is_set():
                    return
                heard.append(message)

        threading.Thread(target=collect, daemon=True).start()
        return heard

    yield start
    done.set()
