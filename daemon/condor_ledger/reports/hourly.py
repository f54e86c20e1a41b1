"""Summing up a large window hour by hour, so that each hour's attempts are read once and not for each query.

A report gives one statement that groups and sums some attempts, and whose rows can be added up. It is run for
the attempts that ended in each whole hour of the window, and those rows are kept by store/kept_sums.py under
the hour's stamp, which the database's triggers change with any of those attempts. The same statement then
reads what is left: the attempts that the window's edges cut, and those that still run.

So there is one definition of each figure, and no sum outlives what it was made from. The first query of an
hour costs as much as ever, which is why the daemon asks the usual questions in advance.
"""

import hashlib
import re
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from condor_ledger.reports import scope
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.overview import last_event_at
from condor_ledger.reports.sql import Sql, fetch, joined
from condor_ledger.reports.window import Window
from condor_ledger.store.kept_sums import KeptSums, Rows
from condor_ledger.store.meta import LOGS_READ_AT, read_meta
from condor_ledger.store.reader import path_of

HOUR = 3600
KEYS = "part_hour, part_owner"  # a statement selects these first, and groups by them too
LEAST_ATTEMPTS = 20_000  # fewer are summed up at once

# The triggers watch these columns of a job, or they follow from its key. The rest change too often.
_STAMPED = {"job_key", "cluster", "proc"} | {
    *("owner", "universe", "inferred", "attributes", "dag_node", "batch_name", "dag_job_id"),
    *("schedd_id", "post_script_exit_code"),
}
# They watch this too, but not the number of attempts alone, which would undo old sums at each new start.
ATTEMPTS_BEFORE_POST_SCRIPT = "CASE WHEN job.post_script_exit_code NOT NULL THEN job.attempts END"
_OF_JOB = re.compile(r"\bjob\.(\w+)")
_TABLE = re.compile(r"\b(?:\w+_records|\w+_rows|merged_jobs|schedds)\b")
_SAVE_SECONDS = 0.5  # so that a query which is stopped has not worked in vain


class RecordPart(NamedTuple):
    """Some of the attempts in a window."""

    source: Callable[..., Sql]
    edges: tuple[int, int]  # at which to cut them
    hour: str = "NULL"
    owner: str = "NULL"

    def select(self, columns: Sql, *also: Sql) -> Sql:
        """As `scope.overlapping_window`, and with the columns in `KEYS`."""
        keys = f"{self.hour} AS part_hour, {self.owner} AS part_owner"
        return self.source(Sql(f"{columns.text}, {keys}", columns.values), *also)


Statement = Callable[[RecordPart], Sql]
Packing = Callable[[Iterable[Sequence[Any]]], Rows]


def overlapping(
    db: sqlite3.Connection,
    filters: Filters,
    statement: Statement,
    *,
    by_owner: bool = False,
    depends_on: object = None,
) -> Iterator[Sequence[Any]]:
    """The statement's rows without `KEYS`, for the attempts that overlap the window. A group can have many.

    `by_owner` keeps one set of sums for all owners' pages. `depends_on` is whatever else decides the rows.
    The caller holds a `snapshot`, so that the stamps are those of the attempts that are read.
    """
    edges, owners = scope.edges(filters.window), filters["owners"] if by_owner else ()
    general = filters.changed(owners=()) if by_owner else filters

    def of_hour(hour: int) -> Sql:
        opened, owner = f"attempt.opened_at / {HOUR}", "job.owner" if by_owner else "NULL"
        return statement(RecordPart(_ended_in(general, hour), scope.edges(Window()), opened, owner))

    first = cut_until = _whole_hours(filters.window)[0]
    if not (stamps := _stamps_to_go_by(db, filters.window, of_hour)):
        yield from _rows(db, statement(RecordPart(partial(scope.overlapping_window, filters), edges)))
        return
    stop = max(stamps) + 1
    for hour, rows in _sums(db, stamps, of_hour, depends_on):
        own = [row for row in rows if row[1] in owners] if owners else rows
        whole = [row[2:] for row in own if first <= row[0] < stop]
        cut_until = max(cut_until, hour + 1) if len(whole) < len(own) else cut_until
        yield from whole

    def rest(columns: Sql, *also: Sql) -> Sql:
        is_left = Sql(
            "attempt.opened_at < ? "
            "AND (attempt.ended_at < ? OR attempt.opened_at < ? OR attempt.opened_at >= ?)",
            [edges[1], first * HOUR, first * HOUR, stop * HOUR],
        )
        early = _ended_between(filters, edges[0], cut_until * HOUR, columns, is_left, *also)
        late = scope.overlapping_window(filters, columns, *also, ended_from=stop * HOUR)
        return joined(" UNION ALL ", [early, late])

    yield from _rows(db, statement(RecordPart(rest, edges)))


def ended(db: sqlite3.Connection, filters: Filters, statement: Statement) -> Iterator[Sequence[Any]]:
    """As `overlapping`, for the attempts that ended in the window, which are not cut."""
    uncut = scope.edges(Window())

    def of_hour(hour: int) -> Sql:
        return statement(RecordPart(_ended_in(filters, hour), uncut))

    if not (stamps := _stamps_to_go_by(db, filters.window, of_hour)):
        yield from _rows(db, statement(RecordPart(partial(scope.ended_within, filters), uncut)))
        return
    for _, rows in _sums(db, stamps, of_hour, None):
        yield from (row[2:] for row in rows)
    since, until = scope.edges(filters.window)
    for span in ((since, min(stamps) * HOUR), ((max(stamps) + 1) * HOUR, until)):
        yield from _rows(db, statement(RecordPart(partial(_ended_between, filters, *span), uncut)))


