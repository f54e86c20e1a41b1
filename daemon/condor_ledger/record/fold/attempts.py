"""The steps of an attempt's life, shared by the log's events and the queue's observations."""

import math
from collections.abc import Callable

from condor_ledger.events.model import Attributes, Transfer
from condor_ledger.record.fold import usage, waits
from condor_ledger.record.hosts import Place
from condor_ledger.record.model import LEFT_QUEUE, Attempt, Cause, Job, Outcome, State
from condor_ledger.record.observations import ON_A_SLOT
from condor_ledger.record.suspensions import Suspensions

# Until this long after an ending, another event may still tell more about it.
SETTLE_SECONDS = 30


def enter(job: Job, state: State, time: int) -> None:
    job.state_known = True
    if job.state is not state:
        if job.hold_list and job.state is State.HELD:
            hold = job.hold_list[-1]
            hold.ended_at = max(time, hold.held_at)
        job.state, job.state_since = state, time
        job.ended_at = time if state in LEFT_QUEUE else None
        job.reason = job.reason_code = job.reason_subcode = None


def only_submitted(job: Job) -> bool:
    untouched = not job.attempts and job.released_at is None
    return untouched and job.state is State.IDLE and job.state_since == job.submitted_at


def start_may_be_hidden(job: Job, time: int) -> bool:
    """Whether the start of the log, or a gap in it, could hide the start of an attempt seen now."""
    if not job.state_known:
        return True
    seen_waiting_at = job.checked.time if job.checked and job.checked.status not in ON_A_SLOT else 0
    return any(
        after < time and max(job.last_seen_at, seen_waiting_at) <= before for after, before in job.gaps
    )


def open_attempt(job: Job, time: int) -> Attempt:
    if job.attempts:
        abandon(job)
        seal(job)
    if job.hold_list and job.state is State.HELD:
        job.hold_list[-1].end_is_unseen = True
    job.running = Attempt(time, time, memory_carried_mb=usage.carried_memory(job))
    job.attempts.append(job.running)
    job.exit_code = job.exit_signal = job.post_script_exit_code = None
    enter(job, State.RUNNING, time)
    waits.note_wait(job, job.running)
    return job.running


def seal(job: Job) -> None:
    """No later event can tell more of the last attempt's ending."""
    if job.attempts:
        last = job.attempts[-1]
        last.may_end_again, last.may_relabel, last.accounts = False, False, ()


def open_unannounced(job: Job, time: int) -> Attempt:
    """Open an attempt for an event that normally comes in the middle or at the end of one."""
    hidden = start_may_be_hidden(job, time)
    attempt = open_attempt(job, time)
    attempt.input_phase = Transfer.INPUT_FINISHED
    if job.grid_resource:  # a short grid job can come and go between two polls, and get no 001
        attempt.host = job.grid_resource.lower()
    if hidden:
        attempt.start_hidden, attempt.executed = True, None
    return attempt


def infer_start(attempt: Attempt, time: int) -> None:
    """Date the start of an attempt whose 001 no log told."""
    attempt.started_at, attempt.executed = time, True
    attempt.input_phase = Transfer.INPUT_FINISHED
    attempt.inferred += ("started_at",)


def reopen(job: Job, attempt: Attempt) -> Attempt:
    attempt.outcome = Outcome.RUNNING
    attempt.ended_at = attempt.cause = attempt.reason = attempt.reason_code = attempt.reason_subcode = None
    attempt.exit_code = attempt.exit_signal = attempt.result = job.exit_code = job.exit_signal = None
    attempt.exited = False
    seal(job)
    job.running = attempt
    enter(job, State.RUNNING, attempt.opened_at)
    return attempt


def close(job: Job, attempt: Attempt, time: int, outcome: Outcome, cause: Cause) -> None:
    end_suspension(attempt, time)
    attempt.disconnected_since = attempt.transferring_since = None
    attempt.ended_at = attempt.last_seen_at = time
    attempt.may_end_again = attempt.may_relabel = False
    attempt.outcome, attempt.cause = outcome, cause
    job.running = None
    enter(job, State.IDLE, time)


def abandon(job: Job) -> None:
    """The running attempt is over and no event said so."""
    if (attempt := job.running) is not None:
        close(job, attempt, attempt.alive_at, Outcome.VANISHED, Cause.UNKNOWN)
        attempt.inferred += ("ended_at",)


def locate(attempt: Attempt, place: Place) -> None:
    """Fill in what is not yet known of where the attempt ran."""
    if place.slot and not attempt.slot:
        attempt.slot, attempt.host = place.slot, place.host
    elif attempt.host is None or (place.name and attempt.host == attempt.address):
        attempt.host = place.host
    attempt.address = attempt.address or place.address


def describe_machine(attempt: Attempt, attributes: Attributes) -> None:
    attempt.machine = attributes | attempt.machine if attempt.machine else attributes
    usage.take_site_of_machine(attempt)


def end_suspension(attempt: Attempt, time: int) -> None:
    if attempt.suspended_since is not None:
        attempt.past_suspensions = attempt.past_suspensions or Suspensions()
        attempt.past_suspensions.add(attempt.suspended_since, max(time, attempt.suspended_since))
        attempt.suspended_since = None


def just_ended(job: Job, time: int) -> Attempt | None:
    """The attempt whose ending has not settled by this time."""
    last = job.attempts[-1] if job.attempts else None
    if last is not None and last.ended_at is not None and time - last.ended_at <= SETTLE_SECONDS:
        return last
    return None


def settle(
    job: Job, first_changed: int, *, but_last: bool, defers: Callable[[Attempt], bool] | None = None
) -> list[int]:
    """Take its endings as final, except those that are to wait. Returns the indexes of the new ones."""
    # The attempt that was the last can be due now without having changed.
    due = []
    for index in range(first_changed and first_changed - 1, len(job.attempts) - but_last):
        attempt = job.attempts[index]
        if attempt.ended_at is not None and not attempt.settled and not (defers and defers(attempt)):
            attempt.settled = True
            due.append(index)
    return due


def settles_at(job: Job) -> float:
    """When the logs will have had their time to add to the ending of the job's last attempt."""
    last = job.attempts[-1] if job.attempts else None
    if last is None or last.settled or last.ended_at is None:
        return math.inf
    return last.ended_at + SETTLE_SECONDS + 1
