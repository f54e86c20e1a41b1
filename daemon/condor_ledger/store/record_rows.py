"""Jobs and attempts as rows. The processes that fold use this too, so it loads nothing of the writer."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from condor_ledger.events.model import Attributes
from condor_ledger.record.fold.checkpoints import rests_on_transfers
from condor_ledger.record.fold.waits import wait_after_attempts
from condor_ledger.record.keys import KeyedJob
from condor_ledger.record.model import NONE_MISSING, Attempt, Hold, Job
from condor_ledger.record.schedds import Schedd
from condor_ledger.store.rows import AttemptRow, JobRow
from condor_ledger.store.schedds import ScheddTable
from condor_ledger.store.statements import Row, Statement, insert_or_replace

_Values = dict[str, object]  # by column

# The public columns that the views work out, or take from another table.
_OF_VIEWS = {
    "job_records": {"schedd", "job_id"},
    "attempt_records": {"attempt_key", "schedd", "job_id", "global_job_id", "owner", "hosts", "lost_seconds"},
}
# The private columns that are simply attributes.
_PRIVATE = {
    "job_records": "cluster proc queued_at first_seen_at first_idle_at state_since reason_code "
    "reason_subcode trusted",
    "attempt_records": "tag last_seen_at claim trusted settled",
}
_ENCODER = msgspec.json.Encoder()


class FoldedRows(NamedTuple):
    """Rows that were made in another process, which has numbered the schedds in its own way."""

    jobs: Statement
    attempts: Statement
    schedds: dict[int, tuple[Schedd, bool]]
    schedd_column: int


def leaves_its_schedd(old: KeyedJob, job: Job | None) -> bool:
    return old.trusted and not (job and job.trusted and job.schedd.tells_all_of(old.schedd))


class RecordRows:
    def __init__(self, schedds: ScheddTable) -> None:
        self._schedds = schedds
        self._jobs: list[tuple[Job, _Values]] = []
        self._attempts: list[tuple[Attempt, _Values]] = []

    def add(self, job_number: int, job: Job, first_changed: int = 0) -> None:
        self._jobs.append((job, _job_values(job_number, self._schedds.id_of(job.schedd, job.trusted), job)))
        for ordinal, attempt in enumerate(job.attempts[first_changed:], first_changed + 1):
            self._attempts.append((attempt, _attempt_values(job.key, ordinal, attempt)))

    def schedd_ids(self) -> dict[str, object]:
        """By job key."""
        return {job.key: values["schedd_id"] for job, values in self._jobs}

    def statements(self) -> tuple[Statement, Statement]:
        jobs = _replace("job_records", JobRow, self._jobs)
        return jobs, _replace("attempt_records", AttemptRow, self._attempts)

    def for_another_process(self) -> FoldedRows:
        used = dict.fromkeys((job.schedd, job.trusted) for job, _ in self._jobs)
        column = list(self._jobs[0][1]).index("schedd_id") if self._jobs else 0
        return FoldedRows(*self.statements(), {self._schedds.id_of(*each): each for each in used}, column)


def _replace(table: str, row_type: type[Struct], rows: Sequence[tuple[Job | Attempt, _Values]]) -> Statement:
    """Each record comes with the values that are not simply its attributes. The row type names the rest."""
    given = list(rows[0][1] if rows else ())
    names = (*row_type.__struct_fields__, *_PRIVATE[table].split())
    plain = [name for name in names if name not in given and name not in _OF_VIEWS[table]]
    attributes_of = attrgetter(*plain)
    stored = [(*values.values(), *attributes_of(record)) for record, values in rows]
    return insert_or_replace(table, given + plain, stored)


def _json(value: object) -> str | None:
    return _ENCODER.encode(value).decode() if value else None


def _job_values(job_number: int, schedd_id: int, job: Job) -> _Values:
    missing = job.known_missing
    _, starts, wall, kept, checkpoints = astuple(missing or NONE_MISSING)
    lost, timed, untimed = wall - kept, wall > 0, starts > 0
    created_at = job.created_at and min(job.created_at, job.first_seen_at)
    for attempt in job.attempts:
        checkpoints += attempt.checkpoint_count
        if attempt.started_at is None:
            untimed |= attempt.executed is not False
        else:
            timed = True
            wall += attempt.wall_seconds or 0
            kept += attempt.kept_seconds or 0
            lost += attempt.lost_seconds or 0
    transfers = [astuple(each)[:-1] for each in job.common_transfers] if job.common_transfers else None
    running, hosts, result, is_unknown = job.running, job.hosts, job.result, untimed and not timed
    return {
        "job_key": job.key,
        "state": str(job.state),
        "result": result and str(result),
        "attempts": len(job.attempts),
        "submitted_at": job.submitted_at or created_at,
        "missing_attempts": missing and missing.attempts,
        "starts": starts + len(hosts),
        "hosts": _json(hosts) or "[]",
        "wall_seconds": None if is_unknown else wall,
        "kept_seconds": None if is_unknown else kept,
        "lost_seconds": None if is_unknown else lost,
        "checkpoints": checkpoints,
        "attributes": _defined(job.attributes) if job.attributes else None,
        "inferred": _json(job.inferred_fields),
        # The rest are private.
        "job_number": job_number,
        "schedd_id": schedd_id,
        "submitted_by_ad": job.submitted_at is None and created_at is not None,
        "last_seen_at": job.last_seen_at or job.first_seen_at,
        "running_as_of": running.alive_at if running and running.started_at is not None else None,
        "hold_list": _json(_packed_holds(job.hold_list)) if job.hold_list else None,
        "idle_spans": _json(wait_after_attempts(job)),
        "common_transfers": transfers and _json(transfers),
    }


def _defined(attributes: Attributes) -> str | None:
    return _json({name: value for name, value in attributes.items() if value is not None})


def _packed_holds(holds: Sequence[Hold]) -> list[Row]:
    """A job that bounces is held again and again for one reason, which is written out only once."""
    first_with: dict[str | None, int] = {}
    packed: list[Row] = []
    for index, hold in enumerate(holds):
        first = first_with.setdefault(hold.reason, index)
        reason = hold.reason if first == index else first
        row = hold.held_at, hold.ended_at, reason, hold.reason_code, hold.reason_subcode
        packed.append((*row, True) if hold.end_is_unseen else row)
    return packed


def _attempt_values(job_key: str, ordinal: int, attempt: Attempt) -> _Values:
    suspensions: tuple[tuple[int, int | None], ...] = attempt.suspensions
    if attempt.suspended_since is not None:
        suspensions += ((attempt.suspended_since, None),)
    inferred, checkpoints = attempt.inferred, None
    if attempt.checkpoints:
        checkpoints = [(point.taken_at, max(point.evidence).name.lower()) for point in attempt.checkpoints]
        if rests_on_transfers(attempt):
            inferred += ("checkpoints",)
    waited, spans = attempt.waited_seconds, attempt.idle_spans
    is_interrupted = waited and spans and spans[0][0] != attempt.opened_at - waited
    if waited and attempt.wait_is_upper_bound:
        inferred += ("waited_seconds",)
    suspended = (
        attempt.suspended_between(attempt.opened_at, attempt.ended_at or attempt.alive_at)
        if suspensions
        else 0
    )
    if attempt.ended_in_history:
        suspended += attempt.unread_suspension
    return {
        "job_key": job_key,
        "attempt": ordinal,
        "outcome": str(attempt.outcome),
        "cause": attempt.cause and str(attempt.cause),
        "result": attempt.result and str(attempt.result),
        "waited_seconds": waited,
        "suspended_seconds": suspended,
        "checkpoints": attempt.checkpoint_count,
        "machine": _json(attempt.machine),
        "inferred": _json(sorted(set(inferred))) if inferred else None,
        # The rest are private.
        "node_hosts": _json(attempt.hosts) if attempt.nodes else None,
        "idle_spans": _json(spans) if is_interrupted else None,
        "suspensions": _json(suspensions) if suspensions else None,
        "checkpoint_list": checkpoints and _json(checkpoints),
    }
