from itertools import permutations

import pytest

from tests.support.logtext import JobLog
from tests.support.record import job_from


def outcomes(*logs):
    results = {
        tuple(attempt.outcome for attempt in job_from(*order).attempts) for order in permutations(logs)
    }
    (result,) = results
    return list(result)


def test_copies_count_once_but_equal_events_in_one_file_do_not():
    twice = JobLog().submit().shadow_exception(5).shadow_exception(5)
    assert outcomes(twice, twice, JobLog().submit().shadow_exception(5)) == ["error", "error"]


def test_copies_unite_their_fields():
    job = job_from(JobLog().submit().execute(5, KFlops=7), JobLog().submit().execute(5, Mips=9))
    assert job.attempts[0].machine == {"KFlops": 7, "Mips": 9}


def test_a_file_s_own_order_beats_its_timestamps():
    stepped_back = JobLog().submit().execute(100).evicted(50)
    assert outcomes(stepped_back, JobLog().submit().execute(100)) == ["evicted"]


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (JobLog().submit().execute(5), JobLog().terminated(5), ["completed"]),
        (JobLog().submit().execute(1).evicted(5), JobLog().execute(5), ["evicted", "running"]),
        (JobLog().submit().execute(1).evicted(5), JobLog().held(5).released(5), ["held"]),
    ],
)
def test_events_of_one_second_in_separate_files(one, other, expected):
    assert outcomes(one, other) == expected


def test_files_that_contradict_each_other_still_give_one_answer():
    one = JobLog().submit().execute(1).evicted(5).held(5)
    assert outcomes(one, JobLog().submit().execute(1).held(5).evicted(5))[0] == "held"
