import time
from datetime import UTC, datetime

import pytest

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_names import parse_job_name
from condor_ledger.reports.over_limit import list_over_limit
from tests.reports.asking import database_of
from tests.reports.samples import NOON, Sample
from tests.support.ledger import ledger, rows
from tests.support.logtext import T0, JobLog
from tests.support.waiting import wait_until

DAY = 86400
RULE = """
[[rule]]
name = "runaway"
where = 'TIER =!= "Critical"'
clock = "attempt"
limit = "1h"
action = "hold"
"""


def test_the_daemons_list_is_filtered_like_any_other():
    sample = Sample()
    running = {"outcome": "running", "ended_at": None, "host": "wn2"}
    first = sample.job("1.0", {}, running, ended_at=None, state="running")
    second = sample.job("2.0", {}, ended_at=None, state="held", owner="bob")
    left = sample.job("3.0", {})
    for key, rule, since in ((first, "a", 3), (first, "b", 1), (second, "a", 2), (left, "a", 0)):
        violation = {
            "episode": "",
            "sentence": "why",
            "limit_seconds": 0,
            "read_at": NOON,
            "seconds": 0,
            "rate": 0,
        }
        sample.insert(
            "over_limit",
            job_key=key,
            rule=rule,
            since=NOON + since,
            action="hold",
            mode="observes",
            **violation,
        )

    def listed(**filters):
        return [
            (row.job_id, row.rule, row.host)
            for row in list_over_limit(sample.connection, Filters(**filters), NOON)
        ]

    assert listed() == [("1.0", "b", "wn2"), ("2.0", "a", None), ("1.0", "a", "wn2")]
    assert listed(owners=["bob"]) == listed(jobs=[parse_job_name("2")]) == [("2.0", "a", None)]
    assert listed(rules=["b"]) == listed(limit=1) == [("1.0", "b", "wn2")]
    assert listed(jobs=[parse_job_name("9")]) == []


def test_with_no_daemon_time_counts_only_as_far_as_the_record_reaches(tmp_path):
    short = JobLog("1.0").submit().execute(2 * DAY)
    done = JobLog("2.0").submit().execute(0).terminated(4 * DAY)
    long = JobLog("3.0").submit().execute(0, "wn7").image_size(4 * DAY)
    database = database_of(tmp_path, short, done, long)
    (row,) = rows("jobs", "--over-limit", "--db", database)
    assert (row["job_id"], row["rule"], row["host"]) == ("3.0", "long-attempt", "wn7")
    assert datetime.fromisoformat(row["over_since"]) == datetime.fromtimestamp(T0 + 3 * DAY, UTC)
    assert (row["clock_seconds"], row["limit_seconds"], row["mode"]) == (4 * DAY, 3 * DAY, "observes")
    printed = ledger("jobs", "--over-limit", "--db", database)
    assert "long-attempt: attempt 1 has run 4d 0h on wn7; the limit is 3d" in printed.stdout
    assert "by the built-in rules, as of 2026-09-25 14:13 UTC" in printed.stderr


def test_configured_rules_do_not_judge_a_job_whose_attribute_was_not_recorded(tmp_path):
    logs = [JobLog(f"{n}.0").submit().execute(0) for n in (1, 2, 3)]
    logs[0].ad(0, 1, TIER="Low")
    logs[1].ad(0, 1, TIER="Critical")
    database_of(tmp_path, *logs[:2], logs[2].image_size(DAY))
    (tmp_path / "config.toml").write_text(RULE)
    options = ["--log", tmp_path / "jobs.log", "--config", tmp_path / "config.toml", "--format", "csv"]
    printed = ledger("jobs", "--over-limit", *options)
    assert [line.split(",")[2] for line in printed.stdout.splitlines()] == ["job_id", "1.0"]
    assert "not recorded for 1 job" in printed.stderr


@pytest.mark.slow
def test_a_running_daemon_answers_unless_other_rules_are_named(tmp_path, start_daemon):
    log = JobLog(start=time.time() - 7200).submit().execute(0).ad(0, 1, TIER="Low").image_size(7190)
    daemon = start_daemon(log.write(tmp_path / "job.log"), config=RULE)
    (row,) = wait_until(lambda: daemon.rows("jobs", "--over-limit"), "the job to be listed")
    assert (row["rule"], row["mode"]) == ("runaway", "observes")
    (tmp_path / "other.toml").write_text(RULE.replace("runaway", "other") + "enforce = true")
    (row,) = daemon.rows("jobs", "--over-limit", "--config", tmp_path / "other.toml")
    assert (row["rule"], row["mode"]) == ("other", "blocked")
    assert "trial of --config" in row["detail"]
