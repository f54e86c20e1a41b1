"""A database, logs and a daemon give the same answers, which are the command line's."""

import csv
import json
import shutil
import time
from contextlib import closing
from datetime import UTC, date, datetime, timedelta, timezone

import pandas as pd
import pytest

from condor_ledger import AmbiguousJob, Ledger, LedgerError, NoSuchJob, UsageError
from condor_ledger.api.rows import with_times
from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.filters import FILTERS
from tests.support.ledger import Daemon, rows
from tests.support.ledger import ledger as command
from tests.support.logtext import T0, JobLog
from tests.support.paths import RECORDINGS
from tests.support.rules import rule, wait_for_states
from tests.support.waiting import wait_until

LIFECYCLE = RECORDINGS / "lifecycle"
WAYS = ("logs", "database", "url")


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """Its record stands still: the recording is imported, and the log that it follows is empty."""
    site = tmp_path_factory.mktemp("site")
    (site / "empty.log").touch()
    with closing(Daemon(site, site / "empty.log", config="")) as daemon:
        command("import", LIFECYCLE / "EventLog", "--trusted", "--db", daemon.database)
        daemon.start()
        yield daemon


@pytest.fixture(scope="module")
def ways(daemon):
    with Ledger(logs=LIFECYCLE / "EventLog") as logs:
        yield {"logs": logs, "database": Ledger(daemon.database), "url": Ledger(url=daemon.url)}


@pytest.fixture(params=WAYS)
def ledger(ways, request):
    return ways[request.param]


def as_json(value):
    return json.loads(json.dumps(value, default=lambda moment: moment.isoformat().replace("+00:00", "Z")))


def ids(found):
    return " ".join(row["job_id"] for row in found)


def test_the_attempts_are_those_that_really_happened(ledger):
    with (LIFECYCLE / "expected.tsv").open() as table:
        expected = [
            (row["job_id"], int(row["attempt"]), row["host"], row["outcome"])
            for row in csv.DictReader(table, delimiter="\t")
        ]
    frame = pd.DataFrame(ledger.attempts())
    assert (
        list(frame[["job_id", "attempt", "host", "outcome"]].itertuples(index=False, name=None)) == expected
    )
    assert str(frame["started_at"].dt.tz) == "UTC"
    second = frame[frame["job_id"] == "2.0"].iloc[1]  # ckpt.log has it executing from 10:16:30
    assert second["started_at"] == datetime(2026, 12, 25, 10, 16, 30, tzinfo=UTC)


@pytest.mark.parametrize("name", ["jobs", "attempts"])
def test_a_list_is_the_command_s_in_each_way(ways, daemon, name):
    found = [getattr(ledger, name)() for ledger in ways.values()]
    assert found[0] == found[1] == found[2]
    assert as_json(found[0]) == daemon.rows(name)
    assert [each.columns for each in found] == [list(found[0][0])] * 3
    pd.testing.assert_frame_equal(pd.DataFrame(found[0]), pd.DataFrame(found[2]))


def test_a_story_is_the_command_s_in_each_way(ways, daemon):
    found = [ledger.story("2.0") for ledger in ways.values()]
    assert found[0] == found[1] == found[2] == ways["logs"].story(2)
    assert as_json([found[0]]) == daemon.rows("show", "2.0")
    assert found[2]["checkpoint_list"][0]["taken_at"] == datetime(2026, 12, 25, 10, 16, 19, tzinfo=UTC)


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_is_the_command_s_in_each_way(ways, daemon, name):
    printed = command("report", name, "--db", daemon.database, "--format", "json")
    found = [ledger.report(name) for ledger in ways.values()]
    assert found[0] == found[1] == found[2]
    assert as_json(found[0]) == json.loads(printed.stdout)
    assert found[0].columns == found[1].columns == found[2].columns != []
    assert found[0].notes == found[1].notes == found[2].notes
    assert "".join(f"note: {note}\n" for note in found[0].notes) == printed.stderr
    assert found[0].totals == found[1].totals == found[2].totals
    assert list(pd.DataFrame(found[2], columns=found[2].columns)) == found[0].columns


def test_a_summary_is_the_command_s_in_each_way(ways, daemon):
    found = [ledger.summary(11) for ledger in ways.values()]
    assert found[0] == found[1] == found[2] != []
    assert repr(found[0]) == repr(found[2])  # 3 and 3.0 would give a frame's column different types
    assert as_json(found[0]) == daemon.rows("summary", 11)


