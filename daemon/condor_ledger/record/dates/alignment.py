"""Dating a job's events by its copies in another log or by its ad, and spotting a job that was misdated.

A log is dated only by one that is at least as trusted, and a user's only by the same user's or a trusted one.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

from condor_ledger.events.model import (
    Event,
    Guess,
    HistoryAd,
    ImageSize,
    JobAdInformation,
    StatedOffset,
    Submit,
)
from condor_ledger.events.timestamps import QUARTER_HOUR
from condor_ledger.events.utc_offsets import WIDEST_ZONE_DIFFERENCE, created_at, offset_between
from condor_ledger.record.attributes import look_up
from condor_ledger.record.dates.zones import Uncertainty, moved
from condor_ledger.record.merge import EventKind, kind_of
from condor_ledger.record.model import Job
from condor_ledger.record.observations import Observed
from condor_ledger.record.schedds import is_named_after, schedd_at, schedd_name_in
from condor_ledger.record.segments import Chain, EventChunk, Segment

DAYLIGHT_SAVING_STEPS = (3600, -3600, 1800, -1800)
_DATED_BY = (Submit, Observed, HistoryAd)


def borrowed_offsets(chunks: Sequence[EventChunk]) -> Iterator[tuple[EventChunk, StatedOffset]]:
    """The offsets that one job id shows for its files. They go on to date the other jobs of those files."""
    if all(chunk.chain is chunks[0].chain for chunk in chunks):
        return
    marks = [(chunk, event) for chunk in chunks for event in chunk.events if type(event) in _DATED_BY]
    marks = [mark for index, mark in enumerate(marks) if type(mark[1]) is not HistoryAd or index < 8]
    for (chunk, submit), (other, event) in permutations(marks[-64:], 2):
        guess = submit.dating
        if type(submit) is not Submit or type(guess) is not Guess or not _may_date(other.chain, chunk.chain):
            continue
        wall_clock, utc = submit.time + guess.offset, _time_of_submit(submit, other.chain, event)
        offset = offset_between(wall_clock, utc)
        if utc is None or offset is None or (type(event) is Submit and wall_clock != utc + offset):
            continue
        agrees = offset in (guess.offset, guess.offset - guess.or_later_by)
        if guess.zone or agrees:
            yield chunk, StatedOffset(utc, offset, agrees)


def _time_of_submit(submit: Submit, chain: Chain, event: Event) -> int | None:
    if isinstance(event, Observed):
        if schedd_at(submit.address).same_as(chain.schedd) is False:
            return None
        return created_at(look_up(event.attributes, "GlobalJobId"), event.queued_at, event.proc)
    if isinstance(event, HistoryAd):
        global_job_id = look_up(event.attributes, "GlobalJobId")
        is_its_schedd = is_named_after(schedd_name_in(str(global_job_id)), schedd_at(submit.address))
        return created_at(global_job_id, event.queued_at, event.proc) if is_its_schedd else None
    return event.time if not event.dating and _is_same_submit(submit, event) else None


def _is_same_submit(submit: Submit, other: Event) -> bool:
    return type(other) is Submit and (other.address, other.dag_node) == (submit.address, submit.dag_node)


def _may_date(source: Chain, chain: Chain) -> bool:
    return source is not chain and (source.trusted or (not chain.trusted and source.owner == chain.owner))


def align(segments: list[Segment]) -> bool:
    """Move each segment whose zone nobody gave onto its copy in a better dated log, and share its certainty.

    Returns whether all is in place as it was read, so that further events can be taken as they come.
    """
    in_place = True
    logged = sorted((each for each in segments if each.queued_at is None), key=_best_dated_first)
    for index, segment in enumerate(logged):
        if type(segment.events[0].dating) is not Guess:
            continue
        models = [other for other in logged[:index] if _may_date(other.chain, segment.chain)]
        for model in models:
            if (shift := _shift_onto(segment, model)) is not None:
                in_place &= not _follow(segment, model, shift)
                own, theirs = segment.uncertainty, model.uncertainty
                segment.uncertainty = Uncertainty(own.year and theirs.year, theirs.zone, own.hour)
                break
        else:
            in_place &= not models or not segment.uncertainty.inferred
    return in_place


def _best_dated_first(segment: Segment) -> tuple[object, ...]:
    chain, is_guess = segment.chain, type(segment.events[0].dating) is Guess
    return (
        not chain.trusted,
        segment.uncertainty.inferred,
        is_guess,
        not chain.is_global,
        chain.log,
        segment.first_at,
    )


def _shift_onto(segment: Segment, model: Segment) -> int | None:
    if segment.submit and model.submit:
        is_copy = _is_same_submit(segment.submit, model.submit)
        return _shift_between(segment.submit, model.submit) if is_copy else None
    if segment.schedd.same_as(model.schedd) is False:
        return None
    alike: dict[tuple[EventKind, int], list[Event]] = {}
    for event in model.events:
        alike.setdefault((kind_of(event), event.time % QUARTER_HOUR), []).append(event)
    shifts: dict[int, set[int]] = {}
    for event in segment.events:
        if type(event) not in (ImageSize, JobAdInformation):  # these come by a timer, or in pairs
            for other in alike.get((kind_of(event), event.time % QUARTER_HOUR), ())[:16]:
                # One event can be a whole number of quarter hours from another by chance.
                if (shift := _shift_between(event, other)) is not None:
                    shifts.setdefault(shift, set()).add(event.time)
    if 0 in shifts:
        return 0
    counts = Counter({shift: len(times) for shift, times in sorted(shifts.items())})
    needed = 1 if type(model.events[0].dating) is Guess else 2
    return next((shift for shift, count in counts.most_common(1) if count >= needed), None)


def _shift_between(event: Event, other: Event) -> int | None:
    """How far to move an event, if the other can be its copy. Local stamps of one event are the same."""
    shift, own, theirs = other.time - event.time, event.dating, other.dating
    if not shift:
        return 0
    if type(own) is not Guess or not own.zone or shift % QUARTER_HOUR or abs(shift) > WIDEST_ZONE_DIFFERENCE:
        return None
    return (
        None if isinstance(theirs, Guess) and theirs.zone and theirs.offset != own.offset - shift else shift
    )


def _follow(segment: Segment, model: Segment, shift: int) -> bool:
    """Move its events, by another amount from where daylight saving changes. Returns whether any moved."""
    theirs = {(kind_of(event), event.time): event for event in model.events}
    own = {(kind_of(event), event.time) for event in segment.events}
    if not shift and own <= theirs.keys():  # the usual case
        return False
    events, any_moved = [], False
    for event in segment.events:
        kind = kind_of(event)
        if (kind, event.time + shift) not in theirs and type(event) is not ImageSize:
            for step in DAYLIGHT_SAVING_STEPS:
                copy = theirs.get((kind, event.time + shift + step))
                is_free = copy is not None and (kind, event.time + step) not in own
                if copy and is_free and _shift_between(event, copy) is not None:
                    shift += step
                    break
        moves = shift != 0 and type(event.dating) is Guess and event.dating.zone
        events.append(moved(event, shift) if moves else event)
        any_moved |= moves
    segment.events = events
    if isinstance(events[0], Submit):
        segment.submit = events[0]
    return any_moved


_DAY = 86400
_QUEUE_SLACK = 5  # QDate and the 000 are stamped separately


def constant_offset(jobs: list[Job]) -> int | None:
    """The seconds by which two jobs of one id differ, if they look like one job on two clocks."""
    for one, other in combinations(jobs[-8:], 2):
        if one.schedd.same_as(other.schedd) is False:
            continue
        first, second = one.submitted_at or one.queued_at, other.submitted_at or other.queued_at
        if first is None or second is None:
            continue
        offset = round((second - first) / QUARTER_HOUR) * QUARTER_HOUR
        slack = 0 if one.submitted_at and other.submitted_at else _QUEUE_SLACK
        if abs(second - first - offset) <= slack and _is_zone_or_year(offset) and _alike(one, other, offset):
            return abs(offset)
    return None


def _is_zone_or_year(offset: int) -> bool:
    years = abs(offset) / (365.25 * _DAY)
    whole_years = round(years) > 0 and abs(years - round(years)) < 2 / 365
    return 0 < abs(offset) <= WIDEST_ZONE_DIFFERENCE or whole_years


def _alike(one: Job, other: Job, offset: int) -> bool:
    starts = [[a.started_at for a in job.attempts if a.started_at and not a.inferred] for job in (one, other)]
    return all(second - first == offset for first, second in zip(*starts, strict=False))
