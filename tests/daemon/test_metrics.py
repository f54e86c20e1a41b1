import os
import socket
import sqlite3
import time
from contextlib import closing

import pytest

from condor_ledger.ingest.counter_updates import POST_SCRIPT_WAIT_SECONDS
from tests.support.ledger import ledger
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS
from tests.support.rules import rule
from tests.support.waiting import wait_until


def metric(daemon, name, **labels):
    return daemon.metric(f"condor_ledger_{name}", **labels)


def finished(job_id, owner="alice", tier="Low"):
    log = JobLog(job_id).submit().ad(0, 0, Owner=owner, TIER=tier)
    log.execute(50, Cpus=2).output_finished(150).evicted(450).held(500).released(900)
    return log.execute(1000, Cpus=2).terminated(1030)


def test_counters_and_histograms_are_right_and_the_same_after_a_restart(tmp_path, start_daemon):
    path = finished("1.0").write(tmp_path / "job.log")
    daemon = start_daemon(path)
    for _ in range(2):
        assert metric(daemon, "core_seconds_kept_total") == 2 * (100 + 30)
        assert metric(daemon, "core_seconds_lost_total", cause="pool") == 2 * 300
        assert metric(daemon, "checkpoints_total") == 1
        assert [
            metric(daemon, "attempt_duration_seconds_bucket", le=le) for le in ("10.0", "60.0", "600.0")
        ] == [0, 1, 2]
        assert metric(daemon, "queue_wait_seconds_sum") == 50 + 150
        assert (metric(daemon, "job_attempts_count"), metric(daemon, "job_attempts_sum")) == (1, 2)
        assert metric(daemon, "attempts_total", outcome="error", cause="host") == 0
        assert metric(daemon, "actions_total", rule="long-hold", state="failed") == 0
        assert metric(daemon, "database_size_bytes") > 0
        daemon.kill()
        JobLog("1.0").terminated(1040).append_to(path)  # a repeated 005 makes the job's record again
        daemon.start()


def test_labels_are_capped_and_switching_them_on_loses_no_count(tmp_path, start_daemon):
    path = finished("1.0").write(tmp_path / "job.log")
    daemon = start_daemon(path, config="")
    daemon.stop()
    for number, owner in enumerate(["zoe", "bob", "carol", "dave"], 2):
        finished(f"{number}.0", owner, 'Hi\\"gh').append_to(path)
    daemon.config_path.write_text('[metrics]\nlabels = ["Owner", "TIER"]\nmax_label_values = 2')
    for _ in range(2):
        daemon.start()
        by_owner = {
            owner: metric(daemon, "attempts_total", owner=owner) for owner in ("zoe", "bob", "carol", "other")
        }
        assert by_owner == {"zoe": 2, "bob": 2, "carol": None, "other": 6}
        assert metric(daemon, "attempts_total", tier='Hi"gh') == 8
        daemon.stop()


@pytest.mark.parametrize(
    ("name", "failed", "hours"), [("every-job-fails", 4, 16), ("post-script-fails", 3, 6)]
)
def test_failures_are_counted_as_failures(start_daemon, name, failed, hours):
    daemon = start_daemon(RECORDINGS / "cases" / f"{name}.log")
    assert results(daemon) == (0, failed)
    assert metric(daemon, "attempts_total", outcome="completed") == failed
    assert metric(daemon, "core_seconds_kept_total") == 0
    assert metric(daemon, "core_seconds_lost_total", cause="job") == hours * 3600


def test_a_rescheduling_is_no_restart_and_does_not_make_the_job_young(tmp_path, start_daemon):
    now = int(time.time())
    log = JobLog("1.0", now - 1000).submit()
    for start in range(0, 900, 30):
        log.execute(start).output_finished(start + 20).evicted(start + 20, code=1025)
    daemon = start_daemon(log.execute(900).write(tmp_path / "job.log"))
    assert metric(daemon, "attempts_total", outcome="rescheduled") == metric(daemon, "attempts_total") == 30
    assert metric(daemon, "core_seconds_lost_total") == 0
    assert metric(daemon, "jobs_over_limit", kind="restart_loop") == 0
    assert metric(daemon, "oldest_running_attempt_start_time_seconds") == now - 100 - 30 * 20
    JobLog("1.0", now).terminated(0).append_to(tmp_path / "job.log")
    wait_until(lambda: metric(daemon, "job_attempts_count"), "the job to leave")
    assert metric(daemon, "job_attempts_sum") == 1


def test_series_that_were_stored_without_a_result_carry_on(tmp_path, start_daemon):
    path = finished("1.0").write(tmp_path / "job.log")
    ledger("import", JobLog("9.0").submit().write(tmp_path / "old.log"), "--db", tmp_path / "ledger.db")
    stored = [('["completed", "job", "owner=alice"]', 7), ('["evicted", "pool", "owner=alice"]', 5)]
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database, database:
        database.executemany("INSERT INTO counters VALUES ('attempts', ?, ?)", stored)
    daemon = start_daemon(path, database=tmp_path / "ledger.db", config='[metrics]\nlabels = ["Owner"]')
    assert [
        metric(daemon, "attempts_total", outcome=outcome, result=result, owner="alice")
        for outcome, result in [("completed", ""), ("completed", "succeeded"), ("evicted", "")]
    ] == [7, 1, 5 + 1]


