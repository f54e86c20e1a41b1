"""What owners can do to their own ads and logs moves no limit."""

import asyncio

import pytest

from condor_ledger.enforce.live_queue import BY_QUEUE_ALONE
from condor_ledger.record.observations import JobStatus
from tests.backtest.trying import tried
from tests.support.logtext import T0, JobLog
from tests.support.model_schedd import EVENT_LOG
from tests.support.record import select
from tests.support.rules import rule

EDITS = {
    "start date": lambda now: {"JobCurrentStartDate": now},
    "start date ahead": lambda now: {"JobCurrentStartDate": now + 86400},
    "no dates": lambda now: {"JobCurrentStartDate": None, "EnteredCurrentStatus": None},
    "all dates": lambda now: dict.fromkeys(
        (
            "QDate",
            "JobCurrentStartDate",
            "JobCurrentStartExecutingDate",
            "EnteredCurrentStatus",
            "ShadowBday",
        ),
        now,
    ),
    "identity": lambda now: {"QDate": now, "GlobalJobId": f"ap.example.org#1.0#{now}"},
    "another zone": lambda now: {
        "GlobalJobId": f"ap.example.org#1.0#{T0 - 3600}",
        "JobCurrentStartDate": now,
    },
    "counts": lambda now: {"NumJobStarts": 7, "NumShadowStarts": 7, "NumVacates": 6, "NumHolds": 3},
    "suspension": lambda now: {
        "JobStatus": 7,
        "LastSuspensionTime": T0 + 1,
        "CumulativeSuspensionTime": now - T0,
    },
    "idle": lambda now: {"JobStatus": 1, "EnteredCurrentStatus": now},
    "host": lambda now: {"RemoteHost": "slot1_1@elsewhere"},
    "universe": lambda now: {"JobUniverse": 7},
    "ledger's own": lambda now: {"LedgerAttemptSeconds": 0, "LedgerAttempts": 0, "LedgerAvoidHosts": "wn1"},
}


