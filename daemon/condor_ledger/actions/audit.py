"""Writing decisions and their results down. The same sentence is the log line and the audit row."""

import logging
from collections.abc import Sequence

from condor_ledger.actions.context import Context
from condor_ledger.record.model import Job
from condor_ledger.rules.engine import Decision
from condor_ledger.store.audit import Action, ActionState, save_actions
from condor_ledger.store.counters import Increments

log = logging.getLogger(__name__)

ACTIONS_COUNTER = "actions"


class Audit:
    def __init__(self, context: Context, last_action_id: int) -> None:
        self._context = context
        self._last_action_id = last_action_id

    def draft(self, job: Job, decision: Decision) -> Action:
        self._last_action_id += 1
        now = self._context.clock()
        enforce = decision.rule.enforce
        return Action(
            self._last_action_id,
            job.key,
            job.attempt_key(job.running) if job.running else None,
            self._context.pipeline.schedds.shown(job.schedd),
            job.job_id,
            job.global_job_id,
            job.owner,
            decision.rule.name,
            decision.episode,
            decision.action,
            ActionState.PENDING if enforce else ActionState.OBSERVED,
            decision.explanation,
            decided_at=now,
            finished_at=None if enforce else now,
        )

    async def record(self, actions: Sequence[Action]) -> None:
        """Commit actions that are new or have just finished."""
        increments = Increments()
        for action in actions:
            if action.state is not ActionState.PENDING:
                increments.add(ACTIONS_COUNTER, action.rule, action.action, action.state.value)
        await self._context.pipeline.database.commit([save_actions(actions), increments.save()])
        self._context.pipeline.counters.apply(increments)
        for action in actions:
            level = logging.WARNING if action.state is ActionState.FAILED else logging.INFO
            detail = f" ({action.detail})" if action.detail else ""
            log.log(
                level,
                "job %s, %s %s: %s%s",
                action.job_id,
                action.action,
                action.state,
                action.explanation,
                detail,
            )

    async def finish(self, action: Action, state: ActionState, detail: str) -> None:
        action.state, action.detail, action.finished_at = state, detail, self._context.clock()
        await self.record([action])

    async def note_progress(self, action: Action) -> None:
        await self._context.pipeline.database.commit([save_actions([action])])
