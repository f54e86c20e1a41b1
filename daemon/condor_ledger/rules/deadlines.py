"""When each job must next be looked at, so that nothing ever scans the queue."""

import heapq
import math


class Deadlines:
    def __init__(self) -> None:
        self._times: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []  # may hold entries that `_times` has superseded

    def __len__(self) -> int:
        return len(self._times)

    def set(self, job_key: str, time: float) -> None:
        if time == math.inf:
            self._times.pop(job_key, None)
        elif self._times.get(job_key) != time:
            self._times[job_key] = time
            heapq.heappush(self._heap, (time, job_key))
        if len(self._heap) > 2 * len(self._times) + 1000:
            self._heap = sorted((time, key) for key, time in self._times.items())

    def bring_forward(self, job_key: str, time: float) -> None:
        self.set(job_key, min(time, self._times.get(job_key, math.inf)))

    def next_at(self) -> float:
        while self._heap and self._times.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else math.inf

    def pop_due(self, now: float, at_most: int) -> list[str]:
        due: list[str] = []
        while len(due) < at_most and self.next_at() <= now:
            _, job_key = heapq.heappop(self._heap)
            del self._times[job_key]
            due.append(job_key)
        return due
