"""What goes to standard error. Paths and reasons in it come from users, so it carries no control codes."""

import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from condor_ledger.text import visible

_JOURNAL_PRIORITIES = {logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}
_WINDOW_SECONDS = 60
_MOST_OF_ONE_TEXT = 10
_MOST_FROM_ONE_PLACE = 200

_Place = tuple[str, int]


def tell(message: str) -> None:
    print(visible(message), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[..., None]]:
    """Yields a function that takes any of Rich's `total`, `completed`, `advance` and `description`."""
    if not sys.stderr.isatty():
        yield lambda **_: None
        return
    from rich.console import Console  # these take longer to import than a query does to run
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        yield partial(progress.update, progress.add_task(label, total=None))


class _CommandLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        self._write(record.levelno, record.getMessage(), record)

    def _write(self, level: int, message: str, failure: logging.LogRecord | None = None) -> None:
        text = self._marked(level, message.replace("\n", "\\n"))
        if failure and failure.exc_info:
            text += "\n" + logging.Formatter().formatException(failure.exc_info)
        with suppress(OSError):  # a full disk must not end the daemon through its own log
            tell(text)

    def _marked(self, level: int, message: str) -> str:
        return f"{logging.getLevelName(level).lower()}: {message}" if level >= logging.WARNING else message


class DaemonLog(_CommandLog):
    """Keeps any part of the program, or a library, from filling the disk with its messages.

    In each minute it writes one text 10 times, and 200 warnings and errors from one place in the code,
    the first with its traceback. The rest are counted, and the count is written before the first message
    of a later minute, or at the end. Different messages below a warning, such as actions, are all written.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._to_journal, self._clock, self._began = _stderr_is_journal(), clock, clock()
        self._written: Counter[str | _Place] = Counter()
        self._left_out: dict[_Place, tuple[int, str]] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if self._clock() - self._began >= _WINDOW_SECONDS:
            self._end_window()
        message, place = record.getMessage(), (record.pathname, record.lineno)
        is_flood = record.levelno >= logging.WARNING and self._written[place] >= _MOST_FROM_ONE_PLACE
        if is_flood or self._written[message] >= _MOST_OF_ONE_TEXT:
            self._left_out[place] = self._left_out.get(place, (0, ""))[0] + 1, message
            return
        self._write(record.levelno, message, None if self._written[place] else record)
        self._written.update([message, place])

    def close(self) -> None:
        self._end_window()
        super().close()

    def _end_window(self) -> None:
        for count, message in self._left_out.values():
            self._write(logging.WARNING, f"left out {count:,} more like this: {message}")
        self._began, self._written, self._left_out = self._clock(), Counter(), {}

    def _marked(self, level: int, message: str) -> str:
        if self._to_journal:
            return f"<{_JOURNAL_PRIORITIES.get(level, 3)}>{message}"
        return f"{time.strftime('%Y-%m-%d %H:%M:%S')} {super()._marked(level, message)}"


def start_logging(*, as_daemon: bool = False) -> None:
    handler = DaemonLog() if as_daemon else _CommandLog()
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("condor_ledger").setLevel(logging.INFO if as_daemon else logging.WARNING)


def _stderr_is_journal() -> bool:
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
