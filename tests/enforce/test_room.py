"""Making room with one victim or several, and saying why there is none."""

import pytest

from condor_ledger.record.observations import JobStatus
from tests.support.ledger import ledger
from tests.support.rules import rule

RULE = rule("room", "make_room", limit="1m", where="Urgent =!= true", for_job="MY.Urgent", waited="10s")


class Killed(Exception):
    pass


def kill():
    raise Killed


async def batch_jobs(world, *hosts, config=RULE):
    """Each is 10 s younger than the one before, and all are past the limit."""
    await world.start(config)
    jobs = []
    for number, host in enumerate(hosts, 1):
        jobs.append(world.schedd.submit().start(host, f"slot1_{number}"))
        await world.pass_time(10)
    await world.pass_time(60)
    return jobs


async def rows(world, action="make_room"):
    return [(each.job_id, each.state) for each in await world.actions() if each.action == action]


async def reasons(world):
    told = [each.explanation for each in await world.actions() if each.action == "no_room"]
    return [text.removeprefix("room: no room is made for the job: ") for text in told]


def running(jobs):
    return [job.status == JobStatus.RUNNING for job in jobs]


async def test_the_free_memory_of_the_host_counts_so_one_small_victim_is_enough(world):
    jobs = await batch_jobs(world, "wn1", "wn1")
    urgent = world.schedd.submit(Urgent=True, RequestMemory=512)
    await world.pass_time(60)
    assert running([*jobs, urgent]) == [True, False, True]
    assert await world.states() == ["done"]


async def test_the_victims_are_the_youngest_that_share_a_host_and_one_call_takes_them_all(world):
    jobs = await batch_jobs(world, "wn1", "wn1", "wn1", "wn2")
    world.schedd.free = {"wn1": {"Memory": 300}, "wn2": {"Memory": 300}}
    urgent, calls = world.schedd.submit(Urgent=True, RequestMemory=512), []
    world.schedd.after_act = lambda: calls.append(1)
    await world.pass_time(60)
    assert running([*jobs, urgent]) == [True, False, False, True, True]
    assert (await rows(world), calls) == ([("3.0", "done"), ("2.0", "done")], [1])
    causes = await world.database.query("SELECT cause, reason FROM attempt_records WHERE outcome = 'evicted'")
    assert [(cause, "needs the slots of 2 jobs" in reason) for cause, reason in causes] == [
        ("ledger", True)
    ] * 2


async def test_nobody_goes_until_enough_jobs_are_past_their_limit_and_each_reason_is_given_once(world):
    await world.start(RULE)
    old = world.schedd.submit().start("wn1", "slot1_1")
    urgent = world.schedd.submit(Urgent=True, RequestCpus=2)
    await world.pass_time(50)
    young = world.schedd.submit().start("wn1", "slot1_2")
    await world.pass_time(30)
    await world.start()
    await world.pass_time(29)
    assert running([old, young, urgent]) == [True, True, False]
    assert await reasons(world) == [
        "the rule does not yet allow any of the jobs that could make way to be displaced",
        "it asks for 2 cores, and the nearest host, wn1, would have 1 "
        "without all the jobs that may be displaced there",
    ]
    assert {job for job, _ in await rows(world, "no_room")} == {urgent.job_id}
    await world.pass_time(5)
    assert running([old, young, urgent]) == [False, False, True]


async def test_the_reason_heads_the_jobs_story_only_during_that_wait(world):
    def headline():
        shown = ledger("show", urgent.job_id, "--db", world.path).stdout
        return " ".join(shown.partition("Submitted")[0].split())

    await world.start(RULE)
    world.schedd.submit().start()
    urgent = world.schedd.submit(Urgent=True, RequestCpus=2)
    await world.pass_time(100)
    assert "it asks for 2 cores" in headline()
    urgent.start("wn2")
    await world.pass_time(5)
    urgent.evict()
    await world.step()
    assert "no room" not in headline()


async def test_a_job_that_the_rule_does_not_serve_is_told_nothing(world):
    await batch_jobs(world, "wn1")
    world.schedd.submit()
    await world.pass_time(60)
    assert await world.actions() == []


