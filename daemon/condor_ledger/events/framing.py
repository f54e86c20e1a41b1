"""Splits a stretch of a log into records and damage.

Every decision waits until the bytes it depends on are there, and damage is reported only once its end
is known. That is what makes the result independent of how the file is cut into chunks.
"""

import re
from collections.abc import Iterator
from enum import IntEnum

from msgspec import Struct

from condor_ledger.events.model import Damage
from condor_ledger.events.records import (
    JSON_START,
    JUNK,
    LOOKAHEAD,
    MAX_RECORD_BYTES,
    NULS,
    OVERSIZED,
    PART_OF_HEADER,
    TERMINATOR,
    TEXT_HEADER,
    TEXT_START,
    TORN,
    XML_START,
    Completeness,
    Record,
    Scan,
    scan_json,
    scan_text,
    scan_xml,
)
from condor_ledger.events.timestamps import STAMP

# Nearly every record is this, and needs no closer look unless its body holds something suspect.
_PLAIN_RECORD = re.compile(
    rf"(\d\d\d) \((\d{{1,9}})\.(\d{{1,9}})\.(\d{{1,9}})\) {STAMP} (.++(?:\n\n?+[\t A-Za-z].*+)*)\n\.\.\.\n",
    re.ASCII,
)
_LONGEST_PLAIN_RECORD = 16384
_OPEN_STRING = re.compile(r' = "[^"\n]*+(?:(?<=\\)"[^"\n]*+)*$', re.MULTILINE)

_FILLER = re.compile(
    rf"\s+|\xef\xbb\xbf|{TERMINATOR}|[\[\],\x1a]"
    r"|<\?xml[^<>\n]{0,200}>|<!DOCTYPE[^<>\[\n]{0,200}>|</?classads>",
    re.ASCII,
)
_END_OF_JUNK = re.compile(
    rf'(?P<terminator>\n{TERMINATOR})|\n[ \t]{{0,40}}(?=<c>)|\n(?=\{{")'
    rf"|(?={TEXT_START}|{JSON_START}|{XML_START})",
    re.ASCII,
)
# An owner's string can hold anything but a bare quote, so only this line shows that it is over.
_END_OF_JOB_AD = re.compile(r'\nTriggerEventTypeName = "')
# The start of a record, or as much of one as a writer may have got to.
_RECORD_BEGUN = re.compile(
    rf"{TEXT_START}|{JSON_START}|{XML_START}"
    r"|(?:\d{1,3}|\d{3} (?:\([-.\d]{0,35}(?:\)[-+/:.\d TZ]{0,40})?)?"
    r"|\{\s{0,5}|<c?|<c>\s{0,7}[<a n=]{0,5})\Z",
    re.ASCII,
)
_PREAMBLE = ""


class Layout(IntEnum):
    """What ends an ad in a history file. This is a storage format."""

    UNKNOWN = 0
    BANNERS = 1
    BLANK_LINES = 2  # condor_history -long
    ONE_AD = 3  # the end of a file in PER_JOB_HISTORY_DIR
    STRUCTURED = 4  # JSON or XML


class FramingState(Struct, frozen=True, omit_defaults=True):
    seen_record: bool = False
    skipping_from: int | None = None  # the file offset where the junk being skipped began
    problem: str = _PREAMBLE
    in_job_ad: bool = False  # whether the junk is a job ad event that is too long, and its strings go on
    layout: Layout | None = None  # None in an event log


def length_of_junk(rest: bytes, state: FramingState) -> int | None:
    """How much of what a splitter left unconsumed is junk, whatever follows. None if a record may start it.

    Junk is measured once its end is known, and nothing may ever follow it. Splitting this much as final
    measures it so far, and spares a half-written record behind it.
    """
    raw = str(rest, "latin-1")
    begun = _RECORD_BEGUN.search(raw)
    length = begun.start() if begun else len(raw)
    if state.skipping_from is None and (not length or raw[0] in "{<.\xef"):
        return None
    return length


def _has_odd_parts(text: str) -> bool:
    return not text.isascii() or "\r" in text or "\0" in text or ("{" in text and "{\n" in text)


