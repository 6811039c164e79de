"""Options that several commands share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from edge_novelty.choices import EngineName, FilterName, ProviderName
from edge_novelty.errors import NoveltyError

Config = Annotated[Path | None, Option(metavar="FILE.toml", help="A settings file. Options override it.")]
Source = Annotated[
    str | None,
    Option(
        metavar="SRC",
        help="/dev/videoN, a video, a folder of photos or videos, a ROS bag, rtsp://, http://, csi://N, zmq:// or zmq-sub://.",
    ),
]
Topic = Annotated[str | None, Option(help="The image topic in a ROS bag.")]
MemoryFolder = Annotated[Path | None, Option("--memory", metavar="DIR", help="The folder of the memory.")]
EngineOption = Annotated[EngineName | None, Option("--engine", help="deep by default; paper needs no download.")]
FilterOption = Annotated[FilterName | None, Option("--filter", help="The per-frame patch filter.")]
Provider = Annotated[ProviderName | None, Option(help="Where the models run. auto takes CUDA if it works.")]
Sensitivity = Annotated[float | None, Option(help="From 0 to 1; 0.5 by default. Higher finds more, and errs more.")]
Threads = Annotated[int | None, Option(help="The size of every thread pool.")]
Control = Annotated[str | None, Option("--control", metavar="ENDPOINT", help="Where the daemon takes commands.")]
Keys = Annotated[Path | None, Option(metavar="DIR", help="A folder made by `keys`.")]
TokenFile = Annotated[Path | None, Option(help="A copy of the daemon's control-token, for use from another machine.")]


def print_result(result: Any) -> None:
    print(json.dumps(result, indent=2))


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise NoveltyError(f"This needs {error.name}. Run `pip install '.[{name}]'` in the project's folder.") from None
