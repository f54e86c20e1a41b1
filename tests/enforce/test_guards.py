"""No value of an attribute and no stream of edits gets round a limit, and a real race spares the job."""

from itertools import count

import pytest
from classad2 import ExprTree

from condor_ledger.record.observations import JobStatus
from tests.support.logtext import T0
from tests.support.rules import rule

NOT_CRITICAL = 'TIER =!= "Critical"'
CAPPED = "min({MaxRuntime ?: 100, 200})"


def before_each_call(world, job, edits):
    numbers = count(1)
    world.schedd.before_act = lambda: job.ad.update(edits(next(numbers)))


def matches(world):
    return [matched for *_, matched in world.schedd.calls]


@pytest.mark.parametrize("value", ["random(1000000000)", 'strcat("t", random(1000000000))', "random(1.0)"])
@pytest.mark.parametrize("action", ["hold", "remove", "vacate", "retry_elsewhere"])
async def test_a_value_that_is_never_the_same_twice(world, value, action):
    await world.start(rule(action=action, limit=100, where=NOT_CRITICAL))
    job = world.schedd.submit(TIER=ExprTree(value)).start()
    await world.pass_time(103)
    assert (job.status != JobStatus.RUNNING, await world.states()) == (True, ["done"])


@pytest.mark.parametrize(
    ("edits", "calls"),
    [
        (lambda n: {"TIER": f"t{n}"}, 2),
        (lambda n: {"MaxRuntime": 500 + n}, 2),
        (lambda n: {"JobCurrentStartDate": T0 + n % 2}, 3),
        (lambda n: {"GlobalJobId": f"other#{n}"}, 3),
        (lambda n: {"JobStatus": (2, 6)[n % 2], "TIER": n}, 4),
    ],
)
async def test_an_owner_who_edits_between_every_query_and_its_call(world, edits, calls):
    await world.start(rule(limit=CAPPED, where=NOT_CRITICAL))
    job = world.schedd.submit(MaxRuntime=500).start()
    before_each_call(world, job, edits)
    await world.pass_time(207)
    assert matches(world) == [False] * (calls - 1) + [True]
    assert (job.status, await world.states()) == (JobStatus.HELD, ["done"])


@pytest.mark.parametrize("call", [1, 2, 3])
@pytest.mark.parametrize("edit", [{"TIER": "Critical"}, {"MaxRuntime": 200}])
async def test_a_real_race_spares_a_job_whose_value_never_stands_still(world, edit, call):
    await world.start(rule(limit=CAPPED, where=f'{NOT_CRITICAL} && LedgerStarts == 1 && Machine == "wn1"'))
    job = world.schedd.submit(TIER=ExprTree("random(1000000000)")).start()
    before_each_call(world, job, lambda n: edit if n == call else {"JobCurrentStartDate": T0 + n % 2})
    await world.pass_time(150)
    assert (matches(world), await world.states()) == ([False] * call, ["stale"])
    assert job.status == JobStatus.RUNNING


async def test_a_restart_in_the_race_spares_such_a_job_too(world):
    await world.start(rule(limit=100, where=NOT_CRITICAL))
    job = world.schedd.submit(TIER=ExprTree("random(1000000000)")).start()
    world.schedd.before_act = lambda: world.schedd.calls and job.evict().start()
    await world.pass_time(150)
    assert (job.status, await world.states()) == (JobStatus.RUNNING, ["stale"])


async def test_the_schedd_is_given_the_facts_and_the_machine_as_values(world):
    where = f'MY.{NOT_CRITICAL} && LedgerStarts == 1 && TARGET.Machine == "wn1" && Machine != "TIER"'
    await world.start(rule(limit=100, where=where))
    world.schedd.submit(TIER=ExprTree("random(1000000000)")).start()
    await world.pass_time(110)
    assert matches(world) == [False, True]


async def test_such_a_job_makes_room_like_any_other(world):
    keys = {"where": NOT_CRITICAL, "for_job": "MY.Urgent", "waited": "5s"}
    await world.start(rule(action="make_room", limit=10, **keys))
    victim = world.schedd.submit(TIER=ExprTree("random(1000000000)")).start()
    urgent = world.schedd.submit(Urgent=True)
    await world.pass_time(30)
    assert (victim.status, urgent.status) == (JobStatus.IDLE, JobStatus.RUNNING)


@pytest.mark.parametrize(
    ("attributes", "due"),
    [
        ({}, 100),
        ({"MaxRuntime": 150.0}, 150),
        ({"MaxRuntime": "long"}, 100),
        ({"MaxRuntime": -1}, 100),
        ({"TIER": 5}, 100),
        ({"TIER": 0, "MaxRuntime": 150}, 150),
        ({"TIER": True, "Team": 1.5}, 100),
        ({"TIER": 5, "Team": "ops"}, None),
        ({"TIER": "Critical", "Team": 5}, None),
    ],
)
async def test_a_value_of_the_wrong_type_counts_as_unset(world, attributes, due):
    where = 'Owner =?= "alice" && (TIER ?: "") != "Critical" && (Team ?: "") != "ops"'
    await world.start(rule(limit=CAPPED, where=where))
    world.schedd.submit(**attributes).start()
    await world.pass_time(300)
    assert [round(action.decided_at - T0) for action in await world.actions()] == ([due] if due else [])


@pytest.mark.parametrize(
    ("keys", "attributes"),
    [
        ({"limit": '(TIER ?: "") == "Critical" ? -1 : 100'}, {"TIER": "Critical"}),
        ({"limit": 100, "where": "(Done ?: 0) / (Steps ?: 1) < 5"}, {"Steps": 0}),
    ],
)
async def test_a_sound_value_never_counts_as_unset(world, keys, attributes):
    await world.start(rule(**keys))
    world.schedd.submit(**attributes).start()
    await world.pass_time(300)
    assert await world.actions() == []
