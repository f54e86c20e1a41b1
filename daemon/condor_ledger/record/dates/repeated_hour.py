"""Settling which pass of the repeated daylight-saving hour an event is in, by the job's other evidence.

A quiet log gives no hint that the clock went back, so its events were dated to the first pass.
"""

from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

from condor_ledger.events.model import Event, FileTransfer, Guess, JobAdInformation, Submit, Terminated
from condor_ledger.events.utc_offsets import created_at, offset_between
from condor_ledger.record.attributes import look_up
from condor_ledger.record.dates.zones import moved
from condor_ledger.record.merge import kind_of
from condor_ledger.record.observations import Observed

_DATING = attrgetter("dating")
_AT_ONCE_SECONDS = 30


def is_ambiguous(events: Sequence[Event]) -> bool:
    """Evidence that is still to come can move such events by an hour."""
    return any(each.or_later_by if type(each) is Guess else each for each in set(map(_DATING, events)))


def settle_passes(sequence: Sequence[Event], others: Collection[Sequence[Event]]) -> list[Event]:
    """Once anything shows an event to be in the second pass, the rest of that hour is in it too."""
    own = {(kind_of(event), event.time) for event in sequence}
    theirs = [{(kind_of(event), event.time) for event in other} for other in others]
    seen = [event for other in others for event in other if isinstance(event, Observed)]
    settled, moved_until = [], 0
    for index, event in enumerate(sequence):
        if shift := event.or_later_by:
            now, later = (kind_of(event), event.time), (kind_of(event), event.time + shift)
            if (
                (later not in own and any(later in other and now not in other for other in theirs))
                or _leads_into_second_pass(event, sequence[index + 1 : index + 5])
                or (type(event) is Submit and _was_queued_at(event.time + shift, seen))
            ):
                moved_until = event.time + shift
            if event.time < moved_until:
                event = moved(event, shift)
        settled.append(event)
    return settled


def _leads_into_second_pass(event: Event, following: Iterable[Event]) -> bool:
    """An event that states UTC is stamped with the one that triggered it, or just after the output came."""
    return any(
        0 <= other.time - event.time - event.or_later_by <= _AT_ONCE_SECONDS
        for other in following
        if (isinstance(other, JobAdInformation) and other.trigger == event.number)
        or (isinstance(other, Terminated) and isinstance(event, FileTransfer))
    )


def _was_queued_at(time: int, seen: Iterable[Observed]) -> bool:
    times = (created_at(look_up(each.attributes, "GlobalJobId"), each.queued_at, each.proc) for each in seen)
    return any(offset_between(time, created) == 0 for created in times)
