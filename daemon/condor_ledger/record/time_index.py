"""Finding the few jobs of an id that lived at some time, where thousands share that id."""

from bisect import bisect, insort
from collections import defaultdict

# Up to this many jobs of one id, it is quicker to look at each.
FEW_JOBS = 8


class TimeIndex:
    """Spans of about one length are kept in order, so that a search knows how far back they can begin."""

    def __init__(self) -> None:
        self._by_width: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)

    def add(self, number: int, first: int, last: int) -> None:
        """A number can have several spans."""
        insort(self._by_width[1 << (last - first).bit_length()], (first, last, number))

    def touching(self, since: int, until: int) -> set[int]:
        return {
            number
            for width, spans in self._by_width.items()
            for _, last, number in spans[bisect(spans, (since - width,)) : bisect(spans, (until + 1,))]
            if since <= last
        }
