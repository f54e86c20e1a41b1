"""Finding the few jobs of an id that lived at some time, where thousands share that id."""

from collections import defaultdict

# Up to this many jobs of one id, it is quicker to look at each.
FEW_JOBS = 8


class TimeIndex:
    """Each span is filed under the one or two stretches that it touches, of about its own length."""

    def __init__(self) -> None:
        self._by_width: defaultdict[int, dict[int, list[tuple[int, int, int]]]] = defaultdict(dict)

    def add(self, number: int, first: int, last: int) -> None:
        """A number can have several spans."""
        bits = max(6, (last - first).bit_length())
        for stretch in {first >> bits, last >> bits}:
            self._by_width[bits].setdefault(stretch, []).append((number, first, last))

    def touching(self, since: int, until: int) -> set[int]:
        found: set[int] = set()
        for bits, filed in self._by_width.items():
            stretches = range(since >> bits, (until >> bits) + 1)
            for stretch in stretches if len(stretches) < len(filed) else filed:
                found.update(
                    n for n, first, last in filed.get(stretch, ()) if first <= until and since <= last
                )
        return found
