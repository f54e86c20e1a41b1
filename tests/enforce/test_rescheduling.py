"""A job is rescheduled after a checkpoint while a decision about it is being carried out."""

import pytest

from condor_ledger.enforce.episodes import confirms
from condor_ledger.rules.decisions import Phase
from condor_ledger.schedd.messages import QueueAd
from tests.support.logtext import T0, JobLog
from tests.support.record import job_from
from tests.support.rescheduling import piece
from tests.support.rules import rule


def ad(status, since):
    start_date = T0 + since if status == 2 else None
    return QueueAd(1, 0, status, T0, T0 + since, start_date, *[None] * 5, {"GlobalJobId": "ap#1.0#1"})


class Mover:
    """One job that is over its limit, and that moves on at the worst moments."""

    def __init__(self, world):
        self.world = world

    async def begin(self, action, counts_vacates):
        world = self.world
        world.schedd.counts_vacates = counts_vacates
        await world.start("rule = []")
        self.job = world.schedd.submit().start()
        world.now += 90
        self.move_on()
        await world.settle()
        await world.reload("[breaker]\nper_owner = 1\n" + rule(action=action, limit="1m"))

    def then(self, *changes):
        for change in changes:
            self.world.now += 3
            change()

    def move_on(self):
        self.then(self.job.reschedule, self.job.start)

    async def decide_without_calling(self):
        self.world.schedd.is_down = True
        await self.world.enforcer.step()
        self.world.schedd.is_down = False
        self.world.now += 2


@pytest.fixture
def mover(world):
    return Mover(world)


async def test_a_hold_that_keeps_missing_follows_the_job_as_one_decision(world, mover):
    await mover.begin("hold", counts_vacates=False)
    world.schedd.before_act, world.schedd.winds_down = mover.move_on, True
    for _ in range(12):
        await world.enforcer.step()
        world.now += 2
    world.schedd.before_act = lambda: None
    await world.settle()
    (action,), (job,) = await world.actions(), world.jobs.values()
    guards = {guard for _, _, guard, _ in world.schedd.calls}
    assert (len(guards), action.phase) == (13, Phase.ACCEPTED)
    assert action.attempt_key == job.attempt_key(job.running)
    assert world.enforcer.engine.assess(job, world.now).due == []


async def test_a_job_that_moves_faster_than_the_queue_is_asked_is_held_all_the_same(world, mover):
    await mover.begin("hold", counts_vacates=True)
    world.schedd.after_query = mover.move_on
    await world.enforcer.step()
    ((_, _, guard, _),) = world.schedd.calls
    assert [action.phase for action in await world.actions()] == [Phase.ACCEPTED]
    assert "NumVacates" in guard
    assert "JobCurrentStartDate" not in guard


async def test_a_real_eviction_still_makes_the_decision_stale(world, mover):
    await mover.begin("hold", counts_vacates=True)
    await mover.decide_without_calling()
    world.schedd.after_query = lambda: mover.then(mover.job.evict, mover.job.start)
    await world.enforcer.step()
    assert (await world.states(), world.schedd.calls) == (["stale"], [])


@pytest.mark.parametrize("when", ["before the call", "after the call"])
async def test_a_vacate_that_a_rescheduling_beat_is_decided_anew_and_spares_the_breaker(world, mover, when):
    await mover.begin("vacate", counts_vacates=False)
    world.schedd.winds_down = True
    for earlier in range(3):
        await (world.enforcer.step() if when == "after the call" else mover.decide_without_calling())
        assert await world.states() == ["stale"] * earlier + ["pending"]
        mover.then(mover.job.reschedule)
        await world.settle()
        assert await world.states() == ["stale"] * (earlier + 1)
        mover.then(mover.job.start)
        await world.reading.step()


async def test_a_vacate_that_reached_the_next_attempt_is_credited_with_that_one(world, mover):
    await mover.begin("vacate", counts_vacates=True)
    world.schedd.before_act, world.schedd.winds_down = mover.move_on, True
    await world.enforcer.step()
    mover.then(mover.job.evict)
    await world.settle()
    (action,), (job,) = await world.actions(), world.jobs.values()
    vacated = job.attempts[-1]
    assert (action.state, action.attempt_key) == ("done", job.attempt_key(vacated))
    assert (vacated.cause, vacated.reason) == ("ledger", action.explanation)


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
