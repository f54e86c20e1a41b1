"""Whether the queue confirms the episode that the record is in, and the guard that pins it."""

from collections.abc import Collection

from condor_ledger.events.model import Attributes
from condor_ledger.record.attributes import look_up
from condor_ledger.record.model import Job, Outcome, State
from condor_ledger.record.observations import DISAGREEMENT_SECONDS, ON_A_SLOT, JobStatus
from condor_ledger.schedd.guard import Guard
from condor_ledger.schedd.messages import QueueAd
from condor_ledger.schedd.queue_diff import without_future_dates

# Two clocks round the same instant to seconds.
_ROUNDING_SECONDS = 1
# The schedd changes a job's status at once; the event can follow much later.
_STATUS_LAG_SECONDS = 5


def confirms(ad: QueueAd, job: Job, now: float) -> bool:
    """The job's logs must be caught up."""
    return ad.overruled or _shows_it_as_it_is(ad, job, now) or _shows_it_earlier_in_its_run(ad, job, now)


def _shows_it_as_it_is(ad: QueueAd, job: Job, now: float) -> bool:
    is_dated = bool(ad.start_date or ad.status_since)
    ad = without_future_dates(ad, now)
    if (attempt := job.running) is not None:
        if ad.status not in ON_A_SLOT or not is_dated:
            return False
        start = attempt.started_at or attempt.opened_at
        began = ad.start_date or ad.status_since or start  # a grid job has no start date
        if ad.status == JobStatus.SUSPENDED and attempt.suspended_since is None:
            return False
        previous_end = job.attempts[-2].last_seen_at if len(job.attempts) > 1 else 0
        if (
            "opened_at" in attempt.inferred
        ):  # one that vanished in a gap can have been given this one's events
            previous_end = min(previous_end, attempt.opened_at)
        return previous_end - _ROUNDING_SECONDS <= began <= start + _ROUNDING_SECONDS
    status = JobStatus.HELD if job.state is State.HELD else JobStatus.IDLE
    # A later change that the logs still have not told was a start that failed without an event.
    since = ad.status_since or 0
    return ad.status == status and (
        since <= job.state_since + _STATUS_LAG_SECONDS or since < now - 3 * _STATUS_LAG_SECONDS
    )


def _shows_it_earlier_in_its_run(ad: QueueAd, job: Job, now: float) -> bool:
    """The logs are read after the query, and can tell of reschedulings since."""
    run = job.current_run
    if not was_rescheduled(job) or now - job.state_since >= DISAGREEMENT_SECONDS:
        return False
    if ad.status in ON_A_SLOT:
        before = job.attempts[-len(run) - 1].last_seen_at if len(job.attempts) > len(run) else 0
        earliest, since = before, ad.start_date
    else:
        earliest, since = run[0].last_seen_at, ad.status_since if ad.status == JobStatus.IDLE else None
    return (
        since is not None and earliest - _ROUNDING_SECONDS <= since <= run[-1].opened_at + _ROUNDING_SECONDS
    )


def was_rescheduled(job: Job) -> bool:
    """Whether its current run has been."""
    return any(attempt.outcome is Outcome.RESCHEDULED for attempt in job.current_run)


def guard_for(
    ad: QueueAd,
    attributes: Collection[str],
    *,
    whole_run: bool = False,
    condition: str | None = None,
    misses: int = 0,
) -> Guard:
    """It holds while the job is in this episode, and the attributes that it was judged by are unchanged.

    A job can be rescheduled more quickly than a call is made, so its status and dates cannot pin its whole
    run. The schedd's count of all other interruptions does. Where the schedd keeps none, a call misses if
    the job has moved since the query, and is made again.

    `misses` counts the calls that matched nothing, although the logs and the rule said the same of the job
    afterwards. That was no race, but a value that never stands still: `random()`, or an owner who keeps
    editing. So each miss loosens the guard. After one, the schedd evaluates the rule's `condition` in place
    of the values. After two the dates go, and after three all that the owner can edit.
    """
    owner: Attributes = {"Owner": look_up(ad.attributes, "Owner")}
    if misses >= 3:
        return Guard(ad.cluster, ad.proc, owner)
    interruptions = None
    status_since, start_date = ad.stamps or (ad.status_since, ad.start_date)
    values: Attributes
    if ad.overruled:  # its owner could edit it again before the call arrives
        values = owner if misses else owner | {"EnteredCurrentStatus": status_since}
    elif misses == 2:
        values = owner | {"JobStatus": ad.status}
    elif whole_run and ad.interruptions is not None:
        values, interruptions = {}, ad.interruptions
    elif ad.start_date is not None:
        values = {"JobStatus": ad.status, "JobCurrentStartDate": start_date}
    else:
        values = {"JobStatus": ad.status, "EnteredCurrentStatus": status_since}
    incomparable = {name.lower() for name in ad.not_scalar}
    if not misses and incomparable.isdisjoint(map(str.lower, attributes)):
        condition = None
    for name in (*(() if "Owner" in values else ["GlobalJobId"]), *(() if condition else attributes)):
        if name.lower() not in incomparable:
            values[name] = look_up(ad.attributes, name)
    return Guard(ad.cluster, ad.proc, values, interruptions, condition)
