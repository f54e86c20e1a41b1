"""Turns the dates in a log into seconds since the epoch.

The order of the events supplies a missing year, and the pass of the hour that daylight saving repeats.
"""

import re
from calendar import isleap
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from condor_ledger.events.model import Guess

YEARS = range(1980, 2200)
FALLBACK_YEAR = 2000
QUARTER_HOUR = 900  # every zone's offset is a multiple of it

# Groups: date and time, fraction, zone.
STAMP = r"((?:\d{4}-\d\d-|\d\d/)\d\d[ T]\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[-+]\d\d:?\d\d)?"
_STAMP = re.compile(STAMP, re.ASCII)

# A date further back than this belongs to the next year.
_LONGEST_STEP_BACK_DAYS = 92
# From January, a date this close behind belongs to the old year, not to the end of the new one.
_LONGEST_STEP_BACK_OVER_NEW_YEAR_DAYS = 14
# Many processes write one log, so neighbours can be slightly out of order.
_DISORDER_SECONDS = 60
_HOUR = 3600

_DAYS_BEFORE_MONTH = (0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335, 366)
LEAP_DAY = 60

_shared_guess = lru_cache(maxsize=64)(Guess)  # nearly all the events of a log have the same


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


class Clues(Struct, omit_defaults=True):
    """What a file has shown so far of its year and of the hour that repeats."""

    year_is_guess: bool = False
    stepped_back_at: int = 0
    stated_at: int = 0
    stated_offset: int | None = None


class DateResolver:
    """Resolves the dates of one file, in the file's order."""

    def __init__(
        self,
        zone: tzinfo,
        year: int | None,
        day: int | None,
        time: int | None,
        clues: Clues | None = None,
        *,
        zone_is_guess: bool = False,
    ) -> None:
        self.zone = zone
        self.year = year
        self.day = day
        self.time = time
        self.clues = clues or Clues()
        self.dating: int | Guess = 0  # of the last event
        self.offset: int | None = None  # that the last stamp was read with, unless it gave its own
        self._zone_is_guess = zone_is_guess
        self._or_later_by = 0
        self._stamp = ""
        self._suffix: str | None = None
        self._minutes: dict[tuple[int, str, str | None], tuple[int, int, int] | None] = {}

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
        if self.time is not None and time < self.time - _DISORDER_SECONDS:
            self.clues.stepped_back_at = time
            time = max(time, repeated)
        self.year, self.day, self.time = year, date.day, time
        self._or_later_by = max(0, repeated - time)
        self.offset = None if suffix else readings[2] + second - time
        self._stamp, self._suffix = stamp, suffix
        self._describe(time)
        return time

    def take_offset(self, offset: int) -> int:
        """The last event's time, now that it has stated its offset. That can tell the hour's second pass."""
        assert self.time is not None
        assert self.offset is not None
        if self._or_later_by and offset == self.offset - self._or_later_by:
            self.time, self.offset, self._or_later_by = self.time + self._or_later_by, offset, 0
        self.clues.stated_at, self.clues.stated_offset = self.time, offset
        self._describe(self.time)
        self._stamp = ""
        return self.time

    def offset_at(self, time: int) -> int:
        return int((datetime.fromtimestamp(time, self.zone).utcoffset() or timedelta()).total_seconds())

    def confirm_year(self) -> None:
        self.clues.year_is_guess, self._stamp = False, ""

    def _describe(self, time: int) -> None:
        clues = self.clues
        zone = self._zone_is_guess and self.offset is not None
        year = clues.year_is_guess and self._stamp[2] == "/"
        if zone or year:
            stepped_back = 0 <= time - clues.stepped_back_at <= _HOUR
            stated = clues.stated_offset if abs(time - clues.stated_at) <= _HOUR else None
            self.dating = _shared_guess(self.offset or 0, zone, year, self._or_later_by, stepped_back, stated)
        else:
            self.dating = self._or_later_by

    def correct_year(self, year: int) -> None:
        """Take the log's word for the year of the last date."""
        self.year, self._stamp, self.clues.year_is_guess = year, "", False

    def restart_at(self, time: int) -> None:
        if date := date_at(time, self.zone):
            self.year, self.day = date
            self.time, self._stamp = time, ""

    def _readings(self, year: int, stamp: str, suffix: str | None) -> tuple[int, int, int] | None:
        """When the stamp's minute began: twice the same unless daylight saving changes, then as if in UTC."""
        month, day = int(stamp[-14:-12]), int(stamp[-11:-9])
        hour, minute = int(stamp[-8:-6]), int(stamp[-5:-3])
        if year not in YEARS or hour > 23 or minute > 59:
            return None
        if (month, day) == (2, 29) and not isleap(year):
            month, day = 3, 1  # The year is a wrong guess, which should not cost the event.
        local = datetime(year, month, day, hour, minute, tzinfo=UTC if suffix else self.zone)
        if suffix and suffix != "Z":
            local -= int(suffix[0] + "1") * timedelta(hours=int(suffix[1:3]), minutes=int(suffix[-2:]))
        first, second, as_utc = local, local.replace(fold=1), local.replace(tzinfo=UTC)
        return int(first.timestamp()), int(second.timestamp()), int(as_utc.timestamp())
