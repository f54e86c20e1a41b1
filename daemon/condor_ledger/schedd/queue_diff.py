"""What a job's ad in the queue adds to its record. No I/O.

How it works. A job's owner can edit all of its ad but its id and Owner: the dates, the status, QDate and
GlobalJobId. So while a trusted log is watching a job, the ad cannot start an attempt anew, suspend one, or
end one whose shadow is alive. It can only tell of what HTCondor does not log: that a shadow has gone
without an event, or that one has come. For a time that no trusted log was watching, the ad is all there is.

What it assumes. Each start is logged, and the log's times are right. `watched_since` checks the latter.

How it can fail. Where no trusted log was watching, an edited date passes for a new attempt.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from condor_ledger.events.model import Attributes, Value
from condor_ledger.events.utc_offsets import created_at, offset_between
from condor_ledger.record.attributes import look_up
from condor_ledger.record.dates.clock_steps import Eras, with_dates
from condor_ledger.record.fold.ads import WEIGHED_ATTRIBUTES, is_since, may_be_winding_down
from condor_ledger.record.fold.attempts import only_submitted
from condor_ledger.record.fold.progress import SAME_START_SECONDS
from condor_ledger.record.history import History
from condor_ledger.record.identity import SUBMIT_SLACK_SECONDS
from condor_ledger.record.model import Job, State
from condor_ledger.record.observations import (
    DISAGREEMENT_SECONDS,
    HELD_FROM_SUBMISSION,
    ON_A_SLOT,
    WIND_DOWN_SECONDS,
    JobStatus,
    Observed,
)
from condor_ledger.record.schedds import Schedd, names_one_job
from condor_ledger.record.segments import Chain
from condor_ledger.record.unread import between, unread_stretches
from condor_ledger.schedd.messages import QueueAd

ALWAYS_FETCHED = ("Owner", "GlobalJobId", "JobUniverse", "DAGNodeName", *WEIGHED_ATTRIBUTES)

_STATES: dict[int, State] = {
    JobStatus.IDLE: State.IDLE,
    JobStatus.RUNNING: State.RUNNING,
    JobStatus.TRANSFERRING_OUTPUT: State.RUNNING,
    JobStatus.SUSPENDED: State.SUSPENDED,
    JobStatus.HELD: State.HELD,
}


def on_present_clock(ad: QueueAd, history: History | None, eras: Eras, now: float) -> QueueAd:
    """HTCondor leaves an ad's dates as they are when the clock steps. A guard needs them that way."""
    known: list[int | None] = []
    for job in history.jobs if history else ():
        # A start that the record lacks can have come long after the last thing that it has.
        is_new_start = ad.status in ON_A_SLOT and job.judged.running is None
        known.append(None if is_new_start else job.judged.state_since)
        for attempt in job.judged.attempts[-1:]:
            known += attempt.opened_at, attempt.started_at, None if is_new_start else attempt.ended_at
            known += attempt.suspended_since, attempt.transferring_since, attempt.disconnected_since
            known += attempt.suspensions[-1] if attempt.suspensions else ()
    stamps = ad.status_since, ad.start_date
    moved = with_dates(ad, lambda date: eras.time_of(date, now, known))
    # A checkpoint that no log told of is near no known time, except by chance.
    saved_at = ad.figures.saved_at and eras.time_of(ad.figures.saved_at, now)
    return replace(moved, figures=replace(moved.figures, saved_at=saved_at), stamps=stamps)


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
        could_be = (
            job.queued_at is None
            and ad.queued_at + job.moves.submission <= job.last_seen_at + SUBMIT_SLACK_SECONDS
        )
        if could_be and _is_of_its_owner(ad, job) and job.schedd.same_as(schedd) is not False:
            return job
    return None


def is_latest_of_its_id(ad: QueueAd, job: Job, event_log: Chain, schedd: Schedd) -> bool:
    """Whether the ad is this job's, whatever else it says: EVENT_LOG would show another job of the id."""
    return (
        job.in_queue
        and job.trusted
        and job.schedd.same_as(schedd) is not False
        and job.owner in (None, look_up(ad.attributes, "Owner"))
        and _unbroken_since(event_log) <= max(job.first_seen_at, _last_known(job))
    )


def with_identity_of(job: Job, ad: QueueAd, history: History) -> QueueAd:
    """The ad with the QDate and the GlobalJobId that the job had first."""
    queued_at = job.queued_at
    if queued_at is None:
        earliest = max(
            (each.first_seen_at for each in history.jobs if each.ended_at and each.trusted), default=0
        )
        is_plausible = (
            earliest <= ad.queued_at + job.moves.submission <= job.first_seen_at + SUBMIT_SLACK_SECONDS
        )
        queued_at = (
            ad.queued_at if is_plausible or not job.submitted_at else job.submitted_at - job.moves.submission
        )
    if queued_at == ad.queued_at and job.global_job_id in (None, ad.attributes.get("GlobalJobId")):
        return ad
    known: Attributes = {"GlobalJobId": job.global_job_id} if job.global_job_id else {}
    return replace(ad, queued_at=queued_at, attributes=ad.attributes | known)


def watched_since(job: Job, history: History, logs: Sequence[Chain]) -> float:
    """The time since which one of these trusted logs would have told of any start. Infinity if none would."""
    since = min(map(_unbroken_since, logs), default=math.inf)
    attempt = job.running
    if attempt and "opened_at" in attempt.inferred and attempt.opened_at > since + SAME_START_SECONDS:
        return math.inf  # it has just failed to
    is_in_wrong_zone = "zone" in job.inferred and zone_error_of(job, job.global_job_id)
    return math.inf if is_in_wrong_zone or history.ambiguous else since


