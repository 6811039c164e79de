"""A pass's findings as CSV, for a spreadsheet."""

import csv
from datetime import datetime
from pathlib import Path

from novelty_streams.messages import Message

_HEADINGS = "pass id state change place place_name first_seen last_seen x_m y_m z_m confidence"


def _text(text: str | None) -> str | None:
    """A spreadsheet would run what begins like a formula."""
    return f"'{text}" if text and text.lstrip().startswith(("=", "+", "-", "@")) else text


def _date(date: float | None) -> str | None:
    return datetime.fromtimestamp(date).astimezone().isoformat(timespec="seconds") if date else None


def write_table(findings: list[Message], pass_number: int, out: Path) -> None:
    with out.open("w", newline="", encoding="utf-8-sig") as file:
        table = csv.writer(file)
        table.writerow(_HEADINGS.split())
        for each in findings:
            what = pass_number, each["id"], each["state"], each["change"], each["place"], _text(each["place_name"])
            when = _date(each["first_seen"]), _date(each["last_seen"])
            table.writerow([*what, *when, *(each["position"] or [None] * 3), each["confidence"]])
