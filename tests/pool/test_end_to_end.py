"""The main job, on a real pool."""

from datetime import datetime

from tests.support.pool_config import NODE_A, NODE_B
from tests.support.waiting import wait_until

FIVE_SECONDS = """
    [[rule]]
    name = "runaway"
    clock = "attempt"
    limit = "5s"
    action = "hold"
    enforce = {enforce}
"""


def attempts_of(daemon, job_id):
    return [attempt for attempt in daemon.rows("attempts") if attempt["job_id"] == job_id]


def test_a_vacated_job_has_both_attempts_once_although_the_daemon_was_killed(pool, start_daemon):
    daemon = start_daemon(env=pool.environment)  # with no arguments it finds EVENT_LOG
    job = pool.submit(requirements="Machine == MY.Wanted", **{"MY.Wanted": f'"{NODE_A}"'})
    wait_until(lambda: any(attempt["executed"] for attempt in attempts_of(daemon, job)), "the first start")
    pool.run("condor_qedit", job, "Wanted", '"nowhere"')
    pool.run("condor_vacate_job", job)
    wait_until(lambda: attempts_of(daemon, job)[0]["outcome"] == "evicted", "the eviction")
    daemon.kill()

    pool.run("condor_qedit", job, "Wanted", f'"{NODE_B}"')
    pool.wait_for_job(
        job, f'regexp("{NODE_B}", RemoteHost) && JobCurrentStartExecutingDate >= JobCurrentStartDate'
    )
    daemon.start()

    wait_until(lambda: daemon.rows("show", job)[0]["starts"] == 2, "the second start")
    (story,) = daemon.rows("show", job)
    assert [(a["host"], a["outcome"]) for a in story["attempt_list"]] == [
        (NODE_A, "evicted"),
        (NODE_B, "running"),
    ]
    # 25 logs that the schedd was asked to vacate it (code 1022). 23.9's event is like any eviction's.
    assert story["attempt_list"][0]["cause"] == ("user" if pool.version >= (25,) else "pool")
    assert (story["owner"], story["global_job_id"]) == (
        pool.account("alice").name,
        pool.job(job)["GlobalJobId"],
    )


def test_a_runaway_is_held_on_time_and_a_shorter_job_is_not(pool, start_daemon):
    daemon = start_daemon(config=FIVE_SECONDS.format(enforce="true"), env=pool.environment)
    runaway, short = pool.submit(host=NODE_A), pool.submit(arguments="2")

    held = pool.wait_for_job(runaway, "JobStatus == 5")
    (action,) = wait_until(
        lambda: [a for a in daemon.rows("actions") if a["state"] == "done"], "the audit row"
    )
    (attempt,) = wait_until(
        lambda: [a for a in attempts_of(daemon, runaway) if a["outcome"] == "held"], "the 012"
    )
    deadline = datetime.fromisoformat(attempt["started_at"]).timestamp() + 5
    assert 0 <= held["EnteredCurrentStatus"] - deadline < 2
    sentences = [f"runaway: attempt 1 has run {seconds}s on {NODE_A}; the limit is 5s" for seconds in (5, 6)]
    assert action["explanation"] in sentences
    assert held["HoldReason"].startswith(action["explanation"] + " (by user ")
    assert (action["job_id"], action["attempt_key"], attempt["cause"]) == (
        runaway,
        attempt["attempt_key"],
        "ledger",
    )

    assert pool.wait_until_gone(short)["ExitCode"] == 0
    assert len(daemon.rows("actions")) == 1
    assert daemon.metric("condor_ledger_actions_total", rule="runaway", state="done") == 1


def test_without_enforce_the_decision_is_recorded_and_nothing_is_held(pool, start_daemon):
    daemon = start_daemon(config=FIVE_SECONDS.format(enforce="false"), env=pool.environment)
    job = pool.submit(arguments="9")
    finished = pool.wait_until_gone(job)
    assert (finished["ExitCode"], finished.get("NumHolds")) == (0, None)
    assert [(a["job_id"], a["action"], a["state"]) for a in daemon.rows("actions")] == [
        (job, "hold", "observed")
    ]
