"""The suspensions of one attempt, with running totals, as a busy host can suspend a job very often."""

from bisect import bisect_left, bisect_right
from operator import itemgetter

from msgspec import Struct

_SINCE, _UNTIL = itemgetter(0), itemgetter(1)


class Suspensions(Struct, gc=False):
    spans: list[tuple[int, int]] = []
    totals: list[int] = []  # the seconds up to the end of each span
    overlap: bool = False  # as they can where a log's stamps go back

    @property
    def seconds(self) -> int:
        return self.totals[-1] if self.totals else 0

    def add(self, since: int, until: int) -> None:
        self.overlap |= bool(self.spans) and since < self.spans[-1][1]
        self.totals.append(self.seconds + until - since)
        self.spans.append((since, until))

    def seconds_between(self, start: float, end: float) -> float:
        spans, whole = self.spans, 0
        if not self.overlap and len(spans) > 2:
            first, last = bisect_right(spans, start, key=_UNTIL), bisect_left(spans, end, key=_SINCE) - 1
            if first < last:
                spans, whole = [spans[first], spans[last]], self.totals[last - 1] - self.totals[first]
            else:
                spans = spans[first : last + 1]
        return whole + sum(max(0, min(end, until) - max(start, since)) for since, until in spans)
