"""Dates as logs write them to seconds since the epoch. Order supplies the year and the DST side."""

import re
from calendar import isleap
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

YEARS = range(1980, 2200)
FALLBACK_YEAR = 2000

# Groups: date and time, fraction, zone.
STAMP = r"((?:\d{4}-\d\d-|\d\d/)\d\d[ T]\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[-+]\d\d:?\d\d)?"
_STAMP = re.compile(STAMP, re.ASCII)

# A date further back than this belongs to the next year.
_LONGEST_STEP_BACK_DAYS = 92
# From January, a date this close behind belongs to the old year, not to the end of the new one.
_LONGEST_STEP_BACK_OVER_NEW_YEAR_DAYS = 14
# Many processes write one log, so neighbours can be slightly out of order.
_DISORDER_SECONDS = 60

_DAYS_BEFORE_MONTH = (0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335, 366)
LEAP_DAY = 60


class Date(NamedTuple):
    year: int | None
    day: int  # counted as in a leap year, so that it needs no year


def split_stamp(text: object) -> tuple[str, str | None, str | None] | None:
    """The date and time, fraction and zone of an EventTime."""
    found = _STAMP.fullmatch(text) if isinstance(text, str) else None
    return (found[1], found[2], found[3]) if found else None


def milliseconds(fraction: str | None) -> int | None:
    return int(fraction[:3].ljust(3, "0")) if fraction else None


def date_of(stamp: str) -> Date | None:
    """None for a date that no log can have."""
    year = int(stamp[:4]) if stamp[4] == "-" else None
    month, day = int(stamp[-14:-12]), int(stamp[-11:-9])
    if not 1 <= month <= 12 or not 1 <= day <= _DAYS_BEFORE_MONTH[month] - _DAYS_BEFORE_MONTH[month - 1]:
        return None
    return Date(year, _DAYS_BEFORE_MONTH[month - 1] + day) if year is None or year in YEARS else None


def date_at(time: int, zone: tzinfo) -> tuple[int, int] | None:
    """The year and day of a plausible time."""
    if not 0 < time < 2**33:
        return None
    local = datetime.fromtimestamp(time, zone)
    return (local.year, _DAYS_BEFORE_MONTH[local.month - 1] + local.day) if local.year in YEARS else None


def new_years_between(previous_day: int | None, day: int) -> int:
    """-1, 0 or 1: how the year changes from one event to the next."""
    if previous_day is None:
        return 0
    if previous_day - day > _LONGEST_STEP_BACK_DAYS:
        return 1
    return -1 if day - previous_day >= 366 - _LONGEST_STEP_BACK_OVER_NEW_YEAR_DAYS else 0


class Timeline:
    """Resolves the dates of one file, in the file's order."""

    def __init__(self, zone: tzinfo, year: int | None, day: int | None, time: int | None) -> None:
        self.zone = zone
        self.year = year
        self.day = day
        self.time = time
        self.or_later_by = 0  # of the last event
        self._stamp = ""
        self._suffix: str | None = None
        self._minutes: dict[tuple[int, str, str | None], tuple[int, int] | None] = {}

    def advance(self, stamp: str, suffix: str | None) -> int | None:
        """The time of the next event; None, with nothing changed, for an impossible date."""
        if stamp == self._stamp and suffix == self._suffix:
            return self.time
        date, second = date_of(stamp), int(stamp[-2:])
        if date is None or second > 60:
            return None
        year = date.year or (self.year or FALLBACK_YEAR) + new_years_between(self.day, date.day)
        key = year, stamp[:-3], suffix
        if key not in self._minutes:
            self._minutes[key] = self._readings(year, stamp, suffix)
        if (readings := self._minutes[key]) is None:
            return None
        time, repeated = readings[0] + second, readings[1] + second
        if repeated > time and self.time is not None and time < self.time - _DISORDER_SECONDS:
            time = repeated
        self.year, self.day, self.time = year, date.day, time
        self.or_later_by = max(0, repeated - time)
        self._stamp, self._suffix = stamp, suffix
        return time

    def correct_year(self, year: int) -> None:
        """Take the log's word for the year of the last date."""
        self.year, self._stamp = year, ""

    def restart_at(self, time: int) -> None:
        if date := date_at(time, self.zone):
            self.year, self.day = date
            self.time, self._stamp = time, ""

    def _readings(self, year: int, stamp: str, suffix: str | None) -> tuple[int, int] | None:
        """When the stamp's minute began: twice the same, except where daylight saving changes."""
        month, day = int(stamp[-14:-12]), int(stamp[-11:-9])
        hour, minute = int(stamp[-8:-6]), int(stamp[-5:-3])
        if year not in YEARS or hour > 23 or minute > 59:
            return None
        if (month, day) == (2, 29) and not isleap(year):
            month, day = 3, 1  # The year is a wrong guess, which should not cost the event.
        local = datetime(year, month, day, hour, minute, tzinfo=UTC if suffix else self.zone)
        if suffix and suffix != "Z":
            local -= int(suffix[0] + "1") * timedelta(hours=int(suffix[1:3]), minutes=int(suffix[-2:]))
        return int(local.timestamp()), int(local.replace(fold=1).timestamp())
