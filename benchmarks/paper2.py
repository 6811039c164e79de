"""Vieira Neto and Nehmzow's four experiments in the simulator, and the office patrol. Draws their figures 2 and 6."""

import os
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
from harness import evaluate, print_table

from edge_novelty.pictures import annotated, patch_sheet, side_by_side
from edge_novelty.tools.evaluation.patches import assess, usable_patches
from edge_novelty.tools.simulator.renderer import Pose, Solid, World
from edge_novelty.tools.simulator.worlds import arena, arena_lap, corridor, corridor_lap, daylight, thing
from novelty_models.filters import NoveltyFilter
from novelty_streams.images import write_image

SIZE, LIGHT_VARIATION = (304, 240), 0.3  # the paper's rooms had steady electric light
HERE, BESIDE, ACROSS = (0.55, 2.0), (0.1, 2.05), (-1.9, -0.6)
# The world, its laps and how many make a round, what is known, and what is put in for each inspection.
EXPERIMENTS: dict[str, tuple[Callable[[], World], Callable[[int], list[Pose]], int, list[Solid], list[Solid]]] = {
    "1": (arena, arena_lap, 5, [], [thing("ball", *HERE), thing("box", *HERE)]),
    "2": (arena, arena_lap, 5, [thing("ball", *HERE)], [thing("box", *BESIDE), thing("box", *ACROSS)]),
    "3": (arena, arena_lap, 5, [thing("box", *HERE)], [thing("ball", *BESIDE), thing("ball", *ACROSS)]),
    "4": (corridor, corridor_lap, 3, [], [thing(name, 1.5, 0.75) for name in ("bag", "bin", "board")]),
}
FILTERS = list(product(("calibrated", "paper"), ("gwr", "ipca", "hybrid")))


def one_round(world: World, route: Callable[[int], list[Pose]], laps: range, novel: str) -> list[tuple]:
    frames = []
    for lap in laps:
        for seed, pose in enumerate(route(lap)):
            picture, ids = world.render(pose, daylight(lap, LIGHT_VARIATION), SIZE, seed)
            if patches := usable_patches(picture):
                frames.append((patches, world.mask(ids, novel), np.ones(ids.shape, bool)))
    return frames


def experiment(name: str) -> list[list[object]]:
    build, route, laps, known, added = EXPERIMENTS[name]
    world, rows = build().with_(*known), []
    explored = one_round(world, route, range(laps), "none")
    inspected = [
        frame for solid in added for frame in one_round(world.with_(solid), route, range(laps, 2 * laps), solid.name)
    ]
    for preset, kind in FILTERS:
        NoveltyFilter(kind, preset).learn(explored[0][0].vectors)  # compiles its kernels
        patch_filter, began = NoveltyFilter(kind, preset), time.perf_counter()
        for patches, *_ in explored:
            patch_filter.learn(patches.vectors)
        learned = time.perf_counter()
        for patches, *_ in inspected:
            patch_filter.judge(patches.vectors)
        speeds = (
            f"{1e3 * (learned - began) / len(explored):.2f}",
            f"{1e3 * (time.perf_counter() - learned) / len(inspected):.2f}",
        )
        rows.append([name, kind, preset, *figures(assess(patch_filter, inspected)), *speeds])
        if (name, kind, preset) == ("2", "gwr", "calibrated"):
            draw(world.with_(added[0]), patch_filter)
    return rows


def figures(result: dict) -> list[object]:
    size = ", ".join(f"{count} {what}" for what, count in result["model"].items() if what != "edges")
    if result["p"] is None:
        return ["undefined"] * 3 + [size]
    return [
        f"{result['cramers_v']:.2f}",
        f"{result['uncertainty_coefficient']:.2f}",
        f"{result['chi_squared']:.0f}",
        size,
    ]


def draw(world: World, patch_filter: NoveltyFilter) -> None:
    picture, _ = world.render(arena_lap(6)[5], daylight(6, LIGHT_VARIATION), SIZE)
    patches = usable_patches(picture)
    points = annotated(picture, [], patches, patch_filter.judge(patches.vectors)[1])
    sheet = patch_sheet(patch_filter.model.prototypes()[:108], columns=12)
    write_image(Path(__file__).parent.parent / "docs/patches.jpg", side_by_side(("learned", sheet), ("judged", points)))


if __name__ == "__main__":
    header = [
        "Experiment",
        "Filter",
        "Preset",
        "V",
        "U",
        "Chi-squared",
        "Model",
        "Learn, ms a frame",
        "Judge, ms a frame",
    ]
    print_table(header, (row for name in EXPERIMENTS for row in experiment(name)))
    if data := os.environ.get("EDGE_NOVELTY_DATA"):
        office = Path(data) / "patrols/office"
        passes = ["--learn", office / "teach", "--inspect", office / "inspect", "--truth", office / "truth.json"]
        print_table(
            header[:7],
            (
                ["office", kind, preset, *figures(evaluate("patches", *passes, "--filter", kind, "--preset", preset))]
                for preset, kind in FILTERS
            ),
        )
