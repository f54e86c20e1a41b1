"""Whether an episode of failures was shared by the other hosts that were tried meanwhile. It is pure.

In a pool of long jobs few slots come free during a fault, and each of those fails job after job. Taken one
by one, such hosts look like black holes among hosts that have done well. So an episode is dropped if most of
the others that took work in its time were failing too, and none of them did well again and again.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter

from condor_ledger.reports.host_model import Attempt

_GOOD_RUN = 5  # on one host
_MANY_GOOD = 30  # attempts on hosts without a failure, beyond three for each failing host
_LEAST_FAILURES = 3
_opened_at = attrgetter("opened_at")


class Meanwhile:
    """The attempts are in order of opening."""

    def __init__(self, attempts: Sequence[Attempt]) -> None:
        self._attempts = attempts
        self._explained: set[int] = set()

    def explain(self, failures: Iterable[Attempt]) -> None:
        """These are their own host's fault, so they excuse no other."""
        self._explained.update(map(id, failures))

    @cached_property
    def _by_work(self) -> dict[str, list[Attempt]]:
        by_work = defaultdict(list)
        for attempt in self._attempts:
            by_work[attempt.work].append(attempt)
        return by_work

    def others_failed_too(self, failures: Sequence[Attempt]) -> bool:
        """At any work, or at that of these failures, which are in order of opening."""
        # A stray failure after the fault must not stretch it over good times.
        since, until = failures[0].opened_at, failures[-1 - len(failures) // 10].opened_at
        works = (_opened_within(self._by_work[work], since, until) for work in {f.work for f in failures})
        return any(
            _mostly_failed((each for each in attempts if id(each) not in self._explained), failures)
            for attempts in (
                heapq.merge(*works, key=_opened_at),
                _opened_within(self._attempts, since, until),
            )
        )


def _opened_within(attempts: Sequence[Attempt], since: int, until: int) -> Iterator[Attempt]:
    indexes = range(
        bisect_left(attempts, since, key=_opened_at), bisect_right(attempts, until, key=_opened_at)
    )
    return map(attempts.__getitem__, indexes)


def _mostly_failed(attempts: Iterable[Attempt], failures: Sequence[Attempt]) -> bool:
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
