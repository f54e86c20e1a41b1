"""Jobs that are past a rule's limit."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import astuple

from condor_ledger.reports.filters import Filters, keys_selected
from condor_ledger.reports.job_names import JobName
from condor_ledger.reports.lists import list_jobs
from condor_ledger.reports.sql import Sql, fetch, snapshot
from condor_ledger.rules.decisions import Mode, Outlook, Violation
from condor_ledger.store.rows import JobRow


class OverLimitRow(JobRow, gc=False):
    rule: str
    over_since: datetime
    explanation: str
    host: str | None  # where it is running now
    clock: str | None  # this and the next two are None for a rule with no clock
    clock_seconds: int | None
    limit_seconds: int | None
    action: str
    mode: Mode
    detail: str | None


class JobOverLimit(NamedTuple):
    job_key: str
    violation: Violation
    outlook: Outlook
    as_of: float


def list_over_limit(db: sqlite3.Connection, filters: Filters, now: float) -> list[OverLimitRow]:
    """The running daemon's list: a row for each job and rule, the longest over first."""
    with snapshot(db):
        stored = fetch(db, Sql("SELECT * FROM over_limit"))
        found = (
            JobOverLimit(key, Violation(*violation), Outlook(action, Mode(mode), detail), now)
            for key, *violation, action, mode, detail in stored
        )
        return rows_of(db, filters, found)


def of_job(db: sqlite3.Connection, job_key: str, now: float) -> list[OverLimitRow]:
    return list_over_limit(db, Filters(jobs=[_name_of(job_key)]), now)


def rows_of(db: sqlite3.Connection, filters: Filters, found: Iterable[JobOverLimit]) -> list[OverLimitRow]:
    by_job: defaultdict[str, list[JobOverLimit]] = defaultdict(list)
    for each in found:
        if not filters["rules"] or each.violation.rule in filters["rules"]:
            by_job[each.job_key].append(each)
    keys = set(by_job)
    if filters["jobs"]:
        keys &= {key for (key,) in fetch(db, keys_selected(filters["jobs"], "job_records"))}
    if not keys:
        return []
    running = Sql(
        """SELECT job_key, host FROM attempt_records
        WHERE job_key IN (SELECT value FROM json_each(?)) AND outcome = 'running'""",
        [json.dumps(list(keys))],
    )
    hosts = {key: host for key, host in fetch(db, running)}  # noqa: C416
    names = [_name_of(key) for key in keys]
    rows = [
        OverLimitRow(
            *astuple(job),
            rule=violation.rule,  # type: ignore[misc]
            over_since=datetime.fromtimestamp(violation.since, UTC),
            explanation=violation.explanation_at(as_of),
            host=hosts.get(job.job_key),
            clock=violation.clock,
            clock_seconds=int(violation.seconds_at(as_of)) if violation.clock else None,
            limit_seconds=round(violation.limit) if violation.clock else None,
            action=outlook.action,
            mode=outlook.mode,
            detail=outlook.detail,
        )
        for job in list_jobs(db, filters.changed(jobs=names, limit=None, after=()))
        if job.ended_at is None
        for _, violation, outlook, as_of in by_job[job.job_key]
    ]
    return sorted(rows, key=lambda row: row.over_since)[: filters.limit]


def _name_of(job_key: str) -> JobName:
    return JobName("job_key", job_key, job_key.rpartition("-")[0])
