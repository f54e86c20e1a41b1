"""Writing decisions and their results down. The same sentence is the log line and the audit row."""

import asyncio
import logging
import os
from collections.abc import Callable, Sequence
from operator import itemgetter

from msgspec.structs import replace

from condor_ledger.enforce.next_move import PAUSED
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.record.model import Job
from condor_ledger.rules.actions import ACTIONS, Call, ObservedResult
from condor_ledger.rules.breaker import Breaker
from condor_ledger.rules.decisions import ENDED, HOST_ACTIONS, Action, ActionState, Decision, action_for
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.repeats import MAY_HAVE_BEEN_DONE, AdCounts, Repeats
from condor_ledger.schedd.messages import QueueAd
from condor_ledger.store import audit as table
from condor_ledger.store.counters import Increments
from condor_ledger.store.journal import Journal
from condor_ledger.store.statements import Statement
from condor_ledger.tail.trust import account_name
from condor_ledger.text import counted

log = logging.getLogger(__name__)

ACTIONS_COUNTER = "actions"
_JOURNAL_SECONDS = 86400  # for which it also keeps the rows of jobs that have left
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
        self._eras = pipeline.catalog.eras
        self._journal = Journal(self._database.path, self._eras.shifts[0])
        self._copying = asyncio.Lock()  # rules and quarantine both write the journal
        self._repeats = Repeats(engine, account_name(os.geteuid()))

    async def load(self) -> list[Action]:
        """Fill the breaker and the engine's memory. Returns the actions that still matter."""
        await self._recover()
        self.breaker.opened = await table.load_open_breakers(self._database)
        for time, action in await self._recent(self.breaker.window):
            if ACTIONS[action.action].restrained and action.state not in _NOT_COUNTED:
                self.breaker.count(action.rule, action.owner, time)
        actions = await table.load_current_actions(self._database)
        for action in actions:
            self._engine.memory.remember(action)
        return actions

    def draft(self, job: Job, decision: Decision, ad: QueueAd | None, *, paused: bool) -> Action:
        """The rule counts as having fired from now on. Pass the result to `record`."""
        now = self._clock()
        decision = self._repeats.review(job, decision, _ad_counts(ad, job), now)
        kind = ACTIONS[decision.action]
        action = self.numbered(action_for(job, decision, now, ActionState.PENDING))
        action.schedd = self._pipeline.schedds.shown(job.schedd)
        action.detail = decision.withheld
        if not decision.enforce:
            action.state = ActionState.OBSERVED
        elif kind.call is None:
            action.state = ActionState.DONE
        elif decision.withheld:
            action.state = ActionState.BLOCKED
        elif kind.restrained:
            action.detail = PAUSED if paused else self.breaker.admit(decision.rule, job.owner, now)
            action.state = ActionState.BLOCKED if action.detail else ActionState.PENDING
        action.finished_at = None if action.state is ActionState.PENDING else now
        self._engine.memory.remember(action)
        return action

    def numbered(self, action: Action) -> Action:
        self._last_action_id += 1
        action.action_id = self._last_action_id
        return action

    def block_together(self, actions: list[Action]) -> list[Action]:
        """For the drafts of one hand-over: if one victim is spared, the others' slots are of no use."""
        blocked = next((action for action in actions if action.state is ActionState.BLOCKED), None)
        for action in actions:
            if blocked and action.state is ActionState.PENDING:
                self.breaker.take_back(action.rule, action.owner, action.decided_at)
                action.state, action.detail = blocked.state, blocked.detail
                action.finished_at = blocked.finished_at
        return actions

    async def record(
        self, actions: Sequence[Action], notify: Sequence[str] = (), along: Sequence[Statement] = ()
    ) -> None:
        """Commit actions that are new or have just ended, with their counts and their messages.

        `notify` names the targets for those that belong to no rule.
        """
        if not actions:
            return
        increments, to_announce = Increments(), []
        for action in actions:
            if action.state is ActionState.PENDING:
                continue
            increments.add(ACTIONS_COUNTER, action.rule, action.action, action.state.value)
            rule = self._engine.rule(action.rule)
            targets = rule.settings.notify if rule else notify
            if targets and action.state is not ActionState.STALE and not action.is_withheld:
                to_announce.append((action, targets))
        breakers = table.save_open_breakers(self.breaker.opened)
        await self._database.commit(
            [table.save_actions(actions), increments.save(), breakers, *self._announce(to_announce), *along]
        )
        self._pipeline.counters.apply(increments)
        await self._copy(actions)
        for action in actions:
            _log(action)
        for listener in self.listeners:
            listener(actions)

    async def finish(self, action: Action, state: ActionState) -> None:
        action.state, action.finished_at = state, self._clock()
        if state in _NOT_COUNTED and ACTIONS[action.action].restrained:
            self.breaker.take_back(action.rule, action.owner, action.decided_at)
        await self.record([action])

    async def note(self, actions: Sequence[Action]) -> None:
        await self._database.commit([table.save_actions(actions)])
        await self._copy(actions)

    async def observed(self, action: Action) -> ObservedResult:
        return await table.load_observed_result(self._database, action)

    async def _recent(self, seconds: float) -> list[tuple[float, Action]]:
        """Oldest first, by the present clock. A step moves only the rows of jobs that are in the queue."""
        database, eras, now = self._database, self._eras, self._clock()
        queued = (
            {each.action_id for each in await table.load_queued_actions(database)} if eras.present else ()
        )
        timed = []
        for action in await table.load_actions_since(database, eras.surely_before(now, seconds)):
            stamp = int(action.decided_at)
            shift = 0 if action.action_id in queued else eras.time_of(stamp, now) - stamp
            timed.append((min(now, action.decided_at + shift), action))
        return sorted((each for each in timed if each[0] >= now - seconds), key=itemgetter(0))

    async def _recover(self) -> None:
        """Put back the rows that a restore has lost, and note from when on none is missing."""
        database, journal, now = self._database, self._journal.read(), self._clock()
        last_id, losses = await table.load_last_action_id(database), journal.losses
        first_id = min(journal.actions, default=last_id + 1)
        stored = {action.action_id: action for action in await table.load_actions_from(database, first_id)}
        lost = [
            action
            for action_id, action in journal.actions.items()
            if action_id > last_id or (action_id in stored and _is_later(action, stored[action_id]))
        ]
        if lost:
            log.warning("the database is older than its journal; put back %s", counted(len(lost), "action"))
            await database.commit([table.save_actions(lost)])
            losses = replace(losses, restored_at=now, was_running=True)
        if not journal.is_complete:
            losses = replace(losses, lost_at=now, was_running=await table.has_had_a_daemon(database))
            await self._withhold_pending_commands()
        self._repeats.losses = losses
        self._last_action_id = max(last_id, journal.last_action_id, *journal.actions)
        await self._rewrite_journal()

    async def _withhold_pending_commands(self) -> None:
        """Other pending actions are checked against the job. A command's receipt went with the journal."""
        commands = [
            replace(action, state=ActionState.BLOCKED, detail=MAY_HAVE_BEEN_DONE, finished_at=self._clock())
            for action in await table.load_current_actions(self._database)
            if action.state is ActionState.PENDING and ACTIONS[action.action].call is Call.PROGRAM
        ]
        await self._database.commit([table.save_actions(commands)])

    async def _copy(self, actions: Sequence[Action]) -> None:
        async with self._copying:
            if actions and not self._journal.needs_rewrite:
                await self._journal.append(actions)
            if actions and self._journal.needs_rewrite:
                await self._rewrite_journal()

    async def _rewrite_journal(self) -> None:
        recent = [action for _, action in await self._recent(_JOURNAL_SECONDS)]
        kept = {each.action_id: each for each in (*await table.load_current_actions(self._database), *recent)}
        await self._journal.rewrite(list(kept.values()), self._last_action_id, self._repeats.losses)


def _is_later(one: Action, other: Action) -> bool:
    """Whether it is a later version of the same row."""

    def progress(action: Action) -> tuple[bool, bool, bool, int]:
        return action.state is not ActionState.PENDING, action.episode == ENDED, action.accepted, action.tries

    return one.decided_at == other.decided_at and progress(one) > progress(other)


def _ad_counts(ad: QueueAd | None, job: Job) -> AdCounts:
    if ad is None:  # the schedd gave no answer, so the last look at the ad must do
        figures = job.checked.figures if job.checked else None
        return AdCounts(figures.holds, figures.job_starts) if figures else AdCounts()
    avoided = None if ad.avoided_hosts is None else tuple(filter(None, ad.avoided_hosts.split(",")))
    return AdCounts(ad.holds, ad.starts, ad.last_hold_reason, avoided)


def _log(action: Action) -> None:
    level = logging.WARNING if action.state in (ActionState.FAILED, ActionState.BLOCKED) else logging.INFO
    detail = f" ({action.detail})" if action.detail else ""
    about = "" if action.action in HOST_ACTIONS else f"job {action.job_id}, "
    log.log(level, "%s%s %s: %s%s", about, action.action, action.state, action.explanation, detail)
