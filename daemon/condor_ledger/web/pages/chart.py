"""Core-hours kept and lost, as columns over time."""

import math
import sqlite3
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.overview import first_event_at, last_event_at
from condor_ledger.reports.report import ReportQuery
from condor_ledger.reports.window import zone_of_hour

_HOURLY_UP_TO = 3 * 86400
_MOST_COLUMNS = 120


class ChartColumn(NamedTuple):
    label: str
    zone: str  # of an hour
    kept: float
    lost: float
    at_least: bool


class Chart(NamedTuple):
    period: str
    columns: list[ChartColumn]
    top: float  # the scale's upper end
    totals: Mapping[str, Any]
    is_shortened: bool
    notes: Sequence[str]  # the waste report's


def kept_and_lost(db: sqlite3.Connection, filters: Filters, now: float) -> Chart:
    since = max(filters.window.since or 0, first_event_at(db) or 0)
    until = min(filters.window.until or now, last_event_at(db) or now)
    period = "hour" if until - since <= _HOURLY_UP_TO else "day"
    report = REPORTS["waste"](db, ReportQuery(filters=filters, by=[period], now=now))
    rows: list[Mapping[str, Any]] = list(report.rows)
    # By the wall clock, so that a day is a day also when the clocks change.
    sums = {
        datetime.fromisoformat(row[period]): (row["kept_core_hours"], row["lost_core_hours"], row["at_least"])
        for row in rows
    }
    if not any(kept or lost for kept, lost, _ in sums.values()):
        return Chart(period, [], 1, report.totals, False, report.notes)
    step, pattern = (
        (timedelta(hours=1), "%-d %b %H:%M") if period == "hour" else (timedelta(days=1), "%-d %b")
    )
    needed = (max(sums) - min(sums)) // step + 1
    starts = [max(sums) - step * back for back in range(min(needed, _MOST_COLUMNS))][::-1]
    columns = [
        ChartColumn(
            start.strftime(pattern),
            zone_of_hour(start) if period == "hour" else "",
            *sums.get(start, (0, 0, False)),
        )
        for start in starts
        if period == "day" or start.astimezone().hour == start.hour  # summer time skips an hour
    ]
    top = _round_above(max(column.kept + column.lost for column in columns) or 1)
    return Chart(period, columns, top, report.totals, needed > _MOST_COLUMNS, report.notes)


def _round_above(amount: float) -> float:
    unit = 10.0 ** math.floor(math.log10(amount))
    return next(unit * factor for factor in (1, 2, 3, 4, 6, 8, 10, 20) if unit * factor >= amount)
