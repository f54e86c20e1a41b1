"""A job is rescheduled after a checkpoint while a decision about it is being carried out."""

import asyncio
import math
from types import SimpleNamespace

import pytest

from condor_ledger.actions.audit import Audit
from condor_ledger.actions.context import Context
from condor_ledger.actions.episodes import confirms
from condor_ledger.actions.executing import Executor
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.record.fold import fold
from condor_ledger.record.keys import tag_new_attempts
from condor_ledger.rules.breaker import Breaker
from condor_ledger.rules.decisions import ActionState
from condor_ledger.rules.rule import compile_rules
from condor_ledger.rules.settings import BreakerSettings, RuleSettings
from condor_ledger.schedd.messages import QueueAd, Totals
from condor_ledger.store.database import open_database
from tests.support.logtext import T0, JobLog
from tests.support.record import events_of, job_from
from tests.support.rescheduling import piece, reschedule

HIT, MISSED = Totals(1, 0, 0), Totals(0, 0, 0)


def ad(status, since, interruptions=None):
    start_date = T0 + since if status == 2 else None
    fields = (1, 0, status, T0, T0 + since, start_date, *[None] * 5, {"GlobalJobId": "ap#1.0#1"})
    return QueueAd(*fields, interruptions=interruptions)


class World:
    """One job that is over its limit, and a schedd that lets it move on at the worst moments."""

    timeout = 20

    def __init__(self, pipeline):
        self.now, self.interruptions = 200, None
        self.job = job_from(piece(JobLog().submit(), 10, 100).execute(self.now))
        self.job.key, self.job.queued_at = "1.0", T0
        tag_new_attempts(self.job)
        self.guards, self.marks = [], []
        self.after_query, self.on_call = lambda: None, lambda: HIT
        reading = SimpleNamespace(
            logs_of=lambda _: [], caught_up_at=lambda _: math.inf, catch_up=lambda *_: asyncio.sleep(0)
        )
        self.context = Context(pipeline, reading, self, self, lambda: T0 + self.now)
        self.context.jobs["1.0"] = self.job
        self.audit = Audit(self.context, Breaker(BreakerSettings(per_owner=1), {}), lambda _: [], 0)
        self.advance = Executor(self.context, self.audit)._advance

    def log(self, write):
        self.now += 3
        fold(self.job, events_of(write(JobLog(), self.now)))
        tag_new_attempts(self.job)

    def leave_slot(self):
        self.log(reschedule)

    def move_on(self):
        self.leave_slot()
        self.log(JobLog.execute)

    def decide(self, action):
        rule = RuleSettings("r", action, clock="attempt", limit="1m", enforce=True)
        self.context.engine.rules = compile_rules([rule])
        (decision,) = self.context.engine.assess(self.job, T0 + self.now).due
        return self.audit.draft(self.job, decision)

    async def fetch(self, jobs, client):
        found = ad(2 if self.job.running else 1, self.job.state_since - T0, self.interruptions)
        self.after_query()
        return {(1, 0): found}

    async def act(self, action, guard, reason, subcode):
        self.guards.append(guard.constraint())
        return self.on_call()

    def holds(self, job, ad):
        return True

    async def store(self, observations):
        self.marks += observations


@pytest.fixture
async def world(tmp_path):
    async with open_database(tmp_path / "db", "run", scratch=True) as database:
        yield World(await Pipeline.open(database, lambda: T0))


async def test_a_hold_that_keeps_missing_follows_the_job_as_one_decision(world):
    action = world.decide("hold")
    world.on_call = lambda: world.move_on() or MISSED
    for _ in range(12):
        await world.advance(action)
    world.on_call = lambda: HIT
    await world.advance(action)
    assert (len(set(world.guards)), action.state, action.accepted) == (13, ActionState.PENDING, True)
    assert action.attempt_key == world.job.attempt_key(world.job.running)
    assert world.context.engine.assess(world.job, T0 + world.now).due == []


async def test_a_job_that_moves_faster_than_the_queue_is_asked_is_held_all_the_same(world):
    world.interruptions, world.after_query = 0, world.move_on
    action = world.decide("hold")
    await world.advance(action)
    (guard,) = world.guards
    assert action.accepted
    assert "NumVacates" in guard
    assert "JobCurrentStartDate" not in guard


async def test_a_real_eviction_still_makes_the_decision_stale(world):
    def restart():
        world.log(JobLog.evicted)
        world.log(JobLog.execute)

    world.interruptions, world.after_query = 0, restart
    action = world.decide("hold")
    await world.advance(action)
    assert (action.state, world.guards) == (ActionState.STALE, [])


@pytest.mark.parametrize("when", ["before the call", "after the call"])
async def test_a_vacate_that_a_rescheduling_beat_is_decided_anew_and_spares_the_breaker(world, when):
    for _ in range(3):
        action = world.decide("vacate")
        assert action.state is ActionState.PENDING
        if when == "after the call":
            await world.advance(action)
        world.leave_slot()
        await world.advance(action)
        assert action.state is ActionState.STALE
        world.log(JobLog.execute)


async def test_a_vacate_that_reached_the_next_attempt_is_credited_with_that_one(world):
    world.interruptions = 0
    action = world.decide("vacate")
    world.on_call = lambda: world.move_on() or HIT
    await world.advance(action)
    world.log(JobLog.evicted)
    await world.advance(action)
    vacated, mark = world.job.attempts[-1], world.marks[-1]
    assert (action.state, action.attempt_key) == (ActionState.DONE, world.job.attempt_key(vacated))
    assert vacated.opened_at <= mark.time < vacated.ended_at
    assert mark.explanation == action.explanation


@pytest.mark.parametrize(
    ("queue", "confirmed"),
    [
        (ad(2, 59), True),
        (ad(1, 100), True),
        (ad(2, 9), False),  # the run before
        (ad(1, 50), False),
        (ad(5, 100), False),
        (ad(1, 115), False),  # held and released, and still winding down
    ],
)
def test_the_queue_may_show_an_earlier_moment_of_the_same_run(queue, confirmed):
    log = piece(JobLog().submit().execute(10).evicted(50), 60, 100).execute(110)
    assert confirms(queue, job_from(log), T0 + 116) is confirmed
