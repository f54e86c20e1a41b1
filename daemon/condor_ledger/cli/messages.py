"""What goes to standard error. Paths and reasons in it come from users, so it carries no control codes."""

import logging
import os
import re
import sys

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_JOURNAL_PRIORITIES = {logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


def tell(message: str) -> None:
    print(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], message), file=sys.stderr, flush=True)


class _Handler(logging.Handler):
    def __init__(self, timestamps: bool) -> None:
        super().__init__()
        self._to_journal = timestamps and _stderr_is_journal()
        self._timestamps = timestamps
        self._formatter = logging.Formatter()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage().replace("\n", "\\n")
        if self._to_journal:
            message = f"<{_JOURNAL_PRIORITIES.get(record.levelno, 3)}>{message}"
        elif record.levelno >= logging.WARNING:
            message = f"{record.levelname.lower()}: {message}"
        if self._timestamps and not self._to_journal:
            message = f"{self._formatter.formatTime(record, '%Y-%m-%d %H:%M:%S')} {message}"
        if record.exc_info:
            message += "\n" + self._formatter.formatException(record.exc_info)
        try:
            tell(message)
        except OSError:  # a full disk must not end the daemon through its own log
            return


def start_logging(*, as_daemon: bool = False) -> None:
    logging.basicConfig(handlers=[_Handler(as_daemon)], level=logging.WARNING, force=True)
    logging.getLogger("condor_ledger").setLevel(logging.INFO if as_daemon else logging.WARNING)


def _stderr_is_journal() -> bool:
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
