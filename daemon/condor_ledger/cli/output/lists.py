"""The columns of each list. Every function returns the number of rows that it printed."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TypeVar

from condor_ledger.cli.output.screen import LocalTimes, Screen
from condor_ledger.cli.output.table import GUESSED, Column, write_table
from condor_ledger.durations import format_duration, format_limit
from condor_ledger.reports import wording
from condor_ledger.reports.job_details import LOWER_BOUND_WORDS, JobDetails
from condor_ledger.reports.job_reasons import last_host, why_words
from condor_ledger.reports.over_limit import OverLimitRow
from condor_ledger.store.rows import ActionRow, AttemptRow, JobRow

_Row = TypeVar("_Row")
_Columns = dict[Column, Callable[[_Row], object]]  # each with what it shows of a row

_SCHEDD = Column("SCHEDD", "host", shown="if_varied")


class _Cells:
    """Writes the cells that may need a footnote, and then the table with those footnotes."""

    def __init__(self, job_details: JobDetails) -> None:
        self._job_details, self._times = job_details, LocalTimes()
        self._has_silent = self._has_lower_bound = False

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
        at_least = wording.is_lower_bound(row, self._job_details.of(row.job_key))
        self._has_lower_bound |= at_least and row.wall_seconds is not None
        return _duration(row.wall_seconds, at_least)

    def exit(self, row: JobRow | AttemptRow) -> str | None:
        return wording.exit_label(row, self._job_details.of(row.job_key))

    def write(self, screen: Screen, rows: Iterable[_Row], columns: _Columns[_Row]) -> int:
        count = write_table(screen, list(columns), ([cell(row) for cell in columns.values()] for row in rows))
        if guess := wording.guess_words(self._job_details.guesses):
            screen.paragraph(f"{GUESSED} {guess}")
        if self._has_lower_bound:
            screen.paragraph(f">= {LOWER_BOUND_WORDS}")
        if self._has_silent:
            screen.paragraph(f'"was": at its last event; {wording.SILENCE}.')
        return count


def write_jobs(screen: Screen, jobs: Iterable[JobRow], job_details: JobDetails) -> int:
    cells = _Cells(job_details)
    columns: _Columns[JobRow] = {
        Column("JOB"): lambda row: row.job_id,
        _SCHEDD: lambda row: row.schedd,
        Column("OWNER", "name", spare=2, shown="if_any"): lambda row: row.owner,
        Column("DAG NODE", "name", spare=7, shown="if_any"): lambda row: row.dag_node,
        Column("SUBMITTED", "time"): lambda row: cells.time(row.job_key, row.submitted_at),
        Column("STATE", "state"): cells.state,
        Column("EXIT", "number", shown="if_any"): cells.exit,
        Column("ATTEMPTS", "number"): lambda row: row.attempts,
        Column("WALL", "number", spare=1): cells.wall,
        Column("LOST", "number", spare=4): _lost,
        Column("LAST HOST", "host", spare=5, shown="if_any"): lambda row: last_host(row, job_details),
        Column("REASON", "reason", shown="if_any"): lambda row: why_words(row, job_details),
    }
    return cells.write(screen, jobs, columns)


def write_over_limit(screen: Screen, jobs: Iterable[OverLimitRow], job_details: JobDetails) -> int:
    cells = _Cells(job_details)
    columns: _Columns[OverLimitRow] = {
        Column("JOB"): lambda row: row.job_id,
        _SCHEDD: lambda row: row.schedd,
        Column("OWNER", "name", spare=1, shown="if_any"): lambda row: row.owner,
        Column("STATE", "state", spare=2): cells.state,
        Column("HOST", "host", spare=5, shown="if_any"): lambda row: row.host,
        Column("RULE", "name", spare=3): lambda row: row.rule,  # the explanation starts with it
        Column("OVER SINCE", "time", spare=4): lambda row: cells.time(row.job_key, row.over_since),
        Column("TIME", "number", shown="if_any"): lambda row: _duration(row.clock_seconds, at_least=False),
        Column("LIMIT", "number", shown="if_any"): lambda row: (
            None if row.limit_seconds is None else format_limit(row.limit_seconds)
        ),
        Column("ACTION"): lambda row: row.action,
        Column("MODE", "state"): lambda row: row.mode,
        Column("EXPLANATION", "note"): lambda row: row.explanation,
        Column("DETAIL", "note"): lambda row: row.detail,
    }
    return cells.write(screen, jobs, columns)


def write_attempts(screen: Screen, attempts: Iterable[AttemptRow], job_details: JobDetails) -> int:
    cells = _Cells(job_details)
    columns: _Columns[AttemptRow] = {
        Column("JOB"): lambda row: row.job_id,
        Column("#", "number"): lambda row: row.attempt,
        _SCHEDD: lambda row: row.schedd,
        Column("OWNER", "name", spare=5, shown="if_any"): lambda row: row.owner,
        Column("HOST", "host"): lambda row: row.host,
        Column("NODES", "number", spare=3, shown="if_any"): lambda row: (
            len(row.hosts) if len(row.hosts) > 1 else None
        ),
        Column("OPENED", "time"): lambda row: cells.time(row.job_key, row.opened_at),
        Column("WALL", "number", spare=1): cells.wall,
        Column("LOST", "number", spare=4): _lost,
        Column("CKPTS", "number", spare=7, shown="if_any"): lambda row: row.checkpoints or None,
        Column("OUTCOME", "state"): cells.state,
        Column("CAUSE", spare=2, shown="if_any"): lambda row: row.cause,
        Column("EXIT", "number", shown="if_any"): cells.exit,
        Column("REASON", "reason", shown="if_any"): lambda row: wording.reason_of(row)[0],
    }
    return cells.write(screen, attempts, columns)


def write_actions(screen: Screen, actions: Iterable[ActionRow], job_details: JobDetails) -> int:
    cells = _Cells(job_details)
    columns: _Columns[ActionRow] = {
        Column("ID", "number"): lambda row: row.action_id,
        Column("DECIDED", "time"): lambda row: cells.time(row.job_key, row.decided_at),
        Column("JOB"): lambda row: row.job_id,
        _SCHEDD: lambda row: row.schedd,
        Column("OWNER", "name", spare=1, shown="if_any"): lambda row: row.owner,
        Column("RULE", "name", spare=2): lambda row: row.rule,  # the explanation starts with it
        Column("ACTION"): lambda row: row.action,
        Column("STATE", "state"): lambda row: row.state,
        Column("EXPLANATION", "note"): lambda row: row.explanation,
        Column("DETAIL", "note"): lambda row: row.detail,
    }
    return cells.write(screen, actions, columns)


def write_candidates(screen: Screen, jobs: Iterable[JobRow], job_details: JobDetails) -> int:
    cells = _Cells(job_details)
    columns: _Columns[JobRow] = {
        Column("JOB_KEY"): lambda row: row.job_key,
        Column("SCHEDD", "host"): lambda row: row.schedd,
        Column("OWNER", "name", spare=2, shown="if_any"): lambda row: row.owner,
        Column("DAG NODE", "name", spare=1, shown="if_any"): lambda row: (
            row.dag_node
        ),  # all of a DAG's NOOP nodes share one id
        Column("SUBMITTED", "time"): lambda row: cells.time(row.job_key, row.submitted_at),
        Column("STATE", "state", spare=3): cells.state,
    }
    return cells.write(screen, jobs, columns)


def _lost(row: JobRow | AttemptRow) -> str | None:
    return _duration(row.lost_seconds, wording.is_lower_bound(row))


def _duration(seconds: int | None, at_least: bool) -> str | None:
    return None if seconds is None else f"{'>=' if at_least else ''}{format_duration(seconds)}"
