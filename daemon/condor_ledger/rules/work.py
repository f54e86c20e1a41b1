"""Time on a slot, and the same scaled by the speed of its host."""

from collections.abc import Iterable

from condor_ledger.events.model import Value
from condor_ledger.record.attributes import as_number, look_up
from condor_ledger.record.carried import over_attempts, sum_over_attempts
from condor_ledger.record.model import Attempt, Job
from condor_ledger.rules.proof import Proof, last_saved_at, run_seconds
from condor_ledger.rules.settings import WorkSettings

# A machine can advertise anything, and work that overflows to infinity cannot be told in seconds.
_IMPOSSIBLE_SPEED = 1e18


def as_speed(value: Value) -> float | None:
    speed = as_number(value)
    return speed if speed and 0 < speed < _IMPOSSIBLE_SPEED else None


def unsaved_seconds(attempt: Attempt, now: float) -> float:
    """The work that stopping the attempt would lose, as far as is known. No limit may rest on it."""
    return run_seconds(attempt, now, since=last_saved_at(attempt))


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

    def work_seconds(self, job: Job, now: float, proof: Proof | None = None) -> float:
        """What earlier attempts kept, and all of the running one."""
        proven = proof or Proof(job, now)

        def work_of(attempt: Attempt) -> float:
            if attempt.started_at is None:
                return 0.0
            kept_until = attempt.started_at + (attempt.kept_seconds or 0)
            until = now if attempt is job.running else max(kept_until, attempt.unread_checkpoint_at)
            return self.factor(attempt) * proven.run_time(attempt, until).seconds

        return float(sum_over_attempts(job, ("work", proven.basis), work_of))

    def caveat(self, job: Job) -> str | None:
        """Says so if a speed that counts had to be assumed."""

        def last_assumed(so_far: Attempt | None, index: int) -> Attempt | None:
            each = job.attempts[index]
            return each if (each is job.running or each.kept_seconds) and not self._logged(each) else so_far

        if self.settings is None or (attempt := over_attempts(job, "assumed", last_assumed, None)) is None:
            return None
        assumed = "its last known value" if attempt.host in self._last_known else "the reference"
        return f"{self.settings.speed} of {attempt.host or 'a host'} is unknown, so {assumed} was used"

    def _logged(self, attempt: Attempt) -> float | None:
        return as_speed(look_up(attempt.machine, self.settings.speed)) if self.settings else None
