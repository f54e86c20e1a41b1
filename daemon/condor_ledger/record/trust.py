"""How far a user's own log is believed: for the user's own jobs, where no trusted log was looking."""

import math
from collections.abc import Iterator, Sequence

from condor_ledger.events.model import Event
from condor_ledger.record.identity import Identity
from condor_ledger.record.model import Span
from condor_ledger.record.segments import Chain, Segment, is_noop_stand_in

Stretch = tuple[float, float, tuple[Span, ...]]  # from, to, gaps


def believed(segment: Segment, job: Identity, global_logs: Sequence[Chain]) -> list[Event]:
    """The events of an untrusted segment that count."""
    owners = {other.owner for other in job.segments if other.chain.trusted} | {segment.owner}
    if owners - {None, segment.chain.owner}:
        return []
    stretches = list(_covered(job, global_logs))
    return [event for event in segment.events if not _within(event.time, stretches)]


def _covered(job: Identity, global_logs: Sequence[Chain]) -> Iterator[Stretch]:
    witnesses = [other for other in job.segments if other.chain.trusted and other.queued_at is None]
    for segment in witnesses:
        chain = segment.chain
        last_at = chain.last_at if chain.is_global else segment.events[-1].time
        yield segment.first_at - 1, math.inf if chain.followed_since else last_at or 0, chain.gaps
    if is_noop_stand_in(job.segments[0].events[0]):
        return  # DAGMan writes these itself, so no global log has them
    for chain in global_logs:
        watched = any(segment.chain is chain for segment in witnesses)
        if chain.first_at is not None and (watched or chain.schedd.same_as(job.schedd)):
            yield chain.first_at, math.inf if chain.followed_since else chain.last_at or 0, chain.gaps


def _within(time: int, stretches: list[Stretch]) -> bool:
    # The ends are left out: a log may hold only some of the events of its first and last second.
    return any(
        start < time < end and not any(after <= time <= before for after, before in gaps)
        for start, end, gaps in stretches
    )
