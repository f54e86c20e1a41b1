"""What the ledger saw in the queue, or did to it. These are stored and folded beside the log's events."""

from enum import IntEnum

from msgspec import Struct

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
# The queue and the log change at different moments; a difference younger than this means nothing.
DISAGREEMENT_SECONDS = 15
# A job shows as held at once, but its 004 and 012 wait for MachineMaxVacateTime, 600 s by default.
WIND_DOWN_SECONDS = 900
HELD_FROM_SUBMISSION = frozenset({15, 16})  # on request, or for spooling: no 012 tells of these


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
    unused: int | None = None  # two places that release 0.1.0 filled
    also_unused: tuple[int, ...] = ()
    has_left_slot: bool = False  # its shadow has gone, so it is not winding down


class LeftQueue(Observation, tag=-3):
    number = -3


class Acted(Observation, tag=-4):
    """The ledger is having the schedd end the running attempt. An empty explanation takes that back."""

    number = -4
    explanation: str = ""


class Figures(Struct, frozen=True, array_like=True, gc=False):
    """What the shadow and the schedd have noted in a job's ad of its life so far."""

    saved_at: int | None = None  # the end of the last output transfer, or the last checkpoint of a VM
    suspended_seconds: int = 0  # in all attempts, without a suspension that goes on
    suspended_since: int | None = None
    transferring_since: int | None = None
    disconnected_since: int | None = None
    shadow_starts: int | None = None  # a reconnection after a restart of the schedd is one too
    job_starts: int = 0  # it lags by up to SHADOW_QUEUE_UPDATE_INTERVAL
    holds: int = 0
    reschedulings: int | None = None  # None where the schedd has counted no vacate
    checkpoint_number: int | None = None
    has_reconnected: bool = False  # its shadow is younger than its attempt
    reconnect_tries: int = 0


class Checked(Observation, tag=-5):
    """A look at the ad of a job that has an unread stretch. See `unread.py`."""

    number = -5
    status: int = 0
    status_since: int | None = None
    start_date: int | None = None
    executing_date: int | None = None
    reason: str | None = None
    code: int | None = None
    subcode: int | None = None
    figures: Figures = Figures()

    @property
    def dates(self) -> tuple[int | None, ...]:
        return self.status, self.status_since, self.start_date, self.executing_date


class StarterReport(Struct, frozen=True, array_like=True, gc=False):
    """What a starter has measured."""

    age: int  # seconds since it started the job, by its own clock
    cpu: int
    gpu_average: float | None = None


class Pauses(Struct, frozen=True, array_like=True, gc=False):
    """The figures that change with each suspension, transfer, disconnection or start."""

    is_paused: bool = False
    suspended_seconds: int = 0
    uploaded_at: int | None = None
    checkpoint_number: int | None = None
    reconnect_tries: int = 0
    shadow_starts: int = 1


class GpuSpell(Struct, frozen=True, array_like=True, gc=False):
    """The time since a job's GPUs were last known to work."""

    since: int  # its age then
    average: float  # then
    seconds: int = 0  # less pauses
    idle: int = 0  # those of them in which they are proven to have been idle


class Watch(Struct, array_like=True, gc=False):
    """What the looks at one attempt's ad have shown of its progress. See `stalls.py`."""

    report: StarterReport  # the latest
    pauses: Pauses
    is_unbroken: bool = False  # the job has run without a pause since that report was made
    has_gpus: bool = False
    asks_for_gpus: bool = False  # a static slot can have some that it never wanted
    cpu_since: int = 0  # its age at its last CPU progress
    cpu_seconds: int = 0  # since then, less pauses
    cpu_excess: float = 0  # the CPU time that it has lately used beyond a trickle
    gpus: GpuSpell | None = None  # None unless their use is monitored


class Stalled(Observation, tag=-7):
    """A stall has begun, grown or ended."""

    number = -7
    start_date: int = 0
    watch: Watch | None = None


# For loops over every event, where looking up its type is much quicker than `isinstance`.
OBSERVATIONS: frozenset[type[Event]] = frozenset({Observed, LeftQueue, Acted, Checked, Stalled})
