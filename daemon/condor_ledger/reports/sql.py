"""Putting a query together, running it, and turning what SQLite returns into typed rows."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

import msgspec

from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.store.rows import JSON_COLUMNS
from condor_ledger.store.schema import raise_if_damaged

Row = TypeVar("Row", bound=msgspec.Struct)


class Sql(NamedTuple):
    """Part of a statement. Whatever a user gave is in `values`, never in `text`."""

    text: str
    values: Sequence[object] = ()


def joined(separator: str, parts: Iterable[Sql]) -> Sql:
    listed = list(parts)
    return Sql(separator.join(part.text for part in listed), [v for part in listed for v in part.values])


def all_of(conditions: Iterable[Sql]) -> Sql:
    bracketed = [Sql(f"({text})", values) for text, values in conditions]
    return joined(" AND ", bracketed) if bracketed else Sql("1")


def any_of(conditions: Iterable[Sql]) -> Sql:
    return joined(" OR ", (Sql(f"({text})", values) for text, values in conditions))


def one_of(column: str, values: Sequence[str]) -> Iterator[Sql]:
    if values:
        yield Sql(f"{column} IN ({', '.join('?' * len(values))})", values)


def fetch(db: sqlite3.Connection, statement: Sql) -> Iterator[Sequence[Any]]:
    try:
        # Not `yield from`: that closes the cursor, which fails if the reader has closed the database.
        for stored in db.execute(statement.text, statement.values):  # noqa: UP028
            yield stored
    except UnicodeEncodeError as error:
        raise UsageError(f"{error.object!a} is not valid text") from error
    except OverflowError as error:
        raise UsageError("a number in the filters is too large") from error
    except sqlite3.DatabaseError as error:
        raise_if_damaged(None, error)
        raise LedgerError(f"cannot read the database: {error}") from error


def select(db: sqlite3.Connection, row_type: type[Row], alias: str, clauses: Sql) -> Iterator[Row]:
    """The row type's fields, from the view that `clauses` (FROM onwards) calls `alias`."""
    names = row_type.__struct_fields__
    columns = ", ".join(f"{alias}.{name}" for name in names)
    conversions = [(index, convert) for index, name in enumerate(names) if (convert := _conversion(name))]
    for stored in fetch(db, Sql(f"SELECT {columns} {clauses.text}", clauses.values)):
        values = list(stored)
        for index, convert in conversions:
            if values[index] is not None:
                values[index] = convert(values[index])
        yield row_type(*values)


def _conversion(field: str) -> Callable[[Any], object] | None:
    if field.endswith(("_at", "_since")):
        return _whole_second
    if field in JSON_COLUMNS:
        return msgspec.json.decode
    return bool if field == "executed" else None


def _whole_second(epoch: float) -> datetime:
    return datetime.fromtimestamp(int(epoch), UTC)


@contextmanager
def snapshot(db: sqlite3.Connection) -> Iterator[None]:
    """Make several queries see one state of a database that a daemon is writing."""
    if db.in_transaction:
        yield
        return
    db.execute("BEGIN")
    try:
        yield
    finally:
        db.rollback()
