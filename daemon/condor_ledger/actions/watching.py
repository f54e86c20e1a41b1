"""Waiting for deadlines, and turning those that the queue confirms into audited decisions."""

import asyncio
import math
from collections.abc import Sequence

from condor_ledger.actions.audit import Audit
from condor_ledger.actions.context import Context
from condor_ledger.actions.episodes import confirms
from condor_ledger.actions.over_limit import OverLimit
from condor_ledger.events.model import Attributes
from condor_ledger.record.model import Job, State
from condor_ledger.rules.deadlines import Deadlines
from condor_ledger.rules.decisions import ENDED, Action, ActionState
from condor_ledger.rules.engine import Assessment
from condor_ledger.schedd.client import ScheddUnavailable
from condor_ledger.waiting import wait_for_wake_up

_JOBS_AT_ONCE = 2000
_FETCH_SECONDS = 1
_AFTER_STALE_SECONDS = 2
_RECHECK_SECONDS = 2
_RECHECKS_PER_SECOND = 200
_FIRST_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 60
# Deadlines are wall-clock times and sleeps are not, so a clock that is stepped is noticed within this.
_LONGEST_SLEEP_SECONDS = 10
# A log whose last event is older than this when it is first followed is history, not news.
_ALIVE_SECONDS = 600
_LONGEST_SILENCE_SECONDS = 14 * 86400  # as in the view job_rows


class Watcher:
    def __init__(self, context: Context, audit: Audit) -> None:
        self.over_limit = OverLimit()
        self.is_watching = False  # while a restart loads the queue, so that reading resumes sooner
        self._context, self._engine, self._audit = context, context.engine, audit
        self._deadlines = Deadlines()
        self._delays: dict[str, float] = {}
        self._ended: list[Action] = []
        self._wake = asyncio.Event()
        context.pipeline.listeners.append(self._on_change)

    def watch(self, jobs: Sequence[Job]) -> None:
        now, soonest = self._context.clock(), self._deadlines.next_at()
        for job in jobs:
            assessment = self._assess(job, now)
            if assessment.needs_attributes:  # the reconciler is about to fetch them
                assessment.look_again(now + _FETCH_SECONDS)
            self._deadlines.set(job.key, now if assessment.due else assessment.look_again_at)
        if self._deadlines.next_at() < soonest or self._ended:
            self._wake.set()

    def reconsider(self, actions: Sequence[Action]) -> None:
        """An action that has ended can change what is due: a stale one frees its rule to fire again."""
        for action in actions:
            if action.job_key not in self._context.jobs:
                continue
            if action.state is ActionState.STALE:
                self._deadlines.bring_forward(action.job_key, self._context.clock() + _AFTER_STALE_SECONDS)
            elif action.tries:
                self._deadlines.bring_forward(action.job_key, 0)
        self._wake.set()

    def _on_change(self, jobs: list[Job], lapsed: list[str]) -> None:
        for key in [*lapsed, *(job.key for job in jobs if not job.in_queue)]:
            self._deadlines.set(key, math.inf)
            self._delays.pop(key, None)
            self.over_limit.note(key, [])
        for key in filter(self._engine.memory.of, lapsed):
            heirs = [job for job in jobs if job.in_queue and key.startswith(f"{job.job_id}-")]
            if len(heirs) == 1:
                self._engine.memory.move(key, heirs[0])
        for key in [*lapsed, *(job.key for job in jobs if _has_left_for_good(job))]:
            self._engine.memory.forget(key)
        if self.is_watching:
            self.watch([job for job in jobs if job.in_queue])

    def _assess(self, job: Job, now: float, fresh: Attributes | None = None) -> Assessment:
        assessment = self._engine.assess(job, now, fresh)
        for action in assessment.ended:
            action.episode = ENDED
        self._ended += assessment.ended
        excesses = assessment.over_limit
        self.over_limit.note(job.key, excesses if excesses and self._is_current(job) else [])
        return assessment

    async def run(self) -> None:
        while True:
            now = self._context.clock()
            self._engine.recheck_seconds = max(_RECHECK_SECONDS, len(self._deadlines) / _RECHECKS_PER_SECOND)
            if self._ended:
                ended, self._ended = self._ended, []
                await self._audit.note(ended)
            elif due := self._deadlines.pop_due(now, _JOBS_AT_ONCE):
                await self._judge(due)
                await asyncio.sleep(0)
            else:
                await wait_for_wake_up(
                    self._wake, min(self._deadlines.next_at() - now, _LONGEST_SLEEP_SECONDS)
                )

    async def _judge(self, keys: list[str]) -> None:
        context = self._context
        urgent = [key for key in keys if self._still_urgent(key)]
        ready = await context.caught_up(urgent) if urgent else []
        try:
            ads = await context.ads_of(ready) if ready else {}
        except ScheddUnavailable:
            ads = None
        now, judged = context.clock(), set()
        actions: list[Action] = []
        for key in ready:
            job, ad = context.jobs.get(key), ads.get(key) if ads else None
            if job is not None and (self._is_current(job) if ads is None else ad and confirms(ad, job, now)):
                assessment = self._assess(job, now, ad.attributes if ad else None)
                actions += (self._audit.draft(job, decision) for decision in assessment.due)
                self._deadlines.set(key, assessment.look_again_at)
                if not assessment.needs_attributes:
                    judged.add(key)
                    self._delays.pop(key, None)
        for key in urgent:
            if key not in judged and key in context.jobs:
                self._put_off(key, now)
        if actions:
            await self._audit.record(actions)

    def _still_urgent(self, key: str) -> bool:
        job, reconciler = self._context.jobs.get(key), self._context.reconciler
        if job is None:
            return False
        assessment = self._assess(job, self._context.clock())
        self._deadlines.set(key, assessment.look_again_at)
        urgent = bool(assessment.due) or assessment.needs_attributes
        return urgent and (reconciler is None or reconciler.may_hold(job))

    def _put_off(self, key: str, now: float) -> None:
        delay = self._delays.get(key, _FIRST_DELAY_SECONDS)
        self._delays[key] = min(2 * delay, _LONGEST_DELAY_SECONDS)
        self._deadlines.bring_forward(key, now + delay)

    def _is_current(self, job: Job) -> bool:
        """With no schedd to ask, a decision is still recorded, unless it comes from replaying an old log."""
        history = self._context.pipeline.history(job)
        earliest = self._context.clock() - _LONGEST_SILENCE_SECONDS
        return (job.queued_at is not None and self._context.reconciler is not None) or any(
            chain.followed_since is not None
            and (chain.last_at or 0) >= chain.followed_since - _ALIVE_SECONDS
            and ((chain.last_at or 0) if chain.is_global else job.last_seen_at) > earliest
            for chain, _ in (history.latest if history else ())
        )


def _has_left_for_good(job: Job) -> bool:
    """The queue can show a job again that was gone, or that only its owner's log has ended."""
    return not job.in_queue and job.trusted and job.state is not State.GONE
