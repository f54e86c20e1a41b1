"""What can arrive between a decision and its call."""

import asyncio
import math
import time
from types import SimpleNamespace

import pytest

from condor_ledger.actions.audit import Audit
from condor_ledger.actions.context import Context
from condor_ledger.actions.executing import Executor
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.record.fold import fold
from condor_ledger.rules.breaker import Breaker
from condor_ledger.rules.decisions import ActionState
from condor_ledger.rules.rule import compile_rules
from condor_ledger.rules.settings import BreakerSettings, RuleSettings
from condor_ledger.schedd.client import ScheddUnavailable
from condor_ledger.schedd.messages import QueueAd, Totals
from condor_ledger.store.database import open_database
from tests.support.logtext import T0, JobLog
from tests.support.record import events_of, job_from


class Schedd:
    """Like the client, it answers one call at a time. It stands in for the reconciler too."""

    def __init__(self):
        self.acted, self.queries, self.is_hung = [], 0, False
        self.stored, self.totals = [], Totals(1, 0, 0)
        self.after_query = self.after_act = lambda: None
        self._turn = asyncio.Lock()

    async def fetch(self, jobs, client):
        async with self._turn:
            self.queries += 1
            await asyncio.sleep(0)
            if self.is_hung:
                raise ScheddUnavailable("no answer")
            self.after_query()
            began, values = T0 + 10, {"GlobalJobId": "ap#1.0#1"}
            return {job: QueueAd(*job, 2, T0, began, began, began, *[None] * 4, values) for job in jobs}

    async def act(self, action, guard, reason, subcode):
        async with self._turn:
            self.acted.append(action)
            await asyncio.sleep(0.05)  # time for the other calls to line up
            self.after_act()
            return self.totals

    def holds(self, job, ad):
        return True

    async def store(self, observations):
        self.stored += observations


class World:
    def __init__(self, pipeline):
        self.schedd = Schedd()
        reading = SimpleNamespace(
            logs_of=lambda _: [], caught_up_at=lambda _: math.inf, catch_up=lambda *_: asyncio.sleep(0)
        )
        self.context = Context(pipeline, reading, self.schedd, self.schedd, time.time)
        self._audit = Audit(self.context, Breaker(BreakerSettings(), {}), lambda _: [], 0)
        self.executor = Executor(self.context, self._audit)

    def load_rule(self, action, **keys):
        rule = RuleSettings("r", action, clock="attempt", limit="1s", enforce=True, **keys)
        self.context.engine.rules = compile_rules([rule])

    async def carry_out(self, jobs=1):
        """Returns the actions once each has had its first try."""
        actions = []
        for cluster in range(1, jobs + 1):
            job = job_from(JobLog(f"{cluster}.0").submit().execute(10))
            job.key, job.queued_at = job.job_id, T0
            self.context.jobs[job.key] = job
            (decision,) = self.context.engine.assess(job, time.time()).due
            actions.append(self._audit.draft(job, decision))
        self.executor.take(actions)
        async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
            running = tasks.create_task(self.executor.run())
            while not all(action.detail for action in actions):
                await asyncio.sleep(0.01)
            running.cancel()
        return actions


@pytest.fixture
async def world(tmp_path):
    async with open_database(tmp_path / "db", "run", scratch=True) as database:
        yield World(await Pipeline.open(database, time.time))


async def test_a_pause_stops_the_calls_that_wait_for_a_slow_schedd(world):
    world.load_rule("hold")
    world.schedd.after_act = world.context.switches.pause
    actions = await world.carry_out(jobs=5)
    assert world.schedd.acted == ["Hold"]
    assert [action.state for action in actions].count(ActionState.BLOCKED) == 4


async def test_a_reload_stops_the_calls_that_wait_for_a_slow_schedd(world):
    world.load_rule("hold")
    world.schedd.after_act = lambda: world.load_rule("hold", where="false")
    await world.carry_out(jobs=5)
    assert world.schedd.acted == ["Hold"]


async def test_a_hung_schedd_costs_all_waiting_actions_one_time_out(world):
    world.load_rule("hold")
    world.schedd.is_hung = True
    actions = await world.carry_out(jobs=20)
    assert {(action.state, action.detail) for action in actions} == {(ActionState.PENDING, "no answer")}
    assert world.schedd.queries == 1


@pytest.mark.parametrize(
    "new_rule", [{"action": "retry_elsewhere"}, {"action": "remove", "where": 'TIER =!= "Critical"'}]
)
async def test_a_rule_that_changed_during_the_query_removes_nothing(world, new_rule):
    world.load_rule("remove")
    world.schedd.after_query = lambda: world.load_rule(**new_rule)
    (action,) = await world.carry_out()
    assert (action.state, world.schedd.acted) == (ActionState.STALE, [])


async def test_a_receipt_that_cannot_be_read_fails_the_command_and_nothing_else(world, tmp_path):
    (tmp_path / "db.commands").touch()
    world.load_rule("command", command="/bin/true")
    world.context.engine.memory.remember = lambda action: setattr(action, "sent_at", T0)
    (action,) = await world.carry_out()
    assert action.state is ActionState.FAILED
    assert action.detail.startswith("cannot read the command's receipt")


async def test_a_call_that_came_after_the_pool_s_eviction_takes_its_mark_back_as_of_then(world):
    def evict():
        fold(world.context.jobs["1.0"], events_of(JobLog(start=time.time()).evicted(0)))
        world.context.clock = lambda: time.time() + 5

    world.load_rule("vacate")
    world.schedd.totals, world.schedd.after_act = Totals(0, 0, 0), evict
    (action,) = await world.carry_out()
    mark, withdrawal = world.schedd.stored
    assert (mark.explanation, withdrawal.explanation) == (action.explanation, "")
    assert withdrawal.time <= mark.time


async def test_a_call_that_got_no_answer_and_is_not_repeated_takes_its_mark_back(world):
    def time_out():
        world.context.switches.pause()
        raise ScheddUnavailable("no answer")

    world.load_rule("hold")
    world.schedd.after_act = time_out
    (action,) = await world.carry_out()
    await world.executor._advance(action)
    assert action.state is ActionState.BLOCKED
    assert [mark.explanation for mark in world.schedd.stored] == [action.explanation, ""]


async def test_a_call_that_came_to_nothing_leaves_the_mark_of_another_rule_s_accepted_call(world):
    def refuse_the_next():
        if len(world.schedd.acted) > 1:
            world.schedd.totals = Totals(0, 0, 0)

    world.load_rule("vacate")
    world.schedd.after_act = refuse_the_next
    (accepted,) = await world.carry_out()
    rule = RuleSettings("other", "hold", clock="attempt", limit="1s", enforce=True)
    world.context.engine.rules = compile_rules([rule])
    job = world.context.jobs["1.0"]
    (decision,) = world.context.engine.assess(job, time.time()).due
    await world.executor._advance(world._audit.draft(job, decision))
    assert world.schedd.acted == ["Vacate", "Hold"]
    fold(job, [*world.schedd.stored, *events_of(JobLog(start=time.time()).evicted(0))])
    assert (job.attempts[-1].cause, job.attempts[-1].reason) == ("ledger", accepted.explanation)
