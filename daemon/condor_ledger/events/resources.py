"""The resource table that ends an attempt, from its text or from the attributes behind it."""

import re
from collections.abc import Collection
from functools import lru_cache

from condor_ledger.events.literals import parse_number
from condor_ledger.events.model import Attributes, Resource, Value

TABLE_TITLE = "Partitionable Resources"
_LONGEST_LINE = 2048

_WORD = re.compile(r"\S+")
_LABEL = re.compile(r"\s*(\w+)(?: \([^()]*\))?\s*")
_NUMERIC_COLUMNS = ("Usage", "Request", "Allocated")
_STANDARD_RESOURCES = frozenset(
    {"cpus", "disk", "memory", "gpus", "gpusmemory", "timeexecute", "timeslotbusy"}
)


def read_row(title: str, line: str) -> tuple[str, Resource] | None:
    """A row's resource, given the table's title line; None if the line is no row."""
    return _read_row(title, line) if len(title) + len(line) < _LONGEST_LINE else None


@lru_cache(maxsize=4096)
def _read_row(title: str, line: str) -> tuple[str, Resource] | None:
    label, colon, row = line.partition(":")
    if not colon or not (name := _LABEL.fullmatch(label)):
        return None
    columns = _columns(title)
    numbers: list[tuple[int, int | float | None]] = []
    assigned = None
    for word in _WORD.finditer(row):
        number = parse_number(word[0])
        if len(numbers) == len(columns) or (number is None and word[0] != "undefined"):
            if "Assigned" not in title:
                return None
            assigned = row[word.start() :].strip().strip('"')
            break
        numbers.append((word.start(), _amount(number)))

    # Cells can be blank and wide ones push their neighbours right, so go by where each starts.
    cells: dict[str, int | float | None] = {}
    column = 0
    for index, (start, number) in enumerate(numbers):
        while column < len(columns) - len(numbers) + index and start >= columns[column][1]:
            column += 1
        cells[columns[column][0]] = number
        column += 1
    return name[1], Resource(cells.get("Usage"), cells.get("Request"), cells.get("Allocated"), assigned)


@lru_cache(maxsize=64)
def _columns(title: str) -> list[tuple[str, int]]:
    """Each numeric column with its end, counted from the colon."""
    words = _WORD.finditer(title.partition(":")[2])
    return [(word[0], word.end()) for word in words if word[0] in _NUMERIC_COLUMNS]


def _amount(value: Value) -> int | float | None:
    """A number with the precision that the text table has."""
    if isinstance(value, float):
        value = round(value, 2)
        return int(value) if value.is_integer() and abs(value) < 2**63 else value
    return value if isinstance(value, int) and not isinstance(value, bool) else None


def _cell_of(attribute: str) -> tuple[str, str]:
    """The resource and the column that an attribute of the usage ad belongs to."""
    if attribute.startswith("Request"):
        return attribute.removeprefix("Request"), "request"
    if attribute.startswith("Assigned"):
        return attribute.removeprefix("Assigned"), "assigned"
    if attribute.endswith("Usage"):
        return attribute.removesuffix("Usage").removesuffix("Average"), "usage"
    return attribute, "allocated"


def table_from_ad(usage: Attributes) -> dict[str, Resource] | None:
    rows: dict[str, Attributes] = {}
    spellings: dict[str, str] = {}
    for attribute, value in usage.items():
        name, column = _cell_of(attribute)
        if name and (column == "assigned" or _amount(value) is not None):
            rows.setdefault(spellings.setdefault(name.lower(), name), {})[column] = value
    return {
        name: Resource(
            _amount(row.get("usage")),
            _amount(row.get("request")),
            _amount(row.get("allocated")),
            None if row.get("assigned") is None else str(row["assigned"]),
        )
        for name, row in rows.items()
    } or None


def table_attributes(names: Collection[str]) -> set[str]:
    """Those of a 028's attributes that belong to the table of its trigger."""
    cells = {name: _cell_of(name) for name in names}
    allocated = {resource.lower() for resource, column in cells.values() if column == "allocated"}
    described = {resource.lower() for resource, column in cells.values() if column != "allocated"}
    resources = _STANDARD_RESOURCES | (allocated & described)
    return {name for name, (resource, _) in cells.items() if resource.lower() in resources}
