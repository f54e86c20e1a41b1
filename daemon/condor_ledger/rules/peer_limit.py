"""A limit on run time, learned from a job's siblings.

How it works. Short jobs finish first, so the successes alone would give too low a figure. The Kaplan-Meier
estimate also counts each running sibling, as one that needs at least its age. The limit is a multiple of the
95th percentile, and longer where the slowest successes show a long tail or a second peak. It is much longer
while more siblings have outlived every success than hangs would explain, as they may be a peak of which none
has finished yet. The constants were tuned with `benchmarks/peer_limits.py`.

What it assumes. About 1% of jobs hang, and the later jobs of a sweep are like the earlier ones. Where
`has_turned_longer` finds that they are not, there is no limit.

How it can fail. A few jobs that are far longer than all others look like hangs until one has finished. If
over 5% of the siblings hang, there is no limit.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

LEAST_LIMIT_SECONDS = 600.0
LEAST_SUCCESSES = 20

_UNFINISHED_SHARE = 0.05 + 1e-9  # so that rounding does not hide exactly 5%
_MARGIN, _MARGIN_IN_DOUBT = 3, 15
_TAIL_PERCENTILE = 99
_MARGIN_OVER_LONGEST, _MOST_MARGIN_FOR_LONGEST = 1.5, 30  # one freak must not put off the limit for ever
_USUAL_HANGS = 0.01
_STANDARD_DEVIATIONS = 2
_FEWEST_SUCCESSES_PER_HANG = 3


class PeerEstimate(NamedTuple):
    seconds: float  # within which 95% of the siblings end
    limit: float


def estimate(
    succeeded: Sequence[float], unfinished: Sequence[float], *, least_limit: float = LEAST_LIMIT_SECONDS
) -> PeerEstimate | None:
    """Both are run times in ascending order. None until there is enough to go on."""
    if len(succeeded) < LEAST_SUCCESSES:
        return None
    seconds, share_left = _kaplan_meier(succeeded, unfinished)
    if seconds is None:
        return None
    longest = succeeded[-1]
    overdue = len(unfinished) - bisect_right(unfinished, longest)
    limit = max(
        least_limit,
        (_MARGIN_IN_DOUBT if _are_too_many_for_hangs(overdue, share_left) else _MARGIN) * seconds,
        _MARGIN * succeeded[_TAIL_PERCENTILE * len(succeeded) // 100 - 1],  # never the longest
        min(_MARGIN_OVER_LONGEST * longest, _MOST_MARGIN_FOR_LONGEST * seconds),
    )
    return PeerEstimate(seconds, limit)


def has_turned_longer(limit: float, running: Iterable[tuple[float, float]], endings: Sequence[float]) -> bool:
    """Whether the sweep has come to longer work, which its many early successes would hide.

    `running` has each sibling's start and run time, and `endings` the times of the successes in ascending
    order. Others go on succeeding after a hang has started, but hardly any do once the slots have long jobs.
    """
    starts = sorted((start for start, seconds in running if seconds > limit / 2), reverse=True)
    return any(
        len(endings) - bisect_right(endings, start) <= _FEWEST_SUCCESSES_PER_HANG * slow
        for slow, start in enumerate(starts[1:], 2)
    )


def _kaplan_meier(succeeded: Sequence[float], unfinished: Sequence[float]) -> tuple[float | None, float]:
    """The 95th percentile if a success has reached it, and the share that outlives every success."""
    percentile, share_left, younger = None, 1.0, 0
    for ended, seconds in enumerate(succeeded):
        while younger < len(unfinished) and unfinished[younger] < seconds:
            younger += 1
        share_left *= 1 - 1 / (len(succeeded) - ended + len(unfinished) - younger)
        if percentile is None and share_left <= _UNFINISHED_SHARE:
            percentile = seconds
    return percentile, share_left


def _are_too_many_for_hangs(overdue: int, share: float) -> bool:
    if overdue < 2:
        return False
    expected = _USUAL_HANGS * overdue / share
    return overdue > expected + _STANDARD_DEVIATIONS * math.sqrt(expected)
