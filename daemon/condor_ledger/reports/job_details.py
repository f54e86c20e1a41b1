"""What a table or a story must know of a job beyond the row that it shows."""

import sqlite3
from datetime import datetime
from functools import lru_cache

from msgspec import Struct

from condor_ledger.reports.sql import Sql, fetch, select

GUESSES = ("year", "zone")
SILENT_AFTER_SECONDS = 86400  # as in the view job_rows
LOWER_BOUND_WORDS = "marks a lower bound: the logs lack the start or the end of an attempt."


class JobDetail(Struct):
    state_since: datetime
    last_seen_at: datetime
    is_current: int  # a daemon vouches that it is still in its state; the view job_rows says when
    is_silent: int  # nobody does, and its last event is over a day old
    reason_code: int | None
    reason_subcode: int | None
    post_script_exit_code: int | None
    inferred: list[str]
    submitted_by_ad: int  # no log has its submit event
    first_idle_at: datetime | None
    idle_spans: list[tuple[int, int | None]] | None  # of the wait that no attempt has ended

    @property
    def guesses(self) -> list[str]:
        return [name for name in GUESSES if name in self.inferred]


class LastAttempt(Struct):
    host: str | None
    executed: bool | None
    outcome: str
    reason: str | None


def read_job_detail(db: sqlite3.Connection, job_key: str) -> JobDetail | None:
    """None for a job that was pruned, which its actions outlast."""
    return next(select(db, JobDetail, "job", Sql("FROM job_rows AS job WHERE job_key = ?", [job_key])), None)


def silent_keys(db: sqlite3.Connection, now: float) -> set[str]:
    """The jobs that are silent although a daemon is running."""
    text = "SELECT job_key FROM job_rows WHERE ended_at IS NULL AND last_seen_at < ? AND presumed_until <= ?"
    return {key for (key,) in fetch(db, Sql(text, [now - SILENT_AFTER_SECONDS, now]))}


class JobDetails:
    """Looks up the jobs of a table's rows, and remembers what its footnotes must explain."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._read = lru_cache(maxsize=256)(lambda job_key: read_job_detail(db, job_key))
        self.guesses: set[str] = set()

    def of(self, job_key: str) -> JobDetail | None:
        if job_detail := self._read(job_key):
            self.guesses.update(job_detail.guesses)
        return job_detail

    def last_attempt(self, job_key: str) -> LastAttempt | None:
        clauses = "FROM attempt_records AS attempt WHERE job_key = ? ORDER BY attempt DESC LIMIT 1"
        return next(select(self._db, LastAttempt, "attempt", Sql(clauses, [job_key])), None)

    def last_hold_reason(self, job_key: str) -> str | None:
        """Of the hold in which the job left the queue, if it did."""
        text = """SELECT reason FROM hold_rows
            WHERE job_key = ?1 AND ended_at >= (SELECT ended_at FROM job_records WHERE job_key = ?1)
            ORDER BY hold DESC LIMIT 1"""
        return next((reason for (reason,) in fetch(self._db, Sql(text, [job_key]))), None)
