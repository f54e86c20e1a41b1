"""The Python API, which docs/python.md describes. Its public names are imported from `condor_ledger`."""

from condor_ledger.api.ledger import Ledger
from condor_ledger.api.rows import ReportRows, Rows
from condor_ledger.errors import LedgerError, NoDatabase, UsageError
from condor_ledger.reports.story import AmbiguousJob, NoSuchJob

__all__ = [
    "AmbiguousJob",
    "Ledger",
    "LedgerError",
    "NoDatabase",
    "NoSuchJob",
    "ReportRows",
    "Rows",
    "UsageError",
]
