import math

import pytest

from condor_ledger.reports.sequential import Reading, Sign, Stretch, stretches, threshold

SIGNS = {"F": Sign.FAILED_FAST, "f": Sign.FAILED, ".": Sign.SUCCEEDED, "L": Sign.LASTED, "?": Sign.UNDECIDED}
LIMIT = math.log(2000 * 1000 * 100)  # 19.1; each failure adds log(0.05 + 0.95 / 0.06) = 2.77


def found(text, chance=0.06, jobs=1000):
    steps = [Reading(SIGNS[c], chance if c in "Ff" else 0, str(n % jobs)) for n, c in enumerate(text)]
    return list(stretches(steps, LIMIT))


def test_seven_failures_in_a_row_are_enough_however_long_it_ran_well():
    assert found("." * 5000 + "F" * 6) == []
    assert found("." * 5000 + "F" * 7) == [Stretch(5000, None)]


def test_failures_that_are_likely_anyway_prove_less():
    assert found("F" * 28, chance=0.5) == []  # log(1.95) = 0.668 each
    assert found("F" * 29, chance=0.5) == [Stretch(0, None)]


def test_an_earlier_chance_failure_is_not_its_beginning():
    assert found("F..F.." + "F" * 9) == [Stretch(6, None)]


def test_it_takes_three_jobs():
    assert found("F" * 50, jobs=2) == []
    assert found("F" * 50, jobs=3) == [Stretch(0, None)]


def test_five_successes_end_it_from_the_first_of_them():
    assert found("F" * 150 + "....") == [Stretch(0, None)]
    assert found("F" * 150 + ".....") == [Stretch(0, 150)]
    assert found("F" * 10 + "....." + "F" * 7) == [Stretch(0, 10), Stretch(15, None)]


def test_a_host_that_fails_a_third_is_found_and_not_cleared_by_a_lucky_run():
    assert found("f.." * 30 + "." * 10 + "f.." * 5) == [Stretch(0, None)]
    assert found("f.." * 30 + "." * 30) == [Stretch(0, 88)]


@pytest.mark.parametrize(("text", "repaired"), [("F" * 9 + "L" * 5, 9), ("f" * 9 + "L" * 50, None)])
def test_attempts_that_run_on_end_only_an_episode_of_fast_failures(text, repaired):
    assert found(text) == [Stretch(0, repaired)]


def test_undecided_attempts_prevent_an_episode_and_end_none():
    assert found(("F" + "?" * 15) * 20) == []
    assert found("F" * 9 + "?" * 50) == [Stretch(0, None)]


def test_the_threshold_grows_with_the_hosts():
    assert threshold(2000, 10_000) == pytest.approx(LIMIT)
    assert threshold(2, 8) == pytest.approx(math.log(2 * 8 * 100))
    assert threshold(2, 1_000_000) == pytest.approx(math.log(1_000_000 * 100))
