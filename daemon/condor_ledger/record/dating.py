"""Moving a log's events from the zone that they were read in to the one that it was written in.

Events are stored as they were read. They are moved each time that they are folded, so what a log states later
also dates what came before, and the record does not depend on when that was read.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.events.model import Event, Guess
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


class Doubts(NamedTuple):
    """What is uncertain about the times of some events."""

    year: bool = False
    zone: bool = False
    hour: bool = False  # a copy that is still to come can move one to the repeated hour's second pass

    @property
    def inferred(self) -> tuple[str, ...]:
        return ("year",) * self.year + ("zone",) * self.zone

    def covers(self, other: "Doubts") -> bool:
        return self.year >= other.year and self.zone >= other.zone


NO_DOUBTS = Doubts()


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

    def doubts(self, dated: Sequence[Event]) -> Doubts:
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
        return Doubts(year, zone, hour) if year or zone or hour else NO_DOUBTS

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
