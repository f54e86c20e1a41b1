"""The recipe for a user who keeps the claims."""

from tests.support.pool_config import NODE_A
from tests.support.recipes import POLL_SECONDS, Recipe, wait_for_start
from tests.support.waiting import wait_until

CLAIMS = Recipe("One user keeps the claims while others wait")
WHOLE_HOST = {"host": NODE_A, "request_cpus": 4}


def test_the_report_names_the_holder_and_a_shorter_worklife_ends_the_wait(start_pool, start_daemon):
    pool = start_pool(CLAIMS.file("condor_config"))
    daemon = start_daemon(config=CLAIMS.file("config.toml", {'"15m"': '"10s"'}), env=pool.environment)

    def ask(beginning):
        return daemon.rows(*CLAIMS.command(beginning)[1:])

    pool.submit(count=200, arguments=1, **WHOLE_HOST)
    wait_until(lambda: daemon.rows("attempts"), "alice to claim the host")
    waiting = pool.submit("bob", **WHOLE_HOST)

    # Ten seconds are several negotiation cycles, and several of alice's jobs.
    wait_until(
        lambda: waiting in [job["job_id"] for job in ask("condor-ledger jobs")],
        "bob's wait",
        60,
        POLL_SECONDS,
    )
    (row,) = wait_until(lambda: ask("condor-ledger report"), "the report to name someone", 60, POLL_SECONDS)
    assert (row["owner"], row["claims"], row["most_delayed_owner"]) == ("alice", 1, "bob")
    assert pool.job(waiting, "JobStatus", "NumJobStarts") == {"JobStatus": 1, "NumJobStarts": 0}

    with pool.config_path.open("a") as config:
        config.write(CLAIMS.file("condor_config.local", {"300": "5"}))
    pool.run("condor_reconfig")

    wait_for_start(pool, waiting)
    assert pool.job("1.199", "JobStatus") == {"JobStatus": 1}
    assert {attempt["outcome"] for attempt in daemon.rows("attempts", "1")} == {"completed"}
