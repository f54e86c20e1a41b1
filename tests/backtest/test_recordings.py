"""The figures are worked out from the times of the events in the recording."""

import math
from contextlib import closing
from pathlib import Path

import pytest

from condor_ledger.backtest.loader import Loader
from condor_ledger.backtest.playback import Playback
from condor_ledger.reports.window import Window
from condor_ledger.rules.settings import BreakerSettings, WorkSettings
from condor_ledger.store.reader import open_for_queries
from tests.backtest.trying import core_seconds, tried
from tests.support.record import import_into, select

RECORDINGS = Path(__file__).parents[1] / "recordings"


@pytest.fixture(scope="module", params=["lifecycle/EventLog", "lifecycle"])
def lifecycle(request, tmp_path_factory):
    database = tmp_path_factory.mktemp("lifecycle") / "ledger.db"
    import_into(database, RECORDINGS / request.param, timezone="UTC", year=2026)
    return database


def brief(hits):
    return [(hit.job_id, f"{hit.decided_at:%H:%M:%S}", core_seconds(hit)) for hit in hits]


def test_a_hold_saves_the_rest_of_the_job(lifecycle):
    hits, summary = tried(lifecycle, "hold", clock="attempt", limit="30s")
    # Attempts of 32, 40 and 79 seconds on one core. DAGMan, 18.0, ran for 41.
    assert brief(hits) == [("1.0", "10:17:15", 2), ("8.0", "10:18:08", 10), ("17.0", "10:21:41", 49)]
    assert hits[0].explanation == "r: attempt 3 has run 30s on node-a.pool.test; the limit is 30s"
    assert {hit.job_key for hit in hits} <= {
        row["job_key"] for row in select(lifecycle, "SELECT * FROM jobs")
    }
    assert summary == [
        "r: would have hit 3 of 32 jobs (3 hold).",
        "Went on to succeed: 1 of 3.",
        "Core-hours saved: 0.017 (what each job went on to use, to its end).",
        "The breaker would have stayed closed.",
        "Exempt: 1 scheduler universe job.",
    ]


def test_dagman_is_judged_when_a_rule_opts_in(lifecycle):
    hits, _ = tried(lifecycle, "hold", clock="attempt", limit="40s", scheduler_universe=True)
    assert brief(hits) == [("17.0", "10:21:51", 39), ("18.0", "10:23:13", 1)]


def test_a_removal_saves_later_attempts_and_a_vacate_only_its_own(lifecycle):
    keys = {"clock": "attempt", "limit": "8s", "where": "ClusterId == 1"}  # 10, 14 and 32 seconds
    assert brief(tried(lifecycle, "remove", **keys)[0]) == [("1.0", "10:16:23", 2 + 14 + 32)]
    assert list(map(core_seconds, tried(lifecycle, "vacate", **keys)[0])) == [2 - 8, 6 - 8, 24 - 8]
    assert len(tried(lifecycle, "vacate", times=1, **keys)[0]) == 1
    hits, _ = tried(lifecycle, "retry_elsewhere", **keys)
    assert [hit.action for hit in hits] == ["retry_elsewhere", "retry_elsewhere", "hold"]
    assert hits[2].explanation == (
        "r: attempt 3 has run 8s on node-a.pool.test; the limit is 8s, "
        "and it was already retried elsewhere twice"
    )


def test_suspension_puts_the_deadline_off(lifecycle):
    hits, _ = tried(lifecycle, "hold", clock="total", limit="15s", where="ClusterId == 5")
    assert brief(hits) == [("5.0", "10:16:38", 5)]  # 12 s less 2 suspended, then 5 from 10:16:33


def test_work_follows_the_speed_of_the_host(lifecycle):
    config = {"work": WorkSettings(reference=1_000_000)}
    hits, _ = tried(lifecycle, "hold", config=config, clock="work", limit="40s", where="ClusterId == 2")
    assert brief(hits) == [("2.0", "10:16:34", 2)]  # 9 s kept at four times the speed, then 4 from 10:16:30


def test_an_attempt_that_had_vanished_is_not_hit(lifecycle):
    hits, _ = tried(lifecycle, "notify", clock="attempt", limit="5s", where="ClusterId == 7")
    assert brief(hits) == [("7.0", "10:17:35", 0)]


def test_an_unknown_tier_is_not_taken_for_an_undefined_one(lifecycle):
    hits, summary = tried(lifecycle, "hold", clock="attempt", limit="1s", where='TIER =!= "Critical"')
    # TIER shows from cluster 11 to 17. 12 is Critical, and 15 has none.
    assert {hit.job_id for hit in hits} == {*(f"11.{proc}" for proc in range(8)), "15.0", "17.0"}
    assert "Could not be judged: 9 jobs, for want of an attribute." in summary


def test_room_is_made_once_for_each_waiting_job(lifecycle):
    keys = {"where": 'TIER == "Low"', "for_job": 'TIER == "Critical"', "waited": 2}
    hits, _ = tried(lifecycle, "make_room", clock="attempt", limit="3s", **keys)
    assert [hit.for_job_id for hit in hits] == ["12.0", "12.1"]
    assert brief(hits) == [("11.0", "10:19:38", 0), ("11.1", "10:19:38", 0)]
    assert hits[0].explanation == (
        "r: attempt 1 has run 6s on node-b.pool.test; the limit is 3s, and job 12.0 has waited 2s"
    )


def test_it_says_when_the_breaker_would_have_opened(lifecycle):
    config = {"breaker": BreakerSettings(per_owner=2)}
    hits, summary = tried(lifecycle, "hold", config=config, clock="attempt", limit="30s")
    assert [hit.breaker_open for hit in hits] == [False, False, True]
    assert summary[3] == (
        "The breaker would have opened at 2026-12-25 10:21 UTC, on job 17.0 of alice, and blocked 1 action. "
        "These figures leave it out."
    )


@pytest.mark.parametrize("name", ["lifecycle", "scenarios", "parallel", "black-hole", "restart-and-move"])
def test_playing_a_story_to_its_end_gives_its_record(name, tmp_path):
    def outline(job):
        return job.state, [(a.opened_at, a.ended_at, a.outcome, a.checkpoints) for a in job.attempts]

    summary = import_into(tmp_path / "ledger.db", RECORDINGS / name, timezone="UTC", year=2026)
    with closing(open_for_queries(tmp_path / "ledger.db")) as ledger:
        stories = [story for stories in Loader(ledger, Window()).jobs() for story in stories]
    assert len(stories) == summary.jobs
    for story in stories:
        playback = Playback(story, {}, ())
        while playback.next_change_at < math.inf:
            playback.advance(playback.next_change_at)
        assert outline(playback.job) == outline(story.final)
