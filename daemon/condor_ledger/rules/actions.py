"""What each action is. Other modules ask this table, and never an action's name."""

import math
from collections.abc import Callable
from enum import Enum, auto

from msgspec import Struct

from condor_ledger.record.fold.causes import LEDGER_HOLD_SUBCODE
from condor_ledger.record.model import Cause, Hold, Job, Outcome, State
from condor_ledger.record.observations import JobStatus
from condor_ledger.rules.clocks import CLOCKS, ON_A_SLOT, episode_of
from condor_ledger.rules.decisions import (
    DROP_AVOID_LIST,
    END_QUARANTINE,
    NO_MORE_MEMORY,
    NO_ROOM,
    PROBE_HOST,
    QUARANTINE,
    WARN,
    Action,
)

_RUNNING = frozenset({State.RUNNING})  # the schedd vacates no suspended job
IN_QUEUE = ON_A_SLOT | {State.IDLE, State.HELD}


class Call(Enum):
    """How an action is carried out. The first four are HTCondor's own job actions."""

    HOLD = "Hold"
    RELEASE = "Release"
    REMOVE = "Remove"
    VACATE = "Vacate"
    AVOID_HOSTS = "edit, then vacate"
    ALLOW_HOSTS = "edit"
    RAISE_MEMORY = "edit, then release"
    CONDOR_NOW = "condor_now"
    PROGRAM = "the site's program"


class Stops(Enum):
    JOB = auto()
    RUN = auto()  # it frees the slot, and the job goes back to the queue


class ObservedResult(Struct):
    """What the record now says of an action's job and attempt, also once the job has left the queue."""

    state: str | None = None
    reason: str | None = None
    outcome: str | None = None  # from here on, of the attempt
    cause: str | None = None
    code: int | None = None
    subcode: int | None = None
    # Of the job's last attempt that executed, if that opened after the call.
    next_tag: str | None = None
    next_opened_at: int | None = None
    next_memory_mb: float | None = None


class ActionKind(Struct, frozen=True):
    do: str  # the words for "it would ..."
    does: str
    states: frozenset[State] = IN_QUEUE  # those in which it means something
    call: Call | None = None  # None if it only tells
    stops: Stops | None = None
    unfit_clocks: tuple[str, ...] = ()  # they run in its states, and it still cannot work
    # Whether a call has worked, by the record, and by the queue's JobStatus and its reason. A job can
    # take minutes to wind down and log its closing event, and a followed log may lack that event.
    in_record: Callable[[Action, Job | None, ObservedResult], bool] = lambda *_: False
    in_queue: Callable[[Action, int | None, str], bool] = lambda *_: False
    restrained: bool = True  # by the breaker and the pause
    repeatable: bool = True  # whether `rules resume` may try it again after a failure
    # A rule with no clock fires again only after its `where` has been false, so that a job that it held
    # can be released. An action that ends the episode makes the next run or hold a new case.
    ends_episode: bool = False
    keys: tuple[str, ...] = ()  # a rule's keys that belong to it
    needs: tuple[str, ...] = ()
    times: int | None = None  # by default
    then: str | None = None  # the action that takes over when `times` is used up
    is_step: bool = False  # the ledger takes it around a rule's own action, and no rule can name it

    @property
    def needs_rights(self) -> bool:
        return self.call not in (None, Call.PROGRAM)

    @property
    def serves_another_job(self) -> bool:
        return "for_job" in self.keys


# Each of these asks whether the call did it, as the owner or the pool can have done the same meanwhile.


def _was_held(action: Action, job: Job | None, observed: ObservedResult) -> bool:
    if job is None:
        return observed.outcome == Outcome.HELD and observed.subcode == LEDGER_HOLD_SUBCODE
    return any(action.gave(hold.reason) for hold in _holds_since(action, job))


def _was_released(action: Action, job: Job | None, observed: ObservedResult) -> bool:
    if job is None:
        return observed.state != State.REMOVED
    releases = sum(hold.ended_at is not None for hold in _holds_since(action, job))
    is_ours = action.accepted or any(map(action.gave, job.release_reasons[-max(releases, 1) :]))
    return is_ours and episode_of(job) != action.episode


