"""What the daemon's counters count."""

from condor_ledger.record.model import Attempt, Cause, Job
from condor_ledger.store.counters import Increments
from condor_ledger.tail.model import Batch

ATTEMPTS = "attempts"
CHECKPOINTS = "checkpoints"
CORE_SECONDS_KEPT = "core_seconds_kept"
CORE_SECONDS_LOST = "core_seconds_lost"
EVENTS = "events"
UNKNOWN_EVENTS = "unknown_events"
UNKNOWN_LINES = "unknown_lines"
DAMAGED_RECORDS = "damaged_records"
LOG_GAPS = "log_gaps"


def count_batch(increments: Increments, batch: Batch) -> None:
    increments.add(EVENTS, amount=len(batch.events))
    increments.add(UNKNOWN_EVENTS, amount=batch.unknown_events)
    increments.add(UNKNOWN_LINES, amount=batch.unknown_lines)
    increments.add(DAMAGED_RECORDS, amount=len(batch.damage))
    increments.add(LOG_GAPS, amount=len(batch.gaps))


def count_ending(increments: Increments, job: Job, attempt: Attempt) -> None:
    cause = attempt.cause or Cause.UNKNOWN
    cores = max(attempt.cpus or 1, 0)
    increments.add(ATTEMPTS, attempt.outcome.value, cause.value)
    increments.add(CHECKPOINTS, amount=len(attempt.checkpoints))
    increments.add(CORE_SECONDS_KEPT, amount=cores * (attempt.kept_seconds or 0))
    increments.add(CORE_SECONDS_LOST, cause.value, amount=cores * (attempt.lost_seconds or 0))
