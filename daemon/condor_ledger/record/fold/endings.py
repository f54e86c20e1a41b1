"""Events that end an attempt, and the holds and removals that tell why it ended."""

from condor_ledger.events import model as events
from condor_ledger.record.fold import attempts, causes, checkpoints, results, usage
from condor_ledger.record.fold.progress import total_over_nodes
from condor_ledger.record.hosts import place_in_message, place_of
from condor_ledger.record.model import Account, Attempt, Cause, Evidence, Hold, Job, Outcome, State, appended

# The events that one step of HTCondor writes lie this close together.
SAME_STEP_SECONDS = 2
_SKIPPED = "Dataflow job was skipped, as its outputs are up to date"
_ENDED_FROM_OUTSIDE = frozenset({Outcome.EVICTED, Outcome.HELD, Outcome.REMOVED})


def terminated(job: Job, event: events.Terminated) -> None:
    attempt = job.running or _errored(job)
    if attempt is None and job.terminated:
        attempts.enter(job, State.COMPLETED, event.time)  # HTCondor writes 005 at least once
        return
    ran = not job.skipped and (attempt is not None or not _is_noop(job, event))
    attempt = attempt or attempts.open_unannounced(job, event.time)
    attempt.executed = ran
    end_by_exit(job, attempt, event, Outcome.COMPLETED, _SKIPPED if job.skipped else None)
    attempts.enter(job, State.COMPLETED, event.time)
    job.exit_code, job.exit_signal, job.terminated = event.exit_code, event.exit_signal, True


def end_by_exit(
    job: Job, attempt: Attempt, event: events.Ending, outcome: Outcome, reason: str | None
) -> None:
    """The job's process ended by itself, whatever an earlier error said."""
    attempts.close(job, attempt, event.time, outcome, Cause.JOB)
    attempt.reason, attempt.reason_code, attempt.reason_subcode, attempt.accounts = reason, None, None, ()
    attempt.exit_code, attempt.exit_signal, attempt.exited = event.exit_code, event.exit_signal, True
    if attempt.last_output is not None:
        checkpoints.review_last_output(attempt, Account(event.number, event.time, None, None, None))
    results.judge(job, attempt)
    usage.take_ending(job, attempt, event)


def _is_noop(job: Job, event: events.Terminated) -> bool:
    """`noop_job`, DAGMan's NOOP nodes and skipped dataflow jobs get a 005 without ever running."""
    memory = (event.resources or {}).get("Memory")
    used_memory = memory is not None and memory.usage is not None
    used_nothing = not (used_memory or event.user_seconds or event.system_seconds or event.sent_bytes)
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


def _allocated(event: events.Ending, resource: str) -> float | None:
    rows = (event.resources or {}).items()
    return next((row.allocated for name, row in rows if name.lower() == resource.lower()), None)


def end(job: Job, attempt: Attempt, outcome: Outcome, account: Account) -> None:
    attempts.close(job, attempt, account.time, outcome, Cause.UNKNOWN)
    _weigh(attempt, outcome, account)


def _weigh(attempt: Attempt, outcome: Outcome, account: Account) -> None:
    """Judge the ending again, with one more of its events."""
    attempt.accounts = (*attempt.accounts[:3], account)  # a starter can report errors without end
    cause, told = causes.weigh(attempt.accounts)
    attempt.reason, attempt.reason_code, attempt.reason_subcode = told.reason, told.code, told.subcode
    if outcome in (Outcome.ERROR, Outcome.EVICTED, Outcome.RESCHEDULED) and causes.is_rescheduling(told):
        outcome, cause = Outcome.RESCHEDULED, Cause.POOL
        _note_eviction_checkpoint(attempt, told.time)
    elif attempt.exited:
        cause = Cause.JOB
    elif attempt.ledger_reason is not None and _may_be_the_ledgers(attempt, outcome, cause):
        cause, attempt.reason = Cause.LEDGER, attempt.ledger_reason
    attempt.outcome, attempt.cause = outcome, cause
    attempt.may_relabel = outcome in (Outcome.EVICTED, Outcome.ERROR)
    if attempt.host is None:
        attempts.locate(attempt, place_in_message(account.reason))
    usage.take_memory_kill(attempt, account.reason)
    checkpoints.review_last_output(attempt, told)


