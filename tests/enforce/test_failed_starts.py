"""`retry_elsewhere` for a count of failures avoids their hosts, and touches no healthy attempt."""

import pytest

from condor_ledger.record.observations import JobStatus
from tests.support.recipes import Recipe
from tests.support.rules import rule

RECIPE = Recipe("A restart loop").file("config.toml")
PREEMPTED = 1011


async def fail(world, job, count, host="wn9", **how):
    for _ in range(count):
        job.fail_to_start(host, **how)
        await world.pass_time(2)


async def submitted(world, config=RECIPE):
    await world.start(config)
    job = world.schedd.submit()
    await world.pass_time(2)
    return job


async def trail(world):
    return [(action.action, action.state) for action in await world.actions()]


@pytest.mark.parametrize("names_host", [True, False])
async def test_the_host_is_avoided_while_the_job_is_idle_and_the_next_attempt_is_left_alone(
    world, names_host
):
    job = await submitted(world)
    await fail(world, job, 2, names_host=names_host)
    assert job.avoided_hosts == []
    await fail(world, job, 1, names_host=names_host)
    assert job.avoided_hosts == ["wn9"]
    await fail(world, job, 2, names_host=names_host)  # on a claim that the schedd still had
    for host in ("wn1", "wn2"):
        job.start(host)
        await world.pass_time(3600)
        job.evict(PREEMPTED)
        await world.pass_time(60)
    assert (job.avoided_hosts, world.schedd.acted) == (["wn9"], [])
    (action,) = await world.actions()
    assert (action.state, action.detail) == ("done", "the job now avoids wn9")
    assert action.explanation.startswith("failed-starts: the job has failed to start 3 times")


@pytest.mark.parametrize(("host", "avoided"), [("wn1", ["wn9"]), ("wn9", [])])
async def test_a_job_that_runs_by_the_time_its_failures_are_read_runs_on(world, host, avoided):
    job = await submitted(world)
    for _ in range(4):
        job.fail_to_start()
        world.now += 2
    job.start(host)
    await world.pass_time(60)
    assert (job.avoided_hosts, world.schedd.acted) == (avoided, [])
    job.evict()
    await world.pass_time(60)
    assert not await world.database.query("SELECT 1 FROM attempt_records WHERE cause = 'ledger'")


@pytest.mark.parametrize("action", ["retry_elsewhere", "hold", "remove", "notify"])
async def test_an_attempt_that_fetches_its_input_has_not_failed(world, action):
    job = await submitted(world, rule("r", action, None, None, where="LedgerAttempts - LedgerStarts >= 3"))
    await fail(world, job, 2)
    job.fetch_input("wn1")
    await world.pass_time(60)
    assert await trail(world) == []
    job.evict(1007)
    await world.pass_time(60)
    assert await trail(world) == [(action, "done")]


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_job_that_starts_nowhere_is_held_after_two_retries(world, restarts):
    job = await submitted(world)
    await fail(world, job, 3)
    await fail(world, job, 2, "wn8")
    if restarts:
        await world.start()
        await world.pass_time(2)
    assert job.avoided_hosts == ["wn9", "wn8"]
    await world.pass_time(610)
    assert job.avoided_hosts == []
    await fail(world, job, 1)
    await world.pass_time(30)
    assert job.status == JobStatus.HELD
    assert job.ad["HoldReason"] == (
        "failed-starts: the job has failed to start 6 times; the last failure was on wn9, "
        "and it was already retried elsewhere twice (by user condor)"
    )
    steps = ["retry_elsewhere", "retry_elsewhere", "drop_avoid_list", "hold"]
    assert await trail(world) == [(step, "done") for step in steps]


async def test_that_hold_spares_a_job_that_has_started_after_all(world):
    job = await submitted(world)
    await fail(world, job, 3)
    await fail(world, job, 1, "wn8")
    job.fail_to_start("wn7").start("wn1")
    await world.pass_time(3600)
    job.evict(PREEMPTED)
    await world.pass_time(60)
    assert (job.status, world.schedd.acted) == (JobStatus.IDLE, [])


async def test_a_count_of_evictions_blames_the_hosts_that_evicted(world):
    job = await submitted(world, rule("r", "retry_elsewhere", None, None, where="LedgerEvictions >= 2"))
    for _ in range(2):
        job.start("wn9")
        await world.pass_time(100)
        job.evict(PREEMPTED)
    job.start("wn1")
    await world.pass_time(100)
    assert (job.avoided_hosts, world.schedd.acted) == (["wn9"], [])


async def test_a_rule_that_observes_records_a_loop_once(world):
    job = await submitted(world, RECIPE.replace("enforce = true", ""))
    await fail(world, job, 16)
    assert (await trail(world), job.avoided_hosts) == ([("retry_elsewhere", "observed")], [])
    assert world.enforcer.scheduler.over_limit.jobs
    job.start()
    await world.pass_time(2)
    assert not world.enforcer.scheduler.over_limit.jobs


async def test_the_built_in_rule_counts_starts_that_fail(world):
    await fail(world, await submitted(world, ""), 25)
    (action,) = await world.actions()
    assert action.explanation == "restart-loop: the job has been started 20 times"
