"""Seeing each pending action through: ask the queue, commit the intent, call, commit the result."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext

from condor_ledger.actions import calls, commands, room
from condor_ledger.actions.audit import PAUSED, UNRESTRAINED, Audit
from condor_ledger.actions.context import NO_SCHEDD, Context
from condor_ledger.actions.episodes import confirms, guard_for, was_rescheduled
from condor_ledger.actions.orders import Answer, Order, Result
from condor_ledger.durations import format_duration
from condor_ledger.record.model import Attempt, Cause, Job, Outcome
from condor_ledger.record.observations import Acted
from condor_ledger.rules.clocks import episode_of, spell_of
from condor_ledger.rules.deadlines import Deadlines
from condor_ledger.rules.decisions import DROP_AVOID_LIST, Action, ActionState
from condor_ledger.schedd.client import ScheddUnavailable
from condor_ledger.schedd.messages import QueueAd
from condor_ledger.store.audit import load_aftermath
from condor_ledger.waiting import wait_for_wake_up

_CARRIERS: dict[str, Callable[[Context, Order], Awaitable[Answer]]] = {
    "hold": calls.act,
    "release": calls.act,
    "remove": calls.act,
    "vacate": calls.act,
    "retry_elsewhere": calls.retry_elsewhere,
    DROP_AVOID_LIST: calls.drop_avoid_list,
    "make_room": room.hand_over,
    "command": commands.run_command,
}
_RUN_A_PROGRAM = frozenset({"make_room", "command"})
_FINAL = {
    Result.DONE: ActionState.DONE,
    Result.STALE: ActionState.STALE,
    Result.BLOCKED: ActionState.BLOCKED,
    Result.FAILED: ActionState.FAILED,
}
_JOBS_AT_ONCE = 32
_MOST_CALLS = 5
_RETRY_SECONDS = 2
_CHECK_SECONDS = 10
# HTCondor gives a job ten minutes to leave its slot, unless the machine says otherwise.
_WIND_DOWN_SECONDS = 15 * 60
_HAND_OVER_SECONDS = 120


class Executor:
    def __init__(self, context: Context, audit: Audit) -> None:
        self._context, self._audit = context, audit
        self._pending: dict[str, list[Action]] = {}  # by job key
        self._busy: dict[str, bool] = {}  # by job key: whether news came meanwhile
        self._schedule = Deadlines()
        self._wake = asyncio.Event()
        context.pipeline.listeners.append(self._on_change)

    @property
    def pending_count(self) -> int:
        return sum(map(len, self._pending.values()))

    def take(self, actions: Sequence[Action]) -> None:
        for action in actions:
            if action.state is ActionState.PENDING:
                self._pending.setdefault(action.job_key, []).append(action)
                self._prompt(action.job_key)

    def _on_change(self, jobs: list[Job], lapsed: list[str]) -> None:
        changed = {job.key: job for job in jobs} if self._pending else {}
        for key, actions in self._pending.items():
            for action in filter(lambda action: action.sent_at is not None, actions):
                job = changed.get(key)
                if action.for_job_key in changed or (job and not _is_in_episode(job, action)):
                    self._prompt(key)

    def _prompt(self, key: str) -> None:
        if key in self._busy:
            self._busy[key] = True
        else:
            self._schedule.set(key, 0)
            self._wake.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                now = self._context.clock()
                for key in self._schedule.pop_due(now, self._free_turns()):
                    self._busy[key] = False
                    tasks.create_task(self._advance_all(key))
                wait = self._schedule.next_at() - now
                idle = wait == math.inf or self._free_turns() <= 0
                await wait_for_wake_up(self._wake, None if idle else max(0, min(wait, _CHECK_SECONDS)))

    def _free_turns(self) -> int:
        """A site's slow command must not delay a hold. The breaker limits how many of them run."""
        in_command = sum(
            any(action.action == "command" and action.sent_at for action in self._pending[key])
            for key in self._busy
        )
        return _JOBS_AT_ONCE - len(self._busy) + in_command

    async def _advance_all(self, key: str) -> None:
        actions = self._pending[key]
        for action in list(actions):
            try:
                await self._advance(action)
            except ScheddUnavailable as error:
                await self._note(action, str(error))
        actions[:] = [action for action in actions if action.state is ActionState.PENDING]
        prompted = self._busy.pop(key)
        if actions:
            delay = _CHECK_SECONDS if all(action.accepted for action in actions) else _RETRY_SECONDS
            self._schedule.set(key, 0 if prompted else self._context.clock() + delay)
        else:
            del self._pending[key]
        self._wake.set()

    async def _advance(self, action: Action) -> None:
        context, key = self._context, action.job_key
        if context.reconciler is None:
            return await self._conclude(action, (Result.FAILED, NO_SCHEDD))
        if action.sent_at is not None and (answer := await self._outcome_so_far(action)):
            return await self._conclude(action, answer)
        ad = (await context.ads_of([key])).get(key)
        # After the query, so that whatever the queue shows has its event in the record.
        if not await context.caught_up([key]):
            return await self._note(action, "waiting for the job's logs to be read")
        if action.sent_at is not None:
            if answer := await self._outcome_so_far(action):
                return await self._conclude(action, answer)
            if calls.shown_by_queue(action, ad):
                return await self._conclude(action, (Result.DONE, "confirmed by the queue"))
            if action.accepted:
                return await self._await_closing_event(action, context.jobs.get(key))
        # The last checks come after the wait, in which a pause, a reload or an event can arrive.
        async with nullcontext() if action.action in _RUN_A_PROGRAM else context.turn_at_schedd():
            job = context.jobs.get(key)
            if job is None or ad is None or not confirms(ad, job, context.clock()):
                return await self._conclude(action, (Result.STALE, "the job had moved on"))
            await self._try(action, job, ad)

    async def _outcome_so_far(self, action: Action) -> Answer | None:
        """After a crash or a failed call, what happened is found out before anything is done again."""
        context = self._context
        if action.action == "command":
            return await commands.earlier_run(context, action)
        aftermath = await load_aftermath(context.pipeline.database, action)
        if not calls.closed_by_event(action, context.jobs.get(action.job_key), aftermath):
            return None
        if room.is_still_waiting(context, action):
            action.accepted = True
            return None
        return Result.DONE, "confirmed by the closing event"

    async def _await_closing_event(self, action: Action, job: Job | None) -> None:
        context = self._context
        waited = context.clock() - (action.sent_at or 0)
        if job is not None and _is_in_episode(job, action):
            if waited > _WIND_DOWN_SECONDS:
                detail = (
                    f"the schedd accepted it, but there is no closing event after {format_duration(waited)}"
                )
                await self._conclude(action, (Result.FAILED, detail))
        elif action.action in ("hold", "remove"):
            await self._conclude(action, (Result.DONE, "the schedd accepted it, and the job has moved on"))
        elif job is not None and (attempt := self._vacated_instead(action, job)):
            action.attempt_key = job.attempt_key(attempt)
            await self._mark(action, max(attempt.opened_at, attempt.last_seen_at - 1), action.explanation)
            await self._conclude(action, (Result.DONE, "confirmed by the closing event"))
        elif job is None or not room.is_still_waiting(context, action):
            await self._conclude(action, (Result.STALE, "the attempt ended in another way first"))
        elif context.clock() - job.state_since > _HAND_OVER_SECONDS or waited > _WIND_DOWN_SECONDS:
            await self._conclude(
                action, (Result.FAILED, "the slot was freed, but the waiting job did not get it")
            )

    def _vacated_instead(self, action: Action, job: Job) -> Attempt | None:
        """The later attempt that a vacate ended, as the job was rescheduled while the call was on its way."""
        keys = [job.attempt_key(attempt) for attempt in job.attempts]
        if action.action == "make_room" or action.attempt_key not in keys:
            return None
        run = next(job.runs(keys.index(action.attempt_key)))
        answered_by = (action.sent_at or 0) + self._context.client.timeout
        evicted = (
            each for each in run[1:] if each.outcome is Outcome.EVICTED and each.cause is not Cause.HOST
        )
        return next((attempt for attempt in evicted if attempt.opened_at <= answered_by), None)

    async def _try(self, action: Action, job: Job, ad: QueueAd) -> None:
        context, engine = self._context, self._context.engine
        rule = engine.rule(action.rule)
        view = engine.view(job, context.clock(), ad.attributes)
        attempt_key = job.attempt_key(job.running) if job.running else None
        if action.action == DROP_AVOID_LIST:
            applies = spell_of(job) == action.episode
        else:
            offence = engine.offence(rule, view) if rule else None
            applies = offence is not None and offence.enforce and offence.episode == action.episode
            applies &= rule is not None and rule.can_take(action.action)
        if not applies:
            return await self._conclude(action, (Result.STALE, "the rule no longer applies to the job"))
        if attempt_key != action.attempt_key:
            # The job was rescheduled. The decision is about its run and follows it, but a slot cannot.
            if action.action == "make_room" or (rule and rule.awaits_next_slot(action.action, view)):
                return await self._conclude(action, (Result.STALE, "the job had left its slot"))
            await self._take_back(action)
            action.attempt_key, action.tries, action.sent_at = attempt_key, 0, None
        if action.action not in UNRESTRAINED and context.switches.is_paused():
            await self._conclude(action, (Result.BLOCKED, PAUSED))
        elif action.tries >= _MOST_CALLS:
            await self._conclude(
                action, (Result.FAILED, f"gave up after {action.tries} calls: {action.detail}")
            )
        else:
            is_about_run = rule is not None and rule.judges_the_run and action.action != DROP_AVOID_LIST
            guard = guard_for(
                ad, rule.attributes if rule else (), whole_run=is_about_run and was_rescheduled(job)
            )
            await self._call(Order(action, rule, job, ad, guard))

    async def _call(self, order: Order) -> None:
        action = order.action
        action.guard, action.sent_at = order.guard.constraint(), self._context.clock()
        action.tries += 1
        self._wake.set()
        await self._audit.note([action])
        await self._mark(action, self._context.clock(), action.explanation)
        result, detail = answer = await _CARRIERS[action.action](self._context, order)
        if result is Result.ACCEPTED:
            action.accepted = True
            if action.action == "remove" and order.guard.interruptions is not None:
                # It may have reached a later attempt than the marked one. A hold's subcode tells whose it is.
                await self._store_mark(order.job, self._context.clock(), action.explanation)
        elif result is not Result.DONE:
            await self._take_back(action)
            action.sent_at = None
        if result in _FINAL:
            await self._conclude(action, answer)
        else:
            action.detail = detail
            await self._audit.note([action])

    async def _mark(self, action: Action, time: float, explanation: str) -> None:
        """Tell the record whose doing the attempt's ending is."""
        job = self._context.jobs.get(action.job_key)
        if job is not None and action.attempt_key is not None and action.action != "command":
            await self._store_mark(job, time, explanation)

    async def _store_mark(self, job: Job, time: float, explanation: str) -> None:
        if (reconciler := self._context.reconciler) is not None and job.queued_at is not None:
            await reconciler.store(
                [Acted(job.cluster, job.proc, 0, int(time), queued_at=job.queued_at, explanation=explanation)]
            )

    async def _take_back(self, action: Action) -> None:
        """Dated with the call, as the attempt may have ended in another way since."""
        if action.sent_at is None:
            return
        # An attempt has one mark, and another rule's call may be ending it.
        accepted = [
            other.explanation
            for other in self._context.engine.memory.of(action.job_key)
            if other.accepted and other.attempt_key == action.attempt_key
        ]
        await self._mark(action, action.sent_at, accepted[-1] if accepted else "")

    async def _conclude(self, action: Action, answer: Answer) -> None:
        if answer[0] is not Result.DONE and not action.accepted:  # a call may have gone unanswered
            await self._take_back(action)
        await self._audit.finish(action, _FINAL[answer[0]], answer[1])
        if action.action == "command":
            commands.discard_receipt(self._context, action)

    async def _note(self, action: Action, detail: str) -> None:
        if detail != action.detail:
            action.detail = detail
            await self._audit.note([action])


def _is_in_episode(job: Job, action: Action) -> bool:
    if action.attempt_key is not None:
        return job.running is not None and job.attempt_key(job.running) == action.attempt_key
    return job.in_queue and action.episode in (episode_of(job), spell_of(job))
