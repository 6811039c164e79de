"""Keeps arrays in a file, of which the kernel caches what fits. The head's examples would fill a laptop's memory."""

import mmap
import pickle
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
_ALIGNMENT_BYTES = 64


def spooled(items: Iterable[Item], folder: Path) -> list[Item]:
    """Read-only copies, whose contiguous arrays lie in a nameless file that ends with them."""
    records = []
    with tempfile.TemporaryFile(dir=folder) as file:
        for item in items:
            arrays: list[pickle.PickleBuffer] = []
            rest = pickle.dumps(item, protocol=5, buffer_callback=arrays.append)
            spans = []
            for array in arrays:
                start = file.seek(-file.tell() % _ALIGNMENT_BYTES, 1)
                spans.append(slice(start, start + file.write(array.raw())))
            records.append((rest, spans))
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    view = memoryview(mapped)
    return [pickle.loads(rest, buffers=[view[span] for span in spans]) for rest, spans in records]
