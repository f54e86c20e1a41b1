"""Jobs that are past a rule's limit."""

import sqlite3
from collections.abc import Iterator

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.rows import JobRow


class OverLimitRow(JobRow):
    pass


def list_over_limit(ledger: sqlite3.Connection, filters: Filters) -> Iterator[OverLimitRow]:
    raise NotImplementedError
