"""What fell in a stretch that no log told of is taken from the job's ad."""

import pytest

from tests.support.rules import STARTED, rule, wait_until_running_and_fetched
from tests.support.waiting import wait_until

LIMIT = 15
RULES = rule("unsaved", clock="since_checkpoint", limit=LIMIT, where="Saves =?= true") + rule(
    "long", limit=LIMIT, where="Saves =!= true"
)
# A claim that is about to close would have HTCondor 25 reschedule the job at each checkpoint.
CONFIG = "CLAIM_WORKLIFE = -1"


def lose_the_log(pool):
    pool.event_log.unlink()
    pool.submit(requirements="false")  # its event starts a new one


@pytest.mark.parametrize("stretch", ["gap", "first start"])
def test_only_the_jobs_that_are_truly_over_their_limits_are_held(start_pool, start_daemon, stretch):
    pool = start_pool(CONFIG)
    stop = pool.directory / "stop"
    # Until the test says so it saves every 3 s. Then it runs on, with nothing for the log to tell.
    step = pool.script("step", f"sleep 3; [ -e {stop} ] && exec sleep 600; date > state; exit 85")
    saves = {"checkpoint_exit_code": 85, "should_transfer_files": "yes", "MY.Saves": True}
    saving, stuck = pool.submit(executable=step, **saves), pool.submit(**saves)
    suspended, runaway = pool.submit(), pool.submit()
    for job in (saving, stuck, runaway, suspended):
        pool.wait_for_job(job, STARTED)
    pool.run("condor_suspend", suspended)
    if stretch == "gap":
        daemon = start_daemon(config=RULES.replace(str(LIMIT), "3600"), env=pool.environment)
        wait_until_running_and_fetched(daemon, suspended)
        daemon.stop()
        daemon.config_path.write_text(RULES)
    pool.wait_for_job(suspended, f"time() > LastSuspensionTime + {LIMIT} && LastSuspensionTime > 0")
    pool.run("condor_continue", suspended)
    pause = pool.wait_for_job(suspended, "CumulativeSuspensionTime > 0")
    stop.touch()
    saved_at = pool.wait_for_job(saving, "time() > TransferOutFinished + 4")["TransferOutFinished"]
    lose_the_log(pool)
    if stretch == "gap":
        daemon.start()
    else:
        daemon = start_daemon(config=RULES, env=pool.environment)

    def held():
        return {row["job_id"]: row for row in daemon.rows("actions") if row["state"] == "done"}

    holds = wait_until(lambda: len(rows := held()) == 4 and rows, lambda: daemon.rows("actions"))
    held_at = {job: pool.job(job)["EnteredCurrentStatus"] for job in holds}
    assert all("at least" in holds[job]["explanation"] for job in (stuck, runaway))
    assert pool.job(saving)["NumShadowStarts"] == 1
    assert held_at[saving] >= saved_at + LIMIT - 1
    ran_from = pause["JobCurrentStartExecutingDate"] + pause["CumulativeSuspensionTime"]
    assert held_at[suspended] >= ran_from + LIMIT - 1
