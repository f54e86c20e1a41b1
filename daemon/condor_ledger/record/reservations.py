"""What an attempt reserved, and how much of that it is known to have used.

The SQL in reports/resources.py says the same of many attempts at once. A test holds the two together.
"""

import signal
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from condor_ledger.events.model import Attributes
from condor_ledger.record.attributes import as_number
from condor_ledger.record.model import Outcome

SLOTLESS_UNIVERSES = ("scheduler", "local", "grid")
USES = ("used", "unused", "unknown")
EXITS = (Outcome.COMPLETED, Outcome.REQUEUED)


class AttemptFigures(Protocol):
    """An attempt, as the fold has it or as a row."""

    @property
    def hosts(self) -> Sequence[str]: ...
    @property
    def outcome(self) -> str: ...
    @property
    def result(self) -> str | None: ...
    @property
    def wall_seconds(self) -> int | None: ...
    @property
    def machine(self) -> Attributes | None: ...

    exit_signal: int | None
    cpus: float | None
    gpus: float | None
    cpu_seconds: int | None
    gpu_usage: float | None
    request_memory_mb: int | None
    peak_memory_mb: int | None


class Reservation(NamedTuple):
    reserved: float
    measured: float | None
    is_final: bool  # else the attempt may have used more than was measured

    def split(self) -> tuple[float, float, float]:
        """In the order of `USES`. The three add up to what was reserved."""
        used = min(self.reserved, max(0, self.measured or 0))
        rest = self.reserved - used
        return (used, rest, 0) if self.is_final and self.measured is not None else (used, 0, rest)


def exited(attempt: AttemptFigures) -> bool:
    """HTCondor measures a job as it exits. Of one that is stopped it has only the last periodic update."""
    return attempt.outcome in EXITS or attempt.result is not None


def memory_of(attempt: AttemptFigures) -> Reservation:
    """In MB. A SIGKILL may be the kernel's answer to a peak that nobody measured."""
    each = attempt.request_memory_mb or as_number((attempt.machine or {}).get("Memory")) or 0
    is_final = exited(attempt) and attempt.exit_signal != signal.SIGKILL
    return Reservation(
        max(0, each) * _nodes(attempt), _of_one_node(attempt, attempt.peak_memory_mb), is_final
    )


def cores_of(attempt: AttemptFigures) -> Reservation:
    seconds, wall = attempt.cpu_seconds, attempt.wall_seconds
    busy = seconds / wall if seconds is not None and wall else None
    cores = _nodes(attempt) if attempt.cpus is None else max(0, attempt.cpus)
    return Reservation(cores, _of_one_node(attempt, busy), exited(attempt))


def gpus_of(attempt: AttemptFigures) -> Reservation:
    """HTCondor gives an average, which holds however the attempt ended."""
    return Reservation(max(0, attempt.gpus or 0), _of_one_node(attempt, attempt.gpu_usage), is_final=True)


def _nodes(attempt: AttemptFigures) -> int:
    return len(attempt.hosts) or 1


def _of_one_node(attempt: AttemptFigures, amount: float | None) -> float | None:
    """A parallel job's figures do not cover all of its nodes."""
    return amount if _nodes(attempt) == 1 else None
