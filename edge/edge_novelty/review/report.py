"""One file about one pass: a page with its pictures inside, or a table."""

import base64
import json
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from edge_novelty.errors import NoveltyError
from edge_novelty.pictures import fitted
from edge_novelty.review.rendering import templates
from edge_novelty.review.table import write_table
from edge_novelty.store import inspection, keyframes, log, passes
from edge_novelty.store.database import Database
from edge_novelty.store.history import then_and_now
from novelty_models.arrays import Image
from novelty_streams.images import encode_image
from novelty_streams.messages import Message

_MOST_PICTURED = 200


def _inline(image: Image | None) -> str | None:
    return (
        None
        if image is None
        else "data:image/jpeg;base64," + base64.b64encode(encode_image(image, quality=80)).decode()
    )


def _with_pictures(database: Database, finding: Message, pass_number: int, pictured: bool) -> Message:
    then = now = None
    with suppress(NoveltyError):
        then, now = then_and_now(database, finding["id"], pass_number) if pictured else (None, None)
    return finding | {"then": _inline(then), "now": _inline(now)}


def _thumbnail(database: Database, place: str) -> str | None:
    stored = keyframes.picture(database, inspection.first_keyframe(database, int(place[1:])))
    return _inline(stored and fitted(stored[0], stored[1]["width"], stored[1]["height"], longest_px=200))


def _unjudged_stretches(visits: list[Message]) -> list[Message]:
    runs = [list(run) for _, run in groupby(visits, key=lambda visit: (visit["verdict"], visit["reason"]))]
    return [
        {
            "reason": run[0]["reason"] or "new_place",
            "first": run[0]["frame"],
            "last": run[-1]["frame"],
            "looks": len(run),
        }
        for run in runs
        if run[0]["verdict"] in ("unjudged", "new_place")
    ]


def _findings(database: Database, summary: Message) -> list[Message]:
    """Each with what that pass made of it, and its first sighting there."""
    states = {name: state for state in ("new", "still_there", "cleared") for name in summary[state]}
    listed = {each["id"]: each for each in inspection.list_findings(database, closed_too=True)}
    frames: dict[str, Message] = {}
    for event in log.stored(database, summary["pass"]):
        if event["topic"] == "finding":
            frames.setdefault(event["id"], event["frame"])
    return [listed[name] | {"state": states[name], "frame": frames.get(name)} for name in states if name in listed]


def _write_page(database: Database, summary: Message, findings: list[Message], out: Path) -> None:
    number = summary["pass"]
    visits = [each | {"references": None} for each in log.stored(database, number) if each["topic"] == "visit"]
    unchecked = [place for place in summary["places"] if place["state"] != "checked"]
    page = templates.get_template("report.html").render(
        camera=visits[0]["camera"] if visits else database.fact("camera"),
        summary=summary,
        findings=[_with_pictures(database, each, number, at < _MOST_PICTURED) for at, each in enumerate(findings)],
        elsewhere=[each for each in inspection.list_findings(database, True) if each["id"] in summary["not_seen"]],
        stretches=_unjudged_stretches(visits),
        unchecked=[
            each | {"picture": _thumbnail(database, each["place"]) if at < _MOST_PICTURED else None}
            for at, each in enumerate(unchecked)
        ],
    )
    out.write_text(page, encoding="utf-8")


def write_report(database: Database, out: Path, pass_number: int | None = None) -> None:
    """As a table if `out` ends in .csv or .json, and otherwise as a page."""
    number = pass_number or max(passes.numbers(database), default=0)
    if not (summary := passes.summary(database, number)):
        raise NoveltyError(f"The memory holds no pass {number}. `edge-novelty control passes` lists them.")
    findings = _findings(database, summary)
    out.touch(0o600)
    if out.suffix.lower() == ".json":
        out.write_text(json.dumps(summary | {"findings": findings}, indent=2), encoding="utf-8")
    elif out.suffix.lower() == ".csv":
        write_table(findings, number, out)
    else:
        _write_page(database, summary, findings, out)
