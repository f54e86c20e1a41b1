"""The reports by name."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.report import Report


class Question(Struct, frozen=True, kw_only=True):
    filters: Filters = Filters()
    by: Sequence[str] = ()
    now: float


REPORTS: Mapping[str, Callable[[sqlite3.Connection, Question], Report]] = {}
