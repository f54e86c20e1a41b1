"""How a cluster, a batch or a DAG went: is it done, what failed and why, and what to ask for next time."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from condor_ledger.record.model import LEFT_QUEUE, Result, State
from condor_ledger.reports import scope
from condor_ledger.reports.dag import Dag
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_details import SILENT_AFTER_SECONDS
from condor_ledger.reports.report import hours
from condor_ledger.reports.sql import Sql, all_of, fetch, one_of, snapshot
from condor_ledger.reports.summary_figures import Spread, spread_of
from condor_ledger.reports.summary_problems import Problem, problems_of
from condor_ledger.reports.summary_subjects import Kind, Subject, has_jobs, of_all, of_dag, subjects_named
from condor_ledger.reports.summary_usage import (
    Requests,
    Straggler,
    all_values,
    measures_of,
    requests_for,
    stragglers_of,
)
from condor_ledger.reports.wording import SILENCE
from condor_ledger.store.meta import LOGS_READ_AT, read_meta
from condor_ledger.text import counted


class Part(Struct):
    """A cluster, a batch or a DAG among the jobs of a summary."""

    kind: Kind
    name: str  # as `summary` takes it
    title: str | None  # its batch name, where that is not its name
    submitted_at: datetime
    jobs: int
    succeeded: int
    failed: int
    held: int
    in_queue: int
    dagman: str | None  # its result or else its state. A script can fail a DAG whose jobs all succeeded

    @property
    def label(self) -> str:
        if self.kind != "dag":
            return self.name
        return f"DAG {self.name}" + (f" {self.dagman}" if self.dagman not in (None, Result.SUCCEEDED) else "")


class Summary(Struct):
    kind: Kind
    name: str | None
    is_filtered: bool  # the filters leave out some of its jobs, and all below is of the rest
    batch_names: list[str]
    schedds: list[str]
    owners: list[str]
    done: bool | None  # null if it was not when its log fell silent
    submitted_at: datetime | None
    ended_at: datetime | None
    jobs: int
    states: dict[str, int]
    results: dict[str, int]
    attempts: int
    problems: list[Problem]
    errors_at: dict[str, int]  # attempts by site or host, the most first
    stragglers: list[Straggler]
    run_seconds: Spread | None  # of the jobs that succeeded
    peak_memory_mb: Spread | None
    kept_core_hours: float
    lost_core_hours: float
    at_least: bool
    requests: list[Requests]
    parts: list[Part]
    dag: Dag | None
    notes: list[str]


def summaries(db: sqlite3.Connection, names: Sequence[str], filters: Filters, now: float) -> list[Summary]:
    """One for each name, or with no name one of all the jobs that pass the filters."""
    with snapshot(db):
        return [summarise(db, subject, now) for subject in subjects_of(db, names, filters)]


def subjects_of(db: sqlite3.Connection, names: Sequence[str], filters: Filters) -> list[Subject]:
    named = [subject for name in names for subject in subjects_named(db, name, filters)]
    return named or of_all(db, filters)


def summarise_dag(db: sqlite3.Connection, dag: Dag, now: float) -> Summary:
    return summarise(db, of_dag(dag, Filters()), now)


def summarise(db: sqlite3.Connection, subject: Subject, now: float) -> Summary:
    where, dag = subject.where, subject.dag
    counts = _counts(db, where)
    uses = measures_of(db, where, is_one_cluster=subject.kind == "cluster")
    states = {str(state): counts[state] for state in State if counts[state]}
    in_queue = sum(jobs for state, jobs in states.items() if state not in LEFT_QUEUE)
    silent = _count_silent(db, where, now) if in_queue else 0
    done = None if silent and silent == in_queue else not in_queue
    # Logs that were read a moment ago would tell of an ending up to now.
    until = int(read_meta(db, LOGS_READ_AT) or scope.known_until(db, now))
    at_least = any(use.is_lower_bound for use in uses) or '"attempts"' in (counts["inferred"] or "")
    return Summary(
        kind=subject.kind,
        name=subject.name,
        is_filtered=subject.left_out is not None and has_jobs(db, subject.left_out),
        batch_names=_distinct(db, where, counts, "batch_name"),
        schedds=_schedds(db, counts["schedd_ids"]),
        owners=_distinct(db, where, counts, "owner"),
        done=dag.done if dag else done,
        submitted_at=_time(counts["submitted_at"]),
        ended_at=None if in_queue else _time(counts["ended_at"]),
        jobs=counts["jobs"],
        states=states,
        results={str(result): counts[result] for result in Result if counts[result]},
        attempts=counts["attempts"] or 0,
        problems=[*_held_dagman(db, dag), *problems_of(db, where)],
        errors_at=dict(Counter(place for use in uses for place in use.errors_at).most_common()),
        stragglers=stragglers_of(db, where, uses, until if in_queue else None),
        run_seconds=spread_of(all_values(uses, "run_seconds")),
        peak_memory_mb=spread_of(all_values(uses, "memory_mb")),
        kept_core_hours=hours(sum(use.kept_core_seconds for use in uses)),
        lost_core_hours=hours(sum(use.lost_core_seconds for use in uses)),
        at_least=at_least,
        requests=requests_for(uses),
        parts=_parts(db, where) if subject.kind in ("jobs", "batch") else [],
        dag=dag,
        notes=[*subject.notes, *_notes(silent), *scope.guess_notes([counts["inferred"]])],
    )


def _held_dagman(db: sqlite3.Connection, dag: Dag | None) -> list[Problem]:
    """It is not among the jobs of the DAG's nodes, but none of those is submitted until it is released."""
    held = [
        run.job_key or "" for run in (dag.runs if dag else ()) if run.state == State.HELD and not run.node
    ]
    return problems_of(db, all_of(one_of("job.job_key", held))) if held else []


