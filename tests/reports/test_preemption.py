from collections import Counter

import pytest

from condor_ledger.errors import UsageError
from tests.reports.asking import ask, database_of, keyed, runs_in
from tests.reports.samples import Sample
from tests.support.logtext import T0, JobLog
from tests.support.paths import RECORDINGS
from tests.support.record import import_into

AGES = ("under_10_minutes", "from_10_minutes_to_24_hours", "over_24_hours", "age_unknown")
WAITS = ("waits", "median_wait_seconds", "p90_wait_seconds", "longest_wait_seconds")


def test_a_recording_agrees_with_a_second_reading(tmp_path):
    log = RECORDINGS / "lifecycle" / "EventLog"
    import_into(tmp_path / "ledger.db", log, year=2026)
    report = ask("preemption", tmp_path / "ledger.db")
    tiers, runs = keyed(report), runs_in(log)
    preempted = [run for run in runs if run.ad.get("TIER") == "Low" and run.ending == 4]
    assert tiers["Low"]["evictions"] == tiers["Low"]["by_pool"] == len(preempted) == 2
    assert round(tiers["Low"]["lost_core_hours"] * 3600) == sum(run.core_seconds for run in preempted)
    started = Counter(run.ad.get("TIER") for run in runs)
    assert (tiers["Low"]["waits"], tiers["Critical"]["waits"]) == (started["Low"], started["Critical"])
    assert tiers["Low"]["before_min_run_time"] is None
    assert "UserLogExecuteEventAttrs" in report.notes[0]


def test_evictions_by_age_and_cause():
    sample = Sample()
    ages = [{"wall_seconds": seconds} for seconds in (599, 600, 86400, 86401, None)]
    others = [{"cause": cause} for cause in ("user", "policy", "ledger", "host")]
    sample.job("1.0", *ages, {"outcome": "requeued", "cause": "job"}, attributes={"TIER": "Low"})
    sample.job("2.0", *others, attributes={"tier": "High"})
    report = ask("preemption", sample.connection)
    assert keyed(report, *AGES) == {"Low": (1, 2, 1, 1), "High": (4, 0, 0, 0)}
    causes = [f"by_{who}" for who in ("pool", "user", "policy", "ledger", "other")]
    assert keyed(report, *causes) == {"Low": (5, 0, 0, 0, 0), "High": (0, 1, 1, 1, 1)}
    assert report.totals["evictions"] == 9


def test_evictions_before_the_machines_min_run_time(tmp_path):
    log = JobLog().submit().execute(0, minruntimehours=0.5).evicted(1799)
    log.execute(2000, MinRunTimeHours=0.5).evicted(3800).execute(4000).evicted(4001)
    report = ask("preemption", database_of(tmp_path, log))
    assert keyed(report, "evictions", "with_min_run_time", "before_min_run_time") == {None: (3, 2, 1)}
    assert "None of these jobs has TIER" in report.notes[0]
    assert "unknown for 1 eviction." in report.notes[1]


def test_a_wait_begins_at_submission_eviction_or_release(tmp_path):
    log = JobLog().submit().ad(0, 0, Class="a").input_started(10).execute(50).evicted(100)
    log.execute(120).held(200).released(1000).execute(1030).terminated(1100)
    starved = JobLog("2.0").submit(100).ad(100, 0, Class="b").ad(1100, 0, Class="b")
    database = database_of(tmp_path, log, starved)
    report = ask("preemption", database, "class")
    assert keyed(report, *WAITS) == {"a": (3, 20, 30, 30), "b": (0, None, None, None)}
    assert keyed(report, "still_waiting", "longest_still_waiting_seconds")["b"] == (1, 1000)
    later = ask("preemption", database, "class", since=T0 + 110, until=T0 + 500)
    assert keyed(later, "evictions", *WAITS)["a"] == (0, 1, 20, 20, 20)


def test_the_result_filter_goes_by_the_job():
    sample = Sample()
    sample.job("1.0", {}, {}, owner="alice", state="completed", result="failed")
    sample.job("2.0", {}, owner="bob", state="completed", result="succeeded")
    sample.job("3.0", owner="carol", state="idle", ended_at=None)
    report = ask("preemption", sample.connection, "owner", results=["failed"])
    assert keyed(report, "evictions", "waits") == {"alice": (2, 2)}


def test_lost_hours_are_a_lower_bound_without_a_start_or_a_core_count():
    sample = Sample()
    sample.job("1.0", {"cpus": 1}, owner="whole")
    sample.job("2.0", {"cpus": 1, "started_at": None, "wall_seconds": None}, owner="no start")
    sample.job("3.0", {}, owner="no cores")
    report = ask("preemption", sample.connection, "owner")
    assert keyed(report, "at_least") == {"whole": (False,), "no start": (True,), "no cores": (True,)}


@pytest.mark.parametrize("by", [["Nonesuch"], ["TIER", "owner"]])
def test_a_wrong_tier_is_refused(by):
    with pytest.raises(UsageError, match="group"):
        ask("preemption", Sample().connection, *by)
