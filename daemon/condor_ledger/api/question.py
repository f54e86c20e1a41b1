"""Keyword arguments as the command line's filters.

Each value is spelt as it would be typed, so the table of filters parses it, here or in a daemon.
"""

import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import date, timedelta
from numbers import Integral
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

import msgspec

from condor_ledger.errors import UsageError
from condor_ledger.reports.filters import Filter, Filters, Topic, filters_for
from condor_ledger.reports.lists import list_actions, list_attempts, list_jobs
from condor_ledger.reports.report import parse_grouping
from condor_ledger.store.rows import ActionRow, AttemptRow, JobRow
from condor_ledger.text import listed

# A datetime is a date, and NumPy's integers have an index.
FilterValue: TypeAlias = (
    str | SupportsIndex | date | timedelta | Iterable[str | SupportsIndex] | Mapping[str, object] | None
)

_MOST_ROWS = 2**63 - 1  # SQLite's largest integer


class Listing(NamedTuple):
    command: str
    topic: Topic
    row_type: type[msgspec.Struct]
    select: Callable[[sqlite3.Connection, Filters], Iterable[msgspec.Struct]]


JOBS = Listing("jobs", "jobs", JobRow, list_jobs)
ATTEMPTS = Listing("attempts", "jobs", AttemptRow, list_attempts)
ACTIONS = Listing("actions", "actions", ActionRow, list_actions)


class Question:
    """It is checked as it is made, so a mistake has the same error however the ledger was opened."""

    def __init__(self, asked: str, topic: Topic, given: Mapping[str, FilterValue], limit: int | None) -> None:
        self._table = filters_for(topic)
        keys = {each.name: key for key, each in self._table.items()}
        if unknown := [name for name in given if name not in keys]:
            raise UsageError(f"{asked} has no filter {unknown[0]!r}; use {listed(keys, 'or')}")
        if limit is not None and not (_is_whole(limit) and limit >= 0):
            raise UsageError(f"limit must be a whole number, not {limit!r}")
        self._limit = None if limit is None else min(int(limit), _MOST_ROWS)
        self._texts = {
            keys[name]: _texts(self._table[keys[name]], value)
            for name, value in given.items()
            if value is not None
        }
        self.now = time.time()
        values: dict[str, Any] = {
            key: each.parse(self._texts.get(key, ())) for key, each in self._table.items()
        }
        self.filters = Filters.at(self.now, limit=self._limit, **values)

    def allowing_nothing(self) -> list[str]:
        """The filters that were given an empty list. To the command line that would mean no filter."""
        names = (self._table[key].name for key, texts in self._texts.items() if not texts)
        return [name for name in names if name != "attr"]  # all of no attributes do match

    def arguments(self) -> list[str]:
        """For the end of a command line."""
        options = [
            f"{self._table[key].flag}={text}"
            for key, texts in self._texts.items()
            if key != "jobs"
            for text in texts
        ]
        limit = [] if self._limit is None else [f"--limit={self._limit}"]
        return [*options, *limit, "--", *self._texts.get("jobs", ())]


def grouping_of(report: str, by: object) -> list[str]:
    """The report's command says what it takes. Given too many names, it would keep the last in silence."""
    if by is None or not (names := parse_grouping(each_spelt("by", by))):
        return []
    from condor_ledger.cli.report import report as group  # it brings the code that draws tables

    option = next((each for each in group.commands[report].params if "--by" in each.opts), None)
    if option is None:
        raise UsageError(f"the {report} report cannot be grouped")
    if len(names) > 1 and not option.multiple:
        raise UsageError(f"the {report} report is grouped by one name, not by {listed(names)}")
    return names


def _texts(row: Filter, value: object) -> list[str]:
    if isinstance(value, Mapping) and row.name == "attr":
        return [spelt(row.name, f"{name}={_literal(each)}") for name, each in value.items()]
    if row.name in ("since", "until"):
        return [_moment(row.name, value)]
    return each_spelt(row.name, value) if row.repeatable else [spelt(row.name, value)]


def _literal(value: object) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value)


def _moment(name: str, value: object) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta) and value >= timedelta():
        return f"{value.total_seconds():f}s"
    if not isinstance(value, str):
        raise UsageError(f"{name} takes a datetime, a date, a timedelta ago or text like '2h', not {value!r}")
    return spelt(name, value)


def each_spelt(name: str, value: object) -> list[str]:
    """One value, or a collection of them."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return [spelt(name, each) for each in value]
    return [spelt(name, value)]


def spelt(name: str, value: object) -> str:
    if isinstance(value, str) and "\0" not in value:
        return str(value)
    if _is_whole(value):
        return str(value)
    hint = "; write a job id in quotes, as the numbers 12.1 and 12.10 are the same" * (
        name == "job" and isinstance(value, float)
    )
    raise UsageError(f"{name} cannot be {value!r}{hint}")


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
