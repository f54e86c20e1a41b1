"""How far a user's own log is believed: for the user's own jobs, where no trusted log was looking.

What it says there goes into the record unchecked, so an owner can falsify that part of their own history.
They cannot move a limit by it: rules judge `Job.vouched`, which is folded without any user's log.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

from condor_ledger.events.model import Event, JobAdInformation
from condor_ledger.record.attributes import look_up
from condor_ledger.record.identity import Identity
from condor_ledger.record.model import Span
from condor_ledger.record.observations import ON_A_SLOT, Observed
from condor_ledger.record.schedds import Schedd
from condor_ledger.record.segments import Chain, Segment, is_noop_stand_in

CoveredTime = tuple[float, float, tuple[Span, ...]]  # from, to, gaps


def accepted(segment: Segment, job: Identity, global_logs: Sequence[Chain]) -> list[Event]:
    """The events of an untrusted segment that count."""
    account = segment.chain.owner
    if _owners(job) | {segment.owner or account} != {account}:
        return []
    events = [event for event in segment.events if not _names_another(event, account)]
    stretches = list(_covered(job, global_logs))
    # An event is no older than those before it in its file, whatever date it gives.
    written_at = accumulate((event.time for event in events), max)
    return [event for event, time in zip(events, written_at, strict=True) if not _within(time, stretches)]


def _owners(job: Identity) -> set[str]:
    """Whose job it is. Until something trusted says so, everyone who claims it: rivals cancel out."""
    known = {segment.owner for segment in job.segments if segment.chain.trusted and segment.owner}
    return known or {segment.chain.owner for segment in job.segments if not segment.chain.trusted}


def _names_another(event: Event, account: str) -> bool:
    return isinstance(event, JobAdInformation) and look_up(event.attributes, "Owner") not in (None, account)


def _covered(job: Identity, global_logs: Sequence[Chain]) -> Iterator[CoveredTime]:
    covering = [other for other in job.segments if other.chain.trusted and other.queued_at is None]
    for segment in covering:
        chain = segment.chain
        last_at = chain.last_at if chain.is_global else segment.events[-1].time
        start = -math.inf if segment.submit else segment.first_at - 1
        yield start, math.inf if chain.followed_since else last_at or 0, chain.gaps
    if is_noop_stand_in(job.segments[0].events[0]):
        return  # DAGMan writes these itself, so no global log has them
    for chain in global_logs:
        watched = any(segment.chain is chain for segment in covering)
        if chain.first_at is None or _had_shadow_before(job, chain.first_at):
            continue
        if watched or _passes_for(job.schedd, chain.schedd):
            yield chain.first_at, math.inf if chain.followed_since else chain.last_at or 0, chain.gaps


def _had_shadow_before(job: Identity, time: int) -> bool:
    """A shadow that started before EVENT_LOG was set never writes to it."""
    looks = (event for other in job.segments if other.chain.is_queue for event in other.events)
    return any(
        isinstance(look, Observed) and look.status in ON_A_SLOT and (look.status_since or math.inf) <= time
        for look in looks
    )


def _passes_for(claimed: Schedd, covered: Schedd) -> bool:
    """A user's log can give any schedd's name or none, so it must show itself to be of another."""
    by_default_name = claimed.name is not None and covered.name is None and claimed.name == covered.alias
    return by_default_name or claimed.same_as(covered) is not False


def _within(time: int, stretches: list[CoveredTime]) -> bool:
    # The ends are left out: a log may hold only some of the events of its first and last second.
    return any(
        start < time < end and not any(after <= time <= before for after, before in gaps)
        for start, end, gaps in stretches
    )
