"""A step of the host's clock, or of the daemon's alone, is no job's time and upsets no timer."""

import pytest

from condor_ledger.metrics.health import HealthMetrics
from condor_ledger.record.observations import JobStatus
from condor_ledger.record.segments import number_of
from tests.support.logtext import T0
from tests.support.rules import rule

HOUR, DAY = 3600, 86400
BOTH_WAYS = [3 * HOUR, -HOUR]
SIZES = [*BOTH_WAYS, 400 * DAY, -400 * DAY, 47, -47]


@pytest.fixture(params=["host", "host while down", "daemon", "daemon while down"])
def step(request, world):
    """Makes a step, in which no time passes."""

    async def step(seconds):
        if "down" in request.param:
            await world.stop()
        (world.step_host_clock if "host" in request.param else world.step_daemon_clock)(seconds)
        if "down" in request.param:
            await world.start()
        await world.settle()

    return step


async def acts_after(world, seconds):
    """The next call comes this much later, and not before."""
    __tracebackhide__ = True
    calls = len(world.schedd.calls)
    await world.pass_time(seconds - 1)
    assert len(world.schedd.calls) == calls
    await world.pass_time(2)
    assert len(world.schedd.calls) == calls + 1


async def attempts(world):
    return await world.database.query(
        "SELECT outcome, wall_seconds, suspended_seconds FROM attempt_records ORDER BY opened_at"
    )


async def keys(world):
    return await world.database.query("SELECT job_key, tag FROM attempt_records ORDER BY 1, 2")


@pytest.mark.parametrize("seconds", SIZES)
async def test_a_job_is_removed_at_its_limit_and_no_sooner(world, step, seconds):
    await world.start(rule(action="remove", limit="10m"))
    job = world.schedd.submit().start()
    await world.pass_time(48)
    before = await keys(world)
    await step(seconds)
    await acts_after(world, 552)
    assert job.status == JobStatus.REMOVED
    assert await attempts(world) == [("removed", 600, 0)]
    assert await world.states() == ["done"]
    assert await keys(world) == before


@pytest.mark.parametrize("seconds", SIZES)
async def test_a_job_that_starts_afterwards_has_its_whole_limit(world, step, seconds):
    await world.start(rule(limit="10m"))
    waiting = world.schedd.submit()
    await world.pass_time(100)
    await step(seconds)
    waiting.start()
    await world.pass_time(20)
    world.schedd.submit().start()
    await acts_after(world, 580)
    await acts_after(world, 19)


@pytest.mark.parametrize("seconds", BOTH_WAYS)
async def test_a_step_is_remembered_when_the_clock_has_passed_the_same_times_again(world, step, seconds):
    await world.start(rule(limit="5h"))
    world.schedd.submit().start()
    await world.pass_time(600)
    await step(seconds)
    await world.pass_time(HOUR - 600)
    world.schedd.submit().start()  # after the step back, with the very stamps of the first
    await world.pass_time(HOUR)
    await world.start()
    await acts_after(world, 3 * HOUR)
    await acts_after(world, HOUR - 1)
    assert await attempts(world) == [("held", 5 * HOUR, 0)] * 2


@pytest.mark.parametrize("seconds", BOTH_WAYS)
async def test_a_step_that_is_undone_leaves_no_trace_in_the_times(world, step, seconds):
    await world.start(rule(clock="total", limit="10m"))
    began, job = world.now, world.schedd.submit().start()
    await world.pass_time(100)
    await step(seconds)
    job.suspend()
    await world.pass_time(30)
    job.unsuspend()
    await world.pass_time(70)
    job.evict()
    await world.pass_time(10)
    await step(-seconds)
    job.start()
    await acts_after(world, 430)
    assert await attempts(world) == [("evicted", 200, 30), ("held", 430, 0)]
    assert await world.database.query("SELECT submitted_at FROM job_records") == [(began,)]


@pytest.mark.parametrize("seconds", BOTH_WAYS)
async def test_what_was_logged_around_a_step_while_the_daemon_was_down(world, seconds):
    await world.start(rule(clock="total", limit="10m"))
    job = world.schedd.submit().start()
    await world.pass_time(100)
    await world.stop()
    world.now += 50
    job.evict()
    ended_at, other = world.now + 10, world.schedd.submit().start()
    world.now += 10
    other.finish()
    world.step_host_clock(seconds)
    world.now += 40
    job.start()
    world.now += 50
    await world.start()
    await acts_after(world, 400)
    assert sorted(await attempts(world)) == [("completed", 10, 0), ("evicted", 150, 0), ("held", 450, 0)]
    assert await world.database.query("SELECT ended_at FROM job_records WHERE cluster = 2") == [(ended_at,)]


