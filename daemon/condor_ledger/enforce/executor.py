"""The actions that are pending: when each is looked at, and committing its intent and its result."""

import math
from collections.abc import Callable, Sequence

from condor_ledger.enforce.audit import Audit
from condor_ledger.enforce.commands import SiteCommands
from condor_ledger.enforce.live_queue import BY_QUEUE_ALONE, Confirmation, LiveQueue
from condor_ledger.enforce.next_move import (
    Answer,
    CallResult,
    Order,
    Situation,
    is_in_episode,
    shown_by_record,
)
from condor_ledger.record.model import Job
from condor_ledger.rules.actions import ACTIONS, Call, ObservedResult
from condor_ledger.rules.deadlines import Deadlines
from condor_ledger.rules.decisions import Action, ActionState, Phase
from condor_ledger.rules.past_decisions import PastDecisions

_FINAL = {
    CallResult.DONE: ActionState.DONE,
    CallResult.STALE: ActionState.STALE,
    CallResult.BLOCKED: ActionState.BLOCKED,
    CallResult.FAILED: ActionState.FAILED,
}
_ACTIONS_PER_STEP = 32
_COMMAND_POLL_SECONDS = 0.2
_RETRY_SECONDS = 2
_CHECK_SECONDS = 10
_AWAIT_START_SECONDS = 300  # the start itself wakes the action


class Executor:
    def __init__(
        self,
        queue: LiveQueue,
        memory: PastDecisions,
        audit: Audit,
        commands: SiteCommands,
        clock: Callable[[], float],
    ) -> None:
        self.pending: dict[int, Action] = {}  # by id
        self._queue, self._memory, self._audit = queue, memory, audit
        self._commands, self._clock = commands, clock
        self._schedule = Deadlines[int]()
        self._misses: dict[int, int] = {}  # by id

    def next_at(self) -> float:
        return self._schedule.next_at()

    def count_unconfirmed(self) -> int:
        """A raise that the schedd has taken is left out, as its job can wait days for a slot."""
        return sum(
            not (action.accepted and ACTIONS[action.action].call is Call.RAISE_MEMORY)
            for action in self.pending.values()
        )

    def take(self, actions: Sequence[Action]) -> list[Action]:
        """Returns those that are pending."""
        pending = [action for action in actions if action.state is ActionState.PENDING]
        for action in pending:
            self.pending[action.action_id] = action
            self._schedule.set(action.action_id, 0)
        return pending

    def on_change(self, jobs: list[Job]) -> None:
        changed = {job.key: job for job in jobs} if self.pending else {}
        for action in self.pending.values():
            job = changed.get(action.job_key)
            has_news = action.for_job_key in changed or (job and not is_in_episode(job, action))
            if has_news and action.phase is not Phase.DECIDED:
                self._schedule.set(action.action_id, 0)

    async def due(self) -> list[Action]:
        """Those that need a query. Each stays due until its result is recorded."""
        due = []
        for action_id in sorted(self._schedule.pop_due(self._clock(), _ACTIONS_PER_STEP)):
            action = self.pending[action_id]
            if answer := await self._known_without_query(action):
                await self.record_result(action, answer)
            else:
                due += self.take([action])
        return due

    async def _known_without_query(self, action: Action) -> Answer | None:
        if action.phase is Phase.SENT and ACTIONS[action.action].call is Call.PROGRAM:
            return self._commands.outcome(action)
        return shown_by_record(action, await self.situation(action))

    async def situation(self, action: Action, confirmation: Confirmation | None = None) -> Situation:
        self._schedule.set(action.action_id, math.inf)  # news from here on makes it due again
        observed = ObservedResult() if action.phase is Phase.DECIDED else await self._audit.observed(action)
        jobs, key = self._queue.jobs, action.job_key
        seen = Situation(self._clock(), jobs.get(key), jobs.get(action.for_job_key or ""), observed)
        seen.misses = self._misses.get(action.action_id, 0)
        if confirmation is not None:
            unread = None if key in confirmation.read else "waiting for the job's logs to be read"
            seen.ad, seen.obstacle = confirmation.ads.get(key), confirmation.problem or unread
        return seen

    async def record_intent(self, order: Order) -> None:
        action = order.action
        attempt_key = order.job.running_key if order.avoid is None and order.memory is None else None
        if attempt_key != action.attempt_key:  # the job was rescheduled, and the decision follows it
            await self._take_back(action)
            action.attempt_key, action.tries = attempt_key, 0
        action.guard, action.sent_at = order.guard.constraint(), self._clock()
        action.tries += 1
        await self._audit.note([action])
        await self._mark(action, self._clock(), action.explanation)

    async def record_result(self, action: Action, answer: Answer, order: Order | None = None) -> None:
        """Pass the order if the answer is that of its call."""
        result, before = answer.result, (action.phase, action.detail)
        action.detail = answer.detail or action.detail
        if order is not None:
            self._misses[action.action_id] = order.misses + (result is CallResult.MISSED)
        if result is CallResult.ACCEPTED:
            action.accepted = True
            if order and ACTIONS[action.action].call is Call.REMOVE and order.guard.interruptions is not None:
                # It may have reached a later attempt than the marked one. A hold's subcode tells whose it is.
                await self._queue.mark(order.job, self._clock(), action.explanation)
        elif (attempt := answer.attempt) and (job := self._queue.jobs.get(action.job_key)):
            action.attempt_key = job.attempt_key(attempt)
            await self._mark(action, max(attempt.opened_at, attempt.last_seen_at - 1), action.explanation)
        elif (
            result not in (CallResult.WAIT, CallResult.RUNNING, CallResult.DONE)
            and action.phase is Phase.SENT
        ):
            await self._take_back(action)
        if result in _FINAL:
            if self._queue.rests_on_queue(action.job_key):
                action.detail = f"{action.detail}; {BY_QUEUE_ALONE}"
            del self.pending[action.action_id]
            self._misses.pop(action.action_id, None)
            self._schedule.set(action.action_id, math.inf)
            await self._audit.finish(action, _FINAL[result])
            self._commands.discard_receipt(action)
            return
        if (action.phase, action.detail) != before:
            await self._audit.note([action])
        check = _AWAIT_START_SECONDS if ACTIONS[action.action].call is Call.RAISE_MEMORY else _CHECK_SECONDS
        delay = check if action.phase is Phase.ACCEPTED else _RETRY_SECONDS
        delay_now = _COMMAND_POLL_SECONDS if result is CallResult.RUNNING else delay
        self._schedule.bring_forward(action.action_id, self._clock() + delay_now)

    async def _mark(self, action: Action, time: float, explanation: str) -> None:
        job = self._queue.jobs.get(action.job_key)
        if job is not None and action.attempt_key is not None and ACTIONS[action.action].stops:
            await self._queue.mark(job, time, explanation)

    async def _take_back(self, action: Action) -> None:
        """The call came to nothing. This is dated with it, as the attempt may have ended in another way."""
        if action.sent_at is None:
            return
        # An attempt has one mark, and another rule's call may be ending it.
        accepted = [
            other.explanation
            for other in self._memory.of(action.job_key)
            if other.accepted and other.attempt_key == action.attempt_key
        ]
        await self._mark(action, action.sent_at, accepted[-1] if accepted else "")
        action.sent_at = None
