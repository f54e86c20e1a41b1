"""The cycle, and what can arrive between a decision and its call."""

import asyncio

import pytest

from condor_ledger.record.observations import JobStatus
from condor_ledger.rules.decisions import Phase
from condor_ledger.schedd.client import ScheddUnavailable
from tests.support.logtext import T0
from tests.support.rules import rule


class Killed(Exception):
    pass


def kill():
    raise Killed


async def jobs_at_their_limit(world, action, count=1, **keys):
    """The next step decides about them."""
    await world.start(rule(action=action, limit="1m", **keys))
    jobs = [world.schedd.submit().start() for _ in range(count)]
    await world.pass_time(59)
    world.now += 2
    return jobs


async def decide_without_calling(world):
    world.schedd.is_down = True
    await world.enforcer.step()
    world.schedd.is_down = False
    world.now += 2


async def last_attempt(world):
    return (await world.database.query("SELECT cause, reason FROM attempt_records ORDER BY opened_at"))[-1]


async def test_a_job_is_held_at_its_deadline_with_the_intent_committed_first(world):
    await world.start(rule(limit="1h"))
    job = world.schedd.submit().start()
    await world.pass_time(3599)
    assert (job.status, world.enforcer.next_at()) == (JobStatus.RUNNING, pytest.approx(T0 + 3600, abs=1.1))
    world.schedd.before_act = kill
    with pytest.raises(Killed):
        await world.pass_time(3)
    assert [action.phase for action in await world.actions()] == [Phase.SENT]
    world.schedd.before_act = lambda: None
    await world.start()
    await world.settle()
    assert (job.status, await world.states(), world.schedd.acted) == (JobStatus.HELD, ["done"], ["Hold"])


async def test_a_call_that_arrived_before_a_kill_is_not_made_again(world):
    await jobs_at_their_limit(world, "vacate")
    world.schedd.after_act = kill
    with pytest.raises(Killed):
        await world.enforcer.step()
    await world.start()
    await world.pass_time(30)
    assert (await world.states(), world.schedd.acted) == (["done"], ["Vacate"])


async def test_a_slow_command_delays_no_hold(world, tmp_path):
    gate = tmp_path / "gate"
    slow = ["/bin/sh", "-c", f"until [ -e {gate} ]; do sleep 0.05; done"]
    await world.start(rule("slow", "command", limit="1s", command=slow) + rule(limit="5s"))
    job = world.schedd.submit().start()
    try:
        await world.pass_time(7)
        assert (job.status, await world.states()) == (JobStatus.HELD, ["pending", "done"])
    finally:
        gate.touch()
    async with asyncio.timeout(30):
        while await world.states() != ["done", "done"]:
            await world.pass_time(1)


async def test_a_pause_stops_the_calls_that_wait_for_a_slow_schedd(world):
    await jobs_at_their_limit(world, "hold", 5)
    world.schedd.after_act = world.pause
    await world.enforcer.step()
    assert world.schedd.acted == ["Hold"]
    assert (await world.states()).count("blocked") == 4


async def test_a_reload_stops_the_calls_that_wait_for_a_slow_schedd(world):
    await jobs_at_their_limit(world, "hold", 5)
    act = world.schedd.act

    async def act_and_reload(*arguments):
        await world.reload(rule(limit="1m", where="false"))
        return await act(*arguments)

    world.schedd.act = act_and_reload
    await world.settle()
    assert world.schedd.acted == ["Hold"]


@pytest.mark.parametrize("hangs_in", ["query", "act"])
async def test_a_hung_schedd_costs_all_waiting_actions_one_time_out(world, hangs_in):
    await jobs_at_their_limit(world, "hold", 20)

    def time_out():
        world.now += world.schedd.timeout
        raise ScheddUnavailable("no answer")

    setattr(world.schedd, {"query": "after_query", "act": "before_act"}[hangs_in], time_out)
    began = world.now
    await world.enforcer.step()
    assert [(each.state, each.detail) for each in await world.actions()] == [("pending", "no answer")] * 20
    assert world.now - began == world.schedd.timeout


@pytest.mark.parametrize(
    "new_rule", [{"action": "retry_elsewhere"}, {"action": "remove", "where": 'TIER =!= "Critical"'}]
)
async def test_a_rule_that_changed_during_the_query_removes_nothing(world, new_rule):
    await jobs_at_their_limit(world, "remove")
    await decide_without_calling(world)
    query = world.schedd.query

    async def query_and_reload(*arguments):
        await world.reload(rule(limit="1m", **new_rule))
        return await query(*arguments)

    world.schedd.query = query_and_reload
    await world.enforcer.step()
    assert (await world.states(), world.schedd.acted) == (["stale"], [])


async def test_a_receipt_that_cannot_be_read_fails_the_command_and_nothing_else(world, tmp_path):
    await jobs_at_their_limit(world, "command", command="/bin/true")
    await decide_without_calling(world)
    await world.database.commit([("UPDATE action_records SET sent_at = ?", [(world.now,)])])
    (tmp_path / "db.commands").touch()
    await world.start()
    await world.settle()
    (action,) = await world.actions()
    assert action.state == "failed"
    assert action.detail.startswith("cannot read the command's receipt")


async def test_a_call_that_came_after_the_pool_s_eviction_takes_its_mark_back_as_of_then(world):
    (job,) = await jobs_at_their_limit(world, "vacate")

    def evict():
        world.now += 1
        job.evict()
        world.now += 5

    world.schedd.before_act = evict
    await world.pass_time(60)
    assert await world.states() == ["stale"]
    assert (await last_attempt(world))[0] != "ledger"


async def test_a_call_that_got_no_answer_and_is_not_repeated_takes_its_mark_back(world):
    (job,) = await jobs_at_their_limit(world, "vacate")

    def time_out():
        world.pause()
        raise ScheddUnavailable("no answer")

    world.schedd.before_act = time_out
    await world.pass_time(3)
    assert await world.states() == ["blocked"]
    job.evict()
    await world.pass_time(60)
    assert (await last_attempt(world))[0] != "ledger"


async def test_a_call_that_came_to_nothing_leaves_the_mark_of_another_rule_s_accepted_call(world):
    (job,) = await jobs_at_their_limit(world, "vacate")
    world.schedd.winds_down = True
    await world.settle()
    world.schedd.refuses = True
    await world.reload(rule("other", limit="1m"))
    await world.pass_time(1)
    assert world.schedd.acted == ["Vacate", "Hold"]
    job.evict()
    await world.pass_time(60)
    accepted, _ = await world.actions()
    assert await last_attempt(world) == ("ledger", accepted.explanation)
