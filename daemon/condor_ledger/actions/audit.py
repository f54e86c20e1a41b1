"""Writing decisions and their results down. The same sentence is the log line and the audit row."""

import logging
from collections.abc import Callable, Sequence

from condor_ledger.actions.moves import PAUSED
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.record.model import Job
from condor_ledger.rules.actions import ACTIONS, Aftermath
from condor_ledger.rules.breaker import Breaker
from condor_ledger.rules.decisions import Action, ActionState, Decision, action_for
from condor_ledger.rules.engine import Engine
from condor_ledger.store import audit as table
from condor_ledger.store.counters import Increments
from condor_ledger.store.database import Statement

log = logging.getLogger(__name__)

ACTIONS_COUNTER = "actions"
_NOT_COUNTED = (ActionState.OBSERVED, ActionState.BLOCKED, ActionState.STALE)

# Given actions that have ended and their rule's targets; returns what to commit with them.
Announce = Callable[[Sequence[tuple[Action, Sequence[str]]]], Sequence[Statement]]


class Audit:
    def __init__(
        self,
        pipeline: Pipeline,
        engine: Engine,
        breaker: Breaker,
        announce: Announce,
        clock: Callable[[], float],
    ) -> None:
        self.breaker = breaker
        self.listeners: Sequence[Callable[[Sequence[Action]], None]] = ()  # told after each `record`
        self._pipeline, self._database, self._engine = pipeline, pipeline.database, engine
        self._announce, self._clock = announce, clock
        self._last_action_id = 0

    async def load(self) -> list[Action]:
        """Fill the breaker and the engine's memory. Returns the actions that still matter."""
        self._last_action_id = await table.load_last_action_id(self._database)
        self.breaker.opened = await table.load_open_breakers(self._database)
        for action in await table.load_actions_since(self._database, self._clock() - self.breaker.window):
            if ACTIONS[action.action].restrained and action.state not in _NOT_COUNTED:
                self.breaker.count(action.rule, action.owner, action.decided_at)
        actions = await table.load_current_actions(self._database)
        for action in actions:
            self._engine.memory.remember(action)
        return actions

    def draft(self, job: Job, decision: Decision, *, paused: bool) -> Action:
        """The rule counts as having fired from now on. Pass the result to `record`."""
        self._last_action_id += 1
        now, kind = self._clock(), ACTIONS[decision.action]
        action = action_for(job, decision, now, ActionState.PENDING)
        action.action_id, action.schedd = self._last_action_id, self._pipeline.schedds.shown(job.schedd)
        if not decision.enforce:
            action.state = ActionState.OBSERVED
        elif kind.call is None:
            action.state = ActionState.DONE
        elif kind.restrained:
            action.detail = PAUSED if paused else self.breaker.admit(decision.rule, job.owner, now)
            action.state = ActionState.BLOCKED if action.detail else ActionState.PENDING
        action.finished_at = None if action.state is ActionState.PENDING else now
        self._engine.memory.remember(action)
        return action

    async def record(self, actions: Sequence[Action]) -> None:
        """Commit actions that are new or have just ended, with their counts and their messages."""
        if not actions:
            return
        increments, news = Increments(), []
        for action in actions:
            if action.state is ActionState.PENDING:
                continue
            increments.add(ACTIONS_COUNTER, action.rule, action.action, action.state.value)
            rule = self._engine.rule(action.rule)
            if rule and rule.settings.notify and action.state is not ActionState.STALE:
                news.append((action, rule.settings.notify))
        breakers = table.save_open_breakers(self.breaker.opened)
        await self._database.commit(
            [table.save_actions(actions), increments.save(), breakers, *self._announce(news)]
        )
        self._pipeline.counters.apply(increments)
        for action in actions:
            _log(action)
        for listener in self.listeners:
            listener(actions)

    async def finish(self, action: Action, state: ActionState) -> None:
        action.state, action.finished_at = state, self._clock()
        if state is ActionState.STALE and ACTIONS[action.action].restrained:
            self.breaker.take_back(action.rule, action.owner, action.decided_at)
        await self.record([action])

    async def note(self, actions: Sequence[Action]) -> None:
        await self._database.commit([table.save_actions(actions)])

    async def aftermath(self, action: Action) -> Aftermath:
        return await table.load_aftermath(self._database, action)


def _log(action: Action) -> None:
    level = logging.WARNING if action.state in (ActionState.FAILED, ActionState.BLOCKED) else logging.INFO
    detail = f" ({action.detail})" if action.detail else ""
    log.log(
        level, "job %s, %s %s: %s%s", action.job_id, action.action, action.state, action.explanation, detail
    )
