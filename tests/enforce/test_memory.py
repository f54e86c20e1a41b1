"""`raise_memory` through the whole cycle."""

import classad2
import pytest

from condor_ledger.metrics.rules import RuleMetrics
from condor_ledger.record.observations import JobStatus
from tests.support.rules import rule


class Killed(Exception):
    pass


def more_memory(**keys):
    return rule("more", "raise_memory", None, None, **({"max_memory": "16 GB"} | keys))


async def outgrown(world, used=1100, is_held=True, **attributes):
    job = world.schedd.submit(**({"RequestMemory": 1024} | attributes)).start_with_memory()
    await world.pass_time(100)
    return job.outgrow(used, is_held=is_held)


def state_of(job):
    return job.status, job.ad["RequestMemory"]


async def test_a_held_job_is_raised_and_released_and_the_next_attempt_confirms_it(world):
    await world.start(more_memory())
    job = await outgrown(world)
    await world.pass_time(86400)
    assert (state_of(job), await world.states()) == ((JobStatus.IDLE, 2048), ["pending"])
    assert job.ad["ReleaseReason"] == (
        "more: attempt 1 ran out of memory on wn1, using 1,100 MB of its 1,024 MB; "
        "its request goes from 1,024 MB to 2,048 MB (by user condor)"
    )
    job.start_with_memory()
    await world.settle()
    (action,) = await world.actions()
    assert (action.state, action.detail) == ("done", "confirmed by the next attempt, which has 2,048 MB")


async def test_it_goes_on_to_the_most_and_then_says_why_the_job_stays_held(world):
    await world.start(more_memory(max_memory=3000))
    job, requests = await outgrown(world), []
    for used in (2100, 3100):
        await world.pass_time(10)
        requests.append(job.start_with_memory().ad["RequestMemory"])
        await world.pass_time(10)
        job.outgrow(used)
    await world.pass_time(1000)
    assert (requests, state_of(job)) == ([2048, 3000], (JobStatus.HELD, 3000))
    _, second, last = await world.actions()
    assert second.explanation.endswith("from 2,048 MB to 3,000 MB, the most that the rule allows")
    assert last.action == "no_more_memory"
    assert last.explanation.endswith("its request is not raised, as the rule allows no more than 3,000 MB")


@pytest.mark.parametrize("is_held", [True, False])
async def test_it_observes_by_default(world, is_held):
    await world.start(more_memory(enforce=None))
    job = await outgrown(world, is_held=is_held)
    await world.pass_time(1000)
    assert (job.ad["RequestMemory"], world.schedd.acted, await world.states()) == (1024, [], ["observed"])


async def test_an_evicted_job_is_raised_even_if_it_is_back_on_a_slot_and_only_once(world):
    await world.start(more_memory())
    job = (await outgrown(world, is_held=False)).start_with_memory()
    await world.pass_time(100)
    assert state_of(job) == (JobStatus.RUNNING, 2048)
    job.outgrow(1100, is_held=False)
    await world.pass_time(5)
    job.start_with_memory()
    await world.settle()
    assert (job.ad["RequestMemory"], world.schedd.acted, await world.states()) == (2048, [], ["done"])


@pytest.mark.parametrize(("factor", "raised"), [(1, 2048), (3, 3300)])
async def test_a_request_that_is_an_expression_is_raised_and_never_lowered(world, factor, raised):
    await world.start(more_memory())
    expression = classad2.ExprTree(f"isUndefined(MemoryUsage) ? 1024 : {factor} * MemoryUsage")
    job = await outgrown(world, RequestMemory=expression)
    await world.settle()
    assert state_of(job) == (JobStatus.IDLE, raised)
    assert f"{raised:,} MB" in job.ad["ReleaseReason"]


@pytest.mark.parametrize("is_held", [True, False])
async def test_a_job_with_htcondor_s_own_retry_is_left_alone(world, is_held):
    await world.start(more_memory())
    await outgrown(world, is_held=is_held, TransformOnEvict="RequestMemory")
    await world.pass_time(100)
    assert await world.actions() == []


async def test_a_job_that_its_owner_then_holds_is_left_alone(world):
    await world.start(more_memory())
    job = (await outgrown(world)).release().hold()
    await world.pass_time(100)
    assert state_of(job) == (JobStatus.HELD, 1024)


async def test_an_owner_s_greater_request_is_not_overwritten_by_a_call_on_its_way(world):
    await world.start(more_memory())
    job = await outgrown(world)
    world.schedd.after_query = lambda: job.ad.update(RequestMemory=9000)
    await world.pass_time(10)
    assert state_of(job) == (JobStatus.IDLE, 9000)


