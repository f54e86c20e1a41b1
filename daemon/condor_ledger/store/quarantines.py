"""The table of quarantines. Its columns are the fields of `Quarantine`."""

import sqlite3
from collections.abc import Iterable

import msgspec
from msgspec.structs import astuple

from condor_ledger.rules.quarantine import Quarantine

_COLUMNS = Quarantine.__struct_fields__
# A `Statement`. Importing that name would make each query load asyncio.
_Statement = tuple[str, list[tuple[object, ...]]]


def read_quarantines(db: sqlite3.Connection) -> list[Quarantine]:
    rows = db.execute(f"SELECT {', '.join(_COLUMNS)} FROM quarantines ORDER BY host")
    return [msgspec.convert(dict(zip(_COLUMNS, row, strict=True)), Quarantine, strict=False) for row in rows]


def save_quarantines(entries: Iterable[Quarantine]) -> _Statement:
    places = ", ".join("?" * len(_COLUMNS))
    sql = f"INSERT OR REPLACE INTO quarantines ({', '.join(_COLUMNS)}) VALUES ({places})"
    return sql, [*map(astuple, entries)]


def delete_quarantines(hosts: Iterable[str]) -> _Statement:
    return "DELETE FROM quarantines WHERE host = ?", [(host,) for host in hosts]
