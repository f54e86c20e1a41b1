"""What an action is given when its moment has come, and what it can answer."""

from enum import Enum, auto

from msgspec import Struct

from condor_ledger.record.model import Job
from condor_ledger.rules.decisions import Action
from condor_ledger.rules.rule import Rule
from condor_ledger.schedd.guard import Guard
from condor_ledger.schedd.messages import QueueAd

NO_RIGHTS = (
    "the schedd refused: this account must own the job, or be in QUEUE_SUPER_USERS and have a user record"
)


class Order(Struct):
    action: Action
    rule: Rule | None  # None only when an avoid list outlives its rule
    job: Job
    ad: QueueAd  # fetched a moment ago
    guard: Guard


class Result(Enum):
    ACCEPTED = auto()  # it remains to be confirmed by the closing event
    DONE = auto()
    NO_EFFECT = auto()  # worth another try
    STALE = auto()
    BLOCKED = auto()
    FAILED = auto()


Answer = tuple[Result, str]
