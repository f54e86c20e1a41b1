"""Job attributes from 028 and 033 events, and what the queue shows where the logs are silent."""

import re
from collections.abc import Iterable
from functools import lru_cache

from condor_ledger.events import model as events
from condor_ledger.events.literals import parse_literal
from condor_ledger.events.model import Attributes, Value
from condor_ledger.events.utc_offsets import created_at
from condor_ledger.record.attributes import ManyAttributes, look_up, spelling_in
from condor_ledger.record.fold import attempts, checkpoints, endings, results, usage, waits
from condor_ledger.record.fold.progress import SAME_START_SECONDS
from condor_ledger.record.hosts import place_beside, place_of
from condor_ledger.record.model import UNIVERSES, Attempt, Job, State
from condor_ledger.record.observations import (
    DISAGREEMENT_SECONDS,
    HELD_FROM_SUBMISSION,
    ON_A_SLOT,
    WIND_DOWN_SECONDS,
    Acted,
    JobStatus,
    LeftQueue,
    Observed,
    Stalled,
)

# The schedd's own events still carry the values of the last match.
_WRITTEN_BY_SHADOW = frozenset({1, 3, 4, 5, 6, 7, 10, 11, 22, 23, 24, 40})
_MACHINE_ATTRIBUTE = re.compile(r"MachineAttr(.*\D)(\d+)", re.IGNORECASE)
_BESIDE_SCHEDD = ("scheduler", "local")
_OWN_FIELDS = frozenset({"owner", "globaljobid", "jobuniverse", "dagnodename"})
WEIGHED_ATTRIBUTES = (results.SUCCESS_CODE, *checkpoints.CHECKPOINT_ATTRIBUTES)
_WEIGHED = frozenset(map(str.lower, WEIGHED_ATTRIBUTES))
_MANY = 100  # attributes or attempts, from which on it pays not to go over them all


def job_ad_information(job: Job, event: events.JobAdInformation) -> list[int]:
    revised = []
    attempt = job.running or attempts.just_ended(job, event.time)
    if event.trigger not in _WRITTEN_BY_SHADOW:
        attempt = None
    for name, value in (event.attributes or {}).items():
        lowered = name.lower()
        if lowered in _OWN_FIELDS:
            _set_own_field(job, lowered, value)
        elif lowered in ("remotehost", "publicclaimid") or lowered.startswith("machineattr"):
            if attempt is not None:
                describe_match(attempt, name, lowered, value)
        else:
            if lowered == "checkpointnumber" and isinstance(value, int):
                revised += checkpoints.note_checkpoint_number(job, value, event.time)
            elif attempt is not None:
                usage.take_request(attempt, lowered, value)
                usage.take_matched_site(attempt, lowered, value)
            _set(job, name, value)
    return revised + heed(job, event.attributes or ())


def heed(job: Job, names: Iterable[str]) -> list[int]:
    """Some attributes change what earlier events mean."""
    if not job.attempts or _WEIGHED.isdisjoint(map(str.lower, names)):
        return []
    first = 0
    if len(job.attempts) >= _MANY:  # each 028 repeats them, and then only the newer attempts can change
        basis = (
            look_up(job.attributes, results.SUCCESS_CODE),
            job.post_script_exit_code,
            checkpoints.takes_none(job),
        )
        first = job.heeded[1] if job.heeded and job.heeded[0] == basis else 0
        job.heeded = basis, len(job.attempts) - 1
    return results.judge_again(job, first) + checkpoints.heed_ad(job, first)


def describe_match(attempt: Attempt, name: str, lowered: str, value: Value) -> None:
    if lowered == "publicclaimid" and isinstance(value, str):
        attempt.claim = value
    elif lowered == "remotehost" and isinstance(value, str) and not attempt.nodes:
        attempts.locate(attempt, place_of(value))
    elif of_machine := _of_this_match(name):
        attempts.describe_machine(attempt, {of_machine: value})


