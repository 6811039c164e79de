"""The templates, with everything that goes into them escaped."""

from datetime import datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

STATIC = Path(__file__).parent / "static"
_EARLIEST_DATE_S, _LATEST_DATE_S = 10**8, 10**11  # below this, a time counts from a recording's start


def _when(time_s: float | None) -> str:
    if time_s is None:
        return ""
    if _EARLIEST_DATE_S < time_s < _LATEST_DATE_S:
        return datetime.fromtimestamp(time_s).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
    return f"{time_s:.1f} s"


templates = Environment(
    loader=FileSystemLoader([STATIC.parent / "templates", STATIC]), autoescape=True, undefined=StrictUndefined
)
templates.filters.update(when=_when, words=lambda name: (name or "").replace("_", " "))
