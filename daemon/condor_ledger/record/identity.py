"""Which events of one job id belong to the same job. Ids repeat across schedds and over time.

How it works. Each log's events are cut into segments at every submit event (000), and the queue's
observations at every QDate. The segments are then placed one by one, trusted ones first and in an order that
does not depend on when they were read. One with a submit event joins the job that the same schedd took in
that second. One from the queue joins the job with its GlobalJobId, or else the first since its QDate. Any
other of a log joins a job with which it shares an event, or else the latest that it can continue. The ads of
the history come last, and join the job that was made when theirs was, or lived then. A segment that fits no
job starts one. `keys.py` then gives the jobs the keys that they had before.

What it assumes. A schedd does not give out one id twice in a second, and schedds differ in name or address.

How it can fail. Two schedds on one host look alike unless their sources name them. Where no log has a job's
submit event or GlobalJobId, its events pass for those of an earlier job of its id that has not ended, or that
ended within a day. Evidence that is read later puts that right, by merging or splitting jobs.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct, msgpack

from condor_ledger.events.model import Event, HistoryAd
from condor_ledger.record.merge import CopyKey, copy_keys
from condor_ledger.record.observations import LeftQueue
from condor_ledger.record.schedds import Schedd, is_named_after, names_one_job
from condor_ledger.record.segments import Segment, is_departure, is_noop_stand_in
from condor_ledger.record.time_index import FEW_JOBS, TimeIndex

# QDate is the client's clock and the 000 the schedd's, stamped after the commit.
SUBMIT_SLACK_SECONDS = 60
# A job can start again after its 005, but not a day later.
REUSE_SECONDS = 86400


class Identity(Struct, eq=False):
    segments: list[Segment]
    schedd: Schedd

    @property
    def submit_time(self) -> int | None:
        return next((segment.submit.time for segment in self.segments if segment.submit), None)

    @property
    def first_at(self) -> int:
        return min(segment.first_at for segment in self.segments)

    @property
    def trusted(self) -> bool:
        return self.segments[0].chain.trusted

    def add(self, segment: Segment) -> None:
        if segment.submit is not None and self.submit_time is None and segment.chain.trusted:
            self.schedd = segment.schedd.completed_by(self.schedd)
        elif segment.chain.trusted == self.trusted:
            self.schedd = self.schedd.completed_by(segment.schedd)
        self.segments.append(segment)


def identify(segments: Sequence[Segment]) -> list[Identity]:
    """Trusted segments are placed first, so that nothing an untrusted log says can regroup them."""
    jobs: list[Identity] = []
    index = _JobIndex() if len(segments) > FEW_JOBS else None
    for segment in sorted(segments, key=_placing_order):
        possible = index.possible_for(segment) if index else jobs
        candidates = [job for job in possible if _may_join(job, segment)]
        if segment.is_history:
            job = _by_ads(possible, segment)
        elif segment.queued_at is not None:
            job = _by_queue_date(candidates, segment, segment.queued_at)
        else:
            job = (_by_submit if segment.submit else _without_submit)(candidates, segment)
        if job:
            job.add(segment)
        else:
            jobs.append(job := Identity([segment], segment.schedd))
        if index:
            index.note(job, segment)
    return jobs


def as_one_job(logged: Segment, seen: Segment, queued_at: int) -> Identity | None:
    """What `identify` makes of a trusted log's job and the queue's, if they are the same."""
    job = Identity([logged], logged.schedd)
    if not (_may_join(job, seen) and _could_be_seen(job, seen, queued_at)):
        return None
    job.add(seen)
    return job


class _JobIndex:
    """It leaves out only jobs that the rules below would refuse, so that each segment is tried on few."""

    def __init__(self) -> None:
        self._jobs: list[Identity] = []
        self._numbers: dict[Identity, int] = {}
        self._spans: dict[int, tuple[int, int]] = {}
        self._lives = TimeIndex()
        self._by_submit: defaultdict[int, set[int]] = defaultdict(set)
        self._by_global_id: defaultdict[str | None, set[int]] = defaultdict(set)
        self._queue_dates = TimeIndex()
        self._headless: set[int] = set()
        self._nameless: set[int] = set()  # those of them with no GlobalJobId either
        self._unfinished: set[int] = set()
        # By their first segments, those that began with no submit event.
        self._begun_in_log = TimeIndex()  # at its first event
        self._sightings = TimeIndex()  # when the job that the queue or an ad showed can have lived
        self._latest = 0

    def note(self, job: Identity, added: Segment) -> None:
        number = self._numbers.setdefault(job, len(self._jobs))
        if number == len(self._jobs):
            self._jobs.append(job)
            self._headless.add(number)
            self._nameless.add(number)
            self._unfinished.add(number)
            if added.queued_at is not None:
                self._sightings.add(number, *_lived_within(added, added.queued_at))
            elif not added.submit:
                self._begun_in_log.add(number, added.first_at, added.first_at)
        if _tells_of_departure(added):
            self._unfinished.discard(number)
        times = [*self._spans.get(number, ()), *_span_of(added)]
        if self._spans.get(number) != (span := (min(times), max(times))):
            self._spans[number] = span
            self._lives.add(number, *span)
            self._latest = max(self._latest, span[1])
        if added.queued_at is not None:
            self._queue_dates.add(number, added.queued_at, added.queued_at)
        if added.submit:
            self._by_submit[added.submit.time].add(number)
            self._headless.discard(number)
        if added.global_job_id:
            self._by_global_id[added.global_job_id].add(number)
        if added.submit or added.global_job_id:
            self._nameless.discard(number)

    def possible_for(self, segment: Segment) -> list[Identity]:
        """In the order in which they were made, which breaks ties."""
        if segment.submit:
            numbers = self._by_submit[segment.submit.time] | self._headless_for(segment)
        elif (queued_at := segment.queued_at) is None:
            numbers = self._continued_by(segment) | self._headless_for(segment)
        elif segment.is_history:
            numbers = self._for_ads(segment, queued_at) | self._named_as(segment)
        else:
            numbers = self._lives.touching(*_lived_within(segment, queued_at)) | self._named_as(segment)
        return [self._jobs[number] for number in sorted(numbers)]

    def _named_as(self, segment: Segment) -> set[int]:
        return self._by_global_id[segment.global_job_id] if names_one_job(segment.global_job_id) else set()

    def _headless_for(self, logged: Segment) -> set[int]:
        if len(self._headless) <= FEW_JOBS:
            return self._headless
        span = _span_of(logged)
        near = self._lives.touching(*span) | self._sightings.touching(*span) | self._named_as(logged)
        return (near | self._begun_in_log.touching(logged.first_at, self._latest)) & self._headless

    def _continued_by(self, logged: Segment) -> set[int]:
        first, last = _span_of(logged)
        named = self._by_global_id[logged.global_job_id]
        return self._lives.touching(first - REUSE_SECONDS, last) | self._unfinished | named

    def _for_ads(self, told: Segment, queued_at: int) -> set[int]:
        created_at, last_at, slack = _first_ad(told).created_at, told.events[-1].time, SUBMIT_SLACK_SECONDS
        numbers = self._lives.touching(created_at - slack, created_at + slack)
        numbers |= self._lives.touching(last_at - slack, last_at)
        numbers |= self._queue_dates.touching(created_at - slack, created_at + slack)
        numbers |= self._queue_dates.touching(queued_at, queued_at)
        if names_one_job(told.global_job_id) and len(self._nameless) <= FEW_JOBS:
            return numbers | self._nameless
        until = last_at + REUSE_SECONDS if is_departure(told.events[-1]) else self._latest
        return numbers | self._lives.touching(created_at - slack, until) & self._headless


def _span_of(segment: Segment) -> tuple[int, int]:
    times = [event.time for event in segment.events]
    return min(times), max(times)


def _lived_within(seen: Segment, queued_at: int) -> tuple[int, int]:
    ends = seen.chain.eras.earliest(queued_at) - SUBMIT_SLACK_SECONDS, seen.first_at + 1
    return min(ends), max(ends)


class _ByContent(Struct, eq=False):
    """The last word in an order, so that arrival never has it. Costs nothing unless all else is equal."""

    events: list[Event]

    def __lt__(self, other: "_ByContent") -> bool:
        return msgpack.encode(self.events) < msgpack.encode(other.events)


def _placing_order(segment: Segment) -> tuple[object, ...]:
    schedd = segment.schedd
    return (
        not segment.chain.trusted,
        segment.is_history,
        segment.submit is None and not (segment.is_history and is_departure(segment.events[-1])),
        segment.first_at,
        schedd.name is None,
        schedd.name or "",
        schedd.alias or "",
        schedd.address or "",
        segment.chain.owner,
        -len(segment.events),
        _ByContent(segment.events),
    )


def _may_join(job: Identity, segment: Segment) -> bool:
    if job.schedd.name and segment.schedd.name and job.schedd.name != segment.schedd.name:
        return False
    return job.trusted or job.segments[0].chain.owner == segment.chain.owner


def _by_submit(candidates: list[Identity], segment: Segment) -> Identity | None:
    submit = segment.submit
    assert submit is not None
    for job in candidates:
        theirs = next((other.submit for other in job.segments if other.submit), None)
        if theirs is None or theirs.time != submit.time:
            continue
        if theirs.dag_node == submit.dag_node if is_noop_stand_in(submit) else _same_host(job, segment):
            return job
    # A user's log may hold the beginning of a job that trusted sources saw only later.
    headless = [job for job in candidates if job.submit_time is None]
    return _sharing_an_event(headless, segment) or min(
        (job for job in headless if _continues(job.segments[0], Identity([segment], segment.schedd))),
        key=lambda job: job.first_at,
        default=None,
    )


def _same_host(job: Identity, segment: Segment) -> bool:
    return job.schedd.same_as(segment.schedd) is not False


def _by_queue_date(candidates: list[Identity], seen: Segment, queued_at: int) -> Identity | None:
    """The job with its GlobalJobId, else the first since its QDate, which can long precede a late 000."""

    def distance(job: Identity) -> tuple[bool, bool, int]:
        after = job.first_at - queued_at
        return not _has_its_global_id(job, seen), after < -SUBMIT_SLACK_SECONDS, abs(after)

    possible = [job for job in candidates if _could_be_seen(job, seen, queued_at)]
    return possible[0] if len(possible) == 1 else min(possible, key=distance, default=None)


def _by_ads(jobs: list[Identity], told: Segment) -> Identity | None:
    """An owner can edit QDate and GlobalJobId, and the schedd's name with it, so any one sign will do."""
    owned = [
        job
        for job in jobs
        if (job.trusted or job.segments[0].chain.owner == told.chain.owner)
        and not any(other.chain.trusted and _differ(other.owner, told.owner) for other in job.segments)
    ]
    same_schedd = [job for job in owned if _may_join(job, told) and _same_host(job, told)]
    for candidates, is_it in (
        (owned, _has_its_global_id),
        (same_schedd, _was_made_then),
        (same_schedd, _lived_then),
        (owned, _has_its_queue_date),
    ):
        if found := [job for job in candidates if is_it(job, told)]:
            return min(found, key=lambda job: abs(job.first_at - _first_ad(told).created_at))
    return None


