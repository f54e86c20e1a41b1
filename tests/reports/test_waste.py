import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from condor_ledger.errors import UsageError
from tests.reports.asking import ask, case, database_of, keyed, runs_in
from tests.reports.samples import NOON, Sample
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS
from tests.support.record import import_into

HOUR = 3600
TIMES = ("kept_core_hours", "lost_core_hours")


def run(start, hours, kept=0, **others):
    """An attempt that began `start` hours after noon."""
    begin, end = int(NOON + start * HOUR), int(NOON + (start + hours) * HOUR)
    times = {"opened_at": begin, "started_at": begin, "ended_at": end, "last_seen_at": end}
    return times | {"wall_seconds": end - begin, "kept_seconds": int(kept * HOUR), "cpus": 1} | others


def with_jobs(*attempts, **fields):
    sample = Sample()
    for number, attempt in enumerate(attempts, 1):
        sample.job(f"{number}.0", attempt, **fields)
    return sample.connection


def test_a_recording_agrees_with_a_second_reading(tmp_path):
    log = RECORDINGS / "rotation-text" / "jobs.log"
    import_into(tmp_path / "ledger.db", log)
    runs, kept, lost = runs_in(log), Counter(), Counter()
    for each in runs:
        (kept if each.exit_code == 0 else lost)[each.host] += each.core_seconds
    report = ask("waste", tmp_path / "ledger.db", "host")
    seconds = {host: [round(hours * HOUR) for hours in both] for host, both in keyed(report, *TIMES).items()}
    assert seconds == {host: [kept[host], lost[host]] for host in kept}
    assert report.totals["attempts"] == len(runs) == 244


def test_an_attempt_is_cut_at_the_windows_edges_and_keeps_what_it_checkpointed():
    ledger = with_jobs(run(0, 10, kept=6, cpus=4, gpus=2))
    columns = (*TIMES, "kept_gpu_hours", "lost_gpu_hours")
    assert keyed(ask("waste", ledger), *columns) == {"alice": (24, 16, 12, 8)}
    cut = ask("waste", ledger, since=NOON + 5 * HOUR, until=NOON + 8 * HOUR)
    assert keyed(cut, *columns) == {"alice": (4, 8, 2, 4)}
    assert not ask("waste", ledger, since=NOON + 11 * HOUR).rows


def test_lost_time_is_put_down_to_who_ended_the_attempt():
    causes = ("pool", "host", "network", "user", "job", "policy", "ledger", "unknown")
    report = ask("waste", with_jobs(*(run(0, 2**n, cause=cause) for n, cause in enumerate(causes))))
    blame = [report.rows[0][f"lost_to_{who}_core_hours"] for who in ("pool", "users", "policy", "unknown")]
    assert blame == [1 + 2 + 4, 8 + 16, 32 + 64, 128]


