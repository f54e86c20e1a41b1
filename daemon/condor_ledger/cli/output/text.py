"""Fitting text to a terminal's columns."""

import unicodedata
from collections.abc import Iterator

from condor_ledger.text import ELLIPSIS


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_width_of_character, text))


def _width_of_character(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def cut(text: str, width: int) -> str:
    return text if width_of(text) <= width else next(fold(text, width - len(ELLIPSIS))) + ELLIPSIS


def fold(text: str, width: int) -> Iterator[str]:
    """The whole text, in pieces no wider than `width`."""
    start = used = 0
    for index, character in enumerate(text):
        needed = _width_of_character(character)
        if used + needed > width and index > start:
            yield text[start:index]
            start, used = index, 0
        used += needed
    yield text[start:]


def wrap(text: str, width: int) -> Iterator[str]:
    """Break between words, so that a host name or a path stays whole if a line can hold it."""
    line = ""
    for word in text.split():
        if line and width_of(line) + 1 + width_of(word) <= width:
            line += f" {word}"
            continue
        if line:
            yield line
        *full_lines, line = fold(word, width)
        yield from full_lines
    yield line
