"""A job that is idle for 300 s, held for 600 s and idle for 100 s has waited 400 s, wherever one looks."""

import csv
import re

import pytest

from tests.support.http import ask
from tests.support.ledger import Daemon, ledger
from tests.support.logtext import JobLog
from tests.support.record import select


def interrupted(job_id, owner):
    return JobLog(job_id).submit().ad(0, 0, Owner=owner).held(300).released(900)


def on_one_claim(proc, start, end):
    log = JobLog(f"2.{proc}").submit(start).ad(start, 0, Owner="alice")
    return log.execute(start).ad(start, 1, PublicClaimId="<192.0.2.7:9618>#1#17#...").terminated(end)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """alice's jobs never wait, and reuse one claim for all the time that bob's is in the queue."""
    directory = tmp_path_factory.mktemp("waits")
    logs = [
        interrupted("1.0", "bob").execute(1000).terminated(1100),
        *(on_one_claim(proc, *span) for proc, span in enumerate([(-10, 0), (0, 500), (500, 1100)])),
    ]
    (path := directory / "jobs.log").write_text("".join(log.text for log in logs))
    running = Daemon(directory, config=f'[[source]]\npath = "{path}"\ntrusted = true\ntimezone = "UTC"')
    try:
        running.start()
        yield running
    finally:
        running.close()


def test_the_metric(daemon):
    assert daemon.metric("condor_ledger_queue_wait_seconds_sum") == 400


def test_the_view_json_csv_and_the_api(daemon):
    (in_view,) = select(daemon.database, "SELECT * FROM attempts WHERE job_id = '1.0'")
    (in_json,) = daemon.rows("attempts", "1.0")
    (in_api,) = ask(daemon, "/api/v1/jobs/1.0").json["attempt_list"]
    printed = ledger("attempts", "1.0", "--db", daemon.database, "--format", "csv").stdout
    (in_csv,) = csv.DictReader(printed.splitlines())
    assert [int(row["waited_seconds"]) for row in (in_view, in_json, in_api, in_csv)] == [400] * 4


def test_the_preemption_report(daemon):
    (row,) = daemon.rows("report", "preemption", "--owner", "bob")
    assert (row["waits"], row["longest_wait_seconds"]) == (1, 400)


def test_the_claims_report(daemon):
    (row,) = daemon.rows("report", "claims")
    assert (row["most_delayed_owner"], round(row["waited_job_hours"] * 3600)) == ("bob", 400)


def test_show(daemon):
    story = " ".join(ledger("show", "1.0", "--db", daemon.database).stdout.split())
    assert "Waited 6m 40s in the queue, not counting the time on hold" in story


def test_the_page(daemon):
    page = ask(daemon, "/jobs/1.0").text
    assert re.findall(r'data-label="waited">(.*?)<', page) == ["6m 40s"]
    assert re.findall(r"<title>Waiting (.*?),", page) == ["6m 40s"]


def test_a_job_that_is_still_idle_has_waited_as_long(tmp_path, start_daemon):
    log = interrupted("1.0", "bob").ad(1000, 13, Owner="bob").write(tmp_path / "job.log")
    printed = ledger("report", "preemption", "--log", log, "--format", "csv").stdout
    assert [row["longest_still_waiting_seconds"] for row in csv.DictReader(printed.splitlines())] == ["400"]
    assert re.findall(r"<title>Waiting (.*?),", ask(start_daemon(log), "/jobs/1.0").text) == ["6m 40s"]


def test_a_job_that_was_submitted_on_hold_is_shown_as_held_until_its_release(tmp_path, start_daemon):
    log = JobLog("1.0").submit().released(500).execute(520).terminated(600).write(tmp_path / "job.log")
    story = " ".join(ledger("show", "1.0", "--log", log).stdout.split())
    assert "Waited 20s in the queue, not counting the time on hold" in story
    page = ask(start_daemon(log), "/jobs/1.0").text
    assert set(re.findall(r"<title>((?:Waiting|On hold) .*?),", page)) == {"On hold 8m 20s", "Waiting 20s"}
