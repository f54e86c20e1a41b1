"""Trying rules on jobs that HTCondor 25 reschedules after each checkpoint."""

import pytest
from msgspec.structs import asdict

from condor_ledger.rules.settings import BUILT_IN_RULES
from tests.backtest.trying import core_seconds, tried
from tests.support.logtext import T0, JobLog
from tests.support.paths import RECORDINGS
from tests.support.record import import_into
from tests.support.rescheduling import piece


@pytest.fixture
def database(tmp_path):
    return tmp_path / "ledger.db"


def test_a_day_of_one_hour_attempts_is_a_runaway_and_no_restart_loop(database):
    import_into(database, RECORDINGS / "cases" / "rescheduled.log")
    (hit,), _ = tried(database, "notify", clock="attempt", limit="23h30m")
    # The first attempt starts at 08:00:11, and each of the next 23 after 21 s without a slot.
    assert (hit.attempt, f"{hit.decided_at:%d %H:%M:%S}") == (24, "02 07:38:14")
    (hit,), _ = tried(database, "hold", clock="attempt", limit="24h")
    assert hit.explanation.startswith("r: the job has run 24h 0m without a restart, now ")
    for rule in BUILT_IN_RULES:
        keys = {key: value for key, value in asdict(rule).items() if key != "name"}
        assert tried(database, **keys)[0] == []


def test_the_clock_runs_on_where_only_the_starter_s_error_has_the_code(database):
    import_into(database, RECORDINGS / "cases" / "rescheduled-old-schedd.log")
    (hit,), _ = tried(database, "hold", clock="attempt", limit="90m")
    assert hit.attempt == 2


def test_a_vacate_saves_the_rest_of_the_run_and_is_not_repeated_in_it(database, tmp_path):
    log = JobLog().submit()
    for start in (100, 200, 300, 400):
        piece(log, start, start + 60)
    log.execute(500).evicted(530).execute(600).terminated(650)
    import_into(database, log.write(tmp_path / "log"), timezone="UTC")
    hits, _ = tried(database, "vacate", clock="attempt", limit=100, warn_at=0.9)
    assert [(hit.action, hit.decided_at.timestamp() - T0) for hit in hits] == [("warn", 230), ("vacate", 240)]
    assert core_seconds(hits[1]) == 2 * (20 + 60 + 60 + 30 - 40)  # on two cores
