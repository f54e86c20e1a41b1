"""The table of quarantines. Its columns are the fields of `Quarantine`."""

import sqlite3
from collections.abc import Iterable

import msgspec
from msgspec.structs import astuple

from condor_ledger.rules.quarantine import Quarantine
from condor_ledger.store.statements import Statement, insert_or_replace

_COLUMNS = Quarantine.__struct_fields__


def read_quarantines(db: sqlite3.Connection) -> list[Quarantine]:
    rows = db.execute(f"SELECT {', '.join(_COLUMNS)} FROM quarantines ORDER BY host")
    return [msgspec.convert(dict(zip(_COLUMNS, row, strict=True)), Quarantine, strict=False) for row in rows]


def save_quarantines(entries: Iterable[Quarantine]) -> Statement:
    return insert_or_replace("quarantines", _COLUMNS, [*map(astuple, entries)])


def delete_quarantines(hosts: Iterable[str]) -> Statement:
    return "DELETE FROM quarantines WHERE host = ?", [(host,) for host in hosts]
