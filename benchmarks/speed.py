"""The speed table, each figure a ratio from one run. Run it on a machine that is doing nothing else.

python benchmarks/speed.py [--peer PYTHON_WITH_ANOMALIB] [ROW ...]
"""

import argparse
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import cv2
import numpy as np
from harness import COMMAND, Running, cli, daemon, data_folder, lap_jpegs, print_table

from edge_novelty import Segmenter, Watcher
from edge_novelty.cases import read_cases
from edge_novelty.daemon.running import ENOUGH_PIXELS
from edge_novelty.map.hints import Hint
from edge_novelty.map.keyframes import Keyframe
from edge_novelty.map.links import Link
from edge_novelty.map.site import Growth, NewKeyframe
from edge_novelty.settings import Settings
from edge_novelty.store import keyframes
from edge_novelty.store.memory import Memory
from novelty_models.arrays import resized, unit_rows
from novelty_models.attention.saliency import GLANCE_SHAPE, salient_patches, shrunk
from novelty_models.filters import NoveltyFilter
from novelty_models.serial import serial_libraries
from novelty_streams import FrameSender, subscribe
from novelty_streams.frame_messages import unpack_frame
from novelty_streams.images import decode_image, encode_image, read_image

Rows = Iterator[tuple[str, str]]
VGA = (640, 480)


def median_ms(calls: Iterator[Callable[[], object]] | list[Callable[[], object]]) -> float:
    seconds = []
    for call in calls:
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    return 1000 * statistics.median(seconds)


def campus(name: str) -> list[Path]:
    return sorted((data_folder() / "patrols/campus" / name).iterdir())


def peer_ms(pixels: int = 448 * 336) -> float:
    if not OPTIONS.peer:
        return float("nan")
    script = [OPTIONS.peer, Path(__file__).with_name("anomalydino.py"), str(pixels), campus("inspect")[0].parent]
    return float(subprocess.run(script, check=True, capture_output=True, text=True).stdout.split()[-1])


def judged_ms(watcher: Watcher, photos: list[Path]) -> float:
    """Over the frames that were compared with five references."""
    seconds = []
    for index, path in enumerate(photos):
        began = time.perf_counter()
        events = watcher.process(read_image(path), index, name=path.name)
        seconds += [time.perf_counter() - began] * any(len(event.get("references", ())) == 5 for event in events)
    return 1000 * statistics.median(seconds)


def look(scratch: Path) -> Rows:
    """In three turns, since other work on a shared host can slow either side by a third for a while."""
    cli("run", "--source", campus("teach")[0].parent, "--memory", scratch / "taught", "--mode", "learn")
    turns = []
    for turn in range(3):
        with Watcher(shutil.copytree(scratch / "taught", scratch / str(turn)), mode="inspect") as watcher:
            turns.append((judged_ms(watcher, campus("inspect")), peer_ms()))
    ours, theirs = np.median(turns, axis=0)
    ratios = ", ".join(f"{peer / own:.2f}" for own, peer in turns)
    yield "A campus frame, whole", f"{ours:.0f} ms; AnomalyDINO {theirs:.0f} ms: {theirs / ours:.2f}x faster ({ratios})"
    small = peer_ms(256 * 256)
    yield "The same, against its default size", f"AnomalyDINO {small:.0f} ms: {small / ours:.2f}x faster"


def filters(_: Path) -> Rows:
    jpegs = [encode_image(resized(read_image(path), VGA[::-1]), quality=90) for path in campus("inspect")]
    images, random = list(map(decode_image, jpegs)), np.random.default_rng(0)
    for kind in ("gwr", "ipca", "hybrid"):
        full = NoveltyFilter(kind)
        for _ in range(150):
            full.learn(unit_rows(random.random((3, 1728), np.float32) ** 6).repeat(3, axis=0))
        for image in images * 3:
            full.learn(salient_patches(shrunk(image)).vectors)
        decode = median_ms(
            [partial(cv2.imdecode, np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR) for jpeg in jpegs * 3]
        )
        ours = median_ms(
            [lambda image=image, full=full: full.judge(salient_patches(shrunk(image)).vectors) for image in images * 3]
        )
        name = f"Saliency, patches and {kind}" + " (the default)" * (kind == Settings().filter)
        yield name, f"{ours:.2f} ms at {full.model.size}; decoding {decode:.2f} ms: {ours / decode:.2f}x"


def stream(running: Running, jpegs: list[bytes], seconds: float) -> tuple[dict[str, float], float]:
    """Thirty frames a second. Returns what the status counted meanwhile, and the share of a core."""
    before, cpu_s, began = running.status(), running.cpu_s(), time.monotonic()
    with FrameSender(running.frames) as sender:
        for index, jpeg in enumerate(itertools.islice(itertools.cycle(jpegs), round(30 * seconds))):
            time.sleep(max(began + index / 30 - time.monotonic(), 0))
            sender.send(jpeg, time.time())
    share = (running.cpu_s() - cpu_s) / (time.monotonic() - began)
    time.sleep(0.1)
    return {
        key: value - before[key] for key, value in running.status().items() if key.startswith(("frames", "looks"))
    }, share


