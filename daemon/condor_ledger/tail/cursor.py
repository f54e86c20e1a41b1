"""One file of a log: how far it has been read, and reading on."""

import os
from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from functools import partial

import msgspec
from msgspec import Struct

from condor_ledger.events.framing import Layout, length_of_junk
from condor_ledger.events.history_parse import parse_history
from condor_ledger.events.model import Damage
from condor_ledger.events.parse import Parsed, ParserState, parse
from condor_ledger.events.timestamps import Clues
from condor_ledger.events.years import first_year
from condor_ledger.tail.files import DescriptorBudget, FileStamp, Inode
from condor_ledger.tail.fingerprint import MARK_BYTES, Fingerprint, Opening
from condor_ledger.tail.model import Batch, LogFile, Source
from condor_ledger.tail.stand_ins import damage_at_end, read_at, status_of

_HEADERS_ONLY_BYTES = 4096
_YEAR_CHUNK_BYTES = 256 << 10
_UNTRUSTED_YEAR_SEARCH_BYTES = 1 << 30

Parser = Callable[..., Parsed]  # of an event log: `parse`, or one that takes the same arguments


class Resume(Struct, omit_defaults=True):
    """The content of `LogFile.resume`. This is a storage format: add fields with defaults."""

    identity: Fingerprint
    parser: ParserState | None = None  # None until the file has more than headers
    # An unfinished last record is handed over for what it is worth, and read again if the file grows.
    unfinished_bytes: int = 0
    unfinished_events: int = 0
    unfinished_damage: list[Damage] | None = None  # None in positions that format 1 stored
    first_time: int | None = None
    last_time: int | None = None
    rotated: bool = False  # seen under a rotated name, so it has its final size but for late appends
    drained: bool = False  # read to its end after it lost its name
    joined: bool = False  # any gap before it has been reported
    is_copy: bool = False  # repeats another file of the log, and has a chain to itself
    fills_gap: bool = False  # turned up between two files that had been joined
    came_back: bool = False  # was retired, and has not been read to its end since

    @property
    def layout(self) -> Layout | None:
        """None for an event log."""
        return self.parser.framing.layout if self.parser else None


def _decode(resume: bytes) -> Resume | None:
    """None for the queue, which has no position, and for a damaged one."""
    try:
        return msgspec.msgpack.decode(resume, type=Resume)
    except (ValueError, TypeError, msgspec.DecodeError):
        return None


def from_format_1(file: LogFile) -> LogFile:
    """Format 1 read UTF-16 and lone CR in place. Converted, such a file is another, and that is no gap."""
    if (resume := _decode(file.resume)) is None or resume.parser is None:
        return file
    framing = msgspec.msgpack.decode(file.resume)["parser"].get("framing", {})
    if not (framing.get("lone_cr") or (framing.get("encoding") or "").startswith("utf-16")):
        return file
    resume.drained = True
    return msgspec.structs.replace(file, resume=msgspec.msgpack.encode(resume))


def has_header(file: LogFile) -> bool:
    """`is_global` cannot tell: it is never true of an untrusted file."""
    return bool((resume := _decode(file.resume)) and resume.identity.header)


def is_history(file: LogFile) -> bool:
    return (resume := _decode(file.resume)) is not None and resume.layout is not None


def is_decodable(resume: bytes) -> bool:
    return _decode(resume) is not None


def is_drained(resume: bytes) -> bool:
    return bool((decoded := _decode(resume)) and decoded.drained)


def is_lost(file: LogFile) -> bool:
    """Whether the file is no longer under its log's name. It may still be open, and be written to."""
    return file.retired or is_drained(file.resume)


class TruncatedError(Exception):
    """The bytes that were read before are no longer there."""


