"""Events that end an attempt, and the holds and removals that tell why it ended."""

from condor_ledger.events import model as events
from condor_ledger.record import attempts, checkpoints
from condor_ledger.record.causes import REQUEUED_AFTER_CHECKPOINT, SHADOW_EXCEPTION_VACATE, cause_of
from condor_ledger.record.hosts import place_in_message, place_of
from condor_ledger.record.model import Attempt, Cause, Evidence, Hold, Job, Outcome, Result, State
from condor_ledger.record.progress import total_over_nodes

# One starter can report several errors as it gives up.
SAME_ERROR_SECONDS = 2


def terminated(job: Job, event: events.Terminated) -> None:
    attempt = job.running or _errored(job)
    if attempt is None and job.terminated:
        attempts.enter(job, State.COMPLETED, event.time)  # HTCondor writes 005 at least once
        job.exit_code = event.exit_code
        return
    ran = attempt is not None or not _is_noop(job, event)
    attempt = attempt or attempts.open_unannounced(job, event.time)
    attempt.executed = ran
    attempt.reason = attempt.reason_code = attempt.reason_subcode = None
    checkpoints.discount_final_output(attempt, event.time)
    attempts.close(job, attempt, event.time, Outcome.COMPLETED, Cause.JOB)
    _take_usage(attempt, event)
    attempts.enter(job, State.COMPLETED, event.time)
    job.exit_code, job.exit_signal, job.terminated = event.exit_code, event.exit_signal, True


def _is_noop(job: Job, event: events.Terminated) -> bool:
    """`noop_job` and DAGMan's NOOP nodes get a 005 without ever running."""
    used_nothing = not (event.resources or event.user_seconds or event.system_seconds or event.sent_bytes)
    return job.is_noop or (
        used_nothing
        and not job.attempts
        and job.universe != "grid"
        and not attempts.start_may_be_hidden(job, event.time)
    )


def node_terminated(job: Job, event: events.NodeTerminated) -> None:
    job.universe = "parallel"
    if (attempt := job.running) is not None:
        attempt.executed = True
        node = (attempt.nodes or {}).get(event.subproc if event.node is None else event.node)
        if node is not None and node.cpus is None:
            node.cpus, node.gpus = _allocated(event, "Cpus"), _allocated(event, "GPUs")
            total_over_nodes(attempt)


def evicted(job: Job, event: events.Evicted) -> None:
    earlier = _same_ending(job, event)
    attempt = earlier or job.running or attempts.open_unannounced(job, event.time)
    if event.requeued:
        outcome, cause, attempt.executed = Outcome.REQUEUED, Cause.JOB, True
        checkpoints.discount_final_output(attempt, event.time)
    elif REQUEUED_AFTER_CHECKPOINT in (event.code, earlier and earlier.reason_code):
        outcome, cause = Outcome.RESCHEDULED, Cause.POOL
    elif earlier is not None and earlier.outcome is Outcome.DISCONNECTED:
        outcome, cause = Outcome.DISCONNECTED, Cause.NETWORK
    elif earlier is not None:
        outcome, cause = Outcome.ERROR, earlier.cause or Cause.UNKNOWN
    else:
        outcome, cause = Outcome.EVICTED, cause_of(event.code, event.subcode, event.reason, Cause.POOL)
    if event.checkpointed or event.code == REQUEUED_AFTER_CHECKPOINT:
        attempt.executed = True
        checkpoints.note_checkpoint(attempt, event.time, Evidence.EVICTION_EVENT)
    attempts.close(job, attempt, event.time, outcome, cause)
    # The cause is the starter's error, so a vacate that crossed it must not supply the reason.
    if outcome is not Outcome.ERROR or attempt.reason_code in (None, event.code):
        attempts.explain(attempt, event.reason, event.code, event.subcode)
    if attempt.host is None:
        attempts.locate(attempt, place_in_message(event.reason))
    attempt.may_relabel = outcome in (Outcome.EVICTED, Outcome.ERROR)
    _take_usage(attempt, event)


def _same_ending(job: Job, event: events.Evicted) -> Attempt | None:
    """Newer versions add a 004 to an ending that a 021, a 024 or a 007 has already told."""
    last = attempts.just_ended(job, event.time)
    if last is not None and last.outcome is Outcome.DISCONNECTED and last.may_end_again:
        return last
    if last is not None and last.outcome is Outcome.ERROR and event.code == SHADOW_EXCEPTION_VACATE:
        return last
    return _errored(job)


def _errored(job: Job) -> Attempt | None:
    """The attempt that a 021 ended, if the shadow has not yet said how."""
    last = job.attempts[-1] if job.attempts else None
    return last if last is not None and last.outcome is Outcome.ERROR and last.may_end_again else None


def remote_error(job: Job, event: events.RemoteError) -> None:
    place = place_of(event.host)
    if not event.fatal:
        if job.running is not None:
            attempts.locate(job.running, place)
        return
    attempt = job.running
    if attempt is None and (last := _errored(job)) and event.time - last.last_seen_at <= SAME_ERROR_SECONDS:
        attempt = last
    attempt = attempt or attempts.open_unannounced(job, event.time)
    attempts.locate(attempt, place)
    _fail(job, attempt, event.time, cause_of(event.code, event.subcode, event.message, Cause.HOST))
    attempts.explain(attempt, event.message, event.code, event.subcode)
    attempt.may_end_again = True


