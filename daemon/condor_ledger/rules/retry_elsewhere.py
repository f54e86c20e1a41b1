"""Which attempts `retry_elsewhere` blames when its `where` counts a job's failures.

Such a `where` stays true once it is, and says nothing against the attempt that happens to be running. So the
rule judges the job as it was when its last attempt ended, and only if that attempt is of the kind that it
counts. It avoids the hosts of those attempts, and vacates nothing.
"""

from collections.abc import Callable

from msgspec.structs import replace

from condor_ledger.record.model import Attempt, Cause, Job, Outcome, State
from condor_ledger.rules.expressions import CURRENT_TIME, Expression
from condor_ledger.rules.facts import RUNNING_TOTALS, JobView

Blame = Callable[[Attempt], bool]

_TRIES = {"ledgerattempts", "numshadowstarts"}
_STARTS = {"ledgerstarts", "numjobstarts"}
_ENDINGS = {"ledgerlostseconds", "ledgerlastoutcome", "numshadowexceptions"}
_ABOUT_NOW = {name.lower() for name in (CURRENT_TIME, "JobStatus", *RUNNING_TOTALS)}
_CUT_SHORT = (Outcome.ERROR, Outcome.EVICTED, Outcome.DISCONNECTED, Outcome.REQUEUED, Outcome.VANISHED)


def counts_failed_starts(expression: Expression) -> bool:
    names = {name.lower() for name in expression.my_names}
    return bool(names & _TRIES and names & _STARTS)


def blame_for(where: Expression) -> Blame | None:
    """None if the `where` is about the running attempt."""
    names = {name.lower() for name in where.my_names}
    if counts_failed_starts(where):
        return lambda attempt: attempt.failed_to_start
    if names & _ABOUT_NOW or where.target_names:
        return None
    if names & (_TRIES | _ENDINGS):
        return _was_cut_short
    if names & _STARTS:
        return lambda attempt: _was_cut_short(attempt) and not attempt.failed_to_start
    if "ledgerevictions" in names:
        return lambda attempt: _was_cut_short(attempt) and attempt.outcome is Outcome.EVICTED
    return None


def last_failure(job: Job, blame: Blame) -> Attempt | None:
    """The last attempt that has ended, if it is to blame and the job is not now executing on its host."""
    last = next((attempt for attempt in reversed(job.attempts) if attempt is not job.running), None)
    if last is None or not blame(last):
        return None
    has_recovered = job.running is not None and job.running.executed and job.running.host == last.host
    return None if has_recovered else last


def hosts_to_avoid(job: Job, blame: Blame) -> list[str]:
    """A host is cleared by a later attempt that executes there and is not to blame."""
    is_blamed = {
        host: blame(attempt)
        for attempt in job.attempts
        if attempt.executed or blame(attempt)
        for host in attempt.hosts
    }
    return [host for host, blamed in is_blamed.items() if blamed]


def at_last_ending(view: JobView) -> JobView:
    """An attempt that is fetching its input has not executed yet, and would count as a failed start."""
    job = view.job
    if job.running is None:
        return view
    carried = job.carried and job.carried.for_copy()
    before = replace(job, attempts=job.attempts[:-1], running=None, state=State.IDLE, carried=carried)
    return JobView(before, view.now, view.speeds, view.fresh, view.siblings)


def _was_cut_short(attempt: Attempt) -> bool:
    return attempt.outcome in _CUT_SHORT and attempt.cause not in (Cause.USER, Cause.LEDGER)
