"""Helpers for the reports that work on whole columns. It is pure."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]


class Labels(Struct):
    """A column with few different values."""

    codes: NDArray[np.integer[Any]]  # indexes into `values`
    values: Sequence[Any]

    @classmethod
    def of(cls, column: Sequence[Hashable]) -> Self:
        code_of = {value: code for code, value in enumerate(dict.fromkeys(column))}
        codes = np.fromiter(map(code_of.__getitem__, column), np.min_scalar_type(len(code_of)), len(column))
        return cls(codes, list(code_of))

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> Self:
        merged = cls.of([value for part in parts for value in part.values])
        return cls(recoded(merged.codes, [(part.codes, len(part.values)) for part in parts]), merged.values)

    def __getitem__(self, rows: Ints | Bools) -> "Labels":
        return Labels(self.codes[rows], self.values)

    def where(self, test: Callable[[Any], object]) -> Bools:
        return np.array([bool(test(value)) for value in self.values], bool).take(self.codes)

    def among(self, *values: object) -> Bools:
        return self.where(values.__contains__)

    def renamed(self, rename: Callable[[Any], Hashable]) -> "Labels":
        renamed = Labels.of(list(map(rename, self.values)))
        return Labels(renamed.codes.take(self.codes), renamed.values)

    def listed(self) -> list[Any]:
        return list(map(self.values.__getitem__, self.codes.tolist()))

    def groups(self) -> Iterator[tuple[Any, Ints]]:
        """Each value that occurs, and its rows."""
        order = stable_order(self.codes)
        firsts = np.flatnonzero(begins_run(self.codes[order]))
        return zip(self[order[firsts]].listed(), np.split(order, firsts)[1:], strict=True)


def recoded(new_codes: NDArray[Any], parts: Iterable[tuple[NDArray[Any], int]]) -> NDArray[Any]:
    """Joins columns of codes. Each comes with its number of values, whose new codes are given in a row."""
    columns, first = [new_codes[:0]], 0
    for codes, values in parts:
        columns.append(new_codes[first : first + values].take(codes))
        first += values
    return np.concatenate(columns)


def combinations(*columns: Labels) -> list[tuple[Any, ...]]:
    """The different rows of these columns."""
    sizes = [max(1, len(column.values)) for column in columns]
    found = distinct(np.ravel_multi_index([column.codes for column in columns], sizes))
    parts = zip(columns, np.unravel_index(found, sizes), strict=True)
    return list(zip(*(Labels(codes, column.values).listed() for column, codes in parts), strict=True))


def stable_order(values: NDArray[np.integer[Any]]) -> Ints:
    """As a stable argsort, which takes several times as long as sorting numbers that hold their index."""
    bits = len(values).bit_length()
    if not bits or (int(values.max()) - int(values.min())).bit_length() + bits > 63:
        return np.argsort(values, kind="stable")
    packed: Ints = np.subtract(values, values.min(), dtype=np.int64)
    packed <<= bits
    packed |= np.arange(len(values))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def begins_run(values: NDArray[Any]) -> Bools:
    """Whether each differs from the one before."""
    begins = np.ones(len(values), bool)
    begins[1:] = values[1:] != values[:-1]
    return begins


def distinct(values: Ints) -> Ints:
    ordered = np.sort(values)
    return ordered[begins_run(ordered)]


def totals_before(values: NDArray[Any]) -> Ints:
    """The sum of the first so many, from none to all."""
    totals = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=totals[1:])
    return totals


def occurrences(ordered: Ints, low: Ints, high: Ints) -> Ints:
    """How many of the ordered numbers lie from each `low` to just before its `high`."""
    return ordered.searchsorted(high) - ordered.searchsorted(low)
