"""The places of all inputs, with those that are the same made one."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from edge_novelty.groups import groups
from edge_novelty.map.links import Link
from edge_novelty.merging.inputs import Input, Row
from edge_novelty.merging.keyframes import Stored
from edge_novelty.store.database import WritableDatabase


def _joined_by_overlap(
    places: list[set[int]], ordered: list[Stored], links: set[Link], overlap: set[Link]
) -> Iterator[tuple[int, int]]:
    """A place joins one earlier place at most, or two routes that are cut at different points would chain into one."""
    first_of = {keyframe: first for place in places for first in [min(place)] for keyframe in place}
    further = {link.source for link in links if link.kind == "same"}
    matches = {link.source: first_of[link.target] for link in overlap}
    named = {first_of[each.id] for each in ordered if each.hint.waypoint is not None}
    for place in places:
        first, spots = min(place), sorted(place - further)
        votes = Counter(matches[each] for each in spots if matches.get(each, first) < first)
        if votes and 2 * votes.total() >= len(spots) and first not in named:
            yield first, votes.most_common(1)[0][0]


def number_places(ordered: list[Stored], links: set[Link], overlap: set[Link]) -> None:
    """Places are one if they share a keyframe or a waypoint, or if half of the later one's spots were known."""
    members = defaultdict[object, list[int]](list)
    for each in ordered:
        for source, row in each.copies:
            members[source.bit, row["place"]].append(each.id)
        if (waypoint := each.hint.waypoint) is not None:
            members[waypoint].append(each.id)
    places = groups(members.values())
    for number, place in enumerate(
        sorted(groups([*places, *_joined_by_overlap(places, ordered, links, overlap)]), key=min), 1
    ):
        for keyframe in place:
            for source, row in ordered[keyframe - 1].copies:
                source.places[row["place"]] = number


def write_places(out: WritableDatabase, inputs: list[Input], ordered: list[Stored]) -> None:
    """The latest name holds, and the latest pass's verdict. Of undated names, an operator's beats a waypoint's."""
    waypoints = {each.hint.waypoint for each in ordered} | {None}
    versions = defaultdict[int, list[Row]](list)
    for source in inputs:
        for row in source.rows("SELECT * FROM places"):
            if row["id"] in source.places:
                passes = {name: source.passes.get(row[name], 0) for name in ("last_pass", "checked_pass")}
                if not passes["last_pass"]:  # it was forgotten
                    row |= dict.fromkeys(("verdict", "reason", "time", "date"))
                versions[source.places[row["id"]]].append(row | passes)
    for number, rows in sorted(versions.items()):
        visits = [[row[name] for name in ("last_pass", "verdict", "reason", "time", "date")] for row in rows]
        *visit, date = max(visits, key=lambda each: (each[0], each[-1] or 0, repr(each)))
        named = max(rows, key=lambda row: (row["named_at"] or 0, row["name"] not in waypoints, row["name"] or ""))
        uid, checked = min(row["uid"] for row in rows), max(row["checked_pass"] for row in rows) or None
        out.insert("places", [(number, *visit, uid, named["name"], date, checked, named["named_at"])])
