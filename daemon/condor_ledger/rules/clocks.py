"""The clocks that a limit is measured on."""

from collections.abc import Callable

from msgspec import Struct

from condor_ledger.durations import format_duration
from condor_ledger.record.model import Attempt, Job


class Reading(Struct, gc=False):
    episode: str  # a rule fires once in each
    seconds: float
    rate: float  # clock seconds in each real second, until the job's next event


class Clock(Struct, frozen=True):
    read: Callable[[Job, float], Reading | None]  # None while the clock does not exist
    tell: Callable[[Job, Reading], str]


def run_seconds(attempt: Attempt, until: float, since: int | None = None) -> float:
    """Time spent running, less suspension."""
    if attempt.started_at is None:
        return 0
    start = max(attempt.started_at, since or 0)
    if attempt.suspensions or attempt.suspended_since is not None:
        return max(0, until - start - attempt.suspended_between(start, until))
    return max(0, until - start)


def started(job: Job) -> Attempt | None:
    return job.running if job.running is not None and job.running.started_at is not None else None


def _rate(attempt: Attempt) -> float:
    return 1 if attempt.suspended_since is None else 0


def on_host(job: Job) -> str:
    return f" on {job.attempts[-1].host}" if job.attempts[-1].host else ""


def _attempt(job: Job, now: float) -> Reading | None:
    attempt = started(job)
    return Reading(attempt.tag, run_seconds(attempt, now), _rate(attempt)) if attempt else None


def _tell_attempt(job: Job, reading: Reading) -> str:
    return f"attempt {len(job.attempts)} has run {format_duration(reading.seconds)}{on_host(job)}"


CLOCKS = {
    "attempt": Clock(_attempt, _tell_attempt),
}
