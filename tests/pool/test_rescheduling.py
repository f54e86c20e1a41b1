"""A job that checkpoints for ever. HTCondor 25 reschedules it when its claim is too old; 23.9 does not."""

import time

import pytest

from condor_ledger.schedd.guard import INTERRUPTIONS, Guard
from tests.support.pool import Pool
from tests.support.recipes import POLL_SECONDS, seconds_between, wait_for_actions
from tests.support.rules import STARTED, rule
from tests.support.waiting import wait_until

LIMIT_SECONDS = 10
# Whole seconds in the log, and the time to ask the schedd on a busy machine.
SLACK_SECONDS = 5


@pytest.fixture(scope="module")
def shared_pool(condor_installation):
    pool = Pool(condor_installation, "CLAIM_WORKLIFE = 1")
    yield pool
    pool.stop()


@pytest.fixture
def rescheduling_pool(pool):
    if not reschedules(pool):
        pytest.skip("this HTCondor never reschedules a job after a checkpoint")
    return pool


def reschedules(pool):
    return pool.version >= (25,)


def submit(pool, **commands):
    step = pool.script("step", "sleep 2; date > state; exit 85")
    return pool.submit(executable=step, checkpoint_exit_code=85, should_transfer_files="yes", **commands)


def actions_about(daemon, job, count):
    return wait_for_actions(daemon, count, job, "--state", "done")


def run_seconds(attempts, until):
    """From the times alone, without the waits between the attempts."""
    started = [each for each in attempts if each["started_at"] and each["started_at"] <= until]
    return sum(seconds_between(each["started_at"], min(each["ended_at"] or until, until)) for each in started)


def test_a_healthy_job_loses_nothing_and_an_attempt_limit_holds_it_on_time(pool, start_daemon):
    config = rule(limit=f"{LIMIT_SECONDS}s", warn_at=0.3) + rule("watch", limit="3s", enforce=False)
    daemon = start_daemon(config=config, env=pool.environment)
    job = submit(pool)
    held = pool.wait_for_job(job, "JobStatus == 5", timeout=180)
    actions_about(daemon, job, 2)
    wait_until(lambda: daemon.rows("jobs", job)[0]["state"] == "held", "the hold event", 60, POLL_SECONDS)

    actions = [action for action in daemon.rows("actions", job) if action["state"] != "stale"]
    assert sorted((action["rule"], action["action"], action["state"]) for action in actions) == [
        ("runaway", "hold", "done"),
        ("runaway", "warn", "done"),
        ("watch", "hold", "observed"),
    ]
    (hold,) = (action for action in actions if (action["action"], action["state"]) == ("hold", "done"))
    assert held["HoldReason"].startswith(hold["explanation"])
    assert ("without a restart" if reschedules(pool) else "attempt 1 has run") in hold["explanation"]
    attempts = daemon.rows("attempts", job)
    assert LIMIT_SECONDS <= run_seconds(attempts, hold["decided_at"]) <= LIMIT_SECONDS + SLACK_SECONDS

    *earlier, last = attempts
    assert len(earlier) >= 2 if reschedules(pool) else not earlier
    assert all((each["outcome"], each["lost_seconds"]) == ("rescheduled", 0) for each in earlier)
    # Only the hold itself can cost anything: the step that it cut short.
    assert (last["outcome"], last["cause"]) in {("held", "ledger"), ("rescheduled", "pool")}
    assert (last["lost_seconds"] or 0) <= 2 + SLACK_SECONDS


def test_the_built_in_rules_see_no_restart_loop(pool, start_daemon):
    daemon = start_daemon(env=pool.environment)
    step = pool.script("quick-step", "sleep 1; date > state; exit 85")
    job = pool.submit(executable=step, checkpoint_exit_code=85, should_transfer_files="yes")

    def far_enough():
        attempts = daemon.rows("attempts", job)
        count = len(attempts) if reschedules(pool) else sum(each["checkpoints"] for each in attempts)
        return count > 21 and attempts

    attempts = wait_until(far_enough, "more reschedulings than a restart loop has starts", 400, 3)
    assert {each["outcome"] for each in attempts} <= {"rescheduled", "running"}
    assert not any(each["lost_seconds"] for each in attempts)
    assert daemon.rows("actions", job) == []
    assert daemon.metric("condor_ledger_jobs_over_limit", rule="restart-loop", kind="restart_loop") == 0


