"""Turns a memory's findings and route into what the broker keeps."""

import json
import math

import numpy as np

from edge_novelty.fleet.records import DECISIONS, FINDINGS, MOST_ANCHORS, MOST_LINKS, MOST_PATHS, Route
from edge_novelty.map import boxes
from edge_novelty.map.findings import DECIDED, Finding
from edge_novelty.map.site import place_id
from edge_novelty.store import keyframes, route
from edge_novelty.store.database import Database
from edge_novelty.store.memory import Memory
from edge_novelty.tracking.sameness import Trace
from novelty_streams.messages import json_line

_KEYFRAME_DIGITS, _MOST_POINTS = 12, 1500
_AS_THEY_ARE = ("id", "state", "change", "kind", "raised_by", "first_seen", "last_seen", "position", "position_sigma_m")


def is_shared(finding: Finding) -> bool:
    """Whoever passes one robot is news to the next, and an ignored area is only a part of one robot's pictures."""
    return bool(finding.confidence) and finding.state != "passed" and not (finding.moving and finding.state == "open")


def trace_of(database: Database, finding: Finding) -> Trace:
    uids = keyframes.uids(database, list(finding.anchors)[-MOST_ANCHORS:])
    return Trace.of(finding, {uid[:_KEYFRAME_DIGITS]: finding.anchors[at].box for at, uid in uids.items()})


def items_of(memory: Memory, finding: Finding, uid: str) -> dict[str, str]:
    """Its report, and the decision about it if that was made here, by path."""
    report = {name: getattr(finding, name) for name in _AS_THEY_ARE} | {
        "uid": uid,
        "same_as": finding.same_as[:MOST_LINKS],
        "place": place_id(finding.place),
        "place_name": memory.site.place_names.get(finding.place),
    }
    if finding.state != "gone":  # nothing is matched with what has gone
        trace = trace_of(memory.database, finding)
        anchors = {at: np.round(box, 3).tolist() for at, box in trace.anchors.items()}
        report |= {
            "tag": trace.tag,
            "appearance": trace.appearance.astype(float).round(3).tolist(),
            "rays": trace.rays,
            "anchors": {at: box for at, box in anchors.items() if boxes.area(box)},
        }
    items = {f"{FINDINGS}/{uid}": json_line(report)}
    if not finding.decided_by and (finding.decided_at is not None or finding.state in DECIDED):
        state = finding.state if finding.state in DECIDED else "open"
        items[f"{DECISIONS}/{uid}"] = json.dumps({"uid": uid, "state": state, "date": finding.decided_at or 0})
    return items


def route_of(database: Database) -> str:
    """Thinned, since it only has to show the site's shape."""
    paths: list[list[list[float]]] = []
    for path in (path for place in route.route(database) for path in place["paths"]):
        if paths and paths[-1][-1] == path[0]:
            paths[-1] += path[1:]
        else:
            paths.append(path)
    paths = sorted(paths, key=len)[-MOST_PATHS:]
    step = math.ceil(sum(map(len, paths)) / _MOST_POINTS)
    return Route.model_validate({"paths": [[*path[:-1:step], path[-1]] for path in paths]}).model_dump_json()
