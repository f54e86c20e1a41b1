"""The cycle that leads from a deadline to a hold. Read `Enforcer.step` first.

How it works. Each job in the queue has one deadline: the time at which some rule could first fire, worked
out again whenever its record, or what its siblings say, changes. A step takes the jobs and the pending
actions that are due, reads their logs up to now, and asks the schedd about them in one query. The rules then
judge the jobs that the schedd confirms, and the pause and the breaker can block what they decide. A decision
is committed before anything is done about it, and so is the intent to call before each call. A call to the
schedd carries a guard, a constraint that matches the job only as it was judged. No step waits for an effect:
a later step finds a hold's closing event, or a command's end. A step handles a bounded number of jobs, and
the whole queue is gone through only after a start, a reload or a resume, and by the paced pass of
`make_room`.

What it assumes. Only one step runs at a time, but the record changes, and rules can be reloaded, at every
`await`. The schedd shares this host's clock, and evaluates a guard atomically with the call.

How it can fail. If the schedd does not answer, a decision that a trusted log supports is still recorded,
and its call waits. All the actions of a step share one time-out, and the search for room can cost another.
A job whose log is behind is put off, and delays the others by a second at most. `condor_now` and a site's
command take no guard, so the job can change in the moment after its last check. A guard that keeps missing
is loosened (see `guard_for`). If the daemon dies between the intent and the result, the action is found in
the phase SENT, and the record, the queue or the command's receipt says whether the call arrived before it
is ever made again.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence

from condor_ledger.config import Config
from condor_ledger.enforce.audit import Audit
from condor_ledger.enforce.calls import Caller
from condor_ledger.enforce.commands import SiteCommands
from condor_ledger.enforce.executor import Executor
from condor_ledger.enforce.live_queue import NO_SCHEDD, Confirmation, LiveQueue
from condor_ledger.enforce.make_room import RoomMaker, all_or_none, by_call
from condor_ledger.enforce.next_move import Answer, CallResult, Order, next_move
from condor_ledger.enforce.over_limit import FORGET_ALL
from condor_ledger.enforce.scheduler import Scheduler
from condor_ledger.pacing import wait_for_wake_up
from condor_ledger.record.model import Job
from condor_ledger.rules.decisions import Action, Decision
from condor_ledger.rules.engine import Engine, interest_of
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.siblings import Siblings
from condor_ledger.rules.work import Speeds
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.store.audit import load_host_speeds
from condor_ledger.store.database import Database
from condor_ledger.store.siblings import load_finished
from condor_ledger.store.switches import Switches
from condor_ledger.tail.trust import FOLLOW_EVENT_LOG, WITHOUT_TRUSTED_LOG

log = logging.getLogger(__name__)

_LONGEST_SLEEP_SECONDS = 1  # a pause, a resume or a step of the clock is noticed within this
_FRESH_SECONDS = 1  # no call is begun on an older answer from the queue


class Enforcer:
    def __init__(
        self,
        database: Database,
        queue: LiveQueue,
        engine: Engine,
        audit: Audit,
        client: ScheddClient,
        clock: Callable[[], float],
    ) -> None:
        self.engine, self.audit, self.paused = engine, audit, False
        self._database, self._queue, self._client, self._clock = database, queue, client, clock
        self._switches, commands = Switches(database.path), SiteCommands(database.path)
        self.scheduler = Scheduler(queue, engine, clock)
        self.executor = Executor(queue, engine.memory, audit, commands, clock)
        self._room_maker = RoomMaker(queue, engine, client, clock)
        self._caller = Caller(client, commands, queue, engine, self._switches, clock)
        self._wake = asyncio.Event()
        self._wants_trusted_log = False  # a rule enforces, and its lack of one has not been told

    async def step(self) -> None:
        self._read_switches()
        self._warn_of_untrusted_logs()
        await self._recall_siblings()

        # Due: jobs whose deadline has come, a job that waits for room, and pending actions.
        keys = self.scheduler.due()
        pairing = await self._room_maker.due()
        calls = by_call(await self.executor.due(), self.executor.pending.values())

        # Confirm them with their logs and the schedd.
        pending = [action.job_key for actions in calls for action in actions]
        asked = [*keys, *(pairing.keys if pairing else ()), *pending]
        confirmation = await self._queue.confirm(asked)

        # Decide. The pause, the breaker and the check for repeats have their say in `draft`.
        decided = self._draft(self.scheduler.decide(keys, confirmation), confirmation)
        decided += self.audit.block_together(
            self._draft(self._room_maker.decide(pairing, confirmation), confirmation)
        )
        await self.audit.record(decided)
        calls += by_call(self.executor.take(decided), self.executor.pending.values())

        called: set[str] = set()
        for actions in calls:  # one action, or those of all the victims of one hand-over
            is_old = not confirmation.problem and abs(self._clock() - confirmation.at) > _FRESH_SECONDS
            if is_old or any(action.job_key in called for action in actions):
                continue  # it stays due, and the next step asks the queue again
            moves = all_or_none(actions, [await self._next_move(action, confirmation) for action in actions])
            if orders := [move for move in moves if isinstance(move, Order)]:
                called.update(action.job_key for action in actions)
                # Record the intent, call, record the result.
                for order in orders:
                    await self.executor.record_intent(order)
                answer = await self._call(orders, confirmation)
                for order in orders:
                    await self.executor.record_result(order.action, answer, order)
            for action, move in zip(actions, moves, strict=True):
                if isinstance(move, Answer):
                    await self.executor.record_result(action, move)

        await self.audit.note(self.scheduler.take_amended())
        over_limit = self.scheduler.over_limit
        over_limit.touch(pending)
        await self._database.commit(over_limit.take_changes(self._clock(), paused=self.paused))

    def next_at(self) -> float:
        """When a step next has something to do, unless news comes first."""
        return min(self.scheduler.next_at(), self.executor.next_at(), self._room_maker.next_at())

    async def run(self) -> None:
        while True:
            await self.step()
            await wait_for_wake_up(self._wake, min(self.next_at() - self._clock(), _LONGEST_SLEEP_SECONDS))

    async def load(self) -> None:
        """Take up what the last daemon decided and left unfinished."""
        self.executor.take(await self.audit.load())
        self._read_switches()

    async def forget_over_limit(self) -> None:
        """The last daemon's list was by its rules. No part of `load`, as a commit can wait for a lock."""
        await self._database.commit([FORGET_ALL])

    async def configure(self, config: Config, rules: Sequence[Rule]) -> None:
        if config.work != self.engine.speeds.settings:
            self.engine.speeds = Speeds(config.work, await self._database.read(load_host_speeds, config.work))
        if (interest := interest_of(rules, config.work)) != self.engine.siblings.interest:
            self.engine.siblings = Siblings(interest, can_recall=True)
            for job in self._queue.jobs.values():
                self.engine.siblings.note(job, self._clock())
        self.engine.rules, self.audit.breaker.settings = rules, config.breaker
        self._wants_trusted_log = any(rule.enforce for rule in rules)
        self.scheduler.watch_all()
        self._wake.set()

    def on_change(self, jobs: list[Job], removed_keys: list[str]) -> None:
        soonest = self.next_at()
        jobs = [job.judged for job in jobs]
        self.scheduler.on_change(jobs, removed_keys)
        self.executor.on_change(jobs)
        if self.next_at() < soonest:
            self._wake.set()

    async def _recall_siblings(self) -> None:
        """Those that had left the queue before their group came into memory."""
        siblings = self.engine.siblings
        groups, families = siblings.take_unrecalled(self._clock())
        if siblings.interest and groups:
            siblings.recall(
                groups, await self._database.read(load_finished, families, siblings.interest.speed)
            )

    def _draft(self, decisions: Sequence[tuple[Job, Decision]], confirmation: Confirmation) -> list[Action]:
        paused = self._switches.is_paused()
        return [
            self.audit.draft(job, each, confirmation.ads.get(job.key), paused=paused)
            for job, each in decisions
        ]

    async def _next_move(self, action: Action, confirmation: Confirmation) -> Order | Answer:
        if not self._queue.has_schedd:
            return Answer(CallResult.FAILED, NO_SCHEDD)
        seen = await self.executor.situation(action, confirmation)
        seen.paused, seen.call_seconds = self._switches.is_paused(), self._client.timeout
        return next_move(action, seen, self.engine)

    async def _call(self, orders: Sequence[Order], confirmation: Confirmation) -> Answer:
        try:
            return await self._caller.call(*orders)
        except ScheddUnavailable as error:
            confirmation.problem = str(error)  # or a hung schedd would cost each action a time-out in turn
            return Answer(CallResult.WAIT, str(error))

    def _warn_of_untrusted_logs(self) -> None:
        if self._wants_trusted_log and self._queue.follows_untrusted_logs_alone:
            self._wants_trusted_log = False
            log.warning("%s %s", WITHOUT_TRUSTED_LOG, FOLLOW_EVENT_LOG)

    def _read_switches(self) -> None:
        """After a `rules resume`, what was blocked is decided anew."""
        memory = self.engine.memory
        paused, resumed_at = self._switches.is_paused(), self._switches.resumed_at()
        if self.paused and not paused:  # a file's time is coarse, and this one may have been removed by hand
            resumed_at = max(resumed_at, self._clock())
        if paused != self.paused:
            log.warning(
                "rules are paused: decisions are recorded, and no job is touched" if paused else "rules go on"
            )
        self.paused = paused
        if resumed_at > memory.resumed_at:
            memory.resumed_at = resumed_at
            self.audit.breaker.close(resumed_at)
            self.scheduler.watch_all()
