"""The daemon's reading loop, and how far it has got."""

import asyncio
import json
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from condor_ledger.errors import LedgerError
from condor_ledger.events.timestamps import QUARTER_HOUR
from condor_ledger.events.utc_offsets import WIDEST_ZONE_DIFFERENCE
from condor_ledger.ingest.counter_updates import POST_SCRIPT_WAIT_SECONDS
from condor_ledger.ingest.lost_logs import LostLogs
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.record.history import History
from condor_ledger.store.meta import DAEMON_SEEN_AT, LOG_PROBLEMS, READ_UNTIL, save_meta
from condor_ledger.tail.follower import Follower
from condor_ledger.tail.model import Batch, LogStatus

_SETTLE_EVERY_SECONDS = 1
_HEARTBEAT_SECONDS = 20
_HOUSEKEEPING_SECONDS = 5  # housekeeping does not wait for a long `poll`
_STALLED_SECONDS = 3
_MOST_SKEW_SECONDS = 600
_LONGEST_WRITE_SECONDS = 20  # from the stamp on an event to its being in the file


class ReadLoop:
    """Its figures describe what has been committed, never what has only been read."""

    def __init__(
        self,
        follower: Follower,
        pipeline: Pipeline,
        clock: Callable[[], float],
        check_clock: Callable[[], None] = lambda: None,
    ) -> None:
        self.follower = follower
        self.status: Mapping[str, LogStatus] = {}
        self.trusted_caught_up_at: float | None = None
        # The trusted logs whose last event is dated far from when it was written, and by how many seconds.
        self.skews: Mapping[str, float] = {}
        self.misdated: dict[str, str] = {}  # by log: the reconciler's word that it is read in the wrong zone
        self.other_problems: Mapping[str, str] = {}  # of the history files, for `status`
        self.pinned_wal_pages = 0
        self._steps = 0
        self._pipeline = pipeline
        self._lost_logs = LostLogs(pipeline)
        self._clock, self.check_clock = clock, check_clock
        self._followed: set[str] | None = None
        self._problems = ""
        self._settled_at = self._heartbeat_at = self._wal_checked_at = 0.0
        self._started_at = self._backlog_moved_at = 0.0
        self._backlog_read = asyncio.Event()
        self._progress = asyncio.Condition()

    async def run(self) -> None:
        await self.begin()
        while True:
            await self.step()

    async def begin(self) -> None:
        self._started_at = self._backlog_moved_at = self._clock()
        self.follower.check_for(await self._lost_logs.resume())

    async def step(self) -> None:
        """Wait for the follower's news, and commit it."""
        batches = await self._read()
        self.check_clock()
        await self._lost_logs.ingest(batches)
        status, caught_up_at = dict(self.follower.status()), self.follower.trusted_caught_up_at()
        if any(batch.file.log not in status for batch in batches):
            self._followed = None  # storing a batch marks its log as followed
        backlog_read = self._backlog_read.is_set() or caught_up_at is not None or self._stalled(batches)
        if backlog_read and status.keys() != self._followed:
            self._followed = set(status)
            await self._pipeline.follow_only(self._followed, self._clock())
        await self._pipeline.fold_stale(self._note_progress)
        self._note_progress()
        await self._do_housekeeping(status)
        self.status, self.trusted_caught_up_at = status, caught_up_at
        self._pipeline.read_until = caught_up_at or self._pipeline.read_until
        self.measure_skews()
        if backlog_read:
            self._backlog_read.set()
        async with self._progress:
            self._progress.notify_all()

    def measure_skews(self) -> None:
        """No owner has a say in a file's mtime, so this tells a wrong zone from an edited date."""
        skews = {}
        for name, log in self.status.items():
            if log.written_at is None and name in self.skews:  # it is behind for now
                skews[name] = self.skews[name]
            elif log.trusted and log.written_at:
                last_at = max(
                    (file.counts.last_at or 0 for file in self._pipeline.catalog.files_of(name)), default=0
                )
                is_latest = self._pipeline.catalog.eras.is_plain([last_at])  # not after a step back
                if last_at and is_latest and abs(last_at - log.written_at) > _MOST_SKEW_SECONDS:
                    skews[name] = last_at - log.written_at
        self.skews = skews

    def zone_error(self, log: str) -> int | None:
        """By how much the log's times are ahead, if that is the difference between two zones."""
        skew = self.skews.get(log, 0)
        error = round(skew / QUARTER_HOUR) * QUARTER_HOUR
        is_zone = 0 < abs(error) <= WIDEST_ZONE_DIFFERENCE and -_LONGEST_WRITE_SECONDS <= skew - error <= 2
        return error if is_zone else None

    def progress(self) -> int:
        """It rises while the loop works, or retries a database that a restart would not mend."""
        return self._steps + self._pipeline.database.failures

    def _note_progress(self, jobs: int = 0) -> None:
        self._steps += 1

    async def wait_for_backlog(self) -> None:
        """Wait until each trusted log has been read to its end once, or yields nothing more."""
        await self._backlog_read.wait()

    async def _read(self) -> list[Batch]:
        with suppress(TimeoutError):  # the follower waits only while it holds no batch
            async with asyncio.timeout(_HOUSEKEEPING_SECONDS if self._backlog_read.is_set() else 1):
                return await self.follower.read()
        return []

    def _stalled(self, batches: list[Batch]) -> bool:
        """Whether the trusted logs that are still behind have stopped moving, as unreadable ones do."""
        for batch in batches:
            before = self.status.get(batch.file.log)
            if batch.file.trusted and (before is None or before.caught_up_at is None):
                self._backlog_moved_at = self._clock()
        return abs(self._clock() - self._backlog_moved_at) >= _STALLED_SECONDS

    async def sign_off(self) -> None:
        self._pipeline.database.retry_forever = False  # stopping must not wait for a full disk
        with suppress(LedgerError):
            await self._pipeline.database.commit([save_meta(DAEMON_SEEN_AT, None)])

    def not_ready_because(self) -> str | None:
        if self._pipeline.database.problem:
            return self._pipeline.database.problem
        if problem := next(
            (log.problem for log in self.status.values() if log.trusted and log.problem), None
        ):
            return problem
        if problem := next((why for log, why in self.misdated.items() if log in self.skews), None):
            return problem
        return "the trusted logs are not caught up yet" if self.trusted_caught_up_at is None else None

    def logs_of(self, history: History | None) -> list[str]:
        """The followed logs that decide a job's record: its users' logs only if no trusted one has it."""
        chains = [c for c, _ in history.latest if not c.is_queue] if history else []
        followed = [chain for chain in chains if chain.log in self.status]
        covering = [chain.log for chain in self._pipeline.catalog.global_logs if chain.log in self.status]
        own = [chain.log for chain in followed if chain.is_global] or covering
        return own or [chain.log for chain in followed if chain.trusted] or [chain.log for chain in followed]

    def lacks_trusted_log(self, history: History | None) -> bool:
        """Whether the schedd is the only trusted evidence of this job id, so that no log is waited for."""
        return self._backlog_read.is_set() and not any(
            self.status[log].trusted for log in self.logs_of(history)
        )

    def caught_up_at(self, history: History | None) -> float | None:
        """The time before which all that was logged about this job id is in its record."""
        logs = self.logs_of(history)
        return self._oldest(logs) if logs else self.trusted_caught_up_at

    def _told_until(self, history: History) -> float | None:
        """An ending that an epoch ad told can be revised by a final ad that is still to be read."""
        rests_on_ad = any(attempt.ended_in_history for job in history.jobs for attempt in job.attempts[-1:])
        return None if rests_on_ad and not self._pipeline.history_read_until else self.caught_up_at(history)

    def unread_since(self, history: History | None) -> float:
        """The time from which trusted events of this job id may be unread; infinity if none are."""
        if not self._backlog_read.is_set():
            return 0
        logs = (self.status[log] for log in self.logs_of(history) if self.status[log].trusted)
        behind = (log for log in logs if not log.problem and (log.lag_bytes or log.caught_up_at is None))
        return min((log.caught_up_at or 0 for log in behind), default=math.inf)

    async def catch_up(self, logs: Iterable[str], timeout: float) -> None:
        """Read these logs up to now, or give up after the timeout."""
        wanted, now = set(logs), self._clock()
        await self.follower.catch_up(wanted)

        def done() -> bool:
            followed = (self.status[log] for log in wanted if log in self.status)
            return all(log.problem or (log.caught_up_at or 0) >= now for log in followed)

        with suppress(TimeoutError):
            async with asyncio.timeout(timeout), self._progress:
                await self._progress.wait_for(done)

    def _oldest(self, logs: Iterable[str]) -> float | None:
        times = [self.status[log].caught_up_at or 0 for log in logs if log in self.status]
        return min(times, default=0) or None

    def _verdicts_read_until(self, status: Mapping[str, LogStatus]) -> float:
        """DAG nodes that ended by this time are not waiting for a POST script's event any more."""
        if status and status.keys() <= {chain.log for chain in self._pipeline.catalog.global_logs}:
            return math.inf  # the event is only ever in a DAG's nodes log
        now, readable = self._clock(), [log for log in status.values() if not log.problem]
        # A user's log may hold up the count only while the backlog from before the start is read.
        is_starting = abs(now - self._started_at) < POST_SCRIPT_WAIT_SECONDS
        if is_starting and any(log.caught_up_at is None for log in readable):
            return 0
        read_until = min((log.caught_up_at or 0 for log in readable if log.trusted), default=now)
        return read_until - POST_SCRIPT_WAIT_SECONDS

    async def _do_housekeeping(self, status: Mapping[str, LogStatus]) -> None:
        now = self._clock()
        if abs(now - self._settled_at) < _SETTLE_EVERY_SECONDS:
            return
        self._settled_at = now
        await self._pipeline.settle(self._told_until)
        await self._pipeline.settle_nodes(self._verdicts_read_until(status), self._note_progress)
        await self._pipeline.settle_vanished()
        database = self._pipeline.database
        if abs(now - self._wal_checked_at) >= _HOUSEKEEPING_SECONDS:
            self._wal_checked_at = now
            self.pinned_wal_pages = await database.unwritten_wal_pages()
        problems = json.dumps(
            {**{name: log.problem for name, log in status.items() if log.problem}, **self.other_problems}
        )
        if abs(now - self._heartbeat_at) >= _HEARTBEAT_SECONDS or problems != self._problems:
            self._heartbeat_at, self._problems = now, problems
            await database.commit(
                [
                    save_meta(DAEMON_SEEN_AT, int(now)),
                    save_meta(LOG_PROBLEMS, problems),
                    save_meta(READ_UNTIL, int(self._pipeline.read_until)),
                ]
            )
