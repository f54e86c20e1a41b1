"""A quick way to the record of a job that ran once to its end, and of which only the final ad is known.

Most of a schedd's past is such jobs. `witness.py` and the fold come to the same job, in over twice the time,
and a test holds the two together.
"""

from condor_ledger.events.model import AdKind, HistoryAd, Transfer
from condor_ledger.record.epochs import epoch_of
from condor_ledger.record.fold import ads, history_steps, results
from condor_ledger.record.model import NONE_MISSING, Attempt, Cause, Job, Outcome, State, Testimony
from condor_ledger.record.observations import JobStatus
from condor_ledger.record.schedds import UNKNOWN_SCHEDD, Schedd, schedd_name_in
from condor_ledger.record.segments import Chain


def job_of_single_run(ad: HistoryAd, chain: Chain) -> Job | None:
    """None unless the ad is of that kind."""
    ran_once = ad.kind is AdKind.FINAL and ad.status == JobStatus.COMPLETED and ad.starts == ad.matches == 1
    was_interrupted = (
        ad.checkpoint_number is not None or ad.saved_at or ad.suspended_seconds or ad.suspended_since
    )
    is_plain = chain.trusted and not ad.dating and ad.cluster and ad.start_date and ad.slot
    if was_interrupted or not (ran_once and is_plain):
        return None
    epoch = epoch_of(ad, None)
    if not epoch.started_at or epoch.started_at != ad.executing_date:
        return None
    first_at, ended_at = min(ad.time, ad.created_at), epoch.ended_at
    job = Job(ad.cluster, ad.proc, first_at, ended_at, ended_at, UNKNOWN_SCHEDD)
    job.state, job.created_at, job.ended_at = State.COMPLETED, ad.created_at, ended_at
    job.exit_code, job.exit_signal = epoch.exit or (None, None)
    job.state_known = job.terminated = job.left_in_history = True
    job.missing, job.testimony = NONE_MISSING, Testimony(ad, 1, adds_steps=True, is_open=True)
    ads.set_attributes(job, ad.attributes or {})
    if job.universe == "scheduler":  # which its slot refutes
        return None
    name = chain.configured_schedd or schedd_name_in(job.global_job_id)
    job.schedd = Schedd(name).completed_by(chain.schedd)
    attempt = Attempt(
        epoch.opened_at,
        ended_at,
        executed=True,
        started_at=epoch.started_at,
        ended_at=ended_at,
        outcome=Outcome.COMPLETED,
        cause=Cause.JOB,
        exit_code=job.exit_code,
        exit_signal=job.exit_signal,
        ended_in_history=True,
        input_phase=Transfer.INPUT_FINISHED,
        exited=True,
        vouched_at=ended_at,
    )
    job.attempts.append(attempt)
    results.judge(job, attempt)
    history_steps.describe(attempt, epoch, job)
    return job
