"""Jobs that are past a rule's limit."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import astuple, replace

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_names import JobName, keys_named
from condor_ledger.reports.lists import list_jobs
from condor_ledger.reports.rows import JobRow
from condor_ledger.reports.sql import Sql, fetch, snapshot


class OverLimitRow(JobRow, gc=False):
    rule: str
    over_since: datetime
    explanation: str
    host: str | None  # where it is running now


class Overrun(NamedTuple):
    job_key: str
    rule: str
    since: int
    explanation: str


def list_over_limit(ledger: sqlite3.Connection, filters: Filters) -> Iterator[OverLimitRow]:
    """What the daemon last saw: a row for each job and rule, the longest over first."""
    with snapshot(ledger):
        stored = fetch(ledger, Sql("SELECT job_key, rule, since, explanation FROM over_limit"))
        return iter(rows_of(ledger, filters, [Overrun(*row) for row in stored]))


def rows_of(ledger: sqlite3.Connection, filters: Filters, overruns: Iterable[Overrun]) -> list[OverLimitRow]:
    by_job: defaultdict[str, list[Overrun]] = defaultdict(list)
    for overrun in overruns:
        if not filters.rules or overrun.rule in filters.rules:
            by_job[overrun.job_key].append(overrun)
    keys = set(by_job)
    if filters.jobs:
        keys &= {key for (key,) in fetch(ledger, keys_named(ledger, filters.jobs, "job_records"))}
    if not keys:
        return []
    running = Sql(
        """SELECT job_key, host FROM attempt_records
        WHERE job_key IN (SELECT value FROM json_each(?)) AND outcome = 'running'""",
        [json.dumps(list(keys))],
    )
    hosts = {key: host for key, host in fetch(ledger, running)}  # noqa: C416
    names = [JobName("job_key", key, key.rpartition("-")[0]) for key in keys]
    rows = [
        OverLimitRow(
            *astuple(job),
            rule=overrun.rule,  # type: ignore[misc]
            over_since=datetime.fromtimestamp(overrun.since, UTC),
            explanation=overrun.explanation,
            host=hosts.get(job.job_key),
        )
        for job in list_jobs(ledger, replace(filters, jobs=names, limit=None, after=()))
        if job.ended_at is None
        for overrun in by_job[job.job_key]
    ]
    return sorted(rows, key=lambda row: row.over_since)[: filters.limit]
