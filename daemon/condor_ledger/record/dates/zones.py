"""Which zone a log was written in, and moving its events there from the one that they were read in.

Events are stored as they were read. They are moved each time that they are folded, so what a log states later
also dates what came before, and the record does not depend on when that was read.

A zone is wanted, not one offset, because a log can span a change of daylight saving. Each statement is a
vote for every zone that had its offset at its time. A header's votes count first, since owners have a say in
all the others. The zone that the log was read in wins a tie. Several zones usually share the win, and they
can differ in a season that no statement covers. Such times are marked as guesses.

It goes wrong where most of a log's statements are wrong alike, as when its one job ran on a host whose clock
was an hour off.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.events.model import Event, Guess, StatedOffset
from condor_ledger.events.timestamps import QUARTER_HOUR

_DATING = attrgetter("dating")


class Stamp(NamedTuple):
    """An event's time as it was read."""

    time: int
    dating: int | Guess


class Era(NamedTuple):
    """A stretch, by the log's own clock, with an offset that the log's zone does not explain."""

    since: int
    until: int | None
    offset: int


class Uncertainty(NamedTuple):
    """What is uncertain about the times of some events."""

    year: bool = False
    zone: bool = False
    hour: bool = False  # a copy that is still to come can move one to the repeated hour's second pass

    @property
    def inferred(self) -> tuple[str, ...]:
        return ("year",) * self.year + ("zone",) * self.zone

    def covers(self, other: "Uncertainty") -> bool:
        return self.year >= other.year and self.zone >= other.zone


CERTAIN = Uncertainty()