@pytest.mark.parametrize("seconds", BOTH_WAYS)
@pytest.mark.parametrize("restores", [False, True])
async def test_a_rule_does_not_fire_again_for_the_same_hold(world, step, seconds, restores):
    await world.start(rule(action="notify", clock="held", limit="1m"))
    world.schedd.submit().hold()
    await world.pass_time(30)
    backup = world.back_up()
    await world.pass_time(60)
    await step(seconds)
    if restores:
        await world.restore(backup)
        await world.start()
    await world.pass_time(2 * HOUR)
    assert await world.states() == ["done"]


@pytest.mark.parametrize("seconds", BOTH_WAYS)
async def test_a_held_job_is_released_in_time(world, step, seconds):
    await world.start(rule(action="release", clock="held", limit="5m"))
    job = world.schedd.submit().hold("Transfer input files failure", code=13)
    await world.pass_time(100)
    await step(seconds)
    await acts_after(world, 200)
    assert job.status == JobStatus.IDLE


@pytest.mark.parametrize("seconds", BOTH_WAYS)
@pytest.mark.parametrize("action", ["hold", "remove"])
@pytest.mark.parametrize(("later", "third"), [(60, "blocked"), (11 * 60, "done")])
async def test_the_breaker_keeps_its_window(world, step, seconds, action, later, third):
    await world.start('[breaker]\nper_owner = 2\nwindow = "10m"\n' + rule(action=action, limit="1m"))
    for _ in range(2):
        world.schedd.submit().start()
    await world.pass_time(61)
    await step(seconds)
    await world.pass_time(later)
    world.schedd.submit().start()
    await world.pass_time(61)
    assert await world.states() == ["done", "done", third]


@pytest.mark.parametrize("seconds", BOTH_WAYS)
async def test_an_open_breaker_stays_open_until_the_next_resume(world, step, seconds):
    await world.start("[breaker]\nper_owner = 1\n" + rule(limit="1m"))
    world.resume()
    await world.pass_time(10)
    for _ in range(2):
        world.schedd.submit().start()
    await world.pass_time(70)
    await step(seconds)
    await world.pass_time(10)
    assert await world.states() == ["done", "blocked"]
    world.resume()
    await world.pass_time(1)
    assert await world.states() == ["done", "blocked", "done"]


@pytest.mark.parametrize("seconds", BOTH_WAYS)
async def test_an_accepted_hold_has_its_time_to_wind_down(world, step, seconds):
    await world.start(rule(limit="1m"))
    world.schedd.winds_down = True
    world.schedd.submit().start()
    await world.pass_time(61)
    await step(seconds)
    await world.pass_time(800)
    assert await world.states() == ["pending"]
    await world.pass_time(200)
    assert await world.states() == ["failed"]


async def test_400_days_do_not_prune_a_job_that_has_just_ended(world, step):
    await world.start('[retention]\nkeep = "30d"\n')
    job = world.schedd.submit().start()
    await world.pass_time(10)
    job.finish()
    await world.settle()
    await step(400 * DAY)
    world.now += 29 * DAY
    assert await world.parts.maintenance.prune_expired() == 0
    world.now += 2 * DAY
    assert await world.parts.maintenance.prune_expired() == 1


async def test_a_clock_that_is_far_ahead_after_a_reboot_prunes_nothing(world):
    await world.start('[retention]\nkeep = "30d"\n')
    world.schedd.submit().start().finish()
    await world.pass_time(10)
    await world.reboot(400 * DAY)
    await world.start()
    assert await world.parts.maintenance.prune_expired() == 0


async def test_a_clock_that_is_behind_after_a_reboot_stops_no_rule(world):
    await world.start(rule(action="remove", clock="idle", limit="10m"))
    world.schedd.submit()
    await world.pass_time(100)
    await world.reboot(-DAY)
    await world.start()
    await acts_after(world, 500)


async def test_the_time_of_a_usual_reboot_counts(world, caplog):
    await world.start(rule(action="remove", clock="idle", limit="10m"))
    world.schedd.submit()
    await world.pass_time(100)
    await world.reboot(300)
    await world.start()
    await acts_after(world, 200)
    assert "clock" not in caplog.text


@pytest.mark.parametrize("seconds", BOTH_WAYS)
async def test_a_step_while_the_schedd_is_silent(world, step, seconds):
    await world.start(rule(limit="10m"))
    world.schedd.submit().start()
    await world.pass_time(48)
    world.schedd.is_down = True
    await step(seconds)
    world.schedd.submit().start()
    await world.pass_time(52)
    world.schedd.is_down = False
    await acts_after(world, 500)
    await acts_after(world, 47)


