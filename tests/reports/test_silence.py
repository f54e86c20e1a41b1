"""When a job that has logged nothing is taken to go on."""

import time

import pytest

from condor_ledger.reports.job_details import read_job_detail
from tests.reports.samples import Sample
from tests.support.http import ask
from tests.support.ledger import ledger
from tests.support.logtext import JobLog
from tests.support.rules import rule
from tests.support.waiting import wait_until

HOUR, DAY = 3600, 86400
STATES = ("running", "idle", "silent")
OLDEST = "condor_ledger_oldest_running_attempt_start_time_seconds"


def running_job(*, job, log=None, followed=0, is_global=False, queue=None, daemon=0):
    """Each figure is how long ago: its last event, the log's, and when each party began or last looked."""
    sample, now = Sample(), int(time.time())
    open_ended = {"outcome": "running", "cause": None, "ended_at": None}
    times = {"last_seen_at": now - job, "running_as_of": now - job, "queued_at": None if queue is None else 1}
    key = sample.job("1.0", open_ended, state="running", ended_at=None, **times)
    zeros = "chain rank trusted offset size retired resume events unknown_events unknown_lines damaged"
    file = {f'"{name}"': 0 for name in zeros.split()} | {"log": "log", "path": "log", "owner": "alice"}
    file |= {"is_global": is_global, "followed_since": None if followed is None else now - followed}
    # The job's own file has been rotated since.
    for number, ago in enumerate([job, job if log is None else log], 1):
        sample.insert("files", file_id=number, number=number, last_at=now - ago, **file)
    sample.insert("event_runs", job_number=1 << 32, file_id=1, events=b"")
    for name, ago in {"daemon_seen_at": daemon, "queue_seen_at": queue}.items():
        if ago is not None:
            sample.insert("meta", name=name, value=now - ago)
    return sample.connection, key


@pytest.mark.parametrize(
    ("case", "counts_on", "is_silent"),
    [
        ({"job": HOUR}, True, False),
        ({"job": HOUR, "daemon": HOUR}, False, False),
        ({"job": HOUR, "followed": None}, False, False),
        ({"job": 658 * DAY}, False, True),
        ({"job": 2 * DAY}, False, True),
        ({"job": 10 * DAY, "followed": 11 * DAY}, True, False),
        ({"job": 658 * DAY, "followed": 659 * DAY}, False, True),
        ({"job": 3 * DAY, "log": HOUR}, True, False),
        ({"job": 658 * DAY, "log": HOUR}, False, True),
        ({"job": 40 * DAY, "log": HOUR, "is_global": True}, True, False),
        ({"job": 40 * DAY, "log": 30 * DAY, "followed": 50 * DAY, "is_global": True}, False, True),
        ({"job": 40 * DAY, "queue": 60}, True, False),
        ({"job": 40 * DAY, "queue": 60, "followed": None}, True, False),
        ({"job": 40 * DAY, "queue": 30 * DAY}, False, True),
    ],
    ids=str,
)
def test_a_running_job_counts_up_to_now_only_while_something_vouches_for_it(case, counts_on, is_silent):
    connection, key = running_job(**case)
    expected = pytest.approx(60 + case["job"], abs=50) if counts_on else 60
    for view in ("jobs", "attempts"):
        assert connection.execute(f"SELECT wall_seconds FROM {view}").fetchone()[0] == expected
    assert read_job_detail(connection, key).is_silent == is_silent


@pytest.mark.slow
def test_a_daemon_with_no_schedd_leaves_a_dead_job_at_its_last_event(tmp_path, start_daemon):
    long_ago = time.time() - 658 * DAY
    old, reused = tmp_path / "old.log", tmp_path / "reused.log"
    JobLog("1.0", long_ago).submit().execute(0).image_size(HOUR).append_to(old)
    JobLog("2.0", long_ago).submit().ad(0, 0, Owner="alice").append_to(old)
    JobLog("3.0", long_ago).submit().execute(0).image_size(HOUR).append_to(reused)
    JobLog("4.0", time.time() - 3 * HOUR).submit().execute(0).image_size(3 * HOUR - 5).append_to(reused)
    daemon = start_daemon(old, reused, config=rule(limit="2h", enforce=False))
    wait_until(lambda: daemon.rows("actions") and daemon.rows("jobs", "--over-limit"), daemon.output)

    assert [action["job_id"] for action in daemon.rows("actions")] == ["4.0"]
    assert [job["job_id"] for job in daemon.rows("jobs", "--over-limit")] == ["4.0"]
    judged_here = daemon.rows("jobs", "--over-limit", "--config", daemon.config_path)
    assert [job["job_id"] for job in judged_here] == ["4.0"]
    by_state = {state: daemon.metric("condor_ledger_jobs", state=state) for state in STATES}
    assert by_state == {"running": 1, "idle": 0, "silent": 3}
    assert daemon.metric(OLDEST) == pytest.approx(time.time() - 3 * HOUR, abs=600)
    walls = [job["wall_seconds"] for job in daemon.rows("jobs")]
    assert walls[:3] == [HOUR, 0, HOUR]
    assert walls[3] >= 3 * HOUR
    (waste,) = daemon.rows("report", "waste", "1")
    assert waste["unsaved_core_hours"] == 1
    (recent,) = daemon.rows("report", "waste", "--since", "7d")
    assert recent["attempts"] == 1
    (waits,) = daemon.rows("report", "preemption", "2")
    assert waits["longest_still_waiting_seconds"] == HOUR

    story = " ".join(ledger("show", "1.0", "--db", daemon.database).stdout.split())
    assert ": last seen running " in story
    assert "Ran at least 1h 0m" in story
    assert story.count("nothing has been logged since") == 1
    listed = ledger("jobs", "--db", daemon.database).stdout
    assert (listed.count("was running"), listed.count("was idle"), listed.count(">=1h 0m")) == (2, 1, 2)
    for path in ("/jobs/1.0", "/jobs/2.0", "/jobs", "/"):
        page = ask(daemon, path).text
        assert "last seen" in page
        assert "657d" not in page
        assert "658d" not in page


@pytest.mark.slow
def test_a_quiet_job_in_a_log_that_is_in_use_is_running_in_the_metrics(tmp_path, start_daemon):
    now, path = int(time.time()), tmp_path / "job.log"
    JobLog("1.0", now - 3 * DAY).submit().execute(0).append_to(path)
    JobLog("2.0", now).submit().append_to(path)
    daemon = start_daemon(path)
    wait_until(lambda: daemon.metric(OLDEST) == now - 3 * DAY, "the job to count")
    assert [daemon.metric("condor_ledger_jobs", state=state) for state in STATES] == [1, 1, 0]


@pytest.mark.slow
def test_another_job_with_its_id_in_a_global_log_does_not_bring_a_dead_job_to_life(tmp_path, start_daemon):
    now, old, live = int(time.time()), tmp_path / "old.log", tmp_path / "EventLog"
    JobLog("1.0", now - 658 * DAY).submit(0, "old.example.org", "192.0.2.9").execute(0).append_to(old)
    JobLog("1.0", now - 3 * HOUR).header().submit().execute(0).image_size(3 * HOUR - 5).append_to(live)
    daemon = start_daemon(old, live, config=rule(limit="2h", enforce=False))
    wait_until(lambda: len(daemon.rows("jobs")) == 2 and daemon.rows("actions"), daemon.output)
    jobs = {job["schedd"]: job for job in daemon.rows("jobs")}
    assert jobs["old.example.org"]["wall_seconds"] == 0
    assert [action["job_key"] for action in daemon.rows("actions")] == [jobs["ap.example.org"]["job_key"]]