def _first_ad(told: Segment) -> HistoryAd:
    assert isinstance(told.events[0], HistoryAd)
    return told.events[0]


def _was_made_then(job: Identity, told: Segment) -> bool:
    ad = _first_ad(told)
    made = [job.submit_time, *(other.queued_at for other in job.segments if not other.is_history)]
    is_near = any(time and abs(time - ad.created_at) <= SUBMIT_SLACK_SECONDS for time in made)
    is_too_late = is_departure(told.events[-1]) and told.events[-1].time + 1 < (job.submit_time or 0)
    has_its_date = any(other.queued_at == ad.queued_at for other in job.segments)
    return has_its_date or (is_near and not is_too_late and not _left_before(job, ad.created_at))


def _left_before(job: Identity, time: int) -> bool:
    return _has_left(job) and _last_alive(job) < time


def _has_its_queue_date(job: Identity, told: Segment) -> bool:
    return any(other.queued_at == told.queued_at and other.chain.is_queue for other in job.segments)


def _lived_then(job: Identity, told: Segment) -> bool:
    """A schedd holds only one job of an id at a time."""
    last = told.events[-1]
    if job.submit_time is not None or any(
        _differ(other.global_job_id, told.global_job_id) for other in job.segments
    ):
        is_its_schedd = job.schedd.same_as(told.schedd) or is_named_after(told.schedd.name, job.schedd)
        return is_its_schedd and job.first_at <= last.time <= _last_alive(job) + SUBMIT_SLACK_SECONDS
    until = last.time + (REUSE_SECONDS if is_departure(last) else math.inf)
    if not _first_ad(told).created_at - SUBMIT_SLACK_SECONDS <= job.first_at <= until:
        return False
    if job.schedd.alias is None or job.schedd.name or is_named_after(told.schedd.name, job.schedd):
        return True
    times = {event.time + step for event in told.events for step in (-1, 0, 1)}
    return any(event.time in times for other in job.segments for event in other.events)


