"""An action is `done` only if our call did what its sentence says."""

import asyncio
import logging

import pytest

from condor_ledger.record.observations import JobStatus
from condor_ledger.schedd.client import ScheddUnavailable
from tests.support.rules import rule

RELEASE = rule("transient", "release", "held", "10s")
PREEMPTED = 1011


async def job_under(world, action):
    await world.start(RELEASE if action == "release" else rule(action=action, limit="10s"))
    job = world.schedd.submit().start()
    return job.hold("no input", 13) if action == "release" else job


async def results(world):
    return [(action.state, action.detail) for action in await world.actions()]


@pytest.mark.parametrize("action", ["hold", "release", "remove", "vacate"])
async def test_what_another_did_while_our_call_was_lost_is_not_ours(world, action):
    job = await job_under(world, action)

    def overtake():
        job.evict(PREEMPTED) if action == "vacate" else getattr(job, action)()
        raise ScheddUnavailable("no answer")

    world.schedd.before_act = overtake
    await world.pass_time(60)
    assert await world.states() == ["stale"]


@pytest.mark.parametrize("action", ["hold", "release", "remove", "vacate"])
async def test_a_call_whose_answer_was_lost_is_ours(world, action):
    await job_under(world, action)

    def time_out():
        raise ScheddUnavailable("no answer")

    world.schedd.after_act = time_out
    await world.pass_time(60)
    assert (await world.states(), len(world.schedd.acted)) == (["done"], 1)


async def test_what_a_command_prints_goes_to_the_daemon_s_log_and_not_into_the_record(world, caplog):
    caplog.set_level(logging.INFO)
    script = "echo 404 for https://chat.example.org/hunter2 >&2; exit 3"
    await world.start(rule("page", "command", limit="10s", command=["sh", "-c", script]))
    world.schedd.submit().start()
    async with asyncio.timeout(60):
        while await world.states() != ["failed"]:
            await world.pass_time(1)
    assert await results(world) == [("failed", "sh exited with 3")]
    assert (
        "job 1.0, the command of rule page printed: 404 for https://chat.example.org/hunter2" in caplog.text
    )


async def test_a_hold_that_arrives_without_its_sentence_is_not_done(world):
    job = await job_under(world, "hold")
    world.schedd.winds_down = True
    world.schedd.after_act = lambda: job.hold("Reason unspecified", subcode=19618)
    await world.pass_time(60)
    assert await results(world) == [("failed", "the job was held, but with no reason")]


@pytest.mark.parametrize("action", ["hold", "remove"])
async def test_nor_is_an_action_on_a_job_that_completes_all_the_same(world, action):
    job = await job_under(world, action)
    world.schedd.winds_down, world.schedd.after_act = True, job.finish
    await world.pass_time(60)
    assert await results(world) == [("stale", "the job completed first")]


@pytest.mark.parametrize("owner_edits", [False, True])
@pytest.mark.parametrize("most", [0, 2])
async def test_a_job_is_released_no_more_often_than_the_site_allows(world, most, owner_edits):
    world.schedd.system_max_releases = most
    job = await job_under(world, "release")
    for _ in range(most):
        await world.pass_time(30)
        job.start().hold("no input", 13)
    if owner_edits:
        job.ad["NumHolds"] = 0
    await world.pass_time(600)
    assert (job.status, world.schedd.acted) == (JobStatus.HELD, ["Release"] * most)
    said = f"SYSTEM_MAX_RELEASES is {most}, and this is the job's hold number {most + 1}"
    assert (await results(world))[most:] == [("blocked", said)]

    world.schedd.system_max_releases = most + 1
    world.resume()
    await world.pass_time(5)
    assert job.status == JobStatus.IDLE


async def test_releases_that_the_site_forbids_do_not_open_the_breaker(world):
    world.schedd.system_max_releases = 1
    await world.start(f"{RELEASE}[breaker]\nper_owner = 1\n")
    world.schedd.submit().hold("no input", 13).release().hold("no input", 13)
    await world.pass_time(30)
    world.schedd.submit().hold("no input", 13)
    await world.pass_time(30)
    assert await world.states() == ["blocked", "done"]


@pytest.mark.parametrize("action", ["vacate", "retry_elsewhere"])
async def test_a_suspended_job_is_vacated_once_it_continues(world, action):
    await world.start(rule("r", action, None, None, where="time() - QDate > 30"))
    job = world.schedd.submit().start().suspend()
    await world.pass_time(120)
    assert await world.states() == []
    job.unsuspend()
    await world.pass_time(15)
    assert (await world.states(), job.status) == (["done"], JobStatus.IDLE)


async def test_a_job_whose_input_is_being_spooled_is_not_released(world):
    await world.start(RELEASE)
    world.schedd.submit().hold("Spooling input data files", 16)
    await world.pass_time(60)
    assert await world.states() == []