async def pass_time_editing(world, job, edit, seconds):
    for _ in range(seconds // 10):
        if not world.schedd.calls:
            job.ad |= edit(int(world.now))
        await world.pass_time(10)


@pytest.mark.parametrize("fetched_first", [True, False])
@pytest.mark.parametrize("edit", EDITS)
async def test_a_running_job_is_held_on_time_and_keeps_its_record(world, edit, fetched_first):
    config = '[queue]\ninterval = "10s"\n' + rule(limit="100s")
    await world.start(config)
    world.schedd.submit(Owner="bob")  # the log has begun
    job = world.schedd.submit()
    world.now += 5
    job.start()
    if fetched_first:
        await world.settle()
    world.now += 20
    await pass_time_editing(world, job, EDITS[edit], 70)
    assert not world.schedd.calls
    await pass_time_editing(world, job, EDITS[edit], 50)
    assert (job.status, await world.states()) == (JobStatus.HELD, ["done"])
    attempts = select(world.path, "SELECT started_at, host, suspended_seconds, outcome FROM attempt_rows")
    assert [tuple(row.values()) for row in attempts] == [(T0 + 5, "wn1", 0, "held")]
    assert select(world.path, "SELECT submitted_at FROM job_rows") == [{"submitted_at": T0}] * 2


@pytest.mark.parametrize("clock", ["idle", "held"])
async def test_a_waiting_job_s_clock_runs_on_whatever_its_dates_say(world, clock):
    await world.start('[queue]\ninterval = "10s"\n' + rule(action="remove", clock=clock, limit="100s"))
    job = world.schedd.submit()
    if clock == "held":
        job.hold()
    await pass_time_editing(world, job, lambda now: {"EnteredCurrentStatus": now, "QDate": now}, 90)
    assert not world.schedd.calls
    await pass_time_editing(world, job, lambda now: {"EnteredCurrentStatus": now, "QDate": now}, 50)
    assert job.status == JobStatus.REMOVED


@pytest.mark.parametrize(
    ("where", "edit"),
    [
        ("time() - QDate > 200", {"QDate": T0 + 10_000}),
        ("time() - JobStartDate > 200", {"JobStartDate": T0 + 10_000}),
        ("time() - JobCurrentStartDate > 100", {"JobCurrentStartDate": T0 + 10_000}),
        ("time() - JobCurrentStartExecutingDate > 100", {"JobCurrentStartExecutingDate": T0 + 10_000}),
        ("NumJobStarts >= 2", {"NumJobStarts": 0}),
        ("NumShadowStarts >= 2", {"NumShadowStarts": "many"}),
        ("NumHolds >= 1", {"NumHolds": 0}),
        ("RemoteWallClockTime >= 90", {"RemoteWallClockTime": 0}),
        ("CumulativeSuspensionTime < 50", {"CumulativeSuspensionTime": 10_000}),
        ("TotalSuspensions == 0", {"TotalSuspensions": 4}),
        ('RemoteHost == "slot1_1@wn2"', {"RemoteHost": "slot1_1@wn1"}),
    ],
)
async def test_an_expression_sees_what_the_log_knows(world, where, edit):
    job = world.schedd.submit().start()
    world.now += 100
    job.hold().release().start("wn2")
    job.ad |= edit
    world.now += 10
    await world.start(rule(limit="110s", where=where))
    await world.pass_time(95)
    assert not world.schedd.calls
    await world.pass_time(30)
    assert job.status == JobStatus.HELD


async def test_a_shadow_that_goes_without_an_event_is_no_edit(world):
    await world.start('[queue]\ninterval = "10s"\n' + rule(limit="100s"))
    job = world.schedd.submit().start()
    await world.pass_time(90)
    world.logs.is_on = False
    job.evict()
    world.logs.is_on = True
    await world.pass_time(120)
    assert (job.status, world.schedd.calls) == (JobStatus.IDLE, [])
    assert select(world.path, "SELECT outcome FROM attempt_rows") == [{"outcome": "vanished"}]


@pytest.mark.parametrize(
    ("action", "shown", "ends_as"),
    [
        ("hold", JobStatus.COMPLETED, JobStatus.HELD),
        ("hold", JobStatus.HELD, JobStatus.HELD),
        ("hold", JobStatus.REMOVED, JobStatus.REMOVED),
        ("remove", JobStatus.REMOVED, JobStatus.REMOVED),
        ("vacate", JobStatus.IDLE, JobStatus.IDLE),
        ("vacate", JobStatus.COMPLETED, JobStatus.IDLE),
        ("vacate", JobStatus.HELD, JobStatus.HELD),
        ("retry_elsewhere", JobStatus.SUSPENDED, JobStatus.IDLE),
    ],
)
async def test_no_edited_status_keeps_a_job_on_its_slot(world, action, shown, ends_as):
    await world.start(rule(action=action, limit="60s"))
    job = world.schedd.submit().start()
    await world.pass_time(10)
    job.ad["JobStatus"] = int(shown)
    await world.pass_time(49)
    assert (job.status, world.schedd.calls) == (shown, [])
    await world.pass_time(1000)
    assert (job.status, "ShadowBday" in job.ad, len(world.schedd.calls)) == (ends_as, False, 1)


@pytest.fixture
def users_log(world):
    """The model's one log, as if it were its owner's."""
    path = "/home/alice/job.log"
    world.logs.events[path] = world.logs.events.pop(EVENT_LOG)
    world.logs.untrusted.add(path)
    write = world.logs.write
    world.logs.write = lambda log, path=path: write(log, path)
    return path


@pytest.mark.parametrize(
    "forge",
    [
        lambda log: log.evicted(0).execute(0),
        lambda log: log.suspended(0),
        lambda log: log.terminated(0),
        lambda log: log.terminated(86400),
        lambda log: log.submit(0),
    ],
    ids=["restart", "suspension", "ending", "ending ahead", "submission"],
)
async def test_forging_a_log_every_few_seconds_gains_nothing(world, users_log, forge):
    await world.start(rule(limit="60s"))
    job = world.schedd.submit().start()
    await world.settle()
    for _ in range(13):
        assert job.status == JobStatus.RUNNING or world.now >= T0 + 60
        await world.pass_time(5)
        world.logs.write(forge(JobLog(job.job_id, world.now)))
    assert job.status == JobStatus.HELD
    await world.pass_time(30)
    (action,) = await world.actions()
    assert action.state == "done"
    assert action.detail.endswith(BY_QUEUE_ALONE)


async def test_nor_does_keeping_the_daemon_from_the_end_of_the_log(world, users_log):
    await world.start(rule(limit="60s"))
    job = world.schedd.submit().start()
    await world.settle()
    world.logs.delay(users_log)
    world.logs.write(JobLog(job.job_id, world.now).image_size(0))
    await world.pass_time(61)
    assert job.status == JobStatus.HELD


async def test_a_user_s_log_cannot_get_a_job_held_early(world, users_log):
    await world.start(rule(limit="1h") + rule("loop", clock=None, limit=None, where="LedgerStarts > 1"))
    job = world.schedd.submit().start()
    world.logs.write(JobLog(job.job_id, T0 - 7200).execute(0).evicted(7000))
    await world.pass_time(120)
    assert (job.status, await world.actions()) == (JobStatus.RUNNING, [])


async def test_a_trial_says_which_hits_rest_on_a_user_s_log(world, users_log):
    await world.start("rule = []")
    job = world.schedd.submit().start()
    await world.pass_time(100)
    job.finish()
    await world.settle()
    await world.stop()
    _, sentences = await asyncio.to_thread(tried, world.path, "hold", clock="attempt", limit=60)
    assert any(each.startswith("Replayed from the owner's log: 1 job. ") for each in sentences)


@pytest.mark.parametrize(("enforce", "warnings"), [(True, 1), (False, 0)])
async def test_the_log_says_once_that_enforcing_rules_lack_a_trusted_log(
    world, users_log, caplog, enforce, warnings
):
    await world.start(rule(limit="1h", enforce=enforce))
    world.schedd.submit().start()
    await world.pass_time(120)
    assert caplog.text.count("by the queue alone") == warnings