def live(scratch: Path) -> Rows:
    with Watcher(scratch, mode="learn") as watcher:
        for index, jpeg in enumerate(lap_jpegs(0, 80, VGA)):
            watcher.process(decode_image(jpeg), index / 4)
    jpegs, delays = lap_jpegs(1, 450, VGA, things=True), []
    with tempfile.TemporaryDirectory() as copy, Watcher(shutil.copytree(scratch, Path(copy, "memory"))) as watcher:
        look_ms = median_ms([partial(_receive, watcher, jpeg, index) for index, jpeg in enumerate(jpegs[::9])])
    with daemon(scratch) as running:
        running.wait_until_ready()
        findings = (event for event in subscribe(running.publish) if event["topic"] == "finding")
        threading.Thread(
            target=lambda: [delays.append(time.time() - event["time"]) for event in findings], daemon=True
        ).start()
        counts, _ = stream(running, jpegs, 30)
    rate, p95 = counts["looks"] / 30, np.quantile(delays, 0.95)
    yield "30 frames a second, moving", f"{counts['frames_filtered'] / 900:.1%} filtered; {rate:.1f} looks a second"
    yield (
        "From frame to subscriber, p95",
        f"{1000 * p95:.0f} ms over {len(delays)} messages: {1000 * p95 / look_ms:.1f} looks of {look_ms:.0f} ms",
    )
    (scratch / "limit.toml").write_text("cpu_limit_cores = 0.6")
    with daemon(scratch, "--config", scratch / "limit.toml") as running:
        running.wait_until_ready()
        counts, share = stream(running, jpegs, 15)
    yield "Moving, with `cpu_limit_cores = 0.6`", f"{share:.0%} of one core; {counts['looks'] / 15:.1f} looks a second"


def still(scratch: Path) -> Rows:
    image, random = resized(read_image(campus("teach")[0]), VGA[::-1]), np.random.default_rng(0)
    jpegs = [
        encode_image(np.clip(image + random.normal(0, 2, image.shape), 0, 255).astype(np.uint8), quality=85)
        for _ in range(30)
    ]
    with daemon(scratch) as running:
        running.wait_until_ready()
        stream(running, jpegs, 20)  # until idle looks have thinned out
        counts, share = stream(running, jpegs, 30)
    yield "30 frames a second, still", f"{share:.1%} of one core; {counts['frames_filtered'] / 900:.1%} filtered"


def _receive(watcher: Watcher, jpeg: bytes, time_s: float) -> None:
    watcher.look_if_due(watcher.glance(unpack_frame([b"{}", jpeg], time_s, ENOUGH_PIXELS))[0])


def large(scratch: Path) -> Rows:
    cli("run", "--source", campus("teach")[0].parent, "--memory", scratch, "--mode", "learn")
    costs = {}
    for size in (VGA, (1920, 1080), (3840, 2160)):
        jpegs = [encode_image(resized(read_image(path), size[::-1])) for path in campus("inspect")[6:26]]
        plumbing = median_ms(
            [
                lambda jpeg=jpeg: cv2.resize(
                    cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1), VGA, interpolation=cv2.INTER_AREA
                )
                for jpeg in jpegs
            ]
        )
        with Watcher(scratch, mode="inspect") as watcher:
            costs[size] = median_ms([partial(_receive, watcher, jpeg, at) for at, jpeg in enumerate(jpegs)])
        if size != VGA:
            yield (
                f"{size[1]}p, a frame with its look",
                f"{costs[size] - costs[VGA]:+.0f} ms on 640x480; decoding and one resize take {plumbing:.0f} ms",
            )


