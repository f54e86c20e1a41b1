"""What a set of jobs took: its spread, and the requests that would fit. Nothing here reads the record."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

HEADROOM = 1.2
# A job that was killed for its memory or disk needs more, and nothing tells how much.
_AFTER_A_KILL = 1.5
# Of a hundred jobs, it is cheaper to run one again than to give all of them its memory.
_SHARE_TO_FIT = 0.99
_SPARE_CORE = 0.15  # a job's helpers take a little beside it
_STEPS_MB = ((1024, 128), (4096, 256), (16384, 512), (math.inf, 1024))


class Spread(Struct):
    jobs: int
    least: float
    median: float
    p95: float
    most: float


class Advice(Struct):
    """One line of a submit file."""

    command: str
    value: int  # in MB, cores or GPUs
    line: str
    requested: float | None  # the most that these jobs asked for
    most_used: float
    jobs: int  # how many it rests on
    would_not_fit: int
    killed: int = 0  # for needing more, so they may not fit either


class Use(NamedTuple):
    """Of one resource, with an item for each job that has a measurement."""

    used: Sequence[float]
    requested: float | None
    killed_at: Sequence[float] = ()  # of further jobs


def rank(ordered: Sequence[float], share: float) -> float:
    """The least value that this share of them do not exceed."""
    return ordered[max(0, math.ceil(round(share * len(ordered), 6)) - 1)]


def spread_of(ordered: Sequence[float]) -> Spread | None:
    if not ordered:
        return None
    return Spread(len(ordered), ordered[0], rank(ordered, 0.5), rank(ordered, 0.95), ordered[-1])


def size_advice(command: str, use: Use) -> Advice | None:
    used = sorted(use.used)
    needs = sorted([*used, *(size * _AFTER_A_KILL / HEADROOM for size in use.killed_at)])
    if not needs:
        return None
    value = _rounded_up(rank(needs, _SHARE_TO_FIT) * HEADROOM)
    if (
        use.requested
        and _STEPS_MB[0][1] <= use.requested < value
        and needs[-1] <= use.requested
        and not use.killed_at
    ):
        value = int(use.requested)  # it was enough for all of them
    size = f"{value // 1024} GB" if value % 1024 == 0 else f"{value} MB"
    killed = sum(at < value for at in use.killed_at)
    too_large = len(used) - bisect_right(used, value) + len(use.killed_at) - killed
    most = max([*used[-1:], *use.killed_at])
    return Advice(command, value, f"{command} = {size}", use.requested, most, len(needs), too_large, killed)


def _rounded_up(megabytes: float) -> int:
    step = next(step for limit, step in _STEPS_MB if megabytes <= limit)
    return max(1, math.ceil(round(megabytes / step, 6))) * step


def cpu_advice(use: Use) -> Advice | None:
    if not (used := sorted(use.used)):
        return None
    value = max(1, math.ceil(rank(used, _SHARE_TO_FIT) - _SPARE_CORE))
    too_large = len(used) - bisect_right(used, value + _SPARE_CORE)
    line = f"request_cpus = {value}"
    return Advice("request_cpus", value, line, use.requested, round(used[-1], 2), len(used), too_large)


def gpu_advice(use: Use, idle_below: float) -> Advice | None:
    """An average cannot tell that one GPU would do for two, so this speaks only of GPUs that stood idle.

    Its line is a comment, since a program can need a GPU that it hardly uses.
    """
    busy = sum(gpus >= idle_below for gpus in use.used)
    if not use.used or rank(sorted(use.used), _SHARE_TO_FIT) >= idle_below:
        return None
    return Advice("request_gpus", 0, "# request_gpus = 0", use.requested, max(use.used), len(use.used), busy)
