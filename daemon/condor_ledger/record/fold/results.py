"""Whether a job's own process succeeded."""

import re

from condor_ledger.record.attributes import as_number, look_up
from condor_ledger.record.fold.checkpoints import follows_final_output
from condor_ledger.record.model import Account, Attempt, Job, Outcome, Result

SUCCESS_CODE = "JobSuccessExitCode"

_JOB_POLICY_CODES = (3, 5)
_FIRED_EXPRESSION = re.compile(r"The job attribute (\w+) expression '(.*)' evaluated to")
_TESTS_THE_EXIT = re.compile(r"\bExit(Code|Signal|BySignal|Status)\b", re.IGNORECASE)
_TESTS_FOR_SUCCESS = re.compile(
    r"\bExit(Code|Status) *(==|=\?=|is) *0\b|\bExitBySignal *(==|=\?=|is) *false\b|! *ExitBySignal\b",
    re.IGNORECASE,
)
_NEGATION = re.compile(r"! *\(")
_TELLS_OF_LIMIT = re.compile(
    r"too (long|much)|longer than|more than|exceed|\blimit|memory|wall.?(time|clock)", re.IGNORECASE
)
_TELLS_OF_EXIT = re.compile(
    r"\bexit(ed)?\b.{0,20}\b(code|status|value|signal|abnormal|non-?zero|error)"
    rf"|\b(bad|abnormal|non-?zero) exit|\b(killed|died) (by|on|with) signal|{_TESTS_THE_EXIT.pattern}",
    re.IGNORECASE,
)


def judge(job: Job, attempt: Attempt) -> None:
    """Set the result from the exit status, or from the POST script that has the last word on it."""
    if attempt.outcome is Outcome.COMPLETED and job.post_script_exit_code is not None:
        succeeded = job.post_script_exit_code == 0
    elif attempt.exit_signal is not None:
        succeeded = False
    elif attempt.exit_code is not None:
        success_code = as_number(look_up(job.attributes, SUCCESS_CODE)) if attempt.executed else None
        succeeded = attempt.exit_code == (success_code or 0)  # a job that is skipped is logged with 0
    else:
        return
    attempt.result = Result.SUCCEEDED if succeeded else Result.FAILED


def judge_again(job: Job, first: int) -> list[int]:
    """The success code can become known after the exits that it judges. Returns the indexes that changed."""
    revised = []
    for index, attempt in enumerate(job.attempts[first:], first):
        before = attempt.result
        judge(job, attempt)
        if attempt.result is not before:
            revised.append(index)
    return revised


def note_hold_on_exit(attempt: Attempt, hold: Account) -> None:
    """`on_exit_hold` has the code of `periodic_hold`, and its event does not give the exit status."""
    if not attempt.executed or hold.code not in (None, *_JOB_POLICY_CODES):
        return
    reason = (hold.reason or "")[:2000]
    if fired := _FIRED_EXPRESSION.match(reason):
        attempt.exited = fired[1].lower().startswith("onexit")
        failed = _holds_failures(fired[2])
    elif hold.code is not None:  # its owner wrote the reason
        by_timing = follows_final_output(attempt, hold.time) and not _TELLS_OF_LIMIT.search(reason)
        attempt.exited = by_timing or bool(_TELLS_OF_EXIT.search(reason))
        attempt.inferred += ("cause",) if attempt.exited else ()
        failed = True
    if attempt.exited and failed:
        attempt.result = Result.FAILED
        attempt.inferred += ("result",)


def _holds_failures(expression: str) -> bool:
    """Some owners hold a job that exits cleanly, for instance if it does so too soon."""
    if not _NEGATION.search(expression):
        expression = _TESTS_FOR_SUCCESS.sub("", expression)
    return _TESTS_THE_EXIT.search(expression) is not None