def test_a_dag_s_summary_is_the_same_through_a_daemon(tmp_path, start_daemon):
    for log in LIFECYCLE.glob("d.dag.*.log"):
        shutil.copy(log, tmp_path)
    here, there = Ledger(logs=tmp_path), Ledger(url=start_daemon(tmp_path).url)
    wait_until(lambda: there.attempts() == here.attempts(), "the daemon to read both logs")
    (summary,) = there.summary("d.dag")
    assert [len(node["tries"]) for node in summary["dag"]["nodes"]] == [1, 3]
    assert [summary] == here.summary("d.dag")


def test_a_summary_takes_several_names_and_filters(ledger):
    frame = pd.DataFrame(ledger.summary(11, 12, host="node-a"))
    assert frame[["name", "jobs"]].to_numpy().tolist() == [["11", 4], ["12", 1]]
    assert ledger.summary(11, host=[]) == []
    with pytest.raises(LedgerError, match="999"):
        ledger.summary(999)


def test_with_no_name_a_summary_covers_the_logs_or_the_caller_s_work(ways, monkeypatch):
    def jobs(way, **filters):
        return [each["jobs"] for each in ways[way].summary(**filters)]

    monkeypatch.setenv("LOGNAME", "carol")
    assert [jobs(way) for way in WAYS] == [[len(ways["logs"].jobs())], [], []]
    monkeypatch.setenv("LOGNAME", "alice")
    assert [jobs(way, since="2026-12-25", min_attempts=3) for way in WAYS] == [[2]] * 3


def test_a_report_s_times_are_datetimes(ledger):
    times = [row["last_failure_at"] for row in ledger.report("hosts") if row["failures"]]
    assert {moment.astimezone(UTC).date() for moment in times} == {date(2026, 12, 25)}


def test_totals_cover_the_rows_beyond_the_limit(ledger):
    report = ledger.report("waste", by=["host"], job=11, limit=1)
    assert ([row["attempts"] for row in report], report.totals["attempts"]) == ([5], 10)


def test_days_are_the_caller_s(ledger, monkeypatch):
    monkeypatch.setenv("TZ", "Pacific/Kiritimati")  # 10:16 UTC is 00:16 on the next day
    time.tzset()
    assert [row["day"] for row in ledger.report("waste", by="day", job="2.0")] == ["2026-12-26"]
    assert ids(ledger.jobs("2.0", since=date(2026, 12, 26))) == "2.0"


# 2.0's first attempt ended at 10:16:25 UTC, and its second opened at 10:16:29.
BETWEEN = datetime(2026, 12, 25, 11, 16, 27, tzinfo=timezone(timedelta(hours=1)))


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"job": ["3.0", 12], "host": "node-b"}, "3.0#2 12.0#1"),
        ({"job": pd.Series([4, 6]).to_numpy(), "owner": None, "attr": {}}, "4.0#1 6.0#1"),
        ({"outcome": {"Vanished", "disconnected"}}, "7.0#1 10.0#1"),
        ({"min_attempts": pd.Series([3])[0], "limit": 4}, "1.0#1 1.0#2 1.0#3 3.0#1"),
        ({"attr": {"TIER": "Low"}, "outcome": "evicted"}, "11.0#1 11.1#1"),
        ({"job": "2.0", "until": BETWEEN}, "2.0#1"),
        ({"job": "2.0", "since": pd.Timestamp(BETWEEN)}, "2.0#2"),
        ({"owner": ["--limit=1", "caf\xe9 'x'"]}, ""),
        ({"job": []}, ""),
    ],
)
def test_filters_take_python_s_values(ledger, filters, expected):
    found = ledger.attempts(**filters)
    assert " ".join(f"{row['job_id']}#{row['attempt']}" for row in found) == expected
    assert "outcome" in pd.DataFrame(found, columns=found.columns)


def test_a_timedelta_is_that_long_ago(tmp_path):
    for job, hours in (("1.0", 3), ("2.0", 1)):
        JobLog(job, time.time() - hours * 3600).submit().execute(1).terminated(9).append_to(tmp_path / "log")
    assert ids(Ledger(logs=tmp_path / "log").jobs(since=timedelta(hours=2))) == "2.0"


