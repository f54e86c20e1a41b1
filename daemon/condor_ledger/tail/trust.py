"""Which logs are trusted, so that they can speak for any job."""

import contextlib
import functools
import os
import pwd
import stat
from collections.abc import Iterable
from pathlib import Path

from condor_ledger.tail.model import Source

WITHOUT_TRUSTED_LOG = (
    "Users' own logs are not trusted, and no global event log is read, so rules judge those jobs by the "
    "queue alone. They then miss checkpoints and short attempts, and may act late or not at all. "
    "An owner can also restart a clock with condor_qedit, unless `setup --allow-actions` has been run."
)
FOLLOW_EVENT_LOG = "Follow HTCondor's EVENT_LOG as well, by naming it in a [[source]]."


class Trust:
    """Trusts HTCondor's EVENT_LOG and histories, files of root, condor or our account, and marked sources."""

    def __init__(self, event_log: str | None = None, histories: Iterable[str] = ()) -> None:
        self._histories = frozenset(map(os.path.realpath, histories))
        self._event_log = os.path.realpath(event_log) if event_log else None
        self._accounts = {0, os.geteuid()}
        with contextlib.suppress(KeyError):
            self._accounts.add(pwd.getpwnam("condor").pw_uid)

    def trusts_account(self, uid: int) -> bool:
        return uid in self._accounts

    def is_event_log(self, log: str) -> bool:
        return log == self._event_log

    def is_history(self, log: str) -> bool:
        return log in self._histories

    def is_htcondors(self, log: str) -> bool:
        return self.is_event_log(log) or self.is_history(log)

    def trusts_file(self, source: Source, log: str, path: str, uid: int) -> bool:
        """Judge the file at `path`, which is `log` itself or one of its rotations."""
        if source.trusted is not None:
            return source.trusted
        if self.trusts_account(uid):
            return True
        # Where anyone may create files, anyone may create an EventLog.1.
        return self.is_htcondors(log) and (path == log or not Path(log).parent.stat().st_mode & stat.S_IWOTH)


@functools.lru_cache(maxsize=4096)
def account_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
