"""Running queries in threads, read-only and time-limited, so that a slow one stalls nothing else."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import AsyncGenerator, Callable, Generator, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar, cast

from aiohttp import web

from condor_ledger.durations import format_limit
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.reports.story import AmbiguousJob, NoSuchJob
from condor_ledger.store.reader import open_for_queries
from condor_ledger.web.alarms import Alarms, Overdue

T = TypeVar("T")

_SLOW_SECONDS = 0.5
_REMEMBERED_SECONDS = 60
_THREADS = 3
_STREAMS = 4  # each keeps a connection to the database for as long as its client takes
# Each look at the clock takes the GIL from the reading loop.
_STEPS_BETWEEN_LOOKS = 200_000
_PANEL_SHARE = 0.6  # of the time that its page has left


class QueryTooSlow(LedgerError):
    """A query ran out of its time, or never got its turn."""


_STATUSES = {UsageError: 400, NoSuchJob: 404, AmbiguousJob: 409, QueryTooSlow: 503}


def status_of(error: LedgerError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


class Panels:
    """The slow parts of pages, remembered for a minute. The query threads share them."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._remembered: dict[Hashable, tuple[float, object]] = {}
        self._lock = threading.Lock()

    def answer(self, key: Hashable, query: Callable[[], T]) -> T | None:
        """None if the query ran out of time. A quick one is always asked afresh."""
        began = self._clock()
        with self._lock:
            self._remembered = {name: kept for name, kept in self._remembered.items() if kept[0] > began}
            remembered = self._remembered.get(key)
        if remembered:
            return cast("T | None", remembered[1])
        try:
            answer = query()
        except QueryTooSlow:
            answer = None
        if (ended := self._clock()) - began >= _SLOW_SECONDS:
            with self._lock:
                self._remembered[key] = ended + _REMEMBERED_SECONDS, answer
        return answer


class _Current(threading.local):
    deadline = 0.0


class Queries:
    def __init__(self, database: Path, timeout: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.database, self.timeout, self._clock = database, timeout, clock
        self._alarms = Alarms()
        self._threads = ThreadPoolExecutor(_THREADS, "query")
        self._current, self._panels = _Current(), Panels(clock)
        self._closed = False
        self._streams = asyncio.Semaphore(_STREAMS)

    async def run(self, query: Callable[[sqlite3.Connection], T]) -> T:
        """The time that a query waits for a thread counts too, so a crowd cannot build up a backlog."""
        deadline = self._clock() + self.timeout
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._run, query, deadline)

    async def stream(self, query: Callable[[sqlite3.Connection], Iterator[T]]) -> AsyncGenerator[T, None]:
        """Each piece has the time limit to itself, and no thread is kept while the caller passes it on."""

        def connected() -> Generator[T, None, None]:
            with closing(self._connect()) as db:
                yield from query(db)

        try:
            await asyncio.wait_for(self._streams.acquire(), self.timeout)
        except TimeoutError:
            raise QueryTooSlow(f"{_STREAMS} other downloads are under way; try again soon") from None
        pieces = connected()
        step: Future[T | None] | None = None
        try:
            while True:
                step = self._threads.submit(
                    self._by, self._clock() + self.timeout, lambda: next(pieces, None)
                )
                if (piece := await asyncio.wrap_future(step)) is None:
                    return
                yield piece
        finally:
            self._streams.release()
            if step is not None:  # its thread may still be using the connection
                step.add_done_callback(lambda _: pieces.close())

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
            with closing(self._connect()) as db:
                return query(db)

        return self._by(deadline, connected)

    def _connect(self) -> sqlite3.Connection:
        db = open_for_queries(self.database)
        db.set_progress_handler(self._is_late, _STEPS_BETWEEN_LOOKS)
        db.execute("BEGIN")  # one state of the record for the whole answer
        return db

    def _by(self, deadline: float, query: Callable[[], T]) -> T:
        self._current.deadline = deadline
        return self._in_time(query)

    def _is_late(self) -> bool:
        return self._is_past(self._current.deadline)

    def _is_past(self, deadline: float) -> bool:
        return self._closed or self._clock() > deadline

    def _in_time(self, query: Callable[[], T]) -> T:
        is_late = partial(self._is_past, self._current.deadline)
        try:
            if not is_late():
                return self._alarms.run(query, is_late)
        except Overdue:
            pass
        except (sqlite3.Error, LedgerError) as error:
            cause = error if isinstance(error, sqlite3.Error) else error.__cause__
            # An alarm within a function that SQLite has called comes out as a plain error.
            code = getattr(cause, "sqlite_errorcode", None)
            if code != sqlite3.SQLITE_INTERRUPT and not (code == sqlite3.SQLITE_ERROR and is_late()):
                if cause is error:
                    raise LedgerError(f"cannot read the database: {error}") from error
                raise
        raise QueryTooSlow(stopped_after(self.timeout))


def stopped_after(timeout: float) -> str:
    return (
        f"the query was stopped after {format_limit(timeout)}; narrow it with `since`, "
        "or use the command line as the daemon's account, which has no limit"
    )


QUERIES = web.AppKey("queries", Queries)
