"""JSON and CSV, written row by row."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable

import msgspec

from condor_ledger.text import one_line

# JSON only requires the first 32 control characters to be escaped; terminals obey more.
_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]+")
# Spreadsheets also take the full-width forms.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_WRITTEN_AS_THEY_ARE = frozenset({int, float, type(None)})


def write_rows(output_format: str, row_type: type[msgspec.Struct], rows: Iterable[msgspec.Struct]) -> None:
    if output_format == "json":
        write_json(rows)
    else:
        _write_csv(row_type, rows)


def write_json(rows: Iterable[object]) -> None:
    """An array with one object on each line."""
    empty = True
    for row in rows:
        sys.stdout.write(("[\n" if empty else ",\n") + _as_json(row))
        empty = False
    sys.stdout.write("[]\n" if empty else "\n]\n")


def _as_json(value: object) -> str:
    text = msgspec.json.encode(value).decode()
    if text.isascii() and "\x7f" not in text:
        return text
    return _BEYOND_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)


def _write_csv(row_type: type[msgspec.Struct], rows: Iterable[msgspec.Struct]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(row_type.__struct_fields__)
    writer.writerows(map(_cell, msgspec.structs.astuple(row)) for row in rows)


def _cell(value: object) -> object:
    if type(value) in _WRITTEN_AS_THEY_ARE:
        return value
    if isinstance(value, str):
        text = one_line(value)
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
    return _as_json(value).strip('"')  # a time comes in quotes
