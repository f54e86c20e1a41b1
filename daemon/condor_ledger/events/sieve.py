"""Parsing a log for one job, without looking closely at the records of the others.

How it works. Nearly all of a text log is plain records: a header, lines that start with a letter or a blank,
and `...`. One pattern passes over all that were stamped in the same minute. The ordinary parser then gets
only those of the job, and those from which it learns about the log: the first, last and latest of a minute,
a submit event for the schedd's address, and any that may state the zone or the year. Whatever is not plain,
such as damage, JSON or XML, it gets in full. So it dates the job's events, and reports damage, as it would
have anyway. The other jobs' events that it needed are handed on as belonging to no job.

What it assumes. The parser's state depends on a minute's records only through those that are kept.

How it can fail. A change to what `parse` or `utc_offsets` learns from an event needs a mark here. What one
job's record takes from the others is noted in `Sighted`, for the caller to weigh.
"""

import re
from collections.abc import Callable, Iterator
from datetime import tzinfo
from functools import partial
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.events.model import CommonFiles, Event, Guess, JobAdInformation, Other, Submit
from condor_ledger.events.parse import Parsed, ParserState, parse

_END = b"\n...\n"
_LEAST_PARSED_IN_FULL = 4096

_ID = rb"\d{1,9}+\.\d{1,9}+\.\d{1,9}+\) "
_MINUTE = rb"(?P<hour>(?:\d{4}-\d\d-|\d\d/)\d\d[ T]\d\d):(?P<minute>\d\d):"
_SECOND = rb"[0-5]\d(?:\.\d{1,9}+|)"
# The bounds keep a record under the parser's limit of 1 MiB.
_BODY = rb" .{1,2000}+(?>\n\n?+[\t A-Za-z].{0,2000}+){0,500}+\n\.\.\.\n"
_UP_TO_SECOND = re.compile(rb"\) \d\d[^:]++:\d\d:\d\d")


def _minute_pattern(wanted_id: bytes, *, with_ads: bool) -> re.Pattern[bytes]:
    """Plain records of one minute, of which only the first can be wanted."""
    # A generic event (008) can be a header, and a 047 can tell of a sibling's common files.
    number = rb"(?!008|047)\d\d\d \(" if with_ads else rb"(?!008|047|028)\d\d\d \("
    first = number + _ID + _MINUTE + _SECOND + rb"(?P<zone>Z|[-+]\d\d:?\d\d|)" + _BODY
    other = number + rb"(?!%s)" % wanted_id + _ID + rb"(?P=hour):(?P=minute):" + _SECOND + rb"(?P=zone)"
    return re.compile(first + rb"(?>" + other + _BODY + rb")*+")


_NO_HEADER = b"".join(rb"(?<!\n\d{3} \(.{%d}\) ..)" % width for width in (12, 13, 14, 15, 11, 16, 17, 18))
_OPEN_STRING = rb'(?<= = ")[^"\n]*+(?:(?<=\\)"[^"\n]*+)*\n'
# What can end a record elsewhere than at its `...`, each with its first byte, which is quicker to find.
_SUSPECT = {
    b"\r": re.compile(rb"\r"),
    b"\0": re.compile(rb"\0"),
    b")": re.compile(rb"\) \d\d" + _NO_HEADER),
    b'"': re.compile(rb'"(?:(?<=\{\n  ")|(?<=<a n=")|%s)' % _OPEN_STRING),  # JSON or XML, glued on
}

_SUBMIT = re.compile(rb"\n000 \((?!0+\.)")  # DAGMan's stand-ins for NOOP nodes are of cluster 0
_TICKET = b"Job terminated of its own accord"
_TICKET_MARKS = (re.compile(rb"\n005 \("), re.compile(rb" output files"))
_AD_MARKS = (
    re.compile(rb"TriggerEventTypeNumber(?! = (?:[2-9]|1[0-24-9]|[2-9]\d)\n)"),  # submit, execute, release
    re.compile(rb"\n028 \([\d.]++\) \d\d/"),  # its EventTime has the year that the stamp lacks
)


class Sighted(Struct):
    """What the log holds beside the job's own events."""

    schedd_names: bool = False
    aliases: bool = False
    siblings_files: bool = False  # another job of the cluster prompted a transfer of common files
    late_tickets: bool = False  # of execution, after output transfers that they may need were passed over


