"""HTCondor's attributes that a trusted log can check, so that an owner gains nothing by editing them.

The log gives each a range. A value within it is the ad's to give, as the ad knows of starts that logged
nothing. Any other value is replaced by the log's own.
"""

import math
from collections.abc import Callable

from condor_ledger.events.model import Value
from condor_ledger.record.fold.progress import SAME_START_SECONDS
from condor_ledger.record.identity import SUBMIT_SLACK_SECONDS
from condor_ledger.record.model import Attempt, Job, as_number
from condor_ledger.record.observations import HELD_FROM_SUBMISSION


def as_logged(job: Job, lowered: str, value: Value) -> Value:
    check = _CHECKS.get(lowered)
    return check(job, value) if check and job.trusted else value


def _within(value: Value, least: float, most: float, logged: int) -> Value:
    number = as_number(value)
    return value if number is not None and least <= number <= most else logged


def _at_least(value: Value, logged: int, slack: int = 0) -> Value:
    return _within(value, logged - slack, math.inf, logged) if logged else value


def _logged(job: Job) -> list[Attempt]:
    return [attempt for attempt in job.attempts if "opened_at" not in attempt.inferred]


def _running(job: Job) -> Attempt | None:
    return job.running if job.running and not job.running.inferred else None


def _queue_date(job: Job, value: Value) -> Value:
    value = job.queued_at or value
    # A job that is materialized late has its cluster's date, so only a later one is wrong.
    submitted_at = job.submitted_at
    return _within(value, 0, submitted_at + SUBMIT_SLACK_SECONDS, submitted_at) if submitted_at else value


def _first_start_date(job: Job, value: Value) -> Value:
    if not (attempts := _logged(job)):
        return value
    return _within(value, 0, attempts[0].opened_at + SAME_START_SECONDS, attempts[0].opened_at)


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
    return value if job.ran_in_schedd or job.grid_resource else _at_least(value, len(_logged(job)))


def _wall_clock(job: Job, value: Value) -> Value:
    ended = [attempt.wall_seconds or 0 for attempt in _logged(job) if attempt.ended_at is not None]
    return _at_least(value, sum(ended), SAME_START_SECONDS * len(ended))


def _is_wholly_logged(job: Job) -> bool:
    since = job.submitted_at
    if since is None or any(attempt.inferred for attempt in job.attempts):
        return False
    return all(end < since for _, end in job.gaps)


def _suspended_seconds(job: Job, value: Value) -> Value:
    if not _is_wholly_logged(job):
        return value
    spans = [until - since for attempt in job.attempts for since, until in attempt.suspensions]
    return _within(value, 0, sum(spans) + SAME_START_SECONDS * len(spans), sum(spans))


def _suspensions(job: Job, value: Value) -> Value:
    count = sum(len(each.suspensions) + (each.suspended_since is not None) for each in job.attempts)
    return _within(value, 0, count, count) if _is_wholly_logged(job) else value


_CHECKS: dict[str, Callable[[Job, Value], Value]] = {
    "globaljobid": lambda job, value: job.global_job_id or value,
    "jobuniverse": lambda job, value: job.own_attributes()["jobuniverse"] or value,
    "qdate": _queue_date,
    "jobstartdate": _first_start_date,
    "jobcurrentstartdate": _start_date,
    "jobcurrentstartexecutingdate": _executing_date,
    "remotehost": _remote_host,
    "numjobstarts": lambda job, value: _at_least(value, sum(bool(each.started_at) for each in _logged(job))),
    "numshadowstarts": _shadow_starts,
    "numholds": lambda job, value: _at_least(
        value, sum(hold.reason_code not in HELD_FROM_SUBMISSION for hold in job.hold_list)
    ),
    "remotewallclocktime": _wall_clock,
    "cumulativesuspensiontime": _suspended_seconds,
    "totalsuspensions": _suspensions,
}


def is_checked_by_log(name: str) -> bool:
    return name.lower() in _CHECKS