def _was_removed(action: Action, job: Job | None, observed: ObservedResult) -> bool:
    return observed.state == State.REMOVED and action.gave(observed.reason)


def _was_evicted(action: Action, job: Job | None, observed: ObservedResult) -> bool:
    by_another = observed.code is not None and observed.cause not in (Cause.LEDGER, Cause.USER)
    return observed.outcome == Outcome.EVICTED and not by_another


def _holds_since(action: Action, job: Job) -> list[Hold]:
    return [hold for hold in job.hold_list if (hold.ended_at or math.inf) >= int(action.decided_at)]


ACTIONS = {
    "notify": ActionKind("report a job", "reports a job", restrained=False),
    "hold": ActionKind(
        "hold a job",
        "holds a job",
        ON_A_SLOT | {State.IDLE},  # holding a held job would overwrite its reason
        Call.HOLD,
        Stops.JOB,
        in_record=_was_held,
        in_queue=lambda action, status, reason: status == JobStatus.HELD and action.gave(reason),
    ),
    "release": ActionKind(
        "release a job",
        "releases a job",
        frozenset({State.HELD}),
        Call.RELEASE,
        in_record=_was_released,
        in_queue=lambda action, status, reason: status not in (None, JobStatus.HELD) and action.gave(reason),
        ends_episode=True,
    ),
    "remove": ActionKind(
        "remove a job",
        "removes a job",
        IN_QUEUE,
        Call.REMOVE,
        Stops.JOB,
        in_record=_was_removed,
        in_queue=lambda action, status, reason: status == JobStatus.REMOVED and action.gave(reason),
    ),
    "vacate": ActionKind(
        "vacate a job",
        "vacates a job",
        _RUNNING,
        Call.VACATE,
        Stops.RUN,
        in_record=_was_evicted,
        ends_episode=True,
    ),
    "retry_elsewhere": ActionKind(
        "retry a job on another host",
        "retries a job on another host",
        _RUNNING,
        Call.AVOID_HOSTS,
        Stops.RUN,
        in_record=_was_evicted,
        ends_episode=True,
        keys=("avoid_for",),
        times=2,
        then="hold",
    ),
    "make_room": ActionKind(
        "hand over a job's slot",
        "hands over a job's slot",
        _RUNNING,
        Call.CONDOR_NOW,
        Stops.RUN,
        in_record=_was_evicted,
        ends_episode=True,
        unfit_clocks=("transfer",),
        keys=("waited", "for_job"),
        needs=("for_job",),
    ),
    "raise_memory": ActionKind(
        "raise a job's request for memory",
        "raises a job's request for memory",
        call=Call.RAISE_MEMORY,
        unfit_clocks=tuple(CLOCKS),
        ends_episode=True,
        keys=("factor", "max_memory"),
        needs=("max_memory",),
    ),
    "command": ActionKind(
        "run a command for a job",
        "runs a command for a job",
        call=Call.PROGRAM,
        repeatable=False,  # it may have done part of its work
        keys=("command", "timeout"),
        needs=("command",),
    ),
    # Telling someone, and undoing our own edit, harm no job.
    WARN: ActionKind("warn of a job", "warns of a job", restrained=False, is_step=True),
    NO_ROOM: ActionKind("say why a job waits", "says why a job waits", restrained=False, is_step=True),
    QUARANTINE: ActionKind("close a host", "closes a host", is_step=True),
    PROBE_HOST: ActionKind("probe a host", "probes a host", restrained=False, is_step=True),
    END_QUARANTINE: ActionKind("open a host", "opens a host", restrained=False, is_step=True),
    NO_MORE_MEMORY: ActionKind(
        "say why a job gets no more memory",
        "says why a job gets no more memory",
        restrained=False,
        is_step=True,
    ),
    DROP_AVOID_LIST: ActionKind(
        "let a job use all hosts again",
        "lets a job use all hosts again",
        frozenset({State.IDLE}),
        Call.ALLOW_HOSTS,
        restrained=False,
        is_step=True,
    ),
}
RULE_ACTIONS = {name: kind for name, kind in ACTIONS.items() if not kind.is_step}
