"""Which HTTP status each fault gets."""

from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.reports.story import AmbiguousJob, NoSuchJob


class QueryTooSlow(LedgerError):
    """A query ran out of its time, or never got its turn."""


_STATUSES = {UsageError: 400, NoSuchJob: 404, AmbiguousJob: 409, QueryTooSlow: 503}


def status_of(error: LedgerError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
