"""Whether an episode of failures was shared by the other hosts that were tried meanwhile. It is pure.

In a pool of long jobs few slots come free during a fault, and each of those fails job after job. Taken one
by one, such hosts look like black holes among hosts that have done well. So an episode is dropped if most of
the others that took work in its time were failing too, and none of them did well again and again.

The first host to meet such a fault, or a cluster that has just broken, has no others to compare with. What
went well before its failures says nothing, so some attempt that opened elsewhere since must have done well.
"""

import heapq
import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count
from operator import attrgetter
from statistics import median_low
from zlib import crc32

from condor_ledger.reports.host_model import FAST_SECONDS, HostAttempt

_GOOD_RUN = 5  # on one host
_MANY_GOOD = 30  # attempts on hosts without a failure, beyond three for each failing host
_LEAST_FAILURES = 3
# How long before the failures an attempt may have opened: in the same match, or for the same work, whose
# attempts are rarer, in the negotiation cycle before. More lets through more faults of the pool.
_SAME_MATCH_SECONDS, _CYCLE_SECONDS = 20, 60
_ENOUGH_TO_COMPARE, _COMPARED_PER_FAILURE = 1000, 20  # attempts
_HASH_BITS = 32
_opened_at = attrgetter("opened_at")


class Meanwhile:
    """The attempts are in order of opening."""

    def __init__(self, attempts: Sequence[HostAttempt]) -> None:
        self._attempts = attempts
        self._explained: set[int] = set()
        self._thinned: dict[tuple[str | None, int], list[HostAttempt]] = {}

    def explain(self, failures: Iterable[HostAttempt]) -> None:
        """These are their own host's fault, so they excuse no other."""
        self._explained.update(map(id, failures))

    @cached_property
    def _by_work(self) -> dict[str, list[HostAttempt]]:
        by_work = defaultdict(list)
        for attempt in self._attempts:
            by_work[attempt.work].append(attempt)
        return by_work

    @cached_property
    def _started(self) -> dict[str | None, list[HostAttempt]]:
        """By work, and all of them under None."""
        every = [each for each in self._attempts if each.started]
        by_work: defaultdict[str | None, list[HostAttempt]] = defaultdict(list, {None: every})
        for attempt in every:
            by_work[attempt.work].append(attempt)
        return by_work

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
        mended = next(filter(did_well, _opened_within(own, last + 1, math.inf)), None)
        until = max(last, mended.opened_at - FAST_SECONDS) if mended else math.inf
        # HTCondor's own word is enough to clear the jobs, on a host that has never started any.
        is_blamed = all(each.kind == "blamed" and not each.started for each in own)
        works = [None] if is_blamed else _works_in_doubt(fast)
        since -= _SAME_MATCH_SECONDS if None in works else _CYCLE_SECONDS
        return any(
            each.place != fast[0].place and did_well(each)
            for work in works
            for each in _opened_within(self._started[work], since, until)
        )

    def others_failed_too(self, failures: Sequence[HostAttempt]) -> bool:
        """At any work, or at that of these failures, which are in order of opening."""
        # A stray failure after the fault must not stretch it over good times.
        since, until = failures[0].opened_at, failures[-1 - len(failures) // 10].opened_at
        most = max(_ENOUGH_TO_COMPARE, _COMPARED_PER_FAILURE * len(failures))
        samples = (self._sample(works, since, until, most) for works in ({f.work for f in failures}, {None}))
        return any(
            _mostly_failed((each for each in attempts if id(each) not in self._explained), failures)
            for attempts in samples
        )

    def _sample(
        self, works: Collection[str | None], since: int, until: int, most: int
    ) -> Iterator[HostAttempt]:
        """The attempts of as many places as it can take, or a thousand broken hosts would each read all."""
        for level in count():
            lists = [self._of_some_places(work, level) for work in works]
            if sum(len(_indexes(each, since, until)) for each in lists) <= most or level == _HASH_BITS:
                break
        return heapq.merge(*(_opened_within(each, since, until) for each in lists), key=_opened_at)

    def _of_some_places(self, work: str | None, level: int) -> Sequence[HostAttempt]:
        """Each level keeps half of the places of the one before."""
        if not level:
            return self._attempts if work is None else self._by_work[work]
        if (work, level) not in self._thinned:
            wider = self._of_some_places(work, level - 1)
            kept = {p for p in {each.place for each in wider} if not crc32(ascii(p).encode()) % 2**level}
            self._thinned[work, level] = [each for each in wider if each.place in kept]
        return self._thinned[work, level]


def _works_in_doubt(failures: Sequence[HostAttempt]) -> Collection[str | None]:
    """One owner's, if all but one of the failures are theirs. Otherwise any work will do, which is None."""
    ((owner, number),) = Counter(each.owner or each.work for each in failures).most_common(1)
    if number < len(failures) - 1:
        return [None]
    return {each.work for each in failures if (each.owner or each.work) == owner}


def _indexes(attempts: Sequence[HostAttempt], since: int, until: float) -> range:
    return range(bisect_left(attempts, since, key=_opened_at), bisect_right(attempts, until, key=_opened_at))


def _opened_within(attempts: Sequence[HostAttempt], since: int, until: float) -> Iterator[HostAttempt]:
    return map(attempts.__getitem__, _indexes(attempts, since, until))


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
