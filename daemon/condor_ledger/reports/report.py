"""What each report is asked, and what it returns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from condor_ledger.reports.filters import Filters

Unit = Literal["text", "host", "site", "verdict", "sentence", "time", "count", "hours", "seconds", "share"]


class ReportQuery(Struct, frozen=True, kw_only=True):
    filters: Filters = Filters()
    by: Sequence[str] = ()
    now: float


def parse_grouping(texts: Iterable[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


class Field(NamedTuple):
    """A column as people see it."""

    key: str
    label: str
    unit: Unit = "count"
    optional: bool = False  # not worth its room while every row has 0 or nothing
    says_at_least: bool = True  # in a row that is a lower bound; a wide table says it in one column

    def is_lower_bound(self, row: Mapping[str, object]) -> bool:
        """Whether to say "at least". A row's zeros say it only if it has no other hours to say it with."""
        if self.unit != "hours" or not self.says_at_least or not row.get("at_least"):
            return False
        return bool(row[self.key]) or not any(row[key] for key in row if key.endswith("_hours"))


class Section(NamedTuple):
    """Some of the columns, few enough to read as one table."""

    title: str
    fields: Sequence[Field]


class Aside(NamedTuple):
    """A table for people with rows of its own, which JSON and CSV leave out."""

    section: Section
    rows: Sequence[Mapping[str, object]]


class Report(Struct):
    columns: Sequence[str]  # the keys of each row, in order
    rows: Sequence[Mapping[str, object]]
    notes: Sequence[str] = ()  # what a reader must know: a missing input and the setting that supplies it
    sections: Sequence[Section] = ()
    totals: Mapping[str, object] = {}  # over all rows, also those beyond a limit; only what adds up
    summary: str = ""  # the answer in a sentence
    asides: Sequence[Aside] = ()


def hours(seconds: float) -> float:
    return round(seconds / 3600, 6)
