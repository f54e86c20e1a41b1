"""Changing the stored jobs and attempts, and reading back what their keys rest on."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Sequence

from condor_ledger.record.keys import KeyedAttempt, KeyedJob
from condor_ledger.record.model import Job, Result
from condor_ledger.store import audit
from condor_ledger.store.database import Database
from condor_ledger.store.record_rows import FoldedRows, RecordRows, leaves_its_schedd
from condor_ledger.store.schedds import ScheddTable
from condor_ledger.store.statements import Row, Statement

_TAG = re.compile(r"-?[0-9a-f]+(\.\d+)?")
_RESULTS = (None, *Result)


class RecordChanges:
    """The rows to write for one commit."""

    def __init__(self, schedds: ScheddTable) -> None:
        self._schedds = schedds
        self._rows = RecordRows(schedds)
        self._adopted: list[Statement] = []
        self._shortened: list[Row] = []
        self._removed_keys: list[Row] = []
        self._merged: dict[str, Job] = {}  # by the key that it has absorbed
        self._unmerged: list[Row] = []
        self._unused: list[Row] = []
        self._left: defaultdict[int, set[str]] = defaultdict(set)  # job keys, by the schedd they had

    def save(self, job_number: int, job: Job, first_changed: int = 0) -> None:
        self._rows.add(job_number, job, first_changed)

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
        saved = self._rows.schedd_ids() if self._left else {}
        for schedd_id, keys in self._left.items():
            if schedd_id in saved.values():
                continue
            leaving = keys & {*saved, *(key for (key,) in self._removed_keys)}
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
            *self._rows.statements(),
            *self._adopted,
        ]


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
        [json.dumps(list(job_numbers))],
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


async def load_attempts_awaiting_history(database: Database) -> list[tuple[int, str]]:
    """By job number and tag, those still to be counted whose ending is unknown or is not their job's last."""
    rows = await database.query(
        """
        SELECT job_number, tag
        FROM attempt_records AS a INDEXED BY attempts_unsettled CROSS JOIN job_records AS job USING (job_key)
        WHERE NOT settled AND a.ended_at IS NOT NULL AND (a.outcome = 'vanished' OR a.attempt < job.attempts)
        """
    )
    return [(number, tag) for number, tag in rows]


async def load_numbers_in_queue(database: Database) -> list[int]:
    rows = await database.query("SELECT DISTINCT job_number FROM job_records WHERE ended_at IS NULL")
    return [number for (number,) in rows]
