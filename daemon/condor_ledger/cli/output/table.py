"""A table that fits the screen by leaving out columns, never by cutting an id or a host."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from itertools import zip_longest
from tempfile import SpooledTemporaryFile
from typing import Literal

from rich.cells import chop_cells

from condor_ledger.cli.output.screen import COLOUR_OF, Screen, cut, width_of, wrap
from condor_ledger.text import ELLIPSIS, one_line

GUESSED = "?"  # after a time
_GAP = "  "
_NO_VALUE = "-"
_LEAST_PROSE_WIDTH = 24
_NOTE_INDENT = 4
_MOST_REASON_LINES = 4
_LEAST_FOLDED_WIDTH = 10
_SPOOL_IN_MEMORY = 8 << 20
_HOST_NAME = re.compile(r"[\w@.-]*[^\d.]\w*")  # neither an IP address nor a grid resource


def short_hosts(hosts: Set[str]) -> dict[str, str]:
    """Each host with as little of its domain as tells it from the others."""
    forms = {host: _forms(host) for host in hosts}
    users = Counter(form for its_forms in forms.values() for form in its_forms)
    return {host: next((form for form in forms[host] if users[form] == 1), host) for host in hosts}


def _forms(host: str) -> list[str]:
    """Shortest first: wn1, wn1.example, wn1.example.org."""
    if len(host) > 255 or not _HOST_NAME.fullmatch(host):
        return [host]
    labels = host.split(".")
    return [".".join(labels[:kept]) for kept in range(1, len(labels) + 1)]


@dataclass(frozen=True)
class Column:
    """A `name` or `host` that is too long folds onto more lines, `prose` is cut, a `note` goes below.

    A `reason` is a column if there is room for all of it, and else goes below.
    """

    heading: str
    kind: Literal["fixed", "number", "time", "state", "name", "host", "prose", "note", "reason"] = "fixed"
    spare: int = 0  # when room is short the highest goes first, and 0 never
    shown: Literal["always", "if_any", "if_varied"] = "always"


@dataclass
class _Measured:
    column: Column
    index: int
    heading: str = ""
    width: int = 0
    values: set[str] = field(default_factory=set)  # all of a host column's; else enough to see variety
    abbreviations: dict[str, str] = field(default_factory=dict)
    zones: set[str] = field(default_factory=set)  # a time cell ends in its zone
    shared_zone: str = ""

    def take(self, cell: str) -> None:
        self.width = max(self.width, width_of(cell))
        if self.column.kind == "host" or len(self.values) < 3:
            self.values.add(cell)
        if self.column.kind == "time" and cell[0].isdigit():
            self.zones.add(cell.removesuffix(GUESSED).rpartition(" ")[2])

    def set_heading(self) -> None:
        """A zone that all the times share moves into the heading."""
        self.heading = self.column.heading
        if len(self.zones) == 1:
            (zone,) = self.zones
            self.heading, self.shared_zone = f"{self.heading} ({zone})", f" {zone}"
            self.width -= len(self.shared_zone)

    def is_worth_showing(self) -> bool:
        needed = {"always": 0, "if_any": 1, "if_varied": 2}[self.column.shown]
        return len(self.values - {_NO_VALUE}) >= needed


def write_table(screen: Screen, columns: Sequence[Column], rows: Iterable[Sequence[object]]) -> int:
    """Returns the number of rows; with none, nothing is printed."""
    measured = [_Measured(column, index) for index, column in enumerate(columns)]
    count = 0
    # The widths depend on every row, and a million of them should not have to fit in memory.
    with SpooledTemporaryFile(_SPOOL_IN_MEMORY, "w+", encoding="utf-8") as spool:
        for row in rows:
            cells = [_NO_VALUE if value in (None, "") else one_line(str(value)) for value in row]
            for column, cell in zip(measured, cells, strict=True):
                column.take(cell)
            spool.write("\t".join(cells) + "\n")
            count += 1
        if not count:
            return 0
        notes = [column for column in measured if column.column.kind == "note"]
        shown = [column for column in measured if column not in notes and column.is_worth_showing()]
        for column in shown:
            column.set_heading()
        reasons = [column for column in shown if column.column.kind == "reason"]
        shown = _fit([column for column in shown if column not in reasons], screen.width)
        for column in reasons:
            column.width = max(column.width, len(column.heading))
        if _width(shown + reasons) <= screen.width:
            shown, reasons = shown + reasons, []
        screen.write(screen.styled(_GAP.join(_padded(c, c.heading) for c in shown).rstrip(), bold=True))
        spool.seek(0)
        above = [_NO_VALUE] * len(columns)
        for line in spool:
            cells = line[:-1].split("\t")
            _write_row(screen, shown, cells)
            for reason in reasons:
                _write_reason(screen, cells[reason.index], above[reason.index])
            above = cells
            for note in notes:
                if cells[note.index] != _NO_VALUE:
                    screen.paragraph(cells[note.index], indent=_NOTE_INDENT)
    return count


def _write_reason(screen: Screen, reason: str, above: str) -> None:
    """A long one loses its middle, as HTCondor ends a reason with the file and the error."""
    if reason == _NO_VALUE:
        return
    lines = list(wrap(reason, screen.width - _NOTE_INDENT))
    if reason == above and len(lines) > 1:
        lines = ["(the same reason)"]
    elif len(lines) > _MOST_REASON_LINES + 1:
        lines[_MOST_REASON_LINES // 2 : -_MOST_REASON_LINES // 2] = [ELLIPSIS]
    for line in lines:
        screen.write(" " * _NOTE_INDENT + screen.styled(line, dim=True))


def _fit(columns: list[_Measured], width: int) -> list[_Measured]:
    """Give up domains, then spare columns; fold what is still too wide, or hand back what is left over."""
    full_widths = {column.index: max(column.width, len(column.heading)) for column in columns}
    for column in columns:
        if column.column.kind == "host":
            column.abbreviations = short_hosts(column.values)
            column.width = max(map(width_of, column.abbreviations.values()))
        elif column.column.kind == "prose":
            column.width = min(column.width, _LEAST_PROSE_WIDTH)
        column.width = max(column.width, len(column.heading))

    kept = [column for column in columns if not column.column.spare]
    for column in sorted(columns, key=lambda column: column.column.spare):
        if column.column.spare and _width([*kept, column]) <= width:
            kept.append(column)
    kept.sort(key=lambda column: column.index)

    foldable = [column for column in kept if column.column.kind in ("name", "host")]
    while foldable and _width(kept) > width:
        widest = max(foldable, key=lambda column: column.width)
        if widest.width <= _LEAST_FOLDED_WIDTH:
            break
        widest.width -= 1

    for column in kept:
        wanted, room = full_widths[column.index] - column.width, width - _width(kept)
        if column.column.kind == "host" and wanted <= room:
            column.width, column.abbreviations = full_widths[column.index], {}
        elif column.column.kind == "prose":
            column.width += min(wanted, room)
    return kept


def _width(columns: list[_Measured]) -> int:
    return sum(column.width for column in columns) + len(_GAP) * (len(columns) - 1)


def _write_row(screen: Screen, columns: list[_Measured], cells: list[str]) -> None:
    pieces = [_pieces(column, cells[column.index]) for column in columns]
    for line in zip_longest(*pieces, fillvalue=""):
        screen.write(
            _GAP.join(
                screen.styled(_padded(column, text), COLOUR_OF.get(text))
                if column.column.kind == "state"
                else _padded(column, text)
                for column, text in zip(columns, line, strict=True)
            )
        )


def _pieces(column: _Measured, cell: str) -> list[str]:
    text = column.abbreviations.get(cell, cell).replace(column.shared_zone, "")
    if width_of(text) <= column.width:
        return [text]
    return [cut(text, column.width)] if column.column.kind == "prose" else chop_cells(text, column.width)


def _padded(column: _Measured, text: str) -> str:
    padding = " " * (column.width - width_of(text))
    return padding + text if column.column.kind == "number" else text + padding
