"""Running queries in threads, read-only and time-limited, so that a slow one stalls nothing else."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from aiohttp import web

from condor_ledger.durations import format_limit
from condor_ledger.errors import LedgerError
from condor_ledger.store.reader import open_for_queries
from condor_ledger.web.errors import QueryTooSlow
from condor_ledger.web.panels import Panels

T = TypeVar("T")

_THREADS = 3
# Each look at the clock takes the GIL from the reading loop.
_STEPS_BETWEEN_LOOKS = 200_000
_PANEL_SHARE = 0.6  # of the time that its page has left


class _Current(threading.local):
    deadline = 0.0


class Queries:
    def __init__(self, database: Path, timeout: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.database, self._timeout, self._clock = database, timeout, clock
        self._threads = ThreadPoolExecutor(_THREADS, "query")
        self._current, self._panels = _Current(), Panels(clock)
        self._closed = False

    async def run(self, query: Callable[[sqlite3.Connection], T]) -> T:
        """The time that a query waits for a thread counts too, so a crowd cannot build up a backlog."""
        deadline = self._clock() + self._timeout
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._run, query, deadline)

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(cancel_futures=True)

    def panel(self, key: Hashable, query: Callable[[], T]) -> T | None:
        """For use inside `run`: a part of its answer, or None if that would leave no time for the rest."""
        whole, now = self._current.deadline, self._clock()
        self._current.deadline = now + (whole - now) * _PANEL_SHARE
        try:
            return self._panels.answer(key, lambda: self._in_time(query))
        finally:
            self._current.deadline = whole

    def _run(self, query: Callable[[sqlite3.Connection], T], deadline: float) -> T:
        def connected() -> T:
            with closing(open_for_queries(self.database)) as ledger:
                ledger.set_progress_handler(self._is_late, _STEPS_BETWEEN_LOOKS)
                ledger.execute("BEGIN")  # one state of the record for the whole answer
                return query(ledger)

        self._current.deadline = deadline
        return self._in_time(connected)

    def _is_late(self) -> bool:
        return self._closed or self._clock() > self._current.deadline

    def _in_time(self, query: Callable[[], T]) -> T:
        try:
            if not self._is_late():
                return query()
        except (sqlite3.Error, LedgerError) as error:
            cause = error if isinstance(error, sqlite3.Error) else error.__cause__
            if getattr(cause, "sqlite_errorcode", None) != sqlite3.SQLITE_INTERRUPT:
                if cause is error:
                    raise LedgerError(f"cannot read the database: {error}") from error
                raise
        raise QueryTooSlow(
            f"the query was stopped after {format_limit(self._timeout)}; narrow it with `since`, "
            "or use the command line, which has no limit"
        )


QUERIES = web.AppKey("queries", Queries)
