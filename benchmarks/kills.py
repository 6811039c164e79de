"""Kills a busy daemon at random moments, and fails if a published message is lost or the memory does not open."""

import argparse
import itertools
import random
import sys
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import zmq
from harness import daemon, lap_jpegs

from edge_novelty.store import inspection, log
from edge_novelty.store.database import WritableDatabase
from novelty_streams import FrameSender, StreamError
from novelty_streams.messages import Message, unpack
from novelty_streams.sockets import connect


def one_life(memory: Path, frames: "itertools.cycle[bytes]", chance: random.Random) -> list[Message]:
    """One life in five ends while the daemon is starting. Returns what a plain subscriber heard."""
    with (
        daemon(memory) as running,
        connect(zmq.SUB, running.publish) as subscriber,
        FrameSender(running.frames, patience_s=0.3) as sender,
    ):
        subscriber.subscribe(b"")
        if chance.random() > 0.2 and not subscriber.poll(120_000):
            sys.exit("The daemon did not start.")
        killer = threading.Timer(chance.uniform(0, 1.2), running.process.kill)
        killer.start()
        with suppress(StreamError):
            while running.process.poll() is None:
                sender.send(next(frames), name="photo")
                time.sleep(0.08)
        killer.join()
        return [unpack(subscriber.recv_multipart()[1]) for _ in iter(lambda: subscriber.poll(20), 0)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    kills, chance, published = parser.parse_args().kills, random.Random(0), []
    frames = itertools.cycle([jpeg for lap in range(3) for jpeg in lap_jpegs(lap, 40, (320, 240), things=lap == 1)])
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(kills):
            published += [event for event in one_life(Path(folder), frames, chance) if event.get("seq")]
        with closing(WritableDatabase(Path(folder))) as database:
            inspection.check(database)
            stored = {event["seq"]: event for event in log.stored(database)}
    lost = [event["seq"] for event in published if stored.get(event["seq"]) != event]
    print(f"{kills} kills: {len(published)} messages heard, {len(stored)} stored, {len(lost)} lost.")
    sys.exit(bool(lost) or not published or list(stored) != list(range(1, len(stored) + 1)))
