"""What the API returns: the command line's JSON as lists and dicts, with times as aware datetimes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from condor_ledger.store.rows import JSON_COLUMNS


class Rows(list[dict[str, Any]]):
    """A list of dicts. `columns` names their keys in order, also when the list is empty."""

    def __init__(self, rows: Iterable[dict[str, Any]], columns: Sequence[str]) -> None:
        super().__init__(rows)
        self.columns = list(columns)


class ReportRows(Rows):
    """A report's rows. `notes` say what a reader must know, such as that a figure is a lower bound."""

    def __init__(
        self,
        rows: Iterable[Mapping[str, object]],
        columns: Sequence[str],
        notes: Iterable[str],
        totals: Mapping[str, object],
    ) -> None:
        super().__init__(plain(list(rows)), columns)
        self.notes = list(notes)
        self.totals: dict[str, Any] = plain(totals)  # over all rows, also those beyond a limit


def plain(value: object) -> Any:
    """By way of JSON, like a daemon's answer, so that a tuple is a list in both."""
    return with_times(msgspec.json.decode(msgspec.json.encode(value)))


def with_times(parsed: Any) -> Any:
    """Of parsed JSON. As in reports/sql.py, a field's name shows that it holds a time."""
    if isinstance(parsed, list):
        return [with_times(each) for each in parsed]
    if isinstance(parsed, dict):
        for key, value in parsed.items():
            if isinstance(value, str) and key.endswith(("_at", "_since")):
                with suppress(msgspec.ValidationError):  # an attribute in `by` can have such a name
                    parsed[key] = msgspec.convert(value, datetime)
            elif isinstance(value, list | dict) and key not in JSON_COLUMNS:
                parsed[key] = with_times(value)
    return parsed
