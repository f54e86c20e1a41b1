import os
import time

from tests.support.ledger import ledger, rows
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS
from tests.support.waiting import wait_until

ATTEMPTS = "condor_ledger_attempts_total"


def wait_for_outcomes(daemon, expected):
    def outcomes():
        return [attempt["outcome"] for attempt in daemon.rows("attempts")]

    wait_until(lambda: outcomes() == expected, lambda: f"{expected}, not {outcomes()}")


def test_it_is_woken_by_the_file_system_and_resumes_after_sigterm(tmp_path, start_daemon):
    path = tmp_path / "job.log"
    log = JobLog().submit().append_to(path)
    daemon = start_daemon(path, config='poll = "1h"')
    log.execute(5).evicted(9).execute(20).append_to(path)
    wait_for_outcomes(daemon, ["evicted", "running"])
    assert daemon.get("/healthz") == (200, "ok\n")
    assert daemon.metric("condor_ledger_jobs", state="running") == 1
    assert daemon.stop() == 0

    log.terminated(30).append_to(path)
    daemon.start()
    wait_for_outcomes(daemon, ["evicted", "completed"])
    assert daemon.metric("condor_ledger_events_total") == 5
    assert daemon.metric(ATTEMPTS, outcome="evicted", cause="pool") == 1
    assert daemon.metric(ATTEMPTS) == 2
    assert "Traceback" not in daemon.output()


def test_an_ending_is_counted_only_once_it_has_settled(tmp_path, start_daemon):
    path = tmp_path / "job.log"
    recent = JobLog("1.0", time.time()).submit().execute(0).evicted(0).append_to(path)
    JobLog("2.0", time.time() - 60).submit().execute(0).evicted(0).append_to(path)
    daemon = start_daemon(path, config='poll = "0.2s"')
    wait_until(lambda: daemon.metric(ATTEMPTS) == 1, "the older ending to settle")
    recent.aborted(1).append_to(path)
    wait_until(lambda: daemon.metric(ATTEMPTS, outcome="removed") == 1, "the removal to be counted")
    assert daemon.metric(ATTEMPTS, outcome="evicted") == 1


def test_import_and_rebuild_leave_the_counters_alone(tmp_path, start_daemon):
    daemon = start_daemon(JobLog().submit().execute(1).terminated(2).write(tmp_path / "job.log"))
    daemon.stop()
    ledger("import", RECORDINGS / "lifecycle", "--db", daemon.database)
    ledger("rebuild", "--db", daemon.database)
    daemon.start()
    assert daemon.metric(ATTEMPTS) == 1


def test_a_running_attempt_counts_up_to_now_only_while_it_is_followed(tmp_path, start_daemon):
    daemon = start_daemon(
        JobLog("1.0", time.time() - 1000).submit().execute(0).image_size(10).write(tmp_path / "log")
    )
    assert daemon.rows("attempts")[0]["wall_seconds"] >= 1000
    assert daemon.rows("jobs")[0]["wall_seconds"] >= 1000
    daemon.stop()
    assert daemon.rows("attempts")[0]["wall_seconds"] == 10


def test_with_no_options_import_and_queries_meet_in_the_user_s_database():
    ledger("import", RECORDINGS / "lifecycle" / "ckpt.log")
    assert [job["job_id"] for job in rows("jobs")] == ["2.0"]


def test_one_bad_configured_source_does_not_keep_the_others_from_being_read(tmp_path, start_daemon):
    good = JobLog().submit().execute(1).write(tmp_path / "job.log")
    os.mkfifo(tmp_path / "pipe")
    sources = "".join(f'[[source]]\npath = "{path}"\n' for path in (tmp_path / "pipe", good))
    daemon = start_daemon(config=sources, wait_ready=False)
    wait_until(lambda: "follows" in daemon.output(), "the start")
    wait_for_outcomes(daemon, ["running"])
    assert f"warning: {tmp_path / 'pipe'}" in daemon.output()
