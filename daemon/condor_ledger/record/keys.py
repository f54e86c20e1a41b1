"""Keys for jobs and attempts. A key is made from content and then kept, whatever is learned later.

How it works. Late evidence has a job id folded again from the start, which gives jobs with no keys, perhaps
at other times, and perhaps more or fewer of them. Each is paired with the most similar job from before, after
allowing for a corrected zone or a step of the clock, and takes its key. Attempts take over their tags, the
last part of their keys, by the second in which they opened. The key of a job that has no successor is
reported with the job that absorbed it.

What it assumes. A job's times move only by a zone's offset, by daylight saving or by a known step.

How it can fail. When a job turns out to be two, the less similar one gets a new key. Keys depend on what was
read first, so two databases can name one job differently.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.events.timestamps import QUARTER_HOUR
from condor_ledger.events.utc_offsets import WIDEST_ZONE_DIFFERENCE
from condor_ledger.record.dates.alignment import DAYLIGHT_SAVING_STEPS
from condor_ledger.record.dates.clock_steps import NO_STEPS, Eras
from condor_ledger.record.model import Attempt, Job, Result
from condor_ledger.record.schedds import Schedd
from condor_ledger.record.time_index import FEW_JOBS, TimeIndex


class KeyedAttempt(Struct, gc=False):
    tag: str
    opened_at: int
    last_seen_at: int
    ended_at: int | None
    settled: bool
    result: Result | None


class KeyedJob(Struct, gc=False):
    """A job as it was before its events were folded again: enough to know it again, and what was counted."""

    key: str
    schedd: Schedd
    first_seen_at: int
    last_seen_at: int
    submitted_at: int | None
    queued_at: int | None
    ended_at: int | None
    owner: str | None
    dag_node: str | None
    trusted: bool
    attempts: list[KeyedAttempt] = []


_OF_JOB = attrgetter(*KeyedJob.__struct_fields__[:-1])
_OF_ATTEMPT = attrgetter(*KeyedAttempt.__struct_fields__)


def keyed(job: Job) -> KeyedJob:
    as_it_is = KeyedJob(*_OF_JOB(job))
    as_it_is.attempts = [KeyedAttempt(*_OF_ATTEMPT(attempt)) for attempt in job.attempts]
    return as_it_is


def inherit_keys(
    jobs: Sequence[Job], earlier: Sequence[KeyedJob], eras: Eras = NO_STEPS
) -> dict[str, Job | None]:
    """Give freshly folded jobs their keys. Returns each key that lapses, with the job that absorbed it."""
    if not earlier and len(jobs) == 1:  # the usual case
        jobs[0].key = _new_key(jobs[0], set())
        tag_new_attempts(jobs[0])
        return {}
    if len(earlier) == len(jobs) == 1 and _has_stayed(earlier[0], jobs[0]):
        jobs[0].key = earlier[0].key
        if jobs[0].attempts:
            _inherit_tags(jobs[0].attempts, earlier[0].attempts)
            _carry_over_counts(jobs, earlier)
            tag_new_attempts(jobs[0])
        return {}
    successors: dict[str, Job] = {}
    index = _JobsByTime(jobs)
    earlier = _at_their_new_times([_past_steps(old, index, eras) for old in earlier], index)
    pairs = [(old, job) for old in earlier for job in index.meeting(old) if _may_be(old, job)]
    if len(pairs) > 1:
        pairs.sort(key=lambda pair: _likeness(*pair), reverse=True)
    for old, job in pairs:
        if not job.key and old.key not in successors:
            job.key, successors[old.key] = old.key, job
            _inherit_tags(job.attempts, old.attempts)
    taken = {old.key for old in earlier}
    for job in jobs:
        job.key = job.key or _new_key(job, taken)
        taken.add(job.key)
    _carry_over_counts(jobs, earlier)
    for job in jobs:
        tag_new_attempts(job)
    absorbers = {old.key: job for old, job in pairs[::-1] if old.key not in successors and _absorbs(job, old)}
    return {old.key: absorbers.get(old.key) for old in earlier if old.key not in successors}


def _has_stayed(old: KeyedJob, job: Job) -> bool:
    if (old.first_seen_at, old.submitted_at) != (job.first_seen_at, job.submitted_at):
        return False
    return not old.attempts or {a.opened_at for a in old.attempts} <= {a.opened_at for a in job.attempts}


class _JobsByTime:
    """The jobs that an earlier one can have become, in their order. Of a few jobs, that is all."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.jobs, self.beginnings = jobs, {job.first_seen_at for job in jobs}
        self._lives, self._queue_dates = TimeIndex(), TimeIndex()
        for number, job in enumerate(jobs) if len(jobs) > FEW_JOBS else ():
            times = [time for time in (*_moments(job), job.submitted_at) if time is not None]
            self._lives.add(number, min(times), max(times))
            if job.queued_at is not None:
                self._queue_dates.add(number, job.queued_at, job.queued_at)

    def beginning_near(self, old: KeyedJob, reach: int) -> Sequence[Job]:
        if len(self.jobs) <= FEW_JOBS:
            return self.jobs
        if old.submitted_at is None and old.queued_at is not None:
            return ()
        time = old.first_seen_at if old.submitted_at is None else old.submitted_at
        numbers = self._lives.touching(time, time)
        if reach:
            numbers |= self._by_second_of_quarter[time % QUARTER_HOUR].touching(time - reach, time + reach)
        return [self.jobs[number] for number in sorted(numbers)]

    @cached_property
    def _by_second_of_quarter(self) -> defaultdict[int, TimeIndex]:
        """The jobs' moments, by the part of them that no zone changes."""
        indexes: defaultdict[int, TimeIndex] = defaultdict(TimeIndex)
        for number, job in enumerate(self.jobs):
            for time in {*_moments(job), job.submitted_at}:
                if time is not None:
                    indexes[time % QUARTER_HOUR].add(number, time, time)
        return indexes

    def meeting(self, old: KeyedJob) -> Sequence[Job]:
        if len(self.jobs) <= FEW_JOBS:
            return self.jobs
        numbers = self._lives.touching(old.first_seen_at, _last(old))
        if old.submitted_at is not None:
            numbers |= self._lives.touching(old.submitted_at, old.submitted_at)
        if old.queued_at is not None:
            numbers |= self._queue_dates.touching(old.queued_at, old.queued_at)
        return [self.jobs[number] for number in sorted(numbers)]


