"""What the API returns: the command line's JSON as lists and dicts, with times as aware datetimes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from condor_ledger.errors import LedgerError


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
        totals: Mapping[str, object] | None,
    ) -> None:
        super().__init__(map(_with_times, rows), columns)
        self.notes = list(notes)
        self._totals = None if totals is None else _with_times(totals)

    @property
    def totals(self) -> dict[str, Any]:
        """Over all rows, also those beyond `limit`. It is empty for a report that has none."""
        if self._totals is None:
            raise LedgerError("a daemon sends a report's rows and notes, but not its totals")
        return self._totals


def plain(value: object) -> Any:
    return msgspec.to_builtins(value, builtin_types=(datetime,))


def _with_times(row: Mapping[str, object]) -> dict[str, Any]:
    """A report's rows have no type, so only its name shows that a column holds times."""
    values: dict[str, Any] = msgspec.to_builtins(row)
    for key, value in values.items():
        if isinstance(value, str) and key.endswith(("_at", "_since")):
            with suppress(msgspec.ValidationError):  # an attribute in `by` can have such a name
                values[key] = msgspec.convert(value, datetime)
    return values