_COUNTS: dict[str, str] = {
    "jobs": "count(*)",
    "attempts": "sum(attempts)",
    "submitted_at": "min(coalesce(submitted_at, first_seen_at))",
    "ended_at": "max(ended_at)",
    "inferred": "group_concat(DISTINCT inferred)",
    "schedd_ids": "group_concat(DISTINCT schedd_id)",
    **{f"{end}_{name}": f"{end}({name})" for name in ("owner", "batch_name") for end in ("min", "max")},
    **{str(state): f"count(CASE state WHEN '{state}' THEN 1 END)" for state in State},
    **{str(result): f"count(CASE result WHEN '{result}' THEN 1 END)" for result in Result},
}


def _counts(db: sqlite3.Connection, where: Sql) -> dict[str, Any]:
    text = f"SELECT {', '.join(_COUNTS.values())} FROM job_records AS job WHERE {where.text}"
    return dict(zip(_COUNTS, next(fetch(db, Sql(text, where.values))), strict=True))


def _distinct(db: sqlite3.Connection, where: Sql, counts: dict[str, Any], column: str) -> list[str]:
    if (first := counts[f"min_{column}"]) == counts[f"max_{column}"]:
        return [] if first is None else [first]
    text = f"SELECT DISTINCT {column} FROM job_records AS job WHERE {column} NOT NULL AND {where.text}"
    return sorted(value for (value,) in fetch(db, Sql(text, where.values)))


def _schedds(db: sqlite3.Connection, ids: str | None) -> list[str]:
    text = "SELECT DISTINCT shown FROM schedds WHERE schedd_id IN (SELECT value FROM json_each(?))"
    return sorted(name for (name,) in fetch(db, Sql(text, [f"[{ids or ''}]"])) if name)


def _count_silent(db: sqlite3.Connection, where: Sql, now: float) -> int:
    text = f"""SELECT count(*) FROM job_records AS job
        WHERE ended_at IS NULL AND last_seen_at < ? AND {where.text}
        AND (SELECT is_silent FROM job_rows AS own WHERE own.job_key = job.job_key)"""
    count: int = next(fetch(db, Sql(text, [now - SILENT_AFTER_SECONDS, *where.values])))[0]
    return count


def _notes(silent: int) -> Iterator[str]:
    if silent:
        yield f"The state of {counted(silent, 'job')} is as of the last event: {SILENCE}."


# A DAGMan job goes with its nodes, whose batch name it shares or whose DAG it is.
_PARTS = """
    WITH member AS (
        SELECT job.*, (SELECT shown FROM schedds WHERE schedd_id = job.schedd_id) AS schedd,
            coalesce(submitted_at, first_seen_at) AS submitted,
            CASE WHEN dag_job_id IS NULL THEN 'cluster' ELSE 'dag' END AS kind,
            CAST(coalesce(dag_job_id, cluster) AS INTEGER) AS name
        FROM job_records AS job WHERE {where} AND NOT (universe IS 'scheduler' AND EXISTS (
            SELECT 1 FROM job_records AS node WHERE node.dag_job_id = job.cluster || '.0'
        ))
    ), part AS (
        SELECT kind, name, schedd, min(batch_name) AS title,
            min(submitted) AS first_at, max(submitted) AS last_at, count(*) AS jobs,
            sum(result IS 'succeeded') AS succeeded, sum(result IS 'failed') AS failed,
            sum(state = 'held') AS held, sum(ended_at IS NULL) AS in_queue
        FROM member GROUP BY kind, name, schedd
    )
    SELECT kind, name, title, first_at, jobs, succeeded, failed, held, in_queue, CASE kind WHEN 'dag' THEN (
        SELECT coalesce(dagman.result, dagman.state) FROM job_records AS dagman
        WHERE dagman.job_number = part.name << 32
            AND (SELECT shown FROM schedds WHERE schedd_id = dagman.schedd_id) IS part.schedd
            AND dagman.first_seen_at <= part.last_at AND coalesce(dagman.ended_at >= part.last_at, 1)
        ORDER BY dagman.first_seen_at DESC LIMIT 1
    ) END
    FROM part ORDER BY first_at DESC, name DESC"""


def _parts(db: sqlite3.Connection, where: Sql) -> list[Part]:
    """The latest first. None where there is only one."""
    parts = [
        Part(kind, str(name), title, datetime.fromtimestamp(submitted_at, UTC), *rest)
        for kind, name, title, submitted_at, *rest in fetch(
            db, Sql(_PARTS.format(where=where.text), where.values)
        )
    ]
    return parts if len(parts) > 1 else []


def _time(epoch: int | None) -> datetime | None:
    return None if epoch is None else datetime.fromtimestamp(epoch, UTC)