def _may_be_the_ledgers(attempt: Attempt, outcome: Outcome, cause: Cause) -> bool:
    """The ledger was acting on the job. A code can still say that something else came first."""
    by_command = cause in (Cause.USER, Cause.LEDGER)
    code = causes.decisive_code(attempt.accounts)
    return outcome in _ENDED_FROM_OUTSIDE and (by_command or code in (None, causes.SLOT_COALESCED))


def _note_eviction_checkpoint(attempt: Attempt, time: int) -> None:
    attempt.executed = True
    if not attempt.checkpoints or Evidence.EVICTION_EVENT not in attempt.checkpoints[-1].evidence:
        checkpoints.note_checkpoint(attempt, time, Evidence.EVICTION_EVENT)


def _account(
    event: events.Event, reason: str | None, code: int | None = None, subcode: int | None = None
) -> Account:
    return Account(event.number, event.time, code or None, subcode, reason)


def evicted(job: Job, event: events.Evicted) -> None:
    earlier = _same_ending(job, event)
    attempt = earlier or job.running or attempts.open_unannounced(job, event.time)
    if event.checkpointed:
        _note_eviction_checkpoint(attempt, event.time)
    if event.requeued:
        attempt.executed = True
        end_by_exit(job, attempt, event, Outcome.REQUEUED, event.reason)
        return
    outcome = Outcome.EVICTED if earlier is None else earlier.outcome
    end(job, attempt, outcome, _account(event, event.reason, event.code, event.subcode))
    usage.take_ending(job, attempt, event)


def _same_ending(job: Job, event: events.Evicted) -> Attempt | None:
    """Newer versions add a 004 to an ending that a 021, a 024 or a 007 has already told."""
    last = attempts.just_ended(job, event.time)
    if last is not None and last.outcome is Outcome.DISCONNECTED and last.may_end_again:
        return last
    if last is not None and last.outcome is Outcome.ERROR and event.code == causes.SHADOW_EXCEPTION_VACATE:
        return last
    return _errored(job)


def _errored(job: Job) -> Attempt | None:
    """The attempt that a 021 ended, if the shadow has not yet said how."""
    last = job.attempts[-1] if job.attempts else None
    if last is not None and last.may_end_again and last.outcome in (Outcome.ERROR, Outcome.RESCHEDULED):
        return last
    return None


def remote_error(job: Job, event: events.RemoteError) -> None:
    place = place_of(event.host)
    if not event.fatal:
        if job.running is not None:
            attempts.locate(job.running, place)
        return
    attempt = job.running
    if attempt is None and (last := _errored(job)) and event.time - last.last_seen_at <= SAME_STEP_SECONDS:
        attempt = last  # one starter can report several errors as it gives up
    attempt = attempt or attempts.open_unannounced(job, event.time)
    attempts.locate(attempt, place)
    code = causes.transfer_code(event.code, event.message, attempt.executed)
    end(job, attempt, Outcome.ERROR, _account(event, event.message, code, event.subcode))
    attempt.may_end_again = True


def shadow_exception(job: Job, event: events.ShadowException) -> None:
    earlier = None if job.running else _errored(job)
    attempt = job.running or earlier or attempts.open_unannounced(job, event.time)
    attempts.locate(attempt, place_in_message(event.message))
    end(job, attempt, Outcome.ERROR, _account(event, earlier.reason if earlier else event.message))
    usage.take_bytes(attempt, event)


def executable_error(job: Job, event: events.ExecutableError) -> None:
    attempt = job.running or attempts.open_unannounced(job, event.time)
    end(job, attempt, Outcome.ERROR, _account(event, event.message))


