"""Comparing the record with the schedd's queue: at start, periodically, and soon after a job appears."""

import asyncio
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from condor_ledger.events.model import Event, Value
from condor_ledger.ingest.comparing import (
    ALWAYS_FETCHED,
    SUSPENSION,
    dates_its_log,
    has_finished,
    identity_of,
    job_of,
    observe,
)
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.reading import Reading
from condor_ledger.ingest.warnings import Warnings
from condor_ledger.record.history import History, history_of
from condor_ledger.record.model import Job, State
from condor_ledger.record.observations import DISAGREEMENT_SECONDS, JobStatus, LeftQueue, Observed
from condor_ledger.record.schedds import Schedd, schedd_at
from condor_ledger.record.segments import Run, number_of
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.guard import constraint_for
from condor_ledger.schedd.messages import Queue, QueueAd
from condor_ledger.store.meta import QUEUE_SEEN_AT, save_meta
from condor_ledger.store.runs import in_chunks
from condor_ledger.waiting import wait_for_wake_up

log = logging.getLogger(__name__)

JobId = tuple[int, int]

_GATHER_SECONDS = 0.25  # one query serves a whole submission
_REST_PER_QUERY_SECOND = 10  # keeps the schedd's time spent on us below a tenth
_RETRY_SECONDS = 5
_CATCH_UP_SECONDS = 5
_ADS_PER_COMMIT = 2000
_ADS_PER_SECOND = 50  # on average; a large queue is fetched less often, as each ad costs about 0.2 ms
_ENDED_BY_OWNER = "SELECT cluster, proc FROM job_records WHERE NOT trusted AND ended_at IS NOT NULL"