def test_a_hold_reaches_a_job_that_waits_for_its_next_slot(rescheduling_pool, start_daemon):
    pool = rescheduling_pool
    job = submit(pool, requirements="(NumVacates ?: 0) < 2")
    pool.wait_for_job(job, "JobStatus == 1 && NumVacates == 2")
    daemon = start_daemon(config=rule(limit="3s"), env=pool.environment)
    (hold,) = actions_about(daemon, job, 1)
    assert "without a restart, now waiting for its next slot" in hold["explanation"]
    assert f"({INTERRUPTIONS}) =?= 0" in hold["guard"]
    assert pool.job(job)["HoldReason"].startswith(hold["explanation"])
    attempts = daemon.rows("attempts", job)
    assert [(each["outcome"], each["lost_seconds"]) for each in attempts] == [("rescheduled", 0)] * 2


def test_a_retry_starts_the_clock_again(rescheduling_pool, start_daemon):
    pool = rescheduling_pool
    config = rule(action="retry_elsewhere", limit="5s", times=1, avoid_for="3s", where="Retried =?= true")
    daemon = start_daemon(config=config, env=pool.environment)
    job = submit(pool, **{"MY.Retried": True})
    pool.wait_for_job(job, "JobStatus == 5", timeout=180)

    def steps():
        done = daemon.rows("actions", job, "--state", "done")
        done = [action for action in done if action["action"] != "drop_avoid_list"]
        return [action["action"] for action in done] == ["retry_elsewhere", "hold"] and done

    retry, hold = wait_until(steps, lambda: f"two steps: {daemon.rows('actions')}", 60, POLL_SECONDS)
    attempts = daemon.rows("attempts", job)
    vacated = [each["attempt_key"] for each in attempts].index(retry["attempt_key"])
    assert (attempts[vacated]["outcome"], attempts[vacated]["cause"]) == ("evicted", "ledger")
    assert run_seconds(attempts[vacated + 1 :], hold["decided_at"]) >= 5


@pytest.mark.parametrize("interruption", ["vacate", "hold", "exit"])
def test_the_guard_of_a_run_outlasts_reschedulings_and_nothing_else(rescheduling_pool, interruption):
    pool, flag = rescheduling_pool, rescheduling_pool.directory / f"stop-{interruption}"
    stopping = "exit 1" if interruption == "exit" else "echo > state; exec sleep 600"
    step = pool.script(f"until-{interruption}", f"[ -e {flag} ] && {{ {stopping}; }}\nsleep 2; exit 85")
    job = pool.submit(
        executable=step, checkpoint_exit_code=85, should_transfer_files="yes", on_exit_remove=False
    )
    pool.wait_for_job(job, "NumVacates >= 1")
    count = int(pool.run("condor_q", job, "-af", INTERRUPTIONS))
    guard = Guard(*map(int, job.split(".")), {}, count).constraint()

    def matches():
        return bool(pool.run("condor_q", "-allusers", "-constraint", guard, "-af", "ClusterId"))

    pool.wait_for_job(job, "NumVacates >= 3")
    assert matches()
    flag.touch()
    if interruption == "exit":
        pool.wait_for_job(job, "NumJobCompletions >= 1")
    else:
        pool.wait_for_job(job, f"{STARTED} && time() - JobCurrentStartExecutingDate > 4")
        interrupted_at = int(time.time())
        if interruption == "vacate":
            pool.run("condor_vacate_job", job)
        else:
            pool.run("condor_hold", job)
            pool.release(job)
        pool.wait_for_job(job, f"{STARTED} && JobCurrentStartDate >= {interrupted_at}")
    assert not matches()
