"""Putting the times of a job that lived through a step of the host's clock onto one clock.

How it works. The steps cut time into eras. Events are stored with their stamps as written, and each fold
moves them by the steps between their era and the one in which the job left the queue, or else the present
one. So no difference between two of a job's times, or between one and now, holds a step, and a job that ended
before a step keeps its stamps. After a step back the clock shows the same times again. An event is of the
first era that fits its stamp, unless it was marked with a later one when it was read.

What it assumes. The schedd and the shadows stamp their events by the clock that stepped.

How it can fail. If a log was unread for longer than the size of the step, some stamps fit both sides of it.
The record takes the later reading. If such an event ends a stretch of running, rules take the step off it.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from enum import StrEnum
from itertools import accumulate, pairwise
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.durations import format_limit
from condor_ledger.events.model import Event, Guess, HistoryAd
from condor_ledger.record.dates.zones import moved
from condor_ledger.record.observations import OBSERVATIONS

S = TypeVar("S", bound=Struct)

# The fields that hold an ad's dates. QDate is not among them, as it names the job.
_DATES = (
    *("status_since", "start_date", "executing_date", "started_at"),
    *("saved_at", "suspended_since", "transferring_since", "disconnected_since"),
    *("created_at", "uploaded_at", "vacated_at"),
)
_ROUNDING_SECONDS = 1
_LONGEST_WRITE_SECONDS = 20  # by which the stamps in a log can be out of order
_SAME_MOMENT_SECONDS = 60  # between a date in an ad and the stamp on its event


class StepKind(StrEnum):
    HOST = "host"  # HTCondor's clock stepped
    DAEMON = "daemon"  # the daemon's own clock moved against the schedd's
    REBOOT = "reboot"  # a long time between two boots, which nothing could measure


class ClockStep(Struct, frozen=True, omit_defaults=True):
    kind: StepKind
    since: int  # it came between these two times, by the clock as it was before
    until: int
    seconds: int
    read_before: frozenset[int] = frozenset()  # stamps in the catalog that are from before it

    @property
    def found_at(self) -> int:
        return self.until + (0 if self.kind is StepKind.DAEMON else self.seconds)

    def explain(self) -> str:
        size, way = format_limit(abs(self.seconds)), "forward" if self.seconds > 0 else "back"
        if self.kind is StepKind.HOST:
            return f"the host's clock stepped {way} by {size}, which counts as no job's time"
        if self.kind is StepKind.DAEMON:
            return f"the daemon's own clock stepped {way} by {size}; it goes by the host's, which did not"
        return f"the clock shows {size} between two boots, which counts for rules but not for retention"


class Eras:
    """Era n ends with the host's step n, and the last era is the present one."""

    def __init__(self, steps: Iterable[ClockStep] = ()) -> None:
        self.steps = list(steps)
        self._steps = [step for step in self.steps if step.kind is StepKind.HOST]
        self.present = len(self._steps)
        # What is added to a stamp of each era to give the time by the present clock.
        self.shifts = list(accumulate((step.seconds for step in self._steps[::-1]), initial=0))[::-1]
        starts = [-math.inf, *(step.since + step.seconds - _ROUNDING_SECONDS for step in self._steps)]
        ends = [*(step.until + _ROUNDING_SECONDS for step in self._steps), math.inf]
        self._spans = list(zip(starts, ends, strict=True))
        self._plain_after = max([starts[-1], *ends[:-1]])

    def is_plain(self, stamps: Iterable[int]) -> bool:
        """Whether they can only be of the present era."""
        return not self.present or all(stamp > self._plain_after for stamp in stamps)

    def is_move(self, seconds: int) -> bool:
        """Whether the steps can move a job by this much from one fold to the next."""
        return not set(self.shifts).isdisjoint(shift + seconds for shift in self.shifts)

    def mark(self, events: list[Event], stamps: Sequence[int], since: float, now: float) -> list[Event]:
        """Add what stamps cannot tell to the events of one file, which were written between two times."""
        eras, bound = [], now + _ROUNDING_SECONDS
        for stamp in stamps[::-1]:
            eras.append(era := self._latest(stamp, bound))
            bound = min(now + _ROUNDING_SECONDS, stamp + self.shifts[era] + _LONGEST_WRITE_SECONDS)
        marked = []
        for event, stamp, era in zip(events, stamps, eras[::-1], strict=True):
            fitting, earlier_by = self._fitting(stamp), 0
            if type(event) in OBSERVATIONS:
                era = self.present
            else:
                readings = (stamp + self.shifts[each] for each in fitting)
                possible = [time for time in readings if time >= since - _LONGEST_WRITE_SECONDS]
                since = max(since, min(possible, default=since))
                earlier_by = max(
                    0, stamp + self.shifts[era] - min(possible, default=stamp + self.shifts[era])
                )
            marked.append(_marked(event, era, earlier_by) if earlier_by or era != fitting[0] else event)
        return marked

    def era_of(self, stored: Event, stamp: int) -> int:
        mark = stored.dating.era if type(stored.dating) is Guess else None
        return self._fitting(stamp)[0] if mark is None else min(mark, self.present)

    def move(self, event: Event, era: int, to_era: int) -> Event:
        if type(event.dating) is Guess and event.dating.era is not None:
            event = _marked(event, None, 0)
        if era >= to_era or not (seconds := self.shifts[era] - self.shifts[to_era]):
            return event
        event = moved(event, seconds)
        has_dates = type(event) in OBSERVATIONS or type(event) is HistoryAd
        return with_dates(event, lambda date: date + seconds) if has_dates else event

    def in_its_era(self, ad: HistoryAd, era: int, known: Collection[int]) -> HistoryAd:
        """An ad's dates can be from before a step. Each gets the latest reading that precedes the ad, unless
        another is among the `known` times, which are by the present clock.
        """

        def reading(date: int) -> int:
            readings = [
                date + self.shifts[each] - self.shifts[era] for each in self._fitting(date) if each <= era
            ]
            possible = [each for each in readings if each <= ad.time] or [min(readings, default=date)]
            return max(possible, key=lambda each: (each + self.shifts[era] in known, each))

        return with_dates(ad, reading)

    def time_of(self, stamp: int, now: float = math.inf, known: Iterable[int | None] = ()) -> int:
        """A stamp by the present clock: the reading that is close to a known time, or else the latest."""
        if self.is_plain([stamp]):
            return stamp
        readings = [stamp + self.shifts[era] for era in self._fitting(stamp)]
        near = [(abs(reading - time), -reading) for time in known if time for reading in readings]
        # After a small step, a wrong reading is often close to a known time by chance.
        apart = min((b - a for a, b in pairwise(sorted(set(readings)))), default=0)
        if near and min(near)[0] <= min(_SAME_MOMENT_SECONDS, apart / 20):
            return -min(near)[1]
        return stamp + self.shifts[self._latest(stamp, now + _ROUNDING_SECONDS)]

    def time_in_catalog(self, stamp: int) -> int:
        """The same for a log's first or last time, or the end of a gap."""
        if self.is_plain([stamp]):
            return stamp
        last = next((n for n, step in enumerate(self._steps) if stamp in step.read_before), self.present)
        eras = [era for era in self._fitting(stamp) if era <= last] or [last]
        return stamp + max(self.shifts[era] for era in eras)

    def widest_gap(self, after: int, before: int) -> tuple[int, int]:
        """By the present clock. After a step back, nothing tells on which side of it a gap began."""
        start = after and after + min(self.shifts[era] for era in self._fitting(after))
        # No gap is stored as ending before it began, so an empty one can hold a step back.
        end = self.time_of(before) if before == after else self.time_in_catalog(before)
        return start, max(start, end)

    def earliest(self, stamp: int) -> int:
        """The least that any fold can move this stamp to."""
        if self.is_plain([stamp]):
            return stamp
        return stamp + min(self.shifts[era] - max(self.shifts[era:]) for era in self._fitting(stamp))

    def ages(self, now: float) -> list[tuple[ClockStep, float]]:
        """Each step with the time that has surely passed since, newest first."""
        aged = []
        for step in reversed(self.steps):
            aged.append((step, max(0, now - step.found_at)))
            now -= 0 if step.kind is StepKind.DAEMON else step.seconds
        return aged

    def surely_before(self, now: float, seconds: float) -> float:
        """Whatever is stamped earlier than this is that many seconds old, in any era."""
        recent = (step for step, age in self.ages(now) if age < seconds and step.kind is not StepKind.DAEMON)
        return now - seconds - sum(max(0, step.seconds) for step in recent)

    def _fitting(self, stamp: int) -> list[int]:
        """The eras in which the clock can have shown this time, or else those that come closest."""
        misses = [max(start - stamp, stamp - end, 0) for start, end in self._spans]
        least = min(misses)
        return [era for era, miss in enumerate(misses) if miss == least]

    def _latest(self, stamp: int, bound: float) -> int:
        def lateness(era: int) -> tuple[float, int, int]:
            return min(0, bound - stamp - self.shifts[era]), self.shifts[era], era

        return max(self._fitting(stamp), key=lateness)


NO_STEPS = Eras()


def with_dates(told: S, change: Callable[[int], int]) -> S:
    """An ad, or an observation of one, with each date changed."""
    dates = {name: change(date) for name in _DATES if (date := getattr(told, name, None))}
    if figures := getattr(told, "figures", None):
        told = replace(told, figures=with_dates(figures, change))
    return replace(told, **dates)


def _marked(event: Event, era: int | None, or_earlier_by: int) -> Event:
    guess = event.dating
    if not isinstance(guess, Guess):
        guess = Guess(0, zone=False, or_later_by=guess)
    guess = replace(guess, era=era, or_earlier_by=or_earlier_by)
    says_no_more = guess == Guess(0, zone=False, or_later_by=guess.or_later_by)
    return replace(event, dating=guess.or_later_by if says_no_more else guess)
