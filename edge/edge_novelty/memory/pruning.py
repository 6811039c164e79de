"""Holds a memory within its quota and its caps. Age goes by pass and `seq`, never by the clock."""

import shutil
from collections.abc import Callable

from edge_novelty.memory import findings
from edge_novelty.memory.findings import Finding
from edge_novelty.memory.store import Memory, place_name
from novelty_streams.messages import Message

MOST_EVENTS, MOST_VIEWS, MOST_STANDING_FINDINGS, MOST_GONE_FINDINGS = 500_000, 50_000, 1000, 5000
_EVENTS_KEPT_LONGEST, _GONE_FINDINGS_KEPT_LONGEST = 1000, 20
_HEADROOM_BYTES = 10 * 2**20  # for the write-ahead log, a filter's state and the next look
_BATCH = 4


def _prune_events(memory: Memory, keep: int, most: int) -> bool:
    query = "DELETE FROM events WHERE seq IN (SELECT seq FROM events WHERE seq <= ? ORDER BY seq LIMIT ?)"
    return memory.database.execute(query, memory.last_seq - keep, most).rowcount > 0


def _prune_gone(memory: Memory, keep: int) -> bool:
    query = "SELECT id FROM findings WHERE state = 'gone' ORDER BY rowid DESC LIMIT -1 OFFSET ?"
    oldest = memory.database.execute(query, keep).fetchall()[-5 * _BATCH :]
    for (finding_id,) in oldest:
        findings.delete(memory.database, finding_id)
    return bool(oldest)


def _prune_views(memory: Memory) -> bool:
    """Extra views, then places learned in passing, then taught ones, then those that anchor a finding."""
    anchored = {view_id for finding in memory.findings for view_id in finding.anchors}
    query = """
        SELECT views.id FROM views LEFT JOIN places ON place = places.id
        ORDER BY taught, views.id IN (SELECT min(id) FROM views GROUP BY place), last_pass, views.id
    """
    doomed = sorted((view_id for (view_id,) in memory.database.execute(query)), key=anchored.__contains__)[:_BATCH]
    memory.views.remove(doomed)
    return bool(doomed)


def drop_findings(memory: Memory, doomed: list[Finding], action: str, time_s: float) -> list[Message]:
    """Inside a transaction. Subscribers are told, since no `gone` will follow."""
    for finding in doomed:
        findings.delete(memory.database, finding.id)
    memory.findings[:] = [finding for finding in memory.findings if finding not in doomed]
    return [decision(memory, finding, action, time_s) for finding in doomed if finding.state == "open"]


def decision(memory: Memory, finding: Finding, action: str, time_s: float) -> Message:
    return memory.message("decision", time_s, seq=None, action=action, id=finding.id, place=place_name(finding.place))


def unanchored(memory: Memory) -> list[Finding]:
    stored = set(memory.views.index["id"].tolist())
    return [finding for finding in memory.findings if not stored & finding.anchors.keys()]


def prune(memory: Memory, quota_bytes: int, time_s: float) -> list[Message]:
    database, messages = memory.database, list[Message]()
    limit = quota_bytes - _HEADROOM_BYTES
    # A disk that others fill costs the log and old pictures, but never a place.
    disk_is_full = (
        shutil.disk_usage(database.folder).free < _HEADROOM_BYTES and not database.value("PRAGMA freelist_count") > 256
    )
    over_quota = database.used_bytes() > limit or len(memory.views.index) > MOST_VIEWS
    over_caps = len(memory.findings) > MOST_STANDING_FINDINGS or memory.last_seq - database.fact("pruned_at", 0) >= 20
    if not (over_quota or over_caps or disk_is_full):
        memory.at_quota &= database.used_bytes() > 0.9 * limit
        return messages
    steps: list[Callable[[], bool]] = [
        lambda: _prune_gone(memory, _GONE_FINDINGS_KEPT_LONGEST) | _prune_events(memory, _EVENTS_KEPT_LONGEST, 500),
        lambda: _prune_views(memory),
        lambda: _prune_gone(memory, 0) | _prune_events(memory, 0, 100),
    ]

    def write() -> None:
        database.set_fact("pruned_at", memory.last_seq)
        _prune_events(memory, MOST_EVENTS, 10_000)
        _prune_gone(memory, MOST_GONE_FINDINGS)
        if disk_is_full:
            steps[0]()
        if len(memory.views.index) > MOST_VIEWS:
            _prune_views(memory)
        for step in steps:
            while database.used_bytes() > limit and step():
                pass
        doomed = unanchored(memory) if over_quota else []
        by_worth = sorted(
            (each for each in memory.findings if each not in doomed), key=lambda each: each.state != "open"
        )
        messages.extend(drop_findings(memory, doomed + by_worth[:-MOST_STANDING_FINDINGS], "expired", time_s))

    memory.at_quota |= over_quota
    if memory.commit(messages, write) and database.path.stat().st_size > limit + _HEADROOM_BYTES // 3:
        database.shrink()
    return messages
