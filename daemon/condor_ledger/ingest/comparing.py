"""What a job's ad in the queue adds to its record. No I/O."""

from msgspec.structs import replace

from condor_ledger.events.model import Attributes, Value
from condor_ledger.events.stated_offsets import created_at, offset_between
from condor_ledger.record.ads import (
    WEIGHED_ATTRIBUTES,
    is_since,
    may_be_winding_down,
    only_submitted,
    overstates_suspension,
    starts_otherwise,
)
from condor_ledger.record.history import History
from condor_ledger.record.identity import SUBMIT_SLACK_SECONDS
from condor_ledger.record.model import Job, State, as_number, look_up
from condor_ledger.record.observations import (
    DISAGREEMENT_SECONDS,
    HELD_FROM_SUBMISSION,
    ON_A_SLOT,
    WIND_DOWN_SECONDS,
    JobStatus,
    Observed,
)
from condor_ledger.record.progress import SAME_START_SECONDS
from condor_ledger.record.schedds import Schedd, names_one_job
from condor_ledger.schedd.messages import QueueAd

ALWAYS_FETCHED = ("Owner", "GlobalJobId", "JobUniverse", "DAGNodeName", *WEIGHED_ATTRIBUTES)
SUSPENSION = "CumulativeSuspensionTime"  # fetched to check users' logs, and not kept

_STATES: dict[int, State] = {
    JobStatus.IDLE: State.IDLE,
    JobStatus.RUNNING: State.RUNNING,
    JobStatus.TRANSFERRING_OUTPUT: State.RUNNING,
    JobStatus.SUSPENDED: State.SUSPENDED,
    JobStatus.HELD: State.HELD,
}


def job_of(ad: QueueAd, history: History | None, schedd: Schedd) -> Job | None:
    candidates = list(reversed(history.jobs)) if history else []
    fetched = [job for job in candidates if job.queued_at is not None and job.schedd.name == schedd.name]
    for job in fetched:
        if job.queued_at == ad.queued_at:
            return job
    for job in fetched:  # its owner may have edited the QDate
        if names_one_job(job.global_job_id) and job.global_job_id == look_up(ad.attributes, "GlobalJobId"):
            return job
    for job in candidates:
        could_be = job.queued_at is None and ad.queued_at <= job.last_seen_at + SUBMIT_SLACK_SECONDS
        if could_be and _is_of_its_owner(ad, job) and job.schedd.same_as(schedd) is not False:
            return job
    return None


def dates_its_log(ad: QueueAd, history: History | None, schedd: Schedd) -> bool:
    """Whether the ad shows its job's submit event to have been read in the wrong zone or hour."""
    if history is None or not history.guesses or any(job.queued_at == ad.queued_at for job in history.jobs):
        return False
    created = created_at(look_up(ad.attributes, "GlobalJobId"), ad.queued_at, ad.proc)
    return any(
        offset_between(job.submitted_at, created)
        for job in history.jobs
        if job.submitted_at and _is_of_its_owner(ad, job) and job.schedd.same_as(schedd) is not False
    )


def identity_of(ad: QueueAd) -> Attributes:
    return {name: value for name, value in ad.attributes.items() if name in ALWAYS_FETCHED}


def _is_of_its_owner(ad: QueueAd, job: Job) -> bool:
    """A job known from a user's log alone is that user's, whatever id it gives."""
    return "owner" not in job.inferred or look_up(ad.attributes, "Owner") in (None, job.owner)


def has_finished(ad: QueueAd, now: int) -> bool:
    """`leave_in_queue` keeps the ad of a job that is over."""
    return ad.status == JobStatus.COMPLETED and now - (ad.status_since or 0) >= DISAGREEMENT_SECONDS


def without_future_dates(ad: QueueAd, now: float) -> QueueAd:
    """The schedd shares our clock, so such a date is the owner's edit, and would stop every clock."""
    dates = {
        "status_since": ad.status_since,
        "start_date": ad.start_date,
        "executing_date": ad.executing_date,
    }
    ahead = {name: None for name, date in dates.items() if date and date > now + SAME_START_SECONDS}
    return replace(ad, **ahead) if ahead else ad


def observe(
    ad: QueueAd, job: Job | None, now: int, suspension: Value = None, *, as_of: int | None = None
) -> Observed | None:
    """None if the record already says all that the ad does. Neither is known to be newer than `as_of`."""
    if job is None and ad.status not in _STATES:
        return None  # finished, and left in the queue
    ad = without_future_dates(ad, now)
    event = Observed(ad.cluster, ad.proc, 0, now, queued_at=ad.queued_at)
    event.attributes = _news(ad, job) or None
    suspended = None if (seconds := as_number(suspension)) is None else int(min(max(seconds, 0), now))
    if job is None or _disagrees(ad, job, now if as_of is None else as_of, suspended):
        event.status, event.status_since = ad.status, ad.start_date or ad.status_since
        event.started_at, event.slot, event.suspended_seconds = ad.executing_date, ad.slot, suspended
        event.reason, event.code, event.subcode = ad.hold_reason, ad.hold_code, ad.hold_subcode
    return event if event.attributes or event.status is not None else None


def _news(ad: QueueAd, job: Job | None) -> Attributes:
    if job is None or job.queued_at != ad.queued_at:
        return ad.attributes
    known = {name.lower(): value for name, value in job.attributes.items()}
    own = job.own_attributes()
    news = {}
    for name, value in ad.attributes.items():
        key = name.lower()
        if key not in own:
            differs = key not in known or known[key] != value
        else:  # a user's 028 can have overwritten it
            differs = not job.trusted and isinstance(value, str) and value != own[key]
        if differs:
            news[name] = value
    return news


def _disagrees(ad: QueueAd, job: Job, now: int, suspended: int | None) -> bool:
    """Whether the ad tells of a state or a start that the logs have had their time to tell, and have not."""
    state = _STATES.get(ad.status)
    if state is None:
        return False
    attempt = job.running
    if not job.state_known or (ad.hold_code in HELD_FROM_SUBMISSION and only_submitted(job)):
        return True
    if attempt and attempt.start_hidden and attempt.started_at is None and ad.executing_date:
        return True
    age = now - (ad.status_since or 0)
    if age < (WIND_DOWN_SECONDS if may_be_winding_down(job, ad.status) else DISAGREEMENT_SECONDS):
        return False
    # Only a change of state counts as news from a user's log, or a stream of notes would stall us.
    if now - (job.last_seen_at if job.trusted else job.state_since) < DISAGREEMENT_SECONDS:
        return False
    if ad.status not in ON_A_SLOT or attempt is None:
        return state is not job.state
    if not is_since(attempt, ad.start_date or 0):
        return True
    if attempt.trusted and not attempt.inferred:
        return False
    return (
        state is not job.state
        or (ad.executing_date is not None and starts_otherwise(attempt, ad.executing_date))
        or overstates_suspension(attempt, suspended, now)
    )