class Reconciler:
    def __init__(
        self,
        pipeline: Pipeline,
        reading: Reading,
        client: ScheddClient,
        clock: Callable[[], float],
        *,
        interval: float,
        attributes: Iterable[str],
        discover_logs: bool,
    ) -> None:
        self.schedd: Schedd | None = None
        self.problem: str | None = None
        self.reconciled_at: float | None = None
        self._pipeline, self._reading, self._client, self._clock = pipeline, reading, client, clock
        self._discover_logs = discover_logs
        self._address = ""
        self._new: set[JobId] = set()
        self._event_log: str | None = None
        self._discovered: set[str] = set()
        self._ended_by_owner: set[JobId] = set()  # only a user's log says that they have left
        self._doubted: set[JobId] = set()  # a user's log and the queue differ, but not yet for long
        self._doubted_until = 0.0
        # What was stored and changed nothing. Saying it again would not either, until the job changes.
        self._said: dict[JobId, object] = {}
        self._warnings = Warnings()
        self._wake = asyncio.Event()
        self._next_pass = 0.0
        self.configure(interval, attributes)

    def configure(self, interval: float, attributes: Iterable[str]) -> None:
        self._interval = self._longest_wait = interval
        self._attributes = tuple({name.lower(): name for name in [*attributes, *ALWAYS_FETCHED]}.values())
        self._keeps_suspension = SUSPENSION in self._attributes
        self._next_pass = 0.0
        self._wake.set()

    async def load(self) -> None:
        """Once, after the backlog is read and before the first step."""
        if any(not file.position.trusted for file in self._pipeline.catalog.files):
            self._ended_by_owner.update(await self._pipeline.database.query(_ENDED_BY_OWNER))

    async def step(self) -> None:
        """A pass over the queue if one is due, or else a query for the jobs that are new."""
        began = self._clock()
        if self._doubted and began >= self._doubted_until:
            self._new, self._doubted = self._new | self._doubted, set()
        try:
            if not 0 < self._next_pass - began <= self._longest_wait:  # also if the clock was set back
                self._next_pass = began + self._interval
                await self._reconcile_all()
            elif self._new:
                new, self._new = self._new, set()
                await self.fetch(new, self._client)
        except ScheddUnavailable:
            self._next_pass = 0.0
            raise

    async def run(self) -> None:
        await self._reading.wait_for_backlog()
        await self.load()
        while True:
            began = self._clock()
            try:
                await self.step()
            except ScheddUnavailable:
                await asyncio.sleep(min(self._interval, _RETRY_SECONDS))
                continue
            rest = min((self._clock() - began) * _REST_PER_QUERY_SECOND, self._next_pass - self._clock())
            await asyncio.sleep(max(_GATHER_SECONDS, min(rest, self._interval)))
            due = min(self._next_pass, self._doubted_until) if self._doubted else self._next_pass
            await wait_for_wake_up(self._wake, min(self._interval, max(0, due - self._clock())))

    async def fetch(self, jobs: Collection[JobId], client: ScheddClient) -> dict[JobId, QueueAd]:
        """The ads of those of these jobs that are in the queue now. Their news go into the record."""
        asked_at = self._clock()
        queue = await self._query(client, constraint_for(jobs))
        ads = {(ad.cluster, ad.proc): ad for ad in queue.ads if (ad.cluster, ad.proc) in jobs}
        if not (logs := {path for ad in ads.values() for path in ad.logs}) <= self._discovered:
            self._discovered |= logs
            self._reading.follower.follow_discovered(self._discovered)
        await self._take_ads(list(ads.values()), asked_at, int(self._clock()), add_unknown=False)
        return ads

    def holds(self, job: Job, ad: QueueAd) -> bool:
        return self.schedd is not None and job_of(ad, self._pipeline.history(job), self.schedd) is job

    def may_hold(self, job: Job) -> bool:
        return not job.is_noop and (self.schedd is None or job.schedd.same_as(self.schedd) is not False)

    async def store(self, observations: list[Event]) -> None:
        if self.schedd is not None and self.schedd.name is not None:
            await self._pipeline.observe(self.schedd.name, self._address, observations)

    def on_change(self, jobs: list[Job], lapsed: list[str]) -> None:
        for job in filter(self.may_hold, jobs):
            job_id = job.cluster, job.proc
            self._said.pop(job_id, None)
            ended_by_owner = not job.trusted and not job.in_queue and job.state is not State.GONE
            if ended_by_owner:
                self._ended_by_owner.add(job_id)
            if job.queued_at is None and (job.in_queue or ended_by_owner):
                self._new.add(job_id)
        if self._new:
            self._wake.set()

    async def _reconcile_all(self) -> None:
        if self._event_log is None:
            configured = (await self._client.configuration()).event_log
            self._event_log = await asyncio.to_thread(os.path.realpath, configured) if configured else ""
        ours = {(job.cluster, job.proc) for job in self._pipeline.live_jobs() if self.may_hold(job)}
        ours |= self._ended_by_owner
        self._new.clear()
        asked_at, whole_queue = self._clock(), self._wants_whole_queue()
        queue = await self._query(self._client, "true" if whole_queue else constraint_for(ours))
        answered_at = self._clock()
        whole_queue = whole_queue and self._wants_whole_queue()  # now that the schedd is known
        ads = [ad for ad in queue.ads if whole_queue or (ad.cluster, ad.proc) in ours]
        if self._discover_logs:
            # A log stays for one more pass, in which its jobs' last events are read.
            logs = {path for ad in ads for path in ad.logs}
            self._reading.follower.follow_discovered(self._discovered | logs)
            self._discovered = logs
        ads = [ad for ad in ads if not has_finished(ad, int(answered_at))]
        self._ended_by_owner -= ours - {(ad.cluster, ad.proc) for ad in ads}
        self._said = {job_id: said for job_id, said in self._said.items() if job_id in ours}
        await self._reading.catch_up(self._reading.logs_of(None), _CATCH_UP_SECONDS)
        await self._take_ads(ads, asked_at, int(answered_at), add_unknown=whole_queue)
        await self._take_absences(ads, ours, asked_at, answered_at)
        await self._pipeline.database.commit([save_meta(QUEUE_SEEN_AT, int(asked_at))])
        self.reconciled_at = asked_at
        if self._next_pass:  # else a reload has asked for another pass
            self._next_pass = max(self._next_pass, asked_at + len(queue.ads) / _ADS_PER_SECOND)
        self._longest_wait = max(self._interval, len(queue.ads) / _ADS_PER_SECOND) + answered_at - asked_at

    def _wants_whole_queue(self) -> bool:
        """Someone who follows a few logs of their own neither wants nor should fetch everyone's jobs."""
        followed = self._reading.status
        return (
            self._discover_logs
            or self._event_log in followed  # it may not exist yet
            or any(
                chain.log in followed and (not self.schedd or chain.schedd.same_as(self.schedd))
                for chain in self._pipeline.catalog.global_logs
            )
        )

    async def _query(self, client: ScheddClient, constraint: str) -> Queue:
        try:
            queue = await client.query(constraint, (*self._attributes, SUSPENSION), self._discover_logs)
        except ScheddUnavailable as error:
            if str(error) != self.problem:
                log.warning("%s; the logs are still read, and the queue will be asked again", error)
            self.problem = str(error)
            raise
        if self.problem is not None:
            log.info("the schedd answers again")
        self.problem, self._address = None, queue.address
        self.schedd = schedd_at(queue.address, queue.schedd_name)
        return queue

    async def _take_ads(
        self, ads: list[QueueAd], asked_at: float, answered_at: int, *, add_unknown: bool
    ) -> None:
        assert self.schedd is not None
        for chunk in in_chunks(ads, _ADS_PER_COMMIT):
            histories = await self._dated_histories(chunk, answered_at)
            observations: list[Event] = []
            said: dict[JobId, object] = {}
            for ad in chunk:
                if number_of(ad.cluster, ad.proc) in self._pipeline.damaged:
                    continue
                job_id, history = (ad.cluster, ad.proc), histories.get(number_of(ad.cluster, ad.proc))
                job = job_of(ad, history, self.schedd)
                # A slow answer shows the past, and so does the record of a log that is behind.
                unread_since = self._reading.unread_since(history)
                as_of = int(min(asked_at, unread_since))
                event = observe(ad, job, answered_at, suspension := self._take_suspension(ad), as_of=as_of)
                if history is not None and (job is None or job.queued_at is None):
                    for logged in filter(self.may_hold, history.jobs):
                        self._warnings.about_ad(ad, logged, history.logs)
                if job is None:
                    # One whose 000 is still to be read is fetched then.
                    observations += [event] if event and add_unknown and ad.queued_at < unread_since else []
                    continue
                if not job.trusted and ad.status != JobStatus.COMPLETED:
                    if misdated := await self._misdated(job):
                        event = event or Observed(*job_id, 0, answered_at, queued_at=ad.queued_at)
                        event.misdated = misdated
                    later = observe(ad, job, answered_at + DISAGREEMENT_SECONDS, suspension)
                    if misdated or (later and later.status and not (event and event.status)):
                        self._doubt(job_id)
                if event is None:
                    continue
                status = ad.queued_at, event.status, ad.status_since, ad.executing_date
                if event.attributes or event.misdated or self._said.get(job_id) != status:
                    observations.append(event)
                    said[job_id] = status
            await self.store(observations)
            self._said |= {job_id: status for job_id, status in said.items() if job_id not in self._doubted}
            await asyncio.sleep(0)

    def _take_suspension(self, ad: QueueAd) -> Value:
        return (
            ad.attributes.get(SUSPENSION) if self._keeps_suspension else ad.attributes.pop(SUSPENSION, None)
        )

    def _doubt(self, job_id: JobId) -> None:
        if not self._doubted:
            self._doubted_until = self._clock() + DISAGREEMENT_SECONDS
        self._doubted.add(job_id)

    async def _dated_histories(self, ads: Sequence[QueueAd], now: int) -> dict[int, History]:
        """Zones are settled first: beside a record that is hours off, an ad looks like a new attempt."""
        assert self.schedd is not None
        numbers = [number_of(ad.cluster, ad.proc) for ad in ads]
        histories = await self._histories(numbers)
        dating: list[Event] = [
            Observed(ad.cluster, ad.proc, 0, now, queued_at=ad.queued_at, attributes=identity_of(ad))
            for ad, number in zip(ads, numbers, strict=True)
            if dates_its_log(ad, histories.get(number), self.schedd)
        ]
        await self.store(dating)
        if not (dating or self._pipeline.catalog.may_have_stale_jobs):
            return histories
        await self._pipeline.fold_stale()
        return await self._histories(numbers)

    async def _histories(self, numbers: list[int]) -> dict[int, History]:
        """Also of ids whose jobs have all left by the logs' account, and so are no longer in memory."""
        live, catalog = self._pipeline.live, self._pipeline.catalog
        stored: defaultdict[int, list[Run]] = defaultdict(list)
        for number, file_id, events in await self._pipeline.load_runs([n for n in numbers if n not in live]):
            stored[number].append(Run(*catalog.place_of(file_id), events))
        left = {number: history_of(runs, catalog.global_logs) for number, runs in stored.items()}
        return left | {number: live[number] for number in numbers if number in live}

    async def _misdated(self, job: Job) -> tuple[int, ...]:
        """The dates in users' logs of this job that still lie ahead, and would have the last word."""
        now = self._clock() + 1
        if job.trusted or job.last_seen_at <= now or job.first_seen_at > now:
            return ()
        ahead: set[int] = set()
        known: set[int] = set()
        for _, file_id, events in await self._pipeline.load_runs([number_of(job.cluster, job.proc)]):
            ahead.update(time for time in self._pipeline.catalog.true_times(file_id, events) if time > now)
            known.update(time for event in events for time in getattr(event, "misdated", ()))
        return tuple(sorted(ahead - known))

    def _absent(self, ads: list[QueueAd], asked_about: set[JobId]) -> list[Job]:
        assert self.schedd is not None
        by_id = {(ad.cluster, ad.proc): ad for ad in ads}
        absent = []
        for job in self._pipeline.live_jobs():
            job_id = job.cluster, job.proc
            if job_id not in asked_about or not job.schedd.same_as(self.schedd):
                continue
            # While the id is in use, what is said of a user's invented job could land on the real one.
            if (ad := by_id.get(job_id)) is None or (job.trusted and not self.holds(job, ad)):
                absent.append(job)
        return absent

    async def _take_absences(
        self, ads: list[QueueAd], asked_about: set[JobId], asked_at: float, answered_at: float
    ) -> None:
        if not (absent := self._absent(ads, asked_about)):
            return
        # A job's last event is written before it leaves the queue, so read up to now before believing it.
        logs = {log for job in absent for log in self._reading.logs_of(self._pipeline.history(job))}
        await self._reading.catch_up(logs, _CATCH_UP_SECONDS)
        gone: list[Event] = []
        for job in self._absent(ads, {(job.cluster, job.proc) for job in absent}):
            misdated = await self._misdated(job)
            history = self._pipeline.history(job)
            if history is None or self._said.get((job.cluster, job.proc)) is State.GONE:
                continue
            if job.last_seen_at >= int(asked_at) and not misdated:
                continue
            if self._reading.logs_of(history) and (self._reading.caught_up_at(history) or 0) < answered_at:
                continue
            time = min([int(answered_at), *(_successors(job, history.jobs) if job.trusted else ())])
            queued_at = job.queued_at or job.first_seen_at
            gone.append(LeftQueue(job.cluster, job.proc, 0, time, queued_at=queued_at, misdated=misdated))
        for chunk in in_chunks(gone, _ADS_PER_COMMIT):
            await self.store(list(chunk))
            self._said |= {(event.cluster, event.proc): State.GONE for event in chunk}


def _successors(job: Job, jobs: list[Job]) -> list[int]:
    """A job had left by the time that its id was given to another."""
    return [
        other.first_seen_at - 2
        for other in jobs
        if other.first_seen_at > job.last_seen_at + 2 and other.schedd.same_as(job.schedd)
    ]