def _past_steps(old: KeyedJob, index: _JobsByTime, eras: Eras) -> KeyedJob:
    """A step of the host's clock moves the jobs that live through it."""
    if not eras.present or old.first_seen_at in index.beginnings:
        return old
    shifts = [(job.first_seen_at - old.first_seen_at, job) for job in index.jobs]
    shift, job = min(
        (each for each in shifts if eras.is_move(each[0])), key=lambda each: abs(each[0]), default=(0, None)
    )
    return _shifted(old, job, shift) if job and shift else old


def _at_their_new_times(earlier: Sequence[KeyedJob], index: _JobsByTime) -> list[KeyedJob]:
    """Learning a log's zone moves its jobs. Those that stayed come first, to keep their keys in a merge."""
    stayed: list[KeyedJob] = []
    shifted: list[KeyedJob] = []
    for old in earlier:
        for reach in (0, WIDEST_ZONE_DIFFERENCE):
            jobs = index.beginning_near(old, reach)
            shifts = [(by, job) for job in jobs if (by := _shift(old, job)) is not None]
            shift, job = min(shifts, key=lambda each: abs(each[0]), default=(0, None))
            if job and not shift:
                break
        (shifted if shift else stayed).append(_shifted(old, job, shift) if job else old)
    return stayed + shifted


