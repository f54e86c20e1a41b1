"""A durable record of every attempt of every HTCondor job. `Ledger` reads it from Python."""

import sys

__version__ = "0.2.0"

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

    class _HostBindingsFinder:
        """It is here because every one of our processes must make the same choice. See `bindings`."""

        @staticmethod
        def find_spec(name, path=None, target=None):
            if name in ("classad2", "htcondor2"):
                from condor_ledger.bindings import find_on_host

                return find_on_host(name, sys._getframe(1))

    sys.meta_path.insert(0, _HostBindingsFinder)
