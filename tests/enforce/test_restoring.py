"""No action repeats after a restore, whichever files came through it."""

import shutil

import pytest

from condor_ledger.record.observations import JobStatus
from tests.support.model_schedd import EVENT_LOG
from tests.support.rules import rule
from tests.support.waiting import wait_until

LOSSES = ["restore", "fresh disk", "copied folder", "lost database", "lost everything", "lost logs too"]
ROWS_SURVIVE = ("restore", "lost database")
RELEASE = rule("transient", "release", "held", "10s", where="HoldReasonCode == 13", times=1)


@pytest.fixture(params=LOSSES)
def loss(request):
    return request.param


def back_up(world):
    journal = world.path.with_name("db.actions")
    shutil.copy(journal, world.path.with_name("copy"))
    return world.back_up()


async def suffer(world, loss, backup):
    await world.restore(backup)
    if loss == "copied folder":
        world.path.with_name("copy").replace(world.path.with_name("db.actions"))
    elif loss == "lost database":
        world.path.unlink()
    elif loss != "restore":
        await world.lose(database=loss != "fresh disk")
    if loss == "lost logs too":
        world.logs.events[EVENT_LOG].clear()
    world.now += 5
    await world.start()
    await world.pass_time(5)


async def assert_explained(world, loss):
    last = (await world.actions())[-1]
    if loss in ROWS_SURVIVE:
        assert await world.states() == ["done"]
    else:
        assert (last.state, last.detail.partition(":")[0]) == ("blocked", "not repeated")


async def test_a_release_keeps_to_its_times(world, loss):
    await world.start(RELEASE)
    job = world.schedd.submit().hold("no input", 13)
    await world.pass_time(1)
    backup = back_up(world)
    await world.pass_time(20)
    job.hold("no input", 13)
    await world.pass_time(20)
    await suffer(world, loss, backup)
    await world.start()  # what the record knows of releases outlasts a restart
    world.resume()
    await world.pass_time(60)
    assert (world.schedd.acted, job.status) == (["Release"], JobStatus.HELD)
    await assert_explained(world, loss)


async def test_a_release_that_the_job_shows_was_not_ours_does_not_count(world):
    await world.start(RELEASE)
    backup = back_up(world)
    job = world.schedd.submit().hold("no input", 13)
    await world.pass_time(2)
    job.release()
    await world.pass_time(2)
    job.hold("no input", 13)
    await suffer(world, "fresh disk", backup)
    await world.pass_time(20)
    assert world.schedd.acted == ["Release"]


async def test_a_hold_that_the_owner_released_is_not_put_on_again(world, loss):
    await world.start(rule("low", clock=None, limit=None, where='TIER == "Low"'))
    backup = back_up(world)
    job = world.schedd.submit(TIER="Low")
    await world.pass_time(70)
    job.release()
    await world.pass_time(10)
    await suffer(world, loss, backup)
    await world.pass_time(120)
    assert (world.schedd.acted, job.status) == (["Hold"], JobStatus.IDLE)
    await assert_explained(world, loss)


async def test_an_owner_cannot_pass_their_own_hold_off_as_the_rules(world):
    job = world.schedd.submit(TIER="Low").hold("low: x (by user condor) (by user alice)", subcode=19618)
    world.now += 5
    job.release()
    await world.start(rule("low", clock=None, limit=None, where='TIER == "Low"'))
    await world.pass_time(70)
    assert job.status == JobStatus.HELD


async def run_commands(world):
    for _ in range(200):
        await world.pass_time(1)
        if "pending" not in await world.states():
            return
        wait_until(lambda: not world.enforcer.executor.pending or _has_receipt(world), "the command to end")


def _has_receipt(world):
    return any(len(each.read_text().splitlines()) > 1 for each in world.path.parent.glob("db.commands/*"))


async def test_a_command_runs_once_and_later_ones_still_run(world, loss, tmp_path):
    ran = tmp_path / "ran"
    await world.start(rule("page", "command", limit="60s", command=["sh", "-c", f"echo >> {ran}"]))
    world.schedd.submit().start()
    await world.pass_time(1)
    backup = back_up(world)
    await world.pass_time(59)
    await run_commands(world)
    assert ran.read_text() == "\n"
    await suffer(world, loss, backup)
    await world.pass_time(70)
    await run_commands(world)
    assert ran.read_text() == "\n"
    await assert_explained(world, loss)
    world.schedd.submit().start()
    await world.pass_time(60)
    await run_commands(world)
    assert ran.read_text() == "\n\n"


