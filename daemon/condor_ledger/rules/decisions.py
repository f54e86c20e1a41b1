"""What a rule decided and what came of it; and a job that is past a limit, and what is to come of that."""

import re
from enum import Enum, StrEnum, auto

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.durations import format_duration
from condor_ledger.record.model import Job

# Steps that the ledger takes around a rule's own action.
WARN = "warn"
DROP_AVOID_LIST = "drop_avoid_list"
NO_ROOM = "no_room"
NO_MORE_MEMORY = "no_more_memory"
# What is done about a host. The first is also the name of the rule in its rows.
QUARANTINE = "quarantine"
PROBE_HOST = "probe_host"
END_QUARANTINE = "end_quarantine"
HOST_ACTIONS = (QUARANTINE, PROBE_HOST, END_QUARANTINE)
# Takes the place of the episode of a rule with no clock once its `where` has been false again.
ENDED = "ended"
# Starts the detail of a decision that is withheld, as it could be a repeat.
NOT_REPEATED = "not repeated"


class Decision(Struct, frozen=True):
    rule: str
    action: str
    episode: str
    explanation: str
    enforce: bool
    for_job_key: str | None = None  # the waiting job that `make_room` serves
    due_since: float = 0  # when the clock passed its mark
    withheld: str | None = None  # why it is only recorded
    only_avoids: bool = False  # it is about earlier failures, and leaves the running attempt alone


class ActionState(StrEnum):
    OBSERVED = "observed"
    PENDING = "pending"
    DONE = "done"
    STALE = "stale"
    BLOCKED = "blocked"
    FAILED = "failed"


class Phase(Enum):
    """How far an action has got. In the first three its state is `pending`."""

    DECIDED = auto()  # no call is out: none has been made, or the last had no effect
    SENT = auto()  # the intent is committed, and the call may or may not have arrived
    ACCEPTED = auto()  # the schedd has taken the call, and its effect is awaited
    FINISHED = auto()


class Action(Struct, eq=False):
    """A row of the audit trail."""

    action_id: int
    job_key: str
    attempt_key: str | None
    schedd: str | None
    job_id: str
    global_job_id: str | None
    owner: str | None
    rule: str
    episode: str
    action: str
    state: ActionState
    explanation: str
    decided_at: float
    finished_at: float | None = None
    detail: str | None = None
    guard: str | None = None
    tries: int = 0
    sent_at: float | None = None
    accepted: bool = False
    for_job_key: str | None = None

    def moved(self, seconds: int) -> "Action":
        """The row after a step of the clock, which also moves the time that an episode is named after."""
        return replace(
            self,
            episode=re.sub(r"(?<=@)\d+", lambda time: str(int(time[0]) + seconds), self.episode),
            decided_at=self.decided_at + seconds,
            finished_at=self.finished_at and self.finished_at + seconds,
            sent_at=self.sent_at and self.sent_at + seconds,
        )

    def move_to(self, job: Job) -> None:
        """Its job has turned out to be part of this one."""
        attempt = next((each for each in reversed(job.attempts) if each.opened_at <= self.decided_at), None)
        if self.attempt_key is not None and attempt is not None:
            self.episode = self.episode.replace(
                self.attempt_key.removeprefix(f"{self.job_key}-"), attempt.tag
            )
            self.attempt_key = job.attempt_key(attempt)
        self.job_key = job.key

    @property
    def is_withheld(self) -> bool:
        return (self.detail or "").startswith(NOT_REPEATED)

    def gave(self, reason: str | None) -> bool:
        """Whether a job's reason for a hold, release or removal is this sentence, whole."""
        return " ".join((reason or "").split()).startswith(" ".join(self.explanation.split()))

    @property
    def phase(self) -> Phase:
        if self.state is not ActionState.PENDING:
            return Phase.FINISHED
        return Phase.ACCEPTED if self.accepted else Phase.DECIDED if self.sent_at is None else Phase.SENT


def action_for(job: Job, decision: Decision, now: float, state: ActionState) -> Action:
    """The audit gives it its id and its schedd's name."""
    return Action(
        action_id=0,
        job_key=job.key,
        attempt_key=None if decision.only_avoids else job.running_key,
        schedd=None,
        job_id=job.job_id,
        global_job_id=job.global_job_id,
        owner=job.owner,
        rule=decision.rule,
        episode=decision.episode,
        action=decision.action,
        state=state,
        explanation=decision.explanation,
        decided_at=now,
        for_job_key=decision.for_job_key,
    )


TIME = "{time}"  # stands for the clock's reading in a sentence


class Violation(Struct, frozen=True):
    """It gives the reading at any time up to the job's next event, so it need not be stored again."""

    rule: str
    episode: str
    since: int
    sentence: str
    clock: str | None
    limit: float
    read_at: float
    seconds: float
    rate: float

    def seconds_at(self, now: float) -> float:
        return self.seconds + self.rate * max(0, now - self.read_at)

    def explanation_at(self, now: float) -> str:
        return (
            self.sentence.replace(TIME, format_duration(self.seconds_at(now)))
            if self.clock
            else self.sentence
        )


class Mode(StrEnum):
    OBSERVES = "observes"
    ENFORCES = "enforces"
    BLOCKED = "blocked"
    DONE = "done"  # the rule has fired, and does nothing more in this episode


class Outlook(Struct, frozen=True):
    action: str
    mode: Mode
    detail: str | None = None
