"""Reconciling with the queue of a real schedd."""

import os
import time
from datetime import datetime

import pytest

from condor_ledger.record.observations import Observed
from condor_ledger.store.event_chunks import unpack
from tests.support.logtext import JobLog
from tests.support.record import select
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

CONFIG = 'attributes = ["TIER"]\n[queue]\ninterval = "1s"\ntimeout = "2s"\n'
EXECUTING = "JobStatus == 2 && JobCurrentStartExecutingDate >= JobCurrentStartDate"
SCHEDD_UP = "condor_ledger_schedd_up"


def jobs(daemon):
    return {job["job_id"]: job for job in select(daemon.database, "SELECT * FROM jobs")}


def attempts(daemon, job_id):
    return select(daemon.database, "SELECT * FROM attempts WHERE job_id = ? ORDER BY attempt", job_id)


def wait_for(daemon, field, expected):
    def found():
        return {job_id: job[field] for job_id, job in jobs(daemon).items() if job_id in expected}

    wait_until(lambda: found() == expected, lambda: f"{expected}, not {found()}", 40, 0.1)


def observations(daemon):
    """Without the looks at the ads of jobs that have unread stretches, which come with time."""
    stored = select(daemon.database, "SELECT events FROM event_runs")
    return sum(isinstance(event, Observed) for row in stored for event in unpack(row["events"]))


def test_jobs_from_before_the_log_are_taken_from_the_queue_and_go_on_in_the_log(start_pool, start_daemon):
    pool = start_pool()
    running = pool.submit(**{"MY.TIER": '"Low"'})
    idle, held, on_hold = (
        pool.submit(requirements=False),
        pool.submit(requirements=False),
        pool.submit(hold=True),
    )
    pool.run("condor_hold", held)
    ad = pool.wait_for_job(running, EXECUTING)
    os.truncate(pool.event_log, 0)
    daemon = start_daemon(config=CONFIG, env=pool.environment)
    wait_for(daemon, "state", {running: "running", idle: "idle", held: "held", on_hold: "held"})
    before, (attempt,) = jobs(daemon), attempts(daemon, running)
    assert (before[running]["owner"], before[running]["global_job_id"]) == (ad["Owner"], ad["GlobalJobId"])
    assert datetime.fromisoformat(attempt["started_at"]).timestamp() == ad["JobCurrentStartExecutingDate"]
    assert attempt["host"] == ad["RemoteHost"].partition("@")[2]
    assert before[running]["attributes"] == '{"TIER":"Low"}'
    wait_until(
        lambda: jobs(daemon)[running]["wall_seconds"] > attempt["wall_seconds"] + 1,
        "the job to count on, by the schedd's word alone",
    )

    # An edit shows that a pass has run, and must be all that the pass stored.
    stored = observations(daemon)
    for tier in ("Mid", "High"):
        pool.run("condor_qedit", idle, "TIER", f'"{tier}"')
        wait_for(daemon, "attributes", {idle: f'{{"TIER":"{tier}"}}'})
        daemon.stop()
        daemon.start()
    assert observations(daemon) == stored + 2

    pool.run("condor_release", on_hold)
    pool.run("condor_rm", running, idle, held)
    later = pool.submit(hold=True)
    expected = {running: "removed", idle: "removed", held: "removed", on_hold: "running", later: "held"}
    wait_for(daemon, "state", expected)
    assert len(daemon.rows("jobs")) == 5
    assert all(jobs(daemon)[job_id]["job_key"] == job["job_key"] for job_id, job in before.items())
    assert [(a["attempt_key"], a["outcome"]) for a in attempts(daemon, running)] == [
        (attempt["attempt_key"], "removed")
    ]
    assert len(attempts(daemon, on_hold)) == 1


def test_short_jobs_never_pass_for_gone(pool, start_daemon):
    daemon = start_daemon(config=CONFIG.replace('"1s"', '"0.2s"'), env=pool.environment)
    cluster = pool.submit(count=40, arguments=0).partition(".")[0]
    seen = set()

    def all_completed():
        rows = select(daemon.database, "SELECT state, attempts FROM job_rows WHERE cluster = ?", int(cluster))
        seen.update(row["state"] for row in rows)
        return rows == [{"state": "completed", "attempts": 1}] * 40

    wait_until(all_completed, lambda: f"40 completed jobs: {jobs(daemon)}")
    assert "gone" not in seen
    assert daemon.metric("condor_ledger_attempts_total", outcome="vanished") == 0


