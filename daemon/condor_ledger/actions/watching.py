"""Waiting for deadlines, and turning those that the queue confirms into audited decisions."""

import asyncio
import math
from collections.abc import Callable, Sequence

from condor_ledger.actions.audit import Audit
from condor_ledger.actions.context import Context
from condor_ledger.actions.episodes import confirms
from condor_ledger.record.model import Job
from condor_ledger.rules.deadlines import Deadlines
from condor_ledger.rules.engine import Assessment, Engine
from condor_ledger.schedd.client import ScheddUnavailable
from condor_ledger.store.audit import Action
from condor_ledger.waiting import wait_for_wake_up

_JOBS_AT_ONCE = 2000
_FIRST_DELAY_SECONDS = 0.25
_LONGEST_DELAY_SECONDS = 60
# Deadlines are wall-clock times and sleeps are not, so a clock that is stepped is noticed within this.
_LONGEST_SLEEP_SECONDS = 10
# A log whose last event is older than this when it is first followed is history, not news.
_ALIVE_SECONDS = 600


class Watcher:
    def __init__(
        self, context: Context, engine: Engine, audit: Audit, on_decided: Callable[[Sequence[Action]], None]
    ) -> None:
        self._context, self._engine, self._audit, self._on_decided = context, engine, audit, on_decided
        self._deadlines = Deadlines()
        self._delays: dict[str, float] = {}
        self._wake = asyncio.Event()
        context.pipeline.listeners.append(self._on_change)

    def watch(self, jobs: Sequence[Job]) -> None:
        now, soonest = self._context.clock(), self._deadlines.next_at()
        for job in jobs:
            assessment = self._engine.assess(job, now)
            self._deadlines.set(job.key, now if _is_urgent(assessment) else assessment.look_again_at)
        if self._deadlines.next_at() < soonest:
            self._wake.set()

    def _on_change(self, jobs: list[Job], lapsed: list[str]) -> None:
        for key in [*lapsed, *(job.key for job in jobs if not job.in_queue)]:
            self._deadlines.set(key, math.inf)
            self._delays.pop(key, None)
            self._engine.forget(key)
        self.watch([job for job in jobs if job.in_queue])

    async def run(self) -> None:
        while True:
            now = self._context.clock()
            if due := self._deadlines.pop_due(now, _JOBS_AT_ONCE):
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
        now, actions, judged = context.clock(), [], set()
        for key in ready:
            job, ad = context.jobs.get(key), ads.get(key) if ads else None
            if job is not None and (self._is_current(job) if ads is None else ad and confirms(ad, job)):
                assessment = self._engine.assess(job, now, ad.attributes if ad else None)
                for decision in assessment.due:
                    self._engine.remember(key, decision.rule.name, decision.episode)
                    actions.append(self._audit.draft(job, decision))
                if not assessment.needs_attributes:
                    judged.add(key)
                    self._delays.pop(key, None)
                    self._deadlines.set(key, assessment.look_again_at)
        for key in urgent:
            if key not in judged and key in context.jobs:
                self._put_off(key, now)
        if actions:
            await self._audit.record(actions)
            self._on_decided(actions)

    def _still_urgent(self, key: str) -> bool:
        job, reconciler = self._context.jobs.get(key), self._context.reconciler
        if job is None or (reconciler is not None and not reconciler.may_hold(job)):
            return False
        assessment = self._engine.assess(job, self._context.clock())
        if not _is_urgent(assessment):
            self._deadlines.set(key, assessment.look_again_at)
        return _is_urgent(assessment)

    def _put_off(self, key: str, now: float) -> None:
        delay = self._delays.get(key, _FIRST_DELAY_SECONDS)
        self._delays[key] = min(2 * delay, _LONGEST_DELAY_SECONDS)
        self._deadlines.set(key, now + delay)

    def _is_current(self, job: Job) -> bool:
        """With no schedd to ask, a decision is still recorded, unless it comes from replaying an old log."""
        history = self._context.pipeline.history(job)
        return job.queued_at is not None or any(
            chain.followed_since is not None and (chain.last_at or 0) >= chain.followed_since - _ALIVE_SECONDS
            for chain, _ in (history.latest if history else ())
        )


def _is_urgent(assessment: Assessment) -> bool:
    return bool(assessment.due) or assessment.needs_attributes