def _has_its_global_id(job: Identity, seen: Segment) -> bool:
    known = [other.global_job_id for other in job.segments]
    return names_one_job(seen.global_job_id) and seen.global_job_id in known


def _could_be_seen(job: Identity, seen: Segment, queued_at: int) -> bool:
    """An owner can edit QDate or GlobalJobId, so a difference in one alone does not make another job."""
    if not _same_host(job, seen):
        return False
    seen_as_another = False
    for other in job.segments:
        if other.chain.trusted and _differ(other.owner, seen.owner):
            return False
        seen_as_another |= _differ(other.global_job_id, seen.global_job_id) and other.queued_at is not None
    if _has_its_global_id(job, seen):
        return True
    if seen_as_another or (first_at := job.first_at) > seen.first_at + 1:
        return False
    earliest = seen.chain.eras.earliest(queued_at) - SUBMIT_SLACK_SECONDS
    return earliest <= first_at or earliest <= _last_alive(job)


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)


def _last_alive(job: Identity) -> int:
    signs = (event for other in job.segments for event in other.events if not isinstance(event, LeftQueue))
    return max((event.time for event in signs), default=job.first_at)


def _without_submit(candidates: list[Identity], segment: Segment) -> Identity | None:
    candidates = [job for job in candidates if not _submitted_later_in_its_log(job, segment)]
    earlier = [job for job in candidates if _continues(segment, job)]
    if len(candidates) == len(earlier) == 1:
        return earlier[0]
    return (
        _sharing_an_event(candidates, segment)
        or max(earlier, key=lambda job: job.first_at, default=None)
        or next((job for job in candidates if _leads_up_to(segment, job)), None)
    )


