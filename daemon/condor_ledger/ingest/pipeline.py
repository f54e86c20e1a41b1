"""Batches in, records out. Read positions, events, records and counters commit in one transaction."""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import islice

from condor_ledger.events.model import Event, HistoryAd
from condor_ledger.events.utc_offsets import WIDEST_ZONE_DIFFERENCE
from condor_ledger.ingest import counter_updates
from condor_ledger.ingest.catalog import Catalog
from condor_ledger.ingest.duplicates import note_repeats
from condor_ledger.ingest.warnings import Warnings
from condor_ledger.record.dates.alignment import borrowed_offsets
from condor_ledger.record.fold.attempts import settle, settles_at
from condor_ledger.record.history import History, history_of
from condor_ledger.record.keys import KeyedJob, inherit_keys, keyed, name_vouched, tag_new_attempts
from condor_ledger.record.model import Attempt, Job, Outcome
from condor_ledger.record.segments import NOT_A_JOB, QUEUE_PREFIX, EventChunk, job_number, number_of
from condor_ledger.store import damage, event_chunks, records
from condor_ledger.store.clock import load_read_until
from condor_ledger.store.counters import Counters, Increments
from condor_ledger.store.database import Database
from condor_ledger.store.files import queue_as_file
from condor_ledger.store.meta import HISTORY_SINCE, PRIVATE_LOG_IN_ACTIONS, read_meta
from condor_ledger.store.reader import read_set_aside
from condor_ledger.store.record_rows import FoldedRows
from condor_ledger.store.records import RecordChanges
from condor_ledger.store.schedds import ScheddTable
from condor_ledger.store.statements import Statement
from condor_ledger.tail.model import Batch

log = logging.getLogger(__name__)

# Told after each commit: the jobs that changed, and the keys of those that no longer exist or are set aside.
Listener = Callable[[list[Job], list[str]], None]

_JOBS_PER_STEP = 2000


class _Transaction:
    def __init__(self, schedds: ScheddTable) -> None:
        self.statements: list[Statement] = []
        self.new_chunks: list[Statement] = []  # these come after, as what is folded now cannot be stale
        self.records = RecordChanges(schedds)
        self.increments = Increments()
        self.changed: list[Job] = []
        self.removed_keys: list[str] = []