def ended_in_hours(
    db: sqlite3.Connection, filters: Filters, statement: Statement, pack: Packing, depends_on: object
) -> Iterator[Rows]:
    """As `ended`, with no `KEYS` and packed in parts. It may give all of the hours that the edges cut."""
    since, until = scope.edges(filters.window)

    def between(since: int, until: int) -> Sql:
        return statement(RecordPart(partial(_ended_between, filters, since, until), (since, until)))

    def of_hour(hour: int) -> Sql:
        return between(hour * HOUR, (hour + 1) * HOUR)

    # What is kept of the hour that is under way would be outdated at once.
    hours = Window(since // HOUR * HOUR, min(until + HOUR - 1, last_event_at(db) or until))
    if not (stamps := _stamps_to_go_by(db, hours, of_hour)):
        yield pack(fetch(db, statement(RecordPart(partial(scope.ended_within, filters), (since, until)))))
        return
    yield from (rows for _, rows in _sums(db, stamps, of_hour, depends_on, pack))
    for span in ((since, min(stamps) * HOUR), ((max(stamps) + 1) * HOUR, until)):
        yield pack(fetch(db, between(*span)))


def stamps_in(db: sqlite3.Connection, window: Window) -> dict[int, int]:
    """Of the whole hours in which attempts ended."""
    text = f"""SELECT hour, stamp FROM hour_stamps WHERE hour >= ? AND hour < ? AND EXISTS (
        SELECT 1 FROM attempt_records WHERE ended_at >= hour * {HOUR} AND ended_at < (hour + 1) * {HOUR}
    )"""
    return {hour: stamp for hour, stamp in fetch(db, Sql(text, _whole_hours(window)))}  # noqa: C416


def drop_outdated(db: sqlite3.Connection) -> None:
    KeptSums(path_of(db)).drop_outdated(stamps_in(db, Window()))


def is_large(db: sqlite3.Connection, window: Window, least: int | None = None) -> bool:
    text = "SELECT 1 FROM attempt_records WHERE ended_at >= ? AND ended_at < ? LIMIT 1 OFFSET ?"
    return any(fetch(db, Sql(text, [*scope.edges(window), (least or LEAST_ATTEMPTS) - 1])))


def _whole_hours(window: Window) -> tuple[int, int]:
    """Not the hour before 1970 began nor that after, which SQLite's division makes one."""
    since, until = scope.edges(window)
    return max(1, -(-since // HOUR)), until // HOUR


def _ended_in(filters: Filters, hour: int) -> Callable[..., Sql]:
    return partial(_ended_between, filters, hour * HOUR, (hour + 1) * HOUR)


def _ended_between(filters: Filters, since: int, until: int, columns: Sql, *also: Sql) -> Sql:
    logged = Sql(columns.text.replace("{unlogged}", "0"), columns.values)
    return scope.ended_within(filters.changed(window=Window(since, until)), logged, *also)


def _rows(db: sqlite3.Connection, statement: Sql) -> Iterator[Sequence[Any]]:
    return (tuple(row[2:]) for row in fetch(db, statement))


def _stamps_to_go_by(db: sqlite3.Connection, window: Window, of_hour: Callable[[int], Sql]) -> dict[int, int]:
    """Empty if the window is better read in one go, or has to be."""
    if not is_large(db, window) or read_meta(db, LOGS_READ_AT):
        return {}
    text, kept = of_hour(0).text, KeptSums(path_of(db))
    of_job = _OF_JOB.findall(text.replace(ATTEMPTS_BEFORE_POST_SCRIPT, ""))
    is_stamped = {*of_job} <= _STAMPED and len(_TABLE.findall(text)) == 2
    return stamps_in(db, window) if is_stamped and (kept.is_readable or kept.is_writable) else {}


def _listed(rows: Iterable[Sequence[Any]]) -> Rows:
    return list(map(tuple, rows))


def _sums(
    db: sqlite3.Connection,
    stamps: Mapping[int, int],
    of_hour: Callable[[int], Sql],
    depends_on: object,
    pack: Packing = _listed,
) -> Iterator[tuple[int, Rows]]:
    """One hour at a time, as a week by host has a million rows."""
    sample, kept = of_hour(0), KeptSums(path_of(db))
    question = hashlib.sha256(ascii((sample.text, list(sample.values), depends_on)).encode()).digest()
    missing = dict(stamps)
    for hour, rows in kept.load(question, stamps):
        del missing[hour]
        yield hour, rows
    if missing:
        drop_outdated(db)
    for made in _in_steps(db, of_hour, sorted(missing), pack):
        kept.save(question, stamps, made)
        yield from made.items()


def _in_steps(
    db: sqlite3.Connection, of_hour: Callable[[int], Sql], hours: Sequence[int], pack: Packing
) -> Iterator[Mapping[int, Rows]]:
    made: dict[int, Rows] = {}
    began = time.monotonic()
    for hour in hours:
        made[hour] = pack(fetch(db, of_hour(hour)))
        if hour == hours[-1] or time.monotonic() - began > _SAVE_SECONDS:
            yield made
            made, began = {}, time.monotonic()
