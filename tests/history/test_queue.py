"""Jobs whose shadows log nothing, as the daemon sees them in the queue and in the history."""

import asyncio

import pytest

from condor_ledger.events.model import AdKind
from tests.support.logtext import T0, JobLog
from tests.support.record import counted_endings, import_into, select
from tests.support.rules import rule
from tests.support.world import World


@pytest.fixture
async def world(tmp_path):
    async with World(tmp_path) as world:
        yield world


async def run_from_before_the_event_log(world):
    """It starts at 5 s, is seen in the queue from 105 s to 405 s, ends at 415 s, and is missed at 465 s."""
    world.logs.is_on = False
    job = world.schedd.submit()
    world.now += 5
    job.start()
    world.now += 100
    world.logs.is_on = True
    world.schedd.submit()
    await world.start("")
    for _ in range(5):
        await world.settle()
        world.now += 60
    await world.settle()
    assert first_job(world) == ("running", None, 400, 0)
    world.now += 10
    job.finish()
    world.now += 50
    await world.settle()


def first_job(world):
    columns = f"state, ended_at - {T0}, wall_seconds, lost_seconds"
    (job,) = select(world.path, f"SELECT {columns} FROM job_records WHERE cluster = 1")
    return tuple(job.values())


@pytest.mark.parametrize("kinds", [list(AdKind), [AdKind.FINAL]])
async def test_the_history_gives_it_its_true_ending(world, kinds):
    world.history_kinds = kinds
    await run_from_before_the_event_log(world)
    assert first_job(world) == ("completed", 415, 410, 0)
    assert select(world.path, "SELECT inferred FROM attempts") == [{"inferred": "[]"}]


async def test_with_no_history_it_is_gone_after_its_last_sign_of_life(world):
    await run_from_before_the_event_log(world)
    assert first_job(world) == ("gone", 465, 400, 400)


@pytest.mark.parametrize(("has_ending", "expected"), [(True, "completed"), (False, "gone")])
async def test_its_owner_s_log_does_not_bring_it_back(world, tmp_path, monkeypatch, has_ending, expected):
    await run_from_before_the_event_log(world)
    await world.stop()
    log = JobLog().submit().execute(5).image_size(300)
    (log.terminated(415) if has_ending else log).write(tmp_path / "job.log")
    monkeypatch.setattr("condor_ledger.tail.match_files.account_name", lambda uid: "alice")
    await asyncio.to_thread(import_into, world.path, tmp_path / "job.log", trusted=False)
    assert first_job(world)[0] == expected


async def test_with_no_event_log_a_limit_on_the_total_counts_the_attempts_in_the_history(world):
    world.history_kinds, world.logs.is_followed = list(AdKind), False
    job = world.schedd.submit().start()
    for seconds, turn in [(30, job.suspend), (50, job.unsuspend), (30, job.evict), (10, job.start)]:
        world.now += seconds
        turn()
    await world.start(rule(clock="total", limit="100s"))
    await world.pass_time(39)
    assert not world.schedd.acted
    await world.pass_time(62)
    assert world.schedd.acted == ["Hold"]
    await world.pass_time(100)
    rows = select(world.path, "SELECT outcome, cause, suspended_seconds FROM attempts")
    assert [tuple(row.values()) for row in rows] == [("evicted", "pool", 50), ("held", "ledger", 0)]


async def test_only_endings_since_the_history_was_first_followed_are_counted(world):
    world.history_kinds, world.logs.is_followed = list(AdKind), False
    past, present = world.schedd.submit().start(), world.schedd.submit().start()
    world.now += 10
    past.finish()
    world.now += 10
    await world.start("")
    world.pipeline.history_since = world.now
    await world.pass_time(10)
    present.finish(1)
    await world.pass_time(100)
    assert len(select(world.path, "SELECT 1 FROM attempts WHERE outcome = 'completed'")) == 2
    assert counted_endings(world.path) == {("completed", "job"): 1}


async def test_a_job_that_was_started_before_anything_was_watching_says_how_often(world):
    world.history_kinds, world.logs.is_followed = [AdKind.FINAL], False
    job = world.schedd.submit().start()
    world.now += 10
    job.hold()
    await world.start("")
    await world.settle()
    assert select(world.path, "SELECT state, attempts, missing_attempts, wall_seconds FROM jobs") == [
        {"state": "held", "attempts": 0, "missing_attempts": 1, "wall_seconds": None}
    ]
