"""Times and numbers as the pages write them. Times are in the daemon's zone, under its name at that time."""

import json
from datetime import UTC, datetime

from markupsafe import Markup

from condor_ledger import text
from condor_ledger.durations import format_duration

NOTHING = "\N{EN DASH}"
_AT_LEAST = "\N{GREATER-THAN OR EQUAL TO}\N{NO-BREAK SPACE}"


def visible(value: object) -> object:
    """Applied to all that a template prints, before it is escaped."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return text.visible(value)
    return NOTHING if value is None else value


def local(moment: datetime | float) -> datetime:
    return (moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)).astimezone()


def clock(moment: datetime | float) -> str:
    return f"{local(moment):%Y-%m-%d %H:%M:%S %Z}"


def when(moment: datetime | float | None) -> str:
    if moment is None:
        return NOTHING
    time, _, zone = clock(moment).rpartition(" ")
    written = Markup('<time datetime="{}">{} <span class="zone">{}</span></time>')
    return written.format(local(moment).isoformat(), time, zone)


def duration(seconds: float | None, at_least: bool = False) -> str:
    return NOTHING if seconds is None else (_AT_LEAST if at_least else "") + format_duration(seconds)


def number(amount: float | None) -> str:
    if amount is None:
        return NOTHING
    is_whole = amount == int(amount) or abs(amount) >= 100
    return text.figure(amount, 0 if is_whole else 1 if abs(amount) >= 1 else 2)


def percentage(share: float | None) -> str:
    return NOTHING if share is None else text.percentage(share)


def place(percent: float) -> str:
    return f"{percent:.2f}%"


def literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
