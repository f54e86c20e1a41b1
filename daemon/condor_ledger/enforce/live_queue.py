"""The jobs in the queue by trusted evidence, and asking the logs and the schedd whether that is so.

How it works. Trusted evidence is a trusted log, or the schedd. A job of which a user's log has a say is
judged without that log, as `Job.vouched`. An ad that contradicts a trusted log is either ahead of it or has
been edited by its owner. So the log is given time to catch up, and if it has not by then, it is right.

How it can fail. That wait is kept in memory, and starts again with the daemon.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.enforce.episodes import confirms
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.read_loop import ReadLoop
from condor_ledger.record.fold.ads import may_be_winding_down
from condor_ledger.record.model import Job
from condor_ledger.record.observations import DISAGREEMENT_SECONDS, WIND_DOWN_SECONDS, Acted, JobStatus
from condor_ledger.rules.clocks import episode_of
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.messages import QueueAd
from condor_ledger.schedd.reconciler import Reconciler

NO_SCHEDD = "there is no schedd to ask: HTCondor is not set up here, or queue.reconcile is off"
BY_QUEUE_ALONE = "judged by the queue alone, as its owner's log is not trusted"

_CATCH_UP_SECONDS = 0.5
_RECENT_SECONDS = 1
# A log whose last event is older than this when it is first followed is history, not news.
_ALIVE_SECONDS = 600
_DAY = 86400
_LONGEST_SILENCE_SECONDS = 14 * _DAY  # as in the view job_rows


class Confirmation(Struct):
    """What one look at the logs and the queue gave. All is by job key."""

    at: float
    read: set[str]  # the jobs whose logs are read up to now
    ads: dict[str, QueueAd]  # of those of them that the local schedd holds
    problem: str | None = None  # why the schedd gave no answer

    def confirming(self, job: Job | None, now: float) -> QueueAd | None:
        """The job's ad, if it shows the job in the episode that the record is in."""
        ad = self.ads.get(job.key) if job else None
        return ad if job and ad and confirms(ad, job, now) else None


