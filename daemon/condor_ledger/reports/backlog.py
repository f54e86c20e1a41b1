"""Whose jobs were idle at each time, and for how long within given spans. It is pure."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from condor_ledger.record.model import Span

_BLOCK = 16


class _Steps:
    """A level that changes at given times, in their order."""

    def __init__(self) -> None:
        self._times, self._levels, self._areas = [0], [0], [0]

    def change(self, time: int, by: int) -> None:
        level = self._levels[-1]
        self._areas.append(self._areas[-1] + level * (time - self._times[-1]))
        self._levels.append(level + by)
        self._times.append(time)

    def peak(self) -> int:
        return max(self._levels)

    def area(self, spans: Iterable[Span]) -> int:
        return sum(self._area_until(end) - self._area_until(start) for start, end in spans)

    def _area_until(self, time: int) -> int:
        index = bisect_right(self._times, time) - 1
        return 0 if index < 0 else self._areas[index] + self._levels[index] * (time - self._times[index])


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
    def __init__(self, changes: Mapping[tuple[int, str], int]) -> None:
        """`changes` says by how many an owner's idle jobs grew at a time."""
        self._jobs: defaultdict[str, _Steps] = defaultdict(_Steps)
        self._alone: defaultdict[str, _Steps] = defaultdict(_Steps)  # 1 while only this owner waits
        self._anyone, self._all_jobs = _Steps(), _Steps()
        idle: Counter[str] = Counter()
        turns: list[tuple[int, str]] = []  # an owner began or ceased to wait
        for (time, owner), change in sorted(changes.items()):
            self._jobs[owner].change(time, change)
            self._all_jobs.change(time, change)
            if not change:
                continue
            if idle[owner] and idle[owner] + change:
                idle[owner] += change
                continue
            turns.append((time, owner))
            self._mark(time, idle, -1)
            idle[owner] += change
            if not idle[owner]:
                del idle[owner]
            self._mark(time, idle, +1)
        # Those with the most idle jobs at once come first, as they can have been delayed the most.
        self._ranked = sorted(
            ((jobs.peak(), -order, owner) for order, (owner, jobs) in enumerate(self._jobs.items())),
            reverse=True,
        )
        self._bit_of = {owner: bit for bit, (_, _, owner) in enumerate(self._ranked)}
        self._presence = _Presence([time for time, _ in turns], [self._bit_of[owner] for _, owner in turns])

    def _mark(self, time: int, idle: Mapping[str, int], by: int) -> None:
        if idle:
            self._anyone.change(time, by)
        if len(idle) == 1:
            self._alone[next(iter(idle))].change(time, by)

    def seconds_others_waited(self, owner: str, spans: Sequence[Span]) -> int:
        return self._anyone.area(spans) - self._alone[owner].area(spans)

    def others(self, owner: str, spans: Sequence[Span]) -> OthersWaiting:
        """The spans do not overlap."""
        present = reduce(or_, (self._presence.during(*span) for span in spans), 0)
        job_seconds = self._all_jobs.area(spans)
        if owner in self._bit_of:
            present &= ~(1 << self._bit_of[owner])
            job_seconds -= self._jobs[owner].area(spans)
        length = sum(end - start for start, end in spans)
        most, most_delayed = (0, 0), None
        for peak, precedence, other in map(self._ranked.__getitem__, _bits_of(present)):
            if (peak * length, precedence) < most:
                break
            if (delay := (self._jobs[other].area(spans), precedence)) > most:
                most, most_delayed = delay, other
        return OthersWaiting(present.bit_count(), job_seconds, most_delayed)


def _bits_of(number: int) -> Iterator[int]:
    while number:
        lowest = number & -number
        yield lowest.bit_length() - 1
        number ^= lowest
