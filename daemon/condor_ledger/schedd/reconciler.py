"""Comparing the record with the schedd's queue: at start, periodically, and soon after a job appears.

How it works. A pass asks the schedd for its ads, and then lets the logs be read up to that moment, so that it
does not take a log that is behind for one that is wrong. `queue_diff.py` finds each ad's job and what the ad
adds to it. That is stored as an observation and folded like an event, so nothing here edits a record. A job
that the queue lacks is marked as gone once its logs and the history have been read past the answer. Between
passes, only new jobs are asked for. Rules use `fetch` to see a job's ad before they act.

What it assumes. The schedd is this host's, and its answer is complete. HTCondor logs a job's last event
before the job leaves the queue.

How it can fail. While the schedd gives no answer, the record rests on the logs alone. What begins and ends
between two passes is not seen. Jobs of a second schedd on this host are taken for gone, unless their source
names it. Beside a log that is read in the wrong zone, an ad would look like another job, so it is left out.
"""

import asyncio
import logging
import math
import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence

from condor_ledger.durations import format_limit
from condor_ledger.events.model import Event
from condor_ledger.events.utc_offsets import created_at
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.read_loop import ReadLoop
from condor_ledger.ingest.warnings import Warnings
from condor_ledger.pacing import Pace, wait_for_wake_up
from condor_ledger.record.attributes import look_up
from condor_ledger.record.history import History
from condor_ledger.record.identity import SUBMIT_SLACK_SECONDS
from condor_ledger.record.model import Job, State
from condor_ledger.record.observations import DISAGREEMENT_SECONDS, Checked, LeftQueue, Observed
from condor_ledger.record.schedds import Schedd, schedd_at
from condor_ledger.record.segments import Chain, number_of
from condor_ledger.record.unread import has_unread_time, is_news
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.guard import constraint_for
from condor_ledger.schedd.history_reader import HistoryReader
from condor_ledger.schedd.messages import Queue, QueueAd
from condor_ledger.schedd.queue_diff import (
    ALWAYS_FETCHED,
    dates_its_log,
    has_finished,
    identity_of,
    is_latest_of_its_id,
    is_overruled,
    job_of,
    observe,
    on_present_clock,
    watched_since,
    with_identity_of,
    zone_error_of,
)
from condor_ledger.schedd.usage import USAGE, UsageWatcher, take_looks
from condor_ledger.store.event_chunks import in_groups
from condor_ledger.store.meta import QUEUE_SEEN_AT, save_meta

log = logging.getLogger(__name__)

JobId = tuple[int, int]

_GATHER_SECONDS = 0.25  # one query serves a whole submission
_PACE = Pace(rest_per_working_second=10)  # keeps the schedd's time spent on us below a tenth
_RETRY_SECONDS = 5
_CATCH_UP_SECONDS = 5
_ADS_PER_COMMIT = 2000
_ADS_PER_SECOND = 50  # on average; a large queue is fetched less often, as each ad costs about 0.2 ms