class LiveQueue:
    def __init__(
        self,
        pipeline: Pipeline,
        read_loop: ReadLoop,
        reconciler: Reconciler | None,
        client: ScheddClient,
        clock: Callable[[], float],
    ) -> None:
        self.jobs: dict[str, Job] = {}  # by key
        # By key: the episode in which its ad differs from its trusted log, and since when.
        self._disputes: dict[str, tuple[str, float]] = {}
        self._pipeline, self._read_loop, self._reconciler = pipeline, read_loop, reconciler
        self._client, self._clock = client, clock

    @property
    def has_schedd(self) -> bool:
        return self._reconciler is not None

    @property
    def follows_untrusted_logs_alone(self) -> bool:
        read_loop = self._read_loop
        return read_loop.lacks_trusted_log(None) and any(not log.trusted for log in read_loop.status.values())

    def on_change(self, jobs: list[Job], removed_keys: list[str]) -> None:
        self.jobs.update((job.key, job.judged) for job in jobs if job.judged.in_queue)
        for key in [*removed_keys, *(job.key for job in jobs if not job.judged.in_queue)]:
            self.jobs.pop(key, None)
            self._disputes.pop(key, None)

    def as_recorded(self, key: str) -> Job | None:
        """The job with what its owner's log adds."""
        history = self._pipeline.history(self.jobs[key]) if key in self.jobs else None
        return next((job for job in history.jobs if job.key == key), None) if history else None

    def rests_on_queue(self, key: str) -> bool:
        """Whether only logs that are not trusted tell of it."""
        history = self._pipeline.history(self.jobs[key]) if key in self.jobs else None
        return bool(self._read_loop.logs_of(history)) and self._read_loop.lacks_trusted_log(history)

    def may_be_local(self, job: Job) -> bool:
        return self._reconciler is None or self._reconciler.may_hold(job)

    def is_current(self, job: Job) -> bool:
        """With no schedd to ask, a decision is still recorded, unless it comes from replaying an old log."""
        history = self._pipeline.history(job)
        earliest = self._clock() - _LONGEST_SILENCE_SECONDS
        return (job.queued_at is not None and self.has_schedd) or any(
            chain.followed_since is not None
            and (chain.last_at or 0) >= chain.followed_since - _ALIVE_SECONDS
            and ((chain.last_at or 0) if chain.is_global else job.last_seen_at) > earliest
            for (chain, _), latest in (history.latest.items() if history else ())
            if job.first_seen_at - _DAY <= latest <= job.last_seen_at + _DAY  # else the id is another job's
        )

    async def confirm(self, keys: Sequence[str]) -> Confirmation:
        """One query for all. The logs are read again after it, so that whatever it shows has its event."""
        read = await self._judgeable(keys)
        try:
            ads = await self._ads_of(read) if read else {}
        except ScheddUnavailable as error:
            return Confirmation(self._clock(), set(read), {}, str(error))
        read = await self._judgeable(read)
        weighed = {
            key: self._weigh(self.jobs[key], ads[key]) for key in read if key in ads and key in self.jobs
        }
        return Confirmation(self._clock(), set(read), {key: ad for key, ad in weighed.items() if ad})

    def _weigh(self, job: Job, ad: QueueAd) -> QueueAd | None:
        """The ad if it is this job's, marked if the job's trusted log has overruled it."""
        assert self._reconciler is not None
        if not (job.trusted and self._reconciler.holds(job, ad)):
            return None
        now, episode = self._clock(), job.running_key or episode_of(job)
        disputed, since = self._disputes.get(job.key, (None, now))
        if disputed != episode and confirms(ad, job, now):
            return ad
        if not self._reconciler.overrules(job, ad):
            return ad
        if disputed != episode:
            self._disputes[job.key] = _, since = episode, now
        is_leaving = may_be_winding_down(job, ad.status) or ad.status in (
            JobStatus.REMOVED,
            JobStatus.COMPLETED,
        )
        grace = WIND_DOWN_SECONDS if is_leaving else DISAGREEMENT_SECONDS
        return replace(ad, overruled=now - since >= grace)

    async def _judgeable(self, keys: Sequence[str]) -> list[str]:
        """Only trusted logs are waited for, or an owner could put off a limit by flooding their own."""
        ready = {key for key in keys if self.has_schedd and self.rests_on_queue(key)}
        ready.update(await self.caught_up([key for key in keys if key not in ready]))
        return [key for key in keys if key in ready]

    async def caught_up(self, keys: Sequence[str]) -> list[str]:
        """Those of these jobs whose logs are read up to now. One owner's flood delays nobody else's."""
        if not keys:
            return []
        now, read_loop = self._clock(), self._read_loop
        histories = {
            key: self._pipeline.history(self.jobs[key]) if key in self.jobs else None for key in keys
        }
        logs = {log for history in histories.values() for log in read_loop.logs_of(history)}
        await read_loop.catch_up(logs, _CATCH_UP_SECONDS)
        read_until = {key: read_loop.caught_up_at(history) for key, history in histories.items()}
        return [
            key
            for key, time in read_until.items()
            if time is not None and (time >= now - _RECENT_SECONDS or not read_loop.logs_of(histories[key]))
        ]

    async def mark(self, job: Job, time: float, explanation: str) -> None:
        """Tell the record whose doing the ending of the job's attempt is. An empty one takes that back."""
        if self._reconciler is not None and job.queued_at is not None:
            await self._reconciler.store(
                [Acted(job.cluster, job.proc, 0, int(time), queued_at=job.queued_at, explanation=explanation)]
            )

    async def _ads_of(self, keys: Sequence[str]) -> dict[str, QueueAd]:
        if self._reconciler is None:
            raise ScheddUnavailable(NO_SCHEDD)
        ids = {key: (job.cluster, job.proc) for key in keys if (job := self.jobs.get(key))}
        ads = await self._reconciler.fetch(set(ids.values()), self._client)
        return {key: ads[job_id] for key, job_id in ids.items() if job_id in ads}