@pytest.mark.parametrize(
    ("config", "attributes", "free", "words"),
    [
        (RULE, {"Requirements": 'TARGET.Machine == "wn7"'}, {}, "its requirements, or the hosts' START"),
        (RULE, {}, {"wn1": {"Cpus": 1}}, "wn1 has room for it already"),
        (RULE.replace('"1m"', '"TARGET.Hours * 3600"'), {}, {}, "TARGET.Hours * 3600, is undefined"),
    ],
)
async def test_no_job_is_displaced_for_nothing(world, config, attributes, free, words):
    jobs = await batch_jobs(world, "wn1", "wn2", config=config)
    world.schedd.free = free
    world.schedd.submit(Urgent=True, **attributes)
    await world.pass_time(120)
    assert running(jobs) == [True, True]
    (reason,) = await reasons(world)
    assert words in reason


async def test_a_job_that_loses_free_room_to_others_does_not_wait_for_the_next(world):
    jobs = await batch_jobs(world, "wn1", "wn2")
    world.schedd.free = {"wn1": {"Cpus": 1}}
    urgent = world.schedd.submit(Urgent=True)
    await world.pass_time(20)
    world.schedd.free = {"wn2": {"Cpus": 1}}
    await world.pass_time(20)
    assert running([*jobs, urgent]) == [False, True, True]


async def test_a_suspended_job_is_passed_over(world):
    older, younger = await batch_jobs(world, "wn1", "wn1")
    younger.suspend()
    world.schedd.submit(Urgent=True)
    await world.pass_time(15)
    assert await rows(world) == [(older.job_id, "done")]


async def test_two_jobs_do_not_count_on_the_same_free_memory(world):
    await batch_jobs(world, "wn1", "wn1")
    world.schedd.winds_down = True
    for _ in range(2):
        world.schedd.submit(Urgent=True, RequestMemory=3000)
    await world.pass_time(30)
    assert await rows(world) == [("2.0", "pending")]


async def test_the_breaker_counts_each_victim_and_stops_all_or_none(world):
    jobs = await batch_jobs(world, *["wn1"] * 5, config="[breaker]\nper_owner = 3\n" + RULE)
    first, second = (world.schedd.submit(Urgent=True, RequestCpus=2) for _ in range(2))
    await world.pass_time(60)
    assert running([*jobs, first, second]) == [True, True, True, False, False, True, False]
    assert [state for _, state in await rows(world)] == ["done", "done", "blocked", "blocked"]
    (reason,) = await reasons(world)
    assert reason.startswith("the hand-over was blocked: the breaker is open for alice")
    world.resume()
    await world.pass_time(20)
    assert running([jobs[0], second]) == [True, True]


@pytest.mark.parametrize(
    "change",
    [
        lambda victim, urgent: victim.ad.update(Urgent=True),
        lambda victim, urgent: urgent.ad.update(Urgent=False),
        lambda victim, urgent: urgent.ad.update(RequestMemory=9000),
        lambda victim, urgent: urgent.hold(),
        lambda victim, urgent: victim.evict().start("wn1", "slot1_1"),
    ],
    ids=["victim edited", "waiting job edited", "request raised", "waiting job held", "victim restarted"],
)
async def test_a_change_at_the_last_moment_spares_every_victim(world, change):
    jobs = await batch_jobs(world, "wn1", "wn1")
    urgent = world.schedd.submit(Urgent=True, RequestCpus=2)
    world.schedd.before_act = lambda: change(jobs[0], urgent)
    await world.pass_time(13)
    assert (running(jobs), world.schedd.calls) == ([True, True], [])
    assert await rows(world) == [("2.0", "stale"), ("1.0", "stale")]


@pytest.mark.parametrize("moment", ["before_act", "after_act"])
async def test_a_kill_around_the_call_leaves_one_hand_over(world, moment):
    jobs = await batch_jobs(world, "wn1", "wn1", "wn1")
    urgent = world.schedd.submit(Urgent=True, RequestCpus=2)
    setattr(world.schedd, moment, kill)
    with pytest.raises(Killed):
        await world.pass_time(13)
    setattr(world.schedd, moment, lambda: None)
    await world.start()
    await world.pass_time(30)
    assert running([*jobs, urgent]) == [True, False, False, True]
    assert (await world.states(), len(world.schedd.calls)) == (["done", "done"], 2)


async def test_victims_that_leave_one_by_one_after_a_kill_are_not_called_for_again(world):
    slow, quick = await batch_jobs(world, "wn1", "wn1")
    urgent = world.schedd.submit(Urgent=True, RequestCpus=2)
    world.schedd.winds_down, world.schedd.after_act = True, kill
    with pytest.raises(Killed):
        await world.pass_time(13)
    quick.evict()
    await world.start()
    await world.pass_time(5)
    slow.evict()
    urgent.start()
    await world.pass_time(5)
    assert (await world.states(), len(world.schedd.calls)) == (["done", "done"], 2)