@pytest.mark.parametrize("restarts", [False, True])
async def test_it_goes_straight_to_what_siblings_have_needed(world, restarts):
    await world.start(more_memory())
    first, second = world.schedd.submit_cluster(2, RequestMemory=1024)
    first.ad["RequestMemory"] = 8000
    first.start_with_memory().grow(7324)  # just under 7,500,000 KB
    await world.pass_time(10)
    first.finish()
    await world.pass_time(10)
    if restarts:
        await world.start()
    second.start_with_memory().outgrow(1100)
    await world.settle()
    assert "from 1,024 MB to 7,325 MB, which its siblings have needed" in second.ad["ReleaseReason"]


@pytest.mark.parametrize("moment", ["before_act", "after_act"])
@pytest.mark.parametrize("then", ["restart", "pause", "loss"])
async def test_a_crash_around_the_release_raises_nothing_twice(world, moment, then):
    def die():
        setattr(world.schedd, moment, lambda: None)
        raise Killed

    await world.start(more_memory(where="RequestMemory < 2000"))
    job = await outgrown(world)
    setattr(world.schedd, moment, die)
    with pytest.raises(Killed):
        await world.settle()
    assert job.ad["RequestMemory"] == 2048
    if then == "pause":
        world.pause()
    if then == "loss":
        await world.lose(database=True)
    await world.start()
    await world.pass_time(30)
    world.resume()
    await world.pass_time(30)
    assert (state_of(job), world.schedd.acted) == ((JobStatus.IDLE, 2048), ["Release"])
    job.start_with_memory()
    await world.settle()
    assert (await world.states())[-1:] == ([] if (then, moment) == ("loss", "after_act") else ["done"])


async def test_an_attempt_that_began_and_ended_while_the_daemon_was_down_confirms_it(world):
    await world.start(more_memory())
    job = await outgrown(world)
    await world.pass_time(10)
    job.start_with_memory().finish()
    await world.start()
    await world.settle()
    assert "confirmed by the next attempt" in (await world.actions())[0].detail


async def test_a_pool_that_gives_no_more_fails_the_action_and_causes_no_loop(world):
    await world.start(more_memory())
    job = await outgrown(world)
    await world.pass_time(10)
    job.start(Memory=1024)
    await world.pass_time(10)
    job.outgrow(1100)
    await world.pass_time(100)
    (action,) = await world.actions()
    assert (action.state, action.detail) == (
        "failed",
        "the request was raised, but the next attempt has 1,024 MB",
    )
    assert job.status == JobStatus.HELD


async def test_a_policy_that_holds_the_job_again_at_once_causes_no_loop(world):
    await world.start(more_memory())
    job = await outgrown(world)
    await world.pass_time(10)
    job.hold("no job may use over 1 GB of memory", 26)
    await world.pass_time(1000)
    assert (world.schedd.acted, await world.states()) == (["Release"], ["failed"])


@pytest.mark.parametrize("obstacle", ["pause", "breaker", "SYSTEM_MAX_RELEASES"])
async def test_a_blocked_raise_edits_nothing_until_a_resume(world, obstacle):
    await world.start("[breaker]\nper_owner = 1\n" + more_memory())
    if obstacle == "breaker":
        await outgrown(world)
    if obstacle == "pause":
        world.pause()
    world.schedd.system_max_releases = 0 if obstacle == "SYSTEM_MAX_RELEASES" else None
    job = await outgrown(world)
    await world.pass_time(100)
    assert state_of(job) == (JobStatus.HELD, 1024)
    assert obstacle in (await world.actions())[-1].detail
    world.schedd.system_max_releases = None
    world.resume()
    await world.pass_time(1)
    assert state_of(job) == (JobStatus.IDLE, 2048)


async def test_a_hold_for_something_else_fails_no_raise_and_the_job_is_raised_again(world):
    await world.start(more_memory())
    job = await outgrown(world)
    await world.pass_time(10)
    job.start_input().hold("Transfer input files failure at access point", 13)
    await world.pass_time(3600)
    job.release().start_with_memory()
    await world.pass_time(10)
    job.outgrow(2100)
    await world.pass_time(10)
    assert (state_of(job), await world.states()) == ((JobStatus.IDLE, 4096), ["done", "pending"])


async def test_a_raise_that_only_awaits_the_next_start_is_not_pending_in_the_metrics(world):
    await world.start(more_memory())
    await outgrown(world)
    await world.pass_time(10)
    metrics = RuleMetrics(world.enforcer, world.parts.queue, world.pipeline, 1, str, world.clock)
    (pending,) = (each for each in metrics.collect() if each.name == "condor_ledger_actions_pending")
    assert (await world.states(), pending.samples[0].value) == (["pending"], 0)