@pytest.mark.parametrize("seconds", BOTH_WAYS)
@pytest.mark.parametrize("is_down", [False, True])
async def test_a_daemon_whose_clock_was_never_right_goes_by_the_schedds(world, seconds, is_down, caplog):
    world.step_daemon_clock(seconds)
    world.schedd.submit().start()
    world.schedd.is_down = is_down
    await world.start(rule(limit="10m"))
    await world.settle()
    world.schedd.is_down = False
    await acts_after(world, 600)
    assert "the daemon's own clock stepped" in caplog.text
    assert "the host's clock" not in caplog.text


async def test_each_step_is_reported_once_as_what_it_is(world, caplog):
    await world.start("")
    world.schedd.is_down = True
    for make, seconds in ((world.step_host_clock, -HOUR), (world.step_daemon_clock, 400 * DAY)):
        make(seconds)
        await world.pass_time(60)
    world.schedd.is_down = False
    await world.start()
    await world.pass_time(60)
    told = [
        "the host's clock stepped back by 1h, which counts as no job's time",
        "the daemon's own clock stepped forward by 400d; it goes by the host's, which did not",
    ]
    assert [message for message in caplog.messages if "clock" in message] == told
    health = HealthMetrics(world.pipeline, world.reading, None, world.clock)
    samples = (sample for family in health.collect() for sample in family.samples)
    assert {(s.name, *s.labels.values()): s.value for s in samples if "clock" in s.name} == {
        ("condor_ledger_clock_steps_total", "host"): 1,
        ("condor_ledger_clock_steps_total", "daemon"): 1,
        ("condor_ledger_clock_step_age_seconds",): 120,
        ("condor_ledger_clock_skew_seconds",): 400 * DAY,
    }


@pytest.mark.parametrize("seconds", BOTH_WAYS)
async def test_later_steps_do_not_move_a_job_that_has_left(world, seconds):
    await world.start("")
    ended, through = (world.schedd.submit().start() for _ in range(2))
    await world.pass_time(50)
    ended.finish()
    await world.pass_time(10)
    world.step_host_clock(seconds)
    await world.pass_time(40)
    through.finish()
    await world.pass_time(2 * HOUR)
    world.step_host_clock(-DAY)
    await world.settle()
    await world.pipeline.refold([number_of(cluster, 0) for cluster in (1, 2)])
    rows = await world.database.query("SELECT submitted_at, ended_at FROM job_records ORDER BY cluster")
    assert rows == [(T0, T0 + 50), (T0 + seconds, T0 + seconds + 100)]


async def test_a_step_between_the_decision_and_the_call_costs_no_job_its_time(world):
    await world.start(rule(limit="10m"))
    world.schedd.submit().start()
    await world.pass_time(300)
    young = world.schedd.submit().start()

    def step_once():
        world.schedd.before_act = lambda: None
        world.step_host_clock(3 * HOUR)

    world.schedd.before_act = step_once
    world.now += 301
    await world.settle()
    assert (await world.states(), young.status) == (["done"], JobStatus.RUNNING)
    await acts_after(world, 299)


@pytest.mark.parametrize("seconds", [100, -100])
@pytest.mark.parametrize("steps_first", [False, True])
async def test_an_eviction_that_may_be_on_either_side_of_a_step_costs_no_time(world, seconds, steps_first):
    await world.start(rule(clock="total", limit="30m"))
    job = world.schedd.submit().start()
    await world.pass_time(100)
    await world.stop()
    world.now += 300
    for happen in (job.evict, lambda: world.step_host_clock(seconds))[:: -1 if steps_first else 1]:
        happen()
    world.now += 300
    await world.start()
    job.start()
    await world.pass_time(1399)
    assert job.status == JobStatus.RUNNING
    await world.pass_time(102)
    assert job.status == JobStatus.HELD


@pytest.mark.parametrize("seconds", BOTH_WAYS)
async def test_a_job_that_is_read_again_after_a_restore_keeps_its_keys_and_decisions(world, seconds):
    await world.start(rule(action="notify", limit="1m"))
    backup = world.back_up()
    world.schedd.submit().start()
    await world.pass_time(90)
    before = await keys(world)
    world.step_host_clock(seconds)
    await world.pass_time(10)
    await world.restore(backup)
    await world.start()
    await world.pass_time(100)
    assert (await keys(world), await world.states()) == (before, ["done"])


@pytest.mark.parametrize("seconds", BOTH_WAYS)
async def test_a_job_that_only_the_queue_tells_of_is_held_in_time(world, step, seconds):
    world.logs.is_on = False
    world.schedd.submit().start()
    await world.start(rule(limit="2h"))
    await world.pass_time(100)
    await step(seconds)
    await acts_after(world, 2 * HOUR - 100)
    assert [matched for *_, matched in world.schedd.calls] == [True]
