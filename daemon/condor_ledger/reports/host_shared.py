"""Whether an episode of failures was shared by the other hosts that were tried meanwhile. It is pure.

In a pool of long jobs few slots come free during a fault, and each of those fails job after job. Taken one
by one, such hosts look like black holes among hosts that have done well. So an episode is dropped if most of
the others that took work in its time were failing too, and none of them did well again and again.

The first host to meet such a fault, or a cluster that has just broken, has no others to compare with. What
went well before its failures says nothing, so some attempt that opened elsewhere since must have done well.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count, islice
from operator import attrgetter
from statistics import median_low
from zlib import crc32

import numpy as np

from condor_ledger.reports.arrays import Ints, stable_order, totals_before
from condor_ledger.reports.host_model import FAST_SECONDS, HostAttempt
from condor_ledger.reports.host_table import WeighedAttempts

_GOOD_RUN = 5  # on one host
_MANY_GOOD = 30  # attempts on hosts without a failure, beyond three for each failing host
_LEAST_FAILURES = 3
# How long before the failures an attempt may have opened: in the same match, or for the same work, whose
# attempts are rarer, in the negotiation cycle before. More lets through more faults of the pool.
_SAME_MATCH_SECONDS, _CYCLE_SECONDS = 20, 60
_ENOUGH_TO_COMPARE, _COMPARED_PER_FAILURE = 1000, 20  # attempts
_HASH_BITS = 32
_AT_ONCE = 64  # attempts, as the first few usually settle a question


class Meanwhile:
    def __init__(self, attempts: WeighedAttempts) -> None:
        self._attempts, self._table = attempts, attempts.table
        self._thinned: dict[tuple[int | None, int], Ints] = {}
        self._started: dict[int | None, Ints] = {}

    @cached_property
    def _by_work(self) -> tuple[Ints, Ints]:
        """The rows, and where among them each work begins."""
        work = self._table.work
        return stable_order(work), totals_before(np.bincount(work, minlength=self._table.works))

    @cached_property
    def _hashes(self) -> Ints:
        return np.array([crc32(ascii(place).encode()) for place in self._table.places], np.int64)

    def others_did_well(self, failures: Sequence[HostAttempt], own: Sequence[HostAttempt]) -> bool:
        """Since these failures began. `own` are all the attempts of their place."""
        fast = [each for each in failures if each.is_fast]
        if 2 * len(fast) <= len(failures) or len(fast) < _LEAST_FAILURES:
            return True  # late failures are weighed against the attempts that ran beside them
        of_start = 2 * sum(each.started for each in fast) < len(fast)
        too_long = 2 * median_low(each.at - each.opened_at for each in fast) + 10

        def did_well(attempt: HostAttempt) -> bool:
            lasted = not attempt.is_fast or attempt.at - attempt.opened_at > too_long
            return attempt.started and (
                of_start or (not attempt.failed and (attempt.kind == "success" or lasted))
            )

        # An earlier failure by chance must not stretch them over good times.
        third, last = fast[_LEAST_FAILURES - 1].opened_at, fast[-1].opened_at
        since = next(each.opened_at for each in fast if each.opened_at >= third - FAST_SECONDS)
        # If the place got well when the others did, the fault may have been everyone's.
        later = islice(own, bisect_right(own, last, key=attrgetter("opened_at")), None)
        mended = next(filter(did_well, later), None)
        until = max(last, mended.opened_at - FAST_SECONDS) if mended else math.inf
        # HTCondor's own word is enough to clear the jobs, on a host that has never started any.
        is_blamed = all(each.kind == "blamed" and not each.started for each in own)
        works = [None] if is_blamed else _works_in_doubt(fast)
        since -= _SAME_MATCH_SECONDS if None in works else _CYCLE_SECONDS
        return any(
            each.place != fast[0].place and did_well(each)
            for work in works
            for each in self._each(self._opened_within(self._started_of(work), since, until))
        )

    def others_failed_too(self, failures: Sequence[HostAttempt]) -> bool:
        """At any work, or at that of these failures, which are in order of opening."""
        # A stray failure after the fault must not stretch it over good times.
        since, until = failures[0].opened_at, failures[-1 - len(failures) // 10].opened_at
        most = max(_ENOUGH_TO_COMPARE, _COMPARED_PER_FAILURE * len(failures))
        samples = (self._sample(works, since, until, most) for works in ({f.work for f in failures}, {None}))
        return any(
            _mostly_failed((each for each in self._each(rows) if not each.is_explained), failures)
            for rows in samples
        )

    def _sample(self, works: Collection[int | None], since: int, until: int, most: int) -> Ints:
        """The attempts of as many places as it can take, or a thousand broken hosts would each read all."""
        for level in count():
            parts = [self._opened_within(self._of_some_places(work, level), since, until) for work in works]
            if sum(map(len, parts)) <= most or level == _HASH_BITS:
                break
        return np.sort(np.concatenate(parts))

    def _opened_within(self, rows: Ints, since: int, until: float) -> Ints:
        opened_at = self._table.opened_at
        first, stop = opened_at.searchsorted([since, min(until, opened_at[-1]) + 1])
        return rows[rows.searchsorted(first) : rows.searchsorted(stop)]

    def _started_of(self, work: int | None) -> Ints:
        if work not in self._started:
            rows = self._of_some_places(work, 0)
            self._started[work] = rows[self._table.started[rows]]
        return self._started[work]

    def _of_some_places(self, work: int | None, level: int) -> Ints:
        """Each level keeps half of the places of the one before. None stands for any work."""
        if (work, level) not in self._thinned:
            if level:
                wider = self._of_some_places(work, level - 1)
                rows = wider[self._hashes[self._table.place[wider]] % 2**level == 0]
            elif work is None:
                rows = np.arange(len(self._table))
            else:
                by_work, firsts = self._by_work
                rows = by_work[firsts[work] : firsts[work + 1]]
            self._thinned[work, level] = rows
        return self._thinned[work, level]

    def _each(self, rows: Ints) -> Iterator[HostAttempt]:
        for first in range(0, len(rows), _AT_ONCE):
            yield from self._attempts.at(rows[first : first + _AT_ONCE])


def _works_in_doubt(failures: Sequence[HostAttempt]) -> Collection[int | None]:
    """One owner's, if all but one of the failures are theirs. Otherwise any work will do, which is None."""
    ((owner, number),) = Counter(each.owner or each.work for each in failures).most_common(1)
    if number < len(failures) - 1:
        return [None]
    return {each.work for each in failures if (each.owner or each.work) == owner}


