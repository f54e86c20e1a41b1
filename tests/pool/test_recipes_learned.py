"""The recipes that go by what a job and its siblings have needed."""

import re
import sys

from tests.support.pool_config import NODE_A, NODE_B
from tests.support.recipes import Recipe, age_when_decided, wait_for_actions, wait_for_age
from tests.support.waiting import wait_until

SWEEP, USUAL_SECONDS, SLOWEST_SECONDS = 48, 4, 9
QUICK_TO_MEASURE = """
STARTER_UPDATE_INTERVAL = 1
STARTER_INITIAL_UPDATE_INTERVAL = 1
PID_SNAPSHOT_INTERVAL = 1
"""
# It takes 200 MB, and ends well only in a slot that has room for that.
GROWING = """
    [ "$(sed -n 's/^Memory = //p' "$_CONDOR_MACHINE_AD")" -gt 200 ] && stay=3 || stay=600
    exec perl -e '$x = "a"; $x x= 200 * 1024 * 1024; sleep shift' $stay
"""


def test_a_hung_job_is_held_and_its_slowest_honest_sibling_is_not(pool, start_daemon):
    config = Recipe("A hung job in a sweep").file("config.toml", {'"10m"': '"2s"'})
    daemon = start_daemon(config=config, env=pool.environment)
    go_on = pool.work_directory() / "go-on"
    script = f"""
        case $1 in
            0) until [ -e {go_on} ]; do sleep 1; done ;;
            {SWEEP - 1}) sleep {SLOWEST_SECONDS} ;;
            *) sleep {USUAL_SECONDS} ;;
        esac
    """
    hung = pool.submit(executable=pool.script("sweep", script), arguments="$(Process)", count=SWEEP)

    reason = pool.wait_for_job(hung, "JobStatus == 5", timeout=180)["HoldReason"]
    told = re.match(
        r"straggler: attempt 1 has run .* on node-.\.pool\.test; "
        r"95% of its (\d+) finished siblings took under (\d+)s, and the limit is (\d+)s",
        reason,
    )
    assert told, reason
    finished, usual, limit = map(int, told.groups())
    assert 20 <= finished < SWEEP
    assert USUAL_SECONDS <= usual < limit

    pool.release(hung, user="alice")
    slowest = hung.replace(".0", f".{SWEEP - 1}")
    assert pool.wait_until_gone(slowest, timeout=180)["NumJobStarts"] == 1
    (past_limit,) = daemon.rows("actions")
    assert age_when_decided(daemon, past_limit) >= limit - 1
    wait_until(
        lambda: daemon.rows("jobs", "--over-limit"), "the released job to pass the limit again", 180, 1
    )
    wait_for_age(pool, hung, limit + 3)
    go_on.touch()
    assert pool.wait_until_gone(hung)["ExitCode"] == 0
    assert [(each["job_id"], each["state"]) for each in daemon.rows("actions")] == [(hung, "done")]


def test_a_job_that_outgrows_its_request_finishes_with_no_one_s_help(start_pool, start_daemon, tmp_path):
    recipe = Recipe("More memory on retry")
    # The second host only evicts such a job, and gives no reason.
    pool = start_pool(recipe.file("condor_config") + QUICK_TO_MEASURE + "NODE_B.WANT_HOLD = false")
    launcher = [sys.executable, "-m", "tests.support.crash_at_call", tmp_path / "crashed", "before"]
    daemon = start_daemon(config=recipe.file("config.toml"), env=pool.environment, launcher=launcher)
    growing = {"executable": pool.script("grow", GROWING), "request_memory": 128}

    # The daemon is killed between the edit and the release.
    held = pool.submit(host=NODE_A, **growing)
    assert daemon.wait_exit() == -9
    assert pool.job(held, "JobStatus", "RequestMemory") == {"JobStatus": 5, "RequestMemory": 256}
    daemon.start()

    computed = pool.submit(host=NODE_A, **growing | {"request_memory": "RequestCpus * 128"})
    evicted = pool.submit(host=NODE_B, **growing)
    own_retry = pool.submit(host=NODE_A, retry_request_memory=700, **growing)
    has_own_retry = pool.version >= (25,)  # 23.9 ignores the command

    raised = [held, computed, evicted, *([] if has_own_retry else [own_retry])]
    for job in (held, computed, evicted, own_retry):
        ad = pool.wait_until_gone(job, timeout=120)
        assert (ad["ExitCode"], ad["RequestMemory"]) == (0, 256 if job in raised else 700)
    assert not pool.history(evicted, "NumHolds")["NumHolds"]
    actions = wait_for_actions(daemon, len(raised))
    assert sorted((each["job_id"], each["state"], each["detail"]) for each in actions) == [
        (job, "done", "confirmed by the next attempt, which has 256 MB") for job in raised
    ]


def test_the_queue_tells_the_program_of_a_dag_node_and_of_no_other_job(pool, start_daemon):
    daemon = start_daemon(config='[queue]\ninterval = "1s"', env=pool.environment)
    script, dag = pool.script("fit.sh", "sleep 600"), pool.work_directory() / "programs.dag"
    dag.with_name("fit.sub").write_text(f"executable = {script}\nrequest_memory = 32\nqueue\n")
    dag.write_text("JOB job1 fit.sub\n")
    pool.run("condor_submit_dag", dag.name, user="alice")

    def programs():
        found = [(job["dag_node"], job["attributes"]) for job in daemon.rows("jobs")]
        return [(node, ad["Cmd"], ad.get("JobSubmitFile")) for node, ad in found if "Cmd" in ad]

    assert wait_until(programs, "the node's ad", 60, 1) == [("job1", str(script), "fit.sub")]
