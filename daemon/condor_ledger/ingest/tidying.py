"""Keeping the database small: joining a finished job's events, and pruning jobs past their retention."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable

from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.record.model import Job
from condor_ledger.record.segments import number_of
from condor_ledger.store import pruning, runs
from condor_ledger.waiting import wait_for_wake_up

log = logging.getLogger(__name__)

_JOIN_SECONDS = 20
_JOBS_PER_STEP = 200
_PRUNE_SECONDS = 3600
_REST_PER_WORKING_SECOND = 3  # reading has the database most of the time


class Tidier:
    def __init__(self, pipeline: Pipeline, clock: Callable[[], float]) -> None:
        self._pipeline, self._clock = pipeline, clock
        self._keep_seconds: float | None = None
        self._pruned_at: float | None = None
        self._left: set[int] = set()
        self._wake = asyncio.Event()
        pipeline.listeners.append(self._on_change)

    def configure(self, keep_seconds: float | None) -> None:
        self._keep_seconds, self._pruned_at = keep_seconds, None
        self._wake.set()

    def _on_change(self, jobs: list[Job], lapsed: list[str]) -> None:
        self._left.update(number_of(job.cluster, job.proc) for job in jobs if not job.in_queue)

    async def run(self) -> None:
        while True:
            # A job's last 028 trails its ending, so each waits one round.
            left, self._left = self._left, set()
            await wait_for_wake_up(self._wake, _JOIN_SECONDS)
            await self.join_runs(sorted(left))
            now = self._clock()
            if self._keep_seconds and (
                self._pruned_at is None or abs(now - self._pruned_at) >= _PRUNE_SECONDS
            ):
                self._pruned_at = now
                if count := await self.prune(int(now - self._keep_seconds)):
                    log.info("pruned %d jobs that are past their retention", count)

    async def join_runs(self, job_numbers: list[int]) -> None:
        """Read live, each event is a row of its own, which takes twice the room."""
        database = self._pipeline.database
        for numbers in runs.in_chunks(job_numbers, _JOBS_PER_STEP):
            async with self._pipeline.turn:
                stored = await runs.load_runs(database, numbers)
                rows = Counter((number, file_id) for number, file_id, _ in stored)
                scattered = {number for (number, _), count in rows.items() if count > 1}
                kept = (run for run in stored if run[0] in scattered)
                await database.commit(runs.replace_runs(sorted(scattered), kept))

    async def prune(self, before: int) -> int:
        """Remove the jobs that left the queue before this time, in small steps. Returns their number."""
        database, after, count = self._pipeline.database, -1, 0
        while True:
            began = self._clock()
            async with self._pipeline.turn:
                step = await pruning.next_step(database, after, before)
                if step is None:
                    break
                await database.commit(step.statements)
                self._pipeline.note_pruned(step.horizons, step.job_keys)
            after, count = step.last_number, count + len(step.job_keys)
            if step.job_keys:
                await database.release_free_pages()
            await asyncio.sleep(min(1, max(0, self._clock() - began) * _REST_PER_WORKING_SECOND))
        return count
