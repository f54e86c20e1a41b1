"""Jobs whose shadows log nothing, as the daemon sees them in the queue and in the history."""

import asyncio

import pytest

from condor_ledger.events.model import AdKind
from condor_ledger.ingest.rebuild import rebuild
from condor_ledger.store.meta import HISTORY_SINCE, save_meta
from tests.record.feeding import keep_up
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


async def test_within_the_second_of_the_first_start_the_queue_tells_past_from_present(world):
    world.history_kinds, world.logs.is_followed = list(AdKind), False
    past, present = world.schedd.submit().start(), world.schedd.submit().start()
    world.now += 10
    past.finish()
    await world.start("")
    world.pipeline.history_since = world.now
    await world.settle()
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


SINCE_CHECKPOINT = rule(clock="since_checkpoint", limit="200s")


async def keep_looking(world, seconds):
    for _ in range(seconds // 10):
        await world.pass_time(10)


async def checkpoint_often(world, checkpoint):
    for _ in range(8):
        await world.pass_time(70)
        checkpoint()
    assert not world.schedd.acted


async def test_a_shadow_that_logs_nothing_hides_checkpoints_until_another_takes_over(world):
    world.schedd.submit()
    world.logs.is_on = False
    job = world.schedd.submit(WantFTOnCheckpoint=True)
    world.logs.is_on = True
    await world.start(SINCE_CHECKPOINT)
    await world.pass_time(100)
    job.inherit_shadow()
    await checkpoint_often(world, job.checkpoint)
    await world.start()
    await checkpoint_often(world, job.checkpoint)
    await world.pass_time(70)
    job.get_new_shadow()
    await world.pass_time(100)
    assert not world.schedd.acted
    await world.pass_time(200)
    assert world.schedd.acted == ["Hold"]


@pytest.mark.parametrize("has_event_log", [True, False])
async def test_checkpoints_after_a_reconnection_show_only_in_their_number(world, has_event_log):
    world.history_kinds, world.logs.is_followed = list(AdKind), has_event_log
    await world.start(SINCE_CHECKPOINT)
    job = world.schedd.submit(WantFTOnCheckpoint=True).start()
    await checkpoint_often(world, job.checkpoint)
    job.get_new_shadow()
    await checkpoint_often(world, job.checkpoint_unlogged)
    await keep_looking(world, 190)
    assert not world.schedd.acted
    await keep_looking(world, 90)
    assert world.schedd.acted == ["Hold"]
    await world.pass_time(100)
    assert select(world.path, "SELECT checkpoints, kept_seconds FROM attempts") == [
        {"checkpoints": 16, "kept_seconds": 16 * 70}
    ]


async def test_where_the_ad_does_not_date_a_checkpoint_the_queue_does(world):
    world.history_kinds, world.logs.is_followed = list(AdKind), False
    await world.start("")
    job = world.schedd.submit(WantFTOnCheckpoint=True).start()
    await checkpoint_often(world, job.checkpoint)
    job._saved_at = None  # as in 23.9
    await world.pass_time(100)
    job.evict()
    await world.pass_time(100)
    assert select(world.path, "SELECT checkpoints, kept_seconds, lost_seconds FROM attempts") == [
        {"checkpoints": 8, "kept_seconds": 8 * 70, "lost_seconds": 100}
    ]


async def test_a_suspension_that_the_queue_and_the_ad_both_tell_counts_once(world):
    world.history_kinds, world.logs.is_followed = list(AdKind), False
    await world.start("")
    job = world.schedd.submit().start()
    for seconds, turn in [(100, job.suspend), (200, job.unsuspend), (100, job.finish)]:
        await keep_looking(world, seconds)
        turn()
    await world.pass_time(100)
    (attempt,) = select(world.path, "SELECT suspended_seconds, inferred FROM attempts")
    assert 200 <= attempt["suspended_seconds"] <= 260  # its end shows at the next look
    assert attempt["suspended_seconds"] == 200 or "suspended_seconds" in attempt["inferred"]


@pytest.mark.parametrize("has_codes", [True, False])
async def test_a_hold_that_was_lifted_before_the_first_start_ended_its_attempt(world, has_codes):
    world.schedd.counts_vacates = has_codes
    world.history_kinds, world.logs.is_followed = list(AdKind), False
    job = world.schedd.submit().start()
    for turn in (job.hold, job.release, job.start):
        world.now += 20
        turn()
    await world.start("")
    await world.pass_time(10)
    rows = select(world.path, "SELECT outcome FROM attempts ORDER BY attempt")
    assert [row["outcome"] for row in rows] == ["held", "running"]


@pytest.mark.parametrize("universe", [7, 12])
async def test_a_job_that_runs_beside_the_schedd_starts_when_the_queue_says(world, universe):
    world.history_kinds, world.logs.is_followed = list(AdKind), False
    job = world.schedd.submit(JobUniverse=universe).start()
    for name in ("JobCurrentStartExecutingDate", "RemoteHost"):
        del job.ad[name]
    world.now += 30
    await world.start("")
    await world.settle()
    assert select(world.path, f"SELECT host, started_at - {T0} AS start FROM attempt_records") == [
        {"host": "ap.example.org", "start": 0}
    ]
    assert not select(world.path, "SELECT 1 FROM jobs WHERE missing_attempts")


async def test_an_ending_is_not_counted_while_the_history_is_far_behind(world):
    world.history_kinds, world.logs.is_followed = list(AdKind), False
    await world.start("")
    world.pipeline.history_since, world.unread_histories = world.now, [AdKind.FINAL]
    job = world.schedd.submit().start()
    await world.pass_time(10)
    job.evict()
    await keep_looking(world, 100)
    assert not counted_endings(world.path)
    world.unread_histories = ()
    await keep_looking(world, 20)
    assert counted_endings(world.path) == {("evicted", "pool"): 1}


async def lose_an_eviction(world, *, logs_next_start):
    """The daemon sees a start, and is down while the job is evicted and starts again."""
    await world.start("")
    await world.database.commit([save_meta(HISTORY_SINCE, world.now)])
    job = world.schedd.submit().start()
    await world.pass_time(10)
    await world.stop()
    for turn in (job.evict, job.start):
        world.now += 20
        if turn == job.start and logs_next_start:
            world.logs.rotate_away(world.now)
        turn()
    world.now += 20
    job.finish()
    if not logs_next_start:
        world.logs.rotate_away(world.now)
    world.now += 20
    world.schedd.submit()


@pytest.mark.parametrize("logs_next_start", [True, False])
@pytest.mark.parametrize("unread", [[], [AdKind.EPOCH], [AdKind.FINAL], list(AdKind)])
@pytest.mark.parametrize("meanwhile", ["nothing", "restart", "rebuild"])
async def test_an_ending_lost_in_a_gap_is_counted_as_the_history_tells_it(
    world, logs_next_start, unread, meanwhile
):
    world.history_kinds = list(AdKind)
    await lose_an_eviction(world, logs_next_start=logs_next_start)
    world.unread_histories = unread
    await world.start()
    await keep_looking(world, 20)
    if meanwhile != "nothing":
        await world.stop()
        if meanwhile == "rebuild":
            await asyncio.to_thread(keep_up, world.path, rebuild)
        await world.start()
    world.unread_histories = ()
    await keep_looking(world, 20)
    assert counted_endings(world.path) == {("evicted", "pool"): 1, ("completed", "job"): 1}


async def test_an_ending_that_an_import_reveals_is_left_for_the_daemon_to_count(world, tmp_path):
    world.history_kinds = world.unread_histories = [AdKind.FINAL]
    await run_from_before_the_event_log(world)
    assert (first_job(world)[0], counted_endings(world.path)) == ("gone", {})
    await world.stop()
    log = JobLog().submit().execute(5).terminated(415).write(tmp_path / "job.log")
    await asyncio.to_thread(import_into, world.path, log)
    await world.start()
    await keep_looking(world, 400)
    assert counted_endings(world.path) == {("completed", "job"): 1}


@pytest.mark.parametrize("restarts", [True, False])
async def test_an_ending_that_the_history_lacks_too_is_counted_once_as_vanished(world, restarts):
    world.history_kinds = [AdKind.FINAL]
    await lose_an_eviction(world, logs_next_start=True)
    world.unread_histories = [AdKind.FINAL]
    await world.start()
    await keep_looking(world, 20)
    assert counted_endings(world.path) == {("completed", "job"): 1}
    world.unread_histories = ()
    for _ in range(2):
        if restarts:
            await world.start()
        await keep_looking(world, 20)
        assert counted_endings(world.path) == {("vanished", "unknown"): 1, ("completed", "job"): 1}


@pytest.mark.parametrize(
    ("before", "change", "state"),
    [
        (None, "start", "running"),
        (None, "hold", "held"),
        ("hold", "release", "idle"),
        ("start", "hold", "held"),
    ],
)
async def test_a_change_within_the_second_of_the_last_look_is_taken(world, before, change, state):
    world.logs.is_followed, world.history_kinds = False, [AdKind.FINAL]
    job = world.schedd.submit()
    if before:
        getattr(job, before)()
    await world.start('[queue]\ninterval = "2s"')
    await world.settle()
    getattr(job, change)()
    world.now += 2
    await world.settle()
    assert first_job(world)[0] == state
