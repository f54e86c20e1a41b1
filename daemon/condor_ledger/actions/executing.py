"""Seeing each pending action through: ask the queue, commit the intent, call, commit the result."""

import asyncio
import math
from collections.abc import Callable, Sequence

from condor_ledger.actions.audit import Audit
from condor_ledger.actions.context import Context
from condor_ledger.actions.episodes import confirms, guard_for
from condor_ledger.record.causes import LEDGER_HOLD_SUBCODE
from condor_ledger.record.model import Job
from condor_ledger.record.observations import Acted, JobStatus
from condor_ledger.rules.deadlines import Deadlines
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.rule import Rule
from condor_ledger.schedd.client import ScheddUnavailable
from condor_ledger.schedd.messages import QueueAd
from condor_ledger.store.audit import Action, ActionState, load_aftermath
from condor_ledger.waiting import wait_for_wake_up

_MOST_CALLS = 5
_RETRY_SECONDS = 2
_CHECK_SECONDS = 15


class Executor:
    def __init__(
        self, context: Context, engine: Engine, audit: Audit, on_stale: Callable[[Action], None]
    ) -> None:
        self._context, self._engine, self._audit, self._on_stale = context, engine, audit, on_stale
        self._pending: dict[str, list[Action]] = {}  # by job key
        self._schedule = Deadlines()
        self._wake = asyncio.Event()
        context.pipeline.listeners.append(self._on_change)

    def take(self, actions: Sequence[Action]) -> None:
        for action in actions:
            if action.state is ActionState.PENDING:
                self._pending.setdefault(action.job_key, []).append(action)
                self._schedule.set(action.job_key, action.decided_at)
        self._wake.set()

    def _on_change(self, jobs: list[Job], lapsed: list[str]) -> None:
        for job in jobs:
            if job.running is None and any(action.accepted for action in self._pending.get(job.key, ())):
                self._schedule.set(job.key, 0)
                self._wake.set()

    async def run(self) -> None:
        while True:
            now = self._context.clock()
            for key in self._schedule.pop_due(now, 1):
                await self._advance_all(key)
            wait = self._schedule.next_at() - self._context.clock()
            await wait_for_wake_up(
                self._wake, None if wait == math.inf else max(0, min(wait, _CHECK_SECONDS))
            )

    async def _advance_all(self, key: str) -> None:
        actions = self._pending[key]
        for action in list(actions):
            try:
                await self._advance(action)
            except ScheddUnavailable as error:
                await self._note_trouble(action, str(error))
        actions[:] = [action for action in actions if action.state is ActionState.PENDING]
        if not actions:
            del self._pending[key]
            self._schedule.set(key, math.inf)
        else:
            delay = _CHECK_SECONDS if all(action.accepted for action in actions) else _RETRY_SECONDS
            self._schedule.bring_forward(key, self._context.clock() + delay)

    async def _advance(self, action: Action) -> None:
        context, key = self._context, action.job_key
        if not await context.caught_up([key]):
            return None
        if action.sent_at is not None and await self._closed_by_event(action):
            return await self._audit.finish(action, ActionState.DONE, "confirmed by the closing event")
        ad = (await context.ads_of([key])).get(key)
        job = context.jobs.get(key)
        rule = next((rule for rule in self._engine.rules if rule.name == action.rule and rule.enforce), None)
        if action.sent_at is not None and ad is not None and _shows(ad, action):
            await self._audit.finish(action, ActionState.DONE, "confirmed by the queue")
        elif job is None or ad is None or not confirms(ad, job):
            await self._stale(action, "the job had moved on")
        elif rule is None or not self._engine.still_due(
            rule, job, context.clock(), ad.attributes, action.episode
        ):
            await self._stale(action, "the rule no longer applies to the job")
        elif action.tries >= _MOST_CALLS:
            await self._audit.finish(
                action, ActionState.FAILED, f"gave up after {action.tries} calls: {action.detail}"
            )
        else:
            await self._call(action, rule, ad)
        return None

    async def _call(self, action: Action, rule: Rule, ad: QueueAd) -> None:
        guard = guard_for(ad, rule.attributes)
        action.guard, action.sent_at = guard.constraint(), self._context.clock()
        action.tries += 1
        await self._audit.note_progress(action)
        await self._mark(ad, action.explanation)
        totals = await self._context.client.act("Hold", guard, action.explanation, LEDGER_HOLD_SUBCODE)
        if totals.success:
            action.accepted, action.detail = True, "the schedd accepted it"
            self._schedule.set(action.job_key, 0)
            return await self._audit.note_progress(action)
        await self._mark(ad, "")
        action.sent_at = None
        if totals.permission_denied:
            detail = "the schedd refused: this account is neither the job's owner nor a queue superuser"
            return await self._audit.finish(action, ActionState.FAILED, detail)
        await self._note_trouble(
            action, "the schedd reported an error" if totals.error else "the guard matched no job"
        )
        return None

    async def _mark(self, ad: QueueAd, explanation: str) -> None:
        """Tell the record whose doing the next ending is."""
        assert self._context.reconciler is not None
        now = int(self._context.clock())
        acted = Acted(ad.cluster, ad.proc, 0, now, queued_at=ad.queued_at, explanation=explanation)
        await self._context.reconciler.store([acted])

    async def _closed_by_event(self, action: Action) -> bool:
        _, outcome = await load_aftermath(self._context.pipeline.database, action)
        return outcome == "held"

    async def _stale(self, action: Action, detail: str) -> None:
        await self._audit.finish(action, ActionState.STALE, detail)
        self._on_stale(action)

    async def _note_trouble(self, action: Action, detail: str) -> None:
        if detail != action.detail:
            action.detail = detail
            await self._audit.note_progress(action)


def _shows(ad: QueueAd, action: Action) -> bool:
    return ad.status == JobStatus.HELD and (ad.hold_reason or "").startswith(action.explanation)