def _pad_memory(folder: Path, views: int) -> None:
    """With the taught keyframes again, their token channels shuffled so that each is of another place."""
    memory, random = Memory(folder), np.random.default_rng(0)
    site, tag = memory.site, memory.database.fact("tag")
    taught = [site.keyframe(at) for at in site.index["id"][:100].tolist()]

    def write() -> None:
        for count, each in enumerate(itertools.islice(itertools.cycle(taught), views - len(site.index)), 1):
            view = replace(each.view, tokens=random.permutation(each.view.tokens, axis=3))
            keyframe = Keyframe(site.last_keyframe + count, site.last_place + 1 + count // 10, each.frame, view)
            links = [Link(keyframe.id - 1, keyframe.id, "next")] * (count > 1)
            keyframes.grow(memory.database, Growth(NewKeyframe(keyframe, Hint(), 1, True), links), 0, tag)

    memory.must_commit([], write)
    memory.database.shrink()
    memory.close()


def first_event_s(*arguments: object) -> float:
    began = time.perf_counter()
    with subprocess.Popen(
        [*COMMAND, "run", "--events", "-", *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        next(line for line in run.stdout if b'"visit"' in line)
        return time.perf_counter() - began


def many_views(scratch: Path) -> Rows:
    cli("run", "--source", campus("teach")[0].parent, "--memory", scratch, "--mode", "learn")
    (scratch / "big.toml").write_text('quota_bytes = 4_000_000_000\nmode = "inspect"')
    looks, starts = [], []
    for views in (100, 10_000):
        _pad_memory(scratch, views)
        starts.append(
            min(
                first_event_s("--source", campus("inspect")[8], "--memory", scratch, "--config", scratch / "big.toml")
                for _ in range(3)
            )
        )
        with Watcher(scratch, scratch / "big.toml") as watcher:
            looks.append(judged_ms(watcher, campus("inspect")[:40]))
    with daemon(scratch, "--config", scratch / "big.toml") as running:
        running.wait_until_ready()
        stream(running, [path.read_bytes() for path in campus("inspect") for _ in range(4)], 13)
        resident = running.resident_mb()
    disk = (scratch / "memory.db").stat().st_size / 10_000 / 1000
    yield (
        "10,000 views against 100",
        f"a look {looks[1] / looks[0]:.2f}x; start-up {starts[1] - starts[0]:+.2f} s;"
        f" {resident:.0f} MB resident; {disk:.0f} kB a view",
    )


def start(scratch: Path) -> Rows:
    def seconds(*command: object) -> float:
        return median_ms([partial(subprocess.run, list(map(str, command)), check=True, capture_output=True)] * 5) / 1000

    imports = seconds(sys.executable, "-c", "import numba, onnxruntime, cv2")
    first = statistics.median(
        first_event_s("--source", campus("inspect")[0], "--memory", scratch / str(at)) for at in range(5)
    )
    yield (
        "The first frame's visit",
        f"{first:.2f} s; importing numba, ONNX Runtime and OpenCV {imports:.2f} s: {first / imports:.1f}x",
    )
    yield "`--help`", f"{seconds(*COMMAND, '--help'):.2f} s"
    yield (
        "`segment` on one pair",
        f"{seconds(*COMMAND, 'segment', campus('inspect')[0], campus('teach')[0], '--out', scratch):.2f} s",
    )


def segmenting(scratch: Path) -> Rows:
    cases = read_cases(data_folder() / "cases/streets/cases.jsonl")
    segmenter = Segmenter(engine="paper")
    ours = median_ms([partial(segmenter.segment, case.query, case.references) for case in cases])
    yield "`--engine paper`, 640x480, five references", f"{ours:.0f} ms: {ours / peer_ms():.1f}x AnomalyDINO's time"
    photos = [
        sorted((data_folder() / "routes/campus" / name).iterdir()) for name in ("day_left", "night_right", "day_right")
    ]
    queries = [(query, at % 200) for at, query in enumerate(photos[0] + photos[1] + photos[0][:100])]
    lines = (
        cases[0].model_copy(update={"id": str(n), "query": query, "references": photos[2][max(at - 2, 0) :][:5]})
        for n, (query, at) in enumerate(queries)
    )
    (scratch / "cases.jsonl").write_text("\n".join(line.model_dump_json() for line in lines))
    took = median_ms([partial(cli, "segment", "--cases", scratch / "cases.jsonl", "--out", scratch)])
    yield "`segment` on 500 cases that share references", f"{took / 1000:.0f} s: {took / 500:.0f} ms a case"


def replay(scratch: Path) -> Rows:
    with Watcher(scratch) as watcher:
        (visit,) = watcher.process(np.random.default_rng(0).integers(0, 255, GLANCE_SHAPE, np.uint8), 0)
        watcher.memory.commit([visit | {"references": [visit["frame"]] * 5} for _ in range(99_999)])
    with daemon(scratch) as running:
        running.wait_until_ready()
        took = median_ms(
            [lambda: next(event for event in subscribe(running.publish, since=0) if event.get("seq") == 100_000)]
        )
    yield "Replaying 100,000 events", f"{took / 1000:.1f} s"


ROWS = {row.__name__: row for row in (look, filters, live, still, large, many_views, start, segmenting, replay)}


def measured() -> Rows:
    for name in OPTIONS.rows or ROWS:
        with tempfile.TemporaryDirectory() as scratch:
            yield from ROWS[name](Path(scratch))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer")
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    OPTIONS = parser.parse_args()
    with serial_libraries():
        print_table(["Work", "Measured"], measured())
