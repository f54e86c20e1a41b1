"""Rows as JSON and as CSV, a piece at a time. The command line prints these, and the web sends them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import msgspec

from condor_ledger.text import one_line

# JSON only requires the first 32 control characters to be escaped; terminals obey more.
_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]+")
# Spreadsheets also take the full-width forms.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_WRITTEN_AS_THEY_ARE = frozenset({int, float, type(None)})
_PIECE = 1 << 16


def json_pieces(rows: Iterable[object]) -> Iterator[str]:
    """An array with one object on each line."""
    piece, opening = io.StringIO(), "[\n"
    for row in rows:
        piece.write(opening + _as_json(row))
        opening = ",\n"
        if piece.tell() >= _PIECE:
            yield _emptied(piece)
    yield piece.getvalue() + ("\n]\n" if opening == ",\n" else "[]\n")


def csv_pieces(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    piece = io.StringIO()
    writer = csv.writer(piece, lineterminator="\n")
    for row in chain([columns], rows):
        writer.writerow(map(_cell, row))
        if piece.tell() >= _PIECE:
            yield _emptied(piece)
    yield piece.getvalue()


def _emptied(piece: io.StringIO) -> str:
    text = piece.getvalue()
    piece.seek(0)
    piece.truncate()
    return text


def _as_json(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    if text.isascii() and "\x7f" not in text:
        return text
    return _BEYOND_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)


def _cell(value: object) -> object:
    if type(value) in _WRITTEN_AS_THEY_ARE:
        return value
    if isinstance(value, str):
        text = one_line(value)
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
    return _as_json(value).strip('"')  # a time comes in quotes