class Splitter:
    def __init__(self, data: bytes, offset: int, state: FramingState, *, final: bool) -> None:
        self.damage: list[Damage] = []
        self._offset = offset
        self._raw = str(data, "latin-1")  # one character for each byte
        self._position = 0
        self._final = final
        self._seen_record = state.seen_record
        self._skipping_from = state.skipping_from
        self._problem = state.problem
        self._in_job_ad = state.in_job_ad

    @property
    def consumed(self) -> int:
        return len(self._raw) if self._final else self._position

    @property
    def state(self) -> FramingState:
        return FramingState(self._seen_record, self._skipping_from, self._problem, self._in_job_ad)

    def file_offset(self, position: int) -> int:
        return self._offset + position

    def reject(self, start: int, end: int, problem: str) -> None:
        """Report a record that was framed well but is no event."""
        self.damage.append(Damage(self.file_offset(start), end - start, problem))

    def records(self) -> Iterator[tuple[int, int, Record]]:
        """Each whole record with its start and end."""
        raw, match_plain, find_header = self._raw, _PLAIN_RECORD.match, PART_OF_HEADER.search
        has_odd_parts = _has_odd_parts(raw)  # one search of all is quicker than one of each body
        while self._skipping_from is None or self._skip_junk():
            start = self._position
            while plain := match_plain(raw, start, start + _LONGEST_PLAIN_RECORD):
                record = plain.groups()
                body = record[7]
                if (
                    (has_odd_parts and _has_odd_parts(body))
                    or ("<" in body and "<c>" in body)
                    or (")" in body and find_header(body))
                    or ('"' in body and _OPEN_STRING.search(body))
                ):
                    break
                end = plain.end()
                yield start, end, record  # type: ignore[misc]
                start = end
            if start > self._position:
                self._position, self._seen_record = start, True

            if filler := _FILLER.match(raw, start):
                self._position = filler.end()
                continue
            if (scan := self._scan(start)) is None:
                return
            self._position = scan.end
            if scan.record is None:
                self._skipping_from, self._problem = self.file_offset(start), scan.problem
                self._in_job_ad = scan.problem == OVERSIZED and raw.startswith("028", start)
            else:
                self._seen_record = True
                yield start, scan.end, scan.record

    def _scan(self, start: int) -> Scan | None:
        """What starts here; None if it takes more bytes to tell."""
        raw = self._raw
        longest = start + MAX_RECORD_BYTES
        limit = min(longest, len(raw))
        if header := TEXT_HEADER.match(raw, start):
            scan = scan_text(raw, header, limit, last=self._final and limit < longest)
        elif raw.startswith("{", start):
            scan = scan_json(raw, start, limit)
        elif raw.startswith("<c>", start):
            scan = scan_xml(raw, start, limit)
        else:
            return self._start_of_junk(start)
        if scan.found is not Completeness.UNFINISHED:
            return scan
        if limit == longest:
            return Scan(Completeness.BROKEN, scan.end, problem=OVERSIZED)
        return scan if self._final else None

    def _start_of_junk(self, start: int) -> Scan | None:
        ahead = self._raw[start : start + LOOKAHEAD]
        if not ahead or not (self._final or "\n" in ahead or len(ahead) == LOOKAHEAD):
            return None
        if ahead.rstrip() == "...":
            return Scan(Completeness.BROKEN, start + len(ahead), problem=_PREAMBLE)
        if ahead[0] == "\0":
            return Scan(Completeness.BROKEN, start, problem=NULS)
        if re.match(r"\d{3} \(-?\d+\.", ahead):
            return Scan(Completeness.BROKEN, start, problem=TORN)
        return Scan(Completeness.BROKEN, start, problem=JUNK if self._seen_record else _PREAMBLE)

    def _skip_junk(self) -> bool:
        """Move on to where a record may start, and say whether that place has been reached."""
        raw, start = self._raw, self._position
        if self._in_job_ad and (ended := _END_OF_JOB_AD.search(raw, start)):
            start, self._in_job_ad = ended.end(), False
        found = None if self._in_job_ad else _END_OF_JUNK.search(raw, start)
        if found:
            self._position = found.end()
        else:
            self._position = len(raw) if self._final else max(start, len(raw) - LOOKAHEAD)
        if self._problem == _PREAMBLE and raw.find("\0", start, self._position) >= 0:
            self._problem = NULS
        if not found and not self._final:
            return False
        if self._problem == _PREAMBLE and found and found["terminator"]:
            self._problem = TORN
        if self._problem != _PREAMBLE and self._skipping_from is not None:
            length = self.file_offset(self._position) - self._skipping_from
            self.damage.append(Damage(self._skipping_from, length, self._problem))
        self._skipping_from, self._problem = None, _PREAMBLE
        return True
