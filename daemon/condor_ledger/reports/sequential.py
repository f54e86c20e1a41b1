"""A sequential test for the stretches in which one host fails more often than a sound one would. It is pure.

This is Page's CUSUM. Each failure adds the logarithm of how much likelier it is on a broken host than on a
sound one, each other attempt takes some away, and the sum never falls below zero. Two sums run side by side,
for a host that kills nearly everything and for one that kills some. An episode is found when either passes
the threshold, and it began where that sum last left zero. A third sum then looks for the repair in the same
way.

It assumes that on a sound host attempts fail independently, each with the chance that it is given. A sum
that starts at one attempt then passes the threshold `h` with a probability of at most `exp(-h)`.
"""

import math
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

LEAST_JOBS = 3  # fewer may be broken themselves, however often they are tried
KILLED_SHARES = (0.95, 0.3)
_FALSE_ALARMS = 0.01
_ATTEMPTS_PER_HOST = 1000
# Five successes in a row clear a black hole. It takes more to clear a host that failed less often.
_REPAIRED = 10.0
_LEAST_RATE, _MOST_RATE = 0.3, 0.9


class Sign(Enum):
    FAILED_FAST = "failed fast"
    FAILED = "failed"
    SUCCEEDED = "succeeded"
    LASTED = "lasted"  # too long for a fast failure, so it can end an episode of those
    UNDECIDED = "undecided"  # it keeps an episode from beginning, and ends none


class Reading(NamedTuple):
    sign: Sign
    chance: float = 0.0  # of this failure on a sound host
    job: str = ""  # an episode needs failures of LEAST_JOBS different ones


class Stretch(NamedTuple):
    """Indexes into the steps."""

    first: int
    repaired: int | None  # the first step after it


def threshold(hosts: int, attempts: int) -> float:
    """Allows for every attempt on every host at which a run of bad luck can begin.

    A short window is looked at again and again, so each host is allowed more attempts than it holds.
    """
    chances = max(1, attempts, hosts * min(attempts, _ATTEMPTS_PER_HOST))
    return math.log(chances / _FALSE_ALARMS)


def stretches(steps: Sequence[Reading], limit: float) -> Iterator[Stretch]:
    start: int | None = 0
    while start is not None and (alarm := _alarm(steps, start, limit)):
        start = _repair(steps, *alarm)
        yield Stretch(alarm[0], start)


def _alarm(steps: Sequence[Reading], start: int, limit: float) -> tuple[int, int] | None:
    """Where the next episode began, and the step that proved it.

    The gentler sum is slow to forget a chance failure, so it counts only up to where the other one began.
    """
    found = None
    for killed in KILLED_SHARES:
        total, first, spared = 0.0, start, math.log(1 - killed)
        jobs: set[str] = set()
        for index in range(start, found[0] if found else len(steps)):
            _, chance, job = steps[index]
            if not chance:
                total = max(0.0, total + spared) if total else 0.0
                continue
            if not total:
                first, jobs = index, set()
            total += math.log(1 - killed + killed / chance)
            jobs.add(job)
            if total >= limit and len(jobs) >= LEAST_JOBS:
                found = first, index
                break
    return found


def _repair(steps: Sequence[Reading], first: int, proved: int) -> int | None:
    total, since, rate, is_fast = 0.0, None, _MOST_RATE, True
    decided = failed = fast = 0
    for index in range(first, len(steps)):
        sign, chance, _ = steps[index]
        if not total and failed:
            rate = min(_MOST_RATE, max(_LEAST_RATE, failed / decided))
            is_fast = 2 * fast > failed
        if sign is Sign.UNDECIDED or (sign is Sign.LASTED and not is_fast):
            continue
        decided += 1
        if chance:
            failed += 1
            fast += sign is Sign.FAILED_FAST
            total = max(0.0, total + min(0.0, math.log(chance / rate)))
        elif index > proved:
            since = since if total else index
            total -= math.log(1 - rate)
            if total >= _REPAIRED:
                return since
    return None
