import math
from random import Random

import pytest

from benchmarks.peer_limits import (
    TRACE_VARIABLE,
    WORKLOADS,
    Sweep,
    Tally,
    best_fixed_limit,
    planted_hangs,
    replay,
    sweeps,
)
from condor_ledger.rules.peer_limit import estimate


def test_it_takes_twenty_successes():
    assert estimate([1000] * 19, []) is None
    assert estimate([1000] * 20, []) == (1000, 3000)


def test_the_limit_has_a_floor():
    assert estimate([0] * 20, []) == (0, 600)
    assert estimate([5] * 20, [], least_limit=20) == (5, 20)


def test_with_none_running_it_is_the_plain_percentile():
    assert estimate(range(10, 1001, 10), []) == (950, 3 * 990)


def test_siblings_that_are_still_running_count():
    # 98 of the 103 are 95%.
    assert estimate(range(10, 1001, 10), [1001] * 3).seconds == 980


def test_those_that_have_only_just_started_do_not():
    assert estimate(range(10, 1001, 10), [5] * 1000).seconds == 950


def test_a_running_sibling_counts_as_far_as_it_has_come():
    # After the 90 quick ones 20 of 110 are left. The 10 slow ones stand for those 20, and the 8th of them
    # leaves 20/110 * 2/10 = 3.6%, where the 7th leaves 5.5%.
    assert estimate([100] * 90 + list(range(1000, 1010)), [500] * 10).seconds == 1007


def test_there_is_none_while_over_a_twentieth_outlive_every_success():
    assert estimate([1000] * 95, [2000] * 5) is not None
    assert estimate([1000] * 94, [2000] * 6) is None


@pytest.mark.parametrize(
    ("succeeded", "overdue", "limit"),
    # Of 400 jobs 4 are expected to hang, give or take 2. One alone is never a peak.
    [(393, 7, 3000), (391, 9, 15000), (20, 1, 3000)],
)
def test_too_many_overdue_siblings_for_hangs_may_be_a_second_peak(succeeded, overdue, limit):
    assert estimate([1000] * succeeded, [2000] * overdue) == (1000, limit)


@pytest.mark.parametrize(
    ("slow", "limit"), [([4000] * 3, 12000), ([4000] * 2, 6000), ([10**6], 30000), ([1500], 3000)]
)
def test_slow_successes_lengthen_it(slow, limit):
    assert estimate([1000] * (200 - len(slow)) + slow, []) == (1000, limit)


class TestBenchmark:
    def replayed(self, run_times, slots):
        replay(Sweep(run_times, slots), tally := Tally())
        return tally

    def test_a_hang_is_caught_at_the_limit(self):
        assert self.replayed([math.inf] + [1000] * 40, 41) == Tally(40, 0, 1, [3000])

    def test_it_uses_only_what_was_known(self):
        # One at a time on the other slot, the 20th success comes after 20,000 s.
        assert self.replayed([math.inf] + [1000] * 40, 2).caught_after == [20000]

    def test_a_long_job_is_hit(self):
        assert self.replayed([3001] + [1000] * 40, 41) == Tally(41, 1, 0, [])

    @pytest.mark.parametrize("slots", [2, 10, 50])
    @pytest.mark.parametrize("factor", [5, 30, 100])
    def test_long_jobs_at_the_end_of_a_sweep_are_not_hit(self, slots, factor):
        assert self.replayed([600] * 1500 + [600 * factor] * 100, slots).hit == 0

    def test_two_hangs_side_by_side_are_no_longer_work(self):
        assert self.replayed([600] * 1500 + [math.inf] * 2 + [600] * 100, 10).caught_after == [1800] * 2

    def test_a_hang_with_too_few_siblings_is_missed(self):
        assert self.replayed([math.inf] + [1000] * 19, 20) == Tally(19, 0, 1, [])

    def test_the_best_fixed_limit_hits_two_in_a_thousand(self):
        assert best_fixed_limit([Sweep([*range(1, 1001), math.inf], 1)]) == 998

    @pytest.mark.parametrize("name", list(WORKLOADS)[:4])
    def test_the_targets_hold_on_a_small_sample(self, name):
        tally = Tally()
        for sweep in sweeps(Random(1), 15_000, WORKLOADS[name]):
            replay(sweep, tally)
        assert len(tally.caught_after) >= 0.95 * tally.hangs > 0
        assert tally.hit <= 0.002 * tally.good

    def test_it_says_that_it_lacks_the_trace(self, tmp_path, monkeypatch):
        monkeypatch.delenv(TRACE_VARIABLE, raising=False)
        *_, last = planted_hangs(tmp_path, 1)
        assert last.found == f"not run: {TRACE_VARIABLE} names no lobsterCMSsimulation.csv"
