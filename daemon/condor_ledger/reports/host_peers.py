"""How likely each failure was on a sound host, going by the other hosts. It is pure.

A black hole takes far more attempts than a sound host does, so the pool's plain failure rate would excuse it.
The yardstick is therefore only those attempts whose predecessor on their host did not fail. Where hosts are
alike that gives the same rate, while a broken host adds one failure to it and no more.

A failure is held against its own cluster and against the whole pool, both over the window and around its own
time. A failure to start is held against starts, however those attempts went on. Attempts are taken in the
order in which they opened, with those that still run, because failures end sooner than successes do.

If several hosts break at one moment and nothing starts well elsewhere, that looks like a fault of the pool.
They are excused until something does.
"""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, partial
from itertools import accumulate, compress, count
from operator import attrgetter, sub

from condor_ledger.reports.host_model import HostAttempt, Standing

_LEAST_CHANCE = 0.02  # no pool is so good that two or three failures prove anything
_MOST_CHANCE = 0.5  # work that fails more often says nothing of a host
_NEARBY = 50  # attempts before a failure, and as many after it
_CLEAR_EXCESS = 4  # standard deviations
_POOL_WEIGHT = 20  # attempts' worth of the pool's rate in that of a cluster
_OUTAGE_HOSTS = _OUTAGE_OVER = 3
# A job that has got no further anywhere may be broken itself, so only its first few failures are evidence.
_MOST_TRIES = 4
_FORGOTTEN_AFTER = 20  # successes, which outweigh one failure


def _yardstick(attempts: Iterable[HostAttempt], of_start: bool) -> list[HostAttempt]:
    """Those that could have failed at this stage, and whose predecessor in their place did not."""
    chosen = []
    failing: set[str] = set()
    for attempt in attempts:
        if attempt.started or (of_start and attempt.failed):
            if attempt.place not in failing:
                chosen.append(attempt)
            if attempt.failed and attempt.started != of_start:
                failing.add(attempt.place)
            else:
                failing.discard(attempt.place)
    return chosen


class _Places:
    """Where the jobs of one cluster have failed at one stage, and two places where they got past it."""

    def __init__(self) -> None:
        self.failed: set[str] = set()
        self.passed: set[str] = set()
        self.lasted: set[str] = set()

    @property
    def works_nowhere(self) -> bool:
        return len(self.failed) > 1 and not self.passed and not self.lasted

    def vouch_for(self, failure: HostAttempt) -> bool:
        return _has_other(self.passed, failure.place) or (
            failure.is_fast and _has_other(self.lasted, failure.place)
        )


