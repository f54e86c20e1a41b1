"""HTCondor's attributes that a trusted log can check, so that an owner gains nothing by editing them.

The log gives each a range. A value within it is the ad's to give, as the ad knows of starts that logged
nothing. Any other value is replaced by the log's own.
"""

import math
from collections.abc import Callable

from condor_ledger.events.model import Value
from condor_ledger.record.attributes import as_number
from condor_ledger.record.carried import count_holds, sum_over_attempts
from condor_ledger.record.fold.progress import SAME_START_SECONDS
from condor_ledger.record.identity import SUBMIT_SLACK_SECONDS
from condor_ledger.record.model import Attempt, Job
from condor_ledger.record.observations import HELD_FROM_SUBMISSION
from condor_ledger.record.suspensions import Suspensions

_NONE = Suspensions()


def as_logged(job: Job, lowered: str, value: Value) -> Value:
    check = _CHECKS.get(lowered)
    return check(job, value) if check and job.trusted else value


def _within(value: Value, least: float, most: float, logged: int) -> Value:
    number = as_number(value)
    return value if number is not None and least <= number <= most else logged


def _at_least(value: Value, logged: int, slack: int = 0) -> Value:
    return _within(value, logged - slack, math.inf, logged) if logged else value


def _is_logged(attempt: Attempt) -> bool:
    return "opened_at" not in attempt.inferred


def _sum_of_logged(job: Job, name: str, term: Callable[[Attempt], int]) -> int:
    return sum_over_attempts(job, ("logged", name), lambda each: term(each) if _is_logged(each) else 0)


def _running(job: Job) -> Attempt | None:
    return job.running if job.running and not job.running.inferred else None


def _queue_date(job: Job, value: Value) -> Value:
    value = job.queued_at or value
    # A job that is materialized late has its cluster's date, so only a later one is wrong.
    submitted_at = job.submitted_at
    return _within(value, 0, submitted_at + SUBMIT_SLACK_SECONDS, submitted_at) if submitted_at else value


def _first_start_date(job: Job, value: Value) -> Value:
    if (first := next(filter(_is_logged, job.attempts), None)) is None:
        return value
    return _within(value, 0, first.opened_at + SAME_START_SECONDS, first.opened_at)


def _start_date(job: Job, value: Value) -> Value:
    if (attempt := _running(job)) is None:
        return value
    earliest = job.attempts[-2].last_seen_at if len(job.attempts) > 1 else job.queued_at or 0
    return _within(
        value, earliest - SAME_START_SECONDS, attempt.opened_at + SAME_START_SECONDS, attempt.opened_at
    )


def _executing_date(job: Job, value: Value) -> Value:
    if (attempt := _running(job)) is None or (started_at := attempt.started_at) is None:
        return value
    return _within(value, started_at - SAME_START_SECONDS, started_at + SAME_START_SECONDS, started_at)


def _remote_host(job: Job, value: Value) -> Value:
    if (attempt := _running(job)) is None or attempt.nodes or not attempt.slot:
        return value
    is_same_host = isinstance(value, str) and value.rpartition("@")[2] == attempt.slot.rpartition("@")[2]
    return value if is_same_host else attempt.slot


def _shadow_starts(job: Job, value: Value) -> Value:
    if job.ran_in_schedd or job.grid_resource:
        return value
    return _at_least(value, _sum_of_logged(job, "attempts", lambda _: 1))


def _job_starts(job: Job, value: Value) -> Value:
    return _at_least(value, _sum_of_logged(job, "starts", lambda each: bool(each.started_at)))


def _wall_clock(job: Job, value: Value) -> Value:
    ended = _sum_of_logged(job, "endings", lambda each: each.ended_at is not None)
    seconds = _sum_of_logged(
        job, "seconds", lambda each: 0 if each.ended_at is None else each.wall_seconds or 0
    )
    return _at_least(value, seconds, SAME_START_SECONDS * ended)


def _is_wholly_logged(job: Job) -> bool:
    since = job.submitted_at
    if since is None or sum_over_attempts(job, "inferred", lambda each: bool(each.inferred)):
        return False
    return all(end < since for _, end in job.gaps)


def _suspended_seconds(job: Job, value: Value) -> Value:
    if not _is_wholly_logged(job):
        return value
    seconds = sum_over_attempts(job, "suspended", lambda each: (each.past_suspensions or _NONE).seconds)
    return _within(value, 0, seconds + SAME_START_SECONDS * _past_suspensions(job), seconds)


def _past_suspensions(job: Job) -> int:
    return sum_over_attempts(job, "suspensions", lambda each: len((each.past_suspensions or _NONE).spans))


def _suspensions(job: Job, value: Value) -> Value:
    count = _past_suspensions(job)
    count += sum_over_attempts(job, "open suspensions", lambda each: each.suspended_since is not None)
    return _within(value, 0, count, count) if _is_wholly_logged(job) else value


_CHECKS: dict[str, Callable[[Job, Value], Value]] = {
    "globaljobid": lambda job, value: job.global_job_id or value,
    "jobuniverse": lambda job, value: job.own_attributes()["jobuniverse"] or value,
    "qdate": _queue_date,
    "jobstartdate": _first_start_date,
    "jobcurrentstartdate": _start_date,
    "jobcurrentstartexecutingdate": _executing_date,
    "remotehost": _remote_host,
    "numjobstarts": _job_starts,
    "numshadowstarts": _shadow_starts,
    "numholds": lambda job, value: _at_least(
        value, count_holds(job, "logged holds", lambda hold: hold.reason_code not in HELD_FROM_SUBMISSION)
    ),
    "remotewallclocktime": _wall_clock,
    "cumulativesuspensiontime": _suspended_seconds,
    "totalsuspensions": _suspensions,
}


def is_checked_by_log(name: str) -> bool:
    return name.lower() in _CHECKS
