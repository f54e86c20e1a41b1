"""Writing decisions and their results down. The same sentence is the log line and the audit row."""

import logging
from collections.abc import Callable, Sequence

from condor_ledger.actions.context import Context
from condor_ledger.record.model import Job
from condor_ledger.rules.breaker import Breaker
from condor_ledger.rules.decisions import DROP_AVOID_LIST, WARN, Action, ActionState, Decision
from condor_ledger.store.audit import save_actions, save_open_breakers
from condor_ledger.store.counters import Increments
from condor_ledger.store.database import Statement

log = logging.getLogger(__name__)

ACTIONS_COUNTER = "actions"
PAUSED = "rules are paused; `condor-ledger rules resume` goes on"
# Telling someone, and undoing our own edit, harm no job.
UNRESTRAINED = frozenset({WARN, "notify", DROP_AVOID_LIST})

# Given actions that have ended and their rule's targets; returns what to commit with them.
Announce = Callable[[Sequence[tuple[Action, Sequence[str]]]], Sequence[Statement]]


class Audit:
    def __init__(self, context: Context, breaker: Breaker, announce: Announce, last_action_id: int) -> None:
        self.listeners: list[Callable[[Sequence[Action]], None]] = []  # told of each commit
        self._context, self._breaker, self._announce = context, breaker, announce
        self._last_action_id = last_action_id

    def draft(self, job: Job, decision: Decision) -> Action:
        """The rule counts as having fired from now on. Pass the result to `record`."""
        self._last_action_id += 1
        now = self._context.clock()
        action = Action(
            self._last_action_id,
            job.key,
            job.attempt_key(job.running) if job.running else None,
            self._context.pipeline.schedds.shown(job.schedd),
            job.job_id,
            job.global_job_id,
            job.owner,
            decision.rule,
            decision.episode,
            decision.action,
            ActionState.PENDING,
            decision.explanation,
            decided_at=now,
            for_job_key=decision.for_job_key,
        )
        if not decision.enforce:
            action.state = ActionState.OBSERVED
        elif decision.action in (WARN, "notify"):
            action.state = ActionState.DONE
        elif decision.action not in UNRESTRAINED:
            paused = self._context.switches.is_paused()
            action.detail = PAUSED if paused else self._breaker.admit(decision.rule, job.owner, now)
            action.state = ActionState.BLOCKED if action.detail else ActionState.PENDING
        action.finished_at = None if action.state is ActionState.PENDING else now
        self._context.engine.memory.remember(action)
        return action

    async def record(self, actions: Sequence[Action]) -> None:
        """Commit actions that are new or have just ended, with their counts and their messages."""
        increments, news = Increments(), []
        for action in actions:
            if action.state is ActionState.PENDING:
                continue
            increments.add(ACTIONS_COUNTER, action.rule, action.action, action.state.value)
            rule = self._context.engine.rule(action.rule)
            if rule and rule.settings.notify and action.state is not ActionState.STALE:
                news.append((action, rule.settings.notify))
        breakers = save_open_breakers(self._breaker.opened)
        await self._context.pipeline.database.commit(
            [save_actions(actions), increments.save(), breakers, *self._announce(news)]
        )
        self._context.pipeline.counters.apply(increments)
        for action in actions:
            _log(action)
        for listener in self.listeners:
            listener(actions)

    async def finish(self, action: Action, state: ActionState, detail: str) -> None:
        action.state, action.detail, action.finished_at = state, detail, self._context.clock()
        if state is ActionState.STALE and action.action not in UNRESTRAINED:
            self._breaker.take_back(action.rule, action.owner, action.decided_at)
        await self.record([action])

    async def note(self, actions: Sequence[Action]) -> None:
        await self._context.pipeline.database.commit([save_actions(actions)])


def _log(action: Action) -> None:
    level = logging.WARNING if action.state in (ActionState.FAILED, ActionState.BLOCKED) else logging.INFO
    detail = f" ({action.detail})" if action.detail else ""
    log.log(
        level, "job %s, %s %s: %s%s", action.job_id, action.action, action.state, action.explanation, detail
    )
