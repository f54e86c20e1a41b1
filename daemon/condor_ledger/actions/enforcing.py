"""The rule path put together: deadlines, decisions, the audit trail and guarded calls."""

import asyncio
import logging
from collections.abc import Sequence

from condor_ledger.actions.audit import UNRESTRAINED, Announce, Audit
from condor_ledger.actions.context import Context
from condor_ledger.actions.executing import Executor
from condor_ledger.actions.room import RoomMaker
from condor_ledger.actions.watching import Watcher
from condor_ledger.config import Config
from condor_ledger.rules.breaker import Breaker
from condor_ledger.rules.decisions import ActionState
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.work import Speeds
from condor_ledger.store import audit as table
from condor_ledger.store.runs import in_chunks

log = logging.getLogger(__name__)

_SWITCH_SECONDS = 1
_JOBS_PER_STEP = 1000


class Enforcer:
    def __init__(self, context: Context, breaker: Breaker, announce: Announce, last_action_id: int) -> None:
        self.context, self.breaker = context, breaker
        self.paused = False
        self.audit = Audit(context, breaker, announce, last_action_id)
        self.watcher = Watcher(context, self.audit)
        self.executor = Executor(context, self.audit)
        self._room_maker = RoomMaker(context, self.audit)
        self.audit.listeners += [self.executor.take, self._room_maker.take, self.watcher.reconsider]

    @classmethod
    async def open(cls, context: Context, config: Config, announce: Announce) -> "Enforcer":
        database = context.pipeline.database
        breaker = Breaker(config.breaker, await table.load_open_breakers(database))
        for action in await table.load_actions_since(database, context.clock() - breaker.window):
            if action.action not in UNRESTRAINED and action.state not in (
                ActionState.OBSERVED,
                ActionState.BLOCKED,
                ActionState.STALE,
            ):
                breaker.count(action.rule, action.owner, action.decided_at)
        enforcer = cls(context, breaker, announce, await table.load_last_action_id(database))
        actions = await table.load_current_actions(database)
        for action in actions:
            context.engine.memory.remember(action)
        enforcer.executor.take(actions)
        enforcer._room_maker.take(actions)
        enforcer._read_switches()
        return enforcer

    async def configure(self, config: Config, rules: Sequence[Rule]) -> None:
        engine = self.context.engine
        if config.work != engine.speeds.settings:
            database = self.context.pipeline.database
            known = await table.load_host_speeds(database, config.work.speed) if config.work else ()
            engine.speeds = Speeds(config.work, known)
        engine.rules, self.breaker.settings = rules, config.breaker
        await self._watch_all()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for part in (self.watcher, self.executor, self._room_maker):
                tasks.create_task(part.run())
            self.watcher.is_watching = True
            await self.context.reading.wait_for_backlog()  # nothing can be decided before
            await self._watch_all()
            while True:
                if self._read_switches():
                    await self._watch_all()
                await self.context.pipeline.database.commit(self.watcher.over_limit.take_changes())
                await asyncio.sleep(_SWITCH_SECONDS)

    def _read_switches(self) -> bool:
        """True after a `rules resume`: what was blocked is then decided anew."""
        switches, memory = self.context.switches, self.context.engine.memory
        paused, resumed_at = switches.is_paused(), switches.resumed_at()
        if self.paused and not paused:  # the file may have been removed by hand
            resumed_at = max(resumed_at, self.context.clock() if resumed_at <= memory.resumed_at else 0)
        if paused != self.paused:
            log.warning(
                "rules are paused: decisions are recorded, and no job is touched" if paused else "rules go on"
            )
        self.paused = paused
        if resumed_at <= memory.resumed_at:
            return False
        memory.resumed_at = resumed_at
        self.breaker.close(resumed_at)
        return True

    async def _watch_all(self) -> None:
        for keys in in_chunks(list(self.context.jobs), _JOBS_PER_STEP):
            self.watcher.watch([job for key in keys if (job := self.context.jobs.get(key))])
            await asyncio.sleep(0)
