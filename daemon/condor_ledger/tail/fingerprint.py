"""Recognising a file by its content.

Inodes are reused and files get copied, so an inode only says which guess to try first. Logs are
assumed to change by appending alone, except that a global log's header is rewritten in place.
"""

import contextlib
import hashlib
import os
import time
from datetime import UTC

from msgspec import Struct

from condor_ledger.events.history_signs import starts_as_ad, time_of_first_banner
from condor_ledger.events.model import Header
from condor_ledger.events.parse import ParserState, looks_like_event_log, parse
from condor_ledger.tail.stand_ins import read_at

MARK_BYTES = 1024
SNIFF_BYTES = 64 << 10
HEADER_TEXT = b"Global JobLog"
HEADER_ZONE = 640  # a rewritten header can be longer than the old one, but ends before this

_OPENING_BYTES = 8 << 10


class SpanDigest(Struct, frozen=True, array_like=True):
    """The digest of a stretch of a file."""

    start: int = 0
    length: int = 0
    digest: bytes = b""

    @classmethod
    def of(cls, data: bytes, start: int) -> "SpanDigest":
        return cls(start, len(data), hashlib.blake2b(data, digest_size=12).digest()) if data else cls()

    def is_in(self, descriptor: int) -> bool:
        return not self.length or self == SpanDigest.of(
            read_at(descriptor, self.length, self.start), self.start
        )

    def is_in_opening(self, opening: "Opening") -> bool:
        return self == SpanDigest.of(opening.data[self.start : self.start + self.length], self.start)


class Opening(Struct, frozen=True):
    """The first bytes of a file, and what they say if it belongs to a global log."""

    data: bytes
    header: Header | None = None
    body_start: int | None = 0  # None: only a header so far
    first_time: float | None = None  # read as UTC: good for comparing files, not for reporting

    def head(self) -> SpanDigest:
        start = self.body_start
        return SpanDigest() if start is None else SpanDigest.of(self.data[start : start + MARK_BYTES], start)


def read_opening(descriptor: int) -> Opening:
    return opening_of(read_at(descriptor, _OPENING_BYTES, 0), descriptor)


def opening_of(head: bytes, descriptor: int) -> Opening:
    """The open file only lends its time, for the year of year-less dates."""
    data = head[:_OPENING_BYTES]
    if starts_as_ad(data):  # and a header further on is a job's own text
        return Opening(data, first_time=time_of_first_banner(data))
    if HEADER_TEXT not in data:
        return Opening(data)
    state = ParserState(year=time.gmtime(os.fstat(descriptor).st_mtime).tm_year)
    parsed = parse(data, offset=0, state=state, zone=UTC, final=False)
    if not parsed.headers:
        return Opening(data)
    if not parsed.events:
        return Opening(data, parsed.headers[0], None)
    first = parsed.events[0]
    return Opening(data, parsed.headers[0], parsed.first_event_offset, first.time + (first.millis or 0) / 1e3)


def holds_events(descriptor: int) -> bool:
    # Most logs show what they are at once, and parsing more of each of thousands adds up.
    return any(looks_like_event_log(read_at(descriptor, size, 0)) for size in (MARK_BYTES, SNIFF_BYTES))


class Fingerprint(Struct, omit_defaults=True):
    """What is remembered of a file's content."""

    inode: tuple[int, int] = (0, 0)
    header: Header | None = None
    first_time: float | None = None
    head: SpanDigest = SpanDigest()  # the start of the first event
    tail: SpanDigest = SpanDigest()  # the last bytes that were read

    def learn(self, opening: Opening) -> None:
        # Rotation blanks a JSON header's id, sequence and offset. The old ones are worth more.
        if opening.header and (opening.header.id or not self.id):
            self.header = opening.header
        if self.head.length < MARK_BYTES and opening.body_start is not None:
            self.head = opening.head()
        if self.first_time is None:
            self.first_time = opening.first_time

    def mark_tail(self, data: bytes, end: int) -> None:
        """Remember the bytes before offset `end`, which is where `data` ends."""
        length = min(MARK_BYTES, len(data), max(0, end - HEADER_ZONE) if self.header else end)
        self.tail = SpanDigest.of(data[len(data) - length :], end - length)

    @property
    def id(self) -> str:
        return self.header.id if self.header else ""

    def continues_in(self, descriptor: int, opening: Opening, inode: tuple[int, int]) -> bool:
        """Whether the open file is this one, with everything that was read still in place."""
        if self.id and opening.header and opening.header.id:
            return self.id == opening.header.id and self.tail.is_in(descriptor)
        if not self.head.length:
            return inode == self.inode and self._could_have_begun(opening)
        if self.head.is_in_opening(opening):
            return self.tail.is_in(descriptor)
        # A longer header has overwritten the start of the first event.
        return bool(self.header) and self.tail.length == MARK_BYTES and self.tail.is_in(descriptor)

    def _could_have_begun(self, opening: Opening) -> bool:
        """For a file last seen with only a header: whoever writes a header writes an event next."""
        if self.header is None or opening.header is None:
            return False
        return opening.first_time is None or abs(opening.first_time - self.header.time) < 2

    def overlaps(self, opening: Opening) -> bool:
        """Whether another file begins with this one's events: a copy, or what truncation left."""
        if self.id and opening.header and opening.header.id:
            return self.id == opening.header.id
        if not self.head.length or not self.head.is_in_opening(opening):
            return False
        # Two real files can begin with the same event, but not with a whole run of them.
        return self.head.length == MARK_BYTES or self.header == opening.header

    def began_after(self, other: "Fingerprint", slack_seconds: float = 0) -> bool:
        """False where the files do not say."""
        for mine, theirs in (
            (_created_at(self.id), _created_at(other.id)),
            (self.first_time, other.first_time),
            (self.header.ctime if self.header else None, other.header.ctime if other.header else None),
        ):
            if mine is not None and theirs is not None:
                return mine > theirs + slack_seconds
        return False


def _created_at(header_id: str) -> float | None:
    """An id ends with the seconds and the unpadded microseconds of the file's creation."""
    with contextlib.suppress(ValueError, OverflowError):
        *_, seconds, microseconds = header_id.split(".")
        return int(seconds) + int(microseconds) / 1e6
    return None
