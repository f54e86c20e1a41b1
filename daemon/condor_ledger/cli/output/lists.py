"""The columns of each list. Every function returns the number of rows that it printed."""

from collections.abc import Iterable

from condor_ledger.cli.output.screen import LocalTimes, Screen
from condor_ledger.cli.output.table import Column, write_table
from condor_ledger.durations import format_duration
from condor_ledger.reports.over_limit import OverLimitRow
from condor_ledger.reports.rows import ActionRow, AttemptRow, JobRow

_SCHEDD = Column("SCHEDD", "host", shown="if_varied")


def write_jobs(screen: Screen, jobs: Iterable[JobRow]) -> int:
    times = LocalTimes()
    columns = [
        Column("JOB"),
        _SCHEDD,
        Column("OWNER", "name", spare=2, shown="if_any"),
        Column("DAG NODE", "name", spare=7, shown="if_any"),
        Column("SUBMITTED", "time"),
        Column("STATE", "state"),
        Column("EXIT", "number", spare=3, shown="if_any"),
        Column("ATTEMPTS", "number"),
        Column("WALL", "number", spare=1),
        Column("LOST", "number", spare=4),
        Column("LAST HOST", "host", spare=5, shown="if_any"),
        Column("REASON", "prose", spare=8, shown="if_any"),
    ]
    rows = (
        (
            job.job_id,
            job.schedd,
            job.owner,
            job.dag_node,
            times.minute(job.submitted_at),
            job.state,
            job.exit_code,
            job.attempts,
            _duration(job.wall_seconds),
            _duration(job.lost_seconds),
            job.hosts[-1] if job.hosts else None,
            job.reason,
        )
        for job in jobs
    )
    return write_table(screen, columns, rows, times)


def write_over_limit(screen: Screen, jobs: Iterable[OverLimitRow]) -> int:
    times = LocalTimes()
    columns = [
        Column("JOB"),
        _SCHEDD,
        Column("OWNER", "name", spare=1, shown="if_any"),
        Column("STATE", "state"),
        Column("HOST", "host", spare=2, shown="if_any"),
        Column("RULE", "name"),
        Column("OVER SINCE", "time"),
        Column("EXPLANATION", "note"),
    ]
    rows = (
        (
            job.job_id,
            job.schedd,
            job.owner,
            job.state,
            job.host,
            job.rule,
            times.minute(job.over_since),
            job.explanation,
        )
        for job in jobs
    )
    return write_table(screen, columns, rows, times)


def write_attempts(screen: Screen, attempts: Iterable[AttemptRow]) -> int:
    times = LocalTimes()
    columns = [
        Column("JOB"),
        Column("#", "number"),
        _SCHEDD,
        Column("OWNER", "name", spare=5, shown="if_any"),
        Column("HOST", "host"),
        Column("NODES", "number", spare=3, shown="if_any"),
        Column("OPENED", "time"),
        Column("WALL", "number", spare=1),
        Column("LOST", "number", spare=4),
        Column("CKPTS", "number", spare=7, shown="if_any"),
        Column("OUTCOME", "state"),
        Column("CAUSE", spare=2, shown="if_any"),
        Column("EXIT", "number", spare=6, shown="if_any"),
        Column("REASON", "prose", spare=8, shown="if_any"),
    ]
    rows = (
        (
            attempt.job_id,
            attempt.attempt,
            attempt.schedd,
            attempt.owner,
            attempt.host,
            len(attempt.hosts) if len(attempt.hosts) > 1 else None,
            times.minute(attempt.opened_at),
            _duration(attempt.wall_seconds),
            _duration(attempt.lost_seconds),
            attempt.checkpoints or None,
            attempt.outcome,
            attempt.cause,
            attempt.exit_code if attempt.exit_signal is None else f"sig{attempt.exit_signal}",
            attempt.reason,
        )
        for attempt in attempts
    )
    return write_table(screen, columns, rows, times)


def write_actions(screen: Screen, actions: Iterable[ActionRow]) -> int:
    times = LocalTimes()
    columns = [
        Column("ID", "number"),
        Column("DECIDED", "time"),
        Column("JOB"),
        _SCHEDD,
        Column("OWNER", "name", spare=1, shown="if_any"),
        Column("RULE", "name", spare=2),  # the explanation starts with it
        Column("ACTION"),
        Column("STATE", "state"),
        Column("EXPLANATION", "note"),
        Column("DETAIL", "note"),
    ]
    rows = (
        (
            action.action_id,
            times.minute(action.decided_at),
            action.job_id,
            action.schedd,
            action.owner,
            action.rule,
            action.action,
            action.state,
            action.explanation,
            action.detail,
        )
        for action in actions
    )
    return write_table(screen, columns, rows, times)


def write_candidates(screen: Screen, jobs: Iterable[JobRow]) -> int:
    times = LocalTimes()
    columns = [
        Column("JOB_KEY"),
        Column("SCHEDD", "host"),
        Column("OWNER", "name", spare=2, shown="if_any"),
        Column("DAG NODE", "name", spare=1, shown="if_any"),  # all of a DAG's NOOP nodes share one id
        Column("SUBMITTED", "time"),
        Column("STATE", "state", spare=3),
    ]
    rows = (
        (job.job_key, job.schedd, job.owner, job.dag_node, times.minute(job.submitted_at), job.state)
        for job in jobs
    )
    return write_table(screen, columns, rows, times)


def _duration(seconds: int | None) -> str | None:
    return None if seconds is None else format_duration(seconds)
