"""What a job's ad in the queue adds to its record. No I/O."""

from condor_ledger.events.model import Attributes
from condor_ledger.record.history import History
from condor_ledger.record.identity import SUBMIT_SLACK_SECONDS
from condor_ledger.record.model import Job, State, look_up
from condor_ledger.record.observations import ON_A_SLOT, JobStatus, Observed
from condor_ledger.record.progress import SAME_START_SECONDS
from condor_ledger.record.schedds import Schedd
from condor_ledger.schedd.messages import QueueAd

ALWAYS_FETCHED = ("Owner", "GlobalJobId", "JobUniverse", "DAGNodeName")
# The queue and the log change at different moments; a difference younger than this means nothing.
DISAGREEMENT_SECONDS = 15

_STATES: dict[int, State] = {
    JobStatus.IDLE: State.IDLE,
    JobStatus.RUNNING: State.RUNNING,
    JobStatus.TRANSFERRING_OUTPUT: State.RUNNING,
    JobStatus.SUSPENDED: State.SUSPENDED,
    JobStatus.HELD: State.HELD,
}


def job_of(ad: QueueAd, history: History | None, schedd: Schedd) -> Job | None:
    candidates = list(reversed(history.jobs)) if history else []
    for job in candidates:
        if job.queued_at == ad.queued_at and job.schedd.name == schedd.name:
            return job
    for job in candidates:
        could_be = job.queued_at is None and ad.queued_at <= job.last_seen_at + SUBMIT_SLACK_SECONDS
        if could_be and job.in_queue and job.schedd.same_as(schedd) is not False:
            return job
    return None


def observe(ad: QueueAd, job: Job | None, now: int) -> Observed | None:
    """None if the record already says all that the ad does."""
    if job is None and ad.status not in _STATES:
        return None  # finished, and left in the queue
    event = Observed(ad.cluster, ad.proc, 0, now, queued_at=ad.queued_at)
    event.attributes = _news(ad, job) or None
    if job is None or _disagrees(ad, job, now):
        event.status, event.status_since = ad.status, ad.start_date or ad.status_since
        event.started_at, event.slot = ad.executing_date, ad.slot
        event.reason, event.code, event.subcode = ad.hold_reason, ad.hold_code, ad.hold_subcode
    if job is not None and not job.trusted and event.status is not None:
        event.time = max(now, job.last_seen_at + 1)  # or an event dated ahead would have the last word
    return event if event.attributes or event.status is not None else None


def _news(ad: QueueAd, job: Job | None) -> Attributes:
    if job is None or job.queued_at is None:
        return ad.attributes
    known = {name.lower() for name in job.attributes}
    return {
        name: value
        for name, value in ad.attributes.items()
        if name not in ALWAYS_FETCHED
        and (name.lower() not in known or look_up(job.attributes, name) != value)
    }


def _disagrees(ad: QueueAd, job: Job, now: int) -> bool:
    state = _STATES.get(ad.status)
    if state is None:
        return False
    attempt = job.running
    if not job.state_known or (
        attempt and attempt.start_hidden and attempt.started_at is None and ad.executing_date
    ):
        return True
    if now - (ad.status_since or 0) < DISAGREEMENT_SECONDS and job.trusted:
        return False
    if job.trusted and now - job.last_seen_at < DISAGREEMENT_SECONDS:
        return False
    if ad.status not in ON_A_SLOT or attempt is None:
        # An owner's log may simply be ahead of the queue, so only a lasting difference counts there.
        return state is not job.state and (job.trusted or abs(now - job.last_seen_at) >= SAME_START_SECONDS)
    if attempt.opened_at < (ad.start_date or 0) - SAME_START_SECONDS:
        return True
    if attempt.trusted and not attempt.inferred:
        return False
    executing = ad.executing_date
    wrong_start = executing is not None and abs((attempt.started_at or 0) - executing) > SAME_START_SECONDS
    return wrong_start or state is not job.state
