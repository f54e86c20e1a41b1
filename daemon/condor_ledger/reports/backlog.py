"""How many jobs of each owner were waiting at each time, summed over any stretch of it."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

Span = tuple[int, int]


class _Steps:
    """A level that changes at given times, in their order."""

    def __init__(self) -> None:
        self._times, self._levels, self._areas = [0], [0], [0]

    def change(self, time: int, by: int) -> None:
        level = self._levels[-1]
        self._areas.append(self._areas[-1] + level * (time - self._times[-1]))
        self._levels.append(level + by)
        self._times.append(time)

    def area(self, spans: Iterable[Span]) -> int:
        return sum(self._area_until(end) - self._area_until(start) for start, end in spans)

    def _area_until(self, time: int) -> int:
        index = bisect_right(self._times, time) - 1
        return 0 if index < 0 else self._areas[index] + self._levels[index] * (time - self._times[index])


class Backlog:
    def __init__(self, changes: Mapping[tuple[int, str], int]) -> None:
        """`changes` says by how many an owner's idle jobs grew at a time."""
        self._jobs: defaultdict[str, _Steps] = defaultdict(_Steps)
        self._alone: defaultdict[str, _Steps] = defaultdict(_Steps)  # 1 while only this owner waits
        self._anyone = _Steps()
        idle: Counter[str] = Counter()
        for (time, owner), change in sorted(changes.items()):
            self._jobs[owner].change(time, change)
            if idle[owner] and idle[owner] + change:
                idle[owner] += change
                continue
            self._mark(time, idle, -1)
            idle[owner] += change
            if not idle[owner]:
                del idle[owner]
            self._mark(time, idle, +1)

    def _mark(self, time: int, idle: Mapping[str, int], by: int) -> None:
        if idle:
            self._anyone.change(time, by)
        if len(idle) == 1:
            self._alone[next(iter(idle))].change(time, by)

    def seconds_others_waited(self, owner: str, spans: Sequence[Span]) -> int:
        return self._anyone.area(spans) - self._alone[owner].area(spans)

    def job_seconds_of_others(self, owner: str, spans: Sequence[Span]) -> Counter[str]:
        return +Counter({other: jobs.area(spans) for other, jobs in self._jobs.items() if other != owner})


def merged(spans: Iterable[Span]) -> list[Span]:
    united: list[Span] = []
    for start, end in sorted(spans):
        if united and start <= united[-1][1]:
            united[-1] = united[-1][0], max(end, united[-1][1])
        else:
            united.append((start, end))
    return united
