"""Parsing a log for one job, without looking closely at the records of the others.

How it works. `plain_text` finds the plain records of each minute. Minutes that follow each other within a
quarter hour make a run. The ordinary parser gets only the job's own records, and those from which it learns
about the log: the first, last and latest of a run, a submit event for the schedd's address, and the
`witnesses` of the zone and the year. Of those that only repeat the zone's offset it gets a run's first and
last, and the last votes for all between. Whatever is not plain, such as damage, JSON or XML, it gets in full.
So it dates the job's events, and reports damage, as it would have anyway. The other jobs' events that it
needed are handed on as belonging to no job.

What it assumes. The parser's state depends on a run's records only through those that are kept.

How it can fail. A change to what `parse` or `utc_offsets` learns from an event needs its like in `witnesses`.
What one job's record takes from the others is noted in `Sighted`, for the caller to weigh. Past the start of
a file, a ticket of execution that states another offset is taken for a repeat if its output transfer was
about as long as the difference. One ticket that is plainly no repeat is enough to have all transfers parsed.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import tzinfo
from enum import IntEnum
from functools import partial
from itertools import zip_longest
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.events import witnesses
from condor_ledger.events.model import CommonFiles, Event, Guess, JobAdInformation, Other, Submit
from condor_ledger.events.parse import Parsed, ParserState, parse
from condor_ledger.events.plain_text import Minute, PlainText

_LEAST_PARSED_IN_FULL = 4096
_BYTES_WITH_ALL_TRANSFERS = 1 << 19  # of each file, as a short log's zone can rest on one ticket
_UP_TO_SECOND = re.compile(rb"\) \d\d[^:]++:\d\d:\d\d")
_SUBMIT = re.compile(rb"\n000 \((?!0+\.)")  # DAGMan's stand-ins for NOOP nodes are of cluster 0
_OUTPUT = b" output files"
_TRANSFER_MARKS = re.compile(_OUTPUT), re.compile(rb"\n005 \(")

Kept = dict[int, int]  # by the start of a record: for how many skipped ones it votes too


class Transfers(IntEnum):
    """Which of the other jobs' output transfers are parsed. A ticket of execution needs its job's, unless it
    repeats the offset.
    """

    NONE = 0
    UNTIL_STATED = 1  # at a file's start, and until it has stated an offset
    ALL = 2


class Sighted(Struct):
    """What the log holds beside the job's own events."""

    schedd_names: bool = False
    aliases: bool = False
    siblings_files: bool = False  # another job of the cluster prompted a transfer of common files
    needs: Transfers = Transfers.NONE  # if too few were parsed


