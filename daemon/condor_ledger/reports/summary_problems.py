"""The jobs that failed, are held or were removed, in groups that have one reason."""

import sqlite3
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from condor_ledger.reports.reasons import general_reason
from condor_ledger.reports.sql import Sql, fetch
from condor_ledger.reports.wording import stderr_path

Kind = Literal["held", "failed", "retrying", "gone", "removed"]
KINDS: tuple[Kind, ...] = ("held", "failed", "retrying", "gone", "removed")


class Problem(Struct):
    """Its reason is worded as that of its first job."""

    kind: Kind
    jobs: int
    reason: str | None
    reason_code: int | None
    reason_subcode: int | None
    exit_code: int | None
    exit_signal: int | None
    post_script_exit_code: int | None
    was_held: bool  # it was removed while it was held, and the reason is the hold's
    stderr: str | None
    stderr_job_id: str | None
    hosts: dict[str, int]  # the commonest first
    dag_nodes: list[str]
    job_ids: list[str]
    first_job_key: str


class _TroubledJob(NamedTuple):
    kind: Kind
    reason: str | None
    reason_code: int | None
    reason_subcode: int | None
    exit_code: int | None
    exit_signal: int | None
    post_script_exit_code: int | None
    was_held: int
    host: str | None
    dag_node: str | None
    job_id: str
    job_key: str
    attributes: str | None  # only if they can name its stderr

    @property
    def likeness(self) -> Hashable:
        """A subcode tells a missing file from a full disk, where the words differ only in a number."""
        return self.kind, general_reason(self.reason, self.host), self[2:8]


def _why(column: str) -> str:
    """A job that waits for another try has its last attempt's. People remove a job because it is held."""
    of_hold = f"SELECT {column} FROM hold_rows WHERE job_key = job.job_key ORDER BY hold DESC LIMIT 1"
    return f"""CASE WHEN job.state = 'idle' THEN last.{column} WHEN {_WAS_HELD} THEN ({of_hold})
        ELSE job.{column} END"""


_WAS_HELD = """(job.state = 'removed' AND job.ended_at = json_extract(
    hold_list, '$[' || (json_array_length(hold_list) - 1) || '][1]'))"""
# A job's host and exit status count only if it ended there.
_JOBS = f"""
    SELECT kind, why, code, subcode,
        CASE WHEN ended_there THEN its_exit_code END, CASE WHEN ended_there THEN its_signal END,
        nullif(post_script_exit_code, 0), was_held IS 1, CASE WHEN ended_there THEN host END, dag_node,
        cluster || '.' || proc, job_key, CASE WHEN attributes LIKE '%"Err":%' THEN attributes END
    FROM (
        SELECT job.*, {_why("reason")} AS why, {_why("reason_code")} AS code,
            {_why("reason_subcode")} AS subcode,
            {_WAS_HELD} AS was_held, last.host, coalesce(last.exit_code, job.exit_code) AS its_exit_code,
            coalesce(last.exit_signal, job.exit_signal) AS its_signal,
            job.state NOT IN ('held', 'removed') OR job.result = 'failed'
                OR last.outcome = CASE WHEN {_WAS_HELD} THEN 'held' ELSE job.state END AS ended_there,
            CASE WHEN job.result = 'failed' THEN 'failed'
                WHEN job.state != 'idle' THEN job.state
                WHEN last.outcome = 'error' OR (last.outcome = 'requeued' AND last.result = 'failed')
                THEN 'retrying' END AS kind
        FROM job_records AS job
        LEFT JOIN attempt_records AS last ON last.job_key = job.job_key AND last.attempt = job.attempts
        WHERE job.result IS NOT 'succeeded' AND (job.result = 'failed'
            OR job.state IN ('held', 'removed', 'gone') OR (job.state = 'idle' AND job.attempts))
            AND {{where}}
    )
    WHERE kind IS NOT NULL ORDER BY job_number, first_seen_at"""


def problems_of(db: sqlite3.Connection, where: Sql) -> list[Problem]:
    """The largest first, and last those that were simply removed."""
    groups: dict[Hashable, list[_TroubledJob]] = {}
    for job in map(_TroubledJob._make, fetch(db, Sql(_JOBS.format(where=where.text), where.values))):
        groups.setdefault(job.likeness, []).append(job)
    problems = [_problem(jobs) for jobs in groups.values()]
    return sorted(
        problems,
        key=lambda each: (each.kind == "removed" and not each.was_held, -each.jobs, KINDS.index(each.kind)),
    )


def _problem(jobs: list[_TroubledJob]) -> Problem:
    first = jobs[0]
    stderr, stderr_job_id = next(_stderr_paths(jobs), (None, None))
    return Problem(
        first.kind,
        len(jobs),
        *first[1:7],
        was_held=bool(first.was_held),
        stderr=stderr,
        stderr_job_id=stderr_job_id,
        hosts=dict(Counter(job.host for job in jobs if job.host).most_common()),
        dag_nodes=list(dict.fromkeys(job.dag_node for job in jobs if job.dag_node)),
        job_ids=[job.job_id for job in jobs],
        first_job_key=first.job_key,
    )


def _stderr_paths(jobs: list[_TroubledJob]) -> Iterator[tuple[str, str]]:
    for job in jobs:
        if job.attributes and (path := stderr_path(msgspec.json.decode(job.attributes))):
            yield path, job.job_id
