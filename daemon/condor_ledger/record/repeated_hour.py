"""Settling which pass of the repeated daylight-saving hour an event is in, by its copies in other logs.

A quiet log gives no hint that the clock went back, so its events were dated to the first pass.
"""

from collections.abc import Collection, Iterable
from operator import attrgetter

from msgspec.structs import replace

from condor_ledger.events.model import Event
from condor_ledger.record.merge import kind_of

_OR_LATER_BY = attrgetter("or_later_by")


def is_ambiguous(events: Iterable[Event]) -> bool:
    """A copy that is still to come can move such events by an hour."""
    return any(map(_OR_LATER_BY, events))


def follow_copies(sequence: list[Event], others: Collection[list[Event]]) -> list[Event]:
    """Once another log holds an event only in the second pass, the rest of that hour is in it too."""
    own = {(kind_of(event), event.time) for event in sequence}
    theirs = [{(kind_of(event), event.time) for event in other} for other in others]
    settled, moved_until = [], 0
    for event in sequence:
        if shift := event.or_later_by:
            now, later = (kind_of(event), event.time), (kind_of(event), event.time + shift)
            if later not in own and any(later in other and now not in other for other in theirs):
                moved_until = event.time + shift
            if event.time < moved_until:
                event = replace(event, time=event.time + shift, or_later_by=0)
        settled.append(event)
    return settled
