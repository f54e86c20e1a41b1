"""Reading a window's attempts as arrays, for the reports that cannot be summed up by the hour.

A day can hold half a million attempts, and SQLite takes seconds to hand those over row by row. So the columns
of each hour are packed, and reports/hourly.py keeps them as it keeps sums.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from condor_ledger.reports import hourly, scope
from condor_ledger.reports.arrays import Bools, Ints, Labels, begins_run, recoded
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.sql import Sql, fetch, snapshot
from condor_ledger.reports.window import Window
from condor_ledger.store.kept_sums import Rows

_PACKING = "packed columns 1"  # to be changed with the packing, so that older ones are not read
_ROWS_AT_ONCE = 30_000  # each batch repeats the names of the hosts


class ColumnSql(NamedTuple):
    """The SQL for each column, by its name."""

    numbers: Mapping[str, str]  # whole, and never null
    labels: Mapping[str, str]  # with few different values
    keys: Mapping[str, str]  # texts with many, and never null

    @property
    def sql(self) -> Sql:
        keys = (f"CAST({key} AS BLOB)" for key in self.keys.values())
        return Sql(", ".join([*self.numbers.values(), *self.labels.values(), *keys]))

    def changed(self, **sql: str) -> "ColumnSql":
        return ColumnSql(*({name: sql.get(name, text) for name, text in part.items()} for part in self))

    def pack(self, rows: Iterable[Sequence[Any]]) -> Rows:
        """For each batch of rows, its columns one after another."""
        packed: list[Sequence[Any]] = []
        remaining = iter(rows)
        while batch := list(islice(remaining, _ROWS_AT_ONCE)):
            columns = zip(*batch, strict=True)
            packed += [_pack(np.array(column, np.int64)) for column in islice(columns, len(self.numbers))]
            for labels in map(Labels.of, islice(columns, len(self.labels))):
                packed.append((*_pack(labels.codes), labels.values))
            for keys in (_ranked(np.array(column, np.bytes_)) for column in columns):
                packed.append((*_pack(keys.codes), keys.values.dtype.str, keys.values.tobytes()))
        return packed


class Keys(NamedTuple):
    codes: Ints  # indexes into `values`, so they sort as the texts do
    values: NDArray[np.bytes_]


class Columns(NamedTuple):
    numbers: dict[str, Ints]
    labels: dict[str, Labels]
    keys: dict[str, Keys]

    def rows(self, rows: Ints | Bools) -> "Columns":
        return Columns(
            {name: column[rows] for name, column in self.numbers.items()},
            {name: column[rows] for name, column in self.labels.items()},
            {name: Keys(column.codes[rows], column.values) for name, column in self.keys.items()},
        )


def read_columns(
    db: sqlite3.Connection, filters: Filters, layout: ColumnSql, where: Sql, others: Iterable[Sql]
) -> Columns:
    """Of the attempts that ended in the window, and the rows of the other statements, in no order.

    The layout's first number is the attempt's end. The caller holds a `snapshot`.
    """
    packs = _packed_hours(db, filters, layout, where)
    batches = [_cut(batch, filters) for pack in packs for batch in _unpack(layout, pack)]
    batches += [batch for other in others for batch in _unpack(layout, layout.pack(fetch(db, other)))]
    none = np.zeros(0, np.int64)
    return Columns(
        {name: np.concatenate([none, *(b.numbers.pop(name) for b in batches)]) for name in layout.numbers},
        {name: Labels.joined([b.labels.pop(name) for b in batches]) for name in layout.labels},
        {name: _joined_keys([b.keys.pop(name) for b in batches]) for name in layout.keys},
    )


def pack_hours(db: sqlite3.Connection, window: Window, layout: ColumnSql, where: Sql) -> None:
    """For a later `read_columns` with no filter. One hour at a time, so it takes little memory."""
    with snapshot(db):
        for _ in _packed_hours(db, Filters(window=window), layout, where):
            pass


def _packed_hours(db: sqlite3.Connection, filters: Filters, layout: ColumnSql, where: Sql) -> Iterator[Rows]:
    return hourly.ended_in_hours(
        db, filters, lambda part: part.source(layout.sql, where), layout.pack, _PACKING
    )


def _cut(batch: Columns, filters: Filters) -> Columns:
    since, until = scope.edges(filters.window)
    ended_at = next(iter(batch.numbers.values()))
    is_within = (ended_at >= since) & (ended_at < until)
    return batch if is_within.all() else batch.rows(is_within)


def _pack(numbers: NDArray[Any]) -> tuple[int, str, bytes]:
    """As the differences from the lowest, in as few bytes as those need."""
    lowest = int(numbers.min())
    kind = np.min_scalar_type(int(numbers.max()) - lowest)
    return lowest, kind.str, (numbers - lowest).astype(kind).tobytes()


def _unpack(layout: ColumnSql, packed: Rows) -> Iterator[Columns]:
    columns = ((_array(kind, content), lowest, rest) for lowest, kind, content, *rest in packed)
    for _ in range(len(packed) // sum(map(len, layout))):
        batch = Columns({}, {}, {})
        for name, (numbers, lowest, _) in zip(layout.numbers, columns, strict=False):
            batch.numbers[name] = numbers.astype(np.int64) + lowest
        for name, (codes, _, (values,)) in zip(layout.labels, columns, strict=False):
            batch.labels[name] = Labels(codes, values)
        for name, (codes, _, (kind, content)) in zip(layout.keys, columns, strict=False):
            batch.keys[name] = Keys(codes, _array(kind, content))
        yield batch


def _array(kind: str, content: bytes) -> NDArray[Any]:
    return np.frombuffer(content, kind)


def _ranked(texts: NDArray[np.bytes_]) -> Keys:
    order = np.argsort(texts, kind="stable")  # which is quick on parts that are in order already
    ordered = texts[order]
    is_new = begins_run(ordered)
    codes = np.empty(len(texts), np.int64)
    codes[order] = np.cumsum(is_new) - 1
    return Keys(codes, ordered[is_new])


def _joined_keys(parts: Sequence[Keys]) -> Keys:
    merged = _ranked(np.concatenate([np.zeros(0, np.bytes_), *(part.values for part in parts)]))
    return Keys(recoded(merged.codes, [(part.codes, len(part.values)) for part in parts]), merged.values)
