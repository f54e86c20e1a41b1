"""Sums over a job's attempts that are carried from one look at the job to the next.

A replay judges a job after each of its events. Going over all its attempts each time would cost the square of
their number, so a sum goes on from where it stood after the attempts that can no longer change.
"""

from collections.abc import Callable, Hashable
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from condor_ledger.record.model import Attempt, Hold, Job

T = TypeVar("T")
_Number = TypeVar("_Number", int, float)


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


def over_attempts(job: "Job", name: Hashable, step: Callable[[T, int], T], start: T, first: int = 0) -> T:
    """Apply the step to each attempt's index in turn. `Carried` says what the name must be."""
    indexes, carried = range(first, len(job.attempts)), job.carried
    if carried is None:
        return reduce(step, indexes, start)
    return carried.reduce(name, step, start, indexes, carried.final_attempts)


def sum_over_attempts(job: "Job", name: Hashable, term: Callable[["Attempt"], _Number]) -> _Number:
    if job.carried is None:
        return sum(map(term, job.attempts))

    def add(so_far: _Number, index: int) -> _Number:
        return so_far + term(job.attempts[index])

    nothing: _Number = 0
    return over_attempts(job, name, add, nothing)


def count_holds(job: "Job", name: Hashable, counts: Callable[["Hold"], bool]) -> int:
    holds = job.hold_list
    if job.carried is None:
        return sum(map(counts, holds))
    return job.carried.reduce(
        name, lambda so_far, index: so_far + counts(holds[index]), 0, range(len(holds)), len(holds) - 1
    )