def _shift(old: KeyedJob, job: Job) -> int | None:
    """By how much the job has moved, if it can be the old one."""
    if old.submitted_at is not None and job.submitted_at is not None:
        shift = job.submitted_at - old.submitted_at
    elif old.submitted_at is not None or old.queued_at is not None:
        return None
    else:  # its beginning may have come with the news of its zone
        shifts = {moment - old.first_seen_at for moment in _moments(job) if moment is not None}
        openings = {attempt.opened_at for attempt in job.attempts}
        fitting = [
            each
            for each in shifts
            if not each % QUARTER_HOUR and all(a.opened_at + each in openings for a in old.attempts[:1])
        ]
        if not fitting or job.first_seen_at <= old.first_seen_at <= _last(old) == _last(job):
            return 0 if fitting else None
        shift = min(fitting, key=abs)
    is_zone = not shift % QUARTER_HOUR and abs(shift) <= WIDEST_ZONE_DIFFERENCE
    return shift if is_zone and _host_of(old).same_as(_host_of(job)) is not False else None


def _shifted(old: KeyedJob, job: Job, shift: int) -> KeyedJob:
    """Attempts beyond a change of daylight saving move by another amount than the job's beginning."""
    openings = {attempt.opened_at for attempt in job.attempts}
    if not shift and all(attempt.opened_at in openings for attempt in old.attempts):
        return old
    unclaimed = openings - {attempt.opened_at + shift for attempt in old.attempts}
    attempts = []
    for attempt in old.attempts:
        steps = () if attempt.opened_at + shift in openings else DAYLIGHT_SAVING_STEPS
        by = shift + next((step for step in steps if attempt.opened_at + shift + step in unclaimed), 0)
        opened_at, last_seen_at = attempt.opened_at + by, attempt.last_seen_at + by
        ended_at = attempt.ended_at and attempt.ended_at + by
        attempts.append(replace(attempt, opened_at=opened_at, last_seen_at=last_seen_at, ended_at=ended_at))
    return replace(
        old,
        first_seen_at=old.first_seen_at + shift,
        last_seen_at=old.last_seen_at + shift,
        submitted_at=old.submitted_at and old.submitted_at + shift,
        attempts=attempts,
    )


def _may_be(old: KeyedJob, job: Job) -> bool:
    if _same_submit(old, job) or _overlap(old, job):
        return True
    # The schedd may have been given another name.
    return old.first_seen_at == job.first_seen_at and old.submitted_at == job.submitted_at


def _likeness(old: KeyedJob, job: Job) -> tuple[object, ...]:
    """Jobs of one id on several schedds overlap in time, so the best match must choose first."""
    return (
        _same_submit(old, job),
        old.queued_at is not None and old.queued_at == job.queued_at,
        old.submitted_at is None or _host_of(old).same_as(_host_of(job)) is not False,
        (old.first_seen_at, _last(old)) == (job.first_seen_at, _last(job)) and old.schedd == job.schedd,
        job.first_seen_at <= old.first_seen_at and _last(old) <= _last(job),
        old.schedd.same_as(job.schedd) is not False,
        len(_moments(old) & _moments(job)),
    )


def _host_of(job: Job | KeyedJob) -> Schedd:
    return Schedd(None, job.schedd.alias, job.schedd.address)


def _moments(job: Job | KeyedJob) -> set[int | None]:
    times = {time for attempt in job.attempts for time in (attempt.opened_at, attempt.ended_at)}
    return {job.first_seen_at, _last(job), *times} - {None}


def _absorbs(job: Job, old: KeyedJob) -> bool:
    if old.submitted_at is not None:
        return _same_submit(old, job)
    return old.schedd.same_as(job.schedd) is not False or bool(_moments(old) & _moments(job))


def _carry_over_counts(jobs: Sequence[Job], earlier: Sequence[KeyedJob]) -> None:
    """An ending that was counted stays counted when its attempt moves to another job."""
    if not any(attempt.settled for old in earlier for attempt in old.attempts):
        return
    kept = {(job.key, attempt.tag) for job in jobs for attempt in job.attempts if attempt.tag}
    counted = Counter(
        attempt.ended_at
        for old in earlier
        for attempt in old.attempts
        if attempt.settled and (old.key, attempt.tag) not in kept
    )
    for attempt in (attempt for job in jobs for attempt in job.attempts) if counted else ():
        if not attempt.settled and counted[attempt.ended_at]:
            counted[attempt.ended_at] -= 1
            attempt.settled = True


