"""What the over-limit list says is what the daemon then does."""

from contextlib import closing

from condor_ledger.record.observations import JobStatus
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.over_limit import list_over_limit
from condor_ledger.store.reader import open_for_queries
from tests.support.logtext import T0
from tests.support.rules import rule


def listed(world):
    with closing(open_for_queries(world.path)) as ledger:
        return list(list_over_limit(ledger, Filters(), world.clock()))


def outlooks(world):
    return [(row.action, row.mode) for row in listed(world)]


async def test_a_reload_changes_the_limit_the_action_and_the_mode(world):
    await world.start(rule(limit="1m", enforce=False))
    job = world.schedd.submit().start()
    await world.pass_time(600)
    (row,) = listed(world)
    assert (row.limit_seconds, row.action, row.mode, row.over_since.timestamp()) == (
        60,
        "hold",
        "observes",
        T0 + 60,
    )

    await world.reload(rule(limit="5m", action="remove", enforce=False))
    await world.settle()
    (row,) = listed(world)
    assert (row.limit_seconds, row.action, row.over_since.timestamp()) == (300, "remove", T0 + 300)
    assert row.explanation == "runaway: attempt 1 has run 10m 0s on wn1; the limit is 5m"

    await world.reload(rule(limit="5m", action="vacate", enforce=False))
    await world.settle()
    assert outlooks(world) == [("vacate", "observes")]

    await world.reload(rule(limit="1h", action="remove"))
    await world.settle()
    assert (listed(world), job.status) == ([], JobStatus.RUNNING)


async def test_the_time_is_that_of_now_and_stands_still_in_a_suspension(world):
    await world.start(rule(limit="1m", enforce=False))
    job = world.schedd.submit().start()
    await world.pass_time(100)
    world.now += 20  # with no step of the daemon
    assert listed(world)[0].clock_seconds == 120

    job.suspend()
    await world.pass_time(500)
    assert listed(world)[0].clock_seconds == 120
    job.unsuspend()
    await world.pass_time(30)
    (row,) = listed(world)
    assert (row.clock, row.clock_seconds, row.over_since.timestamp()) == ("attempt", 150, T0 + 60)
    assert "has run 2m 30s" in row.explanation


async def test_a_rule_with_no_clock_has_no_time_and_keeps_its_beginning(world):
    await world.start(rule(clock=None, limit=None, where="LedgerAttemptSeconds >= 10", enforce=False))
    world.schedd.submit().start()
    await world.pass_time(60)
    (row,) = listed(world)
    assert (row.clock, row.clock_seconds, row.limit_seconds) == (None, None, None)
    assert 10 <= row.over_since.timestamp() - T0 <= 12


async def test_an_action_that_is_edited_during_a_pause_is_the_one_shown_and_taken(world):
    await world.start(rule(limit="1m"))
    world.pause()
    world.schedd.submit().start()
    await world.pass_time(70)
    assert outlooks(world) == [("hold", "blocked")]
    assert "rules are paused" in listed(world)[0].detail

    await world.reload(rule(limit="1m", action="remove"))
    await world.pass_time(1)
    assert outlooks(world) == [("remove", "blocked")]
    world.resume()
    await world.pass_time(1)
    assert (world.schedd.acted, listed(world)) == (["Remove"], [])


async def test_the_breaker_and_a_refusal_are_named(world):
    await world.start("[breaker]\nper_owner = 1\n" + rule(limit="1m"))
    world.schedd.refuses = True
    for _ in range(2):
        world.schedd.submit().start()
        await world.pass_time(5)
    await world.pass_time(60)
    refused, spared = listed(world)
    assert outlooks(world) == [("hold", "blocked")] * 2
    assert refused.detail.startswith("hold failed: ")
    assert "QUEUE_SUPER_USERS" in refused.detail
    assert spared.detail.startswith("the breaker is open for alice")


async def test_an_action_that_waits_for_the_schedd_says_so_until_a_pause_blocks_it(world):
    await world.start(rule(limit="1m"))
    world.schedd.submit().start()
    await world.pass_time(50)
    world.schedd.is_down = True
    await world.pass_time(20)
    (action,), (row,) = await world.actions(), listed(world)
    assert action.detail
    assert (row.action, row.mode, row.detail) == ("hold", "enforces", action.detail)
    world.pause()
    await world.step()
    assert outlooks(world) == [("hold", "blocked")]


async def test_a_job_that_was_released_after_its_hold_is_not_promised_another(world):
    await world.start(rule(clock=None, limit=None, where="LedgerStarts >= 1"))
    job = world.schedd.submit().start()
    await world.pass_time(5)
    job.release()
    await world.pass_time(60)
    assert outlooks(world) == [("hold", "done")]

    await world.reload(rule(clock=None, limit=None, where="LedgerStarts >= 1", action="remove"))
    await world.pass_time(60)
    assert world.schedd.acted == ["Hold"]
    assert outlooks(world) == [("remove", "done")]
    assert listed(world)[0].detail == "the rule has fired already, with the action hold"


async def test_once_the_retries_are_used_up_the_action_is_a_hold(world):
    await world.start(rule(limit="1m", action="retry_elsewhere", times=1))
    job = world.schedd.submit().start()
    await world.pass_time(70)
    world.pause()
    job.start("wn2")
    await world.pass_time(70)
    assert outlooks(world) == [("hold", "blocked")]


async def test_a_new_daemon_does_not_show_the_list_of_the_last_ones_rules(world):
    await world.start(rule(limit="1m", enforce=False))
    world.schedd.submit().start()
    await world.pass_time(70)
    await world.start(rule(limit="1m", action="remove", enforce=False))
    assert listed(world) == []
    await world.settle()
    assert outlooks(world) == [("remove", "observes")]
