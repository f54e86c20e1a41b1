"""Folding many jobs on several cores, for `import`, `rebuild`, upgrades and the daemon's start.

How it works. This process alone reads and writes the database. It hands the stored events of a few hundred
job ids at a time to `fold_worker.py`, with the chains as they are then, and takes the rows or jobs they give.
If a chain has changed meanwhile, or a worker has declined a job id, the pipeline folds it as any other.

An import stores several groups of events in one transaction. After each it folds the jobs that have left the
queue, and before the commit all the others. So most jobs are folded once, and positions still commit together
with their events and their rows.
"""

import asyncio
import fcntl
import logging
import pickle
import queue
import subprocess
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing, suppress
from types import TracebackType
from typing import Self

from msgspec import msgpack

from condor_ledger.events.model import Aborted, Terminated
from condor_ledger.ingest.duplicates import may_repeat
from condor_ledger.ingest.fold_worker import FilePlaces, FoldOrder, FoldResult, load_histories
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.pipes import LENGTH, read_frames
from condor_ledger.processes import usable_cores
from condor_ledger.record.segments import NOT_A_JOB, EventChunk, job_number
from condor_ledger.store import event_chunks, records
from condor_ledger.store.statements import Statement
from condor_ledger.tail.model import Batch

log = logging.getLogger(__name__)

# With more, the one writer is the limit, and they would only take memory.
_MOST_WORKERS = 4
# Below this the workers take longer to start than they save.
_WORTHWHILE_JOBS = 4000
_WORTHWHILE_LIVE_JOBS = 20_000
_JOBS_PER_ORDER = 500
_STALE_AT_ONCE = 25_000
_GROUPS_PER_COMMIT = 6
_ENDINGS = frozenset({Terminated, Aborted})
_SERVE = "from condor_ledger.ingest.fold_worker import serve; serve()"


class _FoldWorkers:
    def __init__(self) -> None:
        self.count = min(usable_cores(), _MOST_WORKERS)
        self._threads = ThreadPoolExecutor(self.count)
        self._children: list[subprocess.Popen[bytes]] = []
        self._idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()
        self._has_failed = False

    def start(self) -> None:
        command, pipe = [sys.executable, "-P", "-c", _SERVE], subprocess.PIPE
        while len(self._children) < self.count and not self._has_failed:
            try:
                child = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
            except OSError:
                self._fail()
                return
            self._children.append(child)
            self._idle.put(child)
            for end in filter(None, (child.stdin, child.stdout)):
                with suppress(OSError):  # each refill of a pipe has to wait for the GIL
                    fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, 1 << 20)

    def submit(self, order: FoldOrder) -> "asyncio.Future[FoldResult | None]":
        self.start()
        return asyncio.wrap_future(self._threads.submit(self._ask, pickle.dumps(order)))

    def _ask(self, order: bytes) -> FoldResult | None:
        if self._has_failed:
            return None
        child, reply = self._idle.get(), None
        assert child.stdin is not None
        assert child.stdout is not None
        with suppress(OSError):
            child.stdin.write(LENGTH.pack(len(order)) + order)
            child.stdin.flush()
            reply = next(read_frames(child.stdout), None)
        self._idle.put(child)
        if reply is None:
            self._fail()
        return msgpack.decode(reply, type=FoldResult) if reply else None

    def _fail(self) -> None:
        if not self._has_failed:
            self._has_failed = True
            log.warning("a process that folds jobs has failed, so the rest is done on one core")

    def close(self) -> None:
        self._has_failed = True
        for child in self._children:
            child.kill()
        self._threads.shutdown(cancel_futures=True)
        for child in self._children:
            with suppress(OSError), child:
                pass


