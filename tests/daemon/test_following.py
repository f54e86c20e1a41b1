import os
import time

import pytest

from tests.history import ads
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
    log = JobLog(start=time.time() - 60).submit().append_to(path)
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


@pytest.mark.parametrize(("has_ad", "outcome"), [(True, "evicted"), (False, "vanished")])
def test_a_history_that_is_named_has_its_say_before_an_ending_is_counted(
    tmp_path, start_daemon, has_ad, outcome
):
    start = int(time.time()) + 120  # endings that only the history tells are counted from the first start on
    log = JobLog(start=start).submit().execute(5).execute(100).terminated(200).write(tmp_path / "job.log")
    told = [ads.evicted(1, 5, 50, start=start)] * has_ad + [ads.exited(2, 100, 200, start=start)]
    daemon = start_daemon(log, ads.write(tmp_path / "epoch_history", *told))
    wait_until(lambda: daemon.metric(ATTEMPTS) == 2, daemon.output)
    assert daemon.metric(ATTEMPTS, outcome=outcome) == 1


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


def test_junk_by_itself_is_reported_once_as_import_reports_it(tmp_path, start_daemon):
    path = tmp_path / "job.log"
    log = JobLog().submit().append_to(path)
    offset, daemon = path.stat().st_size, start_daemon(path)

    def damage():
        (source,) = daemon.rows("status")
        return [(each["offset"], each["length"]) for each in source["damage_list"]], source["lag_bytes"]

    for length in (1000, 2000):
        with path.open("a") as file:
            file.write("x" * 1000)
        wait_until(lambda length=length: damage() == ([(offset, length)], 0), damage)
        daemon.stop()
        daemon.start()
    log.execute(5).append_to(path)
    wait_for_outcomes(daemon, ["running"])
    assert daemon.rows("status")[0]["damage_list"] == rows("status", "--log", path)[0]["damage_list"]
    assert daemon.metric("condor_ledger_damaged_records_total") == 1


@pytest.mark.parametrize("down", [False, True])
def test_logs_deleted_from_a_directory_are_missing_and_a_gap_if_in_use(tmp_path, start_daemon, down):
    (logs := tmp_path / "logs").mkdir()
    done = JobLog("1.0").submit().execute(1).terminated(2).write(logs / "done.log")
    in_use = JobLog("2.0").submit().execute(1).write(logs / "in-use.log")
    daemon = start_daemon(logs)
    if down:
        daemon.stop()
    done.unlink()
    in_use.unlink()
    if down:
        daemon.start()

    def standing():
        return [(each["missing"], each["gaps"], each["lag_bytes"]) for each in daemon.rows("status")]

    wait_until(lambda: standing() == [(True, 0, 0), (True, 1, 0)], standing)
    assert daemon.metric("condor_ledger_log_gaps_total") == 1
    assert f"warning: {in_use} was deleted" in daemon.output()
    assert "missing" in daemon.get("/")[1]
    assert ("not followed" if down else "awaited") in ledger("status", "--db", daemon.database).stdout
    assert daemon.get("/readyz")[0] == 200


def test_a_real_job_s_deleted_log_is_a_gap_until_its_end_has_been_read(pool, start_daemon):
    path = pool.work_directory() / "deleted.log"
    job = pool.submit(log=path)
    daemon = start_daemon(path)
    wait_until(lambda: daemon.rows("jobs", "--state", "running"), "the job to run", 60)
    path.unlink()
    wait_until(lambda: daemon.rows("status")[0]["gaps"] == 1, "the gap")
    pool.run("condor_rm", job)
    wait_for_outcomes(daemon, ["removed"])
    wait_until(lambda: daemon.rows("status")[0]["gaps"] == 0, "the gap to be taken back", 60)
    assert [each["state"] for each in daemon.rows("jobs")] == ["removed"]
