"""The rule path put together: deadlines, decisions, the audit trail and guarded calls."""

import asyncio
from collections.abc import Sequence

from condor_ledger.actions.audit import Audit
from condor_ledger.actions.context import Context
from condor_ledger.actions.executing import Executor
from condor_ledger.actions.watching import Watcher
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.rule import Rule
from condor_ledger.store.audit import Action, ActionState, load_current_actions, load_last_action_id


class Enforcer:
    def __init__(self, context: Context, rules: Sequence[Rule], last_action_id: int) -> None:
        self._context = context
        self._engine = Engine(rules)
        audit = Audit(context, last_action_id)
        self._executor = Executor(context, self._engine, audit, self._reconsider)
        self._watcher = Watcher(context, self._engine, audit, self._executor.take)

    @classmethod
    async def open(cls, context: Context, rules: Sequence[Rule]) -> "Enforcer":
        database = context.pipeline.database
        enforcer = cls(context, rules, await load_last_action_id(database))
        actions = await load_current_actions(database)
        enforced = {rule.name for rule in rules if rule.enforce}
        for action in actions:
            only_observed = action.state is ActionState.OBSERVED and action.rule in enforced
            if action.state is not ActionState.STALE and not only_observed:
                enforcer._engine.remember(action.job_key, action.rule, action.episode)
        enforcer._executor.take(actions)
        return enforcer

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watcher.run())
            tasks.create_task(self._executor.run())

    def _reconsider(self, action: Action) -> None:
        self._engine.reconsider(action.job_key, action.rule)
        if job := self._context.jobs.get(action.job_key):
            self._watcher.watch([job])
