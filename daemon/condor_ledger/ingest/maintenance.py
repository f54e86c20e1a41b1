"""Background work on the database: joining finished jobs' events, pruning, and checking checksums."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from condor_ledger.errors import LedgerError
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.read_loop import ReadLoop
from condor_ledger.pacing import Pace, wait_for_wake_up
from condor_ledger.record.model import Job
from condor_ledger.record.segments import number_of
from condor_ledger.store import event_chunks, mirror_queue, pruning

log = logging.getLogger(__name__)

_JOIN_SECONDS = 20
_JOBS_PER_STEP = 200
_PRUNE_SECONDS = 3600
_CHECK_SECONDS = 24 * 3600
_MIRROR_POLL_SECONDS = 2
_PACE = Pace(rest_per_working_second=3, longest_rest=1)  # reading has the database most of the time


class Maintenance:
    def __init__(self, pipeline: Pipeline, clock: Callable[[], float]) -> None:
        self._pipeline, self._clock = pipeline, clock
        self._keep_seconds: float | None = None
        self._left: set[int] = set()
        self._reconfigured = asyncio.Event()

    def configure(self, keep_seconds: float | None) -> None:
        if keep_seconds != self._keep_seconds:
            self._keep_seconds = keep_seconds
            self._reconfigured.set()

    def on_change(self, jobs: list[Job], removed_keys: list[str]) -> None:
        self._left.update(number_of(job.cluster, job.proc) for job in jobs if not job.in_queue)

    async def run(self, read_loop: ReadLoop) -> None:
        await read_loop.wait_for_backlog()  # an old job's last events may be yet to be read
        async with asyncio.TaskGroup() as tasks:  # apart, as a first pruning can take hours
            tasks.create_task(self._keep_joining())
            tasks.create_task(self._keep_pruning())
            tasks.create_task(self._keep_checking())

    async def _keep_checking(self) -> None:
        while True:
            with _survived("checking the stored events"):
                await self.check_events()
            await asyncio.sleep(_CHECK_SECONDS)

    async def check_events(self) -> None:
        """Nothing else reads a finished job's events, and damage must be found while a backup lacks it."""
        database, after = self._pipeline.database, None
        while numbers := await database.read(event_chunks.next_numbers, after):
            async with self._resting_afterwards():
                await self._pipeline.set_aside(await database.read(event_chunks.find_damaged, numbers))
            after = numbers[-1]

    async def _keep_joining(self) -> None:
        while True:
            # A job's last 028 trails its ending, so each waits one round.
            left, self._left = self._left, set()
            await asyncio.sleep(_JOIN_SECONDS)
            with _survived("joining the events of finished jobs"):
                await self.join_chunks(sorted(left))

    async def _keep_pruning(self) -> None:
        while True:
            self._reconfigured.clear()
            with _survived("pruning"):
                if self._keep_seconds:
                    held_up = await mirror_queue.is_behind(self._pipeline.database)
                    if count := await self.prune_expired():
                        log.info("pruned %d jobs that are past their retention", count)
                    if held_up:
                        await self._wait_for_mirror()
                        continue
            await wait_for_wake_up(self._reconfigured, _PRUNE_SECONDS)

    async def _wait_for_mirror(self) -> None:
        for _ in range(_PRUNE_SECONDS // _MIRROR_POLL_SECONDS):
            if self._reconfigured.is_set() or not await mirror_queue.is_behind(self._pipeline.database):
                return
            await asyncio.sleep(_MIRROR_POLL_SECONDS)

    async def join_chunks(self, job_numbers: list[int]) -> None:
        """Read live, each event is a row of its own, which takes twice the room."""
        database = self._pipeline.database
        for numbers in event_chunks.in_groups(job_numbers, _JOBS_PER_STEP):
            async with self._pipeline.lock:
                stored, damaged = await database.read(event_chunks.load_chunks, numbers)
                rows = Counter((number, file_id) for number, file_id, _ in stored)
                scattered = {number for (number, _), count in rows.items() if count > 1}
                kept = (chunk for chunk in stored if chunk[0] in scattered)
                await database.commit(event_chunks.replace_chunks(sorted(scattered), kept))
            await self._pipeline.set_aside(damaged)

    async def prune_expired(self) -> int:
        self._reconfigured.clear()
        if not self._keep_seconds:
            return 0
        eras = self._pipeline.catalog.eras
        return await self.prune(int(eras.surely_before(self._clock(), self._keep_seconds)))

    async def prune(self, before: int) -> int:
        """Remove the jobs that left the queue before this time, in small steps. Returns their number.

        A new retention ends it, so that a reload can stop a mistake.
        """
        database, after, count = self._pipeline.database, -1, 0
        while True:
            async with self._resting_afterwards(), self._pipeline.lock:
                if self._reconfigured.is_set():
                    return count
                step = await pruning.take_step(database, after, before, self._pipeline.catalog.true_times)
                if step is None:
                    return count
                self._pipeline.note_pruned(step.horizons, set(step.job_keys))
            await self._pipeline.set_aside(step.damaged)
            after, count = step.last_number, count + len(step.job_keys)
            space_to_release = bool(step.job_keys)
            while space_to_release:
                async with self._resting_afterwards():
                    space_to_release = await pruning.release_some_space(database)

    @asynccontextmanager
    async def _resting_afterwards(self) -> AsyncIterator[None]:
        began = self._clock()
        yield
        await asyncio.sleep(_PACE.rest_after(self._clock() - began))


@contextmanager
def _survived(work: str) -> Iterator[None]:
    """One damaged old row must not end the daemon, and end it again after each restart."""
    try:
        yield
    except LedgerError as error:
        log.error("%s failed: %s", work, error)
    except Exception:
        log.exception("%s failed; reading goes on", work)
