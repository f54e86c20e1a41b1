"""Sorting the segments of a much used job id into small groups, so that `align` need not try every pair."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from condor_ledger.events.model import Event, Guess
from condor_ledger.events.timestamps import QUARTER_HOUR
from condor_ledger.record.merge import kind_of
from condor_ledger.record.segments import Segment
from condor_ledger.record.time_index import FEW_JOBS


def possible_copies(segments: Sequence[Segment]) -> list[list[Segment]]:
    """In groups, such that no segment can be dated by one of another group."""
    logged = [segment for segment in segments if segment.queued_at is None]
    if len({segment.chain for segment in logged}) < 2:
        return []
    if len(logged) <= FEW_JOBS:
        return [logged]
    # Two segments with submit events are compared by those alone. One without is compared by any event.
    submits = [segment.submit for segment in logged if segment.submit]
    headless = [event for segment in logged if not segment.submit for event in segment.events]
    stamp_of = _common_stamp([e for segment in logged for e in segment.events] if headless else submits)
    wanted = {(kind_of(event), stamp_of(event)) for event in (*submits, *headless)}
    compared = (segment.events if headless else segment.events[:1] for segment in logged)
    return _linked(logged, (wanted & {(kind_of(e), stamp_of(e)) for e in events} for events in compared))


def _common_stamp(events: Sequence[Event]) -> Callable[[Event], int | None]:
    """Copies have the same local stamp, or at least differ by whole quarter hours."""
    stamps: dict[int, int] = {}
    for event in events:
        stamp = _local_stamp(event)
        if stamp is None or stamps.setdefault(event.time, stamp) != stamp:
            return lambda event: event.time % QUARTER_HOUR
    return _local_stamp


def _local_stamp(event: Event) -> int | None:
    return event.time + event.dating.offset if type(event.dating) is Guess and event.dating.zone else None


def _linked(segments: Sequence[Segment], marks: Iterable[Iterable[Hashable]]) -> list[list[Segment]]:
    """Segments that share a mark are in one group, where they keep their order."""
    leaders = {segment: segment for segment in segments}

    def leader_of(segment: Segment) -> Segment:
        while (above := leaders[segment]) is not segment:
            leaders[segment], segment = leaders[above], above
        return segment

    first_with: dict[Hashable, Segment] = {}
    for segment, own in zip(segments, marks, strict=True):
        for mark in own:
            leaders[leader_of(segment)] = leader_of(first_with.setdefault(mark, segment))
    groups: dict[Segment, list[Segment]] = {}
    for segment in segments:
        groups.setdefault(leader_of(segment), []).append(segment)
    return list(groups.values())
