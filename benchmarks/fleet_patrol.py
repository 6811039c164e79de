"""Three daemons share a labelled site through mosquitto: `python benchmarks/fleet_patrol.py SITE...`.

On each of two laps, every robot drives two thirds of the loop at 2 frames a second, so each third is driven by two, and
no frame is seen by both. The broker is stopped for a fifth of each lap, and comes back empty. Between the laps the
first robot accepts all that it has open, and the robots move on by a third.
"""

import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from harness import Mosquitto, cli, daemon, for_scoring, posed_frames, print_table, raised

from edge_novelty.client import Client
from edge_novelty.tools.evaluation.sites import read_site
from edge_novelty.tools.evaluation.whole_patrols import PatrolScore
from novelty_streams import FrameSender

ROBOTS, STEP_S, LONGEST_LOOK_S = 3, 0.5, 5
OUTAGES = {"lap1": (0.2, 0.4), "lap2": (0.55, 0.75)}  # in shares of the drive


def route(frames, first_third):
    thirds = np.array_split(np.arange(len(frames)), ROBOTS)
    return [frames[at] for leg in (0, 1) for at in thirds[(first_third + leg) % ROBOTS] if at % 2 == leg]


def show(robot, frame, time_s):
    """Waits for the look, so that a busy machine drops no frame."""
    looks, deadline = robot.status()["looks"], time.monotonic() + LONGEST_LOOK_S
    with FrameSender(robot.frames) as sender:
        sender.send(frame.image, time_s, frame.meta)
    while robot.status()["looks"] == looks and time.monotonic() < deadline:
        time.sleep(0.04)


def drive(robots, routes, broker, outage, start_s):
    steps = max(map(len, routes))
    switches = {round(share * steps): act for share, act in zip(outage, (broker.close, broker.start), strict=True)}
    for step in range(steps):
        if step in switches:
            switches[step]()
        for robot, frames in zip(robots, routes, strict=True):
            if step < len(frames):
                show(robot, frames[step], start_s + STEP_S * step)


def start(stack, folder, scratch, broker):
    """The daemons, and a client for each."""
    shared = "--calibration", folder / "camera.yaml", "--threads", 1
    teaching = "--source", folder / "teach.mp4", "--poses", folder / "teach.tum", "--mode", "learn"
    cli("run", *teaching, *shared, "--memory", scratch / "taught")
    for number in range(ROBOTS):
        memory, settings = scratch / str(number), scratch / f"{number}.toml"
        cli("memory", "copy", "--memory", scratch / "taught", memory)
        settings.write_text(f'[mqtt]\nurl = "{broker.url}"\nsite = "site"\ndevice = "robot-{number}"\n')
        yield stack.enter_context(daemon(memory, "--config", settings, *shared)), Client(memory=memory)


def events_of_pass(client, number, since):
    client.call("pass_end")
    events = []
    while page := client.call("replay", since=events[-1]["seq"] if events else since):
        events += page
    return for_scoring(events, number)


def measure(folder):
    score, alerts, accepted = PatrolScore(site := read_site(folder)), set(), set()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(closing(Mosquitto(scratch)))
        robots, clients = zip(*start(stack, folder, scratch, broker), strict=True)
        for robot in robots:
            robot.wait_until_ready()
        for turn, (lap, outage) in enumerate(OUTAGES.items()):
            if turn:
                names = [each["id"] for each in clients[0].call("findings")]
                clients[0].call("accept", finding=names)
                accepted = {thing for thing, ids in score.ids.items() if ids & {f"0/{name}" for name in names}}
            frames, since = posed_frames(folder, lap), [robot.status()["last_seq"] for robot in robots]
            drive(robots, [route(frames, at + turn) for at in range(ROBOTS)], broker, outage, 1000 * turn)
            events = [it for at, client in enumerate(clients) for it in events_of_pass(client, at, since[at])]
            score.add_lap(lap, events)
            alerts |= raised(events)
    last_lap, accepted = PatrolScore(site), accepted & site.changes(lap).keys()
    last_lap.add_lap(lap, events)
    # A robot publishes a finding whenever it sees one that is open.
    unsilenced = [thing for thing in accepted if any(not name.startswith("0/") for name in last_lap.ids.get(thing, ()))]
    counts = [len(ids & alerts) for ids in score.ids.values()]
    return (
        folder.name,
        len(counts),
        sum(map(len, score.ids.values())),
        f"{sum(counts)} ({np.mean(counts):.2f})",
        counts.count(0),
        len(score.false & alerts),
        f"{len(accepted) - len(unsilenced)} of {len(accepted)}",
    )


if __name__ == "__main__":
    columns = [
        "Site",
        "Things found",
        "Findings of them",
        "Alerts (each)",
        "Without an alert",
        "False alerts",
        "Silenced",
    ]
    print_table(columns, (measure(Path(each)) for each in sys.argv[1:]))
