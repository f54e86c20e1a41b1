"""The reports by name."""

import sqlite3
from collections.abc import Callable, Mapping

from condor_ledger.reports.claims import claims
from condor_ledger.reports.hosts import hosts
from condor_ledger.reports.preemption import preemption
from condor_ledger.reports.report import Report, ReportQuery
from condor_ledger.reports.waste import waste

REPORTS: Mapping[str, Callable[[sqlite3.Connection, ReportQuery], Report]] = {
    "waste": waste,
    "hosts": hosts,
    "preemption": preemption,
    "claims": claims,
}
