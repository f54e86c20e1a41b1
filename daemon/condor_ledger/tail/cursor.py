"""One file of a log: how far it has been read, and reading on."""

import os
from collections.abc import Iterator
from datetime import tzinfo
from functools import partial

import msgspec
from msgspec import Struct

from condor_ledger.events.parse import Parsed, ParserState, first_year, parse
from condor_ledger.events.timestamps import Clues
from condor_ledger.tail.identity import MARK_BYTES, Identity
from condor_ledger.tail.model import Batch, LogFile, Source
from condor_ledger.tail.opening import DescriptorBudget, Stamp

_HEADERS_ONLY_BYTES = 4096
_YEAR_CHUNK_BYTES = 256 << 10
_UNTRUSTED_YEAR_SEARCH_BYTES = 1 << 30


class Resume(Struct, omit_defaults=True):
    """The content of `LogFile.resume`. This is a storage format: add fields with defaults."""

    identity: Identity
    parser: ParserState | None = None  # None until the file has more than headers
    # An unfinished last record is handed over for what it is worth, and read again if the file grows.
    unfinished_bytes: int = 0
    unfinished_events: int = 0
    first_time: int | None = None
    last_time: int | None = None
    rotated: bool = False  # seen under a rotated name, so it has its final size but for late appends
    drained: bool = False  # read to its end after it lost its name
    joined: bool = False  # any gap before it has been reported
    is_copy: bool = False  # repeats another file of the log, and has a chain to itself
    fills_gap: bool = False  # turned up between two files that had been joined
    came_back: bool = False  # was retired, and has not been read to its end since


class TruncatedError(Exception):
    """The bytes that were read before are no longer there."""


class Cursor:
    def __init__(self, file: LogFile, resume: Resume | None = None) -> None:
        self.file = file
        self.resume = resume or msgspec.msgpack.decode(file.resume, type=Resume)
        self.stored = resume is None  # the store has a row for it
        self.unsaved = False  # the row is out of date in a way that matters after a restart
        self.stamp: Stamp | None = None  # while the file has this stamp, it need not be recognised again
        self.scanned = file.offset  # the size up to which there is nothing more to parse
        self.descriptor: int | None = None
        self.active_at = 0.0
        self._budget: DescriptorBudget | None = None

    @property
    def identity(self) -> Identity:
        return self.resume.identity

    def update(self, **changes: object) -> None:
        self.file = msgspec.structs.replace(self.file, **changes)

    def save(self) -> LogFile:
        self.update(resume=msgspec.msgpack.encode(self.resume))
        self.stored, self.unsaved = True, False
        return self.file

    def hold(self, descriptor: int, budget: DescriptorBudget | None) -> None:
        """Keep the file open, so that it can be drained once its name is gone."""
        if self.descriptor is None and (budget is None or budget.take()):
            self._budget = budget
            try:
                self.descriptor = os.dup(descriptor)
            finally:
                if self.descriptor is None and budget:
                    budget.give_back()

    def release(self) -> None:
        if self.descriptor is not None:
            descriptor, self.descriptor = self.descriptor, None
            if self._budget:
                self._budget.give_back()
            os.close(descriptor)

    def retire(self) -> None:
        self.release()
        self.stamp = None
        self.update(retired=True)
        self.unsaved = self.stored

    def read(self, descriptor: int, limit: int, *, final: bool, zone: tzinfo, source: Source) -> Batch:
        """Parse about `limit` more bytes. With `final`, the end of the file also ends its last record."""
        resume, before = self.resume, self.file.offset
        status = os.fstat(descriptor)
        start, state = before - resume.unfinished_bytes, resume.parser
        if state is None:
            start = 0  # the header may have been rewritten with another length
            chunks = self._chunks(descriptor, status.st_size)
            first = first_year(chunks, zone=zone, modified_at=int(status.st_mtime), year=source.year)
            state = ParserState(year=first.year, clues=Clues(year_is_guess=first.is_guess))
        parse_in_zone = partial(parse, zone=zone, zone_is_guess=source.timezone is None)
        lead = min(start, MARK_BYTES)
        limit = max(limit, before - start)
        while True:
            window = os.pread(descriptor, lead + max(0, min(limit, status.st_size - start)), start - lead)
            # Checked after reading, so that a truncation cannot fall between the two.
            if status.st_size < before or not self.identity.tail.is_in(descriptor):
                raise TruncatedError
            data = window[lead:]
            parsed = parse_in_zone(data, offset=start, state=state, final=False)
            at_end = len(data) < limit or start + len(data) >= status.st_size
            if at_end or start + parsed.consumed > before:
                break
            limit *= 2

        whole = end = start + parsed.consumed
        whole_events = len(parsed.events)
        if final and at_end and parsed.consumed < len(data):
            _extend(
                parsed,
                parse_in_zone(data[parsed.consumed :], offset=whole, state=parsed.state, final=True),
            )
            end = start + len(data)
        events = parsed.events[resume.unfinished_events :]
        damage = [each for each in parsed.damage if resume.parser is None or each.offset >= before]

        if resume.parser or parsed.events or damage or end > _HEADERS_ONLY_BYTES:
            end = max(end, before) if resume.parser else end
            resume.parser = parsed.state
            resume.unfinished_bytes = end - whole
            resume.unfinished_events = max(resume.unfinished_events, len(parsed.events)) - whole_events
            self.identity.mark_tail(window[: lead + end - start], end)
        if events:
            resume.first_time = resume.first_time or events[0].time
            resume.last_time = events[-1].time
        self.scanned = status.st_size if at_end else end
        self.update(offset=end, size=status.st_size)
        return Batch(
            self.file,
            events,
            damage,
            unknown_events=parsed.unknown_events,
            unknown_lines=parsed.unknown_lines,
            bytes_read=max(0, end - before),
        )

    def _chunks(self, descriptor: int, size: int) -> Iterator[bytes]:
        end = size if self.file.trusted else min(size, _UNTRUSTED_YEAR_SEARCH_BYTES)
        for offset in range(0, end, _YEAR_CHUNK_BYTES):
            yield os.pread(descriptor, min(_YEAR_CHUNK_BYTES, end - offset), offset)


def _extend(parsed: Parsed, rest: Parsed) -> None:
    parsed.events += rest.events
    parsed.damage += rest.damage
    parsed.unknown_events += rest.unknown_events
    parsed.unknown_lines += rest.unknown_lines