def test_days_are_local_and_follow_summer_time(monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Berlin")
    time.tzset()
    start = (datetime(2026, 3, 28, 21, tzinfo=UTC).timestamp() - NOON) / HOUR  # 22:00 there
    report = ask("waste", with_jobs(run(start, 30, kept=12)), "day")
    assert list(keyed(report, "attempts", *TIMES).items()) == [
        ("2026-03-28", (1, 2, 0)),
        ("2026-03-29", (1, 10, 13)),
        ("2026-03-30", (1, 0, 5)),
    ]
    assert report.totals["attempts"] == 1


def test_hours_begin_on_the_local_hour(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kolkata")
    time.tzset()
    report = ask("waste", with_jobs(run(0, 3)), "hour", until=NOON + HOUR)
    assert keyed(report, "lost_core_hours") == {"2026-03-10 17:00": (0.5,), "2026-03-10 18:00": (0.5,)}


def test_running_time_after_the_last_checkpoint_is_neither_kept_nor_lost(tmp_path):
    log = JobLog().submit().execute(0, Cpus=2).checkpointed(HOUR).image_size(4 * HOUR)
    report = ask("waste", database_of(tmp_path, log))
    assert keyed(report, *TIMES, "unsaved_core_hours") == {None: (2, 0, 6)}
    assert "Owner in EVENT_LOG_JOB_AD_INFORMATION_ATTRS" in report.notes[0]


def test_what_the_logs_lack_is_said():
    unstarted = {"started_at": None, "wall_seconds": None, "kept_seconds": None}
    report = ask("waste", with_jobs(run(0, 2, cpus=None), unstarted, unstarted | {"executed": 0}), "TIER")
    assert keyed(report, "lost_core_hours", "attempts_without_cores", "attempts_without_start") == {
        None: (2, 1, 1)
    }
    tier, cores, start = report.notes
    assert "EVENT_LOG_JOB_AD_INFORMATION_ATTRS" in tier
    assert "no core count for 1 attempt" in cores
    assert "start of 1 attempt" in start


def test_only_the_rows_with_an_incomplete_attempt_are_lower_bounds():
    unstarted = {"started_at": None, "wall_seconds": None, "kept_seconds": None, "cpus": 1}
    ledger = with_jobs(
        run(0, 1, host="whole"),
        run(0, 1, host="no end", outcome="vanished", cause="unknown"),
        run(0, 1, host="no cores", cpus=None),
        unstarted | {"host": "no start", "executed": None},
        unstarted | {"host": "never ran", "executed": 0},
    )
    report = ask("waste", ledger, "host")
    assert {row["host"] for row in report.rows if row["at_least"]} == {"no end", "no cores", "no start"}
    assert (report.totals["at_least"], report.totals["attempts_without_end"]) == (True, 1)
    assert ask("waste", ledger, hosts=["whole"]).totals["at_least"] is False


@pytest.mark.parametrize(
    ("name", "failed", "hours"), [("every-job-fails", 4, 16), ("post-script-fails", 3, 6)]
)
def test_failures_keep_nothing_and_are_the_users_loss(tmp_path, name, failed, hours):
    database = case(tmp_path, name)
    columns = ("failed_attempts", *TIMES, "lost_to_users_core_hours")
    assert keyed(ask("waste", database, "result"), *columns) == {"failed": (failed, 0, hours, hours)}
    assert keyed(ask("waste", database, "outcome"), *columns) == {"completed": (failed, 0, hours, hours)}
    assert ask("waste", database, results=["failed"]).totals["attempts"] == failed
    assert not ask("waste", database, results=["succeeded"]).rows


@pytest.mark.parametrize(("name", "times"), [("rescheduled", 26), ("rescheduled-old-schedd", 2)])
def test_a_rescheduling_loses_nothing_and_is_no_eviction(tmp_path, name, times):
    database = case(tmp_path, name)
    report = ask("waste", database, "outcome")
    assert keyed(report, "attempts", "failed_attempts")["rescheduled"] == (times, 0)
    assert report.totals["lost_core_hours"] == 0
    assert ask("preemption", database).summary == "No evictions."


@pytest.mark.parametrize("name", ["waste", "hosts", "preemption", "claims", "resources"])
def test_a_report_says_so_if_its_own_jobs_have_a_guessed_year_or_zone(name):
    sample = Sample()
    sample.job("1.0", run(0, 1), owner="sure", inferred=["state"])
    sample.job("2.0", run(0, 1), owner="old", inferred=["year"])
    sample.job("3.0", run(0, 1), owner="far", inferred=["zone", "state"])

    def options_named(*owners):
        notes = " ".join(ask(name, sample.connection, owners=owners).notes)
        return [option for option in ("--year", "--timezone") if option in notes]

    assert [options_named(owner) for owner in ("sure", "old", "far")] == [[], ["--year"], ["--timezone"]]
    assert options_named() == ["--year", "--timezone"]


def test_a_parallel_job_is_shared_among_its_nodes():
    report = ask("waste", with_jobs(run(0, 1, cpus=6, host="a", node_hosts=["a", "b", "a"])), "host")
    assert keyed(report, "attempts", "lost_core_hours") == {"a": (1, 4), "b": (1, 2)}
    assert report.totals["attempts"] == 1


def test_a_host_known_by_address_and_by_name_is_one_row():
    ledger = with_jobs(run(0, 1, host="192.0.2.7"), run(0, 2, host="wn1", address="192.0.2.7"))
    assert keyed(ask("waste", ledger, "host"), "lost_core_hours") == {"wn1": (3,)}


def test_attributes_group_whatever_their_case_and_filters_apply():
    sample = Sample()
    sample.job("1.0", run(0, 1), attributes={"tier": "Low"})
    sample.job("2.0", run(0, 2), attributes={"Tier": "Low"})
    sample.job("3.0", run(0, 4, host="wn2"), attributes={"TIER": True}, owner="bob")
    assert keyed(ask("waste", sample.connection, "Tier"), "lost_core_hours") == {"true": (4,), "Low": (3,)}
    assert list(keyed(ask("waste", sample.connection, hosts=["wn1"]))) == ["alice"]
    limited = ask("waste", sample.connection, limit=1)
    assert (list(keyed(limited)), limited.totals["lost_core_hours"]) == (["bob"], 7)


@pytest.mark.parametrize("by", [["ownr"], ["a'b"], [""], ["day", "Day"], ["attempts"]])
def test_a_wrong_grouping_is_refused(by):
    with pytest.raises(UsageError, match="group by"):
        ask("waste", with_jobs(run(0, 1), attributes={"attempts": 1}), *by)


@pytest.mark.parametrize("name", ["waste", "hosts", "preemption", "claims", "resources"])
def test_a_window_is_found_through_the_index(name):
    ledger, statements = with_jobs(run(0, 1)), []
    ledger.set_trace_callback(statements.append)
    ask(name, ledger, since=NOON, until=NOON + HOUR)
    ledger.set_trace_callback(None)
    queries = [text for text in statements if "attempt_records" in text]
    steps = [row["detail"] for text in queries for row in ledger.execute(f"EXPLAIN QUERY PLAN {text}")]
    assert any("attempts_by_time" in step for step in steps)
    assert not [step for step in steps if step.startswith("SCAN") and "attempt_records" in step]