def _same_submit(old: KeyedJob, job: Job) -> bool:
    return (
        old.submitted_at is not None
        and old.submitted_at == job.submitted_at
        and (old.dag_node == job.dag_node if job.is_noop else old.schedd.same_as(job.schedd) is not False)
        and (old.trusted == job.trusted or old.owner is None or old.owner == job.owner)
    )


def _overlap(old: KeyedJob, job: Job) -> bool:
    if old.submitted_at is not None and job.submitted_at not in (None, old.submitted_at):
        return False
    if old.schedd.name and job.schedd.name and old.schedd.name != job.schedd.name:
        return False
    if old.queued_at is not None and old.queued_at == job.queued_at:
        return True
    return old.first_seen_at <= _last(job) and job.first_seen_at <= _last(old)


def _last(job: Job | KeyedJob) -> int:
    return max(job.first_seen_at, job.last_seen_at)


def _new_key(job: Job, taken: set[str]) -> str:
    schedd = job.schedd
    origin = job.dag_node if job.is_noop else schedd.alias or schedd.address or schedd.name
    job_id = job.job_id
    seed = f"{origin} {job_id} {job.moves.stamp_of(job.first_seen_at)}"
    while (key := f"{job_id}-{blake2b(seed.encode(), digest_size=4).hexdigest()}") in taken:
        seed += f" {schedd.name}"
    return key


def _inherit_tags(attempts: Sequence[Attempt], earlier: Sequence[KeyedAttempt | Attempt]) -> None:
    """Both lists are in order. A tag stays with the attempt that holds the second it was made from.

    While a stretch is unread, the start of one attempt and the end of another can pass for one.
    """
    position = 0
    for old in earlier:
        anchor = _anchor(old)
        while position < len(attempts) and _precedes(attempts[position : position + 2], old, anchor):
            position += 1
        if position < len(attempts) and attempts[position].opened_at <= max(anchor, old.last_seen_at):
            attempts[position].tag, attempts[position].settled = old.tag, old.settled
            position += 1


def name_vouched(job: Job) -> None:
    """Give `job.vouched` the record's keys, so that an action is shown with the attempt that it ended."""
    if (vouched := job.vouched) is not None:
        vouched.key = job.key
        _inherit_tags(vouched.attempts, job.attempts)
        tag_new_attempts(vouched)
        for attempt in vouched.attempts[:-1]:
            attempt.settled = True


def _anchor(old: KeyedAttempt | Attempt) -> int:
    tagged_at = int(old.tag.partition(".")[0], 16) if old.tag else old.opened_at
    return tagged_at if old.opened_at < tagged_at <= old.last_seen_at else old.opened_at


def _precedes(with_next: Sequence[Attempt], old: KeyedAttempt | Attempt, anchor: int) -> bool:
    attempt, *following = with_next
    if attempt.ended_at is None or attempt.opened_at == anchor:
        return False
    if (attempt.opened_at, attempt.ended_at) == (old.opened_at, old.ended_at):
        return False
    # In the second where one attempt ends and the next opens, the one that went on is the later.
    went_on = old.last_seen_at > anchor or old.ended_at is None
    shares_second = any(other.opened_at <= anchor for other in following)
    return attempt.ended_at < anchor or (attempt.ended_at == anchor and went_on and shares_second)


def tag_new_attempts(job: Job, first_changed: int = 0) -> None:
    untagged = [attempt for attempt in job.attempts[first_changed:] if not attempt.tag]
    if not untagged:
        return
    taken = {attempt.tag for attempt in job.attempts}
    for attempt in untagged:
        stamp = job.moves.stamp_of(attempt.opened_at)  # so that it is the same if read again after a restore
        tag, repeat = f"{stamp:x}", 1
        while tag in taken:  # a broken host can end several attempts within a second
            repeat += 1
            tag = f"{stamp:x}.{repeat}"
        attempt.tag = tag
        taken.add(tag)
