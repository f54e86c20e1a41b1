"""JSON and CSV on standard output."""

import io
import sys
from collections.abc import Iterable

import msgspec

from condor_ledger.reports.export import csv_pieces, json_pieces


def write_rows(output_format: str, row_type: type[msgspec.Struct], rows: Iterable[msgspec.Struct]) -> None:
    if output_format == "json":
        write_json(rows)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.stdout.writelines(csv_pieces(row_type.__struct_fields__, map(msgspec.structs.astuple, rows)))


def write_json(rows: Iterable[object]) -> None:
    sys.stdout.writelines(json_pieces(rows))
