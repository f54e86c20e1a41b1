"""What a list says of a job beside its state: why it is in that state, and where it was last."""

from condor_ledger.record.model import Outcome, State
from condor_ledger.reports.job_details import JobDetails, LastAttempt
from condor_ledger.store.rows import JobRow


def last_host(job: JobRow, job_details: JobDetails) -> str | None:
    """`hosts` has only those on which it started."""
    last = job_details.last_attempt(job.job_key) if job.attempts > len(job.hosts) else None
    return (last and last.host) or (job.hosts[-1] if job.hosts else None)


def why_words(job: JobRow, job_details: JobDetails) -> str | None:
    """People remove a job because it is held, so the hold says more than the removal."""
    if job.state in (State.COMPLETED, State.RUNNING):
        return job.reason
    words = job.reason
    hold = job_details.last_hold_reason(job.job_key) if job.state == State.REMOVED else None
    if hold:
        words = f"{words or 'Removed'}, while held: {hold}"
    last = job_details.last_attempt(job.job_key) if job.attempts else None
    if last is None or not (mishap := _mishap(job, last)):
        return words
    if last.reason and last.reason not in (job.reason, hold):
        mishap = f"{mishap}: {last.reason}"
    return f"{words.rstrip('. ')}. {mishap}" if words else mishap


def _mishap(job: JobRow, last: LastAttempt) -> str | None:
    where = f" on {last.host}" if last.host else ""
    if last.executed is False and last.outcome != Outcome.RUNNING:
        if job.starts:
            return f"Its last attempt did not start{where}"
        return f"Never started{', last tried' if where and job.attempts > 1 else ''}{where}"
    return f"Its last attempt ended in an error{where}" if last.outcome == Outcome.ERROR else None
