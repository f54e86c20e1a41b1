"""A replay knows of a job's siblings only what was known at the time."""

import weakref
from contextlib import closing

import pytest

from condor_ledger.backtest.playback import Playback
from condor_ledger.backtest.runner import run_backtest
from condor_ledger.config import Config, load_rules
from condor_ledger.reports.window import Window
from condor_ledger.rules import siblings
from condor_ledger.rules.siblings import Siblings
from condor_ledger.store.reader import open_for_queries
from tests.backtest.trying import tried
from tests.support.ledger import rows
from tests.support.logtext import T0
from tests.support.record import import_into
from tests.support.sweeps import as_one, ran, sweep

LEARNED = {"limit": "LedgerPeerLimit"}


@pytest.fixture
def stored(tmp_path):
    def store(*logs):
        import_into(tmp_path / "ledger.db", as_one(logs).write(tmp_path / "log"), timezone="UTC")
        return tmp_path / "ledger.db"

    return store


def when(hits):
    return [(hit.job_id, hit.decided_at.timestamp() - T0) for hit in hits]


def test_a_job_is_hit_at_the_limit_that_earlier_siblings_give(stored):
    hits, summary = tried(stored(*sweep(60, 60), ran("1.0", 9000, start=100)), "hold", **LEARNED)
    assert when(hits) == [("1.0", 700)]
    assert summary[0] == "r: would have hit 1 of 61 jobs (1 hold)."


def test_siblings_that_end_later_count_only_from_then(stored):
    later = sweep(60, 60, start=5000)
    hits, _ = tried(stored(ran("1.0", 9000), ran("1.99", 4000), *later), "hold", **LEARNED)
    assert when(hits) == [("1.0", 5060)]


def test_long_siblings_count_while_they_run(stored):
    assert tried(stored(*sweep(60, 60), *sweep(30, 9000, first=100)), "hold", **LEARNED)[0] == []


def test_siblings_that_ended_before_the_window_count_but_are_not_counted(stored):
    database = stored(*sweep(60, 60), ran("2.0", 60), ran("1.0", 9000, start=2000))
    hits, summary = tried(database, "hold", Window(since=T0 + 1000), **LEARNED)
    assert (when(hits), summary[0]) == ([("1.0", 2600)], "r: would have hit 1 of 1 job (1 hold).")


def test_a_job_is_hit_once(stored):
    again = ran("1.0", None).evicted(1000).execute(1100).terminated(5000)
    assert when(tried(stored(*sweep(60, 60), again), "vacate", **LEARNED)[0]) == [("1.0", 600)]


def test_the_summary_tells_of_jobs_that_had_no_limit(stored):
    assert tried(stored(*sweep(3, 60)), "hold", **LEARNED)[1] == [
        "r: would have hit 0 of 3 jobs.",
        "Too few siblings had finished to give a limit: 3 jobs.",
    ]


def test_a_straggler_is_listed_with_no_daemon(stored):
    database = stored(*sweep(60, 60), ran("1.0", None).image_size(900))
    (row,) = rows("jobs", "--over-limit", "--db", database)
    assert (row["job_id"], row["rule"], row["limit_seconds"]) == ("1.0", "straggler", 600)


def test_only_one_cluster_or_dag_is_in_memory_at_a_time(stored, monkeypatch):
    in_memory, note = [], Siblings.note

    def counting(self, job, now):
        note(self, job, now)
        in_memory.append(len(playing))

    playing, begin = weakref.WeakSet(), Playback.__init__
    monkeypatch.setattr(Playback, "__init__", lambda self, *rest: (playing.add(self), begin(self, *rest))[1])
    monkeypatch.setattr(Siblings, "note", counting)
    clusters = [log for cluster in (1, 3, 5) for log in sweep(40, 60, cluster)]
    in_dag = {"ad": {"DAGManJobId": 9}}
    nodes = [ran(f"{2 * n}.0", 60, node=f"fit_{n}", **in_dag) for n in range(1, 41)]
    database = stored(*clusters, *nodes, ran("3.0", 9000), ran("90.0", 9000, node="fit_0", **in_dag))
    assert when(tried(database, "hold", **LEARNED)[0]) == [("3.0", 600), ("90.0", 600)]
    assert max(in_memory) == 41


def test_checking_the_built_in_rules_gathers_no_siblings(stored, monkeypatch):
    database, config = stored(*sweep(3, 60)), Config()
    monkeypatch.setattr(siblings, "SiblingGroup", None)
    with closing(open_for_queries(database)) as db:
        assert run_backtest(db, config, load_rules(config, None), Window()).jobs == 3