class Sieve:
    """With no `proc`, the whole cluster is wanted."""

    def __init__(self, cluster: int, proc: int | None, *, expects_tickets: bool = False) -> None:
        self.sighted = Sighted()
        self._cluster, self._proc = cluster, proc
        self._own = rb"0*%d\." % cluster + (b"" if proc is None else rb"0*%d\." % proc)
        self._expects_tickets = expects_tickets
        self._has_skipped = self._has_ads = False
        self._minute = _minute_pattern(self._own, with_ads=False)

    def parse(
        self, data: bytes, *, offset: int, state: ParserState, zone: tzinfo, final: bool, zone_is_guess: bool
    ) -> Parsed:
        """As `parse`, but unknown events and lines are not all counted."""
        parse_on = partial(parse, zone=zone, zone_is_guess=zone_is_guess)
        self.sighted.aliases = self.sighted.aliases or b"alias=" in data
        if not self._expects_tickets and _TICKET in data:
            self._note_ticket()
        whole = Parsed([], [], [], 0, state, None, 0, 0)
        suspects, reached = _Suspects(data), 0
        while True:
            if whole.state.framing.skipping_from is None:
                self._add_plain(whole, data, suspects.next_from(whole.consumed), offset, parse_on)
            start = whole.consumed
            # A record that the last step left unfinished gets twice the room.
            found = data.find(_END, max(start + _LEAST_PARSED_IN_FULL, 2 * reached - start))
            reached = len(data) if found < 0 else found + len(_END)
            window, is_last = data[start:reached], reached == len(data)
            if b"ToE" in window:
                self._note_ticket()
            parsed = parse_on(window, offset=offset + start, state=whole.state, final=final and is_last)
            self._add(whole, parsed, parsed.consumed)
            if is_last:
                if self._has_ads and not self.sighted.schedd_names:
                    self.sighted.schedd_names = b"globaljobid" in data.lower()
                return whole

    def _note_ticket(self) -> None:
        self.sighted.late_tickets |= self._has_skipped and not self._expects_tickets
        self._expects_tickets = True

    def _add_plain(
        self, whole: Parsed, data: bytes, limit: int, offset: int, parse_on: Callable[..., Parsed]
    ) -> None:
        start = whole.consumed
        if not (minutes := list(self._minutes(data, start, limit))):
            return
        end = minutes[-1].end()
        places = {*_places_of_dates(minutes), *self._marked_places(data, start, end)}
        kept = sorted({_start_of_record(data, start, place) for place in places})
        thinned = b"".join([data[at : data.index(_END, at) + len(_END)] for at in kept])
        parsed = parse_on(thinned, offset=offset + start, state=whole.state, final=False)
        if parsed.damage:  # an impossible date, which is reported with its offset
            parsed = parse_on(data[start:end], offset=offset + start, state=whole.state, final=False)
        self._has_skipped = True
        self._add(whole, parsed, end - start)

    def _minutes(self, data: bytes, start: int, limit: int) -> Iterator[re.Match[bytes]]:
        while minute := self._minute.match(data, start, limit):
            yield minute
            start = minute.end()

    def _marked_places(self, data: bytes, start: int, end: int) -> Iterator[int]:
        """A place within each record that matters beyond its date."""
        marks: list[re.Pattern[bytes]] = []
        marks += _TICKET_MARKS if self._expects_tickets else ()
        marks += _AD_MARKS if self._has_ads else ()
        for mark in marks:
            yield from (found.start() + 1 for found in mark.finditer(data, start, end))
        if submit := _SUBMIT.search(data, start, end):
            yield submit.start() + 1

    def _add(self, whole: Parsed, part: Parsed, length: int) -> None:
        if whole.first_event_offset is None:
            whole.first_event_offset = part.first_event_offset
        whole.events += self._sifted(part.events) if part.events else ()
        whole.headers += part.headers
        whole.damage += part.damage
        whole.consumed += length
        whole.state = part.state

    def _sifted(self, events: list[Event]) -> Iterator[Event]:
        """The job's own events, and stand-ins for those that tell a file's times, zone and schedd."""
        if not self._has_ads and JobAdInformation in map(type, events):
            self._has_ads, self._minute = True, _minute_pattern(self._own, with_ads=True)
        submit = next((event for event in events if type(event) is Submit and not _is_noop(event)), None)
        latest, last, dating = max(events, key=attrgetter("time")), events[-1], None
        for event in events:
            if event.cluster == self._cluster:
                if self._proc in (None, event.proc):
                    yield event
                    continue
                self.sighted.siblings_files |= type(event) is CommonFiles
            if event is submit:
                yield replace(event, cluster=-1)
            elif event is latest or event is last or event.dating != dating or _is_vote(dating):
                yield Other(-1, -1, 0, event.time, None, event.dating, event_number=0)
            dating = event.dating


def _start_of_record(data: bytes, earliest: int, place: int) -> int:
    before = data.rfind(_END, earliest, place)
    return earliest if before < 0 else before + len(_END)


def _is_noop(event: Event) -> bool:
    return event.cluster == 0 and event.proc == 2**31 - 1


def _is_vote(dating: int | Guess | None) -> bool:
    return type(dating) is Guess and dating.stated is not None


def _places_of_dates(minutes: list[re.Match[bytes]]) -> Iterator[int]:
    """Within each minute's first and last record, and its latest unless the next minute follows at once."""
    for this, following in zip(minutes, [*minutes[1:], None], strict=True):
        yield from (this.start(), this.end() - len(_END))
        if not (
            following
            and following.group("hour", "zone") == this.group("hour", "zone")
            and int(following["minute"]) == int(this["minute"]) + 1
        ):
            yield this.string.index(max(_UP_TO_SECOND.findall(this.string, *this.span())), this.start())


class _Suspects:
    """Each pattern goes over the data once, however often it is asked."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._next = dict.fromkeys(_SUSPECT, -1)

    def next_from(self, start: int) -> int:
        """`start` is that of a record, whose own header is not suspect."""
        data = self._data
        for byte, pattern in _SUSPECT.items():
            if self._next[byte] < start:
                at = data.find(byte, start)
                found = None if at < 0 else pattern.search(data, at + (byte == b")"))
                self._next[byte] = found.start() if found else len(data)
        return min(self._next.values())
