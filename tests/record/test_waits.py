import pytest

from condor_ledger.record.fold.waits import wait_after_attempts
from condor_ledger.record.history import history_of
from condor_ledger.record.segments import Chain, EventChunk
from tests.support.logtext import T0, JobLog
from tests.support.record import events_of, job_from


def submitted():
    return JobLog().submit()


def waits(job):
    return [(attempt.waited_seconds, attempt.wait_is_upper_bound) for attempt in job.attempts]


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (submitted().execute(0), [0]),
        (submitted().input_started(10).execute(50), [10]),
        (submitted().held(10).released(20).held(25).held(25).released(60).execute(61), [10 + 5 + 1]),
        (submitted().execute(5).held(10).released(500).execute(530), [5, 30]),
        (submitted().held(5).released(9).execute(10).evicted(20).shadow_exception(70), [5 + 1, 50]),
        (submitted().released(900).execute(1000), [100]),  # submitted on hold, which logs no 012
        (submitted().held(10).released(20).released(21).execute(30), [10 + 10]),
        (submitted().execute(50).evicted(60).execute(40), [50, 0]),
        (JobLog().execute(50).evicted(60).execute(90), [None, 30]),
        (submitted().evicted(10).image_size(500).terminated(600), [10, None]),
    ],
)
def test_a_wait_is_the_idle_time_since_submission_or_the_attempt_before(log, expected):
    assert waits(job_from(log)) == [(seconds, False) for seconds in expected]


def test_it_is_an_upper_bound_after_an_attempt_that_vanished():
    assert waits(job_from(submitted().execute(5).image_size(20).execute(100))) == [(5, False), (80, True)]


def test_it_is_an_upper_bound_after_a_release_whose_hold_is_not_in_the_log():
    log = submitted().execute(10).evicted(50).released(400).execute(410).evicted(420).execute(425)
    assert waits(job_from(log)) == [(10, False), (360, True), (5, False)]


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (submitted().execute(100).evicted(110).execute(120), [(100, True), (10, False)]),
        (submitted().released(100).execute(110), [(110, True)]),
        (submitted().evicted(100), [(None, True)]),
    ],
)
def test_a_gap_can_hide_a_hold_or_the_start(log, expected):
    chain = Chain("log", "alice", True)
    chain.gaps = ((T0, T0 + 100),)
    assert waits(history_of([EventChunk(chain, 0, events_of(log))]).jobs[0]) == expected


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (submitted().held(300).released(900), [(0, 300), (900, None)]),
        (submitted().held(300), [(0, 300)]),
        (submitted().held(300).aborted(900), [(0, 300)]),
        (submitted().execute(5).evicted(10).aborted(900), [(10, 900)]),
        (submitted().execute(5), []),
        (submitted().execute(5).terminated(10).aborted(900), []),  # it was left in the queue
    ],
)
def test_the_wait_that_no_attempt_has_ended(log, expected):
    assert [(a - T0, b and b - T0) for a, b in wait_after_attempts(job_from(log))] == expected
