"""The clocks that a limit is measured on."""

import re
from collections.abc import Callable

from msgspec import Struct

from condor_ledger.durations import format_duration
from condor_ledger.record.model import Attempt, Job, State
from condor_ledger.record.progress import SAME_START_SECONDS
from condor_ledger.rules.facts import View
from condor_ledger.rules.work import run_seconds, unsaved_seconds

ON_A_SLOT = frozenset({State.RUNNING, State.SUSPENDED})
_SPELL = re.compile(r"(?P<state>idle|held)@(?P<since>\d+)#\d+")


class Reading(Struct, gc=False):
    episode: str  # a rule fires once in each
    seconds: float
    rate: float = 1  # clock seconds in each real second, until the job's next event


class Clock(Struct, frozen=True):
    states: frozenset[State]  # those in which it can exist
    read: Callable[[View], Reading | None]
    sentence: str  # with {time}, {attempt} and {on_host}

    def tell(self, job: Job, reading: Reading) -> str:
        host = job.attempts[-1].host if job.attempts else None
        return self.sentence.format(
            time=format_duration(reading.seconds),
            attempt=f"attempt {len(job.attempts)}",
            on_host=f" on {host}" if host else "",
        )


def episode_of(job: Job) -> str:
    """The attempt, or the spell of being idle or held, that the job is in."""
    return job.running.tag if job.running else f"{job.state}@{job.state_since}#{job.holds}"


def is_same_episode(decided: str, decided_at: float, episode: str) -> bool:
    """The queue, or a log that is read late, can date a spell a little otherwise and add earlier holds."""
    if decided == episode:
        return True
    old, new = _SPELL.fullmatch(decided), _SPELL.fullmatch(episode)
    if old is None or new is None or old["state"] != new["state"]:
        return False
    since = int(new["since"])
    return abs(since - int(old["since"])) <= SAME_START_SECONDS < decided_at - since


def _while_running(measure: Callable[[View, Attempt], Reading]) -> Callable[[View], Reading | None]:
    def read(view: View) -> Reading | None:
        attempt = view.job.running
        if attempt is None or attempt.started_at is None:
            return None
        reading = measure(view, attempt)
        if attempt.suspended_since is not None:
            reading.rate = 0
        return reading

    return read


@_while_running
def _attempt(view: View, attempt: Attempt) -> Reading:
    return Reading(attempt.tag, run_seconds(attempt, view.now))


@_while_running
def _total(view: View, attempt: Attempt) -> Reading:
    seconds = sum(run_seconds(each, each.ended_at or view.now) for each in view.job.attempts)
    return Reading(attempt.tag, seconds)


@_while_running
def _since_checkpoint(view: View, attempt: Attempt) -> Reading:
    return Reading(f"{attempt.tag}@{attempt.last_checkpoint_at or ''}", unsaved_seconds(attempt, view.now))


@_while_running
def _work(view: View, attempt: Attempt) -> Reading:
    return Reading(attempt.tag, view.speeds.work_seconds(view.job, view.now), view.speeds.factor(attempt))


def _in_state(view: View) -> Reading | None:
    job = view.job
    return Reading(episode_of(job), max(0, view.now - job.state_since)) if job.state_known else None


def _while(began: Callable[[Attempt], int | None]) -> Callable[[View], Reading | None]:
    def read(view: View) -> Reading | None:
        attempt = view.job.running
        if attempt is None or (since := began(attempt)) is None:
            return None
        return Reading(f"{attempt.tag}@{since}", max(0, view.now - since))

    return read


CLOCKS = {
    "attempt": Clock(ON_A_SLOT, _attempt, "{attempt} has run {time}{on_host}"),
    "total": Clock(ON_A_SLOT, _total, "the job has run {time} in all, now in {attempt}{on_host}"),
    "since_checkpoint": Clock(
        ON_A_SLOT, _since_checkpoint, "{attempt} has run {time}{on_host} with no checkpoint"
    ),
    "work": Clock(ON_A_SLOT, _work, "the job has done {time} of reference work, now in {attempt}{on_host}"),
    "idle": Clock(frozenset({State.IDLE}), _in_state, "the job has been idle for {time}"),
    "held": Clock(frozenset({State.HELD}), _in_state, "the job has been held for {time}"),
    "suspended": Clock(
        frozenset({State.SUSPENDED}),
        _while(lambda attempt: attempt.suspended_since),
        "{attempt} has been suspended for {time}{on_host}",
    ),
    "disconnected": Clock(
        ON_A_SLOT,
        _while(lambda attempt: attempt.disconnected_since),
        "{attempt}{on_host} has been disconnected for {time}",
    ),
    "transfer": Clock(
        ON_A_SLOT,
        _while(lambda attempt: attempt.transferring_since),
        "{attempt}{on_host} has been transferring files for {time}",
    ),
}
