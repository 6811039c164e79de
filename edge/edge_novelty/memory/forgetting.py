"""Removes a place or a span of time from the disk."""

from collections.abc import Callable

from edge_novelty.errors import NoveltyError
from edge_novelty.memory import findings, log
from edge_novelty.memory.pruning import drop_findings, unanchored
from edge_novelty.memory.store import Memory, place_name
from novelty_streams.messages import Message


def _forget(
    memory: Memory, condition: str, values: tuple[float, ...], concerns: Callable[[Message], bool], time_s: float
) -> tuple[Message, list[Message]]:
    """`condition` picks views. `concerns` picks messages, and is asked of findings in the same form."""
    database, messages, counts = memory.database, list[Message](), dict[str, int]()

    def write() -> None:
        query = f"SELECT id, time FROM views WHERE {condition}"
        views = dict(database.execute(query, *values).fetchall())
        frames = [stored.frame for view_id in views if (stored := memory.views.get(view_id))]
        memory.views.remove(views)
        events, edited = [], []
        for content in log.stored(database):
            if concerns(content):
                events.append(content)
            elif content.get("then") and content["then"]["frame"] in frames:
                edited.append(content | {"then": None})
            elif any(frame in frames for frame in content.get("references", ())):
                edited.append(
                    content | {"references": [frame for frame in content["references"] if frame not in frames]}
                )
        for content in events:
            database.execute("DELETE FROM events WHERE seq = ?", content["seq"])
        for content in edited:
            log.rewrite(database, content)
        named = {content["id"] for content in events if content["topic"] == "finding"}
        for finding in findings.load(database, "open", "accepted", "ignored", "gone"):
            taken = database.value("SELECT time FROM snapshots WHERE finding = ?", finding.id)
            times = [finding.first_time, finding.last_time, *([] if taken is None else [taken])]
            if any(concerns({"time": each, "place": place_name(finding.place)}) for each in times):
                named.add(finding.id)
        lost = unanchored(memory)
        standing = [finding for finding in memory.findings if finding.id in named or finding in lost]
        messages.extend(drop_findings(memory, standing, "forgotten", time_s))
        for finding_id in named:
            findings.delete(database, finding_id)
        for place, seen_s in database.execute("SELECT id, time FROM places WHERE time IS NOT NULL").fetchall():
            if concerns({"time": seen_s, "place": place_name(place)}):
                database.execute("UPDATE places SET verdict = NULL, reason = NULL, time = NULL WHERE id = ?", place)
        database.execute("DELETE FROM filters")  # they cannot unlearn, so they are rebuilt from what remains
        counts.update(views=len(views), events=len(events), findings=len(named))

    memory.must_commit(messages, write)
    database.shrink()
    return counts, messages


def forget_place(memory: Memory, place: int, time_s: float) -> tuple[Message, list[Message]]:
    if not memory.views.index.of_place(place):
        raise NoveltyError(f"There is no place {place_name(place)}. Visits and `edge-novelty report` name the places.")
    return _forget(memory, "place = ?", (place,), lambda content: content.get("place") == place_name(place), time_s)


def forget_span(memory: Memory, start_s: float, end_s: float, time_s: float) -> tuple[Message, list[Message]]:
    if start_s > end_s:
        raise NoveltyError("The span ends before it starts. Swap --from and --to.")
    return _forget(
        memory, "time BETWEEN ? AND ?", (start_s, end_s), lambda content: start_s <= content["time"] <= end_s, time_s
    )
