"""Transfers of common files: no jobs and no attempts, but part of their cluster's story."""

import json

import pytest

from tests.support.ledger import ledger, rows
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS
from tests.support.record import import_into, job_from, select

FAILING = RECORDINGS / "cases" / "common-files-failure.log"


def transfers(tmp_path, *logs):
    import_into(tmp_path / "db", *logs)
    columns = "job_id, host, result, cause, reason_code, ended_at - started_at"
    return [
        tuple(row.values()) for row in select(tmp_path / "db", f"SELECT {columns} FROM common_transfer_rows")
    ]


def test_failed_transfers_are_recorded_once_and_leave_the_job_idle(tmp_path):
    copy = tmp_path / "copy.log"
    copy.write_bytes(FAILING.read_bytes() + b"\n")
    assert transfers(tmp_path, FAILING, copy) == [("1.0", "wn1.example.org", "failed", "host", 1024, 900)] * 3
    assert select(tmp_path / "db", "SELECT state, attempts FROM jobs") == [{"state": "idle", "attempts": 0}]


def test_a_real_cluster(tmp_path):
    assert transfers(tmp_path, RECORDINGS / "htcondor-25" / "common-files.EventLog") == [
        ("3.0", "node-b.pool.test", "succeeded", None, None, 1),
        ("3.1", "node-a.pool.test", "succeeded", None, None, 1),
    ]


def test_json_has_no_proc_for_them(tmp_path):
    head = {"Cluster": 7, "Subproc": 0, "EventTime": "2026-12-01T08:00:00Z"}
    ads = [
        {**head, "Proc": 0, "EventTypeNumber": 0},
        {**head, "EventTypeNumber": 35},
        {**head, "EventTypeNumber": 47, "Type": "TransferStarted"},
        {**head, "EventTypeNumber": 21, "ExecuteHost": "data1@wn2", "CriticalError": 1, "ErrorMsg": "broken"},
    ]
    (tmp_path / "log").write_text("".join(json.dumps(ad, indent=4) + "\n" for ad in ads))
    assert transfers(tmp_path, tmp_path / "log") == [("7.0", "wn2", "failed", "host", None, 0)]


def shadow(*phases, job_id="1.-1000"):
    log = JobLog(job_id)
    for at, phase in enumerate(phases, 20):
        log.event(47, at, f"Common files event: Transfer{phase}\n\t{phase} transferring common files")
    return log


@pytest.mark.parametrize(
    ("events", "results"),
    [
        (shadow("Queued", "Started"), [None]),
        (shadow("Started", "Finished").evicted(900, 1009), ["succeeded"]),
        (shadow("Started", "Finished").starter_error(900).evicted(900, 1007), ["succeeded"]),
        (shadow("Started", "Finished", job_id="1.0"), ["succeeded"]),
        (shadow().starter_error(20).evicted(20, 1007).starter_error(22).evicted(22, 1007), ["failed"] * 2),
    ],
)
def test_the_running_job_is_not_touched(events, results):
    log = JobLog().submit().execute(10)
    log.records += events.records
    job = job_from(log)
    assert [transfer.result for transfer in job.common_transfers] == results
    assert [attempt.outcome for attempt in job.attempts] == ["running"]


def test_the_story_of_each_waiting_job_and_the_hosts_report_show_them(tmp_path):
    log = tmp_path / "jobs.log"
    submitted = FAILING.read_text().partition("...\n")[0]
    log.write_text(submitted.replace("(001.000", "(001.001") + "...\n" + FAILING.read_text())
    for job in ("1.0", "1.1"):
        story = ledger("show", job, "--log", log).stdout
        assert "common files: 3 transfers, 3 failed" in story
        assert " ".join(story.split()).count("failed to reach wn1.example.org") == 3
    (host,) = rows("report", "hosts", "--log", log)
    assert (host["host"], host["failures"]) == ("wn1.example.org", 3)
    assert "common files" in host["last_reason"]
