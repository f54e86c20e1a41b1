import os
import socket
import time

from tests.support.logtext import JobLog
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
