"""Actions when the daemon is killed, or the schedd refuses, stops or hangs."""

import json
import os
import sys

import pytest

from tests.support.components import missing_component
from tests.support.ledger import ledger
from tests.support.rules import rule, wait_for_detail, wait_for_states, wait_until_running_and_fetched
from tests.support.waiting import wait_until


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize(
    ("action", "outcome"), [("hold", "held"), ("vacate", "evicted"), ("remove", "removed")]
)
def test_sigkill_between_intent_and_result(pool, start_daemon, tmp_path, action, outcome, moment):
    launcher = [sys.executable, "-m", "tests.support.crash_at_call", tmp_path / "crashed", moment]
    daemon = start_daemon(
        config=rule(action=action, limit="1s", times=1), env=pool.environment, launcher=launcher
    )
    job = pool.submit()
    assert daemon.wait_exit() == -9
    wait_for_states(daemon, ["pending"])

    daemon.start()
    wait_for_states(daemon, ["done"])
    assert (tmp_path / "crashed.calls").read_text() == "1\n"
    wait_until(lambda: daemon.rows("attempts", job)[0]["outcome"] == outcome, "the closing event")
    assert daemon.rows("attempts", job)[0]["cause"] == "ledger"


def test_a_command_runs_once_with_the_job_s_text_as_data_even_if_the_daemon_is_killed(
    pool, start_daemon, tmp_path
):
    told, go_on = tmp_path / "told", tmp_path / "go-on"
    script = f"cat >> {told}; until [ -e {go_on} ]; do sleep 0.1; done; echo paged"
    config = 'attributes = ["Note"]\n' + rule(
        action="command", clock="idle", command=["/bin/sh", "-c", script]
    )
    daemon = start_daemon(config=config, env=pool.environment)
    note = f"`touch {tmp_path}/run`; touch {tmp_path}/run"
    job = pool.submit(requirements="false", **{"MY.Note": f'"{note}"'})
    try:
        wait_until(lambda: told.exists() and told.read_text(), "the command to start")
        daemon.kill()
        daemon.start()
    finally:
        go_on.touch()
    assert wait_for_detail(daemon, "exited with 0")["state"] == "done"
    assert "printed: paged" in daemon.output()
    decision = json.loads(told.read_text())
    assert (decision["job_id"], decision["attributes"]["Note"], decision["facts"]["LedgerStarts"]) == (
        job,
        note,
        0,
    )
    assert not (tmp_path / "run").exists()


def test_a_command_that_fails_hangs_or_is_missing(pool, start_daemon):
    commands = {
        "fails": ["/bin/sh", "-c", "exit 3"],
        "hangs": ["/bin/sleep", "600"],
        "missing": ["/no/program"],
    }
    config = "".join(
        rule(name, "command", "idle", "1s", command=c, timeout="1s") for name, c in commands.items()
    )
    daemon = start_daemon(config=config, env=pool.environment)
    pool.submit(requirements="false")
    wait_for_states(daemon, ["failed"] * 3)
    assert [action["detail"] for action in daemon.rows("actions")] == [
        "/bin/sh exited with 3",
        "/bin/sleep was killed after 1s",
        "cannot run /no/program: No such file or directory",
    ]


def launcher_as_bob(pool):
    if os.geteuid() != 0:
        missing_component("running the daemon as another account needs root")
    _, uid, gid = pool.account("bob")
    # The capability only lets that account reach the interpreter, wherever it is installed.
    as_bob = ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
    as_bob += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return [*pool.launcher, *as_bob]


def test_a_service_account_acts_once_it_has_a_user_record_and_rules_are_resumed(
    pool, start_pool, start_daemon
):
    pool = start_pool(f"QUEUE_SUPER_USERS = $(QUEUE_SUPER_USERS), {pool.account('bob').name}")
    launcher, database = launcher_as_bob(pool), pool.work_directory("bob") / "ledger.db"
    hers = pool.submit("alice", requirements="false")
    config = rule(clock="idle", limit="1s")
    daemon = start_daemon(config=config, env=pool.environment, launcher=launcher, database=database)
    wait_for_states(daemon, ["failed"])

    pool.submit("bob", hold="true")
    ledger("rules", "resume", "--db", database)
    wait_for_states(daemon, ["failed", "done"], hers)
    assert pool.job(hers)["JobStatus"] == 5


def test_a_refusal_is_recorded_with_its_cause_and_not_tried_again(pool, start_daemon):
    launcher = launcher_as_bob(pool)
    his, hers = pool.submit("bob"), pool.submit("alice")
    retried = pool.submit("alice", **{"MY.Retry": "true"})
    config = rule(where="Retry =!= true") + rule("retry", "retry_elsewhere", where="Retry")
    database = pool.work_directory("bob") / "refused.db"
    daemon = start_daemon(config=config, env=pool.environment, launcher=launcher, database=database)

    wait_for_states(daemon, ["done"], his)
    for job in (hers, retried):
        wait_for_states(daemon, ["failed"], job)
        assert "QUEUE_SUPER_USERS" in daemon.rows("actions", job)[0]["detail"]
        assert pool.job(job)["JobStatus"] == 2
    pool.run("condor_vacate_job", hers)
    wait_until(lambda: daemon.rows("attempts", hers)[0]["outcome"] == "evicted", "the eviction")
    assert daemon.rows("attempts", hers)[0]["cause"] != "ledger"


@pytest.mark.parametrize(
    ("fault", "cause"), [("hang_schedd", "did not answer within 2s"), ("stop_schedd", "failed")]
)
def test_a_schedd_that_is_down_is_recorded_and_tried_again(pool, start_daemon, fault, cause):
    queue = '[queue]\ntimeout = "2s"\ninterval = "2s"\n'
    job = pool.submit()
    daemon = start_daemon(config=queue + rule(limit="1h"), env=pool.environment)
    wait_until_running_and_fetched(daemon, job)
    getattr(pool, fault)()
    daemon.reload(queue + rule(limit="1s"))

    assert wait_for_detail(daemon, cause)["state"] == "pending"
    assert daemon.metric("condor_ledger_schedd_up") == 0
    assert daemon.metric("condor_ledger_actions_pending") == 1
    pool.start_schedd()
    wait_for_states(daemon, ["done"])
    assert pool.job(job)["HoldReason"].startswith("runaway: ")
