"""Teaches the simulated arena, changes it, and inspects it through the real pipeline."""

import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_novelty.choices import Mode
from edge_novelty.daemon.outputs import EventFile, Narrator
from edge_novelty.errors import NoveltyError
from edge_novelty.pictures import side_by_side
from edge_novelty.progress import progress
from edge_novelty.review.report import write_report
from edge_novelty.settings import Settings
from edge_novelty.store.database import Database
from edge_novelty.store.history import then_and_now
from edge_novelty.tools.simulator.renderer import World
from edge_novelty.tools.simulator.worlds import arena, arena_lap, daylight, thing
from edge_novelty.watcher import Watcher
from novelty_streams.images import write_image
from novelty_streams.messages import Message, decode_mask

_MARKER = ".edge-novelty-demo"
_FRAMES_A_LAP, _STEP_S = 40, 0.5
_ADDED = (thing("ball", 0.55, 2.0), thing("box", -2.0, -0.4), thing("bin", 1.2, -1.8))
_REMOVED = thing("extinguisher", -1.45, 1.75)


@dataclass(frozen=True)
class DemoResult:
    subjects: dict[str, str]  # by finding: the thing that it mostly outlines, or "nothing"
    changed: list[str]


def _drive(world: World, lap: int, mode: Mode, settings: Settings, tell: Callable[[Message], None]) -> None:
    with Watcher(config=settings.model_copy(update={"mode": mode})) as watcher:
        poses = arena_lap(lap, _FRAMES_A_LAP)
        for index, pose in enumerate(progress(poses, f"Lap {lap + 1}, {mode}", len(poses))):
            picture, _ = world.render(pose, daylight(lap), seed=index)
            for event in watcher.process(picture, 60.0 * lap + _STEP_S * index):
                tell(event)


def _subject(finding: Message, world: World, lap: int) -> str:
    """By the renderer's truth, in a world that holds both what came and what went."""
    _, ids = world.render(arena_lap(lap, _FRAMES_A_LAP)[finding["frame"]["index"]], daylight(lap))
    under = ids[decode_mask(finding["mask"])]
    names = [solid.name for solid in world.solids if solid.name and world.mask(under, solid.name).mean() > 0.3]
    return names[0] if names else "nothing"


def _make_room(out: Path) -> None:
    if out.is_dir() and any(out.iterdir()) and not (out / _MARKER).exists():
        raise NoveltyError(f"{out} holds other files. Give --out a new or empty folder.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()
    shutil.rmtree(out / "memory", ignore_errors=True)
    for picture in out.glob("finding-*.jpg"):
        picture.unlink()


def run_demo(out: Path, settings: Settings) -> DemoResult:
    _make_room(out)
    settings, narrator = settings.model_copy(update={"memory": out / "memory", "camera": "demo"}), Narrator()
    before, after, news = arena().with_(_REMOVED), arena().with_(*_ADDED), list[Message]()
    _drive(before, 0, "learn", settings, lambda _: None)
    with closing(EventFile(out / "events.jsonl")) as events:

        def tell(event: Message) -> None:
            events(event)
            narrator(event)
            news.extend([event] if event.get("state") == "new" else [])

        _drive(after, 1, "inspect", settings, tell)
    with closing(Database(out / "memory")) as database:
        for finding in news:
            then, now = then_and_now(database, finding["id"])
            panels = ("then", np.zeros_like(now) if then is None else then), (f"now: {finding['change']}", now)
            write_image(out / f"finding-{finding['id']}.jpg", side_by_side(*panels))
        write_report(database, out / "report.html")
    subjects = {finding["id"]: _subject(finding, after.with_(_REMOVED), 1) for finding in news}
    return DemoResult(subjects, [solid.name for solid in (*_ADDED, _REMOVED)])
