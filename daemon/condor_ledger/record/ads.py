"""Job attributes from 028 and 033 events, and what the queue shows where the logs are silent."""

import re

from condor_ledger.events import model as events
from condor_ledger.events.literals import parse_literal
from condor_ledger.events.model import Attributes, Transfer, Value
from condor_ledger.record import attempts, checkpoints, endings
from condor_ledger.record.hosts import place_of
from condor_ledger.record.model import UNIVERSES, Attempt, Job, State
from condor_ledger.record.observations import ON_A_SLOT, Acted, JobStatus, LeftQueue, Observed
from condor_ledger.record.progress import SAME_START_SECONDS

# The schedd's own events still carry the values of the last match.
_WRITTEN_BY_SHADOW = frozenset({1, 3, 4, 5, 6, 7, 10, 11, 22, 23, 24, 40})
_MACHINE_ATTRIBUTE = re.compile(r"MachineAttr(.*\D)(\d+)", re.IGNORECASE)
_OWN_FIELDS = frozenset({"owner", "globaljobid", "jobuniverse", "dagnodename"})


def job_ad_information(job: Job, event: events.JobAdInformation) -> None:
    attempt = job.running or attempts.just_ended(job, event.time)
    if event.trigger not in _WRITTEN_BY_SHADOW:
        attempt = None
    for name, value in (event.attributes or {}).items():
        lowered = name.lower()
        if lowered in ("remotehost", "publicclaimid") or lowered.startswith("machineattr"):
            if attempt is not None:
                _describe_match(attempt, name, value)
            continue
        if lowered == "checkpointnumber" and isinstance(value, int):
            checkpoints.note_checkpoint_number(job, value, event.time)
        _set(job, name, value)


def _describe_match(attempt: Attempt, name: str, value: Value) -> None:
    if machine := _MACHINE_ATTRIBUTE.fullmatch(name):
        if machine[2] == "0":  # higher numbers are earlier matches
            attempts.describe_machine(attempt, {machine[1]: value})
    elif name.lower() == "publicclaimid" and isinstance(value, str):
        attempt.claim = value
    elif name.lower() == "remotehost" and isinstance(value, str) and not attempt.nodes:
        attempts.locate(attempt, place_of(value))


def attribute_update(job: Job, event: events.AttributeUpdate) -> None:
    if event.name and event.name.lower() not in _OWN_FIELDS:  # a job does not get to say whose it is
        _set(job, event.name, None if event.value is None else parse_literal(event.value))


def _set(job: Job, name: str, value: Value) -> None:
    if name in job.attributes:
        job.attributes[name] = value
        return
    lowered = name.lower()
    if lowered not in _OWN_FIELDS:
        job.attributes[next((key for key in job.attributes if key.lower() == lowered), name)] = value
    elif lowered == "jobuniverse":
        job.universe = UNIVERSES.get(value, job.universe) if isinstance(value, int) else job.universe
    elif isinstance(value, str):
        if lowered == "owner":
            job.owner = value
        elif lowered == "globaljobid":
            job.global_job_id = value
        else:
            job.dag_node = value


def observed(job: Job, event: Observed) -> None:
    job.queued_at = event.queued_at
    attributes: Attributes = event.attributes or {}
    for name, value in attributes.items():
        _set(job, name, value)
    since = event.status_since or event.time
    if event.status in ON_A_SLOT:
        _seen_running(job, event, since)
    elif event.status in (JobStatus.IDLE, JobStatus.HELD) and _logs_are_behind(job, event, since):
        attempts.abandon(job)
        if event.status == JobStatus.HELD:
            endings.hold(job, since, event.reason, event.code, event.subcode)
        else:
            attempts.enter(job, State.IDLE, since)
        job.state_since = since


def _logs_are_behind(job: Job, event: Observed, since: int) -> bool:
    """A trusted log that has told of a later change knows better than the queue did."""
    changed_later = job.state_since > since + SAME_START_SECONDS or job.state_since >= event.time - 1
    return not (job.state_known and job.trusted and changed_later)


def _seen_running(job: Job, event: Observed, since: int) -> None:
    last = job.attempts[-1] if job.attempts else None
    if last is not None and last.opened_at >= since - SAME_START_SECONDS:
        if job.running is None and last.trusted:
            return  # the log has told its ending, and the queue had not caught up
        attempt = job.running or attempts.reopen(job, last)
    elif _logs_are_behind(job, event, since):
        attempt = attempts.open_attempt(job, since)
        attempt.inferred = ("opened_at",)
        job.terminated = False
    else:
        return
    attempt.last_seen_at = event.time
    if event.started_at is not None and (attempt.started_at is None or not attempt.trusted):
        attempt.started_at, attempt.executed = event.started_at, True
        attempt.opened_at = min(attempt.opened_at, since)
        attempt.input_phase = Transfer.INPUT_FINISHED
        attempt.inferred += ("started_at",)
    attempts.locate(attempt, place_of(event.slot))
    if event.status == JobStatus.SUSPENDED and attempt.suspended_since is None:
        attempt.suspended_since = event.time
        attempts.enter(job, State.SUSPENDED, event.time)
    elif event.status != JobStatus.SUSPENDED and attempt.suspended_since is not None:
        # A suspension that only its owner's log vouches for stops no clock.
        attempts.end_suspension(attempt, event.time if attempt.trusted else attempt.suspended_since)
        attempts.enter(job, State.RUNNING, event.time)


def left_queue(job: Job, event: LeftQueue) -> None:
    endings.leave(job, event.time)


def acted(job: Job, event: Acted) -> None:
    if job.running is not None:
        job.running.ledger_reason = event.explanation or None
