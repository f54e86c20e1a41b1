"""Holds by reason, owner and age."""

import sqlite3
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from condor_ledger.record.hold_kinds import hold_kind
from condor_ledger.reports import scope
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.groupings import Grouping, grouping_notes, groupings
from condor_ledger.reports.reasons import general_reason
from condor_ledger.reports.report import Field, Report, ReportQuery, Section, hours
from condor_ledger.reports.run_time import in_order
from condor_ledger.reports.sql import Sql, all_of, fetch, joined, snapshot
from condor_ledger.reports.window import PERIODS, period_name
from condor_ledger.text import counted, timestamp

OWN_KEYS = ("reason", "kind", "age", *PERIODS)
DEFAULT_KEYS = ("reason", "owner")

_AGE_LIMITS = (3600, 86400, 7 * 86400)
_AGES = {
    "held_under_1_hour": "0-1h",
    "held_1_to_24_hours": "1-24h",
    "held_1_to_7_days": "1-7d",
    "held_over_7_days": "7d+",
}
_MEASURES = (
    *("holds", "jobs", "held_hours", "still_held", *_AGES, "oldest_seconds"),
    *("last_held_at", "last_job_id", "last_reason"),
)


class _FoundHold(NamedTuple):
    job_key: str
    job_id: str
    held_at: int
    ended_at: int | None
    known_until: int  # for one that has not ended
    reason: str | None
    reason_code: int | None
    reason_subcode: int | None
    end_is_unseen: int
    is_silent: int
    job_inferred: str | None

    @property
    def kind(self) -> str:
        return hold_kind(self.reason_code, self.reason_subcode, self.reason)

    def overlaps(self, since: int, until: int) -> bool:
        """A silent job's hold reaches only as far as its log."""
        end = self.known_until if self.ended_at is None and self.is_silent else self.ended_at
        return self.held_at < until and (end is None or end >= since)


class _HeldAttempt(NamedTuple):
    """One that a hold ended."""

    opened_at: int
    host: str | None
    passes_filters: int
    values: Sequence[Any]


@dataclass
class _HoldSums:
    last: _FoundHold | None = None
    sums: Counter[str] = field(default_factory=Counter)
    job_keys: set[str] = field(default_factory=set)
    oldest: int | None = None

    def add(self, hold: _FoundHold, since: int, until: int) -> None:
        self.job_keys.add(hold.job_key)
        if self.last is None or hold.held_at >= self.last.held_at:
            self.last = hold
        self.sums["holds"] += 1
        self.sums["seconds"] += max(0, _end(hold, until) - max(since, hold.held_at))
        self.sums["ends_unseen"] += hold.end_is_unseen
        if hold.ended_at is None or hold.ended_at >= until:
            self.sums[_age(hold, until)] += 1
            self.sums["silent"] += hold.ended_at is None and hold.is_silent
            self.oldest = max(self.oldest or 0, _end(hold, until) - hold.held_at)

    def measures(self) -> dict[str, Any]:
        ages = {name: self.sums[name] for name in _AGES}
        return {
            "holds": self.sums["holds"],
            "jobs": len(self.job_keys),
            "held_hours": hours(self.sums["seconds"]),
            "still_held": sum(ages.values()),
            **ages,
            "oldest_seconds": self.oldest,
        }

    def example(self) -> dict[str, Any]:
        assert self.last is not None
        return {
            "last_held_at": timestamp(self.last.held_at),
            "last_job_id": self.last.job_id,
            "last_reason": self.last.reason,
        }


def holds(db: sqlite3.Connection, report_query: ReportQuery) -> Report:
    since, until = scope.edges(report_query.filters.window)
    groups: defaultdict[tuple[Any, ...], _HoldSums] = defaultdict(_HoldSums)
    overall, inferred = _HoldSums(), set()
    with snapshot(db):
        by = groupings(db, report_query.by or DEFAULT_KEYS, _MEASURES, OWN_KEYS)
        if any(each.field == "reason" for each in by) and not any(each.field == "kind" for each in by):
            by.insert(0, Grouping("kind", "kind"))  # the reason's short name, for tables
        for hold, host, values in _holds_with_values(db, report_query, by):
            key = tuple(_key(each, value, hold, host, until) for each, value in zip(by, values, strict=True))
            groups[key].add(hold, since, until)
            overall.add(hold, since, until)
            inferred.add(hold.job_inferred)
        names = [each.name for each in by]
        rows = [
            dict(zip(names, key, strict=True)) | group.measures() | group.example()
            for key, group in groups.items()
        ]
        notes = list(grouping_notes(db, by, rows))
    rows.sort(key=lambda row: in_order(by, row, row["still_held"], row["holds"]))
    totals = overall.measures()
    return Report(
        [*names, *_MEASURES],
        rows[: report_query.filters.limit],
        [*notes, *_notes(overall.sums), *scope.guess_notes(inferred)],
        [_section(by)],
        totals,
        _summary(totals, is_past=until < report_query.now or overall.sums["silent"] > 0)
        if rows
        else "No holds match.",
    )


def _holds_with_values(
    db: sqlite3.Connection, report_query: ReportQuery, by: Sequence[Grouping]
) -> Iterator[tuple[_FoundHold, str | None, Sequence[Any]]]:
    """Each hold in the window, with its host and its keys. Those of an attempt are null for an idle job."""
    filters, has_result = scope.with_result_of_job(report_query.filters)
    since, until = scope.edges(filters.window)
    was_held = Sql("job.hold_list IS NOT NULL OR job.state = 'held'")
    in_window = Sql("job.first_seen_at < ? AND (job.ended_at IS NULL OR job.ended_at >= ?)", [until, since])
    jobs = all_of([was_held, in_window, has_result, *scope.job_conditions(filters)])
    needs_attempt = any(filters.conditions("attempt", in_list_of="attempt"))
    attempts = _held_attempts(db, filters, by, jobs)
    for stored in fetch(db, _holds_statement(by, jobs, scope.known_until(db, report_query.now))):
        hold = _FoundHold(*stored[: len(_FoundHold._fields)])
        attempt = _take_attempt(attempts[hold.job_key], hold)
        if not hold.overlaps(since, until):
            continue
        if attempt and attempt.passes_filters:
            yield hold, attempt.host, attempt.values
        elif not needs_attempt:
            yield hold, None, stored[len(_FoundHold._fields) :]