def _submitted_later_in_its_log(job: Identity, segment: Segment) -> bool:
    return any(
        other.submit is not None and other.chain is segment.chain and other.first_at != segment.first_at
        for other in job.segments
    )


def _leads_up_to(segment: Segment, job: Identity) -> bool:
    """An untrusted segment is placed late, so the job may already be known from what followed it."""
    return job.submit_time is None and _continues(job.segments[0], Identity([segment], segment.schedd))


def _continues(segment: Segment, job: Identity) -> bool:
    """Whether a segment with no 000 can be a later part of this job."""
    if segment.queued_at is not None:
        return _could_be_seen(job, segment, segment.queued_at)
    if not _same_host(job, segment) or job.first_at > segment.first_at:
        return False
    known = {other.global_job_id for other in job.segments} - {None}
    if known and segment.global_job_id:
        return segment.global_job_id in known
    last_at = max(other.events[-1].time for other in job.segments)
    return segment.first_at - last_at <= REUSE_SECONDS or not _has_left(job)


def _has_left(job: Identity) -> bool:
    return any(map(_tells_of_departure, job.segments))


def _tells_of_departure(segment: Segment) -> bool:
    return any(map(is_departure, segment.events[-4:]))  # 028s and a POST script may follow


def _sharing_an_event(candidates: list[Identity], segment: Segment) -> Identity | None:
    if not candidates:
        return None
    keys: set[CopyKey] = set(copy_keys(segment.events))
    for job in candidates:
        if any(not keys.isdisjoint(copy_keys(other.events)) for other in job.segments):
            return job
    return None