class Reconciler:
    def __init__(
        self,
        pipeline: Pipeline,
        read_loop: ReadLoop,
        client: ScheddClient,
        clock: Callable[[], float],
        *,
        interval: float,
        attributes: Iterable[str],
        discover_logs: bool,
        confirm_clock: Callable[[ScheddClient], Awaitable[None]] | None = None,
        history: HistoryReader | None = None,
    ) -> None:
        self.schedd: Schedd | None = None
        self.problem: str | None = None
        self._pipeline, self._read_loop, self._client, self._clock = pipeline, read_loop, client, clock
        self._discover_logs, self._confirm_clock = discover_logs, confirm_clock
        self._history = history
        self._address = ""
        self._new: set[JobId] = set()
        self._event_log: str | None = None
        self._discovered: set[str] = set()
        # What was stored and changed nothing. Saying it again would not either, until the job changes.
        self._said: dict[JobId, object] = {}
        self._usage = UsageWatcher()
        self._warnings = Warnings()
        self._wake = asyncio.Event()
        self._next_pass = 0.0
        self.configure(interval, attributes)

    def configure(self, interval: float, attributes: Iterable[str]) -> None:
        self._interval = self._longest_wait = interval
        kept = {name.lower(): name for name in [*attributes, *ALWAYS_FETCHED]}
        self._not_kept = tuple(name for name in USAGE if name.lower() not in kept)
        self._attributes = (*kept.values(), *self._not_kept)
        self._next_pass = 0.0
        self._wake.set()

    async def step(self) -> None:
        """A pass over the queue if one is due, or else a query for the jobs that are new."""
        began = self._clock()
        try:
            if not 0 < self._next_pass - began <= self._longest_wait:  # also if the clock was set back
                self._next_pass = began + self._interval
                await self._reconcile_all()
            elif self._new:
                new, self._new = self._new, set()
                ads = await self.fetch(new, self._client)
                await self._take_absences(list(ads.values()), self._of_users_logs(new), began, self._clock())
        except ScheddUnavailable:
            self._next_pass = 0.0
            raise

    async def run(self) -> None:
        await self._read_loop.wait_for_backlog()
        while True:
            began = self._clock()
            try:
                await self.step()
            except ScheddUnavailable:
                await asyncio.sleep(min(self._interval, _RETRY_SECONDS))
                continue
            rest = min(_PACE.rest_after(self._clock() - began), self._next_pass - self._clock())
            await asyncio.sleep(max(_GATHER_SECONDS, min(rest, self._interval)))
            await wait_for_wake_up(self._wake, min(self._interval, max(0, self._next_pass - self._clock())))

    async def fetch(self, jobs: Collection[JobId], client: ScheddClient) -> dict[JobId, QueueAd]:
        """The ads of those of these jobs that are in the queue now. What they add goes into the record."""
        asked_at = self._clock()
        queue = await self._query(client, constraint_for(jobs))
        ads = {(ad.cluster, ad.proc): ad for ad in queue.ads if (ad.cluster, ad.proc) in jobs}
        if not (logs := {path for ad in ads.values() for path in ad.logs}) <= self._discovered:
            self._discovered |= logs
            self._read_loop.follower.follow_discovered(self._discovered)
        await self._take_ads(list(ads.values()), asked_at, int(self._clock()), add_unknown=False)
        return ads

    def holds(self, job: Job, ad: QueueAd) -> bool:
        found = self._job_of(ad, history := self._pipeline.history(job))
        return found is not None and found.key == job.key and not self._is_misdated(ad, found, history)

    def overrules(self, job: Job, ad: QueueAd) -> bool:
        """Whether a trusted log knows the job's state and dates better than its ad."""
        since = self._watched_since(job, self._pipeline.history(job))
        return since is not None and is_overruled(ad, job, since)

    def may_hold(self, job: Job) -> bool:
        return not job.is_noop and (self.schedd is None or job.schedd.same_as(self.schedd) is not False)

    async def store(self, observations: list[Event]) -> None:
        if self.schedd is not None and self.schedd.name is not None:
            await self._pipeline.observe(self.schedd.name, self._address, observations)

    def on_change(self, jobs: list[Job], removed_keys: list[str]) -> None:
        for job in filter(self.may_hold, jobs):
            job_id = job.cluster, job.proc
            self._said.pop(job_id, None)
            # A user's log is no evidence, but it says when the schedd is worth asking.
            has_moved = job.vouched and job.vouched.in_queue and job.vouched.state is not job.state
            if has_moved or (job.queued_at is None and job.in_queue):
                self._new.add(job_id)
        if self._new:
            self._wake.set()

    async def _reconcile_all(self) -> None:
        if self._event_log is None:
            configured = (await self._client.configuration()).event_log
            self._event_log = await asyncio.to_thread(os.path.realpath, configured) if configured else ""
        ours = {(job.cluster, job.proc) for job in self._pipeline.live_jobs() if self.may_hold(job)}
        self._new.clear()
        asked_at, whole_queue = self._clock(), self._wants_whole_queue()
        # A user's log can say that a job has ended which is still there.
        has_users_logs = any(not log.trusted for log in self._read_loop.status.values())
        queue = await self._query(
            self._client, "true" if whole_queue or has_users_logs else constraint_for(ours)
        )
        answered_at = self._clock()
        whole_queue = whole_queue and self._wants_whole_queue()  # now that the schedd is known
        ads = [ad for ad in queue.ads if whole_queue or has_users_logs or (ad.cluster, ad.proc) in ours]
        if self._discover_logs:
            # A log stays for one more pass, in which its jobs' last events are read.
            logs = {path for ad in ads for path in ad.logs}
            self._read_loop.follower.follow_discovered(self._discovered | logs)
            self._discovered = logs
        ads = [ad for ad in ads if not has_finished(ad, int(answered_at))]
        self._said = {job_id: said for job_id, said in self._said.items() if job_id in ours}
        self._usage.keep_only(ours)
        await self._read_loop.catch_up(self._read_loop.logs_of(None), _CATCH_UP_SECONDS)
        if self._history is not None:  # or an attempt whose ad is unread would count as vanished
            await self._history.catch_up()
        await self._take_ads(ads, asked_at, int(answered_at), add_unknown=whole_queue)
        await self._take_absences(ads, ours, asked_at, answered_at)
        await self._pipeline.database.commit([save_meta(QUEUE_SEEN_AT, int(asked_at))])
        if self._next_pass:  # else a reload has asked for another pass
            self._next_pass = max(self._next_pass, asked_at + len(queue.ads) / _ADS_PER_SECOND)
        self._longest_wait = max(self._interval, len(queue.ads) / _ADS_PER_SECOND) + answered_at - asked_at

    def _wants_whole_queue(self) -> bool:
        """Someone who follows a few logs of their own neither wants nor should fetch everyone's jobs."""
        followed = self._read_loop.status
        return (
            self._discover_logs
            or (self._history is not None and self._history.follows_schedd)
            or self._event_log in followed  # it may not exist yet
            or any(
                chain.log in followed and (not self.schedd or chain.schedd.same_as(self.schedd))
                for chain in self._pipeline.catalog.global_logs
            )
        )

    async def _query(self, client: ScheddClient, constraint: str) -> Queue:
        try:
            queue = await client.query(constraint, self._attributes, self._discover_logs)
            if self._confirm_clock:
                await self._confirm_clock(client)
        except ScheddUnavailable as error:
            if str(error) != self.problem:
                log.warning("%s; the logs are still read, and the queue will be asked again", error)
            self.problem = str(error)
            raise
        if self.problem is not None:
            log.info("the schedd answers again")
        self.problem, self._address = None, queue.address
        self.schedd = schedd_at(queue.address, queue.schedd_name)
        if (eras := self._pipeline.catalog.eras).present:
            live, now = self._pipeline.live, self._clock()
            queue.ads = [
                on_present_clock(ad, live.get(number_of(ad.cluster, ad.proc)), eras, now) for ad in queue.ads
            ]
        return queue

    async def _take_ads(
        self, ads: list[QueueAd], asked_at: float, answered_at: int, *, add_unknown: bool
    ) -> None:
        assert self.schedd is not None
        for group in in_groups(ads, _ADS_PER_COMMIT):
            looks = take_looks(group, self._not_kept)
            histories = await self._dated_histories(group, answered_at)
            observations: list[Event] = []
            said: dict[JobId, object] = {}
            forgotten: list[int] = []  # a user's log had ended these when the daemon started
            for ad in group:
                if number_of(ad.cluster, ad.proc) in self._pipeline.damaged:
                    continue
                job_id, history = (ad.cluster, ad.proc), histories.get(number_of(ad.cluster, ad.proc))
                job = self._job_of(ad, history)
                if history is not None and (job is None or job.queued_at is None):
                    self._warn_if_misdated(ad, history)
                if self._is_misdated(ad, job, history):
                    continue
                # A slow answer shows the past, and so does the record of a log that is behind.
                unread_since = self._read_loop.unread_since(history)
                if job is None or history is None:
                    # One whose 000 is still to be read is fetched then.
                    if (
                        add_unknown or self._is_in_owners_log(ad, history)
                    ) and self._pipeline.catalog.eras.earliest(ad.queued_at) < unread_since:
                        observations += filter(None, [observe(ad, None, answered_at)])
                    continue
                if job.trusted:
                    ad = with_identity_of(job, ad, history)
                if job.trusted and job.in_queue and self._pipeline.history(job) is None:
                    forgotten.append(number_of(*job_id))
                as_of, since = int(min(asked_at, unread_since)), self._watched_since(job, history)
                event = observe(
                    ad, job if job.trusted else None, answered_at, as_of=as_of, watched_since=since
                )
                # The fold passes over a difference that is young, so that is said once more when it is old.
                is_young = answered_at - job.state_since < DISAGREEMENT_SECONDS
                status = ad.queued_at, event and event.status, ad.status_since, ad.executing_date, is_young
                if event and (event.attributes or self._said.get(job_id) != status):
                    observations.append(event)
                    said[job_id] = status
            await self.store(observations)
            if forgotten:
                await self._pipeline.refold(forgotten)
            await self.store(self._checks(group, answered_at))
            await self.store(self._usage.news(looks, self._live_job_of, answered_at))
            self._said |= said
            await asyncio.sleep(0)

    def _warn_if_misdated(self, ad: QueueAd, history: History) -> None:
        created = created_at(look_up(ad.attributes, "GlobalJobId"), ad.queued_at, ad.proc)
        if created is not None:
            for logged in filter(self.may_hold, history.jobs):
                self._warnings.about_ad(created, logged, history.logs)

    def _checks(self, ads: Sequence[QueueAd], now: int) -> list[Event]:
        """What the ads of jobs with unread stretches add."""
        checks: list[Event] = []
        for ad in ads:
            history = self._pipeline.live.get(number_of(ad.cluster, ad.proc))
            if history is None or not any(has_unread_time(each.judged) for each in history.jobs):
                continue  # the usual case, and quicker than finding the ad's job
            job = self._job_of(ad, history)
            if job is None or not job.in_queue or job.queued_at is None:
                continue
            if has_unread_time(job) and not self._is_misdated(ad, job, history):
                checked = Checked(ad.cluster, ad.proc, 0, now, queued_at=job.queued_at, figures=ad.figures)
                checked.status, checked.status_since = ad.status, ad.status_since
                checked.start_date, checked.executing_date = ad.start_date, ad.executing_date
                checked.reason, checked.code, checked.subcode = ad.hold_reason, ad.hold_code, ad.hold_subcode
                checks += [checked] if is_news(job, checked) else []
        return checks

    def _live_job_of(self, ad: QueueAd) -> Job | None:
        history = self._pipeline.live.get(number_of(ad.cluster, ad.proc))
        job = self._job_of(ad, history)
        return None if self._is_misdated(ad, job, history) else job

    def _job_of(self, ad: QueueAd, history: History | None) -> Job | None:
        """The ad's job as rules see it. It is trusted, unless it is new and only a user's log tells of it."""
        if self.schedd is None or history is None:
            return None
        job = job_of(ad, history, self.schedd)
        if job is None or not job.judged.in_queue:
            latest = next((each.judged for each in reversed(history.jobs) if each.judged.trusted), None)
            for chain in self._logs_in_time(history) if latest else ():
                if (
                    latest
                    and chain.log == self._event_log
                    and is_latest_of_its_id(ad, latest, chain, self.schedd)
                ):
                    return None if self._read_loop.unread_since(history) < math.inf else latest
        return job and job.judged

    def _logs_in_time(self, history: History) -> list[Chain]:
        """The trusted logs that are read for this job id, and whose times can be relied on."""
        read_loop, logs = self._read_loop, {chain for chain, _ in history.latest}
        logs.update(chain for chain in self._pipeline.catalog.global_logs if chain.log == self._event_log)
        return [
            chain
            for chain in logs
            if chain.trusted and (log := read_loop.status.get(chain.log)) and not log.problem
            if chain.log not in read_loop.skews
        ]

    def _watched_since(self, job: Job, history: History | None) -> float | None:
        """None if no trusted log is followed for the job."""
        if history is None or self._read_loop.lacks_trusted_log(history):
            return None
        return watched_since(job, history, self._logs_in_time(history))

    def _is_misdated(self, ad: QueueAd, job: Job | None, history: History | None) -> bool:
        """Beside a log that is read in the wrong zone, an ad would look like another job or attempt."""
        # An owner can date a log as they like. They gain no more by that than by keeping no log, unless
        # the whole queue is watched.
        is_only_in_users_log = (
            not (job and job.trusted)
            and self._read_loop.lacks_trusted_log(history)
            and not self._wants_whole_queue()
        )
        if not (self._read_loop.skews or is_only_in_users_log):
            return False
        if (
            job
            and job.submitted_at
            and abs(job.submitted_at - job.moves.submission - ad.queued_at) <= SUBMIT_SLACK_SECONDS
        ):
            return False  # the file has only been touched
        global_job_id = look_up(ad.attributes, "GlobalJobId")
        by_ad = (zone_error_of(each, global_job_id) for each in (history.jobs if history else ()))
        error_by_ad = next(filter(None, by_ad), None)  # where the file's mtime does not tell
        for name in self._read_loop.logs_of(history):
            is_suspect = is_only_in_users_log or name in self._read_loop.skews
            if is_suspect and (error := self._read_loop.zone_error(name) or error_by_ad):
                why = (
                    f"{name} is read in the wrong time zone, so no rule acts on its jobs: its events are "
                    f"dated {format_limit(abs(error))} {'after' if error > 0 else 'before'} they happened. "
                    "Stop the daemon, `condor-ledger forget` the log, and correct or leave out its `timezone`"
                )
                if self._read_loop.misdated.get(name) != why:
                    log.error("%s", why)
                self._read_loop.misdated[name] = why
                return True
        return False

    def _is_in_owners_log(self, ad: QueueAd, history: History | None) -> bool:
        """Such a job is watched, whichever schedd or time the log gives it."""
        owner = look_up(ad.attributes, "Owner")
        return history is not None and any(
            not log.trusted and log.owner == owner for log, _ in history.latest
        )

    def _of_users_logs(self, jobs: set[JobId]) -> set[JobId]:
        live = self._pipeline.live
        return {
            job_id
            for job_id in jobs
            if (history := live.get(number_of(*job_id))) and any(job.vouched for job in history.jobs)
        }

    async def _dated_histories(self, ads: Sequence[QueueAd], now: int) -> dict[int, History]:
        """Zones are settled first: beside a record that is hours off, an ad looks like a new attempt."""
        assert self.schedd is not None
        numbers = [number_of(ad.cluster, ad.proc) for ad in ads]
        histories = await self._pipeline.histories(numbers)
        dating: list[Event] = [
            Observed(ad.cluster, ad.proc, 0, now, queued_at=ad.queued_at, attributes=identity_of(ad))
            for ad, number in zip(ads, numbers, strict=True)
            if dates_its_log(ad, histories.get(number), self.schedd)
        ]
        await self.store(dating)
        if not (dating or self._pipeline.catalog.may_have_stale_jobs):
            return histories
        await self._pipeline.fold_stale()
        self._read_loop.measure_skews()
        return await self._pipeline.histories(numbers)

    def _absent(self, ads: list[QueueAd], asked_about: set[JobId]) -> list[Job]:
        assert self.schedd is not None
        by_id = {(ad.cluster, ad.proc): ad for ad in ads}
        absent = []
        for job in self._pipeline.live_jobs():
            job_id = job.cluster, job.proc
            if job_id not in asked_about or not job.schedd.same_as(self.schedd):
                continue
            # While the id is in use, what is said of a user's invented job could land on the real one.
            ad, history = by_id.get(job_id), self._pipeline.history(job)
            if ad is None or (
                job.trusted and not (self.holds(job, ad) or self._is_misdated(ad, job, history))
            ):
                absent.append(job)
        return absent

    async def _take_absences(
        self, ads: list[QueueAd], asked_about: set[JobId], asked_at: float, answered_at: float
    ) -> None:
        if not (asked_about and (absent := self._absent(ads, asked_about))):
            return
        # A job's last event is written before it leaves the queue, so read up to now before believing it.
        logs = {log for job in absent for log in self._read_loop.logs_of(self._pipeline.history(job))}
        await self._read_loop.catch_up(logs, _CATCH_UP_SECONDS)
        absent = self._absent(ads, {(job.cluster, job.proc) for job in absent})
        unexplained = [job for job in absent if self._said.get((job.cluster, job.proc)) is not State.GONE]
        if unexplained and self._history is not None and not await self._history.look_for(unexplained):
            return
        gone: list[Event] = []
        for job in self._absent(ads, {(job.cluster, job.proc) for job in absent}):
            history = self._pipeline.history(job)
            if history is None or self._said.get((job.cluster, job.proc)) is State.GONE:
                continue
            if job.last_seen_at >= int(asked_at):
                continue
            if (
                self._read_loop.logs_of(history)
                and (self._read_loop.caught_up_at(history) or 0) < answered_at
            ):
                continue
            time = min([int(answered_at), *(_successors(job, history.jobs) if job.trusted else ())])
            queued_at = job.queued_at or job.first_seen_at
            gone.append(LeftQueue(job.cluster, job.proc, 0, time, queued_at=queued_at))
        for group in in_groups(gone, _ADS_PER_COMMIT):
            await self.store(list(group))
            self._said |= {(event.cluster, event.proc): State.GONE for event in group}


def _successors(job: Job, jobs: list[Job]) -> list[int]:
    """A job had left by the time that its id was given to another."""
    last_at = max(job.first_seen_at, job.last_seen_at, job.running.alive_at if job.running else 0)
    return [
        other.first_seen_at - 2
        for other in jobs
        if other.first_seen_at > last_at + 2 and other.schedd.same_as(job.schedd)
    ]
