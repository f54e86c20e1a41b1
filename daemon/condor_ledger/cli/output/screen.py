"""Where text for people goes: its width, its colours and its clock."""

import io
import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TextIO, TypeVar

import click
from rich.cells import cell_len, chop_cells

from condor_ledger.text import ELLIPSIS, one_line
from condor_ledger.web.command_protocol import WIDEST, Stream

T = TypeVar("T")

PLAIN_WIDTH = 80

# Colour only repeats what the words say.
_COLOURS = {
    "green": ("completed", "succeeded", "skipped", "done", "ok"),
    "cyan": ("running", "rescheduled", "pending"),
    "yellow": ("evicted", "requeued", "suspended", "removed", "blocked", "stale", "suspect"),
    "red": ("held", "error", "disconnected", "vanished", "gone", "failed", "black hole"),
}
COLOUR_OF = {word: colour for colour, words in _COLOURS.items() for word in words}


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        real = describe(stream)
        self._coloured, self.width = real.is_coloured, max(PLAIN_WIDTH, real.columns)

    def styled(self, text: str, colour: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
        if not self._coloured or not (colour or bold or dim):
            return text
        return click.style(text, fg=colour, bold=bold or None, dim=dim or None)

    def write(self, line: str = "") -> None:
        """Print a line whose parts have been made one_line."""
        if not line.isascii():
            encoding = self._stream.encoding or "utf-8"
            line = line.encode(encoding, "replace").decode(encoding)
        self._stream.write(f"{line.rstrip()}\n")

    def paragraph(
        self, text: str, *, indent: int = 0, hanging: int = 0, colour: str | None = None, bold: bool = False
    ) -> None:
        for number, line in enumerate(wrap(one_line(text), self.width - indent - hanging)):
            self.write(" " * (indent + (hanging if number else 0)) + self.styled(line, colour, bold=bold))

    def labelled(self, label: str, text: str) -> None:
        """Print the text beside a label that is already padded, and keep it clear of that margin."""
        margin = self.styled(label, dim=True)
        for line in wrap(one_line(text), self.width - width_of(label)):
            self.write(margin + line)
            margin = " " * width_of(label)


def width_of(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)  # asked for each cell of a million rows


def cut(text: str, width: int) -> str:
    return text if width_of(text) <= width else chop_cells(text, width - len(ELLIPSIS))[0] + ELLIPSIS


def wrap(text: str, width: int) -> Iterator[str]:
    """Break between words, so that a host name or a path stays whole if a line can hold it."""
    line = ""
    for word in text.split():
        if line and width_of(line) + 1 + width_of(word) <= width:
            line += f" {word}"
            continue
        if line:
            yield line
        *full_lines, line = chop_cells(word, width) or [""]
        yield from full_lines
    yield line


class DistantStream(io.TextIOWrapper):
    """Output that the daemon passes on to another process's stream."""

    real = Stream()

    def isatty(self) -> bool:
        return self.real.is_terminal


def describe(stream: TextIO) -> Stream:
    if isinstance(stream, DistantStream):
        return stream.real
    is_terminal = stream.isatty()
    is_coloured = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    columns = min(_terminal_width(stream), WIDEST)
    return Stream(stream.encoding or "utf-8", stream.errors or "strict", is_terminal, is_coloured, columns)


def _terminal_width(stream: TextIO) -> int:
    if stream.isatty():
        return os.get_terminal_size(stream.fileno()).columns
    columns = os.environ.get("COLUMNS", "")
    return int(columns) if columns.isdecimal() else PLAIN_WIDTH


class LocalTimes:
    """Writes times in the local zone, each with the name that the zone had then."""

    def __init__(self, moments: Iterable[datetime | None] = ()) -> None:
        """If all the `moments` to be told share a `zone`, it is left out, for the caller to name once."""
        zones = {moment.astimezone().tzname() for moment in moments if moment}
        self.zone = zones.pop() if len(zones) == 1 else None

    def minute(self, moment: datetime | None) -> str | None:
        return None if moment is None else self._written(moment, 0, 16)

    def second(self, moment: datetime, after: datetime | None = None) -> str:
        """Without the date, if it is that of `after`, which the reader has just been told."""
        same_day = after is not None and after.astimezone().date() == moment.astimezone().date()
        return self._written(moment, 11 if same_day else 0, 19)

    def _written(self, moment: datetime, start: int, stop: int) -> str:
        local = moment.astimezone()
        text, zone = local.isoformat(" ")[start:stop], local.tzname()
        return text if zone == self.zone else f"{text} {zone}"


def ruled_off(screen: Screen, items: Iterable[T]) -> Iterator[T]:
    for index, item in enumerate(items):
        if index:
            write_rule(screen)
        yield item


def write_rule(screen: Screen) -> None:
    screen.write(f"\n{'-' * screen.width}")
    screen.write()
