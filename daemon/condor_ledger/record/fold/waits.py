"""The one meaning of "wait": the time idle since submission or the attempt before, without holds."""

from condor_ledger.record.model import Attempt, Job, Outcome, Span, State

_AFTER_A_WAIT = frozenset({State.IDLE, State.HELD, State.REMOVED})


def note_wait(job: Job, attempt: Attempt) -> None:
    """Work out the wait that the job's last attempt ended."""
    previous = job.attempts[-2] if len(job.attempts) > 1 else None
    since, until = previous.ended_at if previous else job.first_idle_at, attempt.opened_at
    follows_ad = previous is not None and previous.ended_in_history
    if previous and follows_ad and previous.outcome is Outcome.HELD and (job.released_at or 0) < (since or 0):
        return  # nothing tells when it was released
    if since is not None:
        attempt.idle_spans = _without_holds(job, since, until)
        # The attempt before may have run on after its last sign of life, and the logs can lack a hold.
        attempt.wait_is_upper_bound = follows_ad or bool(previous and previous.outcome is Outcome.VANISHED)
        attempt.wait_is_upper_bound |= since < (job.unpaired_release_at or 0)
        for after, before in job.gaps:
            attempt.wait_is_upper_bound |= after < until and since <= before


def wait_after_attempts(job: Job) -> tuple[tuple[int, int | None], ...]:
    """The idle spans that no attempt has followed. The last has no end while the job is idle."""
    if job.state not in _AFTER_A_WAIT or job.left_in_history:  # no ad tells idle time from holds
        return ()
    since = job.attempts[-1].ended_at if job.attempts else job.first_idle_at
    spans = () if since is None or job.terminated else _without_holds(job, since, job.state_since)
    return (*spans, (job.state_since, None)) if job.state is State.IDLE else spans


def _without_holds(job: Job, since: int, until: int) -> tuple[Span, ...]:
    latest_first: list[Span] = []
    for hold in reversed(job.hold_list):
        released_at = until if hold.ended_at is None else hold.ended_at
        if released_at <= since:
            break
        if released_at < until:
            latest_first.append((released_at, until))
        until = min(until, hold.held_at)
    if since < until:
        latest_first.append((since, until))
    return tuple(latest_first[::-1])
