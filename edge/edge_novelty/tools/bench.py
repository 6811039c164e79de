"""Times each stage on this device, on simulated frames."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator

from edge_novelty.errors import NoveltyError
from edge_novelty.progress import progress
from edge_novelty.settings import Settings
from edge_novelty.tools.simulator.worlds import arena, arena_lap, daylight, thing
from edge_novelty.watcher import Watcher
from novelty_streams.frames import Frame
from novelty_streams.images import decode_image, encode_image

_FRAMES_A_LAP, _WARM_UP_FRAMES = 40, 4


def _lap(lap: int, size: tuple[int, int]) -> list[bytes]:
    world = arena().with_(thing("ball", 0.55, 2.0), thing("bin", 1.2, -1.8)) if lap else arena()
    poses = progress(arena_lap(lap, _FRAMES_A_LAP), "Rendering", _FRAMES_A_LAP)
    return [
        encode_image(world.render(pose, daylight(lap), size, seed)[0], quality=85) for seed, pose in enumerate(poses)
    ]


def _timings(watcher: Watcher, jpegs: list[bytes], what: str) -> Iterator[dict[str, float]]:
    stopwatch = watcher.perception.stopwatch
    for index, jpeg in enumerate(progress(jpegs, what, len(jpegs))):
        stopwatch.seconds.clear()
        with stopwatch("decode"):
            image = decode_image(jpeg)
        with stopwatch("glance"):
            glance, _ = watcher.glance(Frame(image, watcher.attention.frames / 2))
        used_s = time.process_time()
        with stopwatch("look"):
            watcher.look_if_due(glance)
        if index >= _WARM_UP_FRAMES and "compare" in stopwatch.seconds:
            yield stopwatch.seconds | {"look_cpu": time.process_time() - used_s}


def run_bench(settings: Settings, size: tuple[int, int]) -> dict[str, object]:
    """Medians over the looks at revisited places, on a second lap."""
    stages = defaultdict(list)
    with Watcher(
        config=settings.model_copy(update={"memory": None, "poses": None, "calibration": None, "mode": "auto"})
    ) as watcher:
        for lap, what in enumerate(("First lap", "Second lap")):
            watcher.start_pass()
            for timings in _timings(watcher, _lap(lap, size), what):
                for stage, seconds in timings.items():
                    stages[stage].append(seconds)
        setup = {
            "engine": settings.engine,
            "filter": settings.filter,
            "provider": watcher.engine.provider,
            "threads": watcher.engine.runtime.threads,
        }
    if not stages:
        raise NoveltyError(
            "No place was recognised on the second lap, so there was nothing to time. Try a larger --size."
        )
    ms = {stage: round(1000 * statistics.median(seconds), 2) for stage, seconds in stages.items()}
    return setup | {
        "size": "{}x{}".format(*size),
        "ms": ms,
        "frames_per_s": round(1000 / (ms["decode"] + ms["glance"])),
        "looks_per_s": round(1000 / ms["look"], 1),
    }