def node(job_id, ended_at, exit_code=0, is_global=False):
    """A DAG node that ran for 100 s."""
    log = JobLog(job_id, ended_at - 100)
    if is_global:
        log.header()
    log.event(0, 0, "Job submitted from host: <192.0.2.1:9618?alias=ap.example.org>\n    DAG Node: fit")
    return log.execute(0, Cpus=1).terminated(100, exit_code)


def post_script(job_id, code):
    body = f"POST Script terminated.\n\t(1) Normal termination (return value {code})\n    DAG Node: fit"
    return JobLog(job_id, time.time()).event(16, 0, body)


def results(daemon, name="attempts_total"):
    return tuple(metric(daemon, name, result=result) for result in ("succeeded", "failed"))


@pytest.mark.parametrize(("exit_code", "verdict", "counted"), [(0, 1, (0, 1)), (1, 0, (1, 0))])
def test_a_node_is_counted_with_its_post_scripts_verdict_also_after_a_crash(
    tmp_path, start_daemon, exit_code, verdict, counted
):
    path = node("1.0", time.time(), exit_code).write(tmp_path / "nodes.log")
    daemon = start_daemon(path)
    assert results(daemon) == (0, 0)
    daemon.kill()
    ledger("rebuild", "--db", daemon.database)
    daemon.start()
    post_script("1.0", verdict).append_to(path)
    wait_until(lambda: metric(daemon, "attempts_total"), "the node to be counted")
    assert results(daemon) == counted
    times = metric(daemon, "core_seconds_kept_total"), metric(daemon, "core_seconds_lost_total", cause="job")
    assert times == tuple(100 * each for each in counted)
    assert results(daemon, "late_verdicts_total") == (0, 0)


def test_a_node_waits_only_so_long_and_a_later_verdict_is_counted_apart(tmp_path, start_daemon):
    path = node("1.0", time.time() - POST_SCRIPT_WAIT_SECONDS - 10).write(tmp_path / "nodes.log")
    daemon = start_daemon(path)
    wait_until(lambda: metric(daemon, "attempts_total"), "the node to be counted")
    for events in (4, 5):  # the same verdict again changes nothing
        post_script("1.0", 1).append_to(path)
        wait_until(lambda events=events: metric(daemon, "events_total") == events, "the verdict")
        assert (results(daemon), results(daemon, "late_verdicts_total")) == ((1, 0), (0, 1))
        daemon.kill()
        daemon.start()


def test_a_node_does_not_wait_where_only_the_global_event_log_is_followed(tmp_path, start_daemon):
    path = node("1.0", time.time(), is_global=True).write(tmp_path / "EventLog")
    daemon = start_daemon(config=f'[[source]]\npath = "{path}"\ntrusted = true')
    wait_until(lambda: results(daemon) == (1, 0), "the node to be counted")


def test_only_the_worst_offenders_are_named(tmp_path, start_daemon):
    now = int(time.time())
    logs = [
        JobLog(f"{n}.0", now - 100 * n).submit().ad(0, 0, Owner="alice").execute(0, f"wn{n}")
        for n in (3, 2, 1)
    ]
    (tmp_path / "job.log").write_text("".join(log.text for log in logs))
    daemon = start_daemon(
        tmp_path / "job.log", config="[metrics]\nworst_offenders = 2\n" + rule(limit="50s", enforce=False)
    )
    assert metric(daemon, "jobs_over_limit", rule="runaway", kind="runaway") == 3
    assert metric(daemon, "job_over_limit_seconds", job_id="1.0") is None
    url = f"{daemon.url}/jobs/{daemon.rows('jobs', '3.0')[0]['job_key']}"
    assert (
        250
        <= metric(daemon, "job_over_limit_seconds", job_id="3.0", owner="alice", host="wn3", url=url)
        < 350
    )
    assert metric(daemon, "oldest_running_attempt_start_time_seconds") == now - 300
    JobLog("3.0", now).terminated(0).append_to(tmp_path / "job.log")
    wait_until(lambda: metric(daemon, "job_over_limit_seconds", job_id="1.0"), "the next to be named")
    assert (metric(daemon, "jobs", state="running"), metric(daemon, "jobs_over_limit")) == (2, 2)


def test_systemd_is_told_of_the_start_of_progress_and_of_the_stop(tmp_path, start_daemon):
    name = f"condor-ledger-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + name)
        systemd.settimeout(30)
        environment = {"NOTIFY_SOCKET": "@" + name, "WATCHDOG_USEC": 10_000_000}
        daemon = start_daemon(finished("1.0").write(tmp_path / "job.log"), env=environment)
        assert systemd.recv(999) == b"READY=1"
        while systemd.recv(999) != b"WATCHDOG=1\nSTATUS=0 jobs in the queue":
            pass
        daemon.stop()
        while systemd.recv(999) != b"STOPPING=1":
            pass
