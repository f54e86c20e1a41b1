"""Actions do on a real pool what their rows say, and no more often."""

import shutil

import pytest

from tests.support.ledger import ledger
from tests.support.pool_config import NODE_A, NODE_B
from tests.support.recipes import Recipe
from tests.support.rules import STARTED, rule, states, wait_for_detail, wait_for_states
from tests.support.waiting import wait_until

NOTE = r'a "quoted" C:\new\"x é 日本'


@pytest.mark.parametrize("action", ["hold", "release", "remove"])
def test_a_sentence_arrives_whole_as_the_reason(pool, start_daemon, action):
    where = "Note =!= undefined && (JobStatus != 5 || HoldReasonCode == 1)"
    where += " && JobStatus == 2" * (action != "release")
    config = rule("odd", action, None, None, where=where)
    daemon = start_daemon(config=config, env=pool.environment)
    quoted = NOTE.replace('"', r"\"")
    job = pool.submit(**{"MY.Note": f'"{quoted}"'})
    if action == "release":
        pool.wait_for_job(job, STARTED)
        pool.run("condor_hold", job)
    wait_for_states(daemon, ["done"])
    sentence = daemon.rows("actions")[0]["explanation"]
    assert NOTE in sentence
    if action == "remove":
        pool.wait_until_gone(job)
    tool = "condor_history" if action == "remove" else "condor_q"
    assert pool.run(tool, job, "-af", f"{action}Reason").startswith(f"{sentence} (by user ")
    wait_until(lambda: f"\t{sentence} (by user " in pool.event_log.read_text(), "the event")


def test_a_suspended_job_is_vacated_only_once_it_continues(pool, start_daemon):
    job = pool.submit()
    pool.wait_for_job(job, f"{STARTED} && time() > JobCurrentStartExecutingDate + 2")
    pool.run("condor_suspend", job)
    pool.wait_for_job(job, "JobStatus == 7 && LastSuspensionTime > 0")
    pool.run("condor_vacate_job", job, check=False)  # HTCondor's own tool can do nothing either
    config = rule("move", "vacate", limit="1s", times=1) + rule("witness", "notify", "suspended", "3s")
    daemon = start_daemon(config=config, env=pool.environment)
    wait_until(lambda: daemon.rows("actions", "--rule", "witness"), "the rules to judge the suspended job")
    assert (pool.job(job)["JobStatus"], daemon.rows("actions", "--rule", "move")) == (7, [])

    pool.run("condor_continue", job)
    wait_for_states(daemon, ["done", "done"], job)
    pool.wait_for_job(job, "NumShadowStarts == 2")


def test_a_release_keeps_to_system_max_releases(start_pool, start_daemon):
    pool = start_pool("SCHEDD.SYSTEM_MAX_RELEASES = 1 + 1\nPERIODIC_EXPR_INTERVAL = 1")
    config = rule("again", "release", "held", "1s", where="HoldReasonCode == 3")
    daemon = start_daemon(config=config, env=pool.environment)
    job = pool.submit(requirements=False, periodic_hold="time() - EnteredCurrentStatus >= 1")
    wait_for_detail(daemon, "SYSTEM_MAX_RELEASES is 2, and this is the job's hold number 3")
    assert [state for state in states(daemon) if state != "stale"] == ["done", "done", "blocked"]
    if pool.version >= (25,):  # HTCondor draws the owner's line in the same place
        pool.run("condor_release", job, user="alice", check=False)
    assert pool.job(job, "JobStatus", "NumHolds") == {"JobStatus": 5, "NumHolds": 3}


@pytest.mark.parametrize("keeps_journal", [True, False])
def test_nothing_is_done_again_after_a_restore(pool, start_daemon, tmp_path, keeps_journal):
    ran, backup = tmp_path / "ran", tmp_path / "backup.db"
    config = rule("again", "release", "held", "3s", where="HoldReasonCode == 1", times=1)
    config += rule("page", "command", None, None, where="LedgerHolds > 0", command=f"sh -c 'echo >> {ran}'")
    config += rule("witness", "notify", "held", "10s")
    daemon = start_daemon(config=config, env=pool.environment)
    ledger("backup", backup, "--db", daemon.database)
    job = pool.submit(requirements=False)
    pool.run("condor_hold", job, user="alice")
    wait_until(lambda: states(daemon).count("done") == 2, "the command and the release")
    daemon.stop()

    pool.run("condor_hold", job, user="alice")
    for suffix in ("-wal", "-shm") if keeps_journal else ("-wal", "-shm", ".actions"):
        daemon.database.with_name(daemon.database.name + suffix).unlink(missing_ok=True)
    shutil.copy(backup, daemon.database)
    daemon.start()
    wait_until(lambda: daemon.rows("actions", "--rule", "witness"), "the hold to outlast the rule's limit")
    assert (pool.job(job)["JobStatus"], ran.read_text()) == (5, "\n")
    kept = [state for state in states(daemon)[:-1] if state != "stale"]
    assert kept == ["done" if keeps_journal else "blocked"] * 2


def test_the_recipe_takes_a_job_off_a_host_that_cannot_start_it(start_pool, start_daemon):
    pool = start_pool("NEGOTIATOR_PRE_JOB_RANK = -KFlops")
    (pool.directory / f"execute-{NODE_A}").rename(pool.directory / "lost")
    daemon = start_daemon(config=Recipe("A restart loop").file("config.toml"), env=pool.environment)
    job = pool.submit(arguments=8)
    ad = pool.wait_until_gone(job)
    assert (ad["ExitCode"], ad["NumJobStarts"], ad["LedgerAvoidHosts"]) == (0, 1, NODE_A)
    assert ad["LastRemoteHost"].endswith(NODE_B)
    assert 4 <= ad["NumShadowStarts"] <= 8
    (action,) = (action for action in daemon.rows("actions") if action["state"] != "stale")
    assert (action["state"], action["detail"]) == ("done", f"the job now avoids {NODE_A}")

    # A job that can go nowhere else is held in the end, and a rule like the built-in one sees its loop.
    config = Recipe("A restart loop").file("config.toml") + 'avoid_for = "3s"\n'
    daemon.reload(config + rule("loop", "notify", None, None, False, where="LedgerAttempts >= 3"))
    job = pool.submit(host=NODE_A)
    reason = pool.wait_for_job(job, "JobStatus == 5", 120)["HoldReason"]
    assert f"the last failure was on {NODE_A}, and it was already retried elsewhere twice" in reason
    assert daemon.metric("condor_ledger_jobs_over_limit", rule="loop", kind="restart_loop") == 1
    (told,) = daemon.rows("actions", "--rule", "loop")
    assert told["explanation"].startswith("loop: the job has been started ")
