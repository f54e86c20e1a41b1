"""Asking the usual questions of the last week in advance, so that their hourly sums are ready."""

import sqlite3

from condor_ledger.reports import hourly
from condor_ledger.reports.activity import endings
from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.overview import last_event_at
from condor_ledger.reports.report import ReportQuery
from condor_ledger.reports.window import Window
from condor_ledger.store.kept_sums import KeptSums
from condor_ledger.store.reader import path_of

_HOURS = 8 * 24  # a page's default window can begin at the midnight before the record's last week
_USUAL = (("waste", "day"), ("waste", "hour"), ("waste", "owner"), ("resources", "owner"), ("preemption",))


def sum_in_advance(db: sqlite3.Connection, now: float, before: dict[int, int]) -> dict[int, int]:
    """Returns the stamps that it went by, which are `before` the next time."""
    end = int(min(now, (last_event_at(db) or now) + hourly.HOUR)) // hourly.HOUR * hourly.HOUR
    stamps = hourly.stamps_in(db, Window(until=end))
    if stamps == before:
        return stamps
    KeptSums(path_of(db)).drop_outdated(hourly.stamps_in(db, Window()))
    filters = Filters(window=Window(end - _HOURS * hourly.HOUR, end))
    if hourly.is_large(db, filters.window):
        for name, *by in _USUAL:
            REPORTS[name](db, ReportQuery(filters=filters, by=by, now=now))
        endings(db, filters)
    return stamps
