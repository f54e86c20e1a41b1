"""What an expression sees of a job: its attributes, and the ledger's own facts, which override them."""

from collections.abc import Callable

from condor_ledger.events.model import Attributes, Value
from condor_ledger.record.model import Job, State, look_up
from condor_ledger.record.observations import JobStatus

_STATUS = {
    State.IDLE: JobStatus.IDLE,
    State.RUNNING: JobStatus.RUNNING,
    State.SUSPENDED: JobStatus.SUSPENDED,
    State.HELD: JobStatus.HELD,
}


def _while_held(job: Job, value: Value) -> Value:
    return value if job.state is State.HELD else None


# Attributes that the record knows sooner than a query of the queue would.
_FROM_RECORD: dict[str, Callable[[Job], Value]] = {
    "clusterid": lambda job: job.cluster,
    "procid": lambda job: job.proc,
    "jobstatus": lambda job: int(_STATUS[job.state]) if job.in_queue else None,
    "enteredcurrentstatus": lambda job: job.state_since,
    "holdreason": lambda job: _while_held(job, job.reason),
    "holdreasoncode": lambda job: _while_held(job, job.reason_code),
    "holdreasonsubcode": lambda job: _while_held(job, job.reason_subcode),
}


def is_fetched_from_queue(name: str) -> bool:
    return name.lower() not in _FROM_RECORD and name.lower() != "currenttime"


def changes_with_time(name: str) -> bool:
    return name.lower() == "currenttime"


class View:
    """One job at one time. `fresh` holds attributes that were fetched a moment ago."""

    __slots__ = ("fresh", "job", "now")

    def __init__(self, job: Job, now: float, fresh: Attributes | None = None) -> None:
        self.job, self.now, self.fresh = job, now, fresh

    def my(self, name: str) -> Value:
        lowered = name.lower()
        if lowered == "currenttime":
            return int(self.now)
        if known := _FROM_RECORD.get(lowered):
            return known(self.job)
        if self.fresh is not None:
            return look_up(self.fresh, name)
        return self.job.own_attributes().get(lowered, look_up(self.job.attributes, name))

    def machine(self, name: str) -> Value:
        attempt = self.job.attempts[-1] if self.job.attempts else None
        if attempt is None:
            return None
        value = look_up(attempt.machine, name)
        return {"machine": attempt.host, "name": attempt.slot}.get(name.lower()) if value is None else value

    def has_fetched(self, name: str) -> bool:
        if self.fresh is not None or name in self.job.attributes:
            return True
        own = self.job.own_attributes()
        if name.lower() in own:
            return own[name.lower()] is not None or self.job.queued_at is not None
        return any(name.lower() == known.lower() for known in self.job.attributes)
