"""Times `memory merge` as its inputs grow: `python benchmarks/merge_size.py demo-out/memory`. It needs 17 GB of disk.

The inputs lie along one long route, and each has a fifth of its length in common with the next. They repeat that
memory's keyframes at their full size, and have a finding for every 50.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from harness import COMMAND, print_table

from edge_novelty.store import findings, passes
from edge_novelty.store.database import Database, WritableDatabase

SIZES = (10, 500, True), (10, 5000, True), (2, 200, False)  # memories, the keyframes of each, and with poses
STEP_M, PER_PLACE, PER_FINDING = 0.3, 10, 50


def add_keyframe(out, number, original, hint):
    place = (number - 1) // PER_PLACE + 1
    row = number, place, json.dumps(hint), uuid.uuid4().hex, original
    out.execute(
        "INSERT INTO keyframes SELECT ?, ?, 1, time, 1, ?, tag, descriptor, ?, date FROM model.keyframes WHERE id = ?",
        *row,
    )
    out.execute(
        """INSERT INTO keyframe_data SELECT ?1, json_set(frame, '$.index', ?1), unobserved, jpeg, tokens
        FROM model.keyframe_data WHERE id = ?2""",
        *(number, original),
    )
    out.execute("INSERT OR IGNORE INTO places (id, last_pass, uid) VALUES (?, 1, ?)", place, uuid.uuid4().hex)
    out.execute("INSERT INTO links SELECT ?1 - 1, ?1, 'next' WHERE ?1 > 1", number)


def add_finding(out, number, original, x_m):
    def shifted(point):
        return [point[0] + x_m, *point[1:]]

    where = {
        "position": shifted(original.position),
        "rays": [each._replace(origin=shifted(each.origin)) for each in original.rays],
        "anchors": {number: next(iter(original.anchors.values()))},
    }
    findings.save(out, replace(original, id=f"f{number}", state="open", place=number // PER_PLACE, **where), 1)


def make(folder, model, first, count, with_poses):
    originals = [each for (each,) in model.execute("SELECT id FROM keyframes WHERE taught")]
    thing = next(each for each in findings.load(model) if each.position and not each.moving)
    with closing(WritableDatabase(folder)) as out:
        out.execute("PRAGMA journal_mode = OFF").fetchall()
        out.execute("ATTACH ? AS model", str(model.path))
        with out.transaction():
            passes.save(out, passes.PassRecord(1, None, None, "learn", time.time()))
            for number, at in enumerate(range(first, first + count), 1):
                hint = [None, STEP_M * at, 0, 0.9, [-0.5, 0.5, -0.5, 0.5]] if with_poses else []
                add_keyframe(out, number, originals[at % len(originals)], hint)
                if number % PER_FINDING == 0:
                    add_finding(out, number, thing, STEP_M * at)
            passes.finish(out, 1, interrupted=False)
    return folder


def measure(model, memories, count, with_poses):
    with tempfile.TemporaryDirectory() as scratch:
        inputs = [make(Path(scratch, str(at)), model, at * count * 4 // 5, count, with_poses) for at in range(memories)]
        (settings := Path(scratch, "settings.toml")).write_text("threads = 1")
        command = [*COMMAND, "memory", "merge", *inputs, "--out", Path(scratch, "out"), "--config", settings]
        began_s = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            result, usage = json.load(process.stdout), os.wait4(process.pid, 0)[2]
        wall_s = time.perf_counter() - began_s
    return (
        f"{memories} of {count:,}" + ("" if with_poses else ", without poses"),
        f"{result['used_bytes'] / 1e9:.2f}",
        result["places"],
        result["open_findings"],
        f"{wall_s:.1f}",
        f"{usage.ru_utime + usage.ru_stime:.1f}",
        usage.ru_maxrss // 1000,
    )


if __name__ == "__main__":
    with closing(Database(Path(sys.argv[1]))) as database:
        columns = ["Memories", "GB", "Places", "Findings", "Seconds", "CPU seconds", "Peak MB"]
        print_table(columns, (measure(database, *each) for each in SIZES))