@pytest.mark.parametrize("key", FILTERS)
def test_each_filter_of_the_table_is_a_keyword(ways, key):
    row = FILTERS[key]
    samples = {"job": "1.0", "attr": "TIER=Low", "min_attempts": 2, "since": "1h", "until": "2020-01-01"}
    value = row.choices[0] if row.choices else samples.get(row.name, "nothing")
    name = "attempts" if "jobs" in row.applies_to else "actions"
    here, there = (getattr(ways[way], name)(**{row.name: value}) for way in ("database", "url"))
    assert here == there != ways["logs"].attempts()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda ledger: ledger.jobs(user="alice"), "jobs has no filter 'user'; use job, owner, "),
        (lambda ledger: ledger.jobs(rule="long"), "jobs has no filter 'rule'"),
        (lambda ledger: ledger.jobs(12.10), "job cannot be 12.1; write a job id in quotes"),
        (lambda ledger: ledger.jobs(owner=["alice", None]), "owner cannot be None"),
        (lambda ledger: ledger.jobs(owner="a\0b"), "owner cannot be"),
        (lambda ledger: ledger.jobs(state="lost"), "there is no state 'lost'; choose from"),
        (lambda ledger: ledger.jobs(since="never"), "'never' is not a time"),
        (lambda ledger: ledger.jobs(since=1790000000), "since takes a datetime"),
        (lambda ledger: ledger.jobs(limit=-1), "limit must be a whole number"),
        (lambda ledger: ledger.jobs("job.log"), "names no job.*logs="),
        (lambda ledger: ledger.story(11), "11 names 8 jobs"),
        (lambda ledger: ledger.report("loss"), "there is no report 'loss'; choose from waste"),
        (lambda ledger: ledger.report("hosts", by="owner"), "the hosts report cannot be grouped"),
        (lambda ledger: ledger.report("hosts", cause="pool"), "the hosts report has no filter 'cause'"),
        (lambda ledger: ledger.report("waste", by="colour"), "colour"),
        (lambda ledger: ledger.report("preemption", by=["TIER", "owner"]), "grouped by one"),
        (lambda ledger: ledger.report("waste", job=[]), "job is an empty list"),
    ],
)
def test_a_mistake_is_named(ledger, ask, message):
    with pytest.raises(UsageError, match=message):
        ask(ledger)


def test_no_such_job(ledger):
    with pytest.raises(NoSuchJob, match=r"there is no job 999\.0 in the record"):
        ledger.story("999.0")


def test_an_id_that_two_schedds_have_used(tmp_path, start_daemon):
    JobLog().submit(schedd="ap1.example.org").aborted(5).write(tmp_path / "one.log")
    JobLog(start=T0 + 99).submit(schedd="ap2.example.org", ip="192.0.2.2").write(tmp_path / "two.log")
    for ledger in (Ledger(logs=tmp_path), Ledger(url=start_daemon(tmp_path).url)):
        with pytest.raises(AmbiguousJob, match=r"2 different jobs have the id 1\.0") as raised:
            ledger.story("1.0")
        assert [ledger.story(each.job_key)["state"] for each in raised.value.candidates] == [
            "removed",
            "idle",
        ]


def test_actions_and_later_events_of_a_running_daemon(tmp_path, start_daemon):
    log = tmp_path / "job.log"
    log.touch()
    daemon = start_daemon(log, config=rule(limit="1s", enforce=False))
    ledgers = Ledger(daemon.database), Ledger(url=daemon.url)
    assert [ledger.jobs() for ledger in ledgers] == [[], []]
    JobLog(start=time.time() - 60).submit().execute(5).append_to(log)
    wait_for_states(daemon, ["observed"])
    for ledger in ledgers:
        (action,) = ledger.actions(rule="runaway")
        assert (action["job_id"], action["action"]) == ("1.0", "hold")
        assert as_json([action]) == daemon.rows("actions")
        assert ledger.story("1.0")["actions"] == [action]


def test_an_attribute_that_looks_like_a_time_stays_text():
    row = {"ended_at": "2026-12-25T10:00:00Z", "attributes": {"made_at": "2026-12-25T10:00:00Z"}}
    assert with_times([row]) == [
        {
            "ended_at": datetime(2026, 12, 25, 10, tzinfo=UTC),
            "attributes": {"made_at": "2026-12-25T10:00:00Z"},
        }
    ]


def test_a_history_is_a_log():
    history = RECORDINGS / "history/endings-23.9/history"
    found = Ledger(logs=history).jobs()
    assert ids(found) == "1.0 2.0 3.0 3.1 4.0 5.0 6.0"
    assert as_json(found) == rows("jobs", "--log", history)
