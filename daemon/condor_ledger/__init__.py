"""A durable record of every attempt of every HTCondor job. `Ledger` reads it from Python."""

__version__ = "0.1.0"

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

# Every command imports this file, so it imports nothing, not even `typing`, until one of these is used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from condor_ledger.api import (
        AmbiguousJob,
        Ledger,
        LedgerError,
        NoDatabase,
        NoSuchJob,
        ReportRows,
        Rows,
        UsageError,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from condor_ledger import api

        return getattr(api, name)

    def __dir__():
        return [*globals(), *__all__]
