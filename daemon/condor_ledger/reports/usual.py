"""Asking the usual questions of the last week in advance, so that their hourly sums are ready."""

import sqlite3

from condor_ledger.reports import claims, host_attempts, hourly, scope
from condor_ledger.reports.activity import endings
from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.overview import last_event_at
from condor_ledger.reports.report import ReportQuery
from condor_ledger.reports.window import Window

_HOURS = 8 * 24  # a page's default window can begin at the midnight before the record's last week
_MOST_PACKED = 1_000_000  # attempts, or they would crowd the other sums out of their file
_USUAL = (("waste", "day"), ("waste", "hour"), ("waste", "owner"), ("resources", "owner"), ("preemption",))


def sum_in_advance(db: sqlite3.Connection, now: float, before: dict[int, int]) -> dict[int, int]:
    """Returns the stamps that it went by, which are `before` the next time."""
    end = int(min(now, (last_event_at(db) or now) + hourly.HOUR)) // hourly.HOUR * hourly.HOUR
    hourly.drop_outdated(db)
    stamps = hourly.stamps_in(db, Window(until=end))
    if stamps == before:
        return stamps
    filters = Filters(window=Window(end - _HOURS * hourly.HOUR, end))
    if hourly.is_large(db, filters.window):
        for name, *by in _USUAL:
            REPORTS[name](db, ReportQuery(filters=filters, by=by, now=now))
        endings(db, filters)
        latest = _latest_part(db, filters.window)
        host_attempts.pack_in_advance(db, latest)
        claims.pack_in_advance(db, latest)
    return stamps


def _latest_part(db: sqlite3.Connection, window: Window) -> Window:
    if not hourly.is_large(db, window, _MOST_PACKED):
        return window
    return window._replace(since=scope.start_of_last(db, window, _MOST_PACKED))
