"""The columns of each list. Every function returns the number of rows that it printed."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from condor_ledger.cli.output.screen import LocalTimes, Screen
from condor_ledger.cli.output.table import GUESSED, Column, write_table
from condor_ledger.durations import format_duration, format_limit
from condor_ledger.reports import wording
from condor_ledger.reports.job_details import JobDetails
from condor_ledger.reports.over_limit import OverLimitRow
from condor_ledger.store.rows import ActionRow, AttemptRow, JobRow

_SCHEDD = Column("SCHEDD", "host", shown="if_varied")


class _Cells:
    """Writes the cells that may need a footnote, and then the table with those footnotes."""

    def __init__(self, job_details: JobDetails) -> None:
        self._job_details, self._times = job_details, LocalTimes()
        self._has_silent = False

    def time(self, job_key: str, moment: datetime | None) -> str | None:
        text, job_detail = self._times.minute(moment), self._job_details.of(job_key)
        return text + GUESSED if text and job_detail and job_detail.guesses else text

    def state(self, row: JobRow | AttemptRow) -> str:
        job_detail = self._job_details.of(row.job_key)
        self._has_silent |= bool(job_detail and job_detail.is_silent and row.ended_at is None)
        if isinstance(row, JobRow):
            return wording.job_label(row, job_detail)
        return wording.attempt_label(row, job_detail)

    def wall(self, row: JobRow | AttemptRow) -> str | None:
        return _duration(row.wall_seconds, wording.is_lower_bound(row, self._job_details.of(row.job_key)))

    def write(self, screen: Screen, columns: Sequence[Column], rows: Iterable[Sequence[object]]) -> int:
        count = write_table(screen, columns, rows)
        if guess := wording.guess_words(self._job_details.guesses):
            screen.paragraph(f"{GUESSED} {guess}")
        if self._has_silent:
            screen.paragraph(f'"was": at its last event; {wording.SILENCE}.')
        return count


def write_jobs(screen: Screen, jobs: Iterable[JobRow], job_details: JobDetails) -> int:
    cells = _Cells(job_details)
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
            cells.time(job.job_key, job.submitted_at),
            cells.state(job),
            wording.exit_label(job, job_details.of(job.job_key)),
            job.attempts,
            cells.wall(job),
            _duration(job.lost_seconds, wording.is_lower_bound(job)),
            job.hosts[-1] if job.hosts else None,
            job.reason,
        )
        for job in jobs
    )
    return cells.write(screen, columns, rows)


def write_over_limit(screen: Screen, jobs: Iterable[OverLimitRow], job_details: JobDetails) -> int:
    cells = _Cells(job_details)
    columns = [
        Column("JOB"),
        _SCHEDD,
        Column("OWNER", "name", spare=1, shown="if_any"),
        Column("STATE", "state", spare=2),
        Column("HOST", "host", spare=5, shown="if_any"),
        Column("RULE", "name", spare=3),  # the explanation starts with it
        Column("OVER SINCE", "time", spare=4),
        Column("TIME", "number", shown="if_any"),
        Column("LIMIT", "number", shown="if_any"),
        Column("ACTION"),
        Column("MODE", "state"),
        Column("EXPLANATION", "note"),
        Column("DETAIL", "note"),
    ]
    rows = (
        (
            job.job_id,
            job.schedd,
            job.owner,
            cells.state(job),
            job.host,
            job.rule,
            cells.time(job.job_key, job.over_since),
            _duration(job.clock_seconds, at_least=False),
            None if job.limit_seconds is None else format_limit(job.limit_seconds),
            job.action,
            job.mode,
            job.explanation,
            job.detail,
        )
        for job in jobs
    )
    return cells.write(screen, columns, rows)


def write_attempts(screen: Screen, attempts: Iterable[AttemptRow], job_details: JobDetails) -> int:
    cells = _Cells(job_details)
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
        Column("EXIT", "number", spare=3, shown="if_any"),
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
            cells.time(attempt.job_key, attempt.opened_at),
            cells.wall(attempt),
            _duration(attempt.lost_seconds, wording.is_lower_bound(attempt)),
            attempt.checkpoints or None,
            cells.state(attempt),
            attempt.cause,
            wording.exit_label(attempt, job_details.of(attempt.job_key)),
            wording.reason_of(attempt)[0],
        )
        for attempt in attempts
    )
    return cells.write(screen, columns, rows)


def write_actions(screen: Screen, actions: Iterable[ActionRow], job_details: JobDetails) -> int:
    cells = _Cells(job_details)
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
            cells.time(action.job_key, action.decided_at),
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
    return cells.write(screen, columns, rows)


def write_candidates(screen: Screen, jobs: Iterable[JobRow], job_details: JobDetails) -> int:
    cells = _Cells(job_details)
    columns = [
        Column("JOB_KEY"),
        Column("SCHEDD", "host"),
        Column("OWNER", "name", spare=2, shown="if_any"),
        Column("DAG NODE", "name", spare=1, shown="if_any"),  # all of a DAG's NOOP nodes share one id
        Column("SUBMITTED", "time"),
        Column("STATE", "state", spare=3),
    ]
    rows = (
        (
            job.job_key,
            job.schedd,
            job.owner,
            job.dag_node,
            cells.time(job.job_key, job.submitted_at),
            cells.state(job),
        )
        for job in jobs
    )
    return cells.write(screen, columns, rows)


def _duration(seconds: int | None, at_least: bool) -> str | None:
    return None if seconds is None else f"{'>=' if at_least else ''}{format_duration(seconds)}"
