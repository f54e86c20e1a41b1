"""Jobs and attempts as rows."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from condor_ledger.record.fold.checkpoints import rests_on_transfers
from condor_ledger.record.fold.waits import wait_after_attempts
from condor_ledger.record.keys import KeyedAttempt, KeyedJob
from condor_ledger.record.model import NONE_MISSING, Attempt, Hold, Job, Result
from condor_ledger.record.schedds import Schedd
from condor_ledger.store import audit
from condor_ledger.store.database import Database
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
_TAG = re.compile(r"-?[0-9a-f]+(\.\d+)?")
_RESULTS = (None, *Result)


class FoldedRows(NamedTuple):
    """Rows that were made in another process, which has numbered the schedds in its own way."""

    jobs: Statement
    attempts: Statement
    schedds: dict[int, tuple[Schedd, bool]]
    schedd_column: int


def leaves_its_schedd(old: KeyedJob, job: Job | None) -> bool:
    return old.trusted and not (job and job.trusted and job.schedd.tells_all_of(old.schedd))


class RecordChanges:
    """The rows to write for one commit."""

    def __init__(self, schedds: ScheddTable) -> None:
        self._schedds = schedds
        self._jobs: list[tuple[Job, _Values]] = []
        self._attempts: list[tuple[Attempt, _Values]] = []
        self._adopted: list[Statement] = []
        self._shortened: list[Row] = []
        self._removed_keys: list[Row] = []
        self._merged: dict[str, Job] = {}  # by the key that it has absorbed
        self._unmerged: list[Row] = []
        self._unused: list[Row] = []
        self._left: defaultdict[int, set[str]] = defaultdict(set)  # job keys, by the schedd they had

    def save(self, job_number: int, job: Job, first_changed: int = 0) -> None:
        self._jobs.append((job, _job_values(job_number, self._schedds.id_of(job.schedd, job.trusted), job)))
        for ordinal, attempt in enumerate(job.attempts[first_changed:], first_changed + 1):
            self._attempts.append((attempt, _attempt_values(job.key, ordinal, attempt)))

    def as_rows(self) -> FoldedRows:
        """Of what `save` was given."""
        schedds = {
            self._schedds.id_of(job.schedd, job.trusted): (job.schedd, job.trusted) for job, _ in self._jobs
        }
        column = list(self._jobs[0][1]).index("schedd_id") if self._jobs else 0
        return FoldedRows(*self._replacements(), schedds, column)

    def adopt(self, folded: FoldedRows) -> None:
        (sql, rows), at = folded.jobs, folded.schedd_column
        ids = {theirs: self._schedds.id_of(*schedd) for theirs, schedd in folded.schedds.items()}
        if any(theirs != ours for theirs, ours in ids.items()):
            rows = [(*row[:at], ids[row[at]], *row[at + 1 :]) for row in rows]
        self._adopted += [(sql, rows), folded.attempts]

    def drop_attempts_after_last(self, job: Job) -> None:
        self._shortened.append((job.key, len(job.attempts)))

    def drop(self, job_key: str, merged_into: Job | None) -> None:
        self._removed_keys.append((job_key,))
        if merged_into is not None:
            self._merged[job_key] = merged_into

    def note_new_key(self, job_key: str) -> None:
        """A job that was merged by mistake gets its key back, and is no longer part of the other."""
        self._unmerged.append((job_key,))

    def note_successor(self, old: KeyedJob, job: Job | None) -> None:
        if leaves_its_schedd(old, job):
            self._left[self._schedds.id_of(old.schedd, True)].add(old.key)

    async def drop_unused_schedds(self, database: Database) -> None:
        """A schedd that was only a guess must not go on naming others once its last job has left it."""
        for schedd_id, keys in self._left.items():
            if any(values["schedd_id"] == schedd_id for _, values in self._jobs):
                continue
            leaving = keys & {*(job.key for job, _ in self._jobs), *(key for (key,) in self._removed_keys)}
            rows = await database.query(
                "SELECT job_key FROM job_records WHERE schedd_id = ? LIMIT ?", (schedd_id, len(leaving) + 1)
            )
            if {key for (key,) in rows} <= leaving:
                self._schedds.drop(schedd_id)
                self._unused.append((schedd_id,))

    async def move_actions(self, database: Database) -> Statement:
        """The decisions about a job that was merged are about the job that absorbed it."""
        actions = await audit.load_actions_of(database, list(self._merged)) if self._merged else []
        for action in actions:
            action.move_to(self._merged[action.job_key])
        return audit.save_moves(actions)

    def statements(self) -> list[Statement]:
        merged = [(key, job.key) for key, job in self._merged.items()]
        return [
            ("DELETE FROM schedds WHERE schedd_id = ?", self._unused),
            self._schedds.save(),
            ("DELETE FROM job_records WHERE job_key = ?", self._removed_keys),
            ("DELETE FROM attempt_records WHERE job_key = ?", self._removed_keys),
            ("DELETE FROM attempt_records WHERE job_key = ? AND attempt > ?", self._shortened),
            ("DELETE FROM merged_jobs WHERE job_key = ?", self._unmerged),
            ("UPDATE merged_jobs SET merged_into = ?2 WHERE merged_into = ?1", merged),
            ("INSERT OR REPLACE INTO merged_jobs VALUES (?, ?)", merged),
            *self._replacements(),
            *self._adopted,
        ]

    def _replacements(self) -> tuple[Statement, Statement]:
        jobs = _replace("job_records", JobRow, self._jobs)
        return jobs, _replace("attempt_records", AttemptRow, self._attempts)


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
    running, hosts, is_unknown = job.running, job.hosts, untimed and not timed
    return {
        "job_key": job.key,
        "state": str(job.state),
        "result": job.result and str(job.result),
        "attempts": len(job.attempts),
        "submitted_at": job.submitted_at or created_at,
        "missing_attempts": missing and missing.attempts,
        "starts": starts + len(hosts),
        "hosts": _json(hosts) or "[]",
        "wall_seconds": None if is_unknown else wall,
        "kept_seconds": None if is_unknown else kept,
        "lost_seconds": None if is_unknown else lost,
        "checkpoints": checkpoints,
        "attributes": _json({name: value for name, value in job.attributes.items() if value is not None}),
        "inferred": _json(job.inferred_fields),
        # The rest are private.
        "job_number": job_number,
        "schedd_id": schedd_id,
        "submitted_by_ad": job.submitted_at is None and created_at is not None,
        "last_seen_at": job.last_seen_at or job.first_seen_at,
        "running_as_of": running.alive_at if running and running.started_at is not None else None,
        "hold_list": _json(_packed_holds(job.hold_list)) if job.hold_list else None,
        "idle_spans": _json(wait_after_attempts(job)),
        "common_transfers": _json(transfers),
    }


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


def load_keyed_jobs(
    db: sqlite3.Connection, schedds: ScheddTable, job_numbers: Sequence[int]
) -> tuple[dict[int, list[KeyedJob]], set[int]]:
    """The stored jobs by job number, and the numbers whose rows are damaged."""
    damaged: set[int] = set()
    found: defaultdict[int, list[KeyedJob]] = defaultdict(list)
    rows = db.execute(
        """
        SELECT job_number, job.job_key, schedd_id, first_seen_at, job.last_seen_at,
            CASE WHEN NOT submitted_by_ad THEN submitted_at END, queued_at,
            job.ended_at, owner, dag_node, job.trusted,
            tag, opened_at, a.last_seen_at, a.ended_at, settled, a.result
        FROM job_records AS job LEFT JOIN attempt_records AS a USING (job_key)
        WHERE job_number IN (SELECT value FROM json_each(?))
        ORDER BY job_number, first_seen_at, job.job_key, attempt
        """,
        [_json(job_numbers)],
    )
    for number, key, schedd_id, *of_job, tag, opened_at, last_seen_at, ended_at, settled, result in rows:
        attempt = (
            None
            if tag is None
            else KeyedAttempt(tag, opened_at, last_seen_at, ended_at, bool(settled), result)
        )
        has_times = type(of_job[0]) is int and type(of_job[1]) is int
        if not (has_times and schedd_id in schedds and (attempt is None or _is_readable(attempt))):
            damaged.add(number)
            continue
        if not (jobs := found[number]) or jobs[-1].key != key:
            jobs.append(KeyedJob(key, schedds.schedd(schedd_id), *of_job))
        if attempt is not None:
            jobs[-1].attempts.append(attempt)
    return {number: own for number, own in found.items() if number not in damaged}, damaged


def _is_readable(attempt: KeyedAttempt) -> bool:
    """Records have no checksums, but a flipped bit in one must not stop the folding of all."""
    if not (isinstance(attempt.tag, str) and _TAG.fullmatch(attempt.tag)) or attempt.result not in _RESULTS:
        return False
    return type(attempt.opened_at) is type(attempt.last_seen_at) is type(attempt.ended_at or 0) is int


async def load_numbers_unsettled(database: Database, after: float, until: float) -> list[int]:
    """The ids of jobs that have left the queue with an ending between these times still to be counted."""
    rows = await database.query(
        """
        SELECT DISTINCT job_number
        FROM attempt_records AS a INDEXED BY attempts_unsettled CROSS JOIN job_records AS job USING (job_key)
        WHERE NOT settled AND a.ended_at > ? AND a.ended_at <= ? AND job.ended_at IS NOT NULL
        """,
        (after, until),
    )
    return [number for (number,) in rows]


async def load_numbers_in_queue(database: Database) -> list[int]:
    rows = await database.query("SELECT DISTINCT job_number FROM job_records WHERE ended_at IS NULL")
    return [number for (number,) in rows]
