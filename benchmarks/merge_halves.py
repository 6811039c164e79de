"""Merges two memories that each know half of a labelled site: `python benchmarks/merge_halves.py SITE`.

Each learns 55% of the loop, and patrols that part of the first lap. The merged memory then patrols all of the second.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import cli, for_scoring, posed_frames, print_table, raised

from edge_novelty import Watcher
from edge_novelty.tools.evaluation.sites import read_site
from edge_novelty.tools.evaluation.whole_patrols import PatrolScore

HALVES = {"first": (0, 0.55), "second": (0.45, 1)}


def drive(site, memory, lap, part=(0, 1)):
    """The things that got an alert, and the events."""
    frames, mode = posed_frames(site.folder, lap), "learn" if lap == "teach" else "auto"
    with Watcher(memory, mode=mode, calibration=site.folder / "camera.yaml", threads=1) as watcher:
        chosen = frames[round(part[0] * len(frames)) : round(part[1] * len(frames))]
        events = [it for each in chosen for it in watcher.process(each.image, each.time_s, each.meta)]
        events = for_scoring(events + watcher.end_pass(), memory.name)
    (score := PatrolScore(site)).add_lap(lap, events)
    return {thing for thing, ids in score.ids.items() if ids & raised(events)}, events


def measure(site, scratch):
    known = set()
    for name, part in HALVES.items():
        drive(site, scratch / name, "teach", part)
        known |= drive(site, scratch / name, "lap1", part)[0]
    cli("memory", "merge", *(scratch / name for name in HALVES), "--out", scratch / "merged")
    things, events = drive(site, scratch / "merged", "lap2")
    verdicts = Counter(each["verdict"] for each in events if each["topic"] == "visit")
    places = [each["state"] for each in events[-1]["places"]]
    return (
        f"{verdicts['changed'] + verdicts['unchanged']} of {verdicts.total()}",
        f"{places.count('checked')} of {len(places)}",
        f"{len(things & known)} of {len(known & site.changes('lap2').keys())}",
        len(things - known),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        columns = ["Looks judged", "Places checked", "Known things raised again", "Other things raised"]
        print_table(columns, [measure(read_site(Path(sys.argv[1])), Path(folder))])
