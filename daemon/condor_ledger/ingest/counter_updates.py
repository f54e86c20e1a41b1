"""What the daemon's counters count."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from condor_ledger.events.model import HistoryAd
from condor_ledger.record import reservations
from condor_ledger.record.attributes import look_up
from condor_ledger.record.hold_kinds import hold_kind
from condor_ledger.record.keys import KeyedJob
from condor_ledger.record.model import Attempt, Cause, Job, Outcome
from condor_ledger.store.counters import Counters, Increments
from condor_ledger.tail.model import Batch

ATTEMPTS = "attempts"
CHECKPOINTS = "checkpoints"
CORE_SECONDS_KEPT = "core_seconds_kept"
CORE_SECONDS_LOST = "core_seconds_lost"
RESERVED_CORES = "reserved_core_seconds"
RESERVED_MEMORY = "reserved_memory_byte_seconds"
RESERVED_GPUS = "reserved_gpu_seconds"
HELD_ATTEMPTS = "held_attempts"
LATE_VERDICTS = "late_verdicts"
EVENTS = "events"
UNKNOWN_EVENTS = "unknown_events"
UNKNOWN_LINES = "unknown_lines"
DAMAGED_RECORDS = "damaged_records"
LOG_GAPS = "log_gaps"
ATTEMPT_DURATION = "attempt_duration_seconds"
QUEUE_WAIT = "queue_wait_seconds"
JOB_ATTEMPTS = "job_attempts"

# A DAG node's POST script can reverse its result, and a counter cannot take anything back. So the node's
# last attempt stays unsettled until the script's event (016) is read, or for this long: no log tells
# whether there is a script. A verdict that comes later still is counted apart, in LATE_VERDICTS.
POST_SCRIPT_WAIT_SECONDS = 300

_HOUR = 3600
_SECONDS = (
    10,
    60,
    300,
    600,
    1800,
    _HOUR,
    2 * _HOUR,
    4 * _HOUR,
    8 * _HOUR,
    24 * _HOUR,
    72 * _HOUR,
    168 * _HOUR,
)
# A histogram is stored as one counter for each upper bound, and one for the sum.
BOUNDS: dict[str, Sequence[float]] = {
    ATTEMPT_DURATION: (*_SECONDS, math.inf),
    QUEUE_WAIT: (*_SECONDS, math.inf),
    JOB_ATTEMPTS: (0, 1, 2, 3, 5, 10, 20, 50, 100, 1000, math.inf),
}
SUM = "sum"

OTHER = "other"
_LONGEST_VALUE = 64


class JobLabels:
    """The opt-in labels of a job, as `name=value`. The first values seen keep their own series."""

    def __init__(self, counters: Counters, attributes: Sequence[str] = (), max_values: int = 0) -> None:
        self._attributes, self._max_values = attributes, max_values
        self.names = [attribute.lower() for attribute in attributes]
        self._admitted: dict[str, set[str]] = {name: set() for name in self.names}
        for labels in sorted(counters.series(ATTEMPTS)):
            for name, _, value in (label.partition("=") for label in labels[2:]):
                if name in self._admitted:
                    self._admit(name, value)

    def of(self, job: Job) -> tuple[str, ...]:
        labels = []
        for name, attribute in zip(self.names, self._attributes, strict=True):
            value = job.own_attributes().get(name, look_up(job.attributes, attribute))
            labels.append(f"{name}={self._admit(name, '' if value is None else str(value)[:_LONGEST_VALUE])}")
        return tuple(labels)

    def values_in(self, stored: Sequence[str]) -> tuple[str, ...]:
        """Today's label values for a stored series, which may date from another configuration."""
        values = {name: value for name, _, value in (label.partition("=") for label in stored)}
        found = (values.get(name, OTHER) for name in self.names)
        return tuple(
            v if not v or v in self._admitted[n] else OTHER for n, v in zip(self.names, found, strict=True)
        )

    def _admit(self, name: str, value: str) -> str:
        admitted = self._admitted[name]
        if value not in ("", OTHER) and len(admitted) < self._max_values:
            admitted.add(value)
        return value if not value or value in admitted else OTHER


