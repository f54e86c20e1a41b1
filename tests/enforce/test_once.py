"""A rule fires once in each episode, also when the record of the job is revised."""

import pytest

from condor_ledger.record.observations import JobStatus
from condor_ledger.schedd.client import ScheddUnavailable
from tests.support.logtext import T0, JobLog
from tests.support.model_schedd import EVENT_LOG, ModelLogs, ModelSchedd
from tests.support.rules import rule

DAY = 86400


async def start(world, clock, action="notify", **keys):
    world.now = max(world.now, T0 + 1000)
    await world.start(rule("r", action, clock, **({"limit": "100s"} | keys)))


async def read(world, log, path=EVENT_LOG):
    world.logs.write(log, path)
    await world.reading.step()


async def queue_shows(world, status=None, since=0):
    """One pass over the queue, a minute later, and then one of the rules. The logs are not told."""
    job = ModelSchedd(ModelLogs(), lambda: T0).submit(GlobalJobId=f"ap#1.0#{T0}")
    job.ad |= {"JobStatus": int(status or 0), "EnteredCurrentStatus": T0 + since}
    job.ad |= {"JobCurrentStartDate": T0 + since, "JobCurrentStartExecutingDate": T0 + since}
    world.schedd.jobs, world.schedd.winds_down = {job.job_id: job} if status else {}, True
    world.now += 60
    await world.settle()


def time_out():
    raise ScheddUnavailable("no answer")


async def decided(world):
    return [action.action for action in await world.actions()]


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_job_that_was_gone_and_is_back_keeps_its_decisions(world, restarts):
    await start(world, "attempt")
    await read(world, JobLog().submit().execute(10))
    await queue_shows(world, JobStatus.RUNNING, 10)
    await queue_shows(world)
    assert not world.jobs
    if restarts:
        await start(world, "attempt")
    await queue_shows(world, JobStatus.RUNNING, 10)
    assert world.jobs
    assert await decided(world) == ["notify"]


async def test_so_does_one_whose_action_ended_while_it_was_gone(world):
    await start(world, "attempt", "hold", warn_at=0.5, limit="1100s")
    world.schedd.before_act = time_out
    await read(world, JobLog().submit().execute(10))
    await queue_shows(world, JobStatus.RUNNING, 10)
    await queue_shows(world, JobStatus.RUNNING, 10)
    (key,) = world.jobs
    warning, hold = world.enforcer.engine.memory.of(key)
    await queue_shows(world)
    assert hold.state == "stale"
    assert warning in world.enforcer.engine.memory.of(key)


async def test_a_job_that_has_finished_is_forgotten(world):
    await start(world, "attempt")
    await read(world, JobLog().submit().execute(10))
    await queue_shows(world, JobStatus.RUNNING, 10)
    (key,) = world.jobs
    await read(world, JobLog().terminated(1070))
    assert not world.enforcer.engine.memory.of(key)


@pytest.mark.parametrize(("limit", "decision"), [("100s", "notify"), ("1d", "warn")])
async def test_a_hold_that_the_queue_dates_a_second_earlier_is_the_same_hold(world, limit, decision):
    await start(world, "held", limit=limit, warn_at=0.001)
    await read(world, JobLog().submit().held(10))
    await queue_shows(world, JobStatus.HELD, 9)
    await queue_shows(world)
    await queue_shows(world, JobStatus.HELD, 9)
    assert await decided(world) == [decision]


async def test_so_is_a_hold_after_an_older_log_has_told_of_earlier_ones(world):
    await start(world, "held")
    await queue_shows(world, JobStatus.HELD, 50)
    await read(world, JobLog().submit().held(10).released(20).held(50), "/job.log")
    await queue_shows(world, JobStatus.HELD, 50)
    assert await decided(world) == ["notify"]


async def test_a_hold_that_follows_the_decision_at_once_is_a_new_one(world):
    await start(world, "held", limit="1s")
    await read(world, JobLog().submit().held(1058))
    await queue_shows(world, JobStatus.HELD, 1058)
    await read(world, JobLog().released(1060).held(1060))
    await queue_shows(world, JobStatus.HELD, 1060)
    assert await decided(world) == ["notify", "notify"]


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_job_that_proves_to_be_part_of_another_keeps_its_decisions(world, restarts):
    def first_run():
        return JobLog().submit().execute(5).terminated(9)

    world.now += 3 * DAY + 200
    await start(world, "attempt")
    await read(world, first_run(), "/old")
    await read(world, JobLog().execute(3 * DAY))
    (job,) = world.jobs.values()
    world.schedd.is_down = True  # the decision is then made by the log alone
    await world.settle()
    assert await decided(world) == ["notify"]
    await read(world, first_run().input_started(3 * DAY - 9).execute(3 * DAY), "/whole")
    if restarts:
        await start(world, "attempt")
    (whole,) = world.jobs.values()
    assert whole.key != job.key
    assert world.enforcer.engine.assess(whole, world.now).due == []
