"""A rule acts only on time that it can prove, and on all of that, whatever the logs have lost."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from condor_ledger.record.observations import JobStatus
from condor_ledger.schedd.client import ScheddUnavailable
from tests.backtest.trying import tried
from tests.support.logtext import T0
from tests.support.rules import rule

KINDS = ["first start", "gap", "restore", "silent shadow"]


@asynccontextmanager
async def unread(world, kind, config):
    """Nothing that happens in the block is read. Before it, the daemon has seen what it could."""
    if kind in ("gap", "restore"):
        await world.start(config)
        await world.settle()
        backup = world.back_up()
        await world.stop()
    yield
    world.logs.is_on = True
    world.logs.rotate_away(world.now)
    if kind == "restore":
        await world.restore(backup)
    await world.start(config)


@pytest.fixture(params=KINDS)
def kind(request, world):
    world.logs.is_on = request.param != "silent shadow"
    return request.param


def submit(world, **attributes):
    return world.schedd.submit(WantFTOnCheckpoint=True, **attributes)


def play(world, job, script):
    """Numbers are seconds that pass, and words are what happens to the job."""
    for word in script.split():
        if word.isdigit():
            world.now += int(word)
        else:
            getattr(job, word)()


async def pass_in_steps(world, seconds):
    """The queue is compared only when the world wakes."""
    for _ in range(seconds // 20):
        await world.pass_time(20)


async def decisions(world):
    return [(round(action.decided_at - T0), action.explanation) for action in await world.actions()]


# The clock, what the logs tell, what they lose, and when a limit of 1000 s is reached.
CASES = [
    ("attempt", "start", "400", 1000),
    ("attempt", "start", "100 suspend 700 unsuspend 400", 1700),
    ("attempt", "start 100 suspend", "700 unsuspend 400", 1700),
    ("attempt", "start 100 suspend", "50 unsuspend 50 suspend 900 unsuspend 100", 1950),
    ("attempt", "start", "900 evict 50 start 300", 1950),
    ("attempt", "start", "900 hold 50 release 50 start 300", 2000),
    ("attempt", "start_input", "900 start 300", 1900),
    ("attempt", "", "900 start 300", 1900),
    ("total", "start", "100 suspend 700 unsuspend 400", 1700),
    ("work", "start", "100 suspend 700 unsuspend 400", 1700),
    ("since_checkpoint", "start", "600 checkpoint 600 checkpoint 100", 2200),
    ("since_checkpoint", "start 100 checkpoint", "100 suspend 900 unsuspend 100", 2000),
    ("since_checkpoint", "start 100 checkpoint", "500 evict 100 start 600", 1700),
    ("idle", "", "400", 1000),
    ("idle", "", "500 start 100 evict 600", 1600),
    ("idle", "", "500 hold 100 release 600", 1600),
    ("held", "hold", "500 release 100 hold 600", 1600),
    ("held", "", "500 hold 700", 1500),
    ("suspended", "start suspend", "400", 1000),
    ("suspended", "start suspend", "500 unsuspend 100 suspend 600", 1600),
    ("suspended", "start", "500 suspend 700", 1500),
    ("disconnected", "start disconnect", "400", 1000),
    ("disconnected", "start disconnect", "500 reconnect 100 disconnect 600", 1600),
    ("disconnected", "start", "500 disconnect 700", 1500),
    ("transfer", "start_input", "400", 1000),
    ("transfer", "start start_output", "500 checkpoint 100 start_output 600", 1600),
    ("transfer", "start_input", "500 start 100 start_output 600", 1600),
    ("transfer", "", "500 start_input 700", 1500),
]
WORK = "[work]\nreference = 1\n"


@pytest.mark.parametrize(("clock", "told", "lost", "due"), CASES)
async def test_a_job_is_dealt_with_when_it_truly_reaches_its_limit(world, kind, clock, told, lost, due):
    job = submit(world)
    play(world, job, told)
    async with unread(world, kind, rule("r", "remove", clock, 1000) + WORK):
        play(world, job, lost)
    await world.pass_time(T0 + due + 100 - world.now)
    assert [time for time, _ in await decisions(world)] == [due]
    assert job.status == JobStatus.REMOVED


@pytest.mark.parametrize(
    ("clock", "told", "lost"),
    [
        ("attempt", "start", "100 suspend 1100"),
        ("since_checkpoint", "start", "100 suspend 1100"),
        ("attempt", "start", "100 evict 50 start 100 suspend 1100"),
        ("total", "", "100 start 100 suspend 1100"),
        ("attempt", "start", "100 evict 1100 start_input"),
        ("suspended", "start suspend", "100 unsuspend 1100"),
        ("disconnected", "start disconnect", "100 reconnect 1100"),
        ("transfer", "start_input", "100 start 1100"),
        ("transfer", "start start_output", "100 checkpoint 1100"),
        ("held", "hold", "100 release 1100"),
        ("idle", "", "100 start 1100"),
    ],
)
async def test_a_clock_that_stopped_unread_never_fires(world, kind, clock, told, lost):
    job = submit(world)
    play(world, job, told)
    async with unread(world, kind, rule("r", "remove", clock, 1000)):
        play(world, job, lost)
    await world.pass_time(3000)
    assert await decisions(world) == []


@pytest.mark.parametrize(
    ("clock", "told", "lost", "after", "due"),
    [
        ("attempt", "start", "100 suspend 300", "900 unsuspend", 2200),
        ("attempt", "start 100 suspend", "100 unsuspend 100", "200 suspend 500 unsuspend", 1600),
        ("suspended", "start suspend", "100 unsuspend 100", "500 suspend", 1700),
        ("disconnected", "start disconnect", "100 reconnect 100", "500 disconnect", 1700),
        ("transfer", "start start_output", "100 checkpoint 100", "500 start_output", 1700),
        ("held", "hold", "100 release 100", "500 hold", 1700),
        ("since_checkpoint", "start", "100 evict start 100", "500 checkpoint 100", 1700),
        ("attempt", "start", "100 evict start 100", "100 suspend 500 unsuspend 100", 1600),
        # Nothing proves the time before the checkpoint at 1050, as the ad tells only of the third attempt.
        ("total", "start", "100 evict 800 start 100", "50 checkpoint 200 evict start", 2050),
        ("total", "start", "100 suspend 100", "900 evict start", 2100),
    ],
)
async def test_events_between_the_gap_and_the_daemon_s_return(world, clock, told, lost, after, due):
    job = submit(world)
    play(world, job, told)
    async with unread(world, "gap", rule("r", "remove", clock, 1000)):
        play(world, job, lost)
    await world.stop()
    play(world, job, after)
    await world.start()
    await world.pass_time(T0 + due + 100 - world.now)
    assert [time for time, _ in await decisions(world)] == [due]


@pytest.mark.parametrize(
    ("clock", "lost", "end"),
    [
        ("disconnected", "start 10 disconnect 300", "reconnect"),
        ("transfer", "start_input 300", "start"),
        ("suspended", "start 10 suspend 300", "unsuspend"),
    ],
)
async def test_a_spell_that_ends_in_the_second_of_a_look_is_over(world, clock, lost, end):
    job = submit(world)
    async with unread(world, "gap", rule("r", "remove", clock, 1000)):
        play(world, job, f"10 {lost}")
    await world.pass_time(200)
    play(world, job, end)
    await world.pass_time(2000)
    assert await decisions(world) == []


async def test_a_suspension_in_the_last_second_of_a_gap(world):
    job = submit(world).start()
    async with unread(world, "gap", rule("r", "remove", "attempt", 1000)):
        world.now += 200
    job.suspend()
    await world.pass_time(300)
    job.unsuspend()
    await world.pass_time(1000)
    assert [time for time, _ in await decisions(world)] == [1300]


async def test_a_job_that_goes_on_checkpointing_is_left_alone_until_it_stops(world, kind):
    job = submit(world).start()
    async with unread(world, kind, rule("r", "hold", "since_checkpoint", "70s")):
        play(world, job, "40 checkpoint " * 5)
    for _ in range(10):
        await world.pass_time(40)
        job.checkpoint()
    await world.pass_time(200)
    assert [time for time, _ in await decisions(world)] == [670]


async def test_what_the_ad_proves_to_be_over_is_held_at_once_and_told_as_a_bound(world, kind):
    job = submit(world).start()
    async with unread(world, kind, rule("r", "hold", "attempt", "10m")):
        play(world, job, "100 suspend 300 unsuspend 800")
    await world.settle()
    sentence = "r: attempt 1 has run at least 15m 0s on wn1; the limit is 10m"
    assert await decisions(world) == [(1200, sentence)]
    assert job.status == JobStatus.HELD


@pytest.mark.parametrize(
    ("clock", "told", "edits"),
    [
        ("attempt", "start", lambda now: {"CumulativeSuspensionTime": now - T0}),
        ("attempt", "start", lambda now: {"JobCurrentStartDate": now, "JobCurrentStartExecutingDate": now}),
        ("attempt", "start", lambda now: {"JobCurrentStartDate": now + 10**6}),
        ("since_checkpoint", "start", lambda now: {"TransferOutFinished": now}),
        ("since_checkpoint", "start", lambda now: {"TransferOutFinished": now + 10**6}),
        ("held", "hold", lambda now: {"EnteredCurrentStatus": now - 20}),
        ("suspended", "start suspend", lambda now: {"LastSuspensionTime": now}),
        ("disconnected", "start disconnect", lambda now: {"JobDisconnectedDate": now}),
        ("transfer", "start_input", lambda now: {"TransferInStarted": now}),
    ],
)
async def test_repeated_edits_take_no_more_than_the_gap_off_a_clock(world, clock, told, edits):
    job = submit(world)
    play(world, job, told)
    async with unread(world, "gap", rule("r", "remove", clock, 1000)):
        world.now += 200
    while job.status != JobStatus.REMOVED and world.now < T0 + 2000:
        job.ad |= edits(int(world.now))
        await world.pass_time(50)
    ((time, _),) = await decisions(world)
    assert 1000 <= time <= 1200


async def test_a_suspension_that_ends_in_the_second_of_a_look_counts_once(world):
    job = submit(world).start()
    async with unread(world, "gap", rule("r", "remove", "attempt", 1000)):
        play(world, job, "100 suspend 300")
    await world.pass_time(60)  # the queue's interval
    job.unsuspend()

    for _ in range(25):
        await world.pass_time(50)

    assert [time for time, _ in await decisions(world)] == [1360]


async def test_a_hold_whose_ending_was_lost_is_not_waited_for(world, kind):
    job = submit(world).start()
    async with unread(world, kind, rule("forgotten", "remove", "held", "100s")):
        play(world, job, "50 hold 20")

    await world.pass_time(200)

    assert job.status == JobStatus.REMOVED


@pytest.mark.parametrize("is_answered", [True, False])
async def test_a_vacate_whose_ending_was_lost_counts_towards_times(world, is_answered):
    def lose_what_follows():
        world.logs.rotate_away(world.now + 1)
        if not is_answered:
            raise ScheddUnavailable("no answer")

    await world.start(rule(action="vacate", limit="100s", times=1))
    job, world.schedd.after_act = submit(world).start(), lose_what_follows
    await world.pass_time(200)
    job.start()
    await world.pass_time(400)

    assert (world.schedd.acted, await world.states()) == (["Vacate"], ["done"])


async def test_with_no_unread_stretch_the_ad_has_no_say(world):
    await world.start(rule("r", "hold", "since_checkpoint", 1000))
    job = submit(world).start()
    await world.pass_time(900)
    job.ad |= {"TransferOutFinished": int(world.now), "CumulativeSuspensionTime": 800}
    await world.pass_time(200)
    sentence = "r: attempt 1 has run 16m 40s on wn1 with no checkpoint; the limit is 1000s"
    assert [(time, text[:55]) for time, text in await decisions(world)] == [(1000, sentence[:55])]


RESTARTS = "start 10 evict 10 " * 6
FAILURES = "fail_to_start 10 " * 3


@pytest.mark.parametrize(
    ("where", "told", "lost", "fires"),
    [
        ("LedgerStarts > 5 && LedgerCheckpoints == 0", "", RESTARTS, True),
        (
            "LedgerStarts > 5 && LedgerCheckpoints == 0",
            RESTARTS[:15],
            "start 9 checkpoint evict " + RESTARTS,
            False,
        ),
        ("LedgerStarts > 5", "start", "10 reschedule 10 start " * 6, False),
        ("LedgerStarts > 6", "", RESTARTS, False),
        ("LedgerStarts < 3", "", RESTARTS, False),
        ("LedgerStarts < 3", "", "start 10 evict 10", True),
        ("LedgerAttempts - LedgerStarts >= 1", "start_input", "10 start 10 evict 10 start", False),
        ("LedgerAttempts < 3", "", FAILURES, False),
        ("LedgerEvictions == 0", "", RESTARTS, False),
        ("LedgerEvictions == 0", "", "start 10", True),
        ("LedgerHolds == 0", "", "hold 10 release 10", False),
        ("LedgerHolds > 2", "", "hold 10 release 10 " * 3, True),
        ("LedgerLostSeconds == 0", "", RESTARTS, False),
        ("LedgerLostSeconds > 20", "start", "50 checkpoint evict 10 start", False),
        ('LedgerLastOutcome =!= "evicted"', "", RESTARTS, False),
        ('!stringListMember("wn1", ExecutionHostHistory)', "", RESTARTS, False),
        ("LedgerAttemptSeconds > 500", "start", "100 suspend 900 unsuspend", False),
        ("LedgerAttemptSeconds > 500", "start", "900 suspend 100 unsuspend", True),
    ],
)
async def test_a_fact_that_is_a_bound_fires_only_what_must_be_true(world, kind, where, told, lost, fires):
    job = submit(world, Judged=False)
    play(world, job, told)
    async with unread(world, kind, rule("r", "hold", None, None, where=f"Judged && {where}")):
        play(world, job, lost + " 30")
        job.ad["Judged"] = True
    await world.pass_time(100)
    assert bool(await decisions(world)) is fires


async def test_failed_starts_that_the_log_told_count_beside_those_that_it_lost(world, kind):
    job = submit(world)
    async with unread(world, kind, rule("r", "hold", None, None, where="LedgerAttempts - LedgerStarts >= 3")):
        play(world, job, RESTARTS)
    await pass_in_steps(world, 80)  # a look in the gap's last second does not show that it hid no start
    for _ in range(3):
        await world.pass_time(60)
        assert job.status == JobStatus.IDLE
        job.fail_to_start()
    await world.pass_time(60)
    assert job.status == JobStatus.HELD


@pytest.mark.parametrize(
    ("keys", "lost", "hits"),
    [
        ({"clock": "since_checkpoint", "limit": 1000}, "600 checkpoint 600", [1600]),
        ({"clock": "attempt", "limit": 1000}, "100 suspend 700 unsuspend 400", [1700]),
        ({"clock": "attempt", "limit": 1000}, "400", [1000]),
        ({"where": "LedgerAttemptSeconds > 1000 && LedgerCheckpoints == 0"}, "600 checkpoint 600", []),
    ],
)
async def test_a_trial_proves_what_the_daemon_does(world, keys, lost, hits):
    job = submit(world).start()
    async with unread(world, "gap", "rule = []"):
        play(world, job, lost)
    await world.pass_time(T0 + 3000 - world.now)
    job.finish()
    await world.settle()
    await world.stop()
    found, _ = await asyncio.to_thread(tried, world.path, "hold", **keys)
    assert [hit.decided_at.timestamp() - T0 for hit in found] == hits


async def test_a_suspension_that_lasts_from_one_gap_into_the_next(world):
    job = submit(world).start()
    async with unread(world, "gap", rule("r", "remove", "total", 1000)):
        world.now += 100
        job.suspend()
        world.now += 100
    await world.pass_time(100)
    world.schedd.is_down = True
    await world.pass_time(600)
    world.schedd.submit()
    await world.pass_time(1)
    async with unread(world, "gap", rule("r", "remove", "total", 1000)):
        world.now += 99
        job.unsuspend()
        world.now += 100
        world.schedd.is_down = False
    await world.pass_time(2000)
    assert [time for time, _ in await decisions(world)] == [1900]


async def test_a_job_whose_hold_was_lost_is_idle_from_its_release(world):
    job = submit(world).start()
    async with unread(world, "gap", rule("r", "remove", "idle", 100)):
        world.now += 100
        job.hold()
        world.now += 100
    await world.stop()
    world.now += 5
    job.release()
    await world.start()
    await pass_in_steps(world, 200)
    assert [time for time, _ in await decisions(world)] == [305]


async def test_a_suspension_that_began_in_a_gap_goes_on_when_the_daemon_returns_later(world):
    job = submit(world).start()
    async with unread(world, "first start", rule("r", "remove", "attempt", 1000)):
        world.now += 100
    await world.settle()
    await world.stop()
    play(world, job, "100 suspend 2000")
    world.logs.rotate_away(world.now)
    world.now += 30
    await world.start()
    await pass_in_steps(world, 200)
    assert await decisions(world) == []


async def test_a_suspension_that_began_with_a_lost_start_outlasts_the_gap(world):
    job = submit(world)
    async with unread(world, "gap", rule("r", "remove", "total", 1000)):
        play(world, job, "100 start 50 suspend 50")
    await world.stop()
    play(world, job, "2000 unsuspend")
    await world.start()
    await pass_in_steps(world, 1000)
    assert [time for time, _ in await decisions(world)] == [3150]


@pytest.mark.parametrize(("told", "lost", "latest"), [(True, False, 1200), (False, True, 1300)])
async def test_an_edited_start_date_does_not_stop_the_clock_across_a_gap(world, told, lost, latest):
    job = submit(world).start()
    world.now += 50
    job.ad |= {"JobCurrentStartDate": world.now} if told else {}
    world.now += 50
    submit(world).remove()
    async with unread(world, "gap", rule("r", "remove", "attempt", 1000)):
        world.now += 50
        job.ad |= {"JobCurrentStartDate": world.now} if lost else {}
        world.now += 50
    await pass_in_steps(world, 1200)
    ((time, _),) = await decisions(world)
    assert 1000 <= time <= latest


@pytest.mark.parametrize(("clock", "lost"), [("attempt", ""), ("suspended", "suspend")])
@pytest.mark.parametrize("date", [T0 + 86400, None], ids=["future", "undefined"])
@pytest.mark.parametrize(
    "names", ["JobCurrentStartDate", "JobCurrentStartDate JobCurrentStartExecutingDate EnteredCurrentStatus"]
)
async def test_spoilt_dates_do_not_hide_a_lost_start(world, clock, lost, date, names):
    job = submit(world)
    async with unread(world, "gap", rule("r", "remove", clock, 1000)):
        play(world, job, f"100 start {lost} 100")
        job.ad |= dict.fromkeys(names.split(), date)
    await pass_in_steps(world, 1400)
    ((time, _),) = await decisions(world)
    assert 1100 <= time <= 1260  # from the true start, or from the first looks after the gap


async def test_a_spoilt_start_date_and_a_count_of_starts_that_lags(world):
    job = submit(world)
    async with unread(world, "gap", rule("r", "remove", "attempt", 1000)):
        play(world, job, "100 start 100")
        job.ad |= {"JobCurrentStartDate": T0 + 86400, "NumJobStarts": 0}
    await pass_in_steps(world, 600)
    job.ad["NumJobStarts"] = 1
    await pass_in_steps(world, 800)
    ((time, _),) = await decisions(world)
    assert 1100 <= time <= 1260


async def test_a_spoilt_start_date_does_not_make_run_time_of_fetching_input(world):
    job = submit(world)
    async with unread(world, "gap", rule("r", "remove", "attempt", 1000)):
        play(world, job, "100 fetch_input 100")
        job.ad |= {"JobCurrentStartDate": T0 + 86400}
    await pass_in_steps(world, 1400)
    assert await decisions(world) == []


DENIALS = {
    "nothing more": {},
    "input": {"TransferringInput": True},
    "future": {"JobCurrentStartDate": T0 + 86400},
    "end of the gap": {"JobCurrentStartDate": T0 + 200},
    "after the gap": {"JobCurrentStartDate": T0 + 240},
    "undefined": {"JobCurrentStartDate": None, "EnteredCurrentStatus": None},
}


@pytest.mark.parametrize("before", ["10", "fail_to_start 10", "start_input 10"])
@pytest.mark.parametrize("sign", ["grow", "checkpoint", "suspend unsuspend"])
@pytest.mark.parametrize("edit", DENIALS)
async def test_a_logged_sign_of_running_outranks_an_ad_that_denies_a_lost_start(world, before, sign, edit):
    job = submit(world)
    play(world, job, before)
    async with unread(world, "gap", rule("r", "remove", "attempt", 1000)):
        play(world, job, "90 start 100")
        job.ad |= {"JobCurrentStartExecutingDate": None, "NumJobStarts": 0, **DENIALS[edit]}
    await pass_in_steps(world, 300)
    play(world, job, sign)
    await pass_in_steps(world, 1100)
    ((time, _),) = await decisions(world)
    assert 1200 <= time <= 1560  # from the end of the gap, or from the sign


async def test_a_size_that_is_logged_just_before_the_start_makes_no_run_time_of_fetching_input(world):
    job = submit(world)
    play(world, job, "start_input")
    async with unread(world, "gap", rule("r", "remove", "attempt", 1000)):
        play(world, job, "200")
    await pass_in_steps(world, 1200)
    play(world, job, "grow")
    await world.pass_time(5)
    play(world, job, "start")
    await pass_in_steps(world, 1100)
    ((time, _),) = await decisions(world)
    assert 2405 <= time <= 2425


async def test_a_checkpoint_shows_that_a_suspension_ended_in_the_gap(world):
    job = submit(world)
    play(world, job, "start 100 suspend")
    async with unread(world, "gap", rule("r", "remove", "attempt", 1000)):
        play(world, job, "100 unsuspend 100")
        world.schedd.is_down = True
    play(world, job, "100 checkpoint 500 reschedule 10 start")
    world.schedd.is_down = False
    await pass_in_steps(world, 1200)
    ((time, _),) = await decisions(world)
    assert 1110 <= time <= 1410  # all of its run time, or that since the checkpoint


async def test_a_logged_rescheduling_is_no_start_where_the_schedd_does_not_count_them(world):
    world.schedd.counts_vacates = False
    job = submit(world)
    play(world, job, "start 10 reschedule 10 start 10")
    submit(world).remove()
    async with unread(world, "gap", rule("r", "remove", None, None, where="LedgerStarts >= 2")):
        world.now += 100
    await pass_in_steps(world, 100)
    assert await decisions(world) == []