def _mostly_failed(attempts: Iterable[HostAttempt], failures: Sequence[HostAttempt]) -> bool:
    place, works = failures[0].place, {each.work for each in failures}
    of_start = 2 * sum(each.started for each in failures) < len(failures)
    longest = max(each.at - each.opened_at for each in failures)
    good: Counter[str] = Counter()
    in_a_row: Counter[str] = Counter()
    failed: Counter[str] = Counter()
    spotless = 0
    for attempt in attempts:
        if attempt.place == place:
            continue
        if attempt.failed and attempt.started != of_start:
            # Work that fails wherever it goes excuses only itself.
            if attempt.work in works or not attempt.works_nowhere:
                failed[attempt.place] += 1
                in_a_row[attempt.place] = 0
        elif attempt.started and (
            of_start or attempt.kind == "success" or attempt.at - attempt.opened_at > longest
        ):
            good[attempt.place] += 1
            in_a_row[attempt.place] += 1
            spotless += attempt.place not in failed
            if in_a_row[attempt.place] >= _GOOD_RUN or spotless >= _MANY_GOOD + 3 * len(failed):
                return False
    troubled = [other for other, number in failed.items() if 2 * number >= good[other]]
    is_enough = sum(failed[other] for other in troubled) >= _LEAST_FAILURES
    return is_enough and 2 * len(troubled) >= len(good.keys() | failed.keys())
