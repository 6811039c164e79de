"""The console's one line of state. No single look's verdict is in it, so it holds still."""

import time
from typing import Literal, NamedTuple

from edge_novelty import wording
from edge_novelty.review.feed import Contact, Site
from edge_novelty.wording import counted, duration
from novelty_streams.control import NoAnswerError
from novelty_streams.messages import Message

_LASTING_S = 15  # a doubt that is over sooner is an ordinary part of a patrol
_STARTING_S = 120  # a camera that has sent nothing by now is not merely starting
_CAMERA_FAULTS = {"obstructed": "The camera's lens is covered", "frozen": "The camera's picture is frozen"}


class Headline(NamedTuple):
    tone: Literal["fault", "warning", "attention", "clear", "neutral"]
    title: str
    detail: str


def _lost_contact(contact: Contact) -> Headline:
    if not isinstance(contact.problem, NoAnswerError):
        return Headline("fault", "The records cannot be read", str(contact.problem))
    if contact.heard is None:
        return Headline("warning", "Waiting for the robot", "It has not answered yet. It may be starting up.")
    silence = duration(time.time() - contact.heard)
    return Headline("fault", "The robot is not answering", f"Last heard {silence} ago. This page is out of date.")


def trouble(status: Message, findings: str) -> Headline | None:
    source = status["source"]
    blind_s = max(status["unjudged_s"], source.get("silent_s") or 0)
    blind = f"Nothing checked for {duration(blind_s)}. {findings}."
    if status["paused"]:
        return Headline("warning", "Paused", blind)
    if source["state"] == "waiting" and not source.get("problem") and blind_s < _STARTING_S:
        return Headline("warning", "Waiting for the camera", blind)
    if source["state"] != "ok":
        return Headline("fault", "No picture from the camera", f"{blind} {source.get('problem') or ''}")
    if fault := status.get("camera_fault"):
        return Headline("fault", _CAMERA_FAULTS.get(fault, "The camera is faulty"), f"Check the camera. {findings}.")
    if status["degraded"]:
        return Headline("fault", "The robot needs looking after", f"{status['degraded'].capitalize()}. {findings}.")
    if status["reason"] and status["unjudged_s"] > _LASTING_S:
        return Headline("warning", f"Cannot check: {wording.reason(status['reason'])}", blind)
    return None


def _progress(contact: Contact, site: Site) -> tuple[str, bool]:
    """What the latest pass has covered, and whether that is enough for an all-clear."""
    if contact.is_live and contact.status and contact.status["mode"] == "learn":
        return "Learning the route, so nothing is checked.", False
    latest = site.passes[-1] if site.passes else None
    percent = wording.checked_percent(latest["places"]) if latest else None
    if contact.is_live and latest and not latest["ended"]:
        return f"Pass {latest['pass']} is under way" + (f", {percent}% checked." if percent else "."), True
    if not latest or percent is None:
        return "No pass has checked the route yet.", False
    age = f", {duration(max(time.time() - latest['date'], 60))} ago," if latest["date"] else ""
    return f"The last pass{age} checked {percent}% of the route.", percent == 100


def headline(contact: Contact, site: Site) -> Headline:
    if contact.problem or not contact.status:
        return _lost_contact(contact)
    still_open = [each for each in site.findings if each["state"] == "open"]
    findings = counted(len(still_open), "open finding") if still_open else "No open findings"
    if contact.is_live and (found := trouble(contact.status, findings)):
        return found
    if contact.was_live and not contact.is_live:
        return Headline("fault", "The robot has stopped watching", f"These are its stored records. {findings}.")
    progress, is_enough = _progress(contact, site)
    if not still_open:
        return Headline("clear" if is_enough else "neutral", findings, progress)
    oldest = min((each["first_seen"] for each in still_open if each["first_seen"]), default=None)
    waiting = f"Oldest: {duration(max(time.time() - oldest, 60))}. " if oldest else ""
    title = counted(len(still_open), "finding needs", "findings need") + " attention"
    return Headline("attention", title, waiting + progress)
