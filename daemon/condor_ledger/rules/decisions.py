"""What a rule decided, and what came of it."""

from enum import StrEnum

from msgspec import Struct

# Steps that the ledger takes around a rule's own action.
WARN = "warn"
DROP_AVOID_LIST = "drop_avoid_list"
# Takes the place of the episode of a rule with no clock once its `where` has been false again.
ENDED = "ended"


class Decision(Struct, frozen=True):
    rule: str
    action: str
    episode: str
    explanation: str
    enforce: bool
    for_job_key: str | None = None  # the waiting job that `make_room` serves


class ActionState(StrEnum):
    OBSERVED = "observed"
    PENDING = "pending"
    DONE = "done"
    STALE = "stale"
    BLOCKED = "blocked"
    FAILED = "failed"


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