def shadow_exception(job: Job, event: events.ShadowException) -> None:
    attempt = job.running or _errored(job) or attempts.open_unannounced(job, event.time)
    attempts.locate(attempt, place_in_message(event.message))
    cause = attempt.cause or cause_of(None, None, event.message, Cause.UNKNOWN)
    _fail(job, attempt, event.time, cause)
    attempt.reason = attempt.reason or event.message


def executable_error(job: Job, event: events.ExecutableError) -> None:
    attempt = job.running or attempts.open_unannounced(job, event.time)
    _fail(job, attempt, event.time, Cause.JOB)
    attempts.explain(attempt, event.message, None, None)


def _fail(job: Job, attempt: Attempt, time: int, cause: Cause) -> None:
    checkpoints.discount_final_output(attempt, time)
    attempts.close(job, attempt, time, Outcome.ERROR, cause)
    attempt.may_relabel = True


def reconnect_failed(job: Job, event: events.ReconnectFailed) -> None:
    attempt = job.running or attempts.open_unannounced(job, event.time)
    if not attempt.nodes:
        attempts.locate(attempt, place_of(event.slot))
    attempts.close(job, attempt, event.time, Outcome.DISCONNECTED, Cause.NETWORK)
    attempts.explain(attempt, event.reason, None, None)
    attempt.may_end_again = True


def held(job: Job, event: events.Held) -> None:
    if job.running is not None:
        checkpoints.discount_final_output(job.running, event.time)
    cause = cause_of(event.code, event.subcode, event.reason, Cause.UNKNOWN)
    if attempt := _stop(job, event.time, Outcome.HELD, cause):
        attempts.explain(attempt, event.reason, event.code, event.subcode)
        if attempt.host is None:
            attempts.locate(attempt, place_in_message(event.reason))
    hold(job, event.time, event.reason, event.code, event.subcode)


def hold(job: Job, time: int, reason: str | None, code: int | None, subcode: int | None) -> None:
    if job.state is not State.HELD:  # one hold is often logged twice
        job.hold_list += (Hold(time),)
    attempts.enter(job, State.HELD, time)
    job.reason, job.reason_code, job.reason_subcode = reason or job.reason, code, subcode
    latest = job.hold_list[-1]
    latest.reason, latest.reason_code, latest.reason_subcode = job.reason, code, subcode


def aborted(job: Job, event: events.Aborted) -> None:
    # A removal by policy has no 004; one by command may have no reason.
    otherwise = Cause.POLICY if job.running is not None and event.reason else Cause.USER
    if attempt := _stop(job, event.time, Outcome.REMOVED, cause_of(None, None, event.reason, otherwise)):
        attempts.explain(attempt, event.reason, None, None)
    attempts.enter(job, State.REMOVED, event.time)
    job.reason = event.reason or job.reason


def _stop(job: Job, time: int, outcome: Outcome, cause: Cause) -> Attempt | None:
    """End the running attempt, or relabel the one that the same hold or removal has just ended."""
    if (attempt := job.running) is not None:
        attempts.close(job, attempt, time, outcome, cause)
        return attempt
    attempt = attempts.just_ended(job, time)
    relabels = (
        attempt is not None
        and attempt.may_relabel
        and (outcome is Outcome.HELD or attempt.outcome is Outcome.EVICTED)
    )
    _seal(job)
    if attempt is None or not relabels:
        return None
    if cause is Cause.UNKNOWN and attempt.outcome is Outcome.ERROR:
        cause = attempt.cause or cause
    attempts.label(attempt, outcome, cause)
    return attempt


def released(job: Job, event: events.Released) -> None:
    _seal(job)
    job.released_at = event.time
    if job.running is None:
        attempts.enter(job, State.IDLE, event.time)
        job.state_since = event.time  # a job submitted on hold has no 012


def _seal(job: Job) -> None:
    if job.attempts:
        job.attempts[-1].may_end_again = job.attempts[-1].may_relabel = False


def post_script_terminated(job: Job, event: events.PostScriptTerminated) -> None:
    job.dag_node = job.dag_node or event.dag_node
    leave(job, event.time)  # DAGMan runs the script only once the job has left


def leave(job: Job, time: int) -> None:
    if job.in_queue:
        attempts.abandon(job)
        attempts.enter(job, State.GONE, time)


def _take_usage(attempt: Attempt, event: events.Ending) -> None:
    attempt.exit_code, attempt.exit_signal = event.exit_code, event.exit_signal
    if event.exit_code is not None or event.exit_signal is not None:
        attempt.result = Result.SUCCEEDED if event.exit_code == 0 else Result.FAILED
    # For a job that did not start, HTCondor repeats what its previous run used.
    ran = attempt.executed is not False
    if ran and event.user_seconds is not None:
        attempt.cpu_seconds = event.user_seconds + (event.system_seconds or 0)
    if not event.resources:
        return
    memory = event.resources.get("Memory")
    if ran and memory is not None and memory.usage is not None:
        attempt.peak_memory_mb = max(attempt.peak_memory_mb or 0, round(memory.usage))
    nodes = len(attempt.nodes) if attempt.nodes else 1
    if attempt.cpus is None and (cpus := _allocated(event, "Cpus")) is not None:
        attempt.cpus = cpus * nodes
    if attempt.gpus is None and (gpus := _allocated(event, "GPUs")) is not None:
        attempt.gpus = gpus * nodes


def _allocated(event: events.Ending, resource: str) -> float | None:
    for name, row in (event.resources or {}).items():
        if name.lower() == resource.lower():
            return row.allocated
    return None
