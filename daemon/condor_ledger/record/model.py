"""Jobs, their attempts and their checkpoints. Times are whole seconds since the epoch."""

import math
import re
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import IntEnum, StrEnum
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec import Struct

from condor_ledger.events.model import Attributes, HistoryAd
from condor_ledger.record.attributes import look_up
from condor_ledger.record.carried import Carried, over_attempts
from condor_ledger.record.observations import Checked, Watch
from condor_ledger.record.schedds import Schedd
from condor_ledger.record.suspensions import Suspensions

if TYPE_CHECKING:
    from condor_ledger.record.segments import Chain

Span = tuple[int, int]
_Time = TypeVar("_Time", int, float)
_T = TypeVar("_T")

UNIVERSES = {
    1: "standard",
    5: "vanilla",
    7: "scheduler",
    8: "mpi",
    9: "grid",
    10: "java",
    11: "parallel",
    12: "local",
    13: "vm",
}
_UNIVERSE_NUMBERS = {name: number for number, name in UNIVERSES.items()}


class Outcome(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    REQUEUED = "requeued"
    RESCHEDULED = "rescheduled"
    DISCONNECTED = "disconnected"
    ERROR = "error"
    EVICTED = "evicted"
    HELD = "held"
    REMOVED = "removed"
    VANISHED = "vanished"


class Result(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"


class Cause(StrEnum):
    JOB = "job"
    USER = "user"
    POLICY = "policy"
    POOL = "pool"
    HOST = "host"
    NETWORK = "network"
    LEDGER = "ledger"
    UNKNOWN = "unknown"


class State(StrEnum):
    IDLE = "idle"
    RUNNING = "running"
    SUSPENDED = "suspended"
    HELD = "held"
    COMPLETED = "completed"
    REMOVED = "removed"
    GONE = "gone"


LEFT_QUEUE = frozenset({State.COMPLETED, State.REMOVED, State.GONE})
# Each row asks for these, and an enum's members are slow to look up in Python 3.11.
_COMPLETED, _VANISHED, _SUCCEEDED = Outcome.COMPLETED, Outcome.VANISHED, Result.SUCCEEDED


class Evidence(IntEnum):
    """What shows a checkpoint, weakest first."""

    OUTPUT_TRANSFER = 1
    CHECKPOINT_NUMBER = 2
    EVICTION_EVENT = 3
    CHECKPOINT_EVENT = 4


class Checkpoint(Struct, gc=False):
    taken_at: int
    evidence: tuple[Evidence, ...]


class Hold(Struct, gc=False):
    held_at: int
    ended_at: int | None = None
    reason: str | None = None
    reason_code: int | None = None
    reason_subcode: int | None = None
    end_is_unseen: bool = False  # it was released at some time before `ended_at`


class Account(Struct, frozen=True, gc=False):
    """What one event says of why an attempt ended."""

    event: int  # its number
    time: int
    code: int | None
    subcode: int | None
    reason: str | None


class Upload(Struct, gc=False):
    """An attempt's latest output transfer, which its ending may yet show to be no checkpoint."""

    checkpoint: Checkpoint
    ran_on_at: int | None = None  # the first sign that the job's process outlived it
    cut_off: bool = False  # the connection broke as it "finished"


class CommonTransfer(Struct, gc=False):
    """One try at sending a cluster's common files to a host."""

    started_at: int
    ended_at: int | None = None
    host: str | None = None
    result: Result | None = None
    cause: Cause | None = None
    reason: str | None = None
    reason_code: int | None = None
    reason_subcode: int | None = None
    accounts: tuple[Account, ...] = ()


class Node(Struct, gc=False):
    """One node of a parallel attempt."""

    host: str | None
    cpus: float | None
    gpus: float | None


class Attempt(Struct, gc=False):
    opened_at: int
    last_seen_at: int
    tag: str = ""  # what sets its key apart from those of the job's other attempts
    executed: bool | None = False
    started_at: int | None = None
    ended_at: int | None = None
    outcome: Outcome = Outcome.RUNNING
    cause: Cause | None = None
    reason: str | None = None
    reason_code: int | None = None
    reason_subcode: int | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    result: Result | None = None
    host: str | None = None
    address: str | None = None
    slot: str | None = None
    nodes: dict[int, Node] | None = None
    machine: Attributes | None = None
    claim: str | None = None  # a hash of PublicClaimId
    cpus: float | None = None
    gpus: float | None = None
    cpu_seconds: int | None = None
    peak_memory_mb: int | None = None
    request_cpus: float | None = None
    request_gpus: float | None = None
    request_memory_mb: int | None = None
    request_disk_mb: int | None = None
    disk_mb: int | None = None
    gpu_usage: float | None = None
    bytes_sent: int | None = None
    bytes_received: int | None = None
    site: str | None = None
    idle_spans: tuple[Span, ...] | None = None  # of the wait before it; None if no log has its beginning
    wait_is_upper_bound: bool = False
    checkpoints: list[Checkpoint] = []
    undated_checkpoints: int = 0  # earlier ones, which the history only counts
    past_suspensions: Suspensions | None = None
    suspended_since: int | None = None
    disconnected_since: int | None = None
    transferring_since: int | None = None
    inferred: tuple[str, ...] = ()
    trusted: bool = True
    ended_in_history: bool = False  # no log has its ending
    settled: bool = False  # its ending is final: rules go by it, and it has been counted

    # What the next event needs to know.
    input_phase: int = 0
    start_hidden: bool = False
    last_output: Upload | None = None
    accounts: tuple[Account, ...] = ()  # of its ending, until no more can come
    exited: bool = False  # its process ended by itself
    memory_carried_mb: tuple[int, ...] = ()  # what HTCondor will repeat from earlier attempts
    may_end_again: bool = False
    may_relabel: bool = False
    ledger_reason: str | None = None
    watch: Watch | None = None  # as it was last stored

    # What is known of its unread stretches. See `unread.py`.
    found_at: int = 0  # the first look at the ad that showed this attempt
    vouched_at: int = 0  # and the last
    first_logged_at: int = 0  # its shadow's first event, if the queue showed it before any
    has_reconnected: bool = False  # so its transfers, and with them its checkpoints, may go unlogged
    last_upload_at: int = 0  # by the queue, and in no log
    ran_at: tuple[int, ...] = ()  # the first sign of running after each stretch
    unread_checkpoint_at: int = 0
    unread_suspension: int = 0  # seconds
    suspended_before_checkpoint: int = 0  # those of them that came before that checkpoint

    @property
    def hosts(self) -> list[str]:
        if self.nodes:
            return [node.host for _, node in sorted(self.nodes.items()) if node.host]
        return [self.host] if self.host else []

    @property
    def alive_at(self) -> int:
        """Its last sign of life, in a log or in the queue."""
        return self.last_seen_at if self.last_seen_at > self.vouched_at else self.vouched_at

    @property
    def checkpoint_count(self) -> int:
        return len(self.checkpoints) + self.undated_checkpoints

    @property
    def last_checkpoint_at(self) -> int | None:
        return self.checkpoints[-1].taken_at if self.checkpoints else None

    @property
    def waited_seconds(self) -> int | None:
        """None also where `opened_at` is only the first that the log shows of an attempt under way."""
        if self.idle_spans is None or (self.started_at is None and self.executed is not False):
            return None
        if self.start_hidden and "opened_at" not in self.inferred:
            return None
        waited = 0
        for since, until in self.idle_spans:
            waited += until - since
        return waited

    @property
    def wall_seconds(self) -> int | None:
        if self.started_at is None:
            return None
        end = self.alive_at if self.ended_at is None else self.ended_at
        return end - self.started_at if end > self.started_at else 0

    @property
    def has_unlogged_time(self) -> bool:
        """Whether it ran for longer than `wall_seconds` says, as its start or its end is in no log."""
        if self.started_at is None:
            return self.executed is not False
        return self.outcome is _VANISHED

    @property
    def failed_to_start(self) -> bool:
        """It ended before it executed, and not because the job was held, removed or vacated on purpose."""
        return (
            self.executed is False
            and self.outcome in (Outcome.ERROR, Outcome.EVICTED, Outcome.DISCONNECTED)
            and self.cause not in (Cause.USER, Cause.LEDGER)
        )

    @property
    def loses_nothing(self) -> bool:
        if self.result is not None:
            return self.result is _SUCCEEDED
        return self.outcome is Outcome.RESCHEDULED or self.outcome is Outcome.COMPLETED

    @property
    def kept_seconds(self) -> int | None:
        if self.started_at is None or self.loses_nothing:
            return self.wall_seconds
        if not self.checkpoints:
            return 0
        return min(self.wall_seconds or 0, max(0, self.checkpoints[-1].taken_at - self.started_at))

    @property
    def lost_seconds(self) -> int | None:
        if self.started_at is None:
            return None
        if self.loses_nothing or self.outcome is Outcome.RUNNING:
            return 0
        return (self.wall_seconds or 0) - (self.kept_seconds or 0)

    @property
    def suspensions(self) -> tuple[Span, ...]:
        """A copy of those that have ended."""
        return tuple(self.past_suspensions.spans) if self.past_suspensions else ()

    def suspended_between(self, start: float, end: float) -> float:
        seconds = self.past_suspensions.seconds_between(start, end) if self.past_suspensions else 0
        if self.suspended_since is not None:
            seconds += max(0, end - max(start, self.suspended_since))
        return seconds


class Missing(Struct, frozen=True, gc=False):
    """The attempts that HTCondor has counted for a job, and of which nothing else is known."""

    attempts: int = 0
    starts: int = 0
    wall_seconds: int = 0
    kept_seconds: int = 0
    checkpoints: int = 0  # theirs, or ones that no ad places


class Testimony(Struct, gc=False):
    """What is remembered of a job's ads in the history, so that each event does not fold it again."""

    last: HistoryAd
    described: int  # the index after that of the last attempt that has an ad
    adds_steps: bool  # they tell of an event that no log has
    is_open: bool  # what follows can change how the last attempt ended


class Moves(Struct, frozen=True):
    """What steps of the host's clock have done to a job's times. See `clock_steps.py`."""

    submission: int = 0  # how much later it is than its QDate
    stamps: dict[int, int] = {}  # by time: what the log has, where that differs
    # When it stopped running, and how much earlier that may have been.
    uncertain_stops: tuple[tuple[int, int], ...] = ()

    def stamp_of(self, time: int) -> int:
        return self.stamps.get(time, time)


class RunCounts(NamedTuple):
    """What a job's runs come to, up to some attempt."""

    first: int = 0  # the index at which the last run begins
    goes_on: bool = False  # the next attempt continues it, unless the job is held first
    has_executed: bool = False  # in that run
    tries: int = 0
    starts: int = 0
    last_hosts: tuple[str | None, ...] = ()  # the two latest that a start or a rescheduling took it to


NO_MOVES = Moves()
_DAG_BATCH_NAME = re.compile(r".+\+([1-9][0-9]{0,9})")
NONE_MISSING = Missing()


class Job(Struct, gc=False):
    cluster: int
    proc: int
    first_seen_at: int
    last_seen_at: int
    state_since: int
    schedd: Schedd
    key: str = ""
    submitted_at: int | None = None  # by its submit event
    created_at: int | None = None  # by its ad
    queued_at: int | None = None  # QDate, once the local schedd has been seen to hold the job
    ended_at: int | None = None
    state: State = State.IDLE
    reason: str | None = None  # why it is held, or was removed
    reason_code: int | None = None
    reason_subcode: int | None = None
    global_job_id: str | None = None
    owner: str | None = None
    stated_universe: str | None = None
    ran_in_schedd: bool = False
    dag_node: str | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    post_script_exit_code: int | None = None  # as DAGMan gives it: a signal is its number, negated
    hold_list: Sequence[Hold] = ()  # see `appended`
    common_transfers: Sequence[CommonTransfer] = ()
    attributes: Attributes = {}  # None: fetched, and undefined
    attempts: list[Attempt] = []
    missing: Missing | None = None  # by the history
    left_in_history: bool = False  # no log has its last event
    inferred: tuple[str, ...] = ()
    trusted: bool = True  # no event rests on an untrusted log alone

    # What the next event needs to know.
    running: Attempt | None = None
    state_known: bool = False
    moves: Moves = NO_MOVES
    gaps: tuple[Span, ...] = ()
    logs: "tuple[tuple[Chain, int], ...]" = ()  # see `unread.logs_of`
    checked: Checked | None = None  # the latest
    testimony: Testimony | None = None
    settled_until: int = 0  # the ad has had its say on the state that earlier stretches left the job in
    terminated: bool = False
    first_idle_at: int | None = None  # its submission, or its release if it was submitted on hold
    released_at: int | None = None
    unpaired_release_at: int | None = None  # of the last release whose hold no log shows
    release_reasons: Sequence[str] = ()
    is_noop: bool = False
    submit_address: str | None = None
    grid_resource: str | None = None
    checkpoint_number: int | None = None
    memory_logged_mb: int | None = None
    resident_kb: int | None = None  # which the schedd rounds, and hands to the next shadow
    skipped: bool = False  # as a dataflow job whose outputs are up to date
    heeded: tuple[Hashable, int] | None = None  # see `ads.heed`
    carried: Carried | None = None  # only in a replay
    vouched: "Job | None" = None  # the same job by trusted evidence alone, if a user's log has a say in this

    @property
    def judged(self) -> "Job":
        """The job as rules see it, and as the queue is compared with it."""
        return self.vouched or self

    @property
    def job_id(self) -> str:
        return f"{self.cluster}.{self.proc}"

    @property
    def universe(self) -> str | None:
        return self.stated_universe or ("scheduler" if self.ran_in_schedd else None)

    @universe.setter
    def universe(self, stated: str | None) -> None:
        self.stated_universe = stated

    @property
    def batch_name(self) -> str | None:
        name = look_up(self.attributes, "JobBatchName")
        return name if isinstance(name, str) and name else None

    @property
    def dag_job_id(self) -> str | None:
        """Of the DAGMan job that submitted it. Failing DAGManJobId, its default batch name tells."""
        if (cluster := self._stated_dag_cluster) is not None:
            return f"{cluster}.0"
        named = self.dag_node and _DAG_BATCH_NAME.fullmatch(self.batch_name or "")
        return f"{int(named[1])}.0" if named else None

    @property
    def _stated_dag_cluster(self) -> int | None:
        cluster = look_up(self.attributes, "DAGManJobId")
        return cluster if type(cluster) is int and cluster > 0 else None

    @property
    def inferred_fields(self) -> list[str]:
        guessed = list(self.inferred)
        if not self.state_known:
            guessed.append("state")
        if self.ran_in_schedd and not self.stated_universe:
            guessed.append("universe")
        if self.dag_node and self._stated_dag_cluster is None and self.dag_job_id:
            guessed.append("dag_job_id")  # the nodes of a sub-DAG have the batch name of the outermost
        missing = self.known_missing or NONE_MISSING
        if missing.attempts:
            guessed.append("attempts")
        if missing.starts or any(attempt.has_unlogged_time for attempt in self.attempts):
            guessed.append("wall_seconds")
        return guessed

    @property
    def known_missing(self) -> Missing | None:
        """By the history, or else by the queue. None if the logs may lack some, and nothing counts them."""
        if self.checked is not None and self.missing is None and self.in_queue:
            recorded = sum(attempt.executed is not False for attempt in self.attempts)
            if (starts := self.checked.figures.job_starts - recorded) > 0:
                return Missing(starts, starts)
            if self.checked.figures.shadow_starts == len(self.attempts):
                return NONE_MISSING
        if self.missing is not None or self.submitted_at is None:
            return self.missing
        if not self.gaps:
            return NONE_MISSING
        end = math.inf if self.ended_at is None else self.ended_at
        return None if any(a <= end and b >= self.submitted_at for a, b in self.gaps) else NONE_MISSING

    @property
    def result(self) -> Result | None:
        """That of the attempt that completed it, also if it then stayed in the queue until it was removed."""
        last = self.attempts[-1] if self.attempts else None
        return last.result if last and last.outcome is _COMPLETED else None

    @property
    def holds(self) -> int:
        return len(self.hold_list)

    @property
    def in_queue(self) -> bool:
        return self.state not in LEFT_QUEUE

    @property
    def hosts(self) -> list[str | None]:
        return [attempt.host for attempt in self.attempts if attempt.executed]

    def runs(self, first: int = 0) -> Iterator[list[Attempt]]:
        """The attempts from this index on, each with those that continue it after a rescheduling.

        A run is what would be one attempt if HTCondor left the job on its slot after a checkpoint. A start
        that fails in between does not end it. A hold does, as it would have ended that one attempt.
        """
        counts = RunCounts(first)
        for index in range(first, len(self.attempts)):
            began, counts = counts.first, self.count_attempt(counts, index)
            if counts.first > began:
                yield self.attempts[began:index]
        if first < len(self.attempts):
            yield self.attempts[counts.first :]

    @property
    def run_counts(self) -> RunCounts:
        return over_attempts(self, "runs", self.count_attempt, RunCounts())

    def count_attempt(self, before: RunCounts, index: int) -> RunCounts:
        attempt, hosts = self.attempts[index], before.last_hosts
        continues = before.goes_on and not self._was_released(
            self.attempts[index - 1].opened_at, attempt.opened_at
        )
        executed, had_executed = bool(attempt.executed), continues and before.has_executed
        if executed and not (had_executed and hosts[-1] == attempt.host):
            hosts = (*hosts[-1:], attempt.host)
        return RunCounts(
            before.first if continues else index,
            attempt.outcome is Outcome.RESCHEDULED or (continues and attempt.failed_to_start),
            had_executed or executed,
            before.tries + (not continues or attempt.failed_to_start),
            before.starts + (executed and not had_executed),
            hosts,
        )

    @property
    def _was_ever_rescheduled(self) -> bool:
        return Outcome.RESCHEDULED in map(attrgetter("outcome"), self.attempts)

    def _was_released(self, after: float, until: float) -> bool:
        if not self.hold_list:
            return False
        index = bisect_right(self.hold_list, after, key=lambda hold: hold.ended_at or hold.held_at)
        ended_at = self.hold_list[index].ended_at if index < len(self.hold_list) else None
        return ended_at is not None and ended_at <= until

    @property
    def current_run(self) -> list[Attempt]:
        """The run that the job is in, on a slot or waiting for its next one. Empty if there is none."""
        if self.carried is not None:
            if "run" not in self.carried.current:
                self.carried.current["run"] = self._current_run()
            return self.carried.current["run"]  # type: ignore[no-any-return]
        if not self._was_ever_rescheduled:
            return [] if self.running is None else [self.running]
        return self._current_run()

    def _current_run(self) -> list[Attempt]:
        counts = self.run_counts
        run = self.attempts[counts.first :]
        if self.running is not None or not run:
            return run
        waits = self.state is State.IDLE and counts.goes_on
        if self.testimony and self.checked and self.checked.figures.holds > (self.testimony.last.holds or 0):
            return []  # it has been held since its last ad
        return run if waits and not self._was_released(run[-1].opened_at, float("inf")) else []

    @property
    def tries(self) -> int:
        """The attempts that do not merely continue a rescheduled one. A start that fails is a try."""
        if self.carried is None and not self._was_ever_rescheduled:
            return len(self.attempts)
        return self.run_counts.tries

    def own_attributes(self) -> Attributes:
        """The job attributes that have fields of their own, by their names in lower case."""
        return {
            "owner": self.owner,
            "globaljobid": self.global_job_id,
            "jobuniverse": _UNIVERSE_NUMBERS.get(self.stated_universe or ""),
            "dagnodename": self.dag_node,
        }

    @property
    def running_key(self) -> str | None:
        return self.attempt_key(self.running) if self.running else None

    def attempt_key(self, attempt: Attempt) -> str:
        return f"{self.key}-{attempt.tag}"


def appended(items: Sequence[_T], item: _T) -> list[_T]:
    """For a field that starts as `()`, which spares most jobs a list."""
    grown = items if isinstance(items, list) else list(items)
    grown.append(item)
    return grown


def merged(spans: Iterable[tuple[_Time, _Time]]) -> list[tuple[_Time, _Time]]:
    """In order, with those that touch made one."""
    united: list[tuple[_Time, _Time]] = []
    for start, end in sorted(spans):
        if united and start <= united[-1][1]:
            united[-1] = united[-1][0], max(end, united[-1][1])
        else:
            united.append((start, end))
    return united
