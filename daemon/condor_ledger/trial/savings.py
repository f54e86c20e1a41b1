"""What an action at one moment would have saved, by what the job really went on to use."""

from typing import NamedTuple

from condor_ledger.record.model import Attempt, Job
from condor_ledger.rules.actions import ACTIONS, Stops
from condor_ledger.rules.work import unsaved_seconds
from condor_ledger.trial.stories import Story


class Savings(NamedTuple):
    """In core-seconds."""

    saved: float = 0
    lost: float = 0  # the unsaved work that the action throws away
    assumes_one_core: bool = False


def savings_of(action: str, job: Job, story: Story, now: float) -> Savings:
    """For an action that stops the job or its run. `job` is as it was at `now`."""
    kind = ACTIONS[action]
    first = len(job.attempts) - (job.running is not None)
    attempts = next(story.final.runs(first), []) if kind.stops is Stops.RUN else story.final.attempts[first:]
    lost = unsaved_seconds(job.running, now) * _cores(attempts[0]) if job.running else 0
    used = sum(_seconds_after(attempt, now, story.known_until) * _cores(attempt) for attempt in attempts)
    # A slot that is handed over stays as busy as it was.
    saved = used if kind.stops is Stops.JOB else 0 if kind.serves_another_job else used - lost
    return Savings(saved, lost, any(a.cpus is None and a.started_at is not None for a in attempts))


def _seconds_after(attempt: Attempt, now: float, known_until: float) -> float:
    if attempt.started_at is None:
        return 0
    end = known_until if attempt.ended_at is None else attempt.ended_at
    return max(0, end - max(now, attempt.started_at))


def _cores(attempt: Attempt) -> float:
    return 1 if attempt.cpus is None else attempt.cpus
