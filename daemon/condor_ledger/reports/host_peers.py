"""How likely each failure was on a sound host, going by the other hosts. It is pure.

A black hole takes far more attempts than a sound host does, so the pool's plain failure rate would excuse it.
The yardstick is therefore only those attempts whose predecessor on their host did not fail. Where hosts are
alike that gives the same rate, while a broken host adds one failure to it and no more.

A failure is held against its own cluster and against the whole pool, both over the window and around its own
time. A failure to start is held against starts, however those attempts went on. Attempts are taken in the
order in which they opened, with those that still run, because failures end sooner than successes do.

If several hosts break at one moment and nothing starts well elsewhere, that looks like a fault of the pool.
They are excused until something does.

All failures are weighed at once, in arrays. tests/reports/plain_weighing.py does the same one failure at a
time, and is the easier to read.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from condor_ledger.reports.arrays import (
    Bools,
    Floats,
    Ints,
    begins_run,
    distinct,
    occurrences,
    stable_order,
    totals_before,
)
from condor_ledger.reports.host_table import CONFIRMED, EXCUSED, UNTRIED, AttemptTable, Weights

_LEAST_CHANCE = 0.02  # no pool is so good that two or three failures prove anything
_MOST_CHANCE = 0.5  # work that fails more often says nothing of a host
_NEARBY = 50  # attempts before a failure, and as many after it
_CLEAR_EXCESS = 4  # standard deviations
_POOL_WEIGHT = 20  # attempts' worth of the pool's rate in that of a cluster
_OUTAGE_HOSTS = _OUTAGE_OVER = 3
# A job that has got no further anywhere may be broken itself, so only its first few failures are evidence.
_MOST_TRIES = 4
_FORGOTTEN_AFTER = 20  # successes, which outweigh one failure


class _PeerCounts(NamedTuple):
    failures: Ints
    tried: Ints


class _Places:
    """Where something happened to each job, or to each cluster."""

    def __init__(self, size: int, keys: Ints, places: Ints) -> None:
        self.last = np.full(size, -1)
        self.last[keys] = places
        self.several = np.zeros(size, bool)
        self.several[keys[places != self.last[keys]]] = True

    def has_other(self, keys: Ints, places: Ints) -> Bools:
        last = self.last[keys]
        found: Bools = self.several[keys] | ((last >= 0) & (last != places))
        return found


def _follows(flags: Bools, places: Ints) -> Bools:
    """Whether the attempt before each, in its place, has the flag."""
    order = stable_order(places)
    flagged = np.flatnonzero(flags[order[:-1]])
    before, after = order[flagged], order[flagged + 1]
    follows = np.zeros(len(places), bool)
    follows[after[places[before] == places[after]]] = True
    return follows


class _Peers:
    """A yardstick that is in order of group and time, and what it says of the failures that are asked about.

    A group is a cluster, or the whole pool. Failures are given as rows of the table.
    """

    def __init__(self, stage: "_Yardsticks", yardstick: Ints, time: Ints, by_work: bool = False) -> None:
        # It keeps no reference to the stage, as the arrays in a cycle would wait long to be collected.
        self._table, self._of_start = stage.table, stage.of_start
        self._yardstick, self._by_work = yardstick, by_work
        self._place, self._failed = stage.table.place[yardstick], stage.is_failure[yardstick]
        # A moment is a number that sorts by group and then by time.
        self._time, self._earliest, self._period = time, time.min(), np.ptp(time) + 1
        self._moments = self._moments_of(yardstick)

    def _moments_of(self, rows: Ints) -> Ints:
        moments: Ints = self._time[rows] - self._earliest
        return moments + self._table.work[rows] * self._period if self._by_work else moments

    def samples(self, failures: Ints) -> tuple[_PeerCounts, _PeerCounts, _PeerCounts]:
        """The attempts of each one's group in other places: all, those just before it and just after it."""
        size, order = len(self._yardstick) + 1, stable_order(self._place)
        places, moments = self._table.place[failures], self._moments_of(failures)
        first_of = totals_before(np.bincount(self._place, minlength=len(self._table.places)))
        # For each place's own attempts in turn: their positions, and how many of the others' precede them.
        own_places = self._place[order]
        positions = own_places * size + order
        others_before = positions - np.arange(len(order)) + first_of[own_places]
        all_failures, own_failures = totals_before(self._failed), totals_before(self._failed[order])
        first = first_of[places]

        def others_until(moments: Ints) -> Ints:
            position = self._moments.searchsorted(moments)
            return position - (positions.searchsorted(places * size + position) - first)

        def first_others(number: Ints) -> _PeerCounts:
            own = others_before.searchsorted(places * size + number) - first
            failed = all_failures[number + own] - (own_failures[first + own] - own_failures[first])
            return _PeerCounts(failed, number)

        begins = moments - moments % self._period
        low, middle, high = map(others_until, (begins, moments, begins + self._period))
        edges = low, np.maximum(low, middle - _NEARBY), middle, np.minimum(high, middle + _NEARBY), high
        none, early, now, late, every = map(first_others, edges)
        return _between(none, every), _between(early, now), _between(now, late)

    def was_down_for(self, failures: Ints) -> Bools:
        begins, ends = self._outages()
        moments = self._moments_of(failures)
        return begins.searchsorted(moments, "right") > ends.searchsorted(moments, "right")

    def _outages(self) -> tuple[Ints, Ints]:
        """One begins when host after host starts to fail, and ends when a few attempts go well."""
        table, failed = self._table, np.flatnonzero(self._failed)
        places, groups = len(table.places), self._moments[failed] // self._period
        is_first = begins_run(failed - np.arange(len(failed))) | begins_run(groups)
        firsts, groups = failed[is_first], groups[is_first]  # of each run of failures
        hosts = np.bincount(distinct((np.cumsum(is_first) - 1) * places + self._place[failed]) // places)
        if not (hosts > 1).any():
            return failed[:0], failed[:0]
        tried = np.bincount(distinct(self._moments // self._period * places + self._place) // places)
        outages = np.flatnonzero(hosts >= np.clip(tried[groups] // 2 + 1, 2, _OUTAGE_HOSTS))

        went_well = self._of_start | table.succeeded | ~table.is_fast
        size, group_ends = len(self._yardstick), (groups + 1) * self._period
        good = np.append(np.flatnonzero(went_well[self._yardstick] & ~self._failed), [size] * _OUTAGE_OVER)
        next_good = good.searchsorted(firsts)
        next_run = np.minimum(np.append(firsts[1:], size), self._moments.searchsorted(group_ends))
        is_mended = good[next_good + _OUTAGE_OVER - 1] < next_run
        ends = np.where(is_mended, self._moments.take(good[next_good], mode="clip"), group_ends)
        last_runs = np.flatnonzero(is_mended | np.roll(begins_run(groups), -1))
        return self._moments[firsts[outages]], ends[last_runs[last_runs.searchsorted(outages)]]


def _between(fewer: _PeerCounts, more: _PeerCounts) -> _PeerCounts:
    return _PeerCounts(more.failures - fewer.failures, more.tried - fewer.tried)


class _Yardsticks:
    """The yardsticks for failures to start, or else for failures after a start."""

    def __init__(self, table: AttemptTable, of_start: bool) -> None:
        self.table, self.of_start = table, of_start
        self.is_failure = table.failed & (table.started != of_start)
        failures = np.flatnonzero(self.is_failure)
        self.failures = failures[stable_order(table.place[failures])]  # searches go faster in this order
        self._place = table.place[self.failures]
        self._work, self._job = table.work[self.failures], table.job[self.failures]
        self._note_places()
        self._is_comparable = (table.started | (of_start & table.failed)) & ~self._works_nowhere[table.work]
        yardstick = self._yardstick(np.flatnonzero(self._is_comparable))
        self._pool = _Peers(self, yardstick, table.opened_at)
        works = _Peers(self, yardstick[stable_order(table.work[yardstick])], table.opened_at, by_work=True)
        self._samples = works.samples(self.failures)
        self._was_down = works.was_down_for(self.failures) | self._was_pool_down()
        self._struck_at = self._places_of_jobs(yardstick[self.is_failure[yardstick]])  # the first to fail
        self.usual = self._usual(yardstick)

    def _note_places(self) -> None:
        table = self.table

        def of_works(rows: Bools) -> _Places:
            return _Places(table.works, table.work[rows], table.place[rows])

        passed = table.started & (self.of_start | table.succeeded)
        self._failed_at, self._passed_at = of_works(self.is_failure), of_works(passed)
        self._lasted_at = of_works(table.started & ~passed & ~table.failed & ~table.is_fast)
        self._works_nowhere = (
            self._failed_at.several & (self._passed_at.last < 0) & (self._lasted_at.last < 0)
        )
        has_failed = np.zeros(len(table.job_keys), bool)
        has_failed[self._job] = True
        rescues = np.flatnonzero(passed & has_failed[table.job])
        self._rescued_at = self._places_of_jobs(rescues)
        self._succeeded_at = self._places_of_jobs(rescues[table.succeeded[rescues]]).last[self._job]

    def _places_of_jobs(self, rows: Ints) -> _Places:
        return _Places(len(self.table.job_keys), self.table.job[rows], self.table.place[rows])

    def _yardstick(self, rows: Ints) -> Ints:
        """Of those that could have failed at this stage, each whose predecessor in its place did not."""
        return rows[~_follows(self.is_failure[rows], self.table.place[rows])]

    def _was_pool_down(self) -> Bools:
        table, was_down = self.table, self._pool.was_down_for(self.failures)
        if (is_late := ~table.is_fast[self.failures]).any():
            ended = np.flatnonzero(self._is_comparable & ~table.kind.among("running"))
            by_end = _Peers(self, self._yardstick(ended[stable_order(table.at[ended])]), table.at)
            was_down |= is_late & by_end.was_down_for(self.failures)
        return was_down

    def _usual(self, yardstick: Ints) -> _PeerCounts:
        """For each place, the failures and attempts elsewhere, without outages and broken work."""
        counts = np.zeros(len(self.table), bool)
        counts[yardstick] = True
        failures, tried = self._samples[0]
        counts[self.failures[self._was_down | (failures > _MOST_CHANCE * (tried + 2))]] = False
        failed, every = (
            np.bincount(self.table.place[rows], minlength=len(self.table.places))
            for rows in (counts & self.is_failure, counts)
        )
        return _PeerCounts(failed.sum() - failed, every.sum() - every)

    def weigh(self, usual: Floats, weights: Weights) -> None:
        """`usual` is the chance of any failure, for each place."""
        rows, place, work = self.failures, self._place, self._work
        is_rescued = self._rescued_at.has_other(self._job, place)
        chance = self._chance(usual[place], self.table.kind[rows].among("own") & ~is_rescued)
        is_excused = (
            (chance > _MOST_CHANCE)
            | self._was_down
            | (~is_rescued & self._struck_at.has_other(self._job, place))
        )
        is_vouched_for = self._passed_at.has_other(work, place) | (
            self.table.is_fast[rows] & self._lasted_at.has_other(work, place)
        )
        standing = np.select(
            [is_excused, is_vouched_for, self._failed_at.has_other(work, place)],
            [EXCUSED, CONFIRMED, EXCUSED],
            UNTRIED,
        )
        weights.standing[rows] = standing
        weights.chance[rows] = np.where(standing == EXCUSED, 0, chance)
        weights.is_rescued[rows] = is_rescued
        weights.succeeded_elsewhere[rows] = (self._succeeded_at >= 0) & (self._succeeded_at != place)
        weights.works_nowhere[rows] = self._works_nowhere[work]

    def _chance(self, usual: Floats, is_the_jobs: Bools) -> Floats:
        failures, tried = self._samples[0]
        chance: Floats = np.maximum.reduce(
            [
                usual,
                (failures + _POOL_WEIGHT * usual) / (tried + _POOL_WEIGHT),
                np.where(is_the_jobs & (tried > 0), 0.5 / (tried + 1), 0),
                *(_rate_if_higher(sample, usual) for sample in self._samples),
            ]
        )
        if (few := tried < _NEARBY).any():
            for sample in self._pool.samples(self.failures[few])[1:]:
                chance[few] = np.maximum(chance[few], _rate_if_higher(sample, usual[few]))
        return chance


def _rate_if_higher(sample: _PeerCounts, usual: Floats) -> Floats:
    failures, tried = sample
    is_higher = failures > tried * usual + _CLEAR_EXCESS * np.sqrt(tried * usual * (1 - usual))
    return np.where(is_higher & (failures > 1), (failures + usual) / (tried + 1), 0)


def weigh_failures(table: AttemptTable) -> Weights:
    size = len(table)
    weights = Weights(np.zeros(size, np.int8), np.zeros(size), *(np.zeros(size, bool) for _ in range(3)))
    stages = [
        _Yardsticks(table, of_start)
        for of_start in (True, False)
        if (table.failed & (table.started != of_start)).any()
    ]
    for stage in stages:
        usual = (stage.usual.failures + 0.5) / (stage.usual.tried + 1)
        usual += sum(other.usual.failures / (other.usual.tried + 1) for other in stages if other is not stage)
        stage.weigh(np.clip(usual, _LEAST_CHANCE, 1), weights)
    if stages:
        _discount_repeats(table, weights)
    return weights


def _discount_repeats(table: AttemptTable, weights: Weights) -> None:
    """One broken job, or one owner's untried work, can fail any number of times on a sound host."""
    chance, is_own = weights.chance, table.started | table.kind.among("own")
    rows = np.flatnonzero((weights.standing == CONFIRMED) & ~weights.is_rescued & is_own)
    pairs = table.job[rows] * len(table.places) + table.place[rows]
    order = stable_order(pairs)
    rows, tries = rows[order], np.arange(1, len(rows) + 1) - pairs[order].searchsorted(pairs[order])
    if len(again := rows[tries > 1]):
        chance[again] = np.maximum(chance[again], min(_MOST_CHANCE, _chance_of_failing_again(table, chance)))
        chance[rows[tries > _MOST_TRIES]] = 0
    chance[list(_untried_repeats(table, np.flatnonzero(weights.standing == UNTRIED)))] = 0


def _untried_repeats(table: AttemptTable, untried: Ints) -> Iterator[int]:
    if len(untried) < 2:
        return
    places, size = table.place[untried], len(table)
    successes = np.sort((table.place * size + np.arange(size))[table.succeeded])
    so_far = occurrences(successes, places * size, places * size + untried)
    counts_again: dict[tuple[int, int], int] = {}  # when the place has had so many successes
    columns = untried, places, table.owner.codes[untried], so_far
    for row, place, owner, number in zip(*(column.tolist() for column in columns), strict=True):
        if number < counts_again.get((place, owner), 0):
            yield row
        else:
            counts_again[place, owner] = number + _FORGOTTEN_AFTER


def _chance_of_failing_again(table: AttemptTable, chance: Floats) -> float:
    """For a job that has failed once by itself, on a host whose attempt before that did not fail."""
    struck = np.flatnonzero((chance > 0) & table.started & ~_follows(table.failed, table.place))[::-1]
    first_struck = np.full(len(table.job_keys), len(table))
    first_struck[table.job[struck]] = struck
    later = np.flatnonzero(np.arange(len(table)) > first_struck[table.job])
    later = later[stable_order(table.job[later])]
    next_attempts = later[begins_run(table.job[later])]
    return (int(table.failed[next_attempts].sum()) + 1) / (len(next_attempts) + 2)
