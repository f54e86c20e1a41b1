"""Sums over a job's attempts that are carried from one look at the job to the next.

A replay judges a job after each of its events. Going over all its attempts each time would cost the square of
their number, so a sum goes on from where it stood after the attempts that can no longer change.
"""

from collections.abc import Callable, Hashable
from functools import reduce
from typing import Any, TypeVar

T = TypeVar("T")


class Carried:
    """A sum's name must include all that its terms depend on, other than the items that it goes over."""

    def __init__(self) -> None:
        self.final_attempts = 0  # how many of the job's first attempts can no longer change
        self.current: dict[Hashable, Any] = {}  # what holds until the job's next change
        self._sums: dict[Hashable, tuple[int, Any]] = {}

    def note_change(self, first_changed: int) -> None:
        self.current = {}
        if first_changed <= self.final_attempts:  # a term can depend on the attempt that follows
            self.final_attempts = 0
            self._sums.clear()

    def for_copy(self) -> "Carried":
        """For the same job without its last attempt."""
        other = Carried()
        other.final_attempts, other._sums = self.final_attempts, self._sums
        return other

    def reduce(self, name: Hashable, step: Callable[[T, int], T], start: T, indexes: range, final: int) -> T:
        """The items before the index `final` will not change."""
        done, so_far = self._sums.get(name, (indexes.start, start))
        if done < final:
            done, so_far = self._sums[name] = final, reduce(step, range(done, final), so_far)
        return reduce(step, range(done, indexes.stop), so_far)  # type: ignore[no-any-return]
