"""Keyset paging: a page starts after the last row of the one before, whatever has been added meanwhile."""

import sqlite3
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from condor_ledger.errors import UsageError
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.lists import list_actions, list_attempts, list_jobs
from condor_ledger.reports.rows import ActionRow, AttemptRow, JobRow
from condor_ledger.reports.sql import Sql, fetch

Row = TypeVar("Row")
Place = tuple[int | str, ...]


class Page(msgspec.Struct, Generic[Row]):
    rows: list[Row]
    next_cursor: str | None


def jobs_page(ledger: sqlite3.Connection, filters: Filters, cursor: str | None, size: int) -> Page[JobRow]:
    rows = list_jobs(ledger, replace(filters, after=_place(cursor, tuple[int, int, str]), limit=size + 1))
    return _page(rows, size, lambda job: _place_of(ledger, job.job_key))


def attempts_page(
    ledger: sqlite3.Connection, filters: Filters, cursor: str | None, size: int
) -> Page[AttemptRow]:
    rows = list_attempts(
        ledger, replace(filters, after=_place(cursor, tuple[int, int, str, int]), limit=size + 1)
    )
    return _page(rows, size, lambda attempt: (*_place_of(ledger, attempt.job_key), attempt.attempt))


def actions_page(
    ledger: sqlite3.Connection, filters: Filters, cursor: str | None, size: int
) -> Page[ActionRow]:
    rows = list_actions(ledger, replace(filters, after=_place(cursor, tuple[int]), limit=size + 1))
    return _page(rows, size, lambda action: (action.action_id,))


def _page(found: Iterator[Row], size: int, place_of: Callable[[Row], Place]) -> Page[Row]:
    rows = list(found)
    if len(rows) <= size:
        return Page(rows, None)
    cursor = urlsafe_b64encode(msgspec.msgpack.encode(place_of(rows[size - 1]))).decode().rstrip("=")
    return Page(rows[:size], cursor)


def _place_of(ledger: sqlite3.Connection, job_key: str) -> Place:
    statement = Sql("SELECT job_number, first_seen_at, job_key FROM job_records WHERE job_key = ?", [job_key])
    return tuple(next(fetch(ledger, statement)))


def _place(cursor: str | None, shape: type[Place]) -> Place:
    try:
        return msgspec.msgpack.decode(urlsafe_b64decode(cursor + "=="), type=shape) if cursor else ()
    except ValueError:
        raise UsageError("the cursor is not one that this list gave out") from None
