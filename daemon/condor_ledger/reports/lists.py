"""Jobs, attempts, checkpoints and actions in a stable order, streamed or in pages.

A page starts after the last row of the one before, whatever has been added meanwhile.
"""

import sqlite3
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

import msgspec

from condor_ledger.errors import UsageError
from condor_ledger.reports.filters import Filters, is_called, keys_selected
from condor_ledger.reports.job_names import keys_named
from condor_ledger.reports.sql import Sql, all_of, any_of, fetch, one_of, select
from condor_ledger.store.rows import ActionRow, AttemptRow, CheckpointRow, JobRow

_JOB_ORDER = "job.job_number, job.first_seen_at, job.job_key"


def list_jobs(db: sqlite3.Connection, filters: Filters) -> Iterator[JobRow]:
    check_names(db, filters)
    return select(
        db, JobRow, "job", _clauses("job_rows AS job", conditions_on_jobs(filters), _JOB_ORDER, filters)
    )


def conditions_on_jobs(filters: Filters) -> list[Sql]:
    on_attempt = filters.conditions("attempt", in_list_of="job")
    return [
        *filters.conditions("job", in_list_of="job"),
        *filters.window.overlaps("coalesce(job.submitted_at, job.first_seen_at)", "job.ended_at"),
        *_exists("attempt_rows AS attempt", "attempt.job_key = job.job_key", on_attempt),
    ]


def list_attempts(db: sqlite3.Connection, filters: Filters) -> Iterator[AttemptRow]:
    check_names(db, filters)
    conditions = [
        *_named_attempts(filters),
        *filters.conditions("job", in_list_of="attempt"),
        *filters.conditions("attempt", in_list_of="attempt"),
        *filters.window.overlaps("attempt.opened_at", "attempt.ended_at"),
    ]
    source = "attempt_rows AS attempt JOIN job_rows AS job ON job.job_key = attempt.job_key"
    order = f"{_JOB_ORDER}, attempt.attempt"
    return select(db, AttemptRow, "attempt", _clauses(source, conditions, order, filters))


def list_actions(db: sqlite3.Connection, filters: Filters) -> Iterator[ActionRow]:
    check_names(db, filters)
    its_job = "job.job_key = action.job_key"
    its_attempt = "attempt.job_key = action.job_key AND attempt.attempt_key = action.attempt_key"
    conditions = [
        *filters.conditions("action", in_list_of="action"),
        *filters.window.overlaps(
            "action.decided_at",
            "CASE WHEN action.state != 'pending' THEN coalesce(action.finished_at, action.decided_at) END",
        ),
        *_exists("job_rows AS job", its_job, filters.conditions("job", in_list_of="action")),
        *_exists("attempt_rows AS attempt", its_attempt, filters.conditions("attempt", in_list_of="action")),
    ]
    clauses = _clauses("action_records AS action", conditions, "action.action_id", filters)
    return select(db, ActionRow, "action", clauses)


def list_checkpoints(db: sqlite3.Connection, job_key: str) -> Iterator[CheckpointRow]:
    clauses = Sql("FROM checkpoint_rows AS taken WHERE job_key = ? ORDER BY attempt, taken_at", [job_key])
    return select(db, CheckpointRow, "taken", clauses)


def check_names(db: sqlite3.Connection, filters: Filters) -> None:
    """A name that no job has is a mistake, and an empty list would hide it.

    Only the given owners' jobs count, as those may be all that the caller is allowed to know of.
    """
    owners = filters["owners"]

    def exists(condition: Sql) -> bool:
        where = all_of([condition, *one_of("job.owner", owners)])
        return any(
            fetch(db, Sql(f"SELECT 1 FROM job_records AS job WHERE {where.text} LIMIT 1", where.values))
        )

    for text in (name.text for name in filters["jobs"] if name.kind == "name"):
        if exists(is_called([text])):
            continue
        advice = "give an id such as 12.0 or 12, or the name in full"
        if exists(Sql("job.owner = ?", [text])):
            advice = "it is an owner, so give it with --owner"
        elif "/" in text or text.lower().endswith("log"):
            advice = "to read a log, give it with --log"
        among = f"of {', '.join(owners)}" if owners else "in the record"
        raise UsageError(f"{text!r} names no job, DAG node, batch or DAG {among}; {advice}")