class ParallelFold:
    """It stands for a pipeline that has no clock. What `add` has taken is committed by the exit."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._database = pipeline, pipeline.database
        self._workers = _FoldWorkers()
        self._transaction = AsyncExitStack()
        self._groups = 0  # in the open transaction
        self._is_parallel: bool | None = None  # of the present group
        self._waiting: list[Batch] = []
        self._statements: list[Statement] = []
        self._chunks = event_chunks.UnwrittenChunks()
        self._unfolded: set[int] = set()
        self._ended: set[int] = set()
        self._declined: set[int] = set()  # in the open transaction

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if error is None:
                await self._finish()
            else:
                await self._transaction.__aexit__(kind, error, trace)
        finally:
            self._workers.close()

    async def add(self, batch: Batch, *, is_large: bool) -> None:
        """The first batch with events decides whether its group is worth the workers."""
        self._waiting.append(batch)
        if self._is_parallel is None and batch.events:
            self._is_parallel = is_large and self._workers.count > 1
            if self._is_parallel:
                self._workers.start()
        # Repeats are found among the stored events, so such batches wait for those before them.
        if self._is_parallel and not any(may_repeat(each, self._pipeline.catalog) for each in self._waiting):
            await self._stage()

    async def end_group(self) -> None:
        """The events that a file has of a job in one group make one chunk."""
        if not self._is_parallel:
            if self._waiting:
                await self._commit()
                await self._pipeline.ingest(self._waiting)
            self._waiting, self._is_parallel = [], None
            return
        if not self._groups:
            await self._transaction.enter_async_context(self._database.one_transaction())
        self._groups, self._is_parallel = self._groups + 1, None
        await self._store()
        if self._waiting:
            await self._stage()
            await self._store()
        # An id that many jobs share ends in every group, and would be folded from its start each time.
        ended, self._ended = self._ended & self._unfolded - self._declined, set()
        self._unfolded -= ended
        await self._fold(sorted(ended))
        if self._groups >= _GROUPS_PER_COMMIT:
            await self._commit()

    async def _stage(self) -> None:
        batches, self._waiting = self._waiting, []
        await self._pipeline.stage(batches, self._statements, self._chunks)
        self._ended.update([job_number(e) for batch in batches for e in batch.events if type(e) in _ENDINGS])

    async def _store(self) -> None:
        statements, rows = self._statements, list(self._chunks.rows())
        self._statements, self._chunks = [], event_chunks.UnwrittenChunks()
        self._unfolded.update(row[0] for row in rows if row[0] != NOT_A_JOB)
        await self._database.commit([*statements, *event_chunks.save_chunks(rows)])

    async def fold_stale(self, on_progress: Callable[[int], None] = lambda done: None) -> None:
        await self._finish()
        while self._workers.count > 1:
            numbers = await event_chunks.load_stale(self._database, _STALE_AT_ONCE)
            if len(numbers) < _WORTHWHILE_JOBS:
                break
            await self._fold(numbers, on_progress)
        await self._pipeline.fold_stale(on_progress)

    async def _finish(self) -> None:
        async with self._transaction:
            await self.end_group()
            await self._commit()

    async def _commit(self) -> None:
        async with self._transaction:
            await self._fold(sorted(self._unfolded))
        self._groups, self._unfolded, self._declined = 0, set(), set()

    async def _fold(
        self, numbers: Sequence[int], on_progress: Callable[[int], None] = lambda done: None
    ) -> None:
        async for group, result, _ in _fold_in_workers(
            self._pipeline, self._workers, numbers, wants_rows=True
        ):
            if result:
                await self._pipeline.save_folded(result.numbers, result.rows)
            if declined := sorted({*group} - {*(result.numbers if result else ())}):
                await self._pipeline.fold_and_let_go(declined)
                self._declined.update(declined if self._groups else ())
            on_progress(len(group))


async def load_live_jobs(pipeline: Pipeline) -> None:
    """As the pipeline's method does. When it returns, every queued job is in memory."""
    numbers = await records.load_numbers_in_queue(pipeline.database)
    with closing(_FoldWorkers()) as workers:
        if workers.count < 2 or len(numbers) < _WORTHWHILE_LIVE_JOBS:
            await pipeline.load_live_jobs()
            return
        async for group, result, places in _fold_in_workers(pipeline, workers, numbers, wants_rows=False):
            folded = (
                zip(result.numbers, load_histories(result.histories, places.chains), strict=True)
                if result
                else ()
            )
            await pipeline.take_live_jobs(group, dict(folded))


async def _fold_in_workers(
    pipeline: Pipeline, workers: _FoldWorkers, numbers: Sequence[int], *, wants_rows: bool
) -> AsyncIterator[tuple[Sequence[int], FoldResult | None, FilePlaces]]:
    """Each group of the numbers in turn, with what was made of it unless its chains have changed since."""
    database, catalog = pipeline.database, pipeline.catalog
    groups = deque(event_chunks.in_groups(numbers, _JOBS_PER_ORDER))
    ordered: deque[tuple[Sequence[int], set[int], bytes, asyncio.Future[FoldResult | None]]] = deque()

    def places_of(file_ids: set[int]) -> FilePlaces:
        return FilePlaces({file_id: catalog.place_of(file_id) for file_id in file_ids}, catalog.global_logs)

    while groups or ordered:
        while groups and len(ordered) <= 2 * workers.count:
            rows, damaged = await database.read(event_chunks.load_rows, group := groups.popleft())
            earlier, unreadable = await database.read(records.load_keyed_jobs, pipeline.schedds, group)
            declined = damaged | unreadable | pipeline.damaged
            declined.update(number for number, jobs in earlier.items() if len(jobs) > 1)
            rows = [row for row in rows if row[0] not in declined]
            pickled = pickle.dumps(places_of(file_ids := {row[1] for row in rows}))
            ordered.append(
                (group, file_ids, pickled, workers.submit(FoldOrder(pickled, rows, earlier, wants_rows)))
            )
        group, file_ids, pickled, pending = ordered.popleft()
        if result := await pending:
            offsets = [(EventChunk(*catalog.place_of(file_id), ()), each) for file_id, each in result.offsets]
            await database.commit(catalog.borrow([offsets]))
        places = places_of(file_ids)
        yield group, result if pickle.dumps(places) == pickled else None, places