class Sieve:
    """With no `proc`, the whole cluster is wanted."""

    def __init__(self, cluster: int, proc: int | None, transfers: Transfers = Transfers.NONE) -> None:
        self.sighted = Sighted()
        self._cluster, self._proc = cluster, proc
        self._own = rb"0*%d\." % cluster + (b"" if proc is None else rb"0*%d\." % proc)
        self._transfers = transfers
        self._has_ads = False

    def parse(
        self, data: bytes, *, offset: int, state: ParserState, zone: tzinfo, final: bool, zone_is_guess: bool
    ) -> Parsed:
        """As `parse`, but unknown events and lines are not all counted."""
        parse_on = partial(parse, zone=zone, zone_is_guess=zone_is_guess)
        self.sighted.aliases = self.sighted.aliases or b"alias=" in data
        if not self._transfers and witnesses.TICKET in data:
            self._transfers = Transfers.UNTIL_STATED
        whole = Parsed([], [], [], 0, state, None, 0, 0)
        text, reached = PlainText(data, with_ads=self._has_ads), 0
        while True:
            if whole.state.framing.skipping_from is None:
                self._add_plain(whole, text, offset, zone, parse_on)
            start = whole.consumed
            # A record that the last step left unfinished gets twice the room.
            found = data.find(text.terminator, max(start + _LEAST_PARSED_IN_FULL, 2 * reached - start))
            reached = len(data) if found < 0 else found + len(text.terminator)
            window, is_last = data[start:reached], reached == len(data)
            parsed = parse_on(window, offset=offset + start, state=whole.state, final=final and is_last)
            self._add(whole, parsed, parsed.consumed)
            if is_last:
                if self._has_ads and not self.sighted.schedd_names:
                    self.sighted.schedd_names = b"globaljobid" in data.lower()
                return whole

    def _add_plain(
        self, whole: Parsed, text: PlainText, offset: int, zone: tzinfo, parse_on: Callable[..., Parsed]
    ) -> None:
        minutes = list(text.minutes(whole.consumed, self._own, with_ads=self._has_ads))
        kept: Kept = {}
        if minutes and (submit := _SUBMIT.search(text.data, whole.consumed, minutes[-1].end())):
            kept[submit.start() + 1] = 0
        for last in self._thin(whole, text, offset, minutes, zone, kept):
            start, end = whole.consumed, last.end()
            records = {at: kept.pop(at) for at in sorted(kept) if at < end}
            parse_next = partial(parse_on, offset=offset + start, state=whole.state, final=False)
            parsed = parse_next(b"".join(map(text.record_at, records)))
            if parsed.damage:  # an impossible date, which is reported with its offset
                parsed = parse_next(text.data[start:end])
            else:
                _add_votes(parsed.events, records.values())
            self._add(whole, parsed, end - start)

    def _thin(
        self, whole: Parsed, text: PlainText, offset: int, minutes: list[Minute], zone: tzinfo, kept: Kept
    ) -> Iterator[Minute]:
        """Fills `kept`. What is a repeat depends on the parser's state, so it stops after each minute that
        may bring news, for that to be parsed.
        """
        repeats: list[int] = []
        opens_run = True
        for minute, following in zip_longest(minutes, minutes[1:]):
            transfers = self._places_of_transfers(minute, offset, whole)
            places = transfers + [minute.start()] * opens_run
            news, its_repeats = self._witnesses(text, minute, whole.state, zone)
            # A ticket whose transfer is known can state another offset, so it votes for no other.
            repeats += sorted({*its_repeats}.difference(transfers))
            if opens_run := bool(news) or not _runs_on(minute, following):
                places += [*news, minute.end() - 1, _place_of_latest(minute)]
            for place in places:
                kept[text.start_of_record(place, minute)] = 0
            if opens_run and repeats:
                kept[repeats[0]] = 0
                kept[repeats[-1]] = sum(start not in kept for start in repeats[:-1])
                repeats = []
            is_new_day = following and following["hour"][:-3] != minute["hour"][:-3]  # or year
            if news or is_new_day or not following:
                yield minute

    def _places_of_transfers(self, minute: Minute, offset: int, whole: Parsed) -> list[int]:
        """If they are passed over, the parser's state is told so."""
        state, data = whole.state, minute.string
        if minute["zone"] or state.pending.skipped_transfers:
            return []
        is_early = state.clues.stated_offset is None or offset + minute.end() <= _BYTES_WITH_ALL_TRANSFERS
        if self._transfers is Transfers.ALL or (self._transfers and is_early):
            span = minute.start() - 1, minute.end()  # from the line end before its first record
            return [found.start() + 1 for mark in _TRANSFER_MARKS for found in mark.finditer(data, *span)]
        if state.pending.transfers or data.find(_OUTPUT, *minute.span()) >= 0:
            whole.state = replace(state, pending=replace(state.pending, skipped_transfers=True))
        return []

    def _witnesses(
        self, text: PlainText, minute: Minute, state: ParserState, zone: tzinfo
    ) -> tuple[list[int], list[int]]:
        """The starts of those that may bring news, or else of those that repeat the offset."""
        news = witnesses.ads_with_years(text, minute, state) if self._has_ads else []
        if state.pending.header or state.pending.rotated_at:  # the next event tells what it states
            news.append(minute.start())
        found: list[witnesses.Witness] = []
        if not minute["zone"]:
            found += witnesses.tickets(text, minute) if self._transfers else ()
            found += witnesses.ads_with_times(text, minute) if self._has_ads else ()
        if not found:
            return news, []
        starts, times = zip(*found, strict=True)
        usual = witnesses.times_that_repeat(minute, state, zone)
        if news or None in times or min(times) not in usual or max(times) not in usual:
            return [*news, *starts], []
        return [], list(starts)

    def _add(self, whole: Parsed, part: Parsed, length: int) -> None:
        if whole.first_event_offset is None:
            whole.first_event_offset = part.first_event_offset
        if part.state.pending.missed_transfers and not self.sighted.needs:
            is_first = whole.state.clues.stated_offset is None
            self.sighted.needs = Transfers.UNTIL_STATED if is_first else Transfers.ALL
        whole.events += self._sifted(part.events) if part.events else ()
        whole.headers += part.headers
        whole.damage += part.damage
        whole.consumed += length
        whole.state = part.state

    def _sifted(self, events: list[Event]) -> Iterator[Event]:
        """The job's own events, and stand-ins for those that tell a file's times, zone and schedd."""
        if not self._has_ads and JobAdInformation in map(type, events):
            self._has_ads = True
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


def _is_noop(event: Event) -> bool:
    return event.cluster == 0 and event.proc == 2**31 - 1


def _is_vote(dating: int | Guess | None) -> bool:
    return type(dating) is Guess and dating.stated is not None


def _add_votes(events: list[Event], skipped: Iterable[int]) -> None:
    for event, others in zip(events, skipped, strict=True):
        if others and type(guess := event.dating) is Guess and guess.stated:
            event.dating = replace(guess, stated=replace(guess.stated, count=1 + others))


def _runs_on(this: Minute, following: Minute | None) -> bool:
    """No zone changes its offset within a quarter hour."""
    if following is None or following["wanted"] is not None:
        return False
    earlier, later = int(this["minute"]), int(following["minute"])
    is_same_hour = following.group("hour", "zone") == this.group("hour", "zone")
    return is_same_hour and earlier < later and earlier // 15 == later // 15


def _place_of_latest(minute: Minute) -> int:
    return minute.string.index(max(_UP_TO_SECOND.findall(minute.string, *minute.span())), minute.start())
