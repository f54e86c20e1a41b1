"""The record's states, outcomes and codes in plain words. The result may hold users' text, unescaped."""

import posixpath
import signal
from collections.abc import Collection, Mapping

from condor_ledger.durations import format_duration
from condor_ledger.events.codes import FIRST_VACATE_CODE, hold_code_words
from condor_ledger.record.fold.causes import (
    COMMANDED_HOLD,
    LEDGER_HOLD_SUBCODE,
    TRY_ELSEWHERE,
    transfer_code_by_wording,
)
from condor_ledger.record.model import Cause, Outcome, Result, State
from condor_ledger.reports.job_details import JobDetail
from condor_ledger.reports.over_limit import OverLimitRow
from condor_ledger.reports.story import CommonTransferRow, Story
from condor_ledger.rules.decisions import NO_MORE_MEMORY, NO_ROOM, Mode
from condor_ledger.store.rows import ActionRow, AttemptRow, JobRow
from condor_ledger.text import counted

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
SILENCE = "nothing has been logged since, and no schedd confirms it"
_MODES = {
    Mode.OBSERVES: "only observes, would {}",
    Mode.ENFORCES: "enforces, will {}",
    Mode.BLOCKED: "blocked, would {}",
}
_ACTION_STATES = {
    "observed": "only recorded",
    "pending": "under way",
    "stale": "dropped, as the job had moved on",
}


def label(word: str, result: str | None, job_detail: JobDetail | None = None) -> str:
    """A state or an outcome for a list. HTCondor's `completed` is any exit, so it is kept for a success."""
    if word == Outcome.COMPLETED and result != Result.SUCCEEDED:
        return result or "exited"
    return f"was {word}" if job_detail and job_detail.is_silent else word


def job_label(job: JobRow, job_detail: JobDetail | None) -> str:
    return label(job.state, job.result, job_detail)


def attempt_label(attempt: AttemptRow, job_detail: JobDetail | None) -> str:
    if _was_skipped(attempt) and attempt.result != Result.FAILED:
        return "skipped"
    return label(attempt.outcome, attempt.result, job_detail if attempt.ended_at is None else None)


def exit_label(row: JobRow | AttemptRow, job_detail: JobDetail | None) -> str | None:
    """The exit code or the signal's name, or the POST script's where that decided."""
    if (script := _deciding_script(row, job_detail)) is not None:
        return f"POST {_signal_name(-script) if script < 0 else script}"
    if row.exit_signal is not None:
        return _signal_name(row.exit_signal)
    return None if row.exit_code is None else str(row.exit_code)


def state_words(story: Story) -> str:
    job, last = story.job, story.attempts[-1] if story.attempts else None
    if last is not None and job.state == last.outcome and job.state in (State.COMPLETED, State.RUNNING):
        return outcome_words(last, story.job_detail)
    words = _STATES.get(job.state) or label(job.state, job.result)
    if job.state == State.HELD and last and last.outcome == Outcome.HELD and last.result == Result.FAILED:
        words = "held after it failed"
    return f"last seen {words}" if story.job_detail.is_silent else words


def outcome_words(attempt: AttemptRow, job_detail: JobDetail | None) -> str:
    never_ran = attempt.executed is False
    match attempt.outcome:
        case Outcome.RUNNING:
            doing = "starting" if never_ran else "running"
            return f"last seen {doing}" if job_detail and job_detail.is_silent else doing
        case Outcome.COMPLETED:
            return _completion_words(attempt, job_detail)
        case Outcome.RESCHEDULED:
            return "rescheduled after a checkpoint"
        case Outcome.ERROR:
            return "failed to start" if never_ran else "ended in an error"
    if attempt.outcome == Outcome.REQUEUED and "outcome" in attempt.inferred:
        return f"{_exit_words(attempt)} and may have been requeued"
    if attempt.outcome == Outcome.REQUEUED or attempt.result is not None:
        return f"{_exit_words(attempt)} and was {attempt.outcome}"
    return f"{attempt.outcome} before it started" if never_ran else attempt.outcome


def _completion_words(attempt: AttemptRow, job_detail: JobDetail | None) -> str:
    if (script := _deciding_script(attempt, job_detail)) is not None:
        words = f"{attempt.result}, as its POST script {script_words(script)}"
        if attempt.executed is False:
            return words
        if attempt.exit_signal is not None:
            return f"{words} (the job was killed by {signal_words(attempt.exit_signal)})"
        return (
            words if attempt.exit_code is None else f"{words} (the job's exit code was {attempt.exit_code})"
        )
    if attempt.executed is False and attempt.result != Result.FAILED:
        if _was_skipped(attempt):
            return "skipped without running (a dataflow job)"
        return "completed without running (a no-op job)"
    if attempt.result == Result.SUCCEEDED and attempt.exit_code == 0:
        return "completed with exit code 0"
    return _exit_words(attempt)


def script_words(code: int) -> str:
    return f"was killed by {signal_words(-code)}" if code < 0 else f"returned {code}"


def _exit_words(attempt: AttemptRow) -> str:
    verb = attempt.result or "exited"
    if attempt.exit_signal is not None:
        return f"{verb} with {signal_words(attempt.exit_signal)}"
    return verb if attempt.exit_code is None else f"{verb} with exit code {attempt.exit_code}"


def _deciding_script(row: JobRow | AttemptRow, job_detail: JobDetail | None) -> int | None:
    """The POST script's code, unless both it and the job returned 0."""
    completed = (row.state if isinstance(row, JobRow) else row.outcome) == Outcome.COMPLETED
    code = job_detail.post_script_exit_code if job_detail and completed and row.result else None
    return None if code == 0 and not row.exit_code and row.exit_signal is None else code


