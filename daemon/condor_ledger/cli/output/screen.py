"""Where text for people goes: its width, its colours and its clock."""

import os
from datetime import datetime
from typing import TextIO

import click

from condor_ledger.cli.output.text import printable, width_of, wrap

PLAIN_WIDTH = 80

# Colour only repeats what the words say.
_COLOURS = {
    "green": ("completed", "done", "ok"),
    "cyan": ("running", "pending"),
    "yellow": ("evicted", "requeued", "suspended", "removed", "blocked", "stale", "suspect"),
    "red": ("held", "error", "disconnected", "vanished", "gone", "failed", "black hole"),
}
COLOUR_OF = {word: colour for colour, words in _COLOURS.items() for word in words}


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._coloured = (
            stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        )
        self.width = max(PLAIN_WIDTH, _terminal_width(stream))

    def styled(self, text: str, colour: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
        if not self._coloured or not (colour or bold or dim):
            return text
        return click.style(text, fg=colour, bold=bold or None, dim=dim or None)

    def write(self, line: str = "") -> None:
        """Print a line whose parts have been made printable."""
        if not line.isascii():
            encoding = self._stream.encoding or "utf-8"
            line = line.encode(encoding, "replace").decode(encoding)
        self._stream.write(f"{line.rstrip()}\n")

    def paragraph(
        self, text: str, *, indent: int = 0, hanging: int = 0, colour: str | None = None, bold: bool = False
    ) -> None:
        for number, line in enumerate(wrap(printable(text), self.width - indent - hanging)):
            self.write(" " * (indent + (hanging if number else 0)) + self.styled(line, colour, bold=bold))

    def labelled(self, label: str, text: str) -> None:
        """Print the text beside a label that is already padded, and keep it clear of that margin."""
        margin = self.styled(label, dim=True)
        for line in wrap(printable(text), self.width - width_of(label)):
            self.write(margin + line)
            margin = " " * width_of(label)


def _terminal_width(stream: TextIO) -> int:
    if stream.isatty():
        return os.get_terminal_size(stream.fileno()).columns
    columns = os.environ.get("COLUMNS", "")
    return int(columns) if columns.isdecimal() else PLAIN_WIDTH


class LocalTimes:
    """Writes times in the local zone, and remembers its names: summer time gives it two."""

    def __init__(self) -> None:
        self._zones: set[str] = set()

    @property
    def zone(self) -> str:
        return "/".join(sorted(self._zones))

    def minute(self, moment: datetime | None) -> str | None:
        return None if moment is None else self._local(moment).isoformat(" ")[:16]

    def second(self, moment: datetime, after: datetime | None = None) -> str:
        """Without the date, if it is that of `after`, which the reader has just been told."""
        local = self._local(moment)
        same_day = after is not None and after.astimezone().date() == local.date()
        return local.isoformat(" ")[11 if same_day else 0 : 19]

    def _local(self, moment: datetime) -> datetime:
        local = moment.astimezone()
        self._zones.add(local.tzname() or "local time")
        return local