@pytest.mark.parametrize("loss", ["restore", "fresh disk"])
async def test_a_command_that_the_backup_has_as_pending_is_not_run_again(world, loss, tmp_path):
    ran = tmp_path / "ran"
    await world.start(rule("page", "command", limit="60s", command=["sh", "-c", f"echo >> {ran}"]))
    world.schedd.submit().start()
    await world.pass_time(59)
    world.schedd.is_down = True
    await world.pass_time(2)
    assert await world.states() == ["pending"]
    backup, world.schedd.is_down = back_up(world), False
    await world.pass_time(3)
    await run_commands(world)
    await suffer(world, loss, backup)
    await run_commands(world)
    assert ran.read_text() == "\n"
    await assert_explained(world, loss)


async def test_retries_keep_their_count_and_their_hosts(world, loss):
    await world.start(rule(action="retry_elsewhere", limit="60s", times=2))
    backup = back_up(world)
    job = world.schedd.submit().start("wn1")
    await world.pass_time(70)
    await suffer(world, loss, backup)
    for host in ("wn2", "wn3"):
        job.start(host)
        await world.pass_time(70)
    assert world.schedd.acted == ["Vacate", "Vacate", "Hold"]
    assert job.avoided_hosts == ["wn1", "wn2"]


@pytest.mark.parametrize("loss", ["restore", "fresh disk", "lost database"])
async def test_nobody_is_told_twice(world, loss):
    async def announced():
        return len(await world.database.query("SELECT 1 FROM outbox_news"))

    target = '[notify.ops]\nwebhook = "http://127.0.0.1:9/"\n'  # nothing is sent in this world
    await world.start(rule(action="notify", limit="60s", warn_at=0.5, notify=["ops"]) + target)
    world.schedd.submit().start()
    await world.pass_time(1)
    backup = back_up(world)
    await world.pass_time(70)
    assert await announced() == 2
    await suffer(world, loss, backup)
    assert await announced() == 0


@pytest.mark.parametrize(
    ("where", "code", "is_released"),
    [
        (None, 13, True),
        (None, 1, False),
        (None, 3, False),
        (None, 15, False),
        ('Owner == "alice"', 1, False),
        ("HoldReasonCode != 12", 1, False),
        ("HoldReasonCode < 20", 1, False),
        ("HoldReasonSubCode == 0", 1, False),
        ("HoldReasonCode == 1", 1, True),
        ("member(HoldReasonCode, {3, 13})", 3, True),
        ('regexp("maintenance", HoldReason)', 1, True),
    ],
)
async def test_an_owners_hold_is_released_only_by_a_rule_that_asks_for_it(world, where, code, is_released):
    await world.start(rule("free", "release", "held", "10s", where=where))
    job = world.schedd.submit().hold("for maintenance (by user alice)", code)
    await world.pass_time(70)
    assert (job.status == JobStatus.IDLE) == is_released


async def test_holds_from_before_and_after_the_loss_add_up(world):
    await world.start(rule(limit="10s", times=2))
    backup, job = back_up(world), world.schedd.submit().start()
    await world.pass_time(20)
    await suffer(world, "fresh disk", backup)
    for status in (JobStatus.HELD, JobStatus.RUNNING):
        job.release().start()
        await world.pass_time(20)
        assert job.status == status


async def test_an_attempt_that_was_under_its_limit_at_the_first_start_was_not_vacated_by_the_rule(world):
    job = world.schedd.submit().start()
    await world.start(rule(action="vacate", limit="100s", times=1))
    await world.pass_time(50)
    job.suspend()
    await world.pass_time(200)
    job.evict().start()
    await world.pass_time(110)
    assert await world.states() == ["done"]


async def test_a_job_that_gets_another_key_after_a_restore_keeps_its_actions(world):
    await world.start(rule(action="vacate", limit="100s", times=1))
    backup = back_up(world)
    job = world.schedd.submit().start()
    await world.pass_time(110)
    (first_key,) = world.jobs
    world.logs.rotate_away(world.now)  # so that the job is next seen first at its second start
    job.start()
    await suffer(world, "restore", backup)
    await world.pass_time(200)
    [(key,)] = await world.database.query("SELECT job_key FROM jobs")
    assert key != first_key
    assert world.schedd.acted == ["Vacate"]
    assert [(action.job_key, action.state) for action in await world.actions()] == [(key, "done")]


async def test_starts_that_no_log_shows_are_not_the_rules_if_the_job_was_too_young_at_the_first_start(world):
    job = world.schedd.submit().start()
    world.now += 10
    job.evict().start()
    world.now += 10
    world.logs.events[EVENT_LOG].clear()
    await world.start(rule(action="vacate", limit="100s", times=1))
    await world.pass_time(200)
    assert await world.states() == ["done"]
