"""A limit on run time, learned from a job's siblings."""

from collections.abc import Sequence
from typing import NamedTuple

LEAST_LIMIT_SECONDS = 600.0
LEAST_SUCCESSES = 20
SHARE = 0.95
MARGIN = 3


class PeerEstimate(NamedTuple):
    seconds: float  # within which 95% of the siblings end
    limit: float


def estimate(
    succeeded: Sequence[float], unfinished: Sequence[float], *, least_limit: float = LEAST_LIMIT_SECONDS
) -> PeerEstimate | None:
    """Both are run times in ascending order. None until there is enough to go on."""
    if len(succeeded) < LEAST_SUCCESSES:
        return None
    surviving, younger = 1.0, 0
    for ended, seconds in enumerate(succeeded):
        while younger < len(unfinished) and unfinished[younger] < seconds:
            younger += 1
        surviving *= 1 - 1 / (len(succeeded) - ended + len(unfinished) - younger)
        if surviving <= 1 - SHARE + 1e-9:
            return PeerEstimate(seconds, max(least_limit, MARGIN * seconds))
    return None
