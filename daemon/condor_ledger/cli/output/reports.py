"""A report as tables for people, or as its rows for programs."""

import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec

from condor_ledger.cli.messages import tell
from condor_ledger.cli.output.json_csv import write_json, write_rows
from condor_ledger.cli.output.screen import LocalTimes, Screen, cut
from condor_ledger.cli.output.table import Column, write_table
from condor_ledger.durations import format_duration
from condor_ledger.reports.report import Field, Report, Section
from condor_ledger.reports.window import with_zone
from condor_ledger.text import figure, one_line, percentage

_LONGEST_REASON = 215  # three lines
_LEAST_NEEDED = ("attempts", "jobs")
_BLANK = " "  # in the row of totals
_NUMBERS = ("count", "hours", "seconds", "share")


def write_report(report: Report, output_format: str) -> None:
    if output_format == "table":
        _write_tables(Screen(sys.stdout), report)
        return
    if output_format == "json":
        write_json(report.rows)
    else:
        row_type = msgspec.defstruct("Row", report.columns)
        write_rows(output_format, row_type, (row_type(**row) for row in report.rows))
    sys.stdout.flush()
    for note in report.notes:
        tell(f"note: {note}")


def _write_tables(screen: Screen, report: Report) -> None:
    if report.summary:
        screen.paragraph(report.summary, bold=True)
    for index, section in enumerate(report.sections if report.rows else ()):
        if index or report.summary:
            screen.write()
        screen.paragraph(section.title, bold=True)
        _write_section(screen, section, report.rows, report.totals)
    for aside in report.asides:
        screen.write()
        screen.paragraph(aside.section.title, bold=True)
        _write_section(screen, aside.section, aside.rows, {})
    for note in report.notes:
        screen.write()
        screen.paragraph(note)


def _write_section(
    screen: Screen, section: Section, own: Sequence[Mapping[str, object]], totals: Mapping[str, object]
) -> None:
    rows = list(own)
    if totals and len(rows) > 1:
        keys = {field.key: _BLANK for field in section.fields if field.unit not in _NUMBERS}
        rows.append({**keys, section.fields[0].key: "(all)", **totals})
    fields = [field for field in section.fields if not field.optional or any(row[field.key] for row in rows)]
    decimals = _decimals(fields, rows)
    cells = ([_cell(field, row, decimals) for field in fields] for row in rows)
    write_table(screen, [_column(field) for field in fields], cells)


def _column(field: Field) -> Column:
    heading = field.label.upper()
    if field.unit in _NUMBERS:
        is_least_needed = field.key in _LEAST_NEEDED or field.key.endswith("_share")
        return Column(heading, "number", spare=2 if is_least_needed else int(field.optional))
    if field.key == "hour" or field.unit == "time":
        return Column(heading, "time")
    if field.unit == "sentence":
        return Column(heading, "note")
    if field.unit == "verdict":
        return Column(heading, "state")
    return Column(heading, "host" if field.unit == "host" else "name", spare=int(field.optional))


def _decimals(fields: Sequence[Field], rows: Sequence[Mapping[str, Any]]) -> int:
    """The same for the whole table, and enough to give its largest figure three digits."""
    largest = max((row[f.key] or 0 for f in fields if f.unit == "hours" for row in rows), default=0)
    return sum(0 < largest < bound for bound in (1000, 10, 1, 0.1))


def _cell(field: Field, row: Mapping[str, Any], decimals: int) -> object:
    value = row[field.key]
    if value is None:
        return None
    match field.unit:
        case "count":
            return f"{value:,}"
        case "hours":
            return _hours(value, decimals, field.is_lower_bound(row))
        case "share":
            return percentage(value)
        case "seconds":
            return format_duration(value)
        case "text" if field.key == "hour" and value[0].isdigit():  # not the row of totals
            return with_zone(value)
        case "time":
            return LocalTimes().minute(datetime.fromisoformat(value))
        case "verdict":
            return value.replace("_", " ")
        case "sentence" if value == _BLANK or row.get("verdict") == "ok" or row.get("failures") == 0:
            return None
        case "sentence" if field.key == "last_reason":
            return f"Last: {cut(one_line(value), _LONGEST_REASON)}"
    return value


def _hours(value: float, decimals: int, at_least: bool) -> str:
    return "at least " * at_least + figure(value, decimals, at_least)