def zone_error_of(job: Job, global_job_id: Value) -> int | None:
    """By how much its submit event is dated ahead. An owner can forge this, so it is never enough alone."""
    stamp = (job.submitted_at or 0) - job.moves.submission
    return offset_between(stamp, created_at(global_job_id, None, job.proc)) or None


def _unbroken_since(log: Chain) -> float:
    return max([log.first_at or math.inf, *(end for _, end in log.gaps)])


def _last_known(job: Job) -> int:
    return max(job.last_seen_at, job.state_since, job.running.last_seen_at if job.running else 0)


def is_overruled(ad: QueueAd, job: Job, watched_since: float) -> bool:
    """Whether the trusted log knows the job's state and dates better than the ad, should the two differ."""
    if not job.state_known or job.state is State.GONE or watched_since == math.inf:
        return False
    if job.running is None:
        is_possible = ad.status not in ON_A_SLOT and ad.status in _STATES
        return not ad.has_shadow and (not is_possible or _STATES[ad.status] is job.state)
    began = ad.start_date or 0
    is_watched = watched_since <= _last_known(job)
    if not is_since(job.running, began):
        if any(after <= began <= before for after, before in job.gaps):
            return False  # the log's later events can be those of an attempt whose start it lost
        # Events can have been lost since the job was last known, but not a start at that date.
        is_watched |= not between(
            unread_stretches(job), began - SAME_START_SECONDS, began + SAME_START_SECONDS
        )
    return is_watched and (ad.has_shadow or ad.status in ON_A_SLOT)


def dates_its_log(ad: QueueAd, history: History | None, schedd: Schedd) -> bool:
    """Whether the ad shows its job's submit event to have been read in the wrong zone or hour."""
    if history is None or not history.guesses or any(job.queued_at == ad.queued_at for job in history.jobs):
        return False
    created = created_at(look_up(ad.attributes, "GlobalJobId"), ad.queued_at, ad.proc)
    return any(
        offset_between(job.submitted_at - job.moves.submission, created)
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
    is_settled = now - (ad.status_since or 0) >= DISAGREEMENT_SECONDS
    return ad.status == JobStatus.COMPLETED and is_settled and not ad.has_shadow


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
    ad: QueueAd,
    job: Job | None,
    now: int,
    *,
    as_of: int | None = None,
    watched_since: float | None = math.inf,
) -> Observed | None:
    """None if the record already says all that the ad does. Neither is known to be newer than `as_of`.

    Pass None for `watched_since` if no trusted log is followed for the job, so that none is waited for.
    """
    if job is None and ad.status not in _STATES:
        return None  # finished, and left in the queue
    ad = without_future_dates(ad, now)
    event = Observed(ad.cluster, ad.proc, 0, now, queued_at=ad.queued_at)
    event.attributes = _news(ad, job) or None
    if job is None or _disagrees(ad, job, now if as_of is None else as_of, watched_since):
        event.status, event.status_since = ad.status, ad.start_date or ad.status_since
        event.started_at, event.slot = ad.executing_date, ad.slot
        event.reason, event.code, event.subcode = ad.hold_reason, ad.hold_code, ad.hold_subcode
        event.has_left_slot = job is not None and _has_left_unseen(ad, job, watched_since)
    return event if event.attributes or event.status is not None else None


def _news(ad: QueueAd, job: Job | None) -> Attributes:
    if job is None or job.queued_at != ad.queued_at:
        return ad.attributes
    known = {name.lower(): value for name, value in job.attributes.items()}
    own = job.own_attributes()
    return {
        name: value
        for name, value in ad.attributes.items()
        if (key := name.lower()) not in own and (key not in known or known[key] != value)
    }


def _has_left_unseen(ad: QueueAd, job: Job, watched_since: float | None) -> bool:
    """Whether the job has no shadow, and can have left its slot while no trusted log was watching."""
    since = job.running.opened_at if job.running else ad.status_since or 0
    return not ad.has_shadow and (watched_since is None or since <= watched_since < math.inf)


def _disagrees(ad: QueueAd, job: Job, now: int, watched_since: float | None) -> bool:
    """Whether the ad tells of a state or a start that the logs have had their time to tell, and have not."""
    state = _STATES.get(ad.status)
    if state is None:
        return False
    attempt = job.running
    if not job.state_known or (ad.hold_code in HELD_FROM_SUBMISSION and only_submitted(job)):
        return True
    lacks_start = attempt and attempt.started_at is None and ad.executing_date
    if attempt and lacks_start and (attempt.start_hidden or (watched_since is None and attempt.inferred)):
        return True
    if attempt and ad.has_shadow and ad.status not in ON_A_SLOT:
        return False  # it is winding down, or its owner has edited its status
    if watched_since is not None:
        # A shadow that is older than the log does not log the end of a suspension.
        has_resumed = attempt and attempt.inferred and job.state is State.SUSPENDED and state is State.RUNNING
        if is_overruled(ad, job, watched_since) and not has_resumed:
            return False
        may_log_ending = may_be_winding_down(job, ad.status) and not _has_left_unseen(ad, job, watched_since)
        patience = WIND_DOWN_SECONDS if may_log_ending else DISAGREEMENT_SECONDS
        if now - (ad.status_since or 0) < patience or now - job.last_seen_at < DISAGREEMENT_SECONDS:
            return False
    if ad.status not in ON_A_SLOT or attempt is None:
        has_come_back = (
            watched_since is None and (ad.status_since or 0) > job.state_since + SAME_START_SECONDS
        )
        return state is not job.state or has_come_back
    if not is_since(attempt, ad.start_date or 0):
        return True
    return bool(attempt.inferred) and (state is not job.state or bool(lacks_start))