def _was_skipped(attempt: AttemptRow) -> bool:
    never_ran = attempt.outcome == Outcome.COMPLETED and attempt.executed is False
    return never_ran and "dataflow" in (attempt.reason or "").lower()


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def signal_words(number: int) -> str:
    name = _signal_name(number)
    return f"signal {number} ({name})" if name.startswith("SIG") else name


def is_lower_bound(row: JobRow | AttemptRow, job_detail: JobDetail | None = None) -> bool:
    """Whether it ran longer than its times say; with `job_detail`, also if it may have run on unseen."""
    if isinstance(row, JobRow):
        cut_short, running = "wall_seconds" in row.inferred, row.state in (State.RUNNING, State.SUSPENDED)
    else:
        no_start = row.started_at is None and row.executed is not False
        cut_short, running = no_start or row.outcome == Outcome.VANISHED, row.outcome == Outcome.RUNNING
    return cut_short or bool(running and job_detail and job_detail.is_silent)


def missing_words(story: Story) -> str | None:
    """Of the attempts that HTCondor has counted, and of which nothing else is known."""
    job = story.job
    if not job.missing_attempts:
        return None
    words = (
        f"HTCondor counts {counted(job.missing_attempts, 'more attempt')}, of which it has kept no details"
    )
    if not (started := job.starts - len(job.hosts)):
        return f"{words}; it counts no start among them"
    seconds = (job.wall_seconds or 0) - sum(attempt.wall_seconds or 0 for attempt in story.attempts)
    ran = f", and ran for about {format_duration(seconds)}" if seconds > 0 else ""
    return f"{words}; {started:,} started{ran}"


def stderr_path(attributes: Mapping[str, object]) -> str | None:
    """None if the job has no such file, or if its attributes do not tell where it is."""
    known = {name.lower(): value for name, value in attributes.items() if isinstance(value, str)}
    path = posixpath.join(known.get("iwd", ""), known.get("err", "").removeprefix("./"))
    return path if known.get("err") and posixpath.isabs(path) and path != "/dev/null" else None


def guess_words(guesses: Collection[str]) -> str:
    """Empty if nothing was guessed."""
    if "year" in guesses and "zone" in guesses:
        return "The log's year and zone are guesses; --year and --timezone set them."
    if "year" in guesses:
        return "The log's year is a guess; --year sets it."
    return "The log's zone is a guess; --timezone sets it." if "zone" in guesses else ""


def cause_words(attempt: AttemptRow) -> str | None:
    """Who ended the attempt; None where the outcome says it all."""
    if attempt.cause is None or attempt.outcome in (Outcome.COMPLETED, Outcome.REQUEUED, Outcome.RESCHEDULED):
        return None
    if attempt.outcome == Outcome.VANISHED:
        return "unknown: no ending is recorded for it"
    words = CAUSES.get(attempt.cause, attempt.cause)
    return words if attempt.reason or attempt.reason_code else f"{words} (no reason is recorded)"


def reason_of(attempt: AttemptRow) -> tuple[str | None, int | None, int | None]:
    """With its code and subcode. The starter words a rescheduling as an error, which it is not."""
    if attempt.outcome == Outcome.RESCHEDULED:
        return None, None, None
    return attempt.reason, attempt.reason_code, attempt.reason_subcode


def common_transfer_words(transfer: CommonTransferRow) -> str:
    where = f" to {transfer.host}" if transfer.host else ""
    if transfer.result == Result.FAILED:
        return (
            f"failed to reach {transfer.host or 'a host'}, ended by {CAUSES[transfer.cause or Cause.UNKNOWN]}"
        )
    return f"{'sent' if transfer.result else 'begun'}{where}"


def code_words(code: int | None, subcode: int | None, reason: str | None) -> str | None:
    if not code:
        return None
    numbers = f"{'hold' if code < FIRST_VACATE_CODE else 'vacate'} code {code}"
    words = hold_code_words(transfer_code_by_wording(code, reason) or code, subcode)
    if (code, subcode) == (COMMANDED_HOLD, LEDGER_HOLD_SUBCODE):
        words = "held by a rule of the ledger"
    if words and subcode and subcode <= TRY_ELSEWHERE:
        numbers, words = f"code {code}", f"{words}, for a reason that HTCondor puts down to the execute host"
    if subcode:
        numbers += f", subcode {subcode}"
    return f"{words} ({numbers})" if words else numbers


def why_no_room(story: Story) -> ActionRow | None:
    """The last reason that was given in the job's present wait."""
    if story.job.state != State.IDLE:
        return None
    told = (action for action in reversed(story.actions) if action.action == NO_ROOM)
    return next((action for action in told if action.decided_at >= story.job_detail.state_since), None)


def outlook_words(row: OverLimitRow) -> str:
    from condor_ledger.rules.actions import ACTIONS  # which brings the whole fold, and few queries need it

    if row.mode is Mode.DONE:
        return f"{row.action}, done" if row.detail is None else "nothing more to be done"
    return _MODES[row.mode].format(ACTIONS[row.action].do.replace("a job", "the job"))


def action_words(action: ActionRow) -> str:
    if action.action == NO_ROOM:
        return "no room"
    if action.action == NO_MORE_MEMORY:
        return "no more memory"
    return f"{action.action}, {_ACTION_STATES.get(action.state, action.state)}"