class Dating(Struct, frozen=True, cache_hash=True):
    """What is known of one log's zone and year. The default is nothing."""

    confirmed: bool = False  # it was read in the right zone
    zones: tuple[tzinfo, ...] = ()  # else those that it can be of, the likeliest first
    eras: tuple[Era, ...] = ()  # newest first
    year_confirmed: bool = False

    def date(self, events: Sequence[Event]) -> Sequence[Event]:
        """The events at their true times."""
        if not (self.zones or self.eras):
            return events
        return [self._moved(event) for event in events]

    def time_of(self, stamp: Stamp) -> int:
        if not (self.zones or self.eras):
            return stamp.time
        return self._moved(Event(0, 0, 0, stamp.time, None, stamp.dating)).time

    def uncertainty(self, dated: Sequence[Event]) -> Uncertainty:
        year = zone = hour = False
        for guess in set(map(_DATING, dated)):
            if type(guess) is Guess:
                year, zone, hour = year or guess.year, zone or guess.zone, hour or guess.or_later_by > 0
            elif guess:
                hour = True
        if zone and (self.zones or self.eras):
            stamps = (e.time + e.dating.offset for e in dated if type(e.dating) is Guess and e.dating.zone)
            zone = any(map(self._is_unsure_at, stamps))
        elif self.confirmed:
            zone = False
        year = year and not self.year_confirmed
        return Uncertainty(year, zone, hour) if year or zone or hour else CERTAIN

    def _is_unsure_at(self, wall_clock: int) -> bool:
        if self.eras and self._era_at(wall_clock):
            return True
        return not (_offsets(self, wall_clock // QUARTER_HOUR)[2] if self.zones else self.confirmed)

    def _era_at(self, wall_clock: int) -> Era | None:
        eras = (era for era in self.eras if era.since <= wall_clock)
        return next((era for era in eras if era.until is None or wall_clock < era.until), None)

    def _moved(self, event: Event) -> Event:
        guess = event.dating
        if type(guess) is not Guess or not guess.zone:
            return event
        wall_clock = event.time + guess.offset
        if self.eras and (era := self._era_at(wall_clock)):
            first = second = era.offset
        elif self.zones:
            first, second, _ = _offsets(self, wall_clock // QUARTER_HOUR)
        else:
            return event
        if first > second and (guess.stepped_back or guess.last_stated == second):
            first = second
        return replace(
            event, time=wall_clock - first, dating=_guess(first, guess.year, max(0, first - second))
        )


def moved(event: Event, seconds: int) -> Event:
    """The event that much later, for good. Its stamp stays what it was."""
    guess = event.dating
    dating = replace(guess, offset=guess.offset - seconds, or_later_by=0) if type(guess) is Guess else 0
    return replace(event, time=event.time + seconds, dating=dating)


def rests_on_guess(events: Iterable[Event]) -> bool:
    """Whether any was read in a zone or a year that nobody gave."""
    return Guess in map(type, map(_DATING, events))


@lru_cache(maxsize=64)
def _guess(offset: int, year: bool, or_later_by: int) -> Guess:
    return Guess(offset, True, year, or_later_by)


@lru_cache(maxsize=8192)
def _offsets(dating: Dating, quarter_hour: int) -> tuple[int, int, bool]:
    """The likeliest zone's offset in the first and the second pass, and whether the others have the same."""
    as_utc = datetime.fromtimestamp(quarter_hour * QUARTER_HOUR, UTC)
    passes = [as_utc, as_utc.replace(fold=1)]
    likeliest, *others = (
        [int(as_utc.timestamp() - each.replace(tzinfo=zone).timestamp()) for each in passes]
        for zone in dating.zones
    )
    return likeliest[0], likeliest[1], all(other == likeliest for other in others)


Zones = Callable[[], Sequence[tzinfo]]  # every zone, the likeliest first

_DAY = 86400
_WEEK = 7 * _DAY
_MOST_TALLIES = 1000  # of one file, so that a forged one cannot fill the memory
_BORROWED_VOTES = 2  # both times are the submit host's, and nothing can come between them
_DATING, _CLUSTER, _TIME = attrgetter("dating"), attrgetter("cluster"), attrgetter("time")


class Votes(Struct, array_like=True):
    """The statements of one kind and one offset within a week."""

    offset: int
    agrees: bool
    in_header: bool
    borrowed: bool  # from the queue or another log. A job repeats it at each fold, so it is not counted
    first: int
    last: int
    count: int


class FileClock(Struct, omit_defaults=True):
    """What is known of the local stamps of one file. This is a storage format: add fields with defaults."""

    first: Stamp
    last: Stamp
    clusters: tuple[int, int]  # the lowest and highest, which make its jobs quick to find
    votes: list[Votes] = []
    year_is_guess: bool = False
    year_confirmed: bool = False

    def add(self, events: Sequence[Event]) -> None:
        latest = max(events, key=_TIME)
        if latest.time > self.last.time:
            self.last = Stamp(latest.time, latest.dating)
        clusters = {*self.clusters, *map(_CLUSTER, events)}
        self.clusters = min(clusters), max(clusters)
        for guess in map(_DATING, events):
            if type(guess) is Guess:
                self.year_is_guess |= guess.year
                self.year_confirmed |= guess.confirms_year
                if guess.stated:
                    self.vote(guess.stated)

    def true_time(self, time: int, dating: Dating) -> int:
        """Of an end of a gap, which was read much as the first event of the file was."""
        return dating.time_of(Stamp(time, self.first.dating))

    def uncertainty(self, dating: Dating) -> Uncertainty:
        """About the times of its first and last event."""
        ends = [Event(0, 0, 0, stamp.time, None, stamp.dating) for stamp in (self.first, self.last)]
        return dating.uncertainty(dating.date(ends))

    def vote(self, stated: StatedOffset, *, borrowed: bool = False) -> bool:
        """Returns whether that was news."""
        kind = stated.offset, stated.agrees, stated.in_header, borrowed
        time = stated.time - stated.time % QUARTER_HOUR  # no zone changes in between
        for votes in reversed(self.votes):
            same_week = votes.first // _WEEK == time // _WEEK
            if same_week and (votes.offset, votes.agrees, votes.in_header, votes.borrowed) == kind:
                is_news = not (borrowed and votes.first <= time <= votes.last)
                votes.first, votes.last = min(votes.first, time), max(votes.last, time)
                votes.count += 0 if borrowed else stated.count
                return is_news
        if len(self.votes) >= _MOST_TALLIES:
            return False
        self.votes.append(Votes(*kind, time, time, _BORROWED_VOTES if borrowed else stated.count))
        return True


def dating_of(clocks: Sequence[FileClock], zones: Zones) -> Dating:
    """How to date the events of a log whose files these are."""
    votes = [each for clock in clocks for each in clock.votes]
    year = any(clock.year_is_guess for clock in clocks) and any(
        clock.year_confirmed or any(each.borrowed for each in clock.votes) for clock in clocks
    )
    agreeing = [each for each in votes if each.agrees]
    if len(agreeing) == len(votes):  # the usual case, which loads no zones
        return Dating(confirmed=bool(votes), year_confirmed=year)

    votes = [each for each in votes if each.agrees or _fitting(each, zones)]
    winners, score = _winners(votes, zones)
    # Once a header agrees, owners' statements can only tell of a season of which nothing else does.
    if any(each.in_header for each in agreeing):
        winners = [zone for zone in winners if all(zone in _fitting(each, zones) for each in agreeing)]
    if not winners or score <= _score(agreeing):
        return Dating(bool(agreeing), (), _eras(votes, agreeing), year)
    explained = [each for each in votes if winners[0] in _fitting(each, zones)]
    return Dating(False, tuple(winners), _eras(votes, explained), year)


def _score(votes: Sequence[Votes]) -> tuple[int, int]:
    return sum(each.count for each in votes if each.in_header), sum(each.count for each in votes)


def _winners(votes: list[Votes], zones: Zones) -> tuple[list[tzinfo], tuple[int, int]]:
    by_header: Counter[tzinfo] = Counter()
    by_all: Counter[tzinfo] = Counter()
    offsets: Counter[tzinfo] = Counter()
    for each in votes:
        for zone in _fitting(each, zones):
            by_header[zone] += each.in_header * each.count
            by_all[zone] += each.count
            offsets[zone] += each.offset * each.count
    score = max(((by_header[zone], count) for zone, count in by_all.items()), default=(0, 0))
    winners = [zone for zone in zones() if zone in by_all and (by_header[zone], by_all[zone]) == score]
    # A late event makes an offset look larger, never smaller.
    return sorted(winners, key=offsets.__getitem__), score


def _eras(votes: list[Votes], explained: list[Votes]) -> tuple[Era, ...]:
    """Where the host was set to another zone for a while: headers say so, or all jobs for over a day."""
    has_headers = any(each.in_header for each in votes)
    eras = set()
    for each in votes:
        if not (each.in_header if has_headers else each.last - each.first > _DAY):
            continue
        later = [other.first for other in explained if other.last >= each.first]
        if (until := min(later, default=None)) is None or until > each.last:
            eras.add(Era(each.first + each.offset, until and until + each.offset, each.offset))
    return tuple(sorted(eras, key=attrgetter("since", "offset"), reverse=True))


def _fitting(votes: Votes, zones: Zones) -> frozenset[tzinfo]:
    return _zones_at(votes.first, votes.offset, zones) & _zones_at(votes.last, votes.offset, zones)


@lru_cache(maxsize=4096)
def _zones_at(time: int, offset: int, zones: Zones) -> frozenset[tzinfo]:
    ahead = timedelta(seconds=offset)
    return frozenset(zone for zone in zones() if datetime.fromtimestamp(time, zone).utcoffset() == ahead)


def clock_for(events: Iterable[Event], first: Stamp, last: Stamp) -> FileClock | None:
    """A clock for a file from the time that these events give it a need for one."""
    guessed = next((event for event in events if type(event.dating) is Guess), None)
    return FileClock(first, last, (guessed.cluster, guessed.cluster)) if guessed else None
