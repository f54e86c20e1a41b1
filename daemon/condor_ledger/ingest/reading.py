"""The daemon's reading loop, and how far it has got."""

import asyncio
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from condor_ledger.errors import LedgerError
from condor_ledger.ingest.catalog import QUEUE_PREFIX
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.record.history import History
from condor_ledger.store.meta import DAEMON_SEEN_AT, LOG_PROBLEMS, save_meta
from condor_ledger.tail.follower import Follower
from condor_ledger.tail.model import LogStatus

_SETTLE_EVERY_SECONDS = 1
_HEARTBEAT_SECONDS = 20


class Reading:
    """Its figures describe what has been committed, never what has only been read."""

    def __init__(self, follower: Follower, pipeline: Pipeline, clock: Callable[[], float]) -> None:
        self.follower = follower
        self.status: Mapping[str, LogStatus] = {}
        self.trusted_caught_up_at: float | None = None
        self.pinned_wal_pages = 0
        self._pipeline = pipeline
        self._clock = clock
        self._followed: set[str] | None = None
        self._problems = ""
        self._settled_at = self._heartbeat_at = 0.0
        self._progress = asyncio.Condition()

    async def run(self) -> None:
        while True:
            batches = await self.follower.read()
            if batches:
                await self._pipeline.ingest(batches)
            status, caught_up_at = dict(self.follower.status()), self.follower.trusted_caught_up_at()
            if caught_up_at is not None and status.keys() != self._followed:
                self._followed = set(status)
                await self._pipeline.follow_only(self._followed, self._clock())
            await self._pipeline.fold_stale()
            await self._keep_house(status)
            self.status, self.trusted_caught_up_at = status, caught_up_at
            async with self._progress:
                self._progress.notify_all()

    async def sign_off(self) -> None:
        self._pipeline.database.patient = False  # stopping must not wait for a full disk
        with suppress(LedgerError):
            await self._pipeline.database.commit([save_meta(DAEMON_SEEN_AT, None)])

    def not_ready_because(self) -> str | None:
        if self._pipeline.database.problem:
            return self._pipeline.database.problem
        if problem := next(
            (log.problem for log in self.status.values() if log.trusted and log.problem), None
        ):
            return problem
        return "the trusted logs are not caught up yet" if self.trusted_caught_up_at is None else None

    def logs_of(self, history: History | None) -> list[str]:
        """The followed logs that decide a job's record: its users' logs only if no trusted one has it."""
        chains = [c for c, _ in history.latest if not c.log.startswith(QUEUE_PREFIX)] if history else []
        followed = [chain for chain in chains if chain.log in self.status]
        covering = [chain.log for chain in self._pipeline.catalog.global_logs if chain.log in self.status]
        own = [chain.log for chain in followed if chain.is_global] or covering
        return own or [chain.log for chain in followed if chain.trusted] or [chain.log for chain in followed]

    def caught_up_at(self, history: History | None) -> float | None:
        """The time before which all that was logged about this job id is in its record."""
        logs = self.logs_of(history)
        return self._oldest(logs) if logs else self.trusted_caught_up_at

    async def catch_up(self, logs: Iterable[str], timeout: float) -> None:
        """Read these logs up to now, or give up after the timeout."""
        wanted, now = set(logs), self._clock()
        await self.follower.catch_up(wanted)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout), self._progress:
                await self._progress.wait_for(lambda: not wanted or (self._oldest(wanted) or 0) >= now)

    def _oldest(self, logs: Iterable[str]) -> float | None:
        times = [self.status[log].caught_up_at or 0 for log in logs if log in self.status]
        return min(times, default=0) or None

    async def _keep_house(self, status: Mapping[str, LogStatus]) -> None:
        now = self._clock()
        if abs(now - self._settled_at) < _SETTLE_EVERY_SECONDS:
            return
        self._settled_at = now
        await self._pipeline.settle(self.caught_up_at)
        problems = json.dumps({name: log.problem for name, log in status.items() if log.problem})
        if abs(now - self._heartbeat_at) >= _HEARTBEAT_SECONDS or problems != self._problems:
            self._heartbeat_at, self._problems = now, problems
            database = self._pipeline.database
            self.pinned_wal_pages = await database.unwritten_wal_pages()
            await database.commit([save_meta(DAEMON_SEEN_AT, int(now)), save_meta(LOG_PROBLEMS, problems)])
