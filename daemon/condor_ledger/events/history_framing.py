"""Splits a stretch of a history file into ads and damage.

An ad ends with the banner below it, or with a blank line in the output of `condor_history -long`. As in
`framing.py`, each decision waits for the bytes that it depends on, so chunks make no difference.

A job can put any text in its ad, with line breaks. No string can hold a banner, because the owner's name
in that opens with a bare quote. A quoted attribute name can. So a banner is passed over where such a name
may be open, and closes within 64 KiB. That costs the job its ad.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from condor_ledger.events.ad_text import CLOSED_LINES, OPENING_APOSTROPHE
from condor_ledger.events.framing import FramingState, Layout
from condor_ledger.events.model import Damage
from condor_ledger.events.records import MAX_RECORD_BYTES

TORN_AD = "ad with no banner or blank line after it"
DAMAGED_AD = "damaged ad"
OVERSIZED_AD = "ad over 1 MiB"

_BANNER = r'\n\*\*\* ([^"\n]{0,200}Owner ?= ?"[\w?\x80-\xff][^"\n]{0,256}"[^"\n]{0,200})\n'
BANNER = re.compile(_BANNER, re.ASCII)
_BANNER_OR_BLANK = re.compile(rf"{_BANNER}|\n\r{{0,2}}\n", re.ASCII)
_LONGEST_BANNER = 1024
_LONGEST_QUOTED_NAME = 64 << 10
_REST_OF_NAME = re.compile(r"(?>[^']++|(?<=\\)'(?=[^\r\n]))*+'(?:(?P<closed>[\r\n ,;)\]}\[.])|.)", re.DOTALL)
_FILLER = re.compile(r"(?>\s|\xef\xbb\xbf|\x1a)*+", re.ASCII)
_JSON_OR_XML = re.compile(r"\[\s{0,64}[{\]]|\{|<[?c]", re.ASCII)


class Framed(NamedTuple):
    start: int
    end: int
    body: str
    banner: str | None = None


class _UndecidedError(Exception):
    """It takes more bytes to tell."""


class HistorySplitter:
    def __init__(self, data: bytes, offset: int, state: FramingState, *, final: bool) -> None:
        self.damage: list[Damage] = []
        self.layout = state.layout
        self._offset, self._length, self._final = offset, len(data), final
        self._raw = str(data, "latin-1")  # one character for each byte
        if final and not self._raw.endswith("\n"):
            self._raw += "\n"
        self._position = 0
        self._skipping_from = state.skipping_from

    @property
    def consumed(self) -> int:
        return min(self._position, self._length)

    @property
    def state(self) -> FramingState:
        return FramingState(skipping_from=self._skipping_from, layout=self.layout)

    def reject(self, start: int, end: int, problem: str) -> None:
        self.damage.append(Damage(self._offset + start, min(end, self._length) - start, problem))

    def ads(self) -> Iterator[Framed]:
        """Each whole ad. It stops at once, with `layout` set, if the file turns out to be JSON or XML."""
        try:
            while self._finds_start():
                if framed := self._next_ad():
                    yield framed
        except _UndecidedError:
            return

    def _finds_start(self) -> bool:
        if self._skipping_from is not None:
            self._skip(self._skipping_from)
        raw = self._raw
        filler = _FILLER.match(raw, self._position)
        start = self._position = filler.end() if filler else self._position
        if start == len(raw):
            return False
        if self.layout is Layout.UNKNOWN:
            self.layout = self._layout_from(start)
        return self.layout is not Layout.STRUCTURED

    def _layout_from(self, start: int) -> Layout:
        """A blank line can be part of a string, so it ends an ad only where there are no banners."""
        if _JSON_OR_XML.match(self._raw, start):
            return Layout.STRUCTURED
        if BANNER.search(self._raw, start, start + MAX_RECORD_BYTES):
            return Layout.BANNERS
        self._wait_for(start + MAX_RECORD_BYTES)
        return Layout.BLANK_LINES

    def _wait_for(self, position: int) -> None:
        if not self._final and len(self._raw) < position:
            raise _UndecidedError

    def _search_end(self, start: int, limit: int) -> re.Match[str] | None:
        return (BANNER if self.layout is Layout.BANNERS else _BANNER_OR_BLANK).search(self._raw, start, limit)

    def _next_ad(self) -> Framed | None:
        raw, start = self._raw, self._position
        limit, after_name = start + MAX_RECORD_BYTES, start
        while ending := self._search_end(after_name, limit):
            if not (
                closed := self._end_of_name_around(ending, after_name, at_line_start=after_name == start)
            ):
                break
            after_name = closed
        if ending is None:
            return self._unended_ad(start, limit)
        self._pass(ending)
        if after_name != start:
            self.reject(start, ending.end(), DAMAGED_AD)
            return None
        return Framed(start, ending.end(), raw[start : ending.start()].rstrip("\r"), ending[1])

    def _pass(self, ending: re.Match[str]) -> None:
        self._position = ending.end()
        if ending[1]:
            self.layout = Layout.BANNERS

    def _unended_ad(self, start: int, limit: int) -> Framed | None:
        self._wait_for(limit)
        if self._length >= limit:
            self._skipping_from = self._offset + start
            return None
        self._position = len(self._raw)
        if self.layout is Layout.ONE_AD and len(self._raw) == self._length:
            return Framed(start, self._length, self._raw[start:].rstrip("\r\n"))
        self.reject(start, self._length, TORN_AD)
        return None

    def _end_of_name_around(self, ending: re.Match[str], start: int, *, at_line_start: bool) -> int | None:
        """Where a quoted name ends that began after `start`, and that this banner may be part of."""
        raw, banner = self._raw, ending.start()
        earliest = max(start, banner - _LONGEST_QUOTED_NAME)
        opened = raw.rfind("'", earliest + 1, ending.end()) if ending[1] else -1
        while opened >= banner or (opened > 0 and raw[opened - 1] == "\\"):
            opened = raw.rfind("'", earliest + 1, opened)
        if opened < 0 or not OPENING_APOSTROPHE.match(raw, opened):
            return None
        if at_line_start and (closed := CLOSED_LINES.match(raw, start, banner + 1)) and closed.end() > opened:
            return None
        if not (rest := _REST_OF_NAME.match(raw, opened + 1, opened + _LONGEST_QUOTED_NAME)):
            self._wait_for(opened + _LONGEST_QUOTED_NAME)
        return rest.start("closed") if rest and rest["closed"] and rest.end() > banner + 1 else None

    def _skip(self, began: int) -> None:
        """Move past an ad that is too long, keeping only as much as a quoted name can reach back."""
        raw, kept = self._raw, _LONGEST_QUOTED_NAME + _LONGEST_BANNER
        while ending := self._search_end(self._position, len(raw)):
            self._position = max(self._position, ending.start() - kept)
            if not (closed := self._end_of_name_around(ending, self._position, at_line_start=False)):
                break
            self._position = closed
        if ending:
            self._pass(ending)
        elif self._final:
            self._position = len(raw)
        else:
            self._position = max(self._position, len(raw) - kept)
            raise _UndecidedError
        self.reject(began - self._offset, self._position, OVERSIZED_AD)
        self._skipping_from = None
