"""The recipes that publish facts to the job: its host history, and a budget of work."""

import os
import re
import signal
import time
from datetime import datetime

from tests.support.pool_config import NODE_A, NODE_B
from tests.support.recipes import (
    POLL_SECONDS,
    Recipe,
    age_when_decided,
    send_to,
    wait_for_actions,
    wait_for_start,
)
from tests.support.waiting import wait_until

HISTORY = Recipe("Host history")
BUDGET = Recipe("A budget that follows the processor")
NOTIFY_SOONER = {"UPDATES = 5": "UPDATES = 1"}


def published_transactions(pool):
    """Return the facts that each of the schedd's transactions set, from its job queue log."""
    transactions = (pool.directory / "spool" / "job_queue.log").read_text().split("\n105")
    fact = re.compile(r"^103 \S+ (Ledger\w+|ExecutionHostHistory) (.*)$", re.MULTILINE)
    return [dict(found) for text in transactions if (found := fact.findall(text))]


def test_the_host_history_outlasts_a_vacate_a_hold_and_a_restart_of_the_daemon(start_pool, start_daemon):
    pool = start_pool(HISTORY.file("condor_config", NOTIFY_SOONER))
    # With no refresh, every write is for an event.
    daemon = start_daemon(config=HISTORY.file("config.toml", {'"60s"': '"1h"'}), env=pool.environment)
    job = HISTORY.submit(pool, "where.sh", {"sleep 60": "sleep 0.5"}, NODE_A)
    output = pool.work_directory() / "where.out"

    def printed_by(tool):
        return pool.run(*(job if word == "12.0" else word for word in HISTORY.command(tool))).strip()

    def expect(*hosts):
        history = ",".join(hosts)
        wait_until(
            lambda: output.exists() and output.read_text().split()[-1:] == [history],
            lambda: f"the job to read {history}: {published_transactions(pool)}",
        )
        assert printed_by("condor_q") == history

    expect(NODE_A)
    send_to(pool, job, NODE_B)
    pool.run("condor_vacate_job", job)
    expect(NODE_A, NODE_B)
    pool.run("condor_hold", job)
    pool.wait_for_job(job, "LedgerHolds == 1")
    assert printed_by("condor_q") == f"{NODE_A},{NODE_B}"

    daemon.kill()
    writes_before = len(published_transactions(pool))
    assert writes_before <= 7  # two starts, two endings, their settling and the hold
    pool.release(job)
    wait_until(lambda: pool.event_log.read_text().count("Job executing") == 3, "the third start")
    send_to(pool, job, NODE_A)
    pool.run("condor_vacate_job", job)
    wait_until(lambda: pool.event_log.read_text().count("Job executing") == 4, "the fourth start")
    daemon.start()
    expect(NODE_A, NODE_B, NODE_B, NODE_A)

    (catching_up,) = published_transactions(pool)[writes_before:]
    assert (catching_up["LedgerStarts"], catching_up["LedgerEvictions"]) == ("4", "2")
    assert "LedgerCheckpoints" not in catching_up  # it has not changed
    assert sum("ExecutionHostHistory" in facts for facts in published_transactions(pool)) == 3

    daemon.config_path.write_text(HISTORY.file("config.toml", {"max_hosts = 100": "max_hosts = 3"}))
    os.kill(daemon.pid, signal.SIGHUP)
    expect(NODE_B, NODE_B, NODE_A)
    pool.run("condor_rm", job)
    assert pool.wait_until_gone(job)["LedgerStarts"] == 4
    assert printed_by("condor_history") == f"{NODE_B},{NODE_B},{NODE_A}"


def test_the_budget_counts_kept_work_by_the_speed_of_each_host(start_pool, start_daemon):
    pool = start_pool(BUDGET.file("condor_config", NOTIFY_SOONER))
    config = BUDGET.file("config.toml", {'"1h"': '"80s"', '"60s"': '"2s"'})
    daemon = start_daemon(config=config, env=pool.environment)
    job = BUDGET.submit(pool, "crunch.sh", {"sleep 300": "sleep 6"}, NODE_A)
    wait_for_start(pool, job)
    send_to(pool, job, NODE_B)
    pool.wait_for_job(job, "LedgerCheckpoints >= 1")
    (step,) = wait_until(lambda: pool.processes("sleep"), "the next step")
    step.send_signal(signal.SIGSTOP)  # it will never reach its checkpoint

    def has_unsaved_work():
        (attempt,) = daemon.rows("attempts")
        return time.time() - datetime.fromisoformat(attempt["last_checkpoint_at"]).timestamp() >= 6

    wait_until(has_unsaved_work, "some work that no checkpoint has saved", interval=POLL_SECONDS)
    pool.run("condor_vacate_job", job)

    (action,) = wait_for_actions(daemon, 1)
    pool.wait_for_job(job, "LedgerHolds == 1 && LedgerAttemptSeconds == 0")
    slow, fast = daemon.rows("attempts")
    assert [(a["host"], a["machine"]["KFlops"]) for a in (slow, fast)] == [(NODE_A, 1e6), (NODE_B, 4e6)]
    assert slow["kept_seconds"] >= 6
    assert slow["lost_seconds"] >= 6
    assert (action["action"], action["state"]) == ("hold", "done")
    minutes, seconds = re.fullmatch(
        rf"budget: the job has done (\d+)m (\d+)s of reference work, now in attempt 2 on {NODE_B};"
        " the limit is 1m 20s",
        action["explanation"],
    ).groups()
    work = 60 * int(minutes) + int(seconds)
    assert 80 <= work < 100
    # The decision's time is cut to a whole second, which is four of work.
    assert 0 <= work - (slow["kept_seconds"] + 4 * age_when_decided(daemon, action)) <= 4
    # Once it is held, only whole seconds are left, so the sum is exact.
    kept = slow["kept_seconds"] + 4 * fast["kept_seconds"]
    held = pool.wait_for_job(
        job, f"JobStatus == 5 && LedgerAttemptSeconds == 0 && LedgerWorkSeconds == {kept}"
    )
    assert held["LedgerLostSeconds"] >= slow["lost_seconds"]

    log = (pool.work_directory() / "crunch.log").read_text()
    first, *_, last = re.findall(r"checkpoints=(\S+) moved=(\S+) work=(\S+)", log)
    assert first[:2] == ("0", "false")
    assert 0 < int(first[2]) <= slow["kept_seconds"]
    assert int(last[0]) >= slow["checkpoints"]
    assert last[1] == "true"
    assert slow["kept_seconds"] + 4 <= int(last[2]) <= work + 20
