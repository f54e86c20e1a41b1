"""The record's states, outcomes and codes in plain words. The result may hold users' text, unescaped."""

import signal

from condor_ledger.events.codes import hold_code_words, vacate_code_words
from condor_ledger.record.causes import REQUEUED_AFTER_CHECKPOINT
from condor_ledger.record.model import Cause, Outcome, State
from condor_ledger.reports.rows import ActionRow, AttemptRow
from condor_ledger.reports.story import Story

_FIRST_VACATE_CODE = 1000

CAUSES: dict[str, str] = {
    Cause.JOB: "the job itself",
    Cause.USER: "a user's command",
    Cause.POLICY: "a policy expression or limit",
    Cause.POOL: "the pool",
    Cause.HOST: "a fault on the execute host",
    Cause.NETWORK: "a lost connection",
    Cause.LEDGER: "a rule of the ledger",
    Cause.UNKNOWN: "unknown",
}
_STATES: dict[str, str] = {
    State.IDLE: "idle, waiting for a slot",
    State.GONE: "gone from the queue, with no last event in the log",
}
_ACTION_STATES = {
    "observed": "only recorded",
    "pending": "under way",
    "stale": "dropped, as the job had moved on",
}


def count(amount: float, noun: str) -> str:
    return f"{amount:,.10g} {noun}{'' if amount == 1 else 's'}"


def state_words(story: Story) -> str:
    last = story.attempts[-1] if story.attempts else None
    if story.job.state == State.COMPLETED and last is not None and last.outcome == Outcome.COMPLETED:
        return outcome_words(last)
    if story.job.state == State.RUNNING and last is not None:
        return outcome_words(last)
    return _STATES.get(story.job.state, story.job.state)


def outcome_words(attempt: AttemptRow) -> str:
    never_ran = attempt.executed is False
    killed = None if attempt.exit_signal is None else f"killed by {_signal_words(attempt.exit_signal)}"
    with_code = "" if attempt.exit_code is None else f" with exit code {attempt.exit_code}"
    match attempt.outcome:
        case Outcome.RUNNING:
            return "starting" if never_ran else "running"
        case Outcome.COMPLETED:
            return (
                "completed without running (a no-op job)" if never_ran else killed or f"completed{with_code}"
            )
        case Outcome.REQUEUED:
            return f"{killed or f'ended{with_code}'} and was requeued"
        case Outcome.ERROR if attempt.reason_code == REQUEUED_AFTER_CHECKPOINT:
            return "rescheduled after a checkpoint"  # the starter logs this as an error
        case Outcome.ERROR:
            return "failed to start" if never_ran else "failed"
    return f"{attempt.outcome} before it started" if never_ran else attempt.outcome


def _signal_words(number: int) -> str:
    try:
        return f"signal {number} ({signal.Signals(number).name})"
    except ValueError:
        return f"signal {number}"


def cause_words(attempt: AttemptRow) -> str | None:
    """Who ended the attempt; None where the outcome says it all."""
    if attempt.cause is None or attempt.outcome in (Outcome.COMPLETED, Outcome.REQUEUED):
        return None
    if attempt.outcome == Outcome.VANISHED:
        return "unknown: the log has no ending for it"
    words = CAUSES.get(attempt.cause, attempt.cause)
    return words if attempt.reason or attempt.reason_code else f"{words} (the log gives no reason)"


def code_words(code: int | None, subcode: int | None) -> str | None:
    if not code:
        return None
    if code < _FIRST_VACATE_CODE:
        numbers, words = f"hold code {code}", hold_code_words(code, subcode)
    else:
        numbers, words = f"vacate code {code}", vacate_code_words(code, subcode)
    if subcode:
        numbers += f", subcode {subcode}"
    return f"{words} ({numbers})" if words else numbers


def action_words(action: ActionRow) -> str:
    return f"{action.action}, {_ACTION_STATES.get(action.state, action.state)}"