def _holds_statement(by: Sequence[Grouping], jobs: Sql, known_until: int) -> Sql:
    """A job that was submitted on hold has no hold event, so its state stands in for one."""
    keys = joined(", ", (each.of_job for each in by))
    its_own = f"""job.job_key, job.cluster || '.' || job.proc, {{0}}, {{1}},
        CASE WHEN {{1}} IS NULL THEN {scope.job_known_until(known_until)} ELSE 0 END,
        {{2}}.reason, {{2}}.reason_code, {{2}}.reason_subcode, {{3}}, job.is_silent, job.inferred"""
    logged = its_own.format("held.held_at", "held.ended_at", "held", "held.inferred != '[]'")
    unlogged = its_own.format("job.state_since", "NULL", "job", "0")
    return Sql(
        f"""SELECT {logged}, {keys.text}
        FROM job_rows AS job CROSS JOIN hold_rows AS held ON held.job_key = job.job_key WHERE {jobs.text}
        UNION ALL SELECT {unlogged}, {keys.text} FROM job_rows AS job
        WHERE job.ended_at IS NULL AND job.state = 'held' AND {jobs.text}
            AND NOT EXISTS (SELECT 1 FROM hold_rows WHERE job_key = job.job_key AND ended_at IS NULL)
        ORDER BY 3""",
        [*keys.values, *jobs.values] * 2,
    )


def _held_attempts(
    db: sqlite3.Connection, filters: Filters, by: Sequence[Grouping], jobs: Sql
) -> defaultdict[str, deque[_HeldAttempt]]:
    passes = all_of(filters.conditions("attempt", in_list_of="attempt"))
    keys = joined(", ", (each.job_first for each in by))
    statement = Sql(
        f"""SELECT job.job_key, attempt.opened_at, attempt.host, {passes.text}, {keys.text}
        FROM job_records AS job CROSS JOIN {scope.ATTEMPTS.format(index="")} ON attempt.job_key = job.job_key
        WHERE attempt.outcome = 'held' AND {jobs.text} ORDER BY job.job_key, attempt.attempt""",
        [*passes.values, *keys.values, *jobs.values],
    )
    found: defaultdict[str, deque[_HeldAttempt]] = defaultdict(deque)
    for job_key, opened_at, host, is_wanted, *values in fetch(db, statement):
        found[job_key].append(_HeldAttempt(opened_at, host, is_wanted, values))
    return found


def _take_attempt(attempts: deque[_HeldAttempt], hold: _FoundHold) -> _HeldAttempt | None:
    """A job's holds come in order, and each has ended at most one attempt."""
    while len(attempts) > 1 and attempts[1].opened_at < hold.held_at:
        attempts.popleft()
    return attempts.popleft() if attempts and attempts[0].opened_at <= hold.held_at else None


def _key(grouping: Grouping, value: Any, hold: _FoundHold, host: str | None, until: int) -> Any:
    match grouping.field:
        case "reason":
            return general_reason(hold.reason, host) or None
        case "kind" | "reason_code" | "reason_subcode" as name:
            return getattr(hold, name)
        case "age":
            return _AGES[_age(hold, until)]
        case "day" | "hour" as unit:
            return period_name(unit, hold.held_at + 1)
    return value


def _end(hold: _FoundHold, until: int) -> int:
    return max(hold.held_at, min(until, hold.known_until if hold.ended_at is None else hold.ended_at))


def _age(hold: _FoundHold, until: int) -> str:
    return tuple(_AGES)[bisect_right(_AGE_LIMITS, _end(hold, until) - hold.held_at)]


def _summary(totals: Mapping[str, Any], *, is_past: bool) -> str:
    lasting = totals["still_held"]
    one, many = ("was", "were") if is_past else ("is", "are")
    still = f"{lasting:,} {many}" if lasting > 1 else f"{lasting or 'None'} {one}"
    when = " when last seen" if is_past else ""
    return (
        f"{counted(totals['holds'], 'hold')} of {counted(totals['jobs'], 'job')}. {still} still held{when}."
    )


def _notes(sums: Mapping[str, int]) -> Iterator[str]:
    if silent := sums["silent"]:
        yield (
            f"For {counted(silent, 'held job')}, nothing has been logged for over a day and no schedd "
            "confirms the hold. Ages count only up to the log's last event."
        )
    if unseen := sums["ends_unseen"]:
        yield f"The logs lack the release of {counted(unseen, 'hold')}, so the hours on hold may be too many."


def _section(by: Sequence[Grouping]) -> Section:
    """A reason is shown by its latest example, as the key has stars in place of the particulars."""
    fields = [
        *(each.column for each in by if each.field != "reason"),
        Field("holds", "holds"),
        Field("jobs", "jobs", optional=True),
        Field("still_held", "still held"),
        *(Field(name, label, optional=True) for name, label in _AGES.items()),
        Field("oldest_seconds", "oldest", "seconds", optional=True),
        Field("last_job_id", "latest", "text", optional=True),
        Field("last_reason", "latest reason", "sentence"),
    ]
    return Section("Holds, and the age of those that last", fields)
