"""Recognising, without folding again, that a log only repeats what another has just told."""

from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from condor_ledger.events.model import Event
from condor_ledger.record.aligning import DAYLIGHT_SAVING_STEPS
from condor_ledger.record.merge import Kind, kind_of

# A log that is further behind than this costs one fold from the start.
_MOST_EVENTS_BEHIND = 256


class Backlog:
    """The events of a job that were folded after the last one that some log holds."""

    def __init__(self, after: int) -> None:
        self._after = after  # up to this second, the occurrence numbers are unknown
        self._events: deque[Event] = deque()
        self._passed: set[tuple[Kind, int]] = set()

    def add(self, events: Sequence[Event]) -> None:
        self._events += events
        while len(self._events) > _MOST_EVENTS_BEHIND:
            self._after = max(self._after, self._events.popleft().time)

    def is_an_hour_off(self, events: Sequence[Event]) -> bool:
        """Whether one may be a copy that was read on the wrong side of a change of daylight saving."""
        times = {event.time + step for event in events for step in DAYLIGHT_SAVING_STEPS}
        return any(event.time in times for event in self._events)

    def repeated_by(self, events: Sequence[Event]) -> bool:
        """Whether these add neither a field nor an order. If they do, the backlog is of no further use."""
        for event in events:
            which = kind_of(event), event.time
            if event.time <= self._after or which in self._passed:
                return False
            self._after = event.time - 1
            self._passed = {passed for passed in self._passed if passed[1] >= event.time}
            while self._events and (next_up := (kind_of(self._events[0]), self._events[0].time)) != which:
                self._passed.add(next_up)
                self._events.popleft()
            if not self._events:
                return False
            if replace(self._events.popleft(), millis=event.millis, dating=event.dating) != event:
                return False
        return True