@lru_cache(maxsize=256)
def _of_this_match(name: str) -> str | None:
    """`Mips` for `MachineAttrMips0`. Higher numbers are of earlier matches."""
    found = _MACHINE_ATTRIBUTE.fullmatch(name)
    return found[1] if found and found[2] == "0" else None


def attribute_update(job: Job, event: events.AttributeUpdate) -> None:
    if event.name and event.name.lower() not in _OWN_FIELDS:  # a job does not get to say whose it is
        _set(job, event.name, None if event.value is None else parse_literal(event.value))


def _set(job: Job, name: str, value: Value) -> None:
    if name in job.attributes:
        job.attributes[name] = value
        return
    lowered = name.lower()
    if lowered in _OWN_FIELDS:
        _set_own_field(job, lowered, value)
        return
    if len(job.attributes) >= _MANY and type(job.attributes) is dict:
        job.attributes = ManyAttributes(job.attributes)
    job.attributes[spelling_in(job.attributes, name) or name] = value


def _set_own_field(job: Job, lowered: str, value: Value) -> None:
    """An owner can edit GlobalJobId, and on HTCondor 23 JobUniverse too, so their first values stand."""
    if lowered == "jobuniverse":
        universe = UNIVERSES.get(value) if isinstance(value, int) else None
        is_refuted = universe == "scheduler" and any(attempt.slot for attempt in job.attempts)
        if job.stated_universe is None and not is_refuted:
            job.universe = universe
    elif isinstance(value, str):
        if lowered == "owner":
            job.owner = value
        elif lowered == "globaljobid":
            job.global_job_id = job.global_job_id or value
        else:
            job.dag_node = value


def set_attributes(job: Job, attributes: Attributes) -> None:
    """Follow it with `heed`."""
    for name, value in attributes.items():
        _set(job, name, value)


def observed(job: Job, event: Observed) -> list[int]:
    job.queued_at = event.queued_at
    set_attributes(job, event.attributes or {})
    revised = heed(job, event.attributes or ())
    job.created_at = job.created_at or created_at(job.global_job_id, event.queued_at, job.proc)
    since = event.status_since or event.time
    if event.status in ON_A_SLOT:
        _seen_running(job, event, since)
    elif event.status in (JobStatus.HELD, JobStatus.IDLE) and _takes_status(job, event, since):
        _seen_off_slot(job, event, since)
    return revised


def _seen_off_slot(job: Job, event: Observed, since: int) -> None:
    state = State.HELD if event.status == JobStatus.HELD else State.IDLE
    if job.state_known and job.state is state and abs(job.state_since - since) <= SAME_START_SECONDS:
        return
    attempts.abandon(job)
    if state is State.HELD:
        endings.hold(job, since, event.reason, event.code, event.subcode)
    else:
        attempts.enter(job, state, since)
    job.state_since = since


def may_be_winding_down(job: Job, status: int | None) -> bool:
    """A held job is still on its slot for a while, and a release meanwhile only makes it show as idle."""
    if job.running is None:
        return False
    was_released = job.released_at is not None and job.released_at > job.running.opened_at
    return status == JobStatus.HELD or (status == JobStatus.IDLE and was_released)


def _takes_status(job: Job, event: Observed, since: int) -> bool:
    is_recent = event.time - since < WIND_DOWN_SECONDS
    if is_recent and not event.has_left_slot and may_be_winding_down(job, event.status):
        return False
    was_submitted_on_hold = event.code in HELD_FROM_SUBMISSION and attempts.only_submitted(job)
    return was_submitted_on_hold or _logs_are_behind(job, event, since)


