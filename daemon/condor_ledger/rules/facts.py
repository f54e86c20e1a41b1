"""What an expression sees of a job: its attributes, and the ledger's own facts, which override them."""

import difflib
from collections.abc import Callable, Iterable
from itertools import groupby

from condor_ledger.events.model import Attributes, Value
from condor_ledger.record.model import Attempt, Job, Outcome, State, look_up
from condor_ledger.record.observations import JobStatus
from condor_ledger.rules.work import Speeds, total_run_seconds


class View:
    """One job at one time. `fresh` holds attributes that were fetched a moment ago."""

    __slots__ = ("_run", "fresh", "job", "now", "speeds")

    def __init__(self, job: Job, now: float, speeds: Speeds, fresh: Attributes | None = None) -> None:
        self.job, self.now, self.speeds, self.fresh = job, now, speeds, fresh
        self._run: list[Attempt] | None = None

    @property
    def run(self) -> list[Attempt]:
        """The job's current run, worked out once for all rules."""
        if self._run is None:
            self._run = self.job.current_run
        return self._run

    @property
    def is_between_slots(self) -> bool:
        """Whether the job was rescheduled after a checkpoint, and has yet to execute again."""
        running = self.job.running
        if running is None:
            return bool(self.job.attempts and self.run)
        return running.started_at is None and len(self.run) > 1

    def my(self, name: str) -> Value:
        lowered = name.lower()
        if known := _KNOWN.get(lowered):
            return known(self)
        if self.fresh is not None:
            return look_up(self.fresh, name)
        if name in self.job.attributes:
            return self.job.attributes[name]
        return self.job.own_attributes().get(lowered, look_up(self.job.attributes, name))

    def machine(self, name: str) -> Value:
        if not self.job.attempts:
            return None
        attempt = self.job.attempts[-1]
        value = look_up(attempt.machine, name)
        return {"machine": attempt.host, "name": attempt.slot}.get(name.lower()) if value is None else value

    def has_fetched(self, name: str) -> bool:
        if self.fresh is not None:  # a reload can bring a rule that the query did not know of
            return _has(self.fresh, name)
        if name in self.job.attributes:
            return True
        own = self.job.own_attributes()
        if name.lower() in own:
            return own[name.lower()] is not None or self.job.queued_at is not None
        return _has(self.job.attributes, name)


def _has(attributes: Attributes, name: str) -> bool:
    return name in attributes or any(name.lower() == known.lower() for known in attributes)


def host_history(job: Job) -> list[str | None]:
    """The host of each start, and each other host that a rescheduling took the job to."""
    hosts: list[str | None] = []
    for run in job.runs():
        hosts += (host for host, _ in groupby(attempt.host for attempt in run if attempt.executed))
    return hosts


def _starts(view: View) -> int:
    return sum(any(attempt.executed for attempt in run) for run in view.job.runs())


def _host_changed(view: View) -> bool:
    hosts = host_history(view.job)
    return len(hosts) > 1 and None not in hosts[-2:] and hosts[-1] != hosts[-2]


def _last_outcome(view: View) -> str | None:
    settled = (attempt.outcome for attempt in reversed(view.job.attempts) if attempt.settled)
    return next((outcome.value for outcome in settled if outcome is not Outcome.RESCHEDULED), None)


def _evictions(view: View) -> int:
    return sum(attempt.settled and attempt.outcome is Outcome.EVICTED for attempt in view.job.attempts)


LEDGER_FACTS: dict[str, Callable[[View], Value]] = {
    "ExecutionHostHistory": lambda view: ",".join(filter(None, host_history(view.job))),
    "LedgerAttempts": lambda view: view.job.tries,
    "LedgerStarts": _starts,
    "LedgerEvictions": _evictions,
    "LedgerHolds": lambda view: view.job.holds,
    "LedgerCheckpoints": lambda view: sum(len(attempt.checkpoints) for attempt in view.job.attempts),
    "LedgerLostSeconds": lambda view: sum(attempt.lost_seconds or 0 for attempt in view.job.attempts),
    "LedgerWorkSeconds": lambda view: int(view.speeds.work_seconds(view.job, view.now)),
    "LedgerAttemptSeconds": lambda view: int(total_run_seconds(view.run, view.now)),
    "LedgerHostChanged": _host_changed,
    "LedgerLastOutcome": _last_outcome,
}

_STATUS = {
    State.IDLE: JobStatus.IDLE,
    State.RUNNING: JobStatus.RUNNING,
    State.SUSPENDED: JobStatus.SUSPENDED,
    State.HELD: JobStatus.HELD,
}


def _while_held(value_of: Callable[[Job], Value]) -> Callable[[View], Value]:
    return lambda view: value_of(view.job) if view.job.state is State.HELD else None


# Attributes that the record knows sooner than a query of the queue would.
_FROM_RECORD: dict[str, Callable[[View], Value]] = {
    "CurrentTime": lambda view: int(view.now),
    "ClusterId": lambda view: view.job.cluster,
    "ProcId": lambda view: view.job.proc,
    "JobStatus": lambda view: int(_STATUS[view.job.state]) if view.job.in_queue else None,
    "EnteredCurrentStatus": lambda view: view.job.state_since,
    "HoldReason": _while_held(lambda job: job.reason),
    "HoldReasonCode": _while_held(lambda job: job.reason_code),
    "HoldReasonSubCode": _while_held(lambda job: job.reason_subcode),
}
_KNOWN = {name.lower(): value_of for name, value_of in (LEDGER_FACTS | _FROM_RECORD).items()}
RUNNING_TOTALS = ("LedgerWorkSeconds", "LedgerAttemptSeconds")


# Not a fact: `retry_elsewhere` keeps it in the job ad.
_AVOID_HOSTS = "LedgerAvoidHosts"


def is_unknown_fact(name: str) -> bool:
    lowered = name.lower()
    return lowered.startswith("ledger") and lowered not in _KNOWN and lowered != _AVOID_HOSTS.lower()


def likely_meant(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that the name is probably a misspelling of."""
    by_lowered = {candidate.lower(): candidate for candidate in candidates}
    if name.lower() in by_lowered:
        return None
    close = difflib.get_close_matches(name.lower(), by_lowered, n=1, cutoff=0.75)
    return by_lowered[close[0]] if close else None


def is_fetched_from_queue(name: str) -> bool:
    return name.lower() not in _KNOWN
