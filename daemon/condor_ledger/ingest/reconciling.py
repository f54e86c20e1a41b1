"""Comparing the record with the schedd's queue: at start, periodically, and soon after a job appears."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable

from condor_ledger.events.model import Event
from condor_ledger.ingest.comparing import ALWAYS_FETCHED, job_of, observe
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.reading import Reading
from condor_ledger.record.model import Job
from condor_ledger.record.observations import LeftQueue
from condor_ledger.record.schedds import Schedd, schedd_at
from condor_ledger.record.segments import number_of
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.guard import constraint_for
from condor_ledger.schedd.messages import Queue, QueueAd
from condor_ledger.store.runs import in_chunks
from condor_ledger.waiting import wait_for_wake_up

log = logging.getLogger(__name__)

JobId = tuple[int, int]

_GATHER_SECONDS = 0.25  # one query serves a whole submission
_REST_PER_QUERY_SECOND = 10  # keeps the schedd's time spent on us below a tenth
_RETRY_SECONDS = 5
_CATCH_UP_SECONDS = 5
_ADS_PER_COMMIT = 2000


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
        self._seen: set[JobId] = set()
        self._last_status: dict[JobId, object] = {}
        self._wake = asyncio.Event()
        self._next_pass = 0.0
        self.configure(interval, attributes)
        pipeline.listeners.append(self._on_change)

    def configure(self, interval: float, attributes: Iterable[str]) -> None:
        self._interval = interval
        self._attributes = tuple({name.lower(): name for name in [*attributes, *ALWAYS_FETCHED]}.values())
        self._next_pass = 0.0
        self._wake.set()

    async def run(self) -> None:
        while self._reading.trusted_caught_up_at is None:
            await asyncio.sleep(_GATHER_SECONDS)
        while True:
            began = self._clock()
            try:
                if began >= self._next_pass:
                    await self._reconcile_all()
                    self._next_pass = began + self._interval
                elif self._new:
                    new, self._new = self._new, set()
                    await self.fetch(new, self._client)
            except ScheddUnavailable:
                self._next_pass = min(self._next_pass or began, began) + min(self._interval, _RETRY_SECONDS)
                await asyncio.sleep(min(self._interval, _RETRY_SECONDS))
                continue
            rest = min((self._clock() - began) * _REST_PER_QUERY_SECOND, self._interval)
            await asyncio.sleep(min(max(_GATHER_SECONDS, rest), max(0, self._next_pass - self._clock())))
            await wait_for_wake_up(self._wake, min(self._interval, max(0, self._next_pass - self._clock())))

    async def fetch(self, jobs: Collection[JobId], client: ScheddClient) -> dict[JobId, QueueAd]:
        """The ads of those of these jobs that are in the queue now. Their news go into the record."""
        asked_at = self._clock()
        queue = await self._query(client, constraint_for(jobs), with_logs=False)
        ads = {(ad.cluster, ad.proc): ad for ad in queue.ads if (ad.cluster, ad.proc) in jobs}
        await self._take_ads(list(ads.values()), asked_at, add_unknown=False)
        return ads

    def holds(self, job: Job, ad: QueueAd) -> bool:
        return self.schedd is not None and job_of(ad, self._pipeline.history(job), self.schedd) is job

    def may_hold(self, job: Job) -> bool:
        return not job.is_noop and (self.schedd is None or job.schedd.same_as(self.schedd) is not False)

    async def store(self, observations: list[Event]) -> None:
        if self.schedd is not None and self.schedd.name is not None:
            await self._pipeline.observe(self.schedd.name, self._address, observations)

    def _on_change(self, jobs: list[Job], lapsed: list[str]) -> None:
        # An ending that only its owner's log tells is checked too.
        new = [job for job in jobs if job.queued_at is None and (job.in_queue or not job.trusted)]
        self._new.update((job.cluster, job.proc) for job in new if self.may_hold(job))
        self._seen.update((job.cluster, job.proc) for job in new if not job.trusted)
        if self._new:
            self._wake.set()

    async def _reconcile_all(self) -> None:
        # Someone who follows a few logs of their own neither wants nor should fetch the whole queue.
        followed = (chain.log in self._reading.status for chain in self._pipeline.catalog.global_logs)
        whole_queue = self._discover_logs or any(followed)
        ours = self._seen | {
            (job.cluster, job.proc) for job in self._pipeline.live_jobs() if self.may_hold(job)
        }
        self._new.clear()
        asked_at = self._clock()
        queue = await self._query(
            self._client, "true" if whole_queue else constraint_for(ours), self._discover_logs
        )
        if self._discover_logs:
            self._reading.follower.follow_discovered({path for ad in queue.ads for path in ad.logs})
        ads = [ad for ad in queue.ads if whole_queue or (ad.cluster, ad.proc) in ours]
        present = {(ad.cluster, ad.proc) for ad in ads}
        self._seen = (self._seen - ours) | (set() if whole_queue else present)
        self._last_status = {
            job_id: status for job_id, status in self._last_status.items() if job_id in present
        }
        await self._reading.catch_up(self._reading.logs_of(None), _CATCH_UP_SECONDS)
        await self._take_ads(ads, asked_at, add_unknown=True)
        await self._take_absences(ads, ours, asked_at)
        self.reconciled_at = asked_at

    async def _query(self, client: ScheddClient, constraint: str, with_logs: bool) -> Queue:
        try:
            queue = await client.query(constraint, self._attributes, with_logs)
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

    async def _take_ads(self, ads: list[QueueAd], asked_at: float, *, add_unknown: bool) -> None:
        assert self.schedd is not None
        for chunk in in_chunks(ads, _ADS_PER_COMMIT):
            observations: list[Event] = []
            for ad in chunk:
                job = job_of(ad, self._pipeline.live.get(number_of(ad.cluster, ad.proc)), self.schedd)
                event = observe(ad, job, int(asked_at)) if job or add_unknown else None
                if event is None:
                    continue
                if event.status is not None and (job is None or job.trusted):
                    # The record may rightly overrule the queue; saying it again would change nothing.
                    status = (ad.queued_at, ad.status, ad.status_since, ad.executing_date)
                    repeated = self._last_status.get((ad.cluster, ad.proc)) == status
                    self._last_status[ad.cluster, ad.proc] = status
                    if repeated and job is not None and not event.attributes:
                        continue
                observations.append(event)
            await self.store(observations)
            await asyncio.sleep(0)

    async def _take_absences(self, ads: list[QueueAd], asked_about: set[JobId], asked_at: float) -> None:
        schedd = self.schedd
        assert schedd is not None
        live = self._pipeline.live
        held = {
            job.key for ad in ads if (job := job_of(ad, live.get(number_of(ad.cluster, ad.proc)), schedd))
        }
        absent = [
            job
            for job in self._pipeline.live_jobs()
            if job.key not in held and (job.cluster, job.proc) in asked_about and job.schedd.same_as(schedd)
        ]
        # A job's last event is written before it leaves the queue, so read up to now before believing it.
        logs = {log for job in absent for log in self._reading.logs_of(self._pipeline.history(job))}
        await self._reading.catch_up(logs, _CATCH_UP_SECONDS)
        gone: list[Event] = []
        for job in absent:
            history = self._pipeline.history(job)
            unchanged = history is not None and any(job is other for other in history.jobs) and job.in_queue
            if not unchanged or job.last_seen_at >= int(asked_at):
                continue
            if not self._reading.logs_of(history) or (self._reading.caught_up_at(history) or 0) >= asked_at:
                time = min([int(asked_at), *_successors(job, history.jobs if history else [])])
                gone.append(
                    LeftQueue(job.cluster, job.proc, 0, time, queued_at=job.queued_at or job.first_seen_at)
                )
        for chunk in in_chunks(gone, _ADS_PER_COMMIT):
            await self.store(list(chunk))


def _successors(job: Job, jobs: list[Job]) -> list[int]:
    """A job had left by the time that its id was given to another."""
    return [
        other.first_seen_at - 2
        for other in jobs
        if other.first_seen_at > job.last_seen_at + 2 and other.schedd.same_as(job.schedd)
    ]
