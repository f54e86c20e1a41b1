"""Which attempts continue a rescheduled one."""

import pytest

from tests.support.logtext import JobLog
from tests.support.record import job_from
from tests.support.rescheduling import failed_start, piece


def twice_rescheduled():
    return piece(piece(JobLog().submit(), 10, 110), 200, 300)


@pytest.mark.parametrize(
    ("then", "runs", "current", "tries"),
    [
        (lambda log: log, [2], 2, 1),
        (lambda log: log.input_started(400), [3], 3, 1),
        (lambda log: log.execute(400), [3], 3, 1),
        (lambda log: log.execute(400).terminated(500), [3], 0, 1),
        (lambda log: log.aborted(400), [2], 0, 1),
        (lambda log: log.execute(400).evicted(500), [3], 0, 1),
        (lambda log: log.execute(400).evicted(500).execute(600), [3, 1], 1, 2),
        (lambda log: failed_start(log, 400), [3], 3, 2),
        (lambda log: failed_start(failed_start(log, 400), 450).execute(500), [5], 5, 3),
        (lambda log: failed_start(log.execute(400).evicted(500), 600).execute(700), [3, 1, 1], 1, 3),
        (lambda log: log.held(300), [2], 0, 1),
        (lambda log: log.held(350).released(360), [2], 0, 1),
        (lambda log: log.held(300).released(300).execute(300), [2, 1], 1, 2),
        (lambda log: failed_start(log.held(350).released(360), 400), [2, 1], 0, 2),
        (lambda log: log.input_started(400).held(410).released(420).execute(500), [3, 1], 1, 2),
        (lambda log: piece(log.held(350).released(399), 400, 500).execute(600), [2, 2], 2, 2),
    ],
)
def test_runs_and_tries(then, runs, current, tries):
    job = job_from(then(twice_rescheduled()))
    assert [len(run) for run in job.runs()] == runs
    assert job.current_run == job.attempts[len(job.attempts) - current :]
    assert job.tries == tries


def test_without_a_rescheduling_each_attempt_is_a_try():
    job = job_from(failed_start(failed_start(JobLog().submit(), 10), 60).execute(100))
    assert (job.tries, job.current_run) == (3, [job.running])
