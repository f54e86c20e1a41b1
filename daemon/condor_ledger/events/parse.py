"""Bytes of a job event log to events, headers and damage."""

from datetime import UTC, tzinfo

from msgspec import Struct, field
from msgspec.structs import replace

from condor_ledger.events.ad_events import integer, read_ad, text
from condor_ledger.events.banners import is_defined
from condor_ledger.events.common_files import as_common_files
from condor_ledger.events.fields import creation_time, is_header, read_header
from condor_ledger.events.framing import FramingState, Splitter
from condor_ledger.events.literals import Ad, conceal_within
from condor_ledger.events.model import Damage, Event, Guess, Header, Other
from condor_ledger.events.records import BAD_DATE, BAD_JOB_ID, JUNK, Record, TextRecord, is_job_id
from condor_ledger.events.text_events import READERS, job_ad_information
from condor_ledger.events.timestamps import YEARS, Clues, DateResolver, milliseconds, split_stamp
from condor_ledger.events.utc_offsets import MAY_STATE_OFFSET, OffsetFinder, Pending
from condor_ledger.events.years import date_in


class ParserState(Struct, frozen=True, omit_defaults=True):
    """What is stored with a file offset. The default is the start of a file."""

    year: int | None = None  # of the next year-less date; set it from first_year() before the first parse
    day: int | None = None  # of the last event, in its year
    time: int | None = None  # of the last event
    framing: FramingState = FramingState()
    clues: Clues = field(default_factory=Clues)
    pending: Pending = Pending()


class Parsed(Struct):
    events: list[Event]
    headers: list[Header]
    damage: list[Damage]
    consumed: int  # bytes that are done with; the rest must be passed again, with more appended
    state: ParserState  # at offset + consumed
    first_event_offset: int | None
    unknown_events: int
    unknown_lines: int


def parse(
    data: bytes, *, offset: int, state: ParserState, zone: tzinfo, final: bool, zone_is_guess: bool = False
) -> Parsed:
    """Parse `data`, which starts at `offset` in its file. No bytes make this raise.

    Unless `final` says that nothing more will come, an unfinished last record is left unconsumed.
    """
    splitter = Splitter(data, offset, state.framing, final=final)
    dates = DateResolver(
        zone, state.year, state.day, state.time, replace(state.clues), zone_is_guess=zone_is_guess
    )
    finder = OffsetFinder(dates, state.pending)
    events: list[Event] = []
    headers: list[Header] = []
    first_event_offset = None
    unknown_events = unknown_lines = 0

    for start, end, record in splitter.records():
        if isinstance(record, tuple):
            read = _read_text(record, dates, finder)
        else:
            read = _read_ad(record, dates, finder)
        if isinstance(read, Event):
            if finder.follows_header or (dates.offset is not None and type(read) in MAY_STATE_OFFSET):
                finder.read_event(read, record[7] if isinstance(record, tuple) else record)
            if dates.clues.year_is_guess:
                _check_year(read, record, dates)
            if not events:
                first_event_offset = splitter.file_offset(start)
            events.append(as_common_files(read) if read.proc < 0 or type(read) is Other else read)
            if read.unknown_lines:
                read.unknown_lines = tuple(map(conceal_within, read.unknown_lines))
                unknown_lines += len(read.unknown_lines)
            if type(read) is Other and not is_defined(read.event_number):
                unknown_events += 1
        elif isinstance(read, Header):
            headers.append(read)
        else:
            splitter.reject(start, end, read)

    return Parsed(
        events,
        headers,
        splitter.damage,
        splitter.consumed,
        ParserState(dates.year, dates.day, dates.time, splitter.state, dates.clues, finder.pending),
        first_event_offset,
        unknown_events,
        unknown_lines,
    )


def looks_like_event_log(head: bytes) -> bool:
    """Whether the first bytes of a file hold an event or a header."""
    parsed = parse(head, offset=0, state=ParserState(), zone=UTC, final=True)
    return bool(parsed.events or parsed.headers)


def _check_year(event: Event, record: Record, dates: DateResolver) -> None:
    """A log that is followed can give its year only after that had to be guessed."""
    date = date_in(record, dates.zone)
    if date and date.year == dates.year:
        dates.confirm_year()
        guess = event.dating
        if not isinstance(guess, Guess):
            guess = Guess(dates.offset or 0, zone=False, or_later_by=guess)
        event.dating = replace(guess, year=False, confirms_year=True)


def _read_text(record: TextRecord, dates: DateResolver, finder: OffsetFinder) -> Event | Header | str:
    """The event or header, or what is wrong with the record."""
    number, cluster, proc, subproc, stamp, fraction, suffix, body = record
    if number == "008" and is_header(int(cluster), body):
        return _read_header(body, stamp, suffix, dates, finder)
    if (time := dates.advance(stamp, suffix)) is None:
        return BAD_DATE
    millis = milliseconds(fraction) if fraction else None
    head = int(cluster), int(proc), int(subproc), time, millis, dates.dating
    if reader := READERS.get(number):
        return reader(head, body)
    if number != "028":
        return Other(*head, event_number=int(number), text=conceal_within(body.strip()) or None)

    event, event_time = job_ad_information(head, body)
    written = split_stamp(event_time)
    if written and written[0][-2:] == stamp[-2:]:
        if event.millis is None:
            event.millis = milliseconds(written[1])
        if stamp[2] == "/" and _is_other_year(written[0], stamp, dates.year):
            dates.correct_year(int(written[0][:4]))
            event.time, event.dating = dates.advance(stamp, suffix) or time, dates.dating
    return event


def _is_other_year(event_time: str, stamp: str, year: int | None) -> bool:
    """Whether an EventTime names the day of a year-less stamp, but not in the year assumed."""
    if event_time[4] != "-" or int(event_time[:4]) == year:
        return False
    return int(event_time[:4]) in YEARS and event_time[5:10] == stamp[:5].replace("/", "-")


def _read_ad(ad: Ad, dates: DateResolver, finder: OffsetFinder) -> Event | Header | str:
    number, written = integer(ad, "EventTypeNumber"), split_stamp(ad.get("EventTime"))
    if number is None or not 0 <= number <= 999:
        return JUNK
    if written is None:
        return BAD_DATE
    stamp, fraction, suffix = written
    cluster, proc, subproc = _id_part(ad, "Cluster"), _id_part(ad, "Proc"), _id_part(ad, "Subproc")
    if not is_job_id(cluster, proc, subproc):
        return BAD_JOB_ID
    if number == 8 and is_header(cluster, info := text(ad, "Info") or ""):
        return _read_header(info, stamp, suffix, dates, finder)
    if (time := dates.advance(stamp, suffix)) is None:
        return BAD_DATE
    return read_ad(number, (cluster, proc, subproc, time, milliseconds(fraction), dates.dating), ad)


def _id_part(ad: Ad, name: str) -> int:
    """Ads leave out what the text format prints as -1."""
    part = integer(ad, name)
    return -1 if part is None else part


def _read_header(
    info: str, stamp: str, suffix: str | None, dates: DateResolver, finder: OffsetFinder
) -> Header | str:
    # A rotation gives the header a new date, later than the events below it. They go on from its ctime.
    if created := creation_time(info):
        dates.restart_at(created)
    own = DateResolver(dates.zone, dates.year, dates.day, dates.time)
    if (time := own.advance(stamp, suffix)) is None:
        return BAD_DATE
    header = read_header(info, time)
    finder.read_header(header, own.offset)
    return header
