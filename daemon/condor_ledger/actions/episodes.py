"""Whether the queue confirms the episode that the record is in, and the guard that pins it."""

from collections.abc import Iterable

from condor_ledger.events.model import Attributes
from condor_ledger.ingest.comparing import without_future_dates
from condor_ledger.record.model import Job, State, look_up
from condor_ledger.record.observations import ON_A_SLOT, JobStatus
from condor_ledger.record.progress import SAME_START_SECONDS
from condor_ledger.schedd.guard import Guard
from condor_ledger.schedd.messages import QueueAd

# Two clocks round the same instant to seconds.
_ROUNDING_SECONDS = 1
# The schedd changes a job's status at once; the event can follow much later.
_STATUS_LAG_SECONDS = 5


def confirms(ad: QueueAd, job: Job, now: float) -> bool:
    """The job's logs must be caught up."""
    is_dated = bool(ad.start_date or ad.status_since)
    ad = without_future_dates(ad, now)
    if (attempt := job.running) is not None:
        if ad.status not in ON_A_SLOT or not is_dated:
            return False
        start = attempt.started_at or attempt.opened_at
        began = ad.start_date or ad.status_since or start  # a grid job has no start date
        if not attempt.trusted:
            # Reconciling lets a small difference stand, so an owner must not escape by forging one.
            return began <= start + SAME_START_SECONDS + _ROUNDING_SECONDS
        previous_end = (
            job.attempts[-2].last_seen_at if len(job.attempts) > 1 and job.attempts[-2].trusted else 0
        )
        return previous_end - _ROUNDING_SECONDS <= began <= start + _ROUNDING_SECONDS
    status = JobStatus.HELD if job.state is State.HELD else JobStatus.IDLE
    # A later change that the logs still have not told was a start that failed without an event.
    since = ad.status_since or 0
    return ad.status == status and (
        since <= job.state_since + _STATUS_LAG_SECONDS or since < now - 3 * _STATUS_LAG_SECONDS
    )


def guard_for(ad: QueueAd, attributes: Iterable[str]) -> Guard:
    """It holds while the job is in this episode, and the attributes that it was judged by are unchanged."""
    values: Attributes = {"JobStatus": ad.status}
    if ad.start_date is not None:
        values["JobCurrentStartDate"] = ad.start_date
    else:
        values["EnteredCurrentStatus"] = ad.status_since
    incomparable = {name.lower() for name in ad.not_scalar}
    for name in ("GlobalJobId", *attributes):
        if name.lower() not in incomparable:
            values[name] = look_up(ad.attributes, name)
    return Guard(ad.cluster, ad.proc, values)
