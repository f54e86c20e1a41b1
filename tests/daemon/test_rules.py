"""Rules in a daemon with no schedd to ask: they can observe, and nothing more."""

import time

from tests.support.logtext import JobLog
from tests.support.rules import rule, states, wait_for_detail, wait_for_states
from tests.support.waiting import wait_until


def running_for(seconds, job_id="1.0"):
    return JobLog(job_id, time.time() - seconds).submit().execute(0).image_size(seconds)


def test_a_warning_and_then_the_limit_each_fire_once_also_across_a_restart(tmp_path, start_daemon):
    path = running_for(60).write(tmp_path / "job.log")
    daemon = start_daemon(path, config=rule(limit="100s", warn_at=0.5, enforce=False))
    wait_for_states(daemon, ["observed"])
    daemon.reload(rule(limit="55s", warn_at=0.5, enforce=False))
    wait_for_states(daemon, ["observed", "observed"])
    daemon.kill()
    running_for(60, "2.0").append_to(path)
    daemon.start()
    wait_for_states(daemon, ["observed"], "2.0")
    assert [action["action"] for action in daemon.rows("actions", "1.0")] == ["warn", "hold"]
    assert daemon.metric("condor_ledger_jobs_over_limit", rule="runaway") == 2


def test_a_bad_file_keeps_the_old_rules(tmp_path, start_daemon):
    path = running_for(0).write(tmp_path / "job.log")
    daemon = start_daemon(path, config=rule(limit="1h", enforce=False))
    daemon.reload(rule(limit="1 fortnight"))
    assert "the old rules stay in force" in daemon.output()
    running_for(3700, "2.0").append_to(path)
    wait_for_states(daemon, ["observed"], "2.0")


def test_a_key_that_needs_a_restart_is_named(tmp_path, start_daemon):
    daemon = start_daemon(running_for(0).write(tmp_path / "job.log"), config="")
    daemon.reload('poll = "9s"')
    wait_until(lambda: "a change to poll takes effect only after a restart" in daemon.output(), "the warning")


def test_an_old_log_decides_nothing_while_a_live_one_feeds_the_built_in_rules(tmp_path, start_daemon):
    JobLog("1.0", time.time() - 30 * 86400).submit().execute(0).write(tmp_path / "old.log")
    loop = JobLog("3.0", time.time() - 100).submit()
    for second in range(20):
        loop.shadow_exception(second)
    held = JobLog("4.0", time.time() - 8 * 86400).submit().held(0)
    (tmp_path / "live.log").write_text(held.text + loop.text + running_for(4 * 86400, "2.0").text)
    daemon = start_daemon(tmp_path)
    wait_for_states(daemon, ["observed"] * 3)
    assert [
        (a["job_id"], a["explanation"]) for a in sorted(daemon.rows("actions"), key=lambda a: a["job_id"])
    ] == [
        ("2.0", "long-attempt: attempt 1 has run 4d 0h on wn1; the limit is 3d"),
        ("3.0", "restart-loop: the job has been started 20 times"),
        ("4.0", "long-hold: the job has been held for 8d 0h; the limit is 7d"),
    ]


def test_an_enforcing_rule_says_that_there_is_no_schedd(tmp_path, start_daemon):
    daemon = start_daemon(running_for(60).write(tmp_path / "job.log"), config=rule())
    wait_for_detail(daemon, "there is no schedd to ask")
    assert states(daemon) == ["failed"]