def _named_attempts(filters: Filters) -> Iterator[Sql]:
    """An attempt_key selects its attempt alone, also after its job was merged into another."""
    choices = []
    for name in (name for name in filters["jobs"] if name.tag):
        keys = keys_named([name], "job_records")
        text = f"job.job_key IN ({keys.text}) AND attempt.attempt_key = job.job_key || '-' || ?"
        choices.append(Sql(text, [*keys.values, name.tag]))
    if choices:
        keys = keys_selected([name for name in filters["jobs"] if not name.tag], "job_records")
        yield any_of([*choices, Sql(f"job.job_key IN ({keys.text})", keys.values)])


def _exists(source: str, link: str, conditions: Iterable[Sql]) -> Iterator[Sql]:
    if listed := list(conditions):
        where = all_of(listed)
        yield Sql(f"EXISTS (SELECT 1 FROM {source} WHERE {link} AND {where.text})", where.values)


def _clauses(source: str, conditions: list[Sql], order: str, filters: Filters) -> Sql:
    if after := filters.after:
        first = order.partition(",")[0]  # on its own too, so that its index is used
        place = ", ".join("?" * len(after))
        beyond = "<" if filters.backwards else ">"
        rest = Sql(f"{first} {beyond}= ? AND ({order}) {beyond} ({place})", [after[0], *after])
        conditions = [*conditions, rest]
    if filters.backwards:
        order = ", ".join(f"{column} DESC" for column in order.split(", "))
    where = all_of(conditions)
    return Sql(
        f"FROM {source} WHERE {where.text} ORDER BY {order} LIMIT ?",
        [*where.values, -1 if filters.limit is None else filters.limit],
    )


Row = TypeVar("Row")
SortKey = tuple[int | str, ...]


class Page(msgspec.Struct, Generic[Row]):
    rows: list[Row]
    next_cursor: str | None


def jobs_page(db: sqlite3.Connection, filters: Filters, cursor: str | None, size: int) -> Page[JobRow]:
    rows = list_jobs(db, filters.changed(after=_place(cursor, tuple[int, int, str]), limit=size + 1))
    return _page(rows, size, lambda job: _place_of(db, job.job_key))


def attempts_page(
    db: sqlite3.Connection, filters: Filters, cursor: str | None, size: int
) -> Page[AttemptRow]:
    rows = list_attempts(db, filters.changed(after=_place(cursor, tuple[int, int, str, int]), limit=size + 1))
    return _page(rows, size, lambda attempt: (*_place_of(db, attempt.job_key), attempt.attempt))


def actions_page(db: sqlite3.Connection, filters: Filters, cursor: str | None, size: int) -> Page[ActionRow]:
    rows = list_actions(db, filters.changed(after=_place(cursor, tuple[int]), limit=size + 1))
    return _page(rows, size, lambda action: (action.action_id,))


def _page(found: Iterator[Row], size: int, place_of: Callable[[Row], SortKey]) -> Page[Row]:
    rows = list(found)
    if len(rows) <= size:
        return Page(rows, None)
    cursor = urlsafe_b64encode(msgspec.msgpack.encode(place_of(rows[size - 1]))).decode().rstrip("=")
    return Page(rows[:size], cursor)


def _place_of(db: sqlite3.Connection, job_key: str) -> SortKey:
    statement = Sql("SELECT job_number, first_seen_at, job_key FROM job_records WHERE job_key = ?", [job_key])
    return tuple(next(fetch(db, statement)))


def _place(cursor: str | None, shape: type[SortKey]) -> SortKey:
    try:
        return msgspec.msgpack.decode(urlsafe_b64decode(cursor + "=="), type=shape) if cursor else ()
    except ValueError:
        raise UsageError("the cursor is not one that this list gave out") from None