def test_own_logs_bring_no_other_jobs_and_only_this_schedd_s_job_goes_unseen(pool, start_daemon, tmp_path):
    log = pool.work_directory() / "own.log"
    own, other = pool.submit(log=log), pool.submit("bob", requirements=False)
    wait_until(lambda: "Job executing" in log.read_text(), "the 001")
    cut_off = tmp_path / "copy.log"
    cut_off.write_text(log.read_text())
    JobLog("9000.0", time.time() - 600).submit().execute(5).append_to(cut_off)
    daemon = start_daemon(cut_off, config=CONFIG, env=pool.environment)
    wait_for(daemon, "owner", {own: pool.account("alice").name})
    pool.run("condor_rm", own)
    wait_for(daemon, "state", {own: "removed", "9000.0": "running"})  # the schedd's history tells
    assert [attempt["outcome"] for attempt in attempts(daemon, own)] == ["removed"]
    assert other not in jobs(daemon)


def test_logs_are_discovered_from_the_queue(pool, start_daemon, tmp_path):
    work = pool.work_directory()
    (work / "one.dag").write_text(
        "JOB A {\nexecutable = /bin/sleep\narguments = 600\nrequirements = false\n}\n"
    )
    daemon = start_daemon(
        tmp_path, config=CONFIG + "discover_logs = true", env=pool.environment, launcher=pool.launcher
    )
    pool.run("condor_submit_dag", "-f", "one.dag", user="alice")
    script, flag = pool.until_told("found")
    job = pool.submit(log="found.log", executable=script)
    wanted = {str(work / "found.log"), str(work / "one.dag.nodes.log")}
    wait_until(lambda: wanted <= {row["source"] for row in daemon.rows("status")}, "both logs")
    flag.touch()
    wait_for(daemon, "state", {job: "completed"})
    assert [attempt["outcome"] for attempt in attempts(daemon, job)] == ["completed"]


def test_a_hung_or_absent_schedd_stalls_nothing(pool, start_daemon, tmp_path):
    log = JobLog("9000.0").submit().append_to(tmp_path / "log")
    daemon = start_daemon(tmp_path / "log", config=CONFIG.replace('"2s"', '"8s"'), env=pool.environment)
    for starts, fail in enumerate([pool.hang_schedd, pool.stop_schedd], 1):
        wait_until(lambda: daemon.metric(SCHEDD_UP) == 1, "the schedd to answer")
        fail()
        began = time.monotonic()
        log.execute(starts).append_to(tmp_path / "log")
        wait_for(daemon, "starts", {"9000.0": starts})
        assert daemon.get("/metrics")[0] == daemon.get("/readyz")[0] == 200
        assert time.monotonic() - began < 8  # or it has waited for the query to time out
        wait_until(lambda: daemon.metric(SCHEDD_UP) == 0, "the failure to show")
        if starts == 2:
            daemon.stop()
            daemon.start()
        pool.start_schedd()
    assert daemon.stop() == 0


@pytest.mark.parametrize("whole_queue", [True, False])
def test_a_job_stays_the_same_job_when_its_owner_edits_its_qdate(pool, start_daemon, whole_queue):
    log = pool.work_directory() / f"qdate-{whole_queue}.log"
    job = pool.submit(log=log)
    followed = pool.event_log if whole_queue else log
    config = f'{CONFIG}[[source]]\npath = "{followed}"\ntrusted = true\n'
    daemon = start_daemon(config=config, env=pool.environment)
    wait_for(daemon, "global_job_id", {job: pool.wait_for_job(job, EXECUTING)["GlobalJobId"]})
    for tier, shift in enumerate([86400, -86400]):
        pool.run("condor_qedit", job, f"QDate={int(time.time()) + shift}", f"TIER={tier}", user="alice")
        wait_for(daemon, "attributes", {job: f'{{"TIER":{tier}}}'})
    assert select(daemon.database, "SELECT state, attempts FROM jobs WHERE job_id = ?", job) == [
        {"state": "running", "attempts": 1}
    ]
