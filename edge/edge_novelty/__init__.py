"""Tells a moving camera what is different since it last came by."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from edge_novelty.errors import NoveltyError

# Both are read when their library loads, whoever imports it first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from edge_novelty.segmenting import Segmenter, segment
    from edge_novelty.watcher import Watcher

__all__ = ["NoveltyError", "Segmenter", "Watcher", "segment"]
_HOMES = {"Watcher": "watcher", "Segmenter": "segmenting", "segment": "segmenting"}


def __getattr__(name: str) -> Any:
    """Loads numba and ONNX Runtime only for those who need them."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
