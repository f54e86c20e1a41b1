"""Faults that a user can mend. The command line prints their message and no traceback."""


class LedgerError(Exception):
    """Something failed, and the message says why."""

    exit_status = 1


class UsageError(LedgerError):
    """The command line or the configuration is wrong."""

    exit_status = 2


class NoDatabase(LedgerError):
    """Nothing is at the path, or at any of the usual ones."""
