"""One HTML file about one pass, with its pictures inside."""

import base64
from collections import Counter
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from edge_novelty.errors import NoveltyError
from edge_novelty.memory import inspection, log
from edge_novelty.memory.database import Database
from edge_novelty.memory.findings import then_and_now
from edge_novelty.memory.views import view_picture
from edge_novelty.pictures import fitted
from edge_novelty.review.rendering import templates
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


def _with_pictures(database: Database, finding: Message, pictured: bool) -> Message:
    then = now = None
    with suppress(NoveltyError):
        then, now = then_and_now(database, finding["id"]) if pictured else (None, None)
    return finding | {"then": _inline(then), "now": _inline(now)}


def _thumbnail(database: Database, place: str) -> str | None:
    stored = view_picture(database, database.value("SELECT min(id) FROM views WHERE place = ?", int(place[1:])))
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


def write_report(database: Database, out: Path, pass_number: int | None = None) -> None:
    if pass_number is None:
        pass_number = database.value("SELECT max(last_pass) FROM places WHERE verdict IS NOT NULL") or 0
        latest = database.execute(
            "SELECT DISTINCT pass FROM events WHERE pass > ? ORDER BY pass DESC", pass_number
        ).fetchall()
        visited = (
            number for (number,) in latest if any(each["topic"] == "visit" for each in log.stored(database, number))
        )
        pass_number = next(visited, pass_number)
    visits, findings = list[Message](), dict[str, Message]()
    for event in log.stored(database, pass_number):
        if event["topic"] == "visit":
            visits.append(event | {"references": None})
        elif event["topic"] == "finding":
            findings.setdefault(event["id"], event | {"mask": None})["confidence"] = event["confidence"]
    if not visits:
        raise NoveltyError(
            f"The memory holds no visits of pass {pass_number}. Run the daemon first, or choose another --pass."
        )
    for finding_id, finding in findings.items():
        finding["state"] = database.value("SELECT state FROM findings WHERE id = ?", finding_id) or "pruned"
    ordered = sorted(findings.values(), key=lambda finding: finding["state"] != "open")
    checked = _places_checked(database, visits, pass_number)
    known = [place for place in inspection.places(database) if place["place"] not in checked]
    page = templates.get_template("report.html").render(
        camera=visits[0]["camera"],
        pass_number=pass_number,
        times=(visits[0]["time"], visits[-1]["time"]),
        verdicts=Counter(visit["verdict"] for visit in visits).most_common(),
        findings=[_with_pictures(database, each, at < _MOST_PICTURED) for at, each in enumerate(ordered)],
        elsewhere=[each for each in inspection.open_findings(database) if each["id"] not in findings],
        stretches=_unjudged_stretches(visits),
        unchecked=[
            each | {"picture": _thumbnail(database, each["place"]) if at < _MOST_PICTURED else None}
            for at, each in enumerate(known)
        ],
    )
    out.touch(0o600)
    out.write_text(page, encoding="utf-8")


def _places_checked(database: Database, visits: list[Message], pass_number: int) -> set[str]:
    """Those that a judged look was at or compared with, and those that did not yet exist."""
    judged = [visit for visit in visits if visit["verdict"] in ("changed", "unchanged")]
    later = database.execute("SELECT place FROM views GROUP BY place HAVING min(pass) >= ?", pass_number)
    return {place for visit in judged for place in visit["places"]} | {f"p{place}" for (place,) in later}
