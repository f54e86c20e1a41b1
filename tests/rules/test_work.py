"""Run time, unsaved time, and both scaled by the speed of hosts."""

import pytest

from condor_ledger.rules.proof import run_seconds
from condor_ledger.rules.settings import WorkSettings
from condor_ledger.rules.work import Speeds, unsaved_seconds
from tests.support.logtext import T0, JobLog
from tests.support.record import job_from

SETTINGS = WorkSettings(reference=1000)


def started(at=0, host="wn1", **machine):
    return JobLog().submit().execute(at, host, **machine)


def work(log, at, speeds=None):
    return (speeds or Speeds(SETTINGS)).work_seconds(job_from(log), T0 + at)


def test_time_runs_from_the_start_and_never_backwards():
    attempt = job_from(JobLog().submit().input_started(5).input_finished(9).execute(10)).running
    assert [run_seconds(attempt, T0 + at) for at in (3, 10, 70)] == [0, 0, 60]


def test_a_job_that_is_still_fetching_input_has_done_nothing():
    log = JobLog().submit().input_started(5)
    assert (run_seconds(job_from(log).running, T0 + 100), work(log, 100)) == (0, 0)


def test_suspension_does_not_count():
    attempt = job_from(started().suspended(10).unsuspended(30).suspended(50)).running
    assert run_seconds(attempt, T0 + 50) == run_seconds(attempt, T0 + 500) == 30


def test_unsaved_time_begins_at_the_last_checkpoint():
    log = started().suspended(10).unsuspended(30).checkpointed(40).checkpointed(60)
    assert unsaved_seconds(job_from(log.suspended(70).unsuspended(75)).running, T0 + 100) == 35


@pytest.mark.parametrize(("speed", "expected"), [(1000, 100), (4000, 400), (500, 50)])
def test_work_follows_the_speed_of_the_host(speed, expected):
    assert work(started(KFlops=speed), 100) == expected


def test_only_what_a_checkpoint_kept_is_carried_to_the_next_host():
    log = started(KFlops=500).suspended(10).unsuspended(30).checkpointed(100).evicted(190)
    assert work(log, 195) == 40
    assert work(log.execute(200, "wn2", KFlops=2000).evicted(300), 305) == 40
    assert work(log.execute(400, "wn3", kflops=4000), 410) == 80


def test_without_settings_every_host_is_the_reference():
    job, speeds = job_from(started(KFlops=4000)), Speeds(None)
    assert (speeds.work_seconds(job, T0 + 100), speeds.caveat(job)) == (100, None)


@pytest.mark.parametrize("speed", [0, -5, '"fast"', "true", "undefined", "1e999", "1e308"])
def test_a_speed_that_makes_no_sense_counts_as_the_reference_and_says_so(speed):
    job, speeds = job_from(started(KFlops=speed)), Speeds(SETTINGS)
    assert speeds.work_seconds(job, T0 + 100) == 100
    assert speeds.caveat(job) == "KFlops of wn1 is unknown, so the reference was used"


def test_a_missing_speed_is_the_latest_that_the_host_was_seen_with():
    speeds, job = Speeds(SETTINGS, [("wn1", 2000, T0 + 10)]), job_from(started())
    assert speeds.work_seconds(job, T0 + 100) == 200
    for at, speed in [(30, 3000), (20, 9000)]:
        speeds.learn(job_from(started(at, KFlops=speed)).attempts)
    assert speeds.work_seconds(job, T0 + 100) == 300
    assert speeds.caveat(job) == "KFlops of wn1 is unknown, so its last known value was used"


def test_an_untrusted_log_teaches_nothing_about_a_host():
    speeds, attempt = Speeds(SETTINGS), job_from(started(KFlops=9000)).running
    attempt.trusted = False
    speeds.learn([attempt])
    assert work(started(), 100, speeds) == 100


def test_an_unknown_speed_of_lost_work_needs_no_caveat():
    job = job_from(started().evicted(50).execute(60, "wn2", KFlops=1000))
    assert Speeds(SETTINGS).caveat(job) is None
