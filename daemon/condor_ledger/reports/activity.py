"""How the attempts of a host, a site or an owner ended, and the latest of them."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from condor_ledger.reports import hourly
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.overview import attempts_matching
from condor_ledger.reports.sql import Sql, all_of, fetch, select, snapshot
from condor_ledger.store.rows import AttemptRow

_NOT_ENDED = Sql("attempt.ended_at IS NULL")


class EndingCount(NamedTuple):
    outcome: str
    result: str | None
    cause: str | None
    attempts: int


def endings(db: sqlite3.Connection, filters: Filters) -> list[EndingCount]:
    """The commonest first."""
    counts: Counter[tuple[Any, ...]] = Counter()
    with snapshot(db):
        ended = _ended_by_hour(db, filters)
        where = all_of([attempts_matching(filters), *([] if ended is None else [_NOT_ENDED])])
        query = f"""SELECT outcome, result, cause, count(*) FROM attempt_rows AS attempt WHERE {where.text}
            GROUP BY outcome, result, cause"""
        for row in (*(ended or ()), *fetch(db, Sql(query, where.values))):
            counts[tuple(row[:3])] += row[3]
    found = [
        EndingCount(outcome, result, cause, number) for (outcome, result, cause), number in counts.items()
    ]
    return sorted(found, key=lambda row: (-row.attempts, row.outcome, row.result or "", row.cause or ""))


def latest_attempts(db: sqlite3.Connection, filters: Filters, most: int) -> list[AttemptRow]:
    with snapshot(db):
        ended = _ended_by_hour(db, filters)
        where = all_of([attempts_matching(filters), *([] if ended is None else [_among_latest(ended, most)])])
        clauses = f"""FROM attempt_rows AS attempt WHERE {where.text}
            ORDER BY opened_at DESC, attempt DESC, job_key DESC LIMIT ?"""
        return list(select(db, AttemptRow, "attempt", Sql(clauses, [*where.values, most])))


def _ended_by_hour(db: sqlite3.Connection, filters: Filters) -> list[Sequence[Any]] | None:
    """None if it is quicker to read the attempts themselves."""
    if filters["jobs"] or not hourly.is_large(db, filters.window):
        return None

    def statement(part: hourly.RecordPart) -> Sql:
        columns = Sql("attempt.outcome, attempt.result, attempt.cause, attempt.opened_at, attempt.ended_at")
        ended = part.select(columns, Sql("attempt.ended_at IS NOT NULL"))
        return Sql(
            f"""SELECT {hourly.KEYS}, outcome, result, cause, count(*),
                min(opened_at), min(ended_at), max(ended_at)
            FROM ({ended.text}) GROUP BY {hourly.KEYS}, outcome, result, cause, opened_at / {hourly.HOUR}""",
            ended.values,
        )

    return list(hourly.overlapping(db, filters, statement, by_owner=True))


def _among_latest(ended: Iterable[Sequence[Any]], most: int) -> Sql:
    """A condition that an index answers, and that holds for the latest attempts and for all that run."""
    opened, first, last, number = 0, 2**53, 0, 0
    for *_, attempts, its_opened, its_first, its_last in sorted(ended, key=lambda row: -row[4]):
        if number >= most and its_opened // hourly.HOUR < opened // hourly.HOUR:
            break
        opened, first, last, number = (
            its_opened,
            min(first, its_first),
            max(last, its_last),
            number + attempts,
        )
    keys = "SELECT job_key FROM attempt_records INDEXED BY attempts_by_time WHERE"
    return Sql(
        f"""attempt.job_key IN (
            {keys} ended_at BETWEEN ? AND ? AND opened_at >= ? UNION ALL {keys} ended_at IS NULL
        )""",
        [first, last, opened],
    )
