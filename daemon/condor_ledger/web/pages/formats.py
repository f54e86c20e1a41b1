"""Times and numbers as the pages write them. Times are in the daemon's zone, under its name at that time."""

import json
import re
from datetime import UTC, datetime

from markupsafe import Markup

from condor_ledger.durations import format_duration

NOTHING = "\N{EN DASH}"
_AT_LEAST = "\N{GREATER-THAN OR EQUAL TO}\N{NO-BREAK SPACE}"
# Controls, lone surrogates, and the marks with which a user's text could reverse the text around it.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(value: object) -> object:
    """Applied to all that a template prints, before it is escaped."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], value)
    return NOTHING if value is None else value


def local(moment: datetime | float) -> datetime:
    return (moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)).astimezone()


def clock(moment: datetime | float) -> str:
    return f"{local(moment):%Y-%m-%d %H:%M:%S %Z}"


def when(moment: datetime | float | None) -> str:
    if moment is None:
        return NOTHING
    text, _, zone = clock(moment).rpartition(" ")
    written = Markup('<time datetime="{}">{} <span class="zone">{}</span></time>')
    return written.format(local(moment).isoformat(), text, zone)


def duration(seconds: float | None, at_least: bool = False) -> str:
    return NOTHING if seconds is None else (_AT_LEAST if at_least else "") + format_duration(seconds)


def number(amount: float | None) -> str:
    if amount is None:
        return NOTHING
    if amount == int(amount) or abs(amount) >= 100:
        return f"{amount:,.0f}"
    return f"{amount:.1f}" if abs(amount) >= 1 else "<0.01" if 0 < amount < 0.005 else f"{amount:.2f}"


def percentage(share: float | None) -> str:
    if share is None:
        return NOTHING
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def place(percent: float) -> str:
    return f"{percent:.2f}%"


def literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
