"""Writing the ledger's facts into job ads, where condor_q, condor_history and condor_chirp find them."""

import asyncio
import logging
import math
from collections.abc import Callable

from condor_ledger.config import PublishSettings
from condor_ledger.enforce.calls import NO_RIGHTS
from condor_ledger.enforce.live_queue import LiveQueue
from condor_ledger.events.model import Attributes
from condor_ledger.pacing import Pace, wait_for_wake_up
from condor_ledger.record.model import Job
from condor_ledger.rules.deadlines import Deadlines
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.facts import OWN_FACTS, JobView, host_history
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.guard import Guard

log = logging.getLogger(__name__)

# condor_chirp cannot carry a line of more than 5120 bytes.
_LONGEST_HISTORY = 4000
_PACE = Pace(rest_per_working_second=1, longest_rest=5)
_RETRY_SECONDS = 5
_REFUSED_SECONDS = 300


def facts_to_publish(view: JobView, max_hosts: int) -> Attributes:
    facts: Attributes = {
        name: value for name, value_of in OWN_FACTS.items() if (value := value_of(view)) is not None
    }
    hosts = [host for host in host_history(view.job) if host][-max_hosts:]
    while len(history := ",".join(hosts)) > _LONGEST_HISTORY:
        del hosts[0]
    return facts | {"ExecutionHostHistory": history}


class Publisher:
    """However many events a job has had since its last turn, it gets one write of the values that changed."""

    def __init__(
        self, queue: LiveQueue, engine: Engine, client: ScheddClient, clock: Callable[[], float]
    ) -> None:
        self._queue, self._engine, self._client, self._clock = queue, engine, client, clock
        self._settings = PublishSettings()
        self._changed: dict[str, None] = {}  # job keys, oldest first; they go before mere refreshes
        self._refresh = Deadlines[str]()
        self._milestones: dict[str, int] = {}
        self._refused_at: dict[str | None, float] = {}  # by owner
        self._wake = asyncio.Event()

    def configure(self, settings: PublishSettings) -> None:
        if settings != self._settings:
            self._settings = settings
            self._changed, self._refresh, self._milestones = {}, Deadlines[str](), {}
            self.on_change(list(self._queue.jobs.values()), [])

    def on_change(self, jobs: list[Job], removed_keys: list[str]) -> None:
        if not self._settings.enabled:
            return
        for key in [*removed_keys, *(job.key for job in jobs if not job.in_queue)]:
            self._milestones.pop(key, None)
        for job in filter(_is_publishable, jobs):
            last = job.attempts[-1]
            milestone = hash(
                (len(job.attempts), last.outcome, last.settled, len(last.checkpoints), job.holds)
            )
            if self._milestones.get(job.key) != milestone:
                self._milestones[job.key] = milestone
                self._changed[job.key] = None
                self._wake.set()

    async def run(self) -> None:
        while True:
            began = self._clock()
            key = next(iter(self._changed or self._refresh.pop_due(began, 1)), None)
            if key is None:
                wait = self._refresh.next_at() - began
                await wait_for_wake_up(self._wake, None if wait == math.inf else wait)
                continue
            self._changed.pop(key, None)
            try:
                await self._publish(key)
            except ScheddUnavailable:  # the reconciler reports it
                self._changed[key] = None
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                await asyncio.sleep(_PACE.rest_after(self._clock() - began))

    async def _publish(self, key: str) -> None:
        if not await self._queue.caught_up([key]):  # or a restart would replay the past into the ad
            return self._refresh.set(key, self._clock() + 1)
        job, now = self._queue.as_recorded(key), self._clock()
        if (
            job is None
            or not _is_publishable(job)
            or not (self._queue.has_schedd and self._queue.may_be_local(job))
        ):
            self._milestones.pop(key, None)
            return None
        if (retry_at := self._refused_at.get(job.owner, -math.inf) + _REFUSED_SECONDS) > now:
            return self._refresh.set(key, retry_at)
        guard = Guard(job.cluster, job.proc, {"GlobalJobId": job.global_job_id})
        edited = await self._client.edit(
            guard, facts_to_publish(self._engine.view(job, now), self._settings.max_hosts)
        )
        if edited.matched and not edited.kept:
            if job.owner not in self._refused_at:
                log.warning("cannot publish to the jobs of %s: %s", job.owner, NO_RIGHTS)
            self._refused_at[job.owner] = now
        if edited.matched and (job.running is not None or not edited.kept):
            self._refresh.set(key, now + self._settings.refresh)
        return None


def _is_publishable(job: Job) -> bool:
    # A shadow takes up edits only about twice a minute, so its first turn is saved for the job's start.
    starting = job.running is not None and not job.running.executed
    known = job.queued_at is not None and bool(job.attempts)
    return job.in_queue and known and not starting and job.universe != "scheduler"
