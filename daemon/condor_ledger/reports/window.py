"""The stretch of time that `since` and `until` name."""

from datetime import datetime, time, timedelta
from typing import NamedTuple

from condor_ledger.durations import parse_duration
from condor_ledger.errors import UsageError

_DAYS_BACK = {"today": 0, "yesterday": 1}


class Window(NamedTuple):
    """Epoch seconds. `since` is inside the window and `until` is not; None leaves that side open."""

    since: float | None = None
    until: float | None = None


def parse_window(since: str | None, until: str | None, now: float) -> Window:
    start, end = (None if text is None else parse_moment(text, now) for text in (since, until))
    if start is not None and end is not None and start >= end:
        hint = " (a day stands for the midnight that begins it)" if since == until else ""
        raise UsageError(f"the window is empty: since {since!r} is not before until {until!r}{hint}")
    return Window(start, end)


def parse_moment(text: str, now: float) -> float:
    """A day is the local midnight that begins it; a time with no zone is local."""
    word = text.strip().lower()
    if word == "now":
        return now
    if word in _DAYS_BACK:
        today = datetime.fromtimestamp(now).date()  # noqa: DTZ006
        return datetime.combine(today - timedelta(days=_DAYS_BACK[word]), time.min).timestamp()
    if (ago := parse_duration(word)) is not None:
        return now - ago
    try:
        return datetime.fromisoformat(word.upper()).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!r} is not a time; write 2h, 7d, today, yesterday, 2026-03-01 or '2026-03-01 14:30'"
        ) from None