def reconnect_failed(job: Job, event: events.ReconnectFailed) -> None:
    attempt = job.running or attempts.open_unannounced(job, event.time)
    if not attempt.nodes:
        attempts.locate(attempt, place_of(event.slot))
    end(job, attempt, Outcome.DISCONNECTED, _account(event, event.reason))
    attempt.may_end_again = True


def held(job: Job, event: events.Held) -> None:
    account = _account(event, event.reason, event.code, event.subcode)
    if job.running is not None:
        results.note_hold_on_exit(job.running, account)
    _stop(job, Outcome.HELD, account)
    hold(job, event.time, event.reason, event.code, event.subcode)


def hold(job: Job, time: int, reason: str | None, code: int | None, subcode: int | None) -> None:
    if job.state is not State.HELD:  # one hold is often logged twice
        job.hold_list = appended(job.hold_list, Hold(time))
    attempts.enter(job, State.HELD, time)
    job.reason, job.reason_code, job.reason_subcode = reason or job.reason, code, subcode
    latest = job.hold_list[-1]
    latest.reason, latest.reason_code, latest.reason_subcode = job.reason, code, subcode


def aborted(job: Job, event: events.Aborted) -> None:
    _stop(job, Outcome.REMOVED, _account(event, event.reason))
    attempts.enter(job, State.REMOVED, event.time)
    job.reason = event.reason or job.reason


def _stop(job: Job, outcome: Outcome, account: Account) -> None:
    """End the running attempt, or relabel the one that the same hold or removal has just ended."""
    if job.running is not None:
        end(job, job.running, outcome, account)
    elif (attempt := attempts.just_ended(job, account.time)) and _was_ended_by(attempt, outcome, account):
        _weigh(attempt, outcome, account)
    attempts.seal(job)


def _was_ended_by(attempt: Attempt, outcome: Outcome, account: Account) -> bool:
    """Whether this hold or removal is what ended the attempt, and did not merely follow its end."""
    if not attempt.may_relabel:
        return False
    code = causes.decisive_code(attempt.accounts)
    if outcome is Outcome.REMOVED and (attempt.outcome is Outcome.ERROR or code is not None):
        return attempt.outcome is Outcome.EVICTED and code == causes.JOB_REMOVED
    if code is not None:
        return account.code in (code, None) or {code, account.code} == set(causes.TRANSFER_CODES)
    by_policy = account.code in causes.HOLD_POLICY_CODES or causes.names_an_expression(account)
    if attempt.outcome is Outcome.ERROR:
        return not by_policy and account.code != causes.COMMANDED_HOLD
    # The shadow applies a running job's policy itself, and logs no eviction. The schedd, for jobs that
    # have no shadow, logs both at once.
    return not by_policy or account.time - attempt.accounts[-1].time <= SAME_STEP_SECONDS


def released(job: Job, event: events.Released) -> None:
    attempts.seal(job)
    if attempts.only_submitted(job) and not attempts.start_may_be_hidden(job, event.time):
        job.first_idle_at = event.time
    if job.state is not State.HELD and event.time - (job.released_at or 0) > SAME_STEP_SECONDS:
        job.unpaired_release_at = event.time
    if job.state is State.HELD or job.released_at != event.time:
        job.release_reasons = appended(job.release_reasons, event.reason or "")
    job.released_at = event.time
    if job.running is None:
        attempts.enter(job, State.IDLE, event.time)
        job.state_since = event.time  # a job submitted on hold has no 012


def post_script_terminated(job: Job, event: events.PostScriptTerminated) -> None:
    job.dag_node = job.dag_node or event.dag_node
    leave(job, event.time)  # DAGMan runs the script only once the job has left
    job.post_script_exit_code = event.exit_code if event.exit_signal is None else -event.exit_signal
    if job.attempts:
        results.judge(job, job.attempts[-1])


def leave(job: Job, time: int) -> None:
    if job.in_queue:
        attempts.abandon(job)
        attempts.enter(job, State.GONE, time)
