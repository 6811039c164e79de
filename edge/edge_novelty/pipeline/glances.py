"""The upper path, run on every frame: quality gate, saliency and the patch filter."""

import threading
from dataclasses import dataclass, field

import cv2
import numpy as np

from edge_novelty.memory.database import Database
from edge_novelty.memory.store import Memory
from edge_novelty.settings import Settings
from novelty_models.arrays import Floats, Image, Mask, area_mask, resized
from novelty_models.attention.quality import frame_fault
from novelty_models.attention.saliency import GLANCE_SHAPE, PATCH_LENGTH, SalientPatches, salient_patches, shrunk
from novelty_models.filters import FilterKind, NoveltyFilter, Preset
from novelty_streams.frames import Frame
from novelty_streams.messages import Message

_LONGEST_STEP_S, _ASSUMED_STEP_S, _SPARSE_STEP_S = 30.0, 1 / 30, 2.0
_STEP_BACK_S = 0.2  # how long is taken to have passed when the frames' clock goes backwards
_PATCH_MESSAGE_EVERY_S, _SAVE_EVERY_S, _FIRST_SAVE_S = 0.5, 300.0, 20.0
_VIEWS_TO_REBUILD_FROM, _NOTICEABLE_LEVELS = 300, 12
_NO_PATCHES = SalientPatches(np.zeros((0, 2), int), np.zeros((0, PATCH_LENGTH), np.float32))


@dataclass(frozen=True, eq=False)
class Glance:
    source: Frame
    frame: Message  # as messages give it
    clock_s: float  # since the pass began; steady, whatever the frames' own clock does
    step_s: float  # since the frame before
    fault: str | None = None
    thumbnail: Image | None = None
    patches: SalientPatches = _NO_PATCHES
    scores: Floats = field(default_factory=lambda: np.zeros(0))
    novel: Mask = field(default_factory=lambda: np.zeros(0, bool))

    @property
    def is_photo(self) -> bool:
        """One of a sparse series, not of a video."""
        return self.source.name is not None or self.step_s >= _SPARSE_STEP_S


def noticeable(thumbnail: Image, other: Image) -> Mask:
    return cv2.absdiff(thumbnail, other) > _NOTICEABLE_LEVELS


def _clear_of(patches: SalientPatches, areas: Mask | None) -> Mask:
    if areas is None:
        return np.ones(len(patches.centres), bool)
    boxes = patches.boxes(areas.shape[1], areas.shape[0])
    return np.array([not areas[top:bottom, left:right].any() for left, top, right, bottom in boxes], bool)


def stored_filter(database: Database, kind: FilterKind, preset: Preset) -> NoveltyFilter | None:
    """None if there is none, or it is damaged."""
    loaded = NoveltyFilter(kind, preset)
    try:
        loaded.restore(database.value("SELECT state FROM filters WHERE name = ?", loaded.name) or b"")
    except ValueError:
        return None
    return loaded


class Attention:
    """`glance` may run on one thread while another calls the rest."""

    def __init__(self, memory: Memory, settings: Settings) -> None:
        self._memory, self._settings, self._lock = memory, settings, threading.Lock()
        self._ignored = area_mask(settings.ignore, GLANCE_SHAPE) if settings.ignore else None
        self._time_s: float | None = None
        self.clock_s, self._patch_message_s, self._save_at_s, self._unsaved = 0.0, -np.inf, _FIRST_SAVE_S, False
        self.frames = self.filtered = self.rejected = 0
        self.load_filter()

    def load_filter(self) -> None:
        """From its stored state, or else from the stored views."""
        kind, preset = self._settings.filter, self._settings.filter_preset
        if (loaded := stored_filter(self._memory.database, kind, preset)) is None:
            loaded = NoveltyFilter(kind, preset)
            ids = self._memory.views.index["id"]
            for view_id in ids[:: len(ids) // _VIEWS_TO_REBUILD_FROM + 1].tolist():
                if stored := self._memory.views.get(view_id):
                    patches = salient_patches(shrunk(stored.view.image))
                    loaded.learn(patches.vectors[_clear_of(patches, stored.view.unobserved)])
            self._unsaved = bool(len(ids))
        self.filter = loaded
        self._cleared: tuple[Image, Mask | None] | None = None

    def glance(self, source: Frame, index: int | None = None) -> Glance:
        step_s = 0.0 if self._time_s is None else source.time_s - self._time_s
        self.clock_s += min(step_s, _LONGEST_STEP_S) if step_s > 0 else _STEP_BACK_S if step_s else _ASSUMED_STEP_S
        width, height = source.size
        index = self.frames if index is None else index
        frame = {
            "index": index,
            "name": source.name,
            "time": source.time_s,
            "width": width,
            "height": height,
            "meta": source.meta,
        }
        common = source, frame, self.clock_s, step_s
        self._time_s, self.frames = source.time_s, self.frames + 1
        if source.image is None:
            self.rejected += 1
            return Glance(*common, fault="unreadable")
        small = shrunk(source.image)
        if self._ignored is not None:
            small = small.copy()
            small[self._ignored] = np.median(small[::8, ::8].reshape(-1, 3), axis=0)
        thumbnail = resized(small, (GLANCE_SHAPE[0] // 2, GLANCE_SHAPE[1] // 2))
        if fault := frame_fault(source.image, small):
            self.rejected += 1
            return Glance(*common, fault, thumbnail)
        patches = salient_patches(small)
        with self._lock:
            scores, novel = self.filter.judge(patches.vectors)
        self.filtered += 1
        if novel.any():
            novel &= _clear_of(patches, self._ignored) & ~self._already_cleared(patches, thumbnail)
        return Glance(*common, None, thumbnail, patches, scores, novel)

    def _already_cleared(self, patches: SalientPatches, thumbnail: Image) -> Mask:
        """Noise moves a still camera's salient points onto patches that the filter has not met, but a look has."""
        if (cleared := self._cleared) is None:
            return np.zeros(len(patches.centres), bool)
        return _clear_of(patches, noticeable(thumbnail, cleared[0]).max(axis=2)) & _clear_of(patches, cleared[1])

    def patch_messages(self, glance: Glance) -> list[Message]:
        if not glance.novel.any() or glance.clock_s - self._patch_message_s < _PATCH_MESSAGE_EVERY_S:
            return []
        self._patch_message_s, frame = glance.clock_s, glance.frame
        boxes = glance.patches.boxes(frame["width"], frame["height"])[glance.novel].tolist()
        scores = [round(score, 4) for score in glance.scores[glance.novel].tolist()]
        return [self._memory.message("patch", frame["time"], frame=frame, boxes=boxes, scores=scores)]

    def learn(self, glance: Glance, unobserved: Mask | None) -> None:
        """Only what a look has cleared."""
        with self._lock:
            self.filter.learn(glance.patches.vectors[_clear_of(glance.patches, unobserved)])
        assert glance.thumbnail is not None
        self._cleared, self._unsaved = (glance.thumbnail, unobserved), True
        if glance.clock_s >= self._save_at_s:
            self._save_at_s = glance.clock_s + _SAVE_EVERY_S
            self.save()

    def save(self) -> None:
        def write() -> None:
            self._memory.database.execute(
                "INSERT OR REPLACE INTO filters VALUES (?, ?)", self.filter.name, self.filter.to_bytes()
            )

        if self._unsaved:
            self._unsaved = not self._memory.commit([], write)