class _Peers:
    """A yardstick, in order, and its failure rates without any one of the places that `asking` names."""

    def __init__(
        self, yardstick: Sequence[HostAttempt], of_start: bool, asking: Collection[str], by_end: bool = False
    ) -> None:
        self.yardstick, self._of_start = yardstick, of_start
        self._time = attrgetter("at" if by_end else "opened_at")
        self._failed = bytes([each.failed and each.started != of_start for each in yardstick])
        self._failures = array("i", accumulate(self._failed, initial=0))  # among the first so many
        self._positions: defaultdict[str, array[int]] = defaultdict(partial(array, "i"))
        places = list(map(attrgetter("place"), yardstick))
        for position in compress(count(), map(asking.__contains__, places)):
            self._positions[places[position]].append(position)
        self._needed = min(_OUTAGE_HOSTS, max(2, len(set(places)) // 2 + 1))
        self._counted: dict[str, tuple[Sequence[int], Sequence[int]]] = {}

    def _own(self, place: str) -> tuple[Sequence[int], Sequence[int]]:
        """For the place's own attempts: how many of the others' precede each, and its failures so far."""
        if place not in self._counted:
            positions = self._positions[place]
            failures = array("i", accumulate(map(self._failed.__getitem__, positions), initial=0))
            self._counted[place] = array("i", map(sub, positions, count())), failures
        return self._counted[place]

    def failures(self) -> Iterable[HostAttempt]:
        return compress(self.yardstick, self._failed)

    def elsewhere(self, place: str) -> tuple[int, int]:
        """Failures, and attempts."""
        others, own_failures = self._own(place)
        return self._failures[-1] - own_failures[-1], len(self.yardstick) - len(others)

    def nearby(self, failure: HostAttempt) -> Iterable[tuple[int, int]]:
        """As `elsewhere`, just before it and just after it."""
        others, own_failures = self._own(failure.place)
        position = bisect_left(self.yardstick, self._time(failure), key=self._time)
        middle = position - bisect_left(self._positions[failure.place], position)

        def failures_in_first(number: int) -> int:
            own = bisect_left(others, number)
            return self._failures[number + own] - own_failures[own]

        first, last = max(0, middle - _NEARBY), min(len(self.yardstick) - len(others), middle + _NEARBY)
        before = failures_in_first(middle)
        yield before - failures_in_first(first), middle - first
        yield failures_in_first(last) - before, last - middle

    def was_down_for(self, failure: HostAttempt) -> bool:
        return bisect_right(self._outage_edges, self._time(failure)) % 2 == 1

    @cached_property
    def _outage_edges(self) -> list[int]:
        """An outage begins when host after host starts to fail, and ends when a few attempts go well."""
        edges: list[int] = []
        failing: set[str] = set()
        since = good = 0
        position = self._failed.find(1)
        while 0 <= position < len(self.yardstick):
            attempt, is_down = self.yardstick[position], len(edges) % 2
            at, failed = self._time(attempt), self._failed[position]
            position = position + 1 if failed or is_down else self._failed.find(1, position)
            if failed:
                since, good = since if failing else at, 0
                failing.add(attempt.place)
                if not is_down and len(failing) >= self._needed:
                    edges.append(since)
                continue
            if failing:
                failing = set()
            if is_down and (self._of_start or attempt.kind == "success" or not attempt.is_fast):
                since, good = since if good else at, good + 1
                if good == _OUTAGE_OVER:
                    edges.append(since)
        return edges


def _has_other(places: set[str], place: str) -> bool:
    return len(places) > (place in places)


class _Yardsticks:
    """The yardsticks for failures to start, or else for failures after a start."""

    def __init__(
        self, attempts: Sequence[HostAttempt], failures: Sequence[HostAttempt], of_start: bool
    ) -> None:
        self._of_start = of_start
        self.failures = [each for each in failures if each.started != of_start]
        failing = {each.place for each in failures}
        self._places = {work: _Places() for work in {failure.work for failure in self.failures}}
        self._rescued_at: dict[str, set[str]] = {failure.job_key: set() for failure in self.failures}
        self._succeeded_at: dict[str, str] = {}
        attempts = attempts if self.failures else ()
        self._note_places(attempts)
        broken = {work for work, places in self._places.items() if places.works_nowhere}
        self._attempts = [each for each in attempts if each.work not in broken] if broken else attempts
        self._pool = _Peers(_yardstick(self._attempts, of_start), of_start, failing)
        by_work: dict[str, list[HostAttempt]] = {work: [] for work in self._places}
        for attempt in self._pool.yardstick:
            if attempt.work in by_work:
                by_work[attempt.work].append(attempt)
        self._works = {
            work: _Peers(own, of_start, self._places[work].failed) for work, own in by_work.items()
        }
        self._struck_at: defaultdict[str, set[str]] = defaultdict(set)  # where a job was the first to fail
        self._excused: Counter[str] = Counter()
        for attempt in self._pool.failures():
            self._struck_at[attempt.job_key].add(attempt.place)
            failed, tried = self._works[attempt.work].elsewhere(attempt.place)
            if self._was_down_for(attempt) or failed > _MOST_CHANCE * (tried + 2):
                self._excused[attempt.place] += 1
        self._all_excused = self._excused.total()

    def _note_places(self, attempts: Iterable[HostAttempt]) -> None:
        for failure in self.failures:
            self._places[failure.work].failed.add(failure.place)
        for attempt in attempts:
            if not attempt.started or not (places := self._places.get(attempt.work)):
                continue
            if self._of_start or attempt.kind == "success":
                if len(places.passed) < 2:
                    places.passed.add(attempt.place)
                if attempt.job_key in self._rescued_at:
                    self._rescued_at[attempt.job_key].add(attempt.place)
                    if attempt.kind == "success":
                        self._succeeded_at[attempt.job_key] = attempt.place
            elif not attempt.failed and not attempt.is_fast and len(places.lasted) < 2:
                places.lasted.add(attempt.place)

    @cached_property
    def _pool_by_end(self) -> _Peers:
        ended = sorted((each for each in self._attempts if each.kind != "running"), key=attrgetter("at"))
        return _Peers(_yardstick(ended, self._of_start), self._of_start, (), by_end=True)

    def _was_down_for(self, failure: HostAttempt) -> bool:
        return (
            self._works[failure.work].was_down_for(failure)
            or self._pool.was_down_for(failure)
            or (not failure.is_fast and self._pool_by_end.was_down_for(failure))
        )

    def usual(self, place: str) -> tuple[int, int]:
        """Failures and attempts elsewhere, without outages and broken work."""
        failures, tried = self._pool.elsewhere(place)
        excused = self._all_excused - self._excused[place]
        return failures - excused, tried - excused

    def weigh(self, failure: HostAttempt, usual: float) -> None:
        work, place = self._works[failure.work], failure.place
        failure.is_rescued = _has_other(self._rescued_at[failure.job_key], place)
        failure.succeeded_elsewhere = self._succeeded_at.get(failure.job_key, place) != place
        failure.works_nowhere = self._places[failure.work].works_nowhere
        is_the_jobs = failure.kind == "own" and not failure.is_rescued
        failures, tried = work.elsewhere(place)
        samples = [(failures, tried), *work.nearby(failure)]
        if tried < _NEARBY:
            samples += self._pool.nearby(failure)
        chance = max(
            usual,
            (failures + _POOL_WEIGHT * usual) / (tried + _POOL_WEIGHT),
            0.5 / (tried + 1) if is_the_jobs and tried else 0,
            *(_rate_if_higher(*sample, usual) for sample in samples),
        )
        if (
            chance > _MOST_CHANCE
            or self._was_down_for(failure)
            or (not failure.is_rescued and _has_other(self._struck_at.get(failure.job_key, set()), place))
        ):
            failure.standing = Standing.EXCUSED
        elif self._places[failure.work].vouch_for(failure):
            failure.standing, failure.chance = Standing.CONFIRMED, chance
        elif _has_other(self._places[failure.work].failed, place):
            failure.standing = Standing.EXCUSED
        else:
            failure.standing, failure.chance = Standing.UNTRIED, chance


def _rate_if_higher(failures: int, tried: int, usual: float) -> float:
    is_higher = failures > tried * usual + _CLEAR_EXCESS * math.sqrt(tried * usual * (1 - usual))
    return (failures + usual) / (tried + 1) if is_higher and failures > 1 else 0.0


def weigh_failures(attempts: Sequence[HostAttempt]) -> None:
    """Fills in the last fields of each failure. The attempts are in order of opening."""
    stages, failed = [], list(filter(attrgetter("failed"), attempts))
    if not failed:
        return
    for of_start in (True, False):
        stages.append(_Yardsticks(attempts, failed, of_start))
    for stage, other in (stages, stages[::-1]):
        for failure in stage.failures:
            failures, tried = stage.usual(failure.place)
            other_failures, other_tried = other.usual(failure.place)
            usual = (failures + 0.5) / (tried + 1) + other_failures / (other_tried + 1)
            stage.weigh(failure, min(1.0, max(_LEAST_CHANCE, usual)))
    _discount_repeats(attempts)


def _discount_repeats(attempts: Sequence[HostAttempt]) -> None:
    """One broken job, or one owner's untried work, can fail any number of times on a sound host."""
    tries: Counter[tuple[str, str]] = Counter()
    successes: Counter[str] = Counter()
    counts_again: dict[tuple[str, str | None], int] = {}  # when the place has had so many successes
    again = min(_MOST_CHANCE, _chance_of_failing_again(attempts))
    for attempt in attempts:
        place = attempt.place
        if attempt.kind == "success":
            successes[place] += 1
        elif not attempt.chance:
            continue
        elif attempt.standing is Standing.UNTRIED:
            if successes[place] < counts_again.get((place, attempt.owner), 0):
                attempt.chance = 0.0
            else:
                counts_again[place, attempt.owner] = successes[place] + _FORGOTTEN_AFTER
        elif not attempt.is_rescued and (attempt.started or attempt.kind == "own"):
            tries[place, attempt.job_key] += 1
            if (tried := tries[place, attempt.job_key]) > 1:
                attempt.chance = max(attempt.chance, again) if tried <= _MOST_TRIES else 0.0


def _chance_of_failing_again(attempts: Iterable[HostAttempt]) -> float:
    """For a job that has failed once by itself, on a host whose attempt before that did not fail."""
    failing: set[str] = set()
    struck: dict[str, bool] = {}  # by job: whether its next attempt is awaited
    failures = tried = 0
    for attempt in attempts:
        if struck.get(attempt.job_key):
            struck[attempt.job_key] = False
            failures, tried = failures + attempt.failed, tried + 1
        if not attempt.failed:
            failing.discard(attempt.place)
        elif attempt.place not in failing:
            failing.add(attempt.place)
            if attempt.chance and attempt.started:
                struck.setdefault(attempt.job_key, True)
    return (failures + 1) / (tried + 2)