def _logs_are_behind(job: Job, event: Observed, since: int) -> bool:
    """A log that has told of a later change knows better than the queue did."""
    if not job.state_known or job.state_since < since or job.state is State.GONE:
        return True
    # Within one second only the order of two looks tells which state came first.
    was_shown = job.checked is not None and job.checked.status_since == job.state_since == since
    if event.time - job.state_since < DISAGREEMENT_SECONDS and not was_shown:
        return False
    return job.in_queue and job.state_since <= since + SAME_START_SECONDS


def _seen_running(job: Job, event: Observed, since: int) -> None:
    last = job.attempts[-1] if job.attempts else None
    # A start can follow a failed one within its second, and be the first event that a gap lost.
    follows_last = last is not None and since == last.ended_at and any(a == since for a, _ in job.gaps)
    if last is not None and is_since(last, since) and not follows_last:
        if last.ended_at is not None:
            return  # the log has told its ending, and the queue had not caught up
        followed_it = len(job.attempts) > 1 and is_since(job.attempts[-2], since)
        if followed_it and last.opened_at > since + SAME_START_SECONDS:
            return  # the next attempt opened while the answer was on its way
        attempt = job.running or attempts.reopen(job, last)
    elif _logs_are_behind(job, event, since) or (job.running and any(a <= since <= b for a, b in job.gaps)):
        attempt = attempts.open_attempt(job, since)
        attempt.inferred = ("opened_at",)
    else:
        return
    job.terminated = False
    attempt.last_seen_at = max(attempt.last_seen_at, event.time)
    started_at, place = event.started_at, place_of(event.slot)
    if job.universe in _BESIDE_SCHEDD and not (event.slot or attempt.slot):
        started_at = started_at or since  # it has no shadow to date its start
        if attempt.host is None and (place := place_beside(job.schedd.name)).host:
            attempt.inferred += ("host",)
    if started_at is not None and attempt.started_at is None:
        if attempt.start_hidden and since < attempt.opened_at and "opened_at" not in attempt.inferred:
            attempt.inferred += ("opened_at",)
            for hold in job.hold_list[-1:]:  # its release was lost too
                hold.ended_at = max(hold.held_at, min(hold.ended_at or since, since))
        attempt.opened_at = min(attempt.opened_at, since)
        waits.note_wait(job, attempt)
        attempts.infer_start(attempt, started_at)
    attempts.locate(attempt, place)
    _seen_suspended_or_not(job, attempt, event)


def is_since(attempt: Attempt, start_date: int) -> bool:
    """Whether this can be the attempt that the queue dates so, or a later one."""
    if attempt.ended_at is not None and attempt.ended_at < start_date:
        return False
    if attempt.started_at is not None and attempt.started_at < start_date - 1:
        return False
    return attempt.opened_at >= start_date - SAME_START_SECONDS


def running_since(job: Job, start_date: int) -> Attempt | None:
    """The running attempt, if it is the very one that the queue dates so."""
    for earlier in job.attempts[-2:-1]:
        if is_since(earlier, start_date) and (earlier.ended_at or 0) > start_date + SAME_START_SECONDS:
            return None
    return job.running if job.running and is_since(job.running, start_date) else None


def _seen_suspended_or_not(job: Job, attempt: Attempt, event: Observed) -> None:
    if event.status == JobStatus.SUSPENDED and attempt.suspended_since is None:
        attempt.suspended_since = event.time
        attempts.enter(job, State.SUSPENDED, event.time)
    elif event.status != JobStatus.SUSPENDED and attempt.suspended_since is not None:
        if event.time - attempt.suspended_since < DISAGREEMENT_SECONDS:
            return
        attempts.end_suspension(attempt, event.time)
        attempts.enter(job, State.RUNNING, event.time)


def left_queue(job: Job, event: LeftQueue) -> None:
    endings.leave(job, event.time)


def stalled(job: Job, event: Stalled) -> None:
    if attempt := running_since(job, event.start_date):
        attempt.watch = event.watch


def acted(job: Job, event: Acted) -> None:
    if job.running is not None:
        job.running.ledger_reason = event.explanation or None
