"""What the ledger saw in the queue, or did to it. These are stored and folded beside the log's events."""

from enum import IntEnum

from condor_ledger.events.model import Attributes, Event


class JobStatus(IntEnum):
    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5
    TRANSFERRING_OUTPUT = 6
    SUSPENDED = 7


ON_A_SLOT = frozenset({JobStatus.RUNNING, JobStatus.TRANSFERRING_OUTPUT, JobStatus.SUSPENDED})


class Observation(Event):
    queued_at: int = 0  # QDate, which tells two jobs of one id apart


class Observed(Observation, tag=-2):
    """The job is in the queue. The status is given only where the logs did not tell it."""

    number = -2
    attributes: Attributes | None = None  # those that changed
    status: int | None = None
    status_since: int | None = None
    started_at: int | None = None
    slot: str | None = None
    reason: str | None = None
    code: int | None = None
    subcode: int | None = None


class LeftQueue(Observation, tag=-3):
    number = -3


class Acted(Observation, tag=-4):
    """The ledger is having the schedd end the running attempt. An empty explanation takes that back."""

    number = -4
    explanation: str = ""
