"""A job that is past a rule's limit, and what is to come of it."""

from enum import StrEnum

from msgspec import Struct

from condor_ledger.durations import format_duration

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
