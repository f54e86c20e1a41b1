"""Running queries in threads, read-only and time-limited, so that a slow one stalls nothing else."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from aiohttp import web

from condor_ledger.durations import format_limit
from condor_ledger.errors import LedgerError
from condor_ledger.store.reader import open_for_queries
from condor_ledger.web.errors import QueryTooSlow

T = TypeVar("T")

_THREADS = 3
# Each look at the clock takes the GIL from the reading loop.
_STEPS_BETWEEN_LOOKS = 200_000


class Queries:
    def __init__(self, database: Path, timeout: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._database, self._timeout, self._clock = database, timeout, clock
        self._threads = ThreadPoolExecutor(_THREADS, "query")
        self._closed = False

    async def run(self, query: Callable[[sqlite3.Connection], T]) -> T:
        """The time that a query waits for a thread counts too, so a crowd cannot build up a backlog."""
        deadline = self._clock() + self._timeout
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._run, query, deadline)

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(cancel_futures=True)

    def _run(self, query: Callable[[sqlite3.Connection], T], deadline: float) -> T:
        def is_late() -> bool:
            return self._closed or self._clock() > deadline

        try:
            if not is_late():
                with closing(open_for_queries(self._database)) as ledger:
                    ledger.set_progress_handler(is_late, _STEPS_BETWEEN_LOOKS)
                    ledger.execute("BEGIN")  # one state of the record for the whole answer
                    return query(ledger)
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
