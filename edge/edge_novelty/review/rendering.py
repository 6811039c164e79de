"""The templates, with everything that goes into them escaped."""

from datetime import datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from edge_novelty.dates import is_date

STATIC = Path(__file__).parent / "static"


def _when(time_s: float | None) -> str:
    if time_s is None:
        return ""
    if is_date(time_s):
        return datetime.fromtimestamp(time_s).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
    return f"{time_s:.1f} s"


templates = Environment(
    loader=FileSystemLoader([STATIC.parent / "templates", STATIC]), autoescape=True, undefined=StrictUndefined
)
templates.filters.update(when=_when, words=lambda name: (name or "").replace("_", " "))
