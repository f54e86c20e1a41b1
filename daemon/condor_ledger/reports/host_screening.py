"""Which places need a look at their attempts one by one, and the figures of all the others. It is pure.

Nearly every host is plainly sound. A place is doubted if the sequential test could find an episode in it, if
its last attempts failed, or if most of them did. Doubting too many changes no verdict and only takes longer,
so the test's sums are worked out here with some of the steps that would lower them left out.
"""

import math
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from condor_ledger.reports.arrays import (
    Bools,
    Ints,
    begins_run,
    distinct,
    occurrences,
    stable_order,
    totals_before,
)
from condor_ledger.reports.host_model import ENOUGH, HostAttempt
from condor_ledger.reports.host_table import CONFIRMED, EXCUSED, WeighedAttempts
from condor_ledger.reports.sequential import KILLED_SHARES, threshold

_ROUNDING = 0.01  # far more than a sum over the whole pool can be out by


class Cleared(NamedTuple):
    """As in `Judged`."""

    place: str
    failures: list[HostAttempt]
    attempts: int
    left_out: int


class Screening:
    def __init__(self, attempts: WeighedAttempts) -> None:
        self._attempts, self._table, self._weights = attempts, attempts.table, attempts.weights
        table = self._table
        self._by_place, self._sizes = stable_order(table.place), self._count(slice(None))
        self._firsts = totals_before(self._sizes)
        self._codes = {table.places[code]: code for code in np.flatnonzero(self._sizes).tolist()}
        self.places = self._codes.keys()
        self.limit = threshold(len(self.places), len(table))

        self._failures = self._failures_of_places()
        moved = table.kind.among("rescheduled")
        moved_jobs = distinct(table.job[moved] * len(table.places) + table.place[moved])
        self._failed = self._count(self._failures)
        self._totals = self._count(table.kind.among("success", "moved")) + self._failed
        self._totals += np.bincount(moved_jobs % max(1, len(table.places)), minlength=len(table.places))
        self._is_doubted = self._doubts() & (self._sizes > 0)
        doubted = np.flatnonzero(self._is_doubted)
        in_order = doubted[np.argsort(self._by_place[self._firsts[doubted]])]  # of their first attempts
        self.doubted: list[str] = [table.places[code] for code in in_order.tolist()]

    def count_of(self, place: str) -> int:
        return int(self._sizes[self._codes[place]])

    def attempts_of(self, place: str, last: int = 0) -> list[HostAttempt]:
        """In order of opening: all, or only the last so many."""
        code = self._codes[place]
        return self._attempts.at(self._by_place[self._firsts[code] : self._firsts[code + 1]][-last:])

    def cleared(self) -> Iterator[Cleared]:
        table, is_cleared = self._table, ~self._is_doubted & (self._sizes > 0)
        rows = self._failures[is_cleared[table.place[self._failures]]]
        failures = self._attempts.at(rows[np.lexsort((table.at[rows], table.place[rows]))])
        edges = totals_before(self._failed[is_cleared]).tolist()
        left_out = self._sizes - self._count(table.kind.among("running")) - self._totals
        return map(
            Cleared,
            compress(table.places, is_cleared.tolist()),
            map(failures.__getitem__, map(slice, edges, edges[1:])),
            self._totals[is_cleared].tolist(),
            left_out[is_cleared].tolist(),
        )

    def excused_work(self) -> set[int]:
        """Of the failures in the places that are not doubted."""
        rows = np.flatnonzero(self._weights.standing == EXCUSED)
        return set(self._table.work[rows[~self._is_doubted[self._table.place[rows]]]].tolist())

    def _count(self, rows: Ints | Bools | slice) -> Ints:
        return np.bincount(self._table.place[rows], minlength=len(self._table.places))

    def _failures_of_places(self) -> Ints:
        """As `_failures_of_place` in host_episodes.py."""
        table, rows = self._table, np.flatnonzero(self._table.failed)
        pairs = table.place * table.works + table.work
        order = stable_order(pairs[rows])
        own, successes = pairs[rows[order]], np.sort(pairs[table.succeeded])
        fails_more = np.empty(len(rows), bool)
        fails_more[order] = occurrences(own, own, own + 1) > occurrences(successes, own, own + 1)
        is_confirmed: Bools = self._weights.standing[rows] == CONFIRMED
        return rows[table.kind[rows].among("blamed") | (is_confirmed & fails_more)]

    def _doubts(self) -> Bools:
        mostly_failed = (2 * self._failed > self._totals) & (self._totals >= ENOUGH)
        return self._could_alarm() | self._end_in_failures() | mostly_failed

    def _could_alarm(self) -> Bools:
        table, chance = self._table, self._weights.chance
        is_evidence = chance > 0
        is_spared = table.succeeded | (table.started & ~table.failed & ~table.kind.among("rescheduled"))
        positions = np.flatnonzero(is_evidence[self._by_place])
        rows = self._by_place[positions]
        places, could = table.place[rows], np.zeros(len(table.places), bool)
        spared = np.diff(totals_before(is_spared[self._by_place])[positions], prepend=0)  # before each
        for killed in KILLED_SHARES:
            rises = np.log(1 - killed + killed / chance[rows])
            # Before a place's first failure, the sum falls by all that the place before can have added.
            added = np.bincount(places, rises)[np.roll(places, 1)]
            falls = np.where(begins_run(places), added, -spared * math.log(1 - killed))
            sums = np.cumsum(rises - falls)
            highest = sums - np.minimum.accumulate(sums - rises)
            could[places[highest >= self.limit - _ROUNDING]] = True
        return could

    def _end_in_failures(self) -> Bools:
        """As `_last_failures` in host_episodes.py."""
        table = self._table
        good = np.flatnonzero(~table.failed & (table.succeeded | (table.started & ~table.is_fast)))
        last_good = np.full(len(table.places), -1)
        last_good[table.place[good]] = good
        bad = np.flatnonzero(table.failed & (table.kind.among("blamed") | ~self._weights.works_nowhere))
        return self._count(bad[bad > last_good[table.place[bad]]]) >= ENOUGH
