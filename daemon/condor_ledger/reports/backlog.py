"""Whose jobs were idle at each time, and for how long within given spans. It is pure."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from condor_ledger.record.model import Span
from condor_ledger.reports.arrays import Ints, totals_before

_BLOCK = 16


class _Pile:
    """Spans that may overlap. Which start goes with which end makes no difference here."""

    def __init__(self, spans: ArrayLike) -> None:
        self.starts, self.ends = (np.sort(column) for column in _as_rows(spans).T)
        self._start_sums, self._end_sums = totals_before(self.starts), totals_before(self.ends)

    def peak(self) -> int:
        """The most that overlap at one time."""
        begun = np.arange(1, len(self.starts) + 1)
        return int((begun - self.ends.searchsorted(self.starts, "right")).max())

    def turns(self) -> list[int]:
        """The times at which a first span begins and a last one ends, in no order."""
        starts, ends = self.starts[1:], self.ends[:-1]
        is_gap = starts > ends
        return [int(self.starts[0]), *starts[is_gap].tolist(), *ends[is_gap].tolist(), int(self.ends[-1])]

    def areas(self, spans: Ints) -> Ints:
        """The seconds of the pile within each of these."""
        begun, ended = self.starts.searchsorted(spans, "right"), self.ends.searchsorted(spans, "right")
        until: Ints = (begun - ended) * spans - self._start_sums[begun] + self._end_sums[ended]
        return until[:, 1] - until[:, 0]

    def area(self, spans: Ints) -> int:
        return int(self.areas(spans).sum())


class _Presence:
    """Who was there during a span, as the bits of a number, from the times at which each came or left."""

    def __init__(self, times: Sequence[int], bits: Sequence[int]) -> None:
        self._times, self._bits = times, bits
        self._before = [0]  # who was there before each block of changes
        changed = []
        for first in range(0, len(bits), _BLOCK):
            self._before.append(self._flipped(self._before[-1], first, first + _BLOCK))
            changed.append(self._changed_among(first, first + _BLOCK))
        self._changed = [changed]  # who came or left in each block, in each two blocks, and so on
        while len(changed) > 1:
            changed = list(map(or_, changed[::2], changed[1::2]))
            self._changed.append(changed)

    def during(self, start: int, end: int) -> int:
        if start >= end:
            return 0
        first, stop = bisect_right(self._times, start), bisect_left(self._times, end)
        found = self._flipped(self._before[first // _BLOCK], first - first % _BLOCK, first)
        low, high = -(-first // _BLOCK), stop // _BLOCK
        if low >= high:
            return found | self._changed_among(first, stop)
        found |= self._changed_among(first, low * _BLOCK) | self._changed_among(high * _BLOCK, stop)
        for level in self._changed:
            if low >= high:
                break
            found |= level[low] | level[high - 1]
            low, high = (low + 1) // 2, high // 2
        return found

    def _flipped(self, present: int, first: int, stop: int) -> int:
        for bit in self._bits[first:stop]:
            present ^= 1 << bit
        return present

    def _changed_among(self, first: int, stop: int) -> int:
        return reduce(or_, (1 << bit for bit in self._bits[first:stop]), 0)


class OthersWaiting(NamedTuple):
    owners: int
    job_seconds: int
    most_delayed: str | None  # of equals, the one who first had an idle job


class WaitingJobs:
    def __init__(self, waits: Mapping[str, ArrayLike]) -> None:
        """For each owner, the spans of its jobs' waits. It has some, and none of them is empty."""
        self._jobs = {owner: _Pile(own) for owner, own in waits.items()}
        self._all_jobs = _Pile(np.concatenate([_as_rows([]), *map(_as_rows, waits.values())]))
        turns = sorted((time, owner) for owner, own in self._jobs.items() for time in own.turns())
        self._anyone, self._alone = _anyone_and_alone(turns)
        # Those with the most idle jobs at once come first, as they can have been delayed the most.
        by_first_wait = sorted(self._jobs, key=lambda owner: (int(self._jobs[owner].starts[0]), owner))
        self._ranked = sorted(
            ((self._jobs[owner].peak(), -order, owner) for order, owner in enumerate(by_first_wait)),
            reverse=True,
        )
        self._bit_of = {owner: bit for bit, (_, _, owner) in enumerate(self._ranked)}
        self._presence = _Presence([time for time, _ in turns], [self._bit_of[owner] for _, owner in turns])

    def seconds_others_waited(self, owner: str, spans: ArrayLike) -> Ints:
        """Within each of the spans."""
        rows = _as_rows(spans)
        return self._anyone.areas(rows) - (self._alone[owner].areas(rows) if owner in self._alone else 0)

    def others(self, owner: str, spans: Sequence[Span]) -> OthersWaiting:
        """The spans do not overlap."""
        present = reduce(or_, (self._presence.during(*span) for span in spans), 0)
        rows = _as_rows(spans)
        job_seconds = self._all_jobs.area(rows)
        if owner in self._bit_of:
            present &= ~(1 << self._bit_of[owner])
            job_seconds -= self._jobs[owner].area(rows)
        length = sum(end - start for start, end in spans)
        most, most_delayed = (0, 0), None
        for peak, precedence, other in map(self._ranked.__getitem__, _bits_of(present)):
            if (peak * length, precedence) < most:
                break
            if (delay := (self._jobs[other].area(rows), precedence)) > most:
                most, most_delayed = delay, other
        return OthersWaiting(present.bit_count(), job_seconds, most_delayed)


def _anyone_and_alone(turns: Sequence[tuple[int, str]]) -> tuple[_Pile, dict[str, _Pile]]:
    """When anyone waited, and when each owner was the only one."""
    anyone: list[Span] = []
    alone: defaultdict[str, list[Span]] = defaultdict(list)
    idle: set[str] = set()
    for (time, owner), (next_time, _) in pairwise(turns):
        idle ^= {owner}
        if idle:
            anyone.append((time, next_time))
        if len(idle) == 1:
            idle = set(idle)  # finding the member of a set that has shrunk takes as long as it once was
            alone[next(iter(idle))].append((time, next_time))
    return _Pile(anyone), {owner: _Pile(spans) for owner, spans in alone.items()}


def _as_rows(spans: ArrayLike) -> Ints:
    """Each with a start and an end."""
    return np.asarray(spans, np.int64).reshape(-1, 2)


def _bits_of(number: int) -> Iterator[int]:
    while number:
        lowest = number & -number
        yield lowest.bit_length() - 1
        number ^= lowest
