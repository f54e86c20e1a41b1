"""Making users' text safe to show, and wording numbers, for terminals, pages, messages and hold reasons."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

# Controls but for tab and line feed, lone surrogates, and the marks that reverse the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
ELLIPSIS = "..."


def visible(text: str) -> str:
    """Text of several lines, with whatever could steer a terminal or a browser spelt out as `\\x1b`."""
    return _UNSAFE.sub(lambda match: _spelt_out(match[0]), text)


def one_line(text: str, longest: int | None = None) -> str:
    """Text that cannot pass for ours: breaks become spaces, and all else that does not print is spelt out."""
    line = text if longest is None else text[: longest + 1]
    if not line.isprintable():
        line = "".join(c if c.isprintable() else " " if c.isspace() else _spelt_out(c) for c in line)
    return line if longest is None or len(line) <= longest else line[: longest - len(ELLIPSIS)] + ELLIPSIS


def _spelt_out(character: str) -> str:
    return ascii(character)[1:-1]


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the rest as it is."""
    return text[:1].upper() + text[1:]


def counted(amount: float, noun: str) -> str:
    return f"{amount:,.15g} {noun}{plural_ending(amount)}"


def plural_ending(amount: float) -> str:
    return "" if amount == 1 else "s"


def times(count: float) -> str:
    return {1: "once", 2: "twice"}.get(int(count), f"{int(count)} times")


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def first_few(names: Sequence[str], most: int, separator: str = ", ") -> str:
    return separator.join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def figure(value: float, decimals: int, at_least: bool = False) -> str:
    """A little is never shown as nothing, except after the words "at least"."""
    if value and not round(value, decimals):
        return "0" if at_least else f"<{10**-decimals:.{decimals}f}"
    return f"{value:,.{decimals}f}" if value else "0"


def percentage(share: float) -> str:
    """Nor is nearly all shown as all."""
    return ">99%" if 0.995 <= share < 1 else f"{figure(100 * share, 0)}%"


def format_size(amount: float) -> str:
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if amount >= factor:
            return f"{amount / factor:,.1f}".removesuffix(".0") + f" {unit}"
    return counted(round(amount), "byte")


def timestamp(time: float) -> str:
    """As JSON has it: RFC 3339, in UTC and whole seconds."""
    return datetime.fromtimestamp(int(time), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
