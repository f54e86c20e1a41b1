"""When each job must next be looked at, so that nothing ever scans the queue."""

import heapq
import math
from typing import Generic, TypeVar

Key = TypeVar("Key", str, int)  # of a job, or an action's id


class Deadlines(Generic[Key]):
    def __init__(self) -> None:
        self._times: dict[Key, float] = {}
        self._heap: list[tuple[float, Key]] = []  # may hold entries that `_times` has superseded

    def __len__(self) -> int:
        return len(self._times)

    def set(self, key: Key, time: float) -> None:
        if time == math.inf:
            self._times.pop(key, None)
        elif self._times.get(key) != time:
            self._times[key] = time
            heapq.heappush(self._heap, (time, key))
        if len(self._heap) > 2 * len(self._times) + 1000:
            self._heap = sorted((time, key) for key, time in self._times.items())

    def bring_forward(self, key: Key, time: float) -> None:
        self.set(key, min(time, self._times.get(key, math.inf)))

    def next_at(self) -> float:
        while self._heap and self._times.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else math.inf

    def pop_due(self, now: float, at_most: int) -> list[Key]:
        due: list[Key] = []
        while len(due) < at_most and self.next_at() <= now:
            _, key = heapq.heappop(self._heap)
            del self._times[key]
            due.append(key)
        return due