def split_labels(stored: Sequence[str], width: int) -> tuple[tuple[str, ...], Sequence[str]]:
    """A stored series' own labels, and its job's. An own label that it is too old to have is empty."""
    own = [label for label in stored if "=" not in label]
    return (*own, *[""] * (width - len(own))), stored[len(own) :]


def count_batch(increments: Increments, batch: Batch) -> None:
    if batch.events and type(batch.events[0]) is not HistoryAd:
        increments.add(EVENTS, amount=len(batch.events) - batch.repeated_events)
    increments.add(UNKNOWN_EVENTS, amount=batch.unknown_events)
    increments.add(UNKNOWN_LINES, amount=batch.unknown_lines)
    increments.add(DAMAGED_RECORDS, amount=len(batch.damage) - batch.repeated_damage)
    increments.add(LOG_GAPS, amount=len(batch.gaps))


def count_ending(increments: Increments, labels: JobLabels, job: Job, attempt: Attempt) -> None:
    own, cause = labels.of(job), attempt.cause or Cause.UNKNOWN
    cores = max(attempt.cpus or 1, 0)
    result = [attempt.result.value] if attempt.result else []
    increments.add(ATTEMPTS, attempt.outcome.value, cause.value, *result, *own)
    increments.add(CHECKPOINTS, amount=attempt.checkpoint_count)
    increments.add(CORE_SECONDS_KEPT, *own, amount=cores * (attempt.kept_seconds or 0))
    increments.add(CORE_SECONDS_LOST, cause.value, *own, amount=cores * (attempt.lost_seconds or 0))
    _observe(increments, ATTEMPT_DURATION, attempt.wall_seconds)
    _observe(increments, QUEUE_WAIT, attempt.waited_seconds)
    if attempt.outcome is Outcome.HELD:
        kind = hold_kind(attempt.reason_code, attempt.reason_subcode, attempt.reason)
        increments.add(HELD_ATTEMPTS, kind, *own)
    if (seconds := attempt.wall_seconds) and job.universe not in reservations.SLOTLESS_UNIVERSES:
        _count_use(increments, RESERVED_CORES, own, reservations.cores_of(attempt), seconds)
        _count_use(increments, RESERVED_MEMORY, own, reservations.memory_of(attempt), seconds * 2**20)
        if attempt.gpus:
            _count_use(increments, RESERVED_GPUS, own, reservations.gpus_of(attempt), seconds)


def _count_use(
    increments: Increments, name: str, own: Sequence[str], amounts: reservations.Reservation, factor: int
) -> None:
    for use, amount in zip(reservations.USES, amounts.split(), strict=True):
        increments.add(name, use, *own, amount=amount * factor)


def count_departure(increments: Increments, job: Job) -> None:
    _observe(increments, JOB_ATTEMPTS, job.tries)


def is_completed_node(job: Job) -> bool:
    """Whether a POST script may have a say in the result of the job's last attempt."""
    return job.dag_node is not None and job.attempts[-1].outcome is Outcome.COMPLETED


def count_late_verdicts(increments: Increments, earlier: Sequence[KeyedJob], jobs: Sequence[Job]) -> None:
    last_of = {old.key: old.attempts[-1:] for old in earlier}
    for job in jobs:
        if job.post_script_exit_code is not None and job.result is not None:
            counted = (attempt for attempt in last_of.get(job.key, ()) if attempt.settled)
            if any(attempt.result not in (None, job.result) for attempt in counted):
                increments.add(LATE_VERDICTS, job.result.value)


def _observe(increments: Increments, name: str, value: float | None) -> None:
    if value is not None:
        increments.add(name, str(BOUNDS[name][bisect_left(BOUNDS[name], value)]))
        increments.add(name, SUM, amount=value)
