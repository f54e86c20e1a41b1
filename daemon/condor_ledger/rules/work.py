"""Time on a slot, and the same scaled by the speed of its host."""

from collections.abc import Iterable

from condor_ledger.record.model import Attempt, Job, as_number, look_up
from condor_ledger.rules.settings import WorkSettings

# A machine can advertise anything, and work that overflows to infinity cannot be told in seconds.
_IMPOSSIBLE_SPEED = 1e18


def run_seconds(attempt: Attempt, until: float, since: int | None = None) -> float:
    """Time spent running, less suspension."""
    if attempt.started_at is None:
        return 0
    start = max(attempt.started_at, since or 0)
    if attempt.suspensions or attempt.suspended_since is not None:
        return max(0, until - start - attempt.suspended_between(start, until))
    return max(0, until - start)


def total_run_seconds(attempts: Iterable[Attempt], now: float) -> float:
    return sum(run_seconds(attempt, attempt.ended_at or now) for attempt in attempts)


def unsaved_seconds(attempt: Attempt, now: float) -> float:
    return run_seconds(attempt, now, since=attempt.last_checkpoint_at)


class Speeds:
    """With no settings every host counts as the reference."""

    def __init__(
        self, settings: WorkSettings | None, last_known: Iterable[tuple[str, float, int]] = ()
    ) -> None:
        self.settings = settings
        self._last_known = {host: (time, speed) for host, speed, time in last_known}

    def learn(self, attempts: Iterable[Attempt]) -> None:
        for attempt in attempts:
            if attempt.host and attempt.trusted and (speed := self._logged(attempt)):
                seen = (attempt.opened_at, speed)
                self._last_known[attempt.host] = max(seen, self._last_known.get(attempt.host, seen))

    def factor(self, attempt: Attempt) -> float:
        if self.settings is None:
            return 1
        speed = self._logged(attempt) or self._last_known.get(attempt.host or "", (0, None))[1]
        return speed / self.settings.reference if speed else 1

    def work_seconds(self, job: Job, now: float) -> float:
        """What earlier attempts kept, and all of the running one."""
        return sum(
            self.factor(attempt)
            * run_seconds(
                attempt, now if attempt is job.running else attempt.started_at + (attempt.kept_seconds or 0)
            )
            for attempt in job.attempts
            if attempt.started_at is not None
        )

    def caveat(self, job: Job) -> str | None:
        """Says so if a speed that counts had to be assumed."""
        counted = [a for a in job.attempts if (a is job.running or a.kept_seconds) and not self._logged(a)]
        if not counted or self.settings is None:
            return None
        attempt = counted[-1]
        assumed = "its last known value" if attempt.host in self._last_known else "the reference"
        return f"{self.settings.speed} of {attempt.host or 'a host'} is unknown, so {assumed} was used"

    def _logged(self, attempt: Attempt) -> float | None:
        speed = as_number(look_up(attempt.machine, self.settings.speed)) if self.settings else None
        return speed if speed and 0 < speed < _IMPOSSIBLE_SPEED else None
