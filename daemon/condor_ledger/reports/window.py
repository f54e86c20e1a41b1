"""The stretch of time that `since` and `until` name, and its local days and hours."""

import os
import re
import time as system_time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time, timedelta
from functools import cache
from typing import NamedTuple

from condor_ledger.durations import AmbiguousDuration, Duration
from condor_ledger.errors import UsageError
from condor_ledger.events.timestamps import QUARTER_HOUR
from condor_ledger.reports.sql import Sql

PERIODS = ("day", "hour")
_DAYS_BACK = {"today": 0, "yesterday": 1}
# A month, day or hour of one digit, which ISO 8601 does not allow.
_UNPADDED = re.compile(r"([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})(?:(?:\s+|t)([0-9]{1,2})(:.*)?)?")
_TIME_OF_DAY = re.compile(r"([01]?[0-9]|2[0-3])(:[0-5][0-9]){1,2}")


class Window(NamedTuple):
    """Epoch seconds. `since` is inside the window and `until` is not; None leaves that side open."""

    since: float | None = None
    until: float | None = None

    def overlaps(self, start: str, end: str) -> Iterator[Sql]:
        """Conditions on two columns. What has no end yet reaches into every later window."""
        if self.since is not None:
            yield Sql(f"{end} IS NULL OR {end} >= ?", [self.since])
        if self.until is not None:
            yield Sql(f"{start} < ?", [self.until])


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
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(_in_iso_form(word, now).upper()).timestamp()
    if _TIME_OF_DAY.fullmatch(word):
        day = datetime.fromtimestamp(now).date()  # noqa: DTZ006
        hours, minutes = map(int, word.split(":")[:2])
        raise UsageError(
            f"{text!r} could be a time of day or a duration; "
            f"write '{day} {hours:02}{word[word.index(':') :]}' or {hours}h{minutes}m"
        )
    try:
        return now - Duration(text.strip().removesuffix(" ago"))
    except AmbiguousDuration as error:
        raise UsageError(f"{error}, or a date such as 2026-03-01") from None
    except ValueError:
        raise UsageError(
            f"{text!r} is not a time; write 2h, 7d, today, yesterday, 2026-03-01 or '2026-03-01 14:30'"
        ) from None


def _in_iso_form(word: str, now: float) -> str:
    day, _, rest = word.partition(" ")
    if day in _DAYS_BACK:
        today = datetime.fromtimestamp(now).date()  # noqa: DTZ006
        word = f"{today - timedelta(days=_DAYS_BACK[day])} {rest}".strip()
    if not (match := _UNPADDED.fullmatch(word)):
        return word
    year, month, day, hour, rest = match.groups("")
    return f"{year}-{month:0>2}-{day:0>2} {hour:0>2}{rest.replace(' utc', 'z')}"


class Periods:
    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._end_of_quarter = cache(self._end)

    def end(self, moment: int) -> int:
        """When the period that holds the moment ends."""
        return self._end_of_quarter(moment // QUARTER_HOUR)

    def _end(self, quarter: int) -> int:
        moment = quarter * QUARTER_HOUR
        local = datetime.fromtimestamp(moment)  # noqa: DTZ006
        if self._unit == "hour":
            return moment + 3600 - 60 * local.minute - local.second
        midnight = int(datetime.combine(local.date() + timedelta(days=1), time.min).timestamp())
        return max(midnight, moment + QUARTER_HOUR)


def zone_in_force() -> tuple[str, ...]:
    """What tells this process's time zone from any other."""
    return os.environ.get("TZ", os.path.realpath("/etc/localtime")), *system_time.tzname


def period_name(unit: str, end: int) -> str:
    """The hour that the end of summer time repeats has one name."""
    local = datetime.fromtimestamp(end - 1)  # noqa: DTZ006
    return local.date().isoformat() + (f" {local.hour:02}:00" if unit == "hour" else "")


def zone_of_hour(start: datetime) -> str:
    """Of a naive local time. The repeated hour has two zones, as in BST/GMT."""
    return "/".join(dict.fromkeys(f"{start.replace(fold=fold).astimezone():%Z}" for fold in (0, 1)))


def with_zone(hour: str) -> str:
    """An hour's `period_name`, as people are shown it."""
    return f"{hour} {zone_of_hour(datetime.fromisoformat(hour))}"