class Pipeline:
    """With a clock it is the daemon's, and counts. Without one it leaves the counters as they are."""

    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        schedds: ScheddTable,
        counters: Counters,
        clock: Callable[[], float] | None,
    ) -> None:
        self.database = database
        self.catalog = catalog
        self.schedds = schedds
        self.counters = counters
        self.labels = counter_updates.JobLabels(counters)
        self.live: dict[int, History] = {}  # job ids with a job in the queue, by job number
        self.damaged: set[int] = set()  # job ids that are set aside: their events are stored, but not folded
        self.listeners: Sequence[Listener] = ()  # see `service.assemble`
        self.read_until: float = 0  # what is read from now on was written later
        self.history_since: float = math.inf  # endings that only the history tells are counted from then
        self.history_read_until: float = math.inf  # 0 while it is far behind; infinity if there is none
        self._clock = clock
        # For each job in memory, how many of its attempts are stored as they are. 0 if it is missing.
        self._saved_attempts: dict[str, int] = {}
        self._departures_counted: set[str] = set()
        self._unsettled: set[int] = set()
        # When each of these attempts, by job number and tag, was found to have vanished. The history can
        # still tell how it ended, so it is not counted before that has been read up to then.
        self._vanished_at: dict[tuple[int, str], float] = {}
        # The job keys and tags of the attempts whose ending a stopped daemon has yet to count.
        self._left_to_daemon: set[tuple[str, str]] = set()
        self._nodes_wait_after: float = 0  # DAG nodes that ended later wait for their POST script
        self._warnings = Warnings()
        self.lock = asyncio.Lock()  # held by whoever changes stored events or records
        self._latest_horizon: int | None = None

    @classmethod
    async def open(cls, database: Database, clock: Callable[[], float] | None = None) -> "Pipeline":
        catalog = await database.read(Catalog.load)
        for (forgotten,) in await database.query(PRIVATE_LOG_IN_ACTIONS):
            catalog.private_log = catalog.private_log or forgotten
        schedds, counters = await database.read(ScheddTable.load), await Counters.load(database)
        pipeline = cls(database, catalog, schedds, counters, clock)
        pipeline.read_until = await load_read_until(database) if clock else 0
        history_since = await database.read(read_meta, HISTORY_SINCE)
        pipeline.history_since = int(history_since) if history_since else math.inf
        if clock:
            waiting = await records.load_attempts_awaiting_history(database)
            pipeline._vanished_at = dict.fromkeys(waiting, clock())
        # What was misread once, or has been mended since, is folded again.
        known = set(await database.read(read_set_aside))
        for numbers in event_chunks.in_groups(sorted(known)):
            pipeline.damaged |= (await database.read(event_chunks.load_chunks, numbers)).damaged
        await database.commit(damage.take_back(known - pipeline.damaged))
        if pipeline.damaged:
            log.error("%s", damage.DatabaseDamage(pipeline.damaged).as_error(database.path))
        return pipeline

    async def histories(self, numbers: Sequence[int]) -> dict[int, History]:
        """Also of ids whose jobs have all left, and so are no longer in memory. Call it without the lock."""
        left = [number for number in numbers if number not in self.live]
        stored, damaged = await self.database.read(event_chunks.load_chunks, left)
        await self.set_aside(damaged)
        chunks_of, global_logs = self.catalog.by_job(stored), self.catalog.global_logs
        folded = {number: history_of(chunks, global_logs) for number, chunks in chunks_of.items()}
        return folded | {number: self.live[number] for number in numbers if number in self.live}

    async def set_aside(self, numbers: set[int]) -> None:
        if numbers - self.damaged:
            async with self._transaction() as transaction:
                self._set_aside(numbers, transaction)

    def _set_aside(self, numbers: set[int], transaction: _Transaction) -> None:
        if not (new := numbers - self.damaged):
            return
        log.error("%s", damage.DatabaseDamage(new).as_error(self.database.path))
        self.damaged |= new
        self._unsettled -= new
        transaction.statements += damage.set_aside(new)
        for number in new & self.live.keys():
            transaction.removed_keys += [job.key for job in self.live.pop(number).jobs]

    def live_jobs(self) -> Iterator[Job]:
        """Those that are in the queue by trusted evidence, or else by the record."""
        jobs = (job.judged for history in self.live.values() for job in history.jobs)
        return (job for job in jobs if job.in_queue)

    def history(self, job: Job) -> History | None:
        return self.live.get(number_of(job.cluster, job.proc))

    async def load_live_jobs(self) -> None:
        in_queue = await records.load_numbers_in_queue(self.database)
        for numbers in event_chunks.in_groups(in_queue, _JOBS_PER_STEP):
            await self.take_live_jobs(numbers, {})

    async def take_live_jobs(self, numbers: Sequence[int], folded: dict[int, History]) -> None:
        """Put these job ids into memory. Some may have been folded, and given their keys, elsewhere."""
        async with self._transaction() as transaction:
            folded |= await self._fold_again([n for n in numbers if n not in folded], {}, transaction)
            for number in filter(folded.__contains__, numbers):
                self._keep_if_live(number, folded[number])
                transaction.changed += folded[number].jobs

    async def ingest(self, batches: Sequence[Batch], submit_address: str | None = None) -> None:
        async with self._transaction() as transaction:
            batches = await note_repeats(batches, self.catalog, self.database)
            arrivals = self._store_events(batches, submit_address, await self._horizons(batches), transaction)
            folded, late = {}, []
            for number, arrived in arrivals.items():
                history = self.live.get(number)
                if history and self._extend(history, arrived):
                    folded[number] = history
                else:
                    late.append(number)
            folded |= await self._fold_again(late, arrivals, transaction)
            self._save(folded, transaction)
        for batch in batches:
            self._warnings.about_batch(batch)

    async def stage(
        self, batches: Sequence[Batch], statements: list[Statement], chunks: event_chunks.UnwrittenChunks
    ) -> None:
        """Add what stores these batches, and fold nothing. That is left to `parallel_fold.py`."""
        self._let_go()
        batches = await note_repeats(batches, self.catalog, self.database)
        horizons = await self._horizons(batches)
        for batch in batches:
            file_id, of_file = self.catalog.add(batch, None)
            statements += of_file
            events = self._with_eras(file_id, batch.events)
            if horizons:
                dated = zip(events, self.catalog.true_times(file_id, events), strict=True)
                events = [e for e, time in dated if _age(e, time) > horizons.get(job_number(e), -math.inf)]
            chunks.add(file_id, map(job_number, events), events)
            self._warnings.about_batch(batch)

    async def save_folded(self, numbers: Sequence[int], rows: FoldedRows) -> None:
        self._let_go()
        async with self._transaction() as transaction:
            transaction.records.adopt(rows)
            transaction.statements.append(event_chunks.clear_stale(numbers))

    async def fold_and_let_go(self, numbers: Sequence[int]) -> None:
        async with self._transaction() as transaction:
            self._save(await self._fold_again(numbers, {}, transaction), transaction)
            transaction.statements.append(event_chunks.clear_stale(numbers))
        self._let_go()

    def _let_go(self) -> None:
        """Of the jobs in memory, which know nothing of what other processes fold."""
        assert self._clock is None
        self._forget([job.key for history in self.live.values() for job in history.jobs])
        self.live.clear()
        self._unsettled.clear()

    async def observe(self, schedd_name: str, address: str, observations: list[Event]) -> None:
        if observations:
            await self.ingest([Batch(queue_as_file(schedd_name), observations)], address)

    async def follow_only(self, logs: Collection[str], now: float, *, histories: bool = False) -> None:
        async with self.lock:
            await self.database.commit(self.catalog.follow_only(logs, int(now), histories=histories))

    async def fold_stale(self, on_progress: Callable[[int], None] = lambda done: None) -> None:
        """Fold again, in steps, the jobs whose chains have changed or whose events were taken out."""
        while self.catalog.may_have_stale_jobs:
            async with self._transaction() as transaction:
                numbers = await event_chunks.load_stale(self.database, _JOBS_PER_STEP)
                self.catalog.may_have_stale_jobs = bool(numbers)
                self._save(await self._fold_again(numbers, {}, transaction), transaction)
                transaction.statements.append(event_chunks.clear_stale(numbers))
            on_progress(len(numbers))

    async def settle(self, caught_up_at: Callable[[History], float | None]) -> None:
        """Count the endings that the logs have had their time to add to."""
        async with self._transaction() as transaction:
            due = {}
            for number in self._unsettled:
                history = self.live[number]
                read_until = caught_up_at(history) or 0
                for job in history.jobs:
                    if read_until > settles_at(job) and not self._has_to_wait(job, job.attempts[-1]):
                        self._settle(job, transaction.increments, but_last=False)
                        due[number] = history
            self._save(due, transaction)

    async def settle_nodes(self, ended_by: float, on_progress: Callable[[int], None]) -> None:
        """Count the DAG nodes that ended by this time, with no word from a POST script."""
        due = await records.load_numbers_unsettled(self.database, self._nodes_wait_after, ended_by)
        self._nodes_wait_after = ended_by
        for numbers in event_chunks.in_groups(due, _JOBS_PER_STEP):
            await self.refold(numbers)
            on_progress(len(numbers))

    async def settle_vanished(self) -> None:
        """Count some of the attempts of whose ending the history, too, has told nothing."""
        read = (attempt for attempt, at in self._vanished_at.items() if at <= self.history_read_until)
        if not (due := list(islice(read, _JOBS_PER_STEP))):
            return
        async with self._transaction() as transaction:
            folded = await self._fold_again(sorted({number for number, _ in due}), {}, transaction)
            for job in (job for history in folded.values() for job in history.jobs):
                self._note_change(job, 0)  # or only the attempts that changed would be settled
            self._save(folded, transaction)
            for attempt in due:
                if self._vanished_at[attempt] <= self.history_read_until:  # it can have fallen behind
                    del self._vanished_at[attempt]

    async def refold(self, numbers: Sequence[int]) -> None:
        async with self._transaction() as transaction:
            self._save(await self._fold_again(numbers, {}, transaction), transaction)

    def note_pruned(self, horizons: dict[int, int], job_keys: Collection[str]) -> None:
        self._forget(job_keys)
        if self._latest_horizon is not None:  # asking again would scan every pruned id
            self._latest_horizon = max([self._latest_horizon, *horizons.values()])
        for number in horizons.keys() & self.live.keys():
            jobs = [job for job in self.live[number].jobs if job.key not in job_keys]
            self.live[number] = History(jobs, self.live[number].latest, in_one_piece=False)

    async def _horizons(self, batches: Sequence[Batch]) -> dict[int, int]:
        if self._latest_horizon is None:
            self._latest_horizon = await event_chunks.load_latest_horizon(self.database)
        if not (latest := self._latest_horizon):
            return {}
        latest += WIDEST_ZONE_DIFFERENCE  # these events are as they were read
        old = {
            job_number(event)
            for batch in batches
            for event in batch.events
            if _age(event, event.time) <= latest
        }
        return await event_chunks.load_horizons(self.database, list(old))

    def _store_events(
        self,
        batches: Sequence[Batch],
        submit_address: str | None,
        horizons: dict[int, int],
        transaction: _Transaction,
    ) -> dict[int, list[EventChunk]]:
        arrivals: defaultdict[int, list[EventChunk]] = defaultdict(list)
        by_file: defaultdict[int, defaultdict[int, list[Event]]] = defaultdict(lambda: defaultdict(list))
        for batch in batches:
            from_log = self._clock is not None and not batch.file.log.startswith(QUEUE_PREFIX)
            followed_since = int(self._clock()) if self._clock and from_log else None
            file_id, statements = self.catalog.add(batch, followed_since, submit_address)
            transaction.statements += statements
            if from_log:
                counter_updates.count_batch(transaction.increments, batch)
            by_job = by_file[file_id]
            for event in self._with_eras(file_id, batch.events):
                by_job[job_number(event)].append(event)
        rows = []
        for file_id, by_job in by_file.items():
            chain, rank = self.catalog.place_of(file_id)
            for number, events in by_job.items():
                if number in horizons:
                    dated = zip(events, self.catalog.true_times(file_id, events), strict=True)
                    events = [event for event, time in dated if _age(event, time) > horizons[number]]
                if events:
                    rows.append(event_chunks.chunk_row(number, file_id, events))
                    arrivals[number].append(EventChunk(chain, rank, events))
        arrivals.pop(NOT_A_JOB, None)
        transaction.new_chunks += event_chunks.save_chunks(rows)
        return arrivals

    def _with_eras(self, file_id: int, events: list[Event]) -> list[Event]:
        eras = self.catalog.eras
        if not eras.present or eras.is_plain(stamps := self.catalog.true_times(file_id, events)):
            return events
        return eras.mark(events, stamps, self.read_until, self._clock() if self._clock else math.inf)

    def _extend(self, history: History, chunks: list[EventChunk]) -> bool:
        """False if the job id has to be folded again from its first event."""
        for chunk in chunks:
            if (first_changed := history.extend(chunk, self.catalog.global_logs)) is None:
                return False
            first_unsaved = self._note_change(history.jobs[0], first_changed)
        tag_new_attempts(history.jobs[0], first_unsaved)
        return True

    def _note_change(self, job: Job, index: int) -> int:
        """Returns the index of the job's first attempt that is to be written."""
        first = self._saved_attempts[job.key] = min(index, self._saved_attempts.get(job.key, 0))
        return first

    def _forget(self, job_keys: Iterable[str]) -> None:
        for key in job_keys:
            self._saved_attempts.pop(key, None)
            self._departures_counted.discard(key)

    async def _fold_again(
        self, numbers: Sequence[int], arrivals: dict[int, list[EventChunk]], transaction: _Transaction
    ) -> dict[int, History]:
        if not numbers:
            return {}
        loaded = await self.database.read(
            event_chunks.load_chunks, [n for n in numbers if n not in self.damaged]
        )
        stored = self.catalog.by_job(loaded.chunks)
        # An id whose first events are arriving has no rows yet.
        on_disk = [n for n in numbers if n not in self.live and (n in stored or n not in arrivals)]
        self._set_aside(loaded.damaged, transaction)
        on_disk = [number for number in on_disk if number not in self.damaged]
        keyed_jobs, unreadable = await self.database.read(records.load_keyed_jobs, self.schedds, on_disk)
        self._set_aside(unreadable, transaction)
        numbers = [number for number in numbers if number not in self.damaged]
        for old in (job for jobs in keyed_jobs.values() for job in jobs):
            self._note_what_was_counted(old)
        folded = {}
        chunks_of = {number: stored.get(number, []) + arrivals.get(number, []) for number in numbers}
        transaction.statements += self.catalog.borrow(map(borrowed_offsets, chunks_of.values()))
        for number, all_chunks in chunks_of.items():
            history = (
                history_of(all_chunks, self.catalog.global_logs) if all_chunks else History([], {}, False)
            )
            live = self.live.get(number)
            earlier = [*map(keyed, live.jobs)] if live else keyed_jobs.get(number, [])
            self._hand_over(earlier, history.jobs, transaction)
            if live:
                attempts_of = {was.key: was.attempts for was in live.jobs}
                for job in (job for job in history.jobs if job.key in attempts_of):
                    self._note_change(job, _first_difference(attempts_of[job.key], job.attempts))
            if self._clock and any(old.attempts for old in earlier):
                counter_updates.count_late_verdicts(transaction.increments, earlier, history.jobs)
            if len(history.jobs) > 1:
                self._warnings.about_history(history)
            folded[number] = history
        return folded

    def _note_what_was_counted(self, stored: KeyedJob) -> None:
        if stored.ended_at is not None:
            self._departures_counted.add(stored.key)
        for attempt in () if self._clock else stored.attempts:
            if attempt.ended_at is not None and not attempt.settled:
                self._left_to_daemon.add((stored.key, attempt.tag))

    def _hand_over(self, earlier: list[KeyedJob], jobs: list[Job], transaction: _Transaction) -> None:
        """Let freshly folded jobs take the keys and the rows of the earlier ones."""
        for key, merged_into in inherit_keys(jobs, earlier, self.catalog.eras).items():
            transaction.records.drop(key, merged_into)
            transaction.removed_keys.append(key)
        if not earlier:
            return
        unclaimed = {job.key: job for job in jobs}
        for old in earlier:
            job = unclaimed.pop(old.key, None)
            transaction.records.note_successor(old, job)
            if job and len(job.attempts) < len(old.attempts):
                transaction.records.drop_attempts_after_last(job)
        for key in unclaimed:
            transaction.records.note_new_key(key)

    def _save(self, histories: dict[int, History], transaction: _Transaction) -> None:
        for number, history in histories.items():
            for job in history.jobs:
                self._settle_at_once(job, transaction.increments)
                transaction.records.save(number, job, self._saved_attempts.get(job.key, 0))
                self._saved_attempts[job.key] = len(job.attempts)
            transaction.changed += history.jobs
            self._keep_if_live(number, history)

    def _settle_at_once(self, job: Job, increments: Increments) -> None:
        may_change = bool(self._clock and job.attempts and (job.in_queue or self._awaits_verdict(job)))
        self._settle(job, increments, but_last=may_change)
        if self._clock and not job.in_queue and job.key not in self._departures_counted:
            self._departures_counted.add(job.key)
            if not (job.left_in_history and self._is_past(job, job.ended_at)):
                counter_updates.count_departure(increments, job)

    def _settle(self, job: Job, increments: Increments, *, but_last: bool) -> None:
        first_unsaved = self._saved_attempts.get(job.key, 0)
        for index in settle(job, first_unsaved, but_last=but_last, defers=partial(self._has_to_wait, job)):
            if index < first_unsaved:
                self._note_change(job, index)
            attempt = job.attempts[index]
            if self._clock and not (attempt.ended_in_history and self._is_past(job, attempt.ended_at)):
                counter_updates.count_ending(increments, self.labels, job, attempt)

    def _has_to_wait(self, job: Job, attempt: Attempt) -> bool:
        if not self._clock:
            return (job.key, attempt.tag) in self._left_to_daemon
        is_untold = attempt.outcome is Outcome.VANISHED and not attempt.ended_in_history
        if not is_untold or self.history_read_until == math.inf:
            return False
        which = number_of(job.cluster, job.proc), attempt.tag
        return self.history_read_until < self._vanished_at.setdefault(which, self._clock())

    def _is_past(self, job: Job, ended_at: int | None) -> bool:
        """Within the second of the first start, a job that the queue still showed has ended since."""
        return (ended_at or 0) < self.history_since + (job.queued_at is None)

    def _awaits_verdict(self, job: Job) -> bool:
        if not counter_updates.is_completed_node(job):
            return False
        is_recent = (job.attempts[-1].ended_at or 0) > self._nodes_wait_after
        return is_recent and job.post_script_exit_code is None

    def _keep_if_live(self, number: int, history: History) -> None:
        is_live = False
        self._unsettled.discard(number)
        for job in history.jobs:
            name_vouched(job)
            is_live |= job.in_queue or job.judged.in_queue
            if job.in_queue and job.attempts and job.running is None and not job.attempts[-1].settled:
                self._unsettled.add(number)
        if is_live:
            self.live[number] = history
        else:
            self.live.pop(number, None)
            self._forget([job.key for job in history.jobs])

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[_Transaction]:
        async with self.lock:
            transaction = _Transaction(self.schedds)
            yield transaction
            await self._commit(transaction)

    async def _commit(self, transaction: _Transaction) -> None:
        increments = transaction.increments
        await transaction.records.drop_unused_schedds(self.database)
        await self.database.commit(
            [
                *transaction.statements,
                *transaction.new_chunks,
                *transaction.records.statements(),
                await transaction.records.move_actions(self.database),
                increments.save(),
            ]
        )
        self._forget(transaction.removed_keys)
        self.counters.apply(increments)
        if transaction.changed or transaction.removed_keys:
            for listener in self.listeners:
                listener(transaction.changed, transaction.removed_keys)


def _age(event: Event, time: int) -> int:
    """For pruning. An ad can be written a moment after its job's last event, and goes with the job."""
    return min(event.created_at, time) if type(event) is HistoryAd else time


def _first_difference(old: list[Attempt], new: list[Attempt]) -> int:
    differing = (index for index, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))
