"""The passes of all inputs, in one order, with their summaries and outcomes in the merged memory's ids."""

import json
import zlib
from collections import defaultdict
from collections.abc import Collection

from edge_novelty.map.site import place_id
from edge_novelty.merging.inputs import Input, Row
from edge_novelty.store import passes
from edge_novelty.store.database import WritableDatabase
from novelty_streams.messages import Message

_PLACE_STATES = ("not_visited", "not_judged", "checked", "blocked")  # of places that became one, the last holds

Versions = list[tuple[Input, Row]]


def number_passes(inputs: list[Input], forgotten: Collection[str]) -> list[Versions]:
    """Each pass as the inputs have it, the earliest first."""
    by_uid = defaultdict[str, Versions](list)
    for each in inputs:
        for row in each.rows("SELECT passes.*, coalesce(rank, id) AS rank FROM passes LEFT JOIN ranks USING (uid)"):
            if row["uid"] not in forgotten:
                by_uid[row["uid"]].append((each, row))
    ordered = sorted(by_uid.values(), key=lambda versions: min((row["rank"], row["uid"]) for _, row in versions))
    for number, versions in enumerate(ordered, 1):
        for each, row in versions:
            each.passes[row["id"]] = number
    return ordered


def _place(source: Input, text: str) -> int | None:
    return source.places.get(int(text[1:]))


def _summary(source: Input, number: int) -> Message:
    """A pass that was under way ends here."""
    old = passes.summary(source.database, number) or {}
    summary = old | {"pass": source.passes[number], "ended": True, "interrupted": old.get("interrupted", True)}
    outcomes: dict[str, str] = {}
    for outcome in passes.OUTCOMES:
        for name in filter(None, map(source.findings.get, old.get(outcome, ()))):
            outcomes.setdefault(name, outcome)
    for outcome in passes.OUTCOMES:
        summary[outcome] = sorted((name for name in outcomes if outcomes[name] == outcome), key=lambda at: int(at[1:]))
    ranked = sorted(old["places"], key=lambda each: (_PLACE_STATES.index(each["state"]), each["name"] or ""))
    places = {place: each | {"place": place_id(place)} for each in ranked if (place := _place(source, each["place"]))}
    return summary | {"places": [places[place] for place in sorted(places)]}


def _outcome(source: Input, record: Message) -> Message:
    return record | {
        "id": source.findings[record["id"]],
        "place": place_id(_place(source, record["place"]) or 0),
        "moved_with": source.findings.get(record["moved_with"]),
        "passes": sorted(filter(None, map(source.passes.get, record["passes"]))),
    }


def write_passes(out: WritableDatabase, inputs: list[Input], ordered: list[Versions]) -> None:
    for number, versions in enumerate(ordered, 1):
        candidates = []
        for source, row in versions:
            summary = _summary(source, row["id"])
            visited = sum(each["state"] != "not_visited" for each in summary["places"])
            fields = [row[name] for name in ("uid", "name", "source", "mode", "date", "calibration")]
            candidates.append((not summary["interrupted"], visited, json.dumps(summary), json.dumps(fields)))
        *_, text, heading = max(candidates)
        out.insert("passes", [(number, *json.loads(heading), zlib.compress(text.encode()))])
        out.insert("ranks", [min((row["uid"], row["rank"]) for _, row in versions)])
    outcomes: dict[tuple[int, str], str] = {}
    for source in inputs:
        for number, name, text in source.database.execute("SELECT pass, finding, record FROM outcomes"):
            if number in source.passes and name in source.findings:
                key = source.passes[number], source.findings[name]
                outcomes[key] = max(outcomes.get(key, ""), json.dumps(_outcome(source, json.loads(text))))
    out.insert("outcomes", ((*key, text) for key, text in outcomes.items()))