class Cursor:
    def __init__(self, file: LogFile, resume: Resume | None = None) -> None:
        self.file = file
        self.resume = resume or msgspec.msgpack.decode(file.resume, type=Resume)
        self.stored = resume is None  # the store has a row for it
        self.unsaved = False  # the row is out of date in a way that matters after a restart
        self.stamp: FileStamp | None = None  # while the file has this stamp, it need not be recognised again
        self.scanned = file.offset  # the size up to which there is nothing more to parse
        self.descriptor: int | None = None
        self.active_at = 0.0
        self.modified_at = 0.0  # its mtime when it had the size that was last read
        self.listed_after: Cursor | None = None  # the file before it when it was first listed
        self._budget: DescriptorBudget | None = None
        self._seen: os.stat_result | None = None
        self._written_at = 0.0

    @property
    def identity(self) -> Fingerprint:
        return self.resume.identity

    def continues_in(self, descriptor: int, opening: Opening, inode: Inode) -> bool:
        """A short global log is known by its header alone, so only its size shows that it was cut."""
        is_long_enough = status_of(descriptor).st_size >= self.file.offset
        return is_long_enough and self.identity.continues_in(descriptor, opening, inode)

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

    def silent_for(self, status: os.stat_result, now: float) -> float:
        """Seconds since the last write. A file server's clock may be off, so growth is timed by ours."""
        seen, self._seen = self._seen, status
        if seen and seen.st_size != status.st_size:
            self._written_at = now
        elif not seen or seen.st_mtime != status.st_mtime:
            self._written_at = now - max(0, now - status.st_mtime)
        return abs(now - self._written_at)

    def read(
        self,
        descriptor: int,
        limit: int,
        *,
        final: bool,
        settled: bool,
        zone: tzinfo,
        source: Source,
        named: Sequence[str] = (),
        parser: Parser = parse,
    ) -> Batch:
        """Parse about `limit` more bytes.

        With `final`, the end of the file also ends its last record. In an event log it always ends junk, but
        NUL bytes only if `settled`: NFS can show them for a moment in place of what is being written.
        """
        resume, before = self.resume, self.file.offset
        status = status_of(descriptor)
        start, state = before - resume.unfinished_bytes, resume.parser
        if state is None:
            start = 0  # the header may have been rewritten with another length
            chunks = self._chunks(descriptor, status.st_size)
            first = first_year(chunks, zone=zone, modified_at=int(status.st_mtime), year=source.year)
            state = ParserState(year=first.year, clues=Clues(year_is_guess=first.is_guess))
        parse_on: Parser = partial(parser, zone=zone, zone_is_guess=source.timezone is None)
        if resume.layout is not None:
            parse_on = partial(parse_history, named=named)
            final |= resume.layout is Layout.ONE_AD  # such a file gets its name once it is whole
        lead = min(start, MARK_BYTES)
        leading = read_at(descriptor, lead, start - lead)
        limit = max(limit, before - start)
        while True:
            data = read_at(descriptor, max(0, min(limit, status.st_size - start)), start)
            # Checked after reading, so that a truncation cannot fall between the two.
            if status.st_size < before or not self.identity.tail.is_in(descriptor):
                raise TruncatedError
            parsed = parse_on(data, offset=start, state=state, final=False)
            at_end = len(data) < limit or start + len(data) >= status.st_size
            if at_end or start + parsed.consumed > before:
                break
            limit *= 2

        whole = end = start + parsed.consumed
        whole_events = len(parsed.events)
        whole_damage = len(parsed.damage)
        rest = data[parsed.consumed :]
        if at_end and (final or (resume.layout is None and (settled or b"\0\0" not in rest))):
            length = len(rest) if final else length_of_junk(rest, parsed.state.framing)
            if length is not None:
                _extend(parsed, parse_on(rest[:length], offset=whole, state=parsed.state, final=True))
                end = whole + length
            parsed.damage += damage_at_end(descriptor)  # a whole copy withdraws it, as it does a torn record
        if whole > start and (parsed.first_event_offset is None or parsed.first_event_offset >= before):
            resume.unfinished_events = 0  # what followed has made damage of it
        events = parsed.events[resume.unfinished_events :]
        if resume.unfinished_damage is None:
            resume.unfinished_damage = [
                d for d in parsed.damage if resume.parser and start <= d.offset < before
            ]
        reported = {each.offset: each for each in resume.unfinished_damage}
        damage = [each for each in parsed.damage if each.offset not in reported]
        revised = [each for each in parsed.damage if reported.pop(each.offset, each) != each]
        skipping_from = parsed.state.framing.skipping_from
        withdrawn = [offset for offset in reported if offset < end and offset != skipping_from]
        undecided = [each for each in reported.values() if each.offset not in withdrawn]
        resume.unfinished_damage = undecided + parsed.damage[whole_damage:]
        self.unsaved |= bool(revised or withdrawn)

        if resume.parser or parsed.events or damage or end > _HEADERS_ONLY_BYTES:
            end = max(end, before) if resume.parser else end
            resume.parser = parsed.state
            resume.unfinished_bytes = end - whole
            resume.unfinished_events = max(resume.unfinished_events, len(parsed.events)) - whole_events
            self.identity.mark_tail(leading + data[max(0, end - start - MARK_BYTES) : end - start], end)
        if events:
            resume.first_time = resume.first_time or events[0].time
            resume.last_time = events[-1].time
        self.scanned, self.modified_at = status.st_size if at_end else end, status.st_mtime
        self.update(offset=end, size=status.st_size)
        return Batch(
            self.file,
            events,
            damage,
            unknown_events=parsed.unknown_events,
            unknown_lines=parsed.unknown_lines,
            bytes_read=max(0, end - before),
            revised_damage=revised,
            withdrawn_damage=withdrawn,
        )

    def _chunks(self, descriptor: int, size: int) -> Iterator[bytes]:
        end = size if self.file.trusted else min(size, _UNTRUSTED_YEAR_SEARCH_BYTES)
        for offset in range(0, end, _YEAR_CHUNK_BYTES):
            yield read_at(descriptor, min(_YEAR_CHUNK_BYTES, end - offset), offset)


def _extend(parsed: Parsed, rest: Parsed) -> None:
    parsed.events += rest.events
    parsed.damage += rest.damage
    parsed.unknown_events += rest.unknown_events
    parsed.unknown_lines += rest.unknown_lines
