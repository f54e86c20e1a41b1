"""Finds the year in which a log with year-less dates begins."""

import re
from calendar import isleap
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from typing import NamedTuple

from condor_ledger.events.ad_events import integer, text
from condor_ledger.events.fields import creation_time, is_header
from condor_ledger.events.framing import FramingState, Splitter
from condor_ledger.events.records import Record
from condor_ledger.events.timestamps import (
    FALLBACK_YEAR,
    LEAP_DAY,
    YEARS,
    Date,
    date_at,
    date_of,
    new_years_between,
    split_stamp,
)

_ISO_DATE = r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)"
_TICKET_DATE = re.compile(
    rf"\n\s?\s?\s?\s?Job terminated (?:of its own accord|by \S+) at {_ISO_DATE}", re.ASCII
)
_DATES_IN_BODIES = {
    "005": _TICKET_DATE,
    "009": _TICKET_DATE,
    "028": re.compile(rf'\nEventTime = "{_ISO_DATE}', re.ASCII),
}
# The zone may be set wrong, and the writer's clock need not be the file server's.
_CLOCK_SLACK_SECONDS = 86400


class FirstYear(NamedTuple):
    year: int
    is_guess: bool  # it rests on the file's time


def first_year(chunks: Iterable[bytes], *, zone: tzinfo, modified_at: int, year: int | None) -> FirstYear:
    """The year of the file's first year-less date, reading no more chunks than it takes.

    Evidence in the log wins; else `year`, the year of the first event; else the file's time, which the
    last event cannot follow. Either gives way to a 29 February.
    """
    day, new_years, leap_year_after = None, 0, None
    for record in _records(chunks):
        if (date := date_in(record, zone)) is None:
            continue
        new_years += new_years_between(day, date.day)
        if date.year is not None:
            return FirstYear(date.year - new_years, False)
        day = date.day
        if day == LEAP_DAY and leap_year_after is None:
            leap_year_after = new_years

    steps: tuple[int, ...] = (0, -1, 1, -2, 2, -3, 3, -4)
    is_guess = year is None
    if year is None:
        steps = tuple(range(0, -8, -1))
        latest = modified_at if day is None else modified_at + _CLOCK_SLACK_SECONDS
        last_year, last_day = date_at(latest, zone) or (FALLBACK_YEAR, 366)
        year = last_year - new_years - (day is not None and day > last_day)
    if leap_year_after is not None:
        year += next(step for step in steps if isleap(year + step + leap_year_after))
    return FirstYear(min(max(year, YEARS[0]), YEARS[-1]), is_guess)


def _records(chunks: Iterable[bytes]) -> Iterator[Record]:
    pending, state = b"", FramingState()
    for chunk in chunks:
        pending += chunk
        splitter = Splitter(pending, 0, state, final=False)
        for _, _, record in splitter.records():
            yield record
        pending, state = pending[splitter.consumed :], splitter.state
    for _, _, record in Splitter(pending, 0, state, final=True).records():
        yield record


def date_in(record: Record, zone: tzinfo) -> Date | None:
    """The record's date, with a year if the record reveals it."""
    if isinstance(record, dict):
        parts = split_stamp(record.get("EventTime"))
        if not parts:
            return None
        stamp, number, body = parts[0], "", text(record, "Info") or ""
        cluster = integer(record, "Cluster") or 0
    else:
        stamp, number, body = record[4], record[0], record[7]
        cluster = int(record[1]) if number == "008" else 1

    # A header's own date is that of the rotation, after all the events below it.
    if is_header(cluster, body) and (created := date_at(creation_time(body) or 0, zone)):
        return Date(*created)
    date = date_of(stamp)
    if date and date.year is None and number in _DATES_IN_BODIES:
        found = _DATES_IN_BODIES[number].search(body)
        written = date_of(found[1]) if found else None
        if written and written.year:
            return Date(written.year + new_years_between(written.day, date.day), date.day)
    return date
