"""What a verdict on a host or a site is made from, and what it says."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from msgspec import Struct

FAST_SECONDS = 300
ENOUGH = 3  # attempts: fewer could be chance
FAILING_VERDICTS = ("black_hole", "suspect")  # the worse first
PLACES, DETAILS = ("host", "site"), ("episode", "job")  # by which the report can be grouped


class Standing(Enum):
    """What other places say of a failure."""

    CONFIRMED = "confirmed"  # the same work did well elsewhere
    UNTRIED = "untried"  # nothing is known of that work elsewhere
    EXCUSED = "excused"  # it fails elsewhere too, or the whole pool was failing


class HostAttempt(Struct, gc=False):
    place: str  # a host or a site
    job_key: str
    number: int  # 0 for a transfer of common files
    work: int  # the same for jobs that run the same program
    owner: str | None
    opened_at: int
    at: int  # when it ended, or how far it is known to have run
    kind: str  # see host_attempts.py
    started: bool
    is_fast: bool  # it never started, or has run for FAST_SECONDS at most
    reason: str | None
    host: str
    failed: bool = False
    # The rest is set when a failure is weighed.
    standing: Standing | None = None
    chance: float = 0.0  # of this failure on a sound host; 0 if it is no evidence
    is_rescued: bool = False  # the very same job got further elsewhere
    succeeded_elsewhere: bool = False
    works_nowhere: bool = False  # its cluster has failed in several places, and done well in none
    is_uncompared: bool = (
        False  # it is one of a run, during which that work was not seen to do well elsewhere
    )
    is_explained: bool = False  # it is its own place's fault, so it excuses no other

    @property
    def elsewhere(self) -> str:
        """How the work of a failure fared there."""
        if self.is_rescued:
            return f"the job {'succeeded' if self.succeeded_elsewhere else 'started'}"
        if self.standing is Standing.CONFIRMED and self.is_uncompared:
            return "not seen meanwhile"
        if self.standing is Standing.CONFIRMED:
            return f"its cluster {'works' if self.started else 'starts'}"
        return "not tried" if self.standing is Standing.UNTRIED else "failing too"


class Episode(NamedTuple):
    verdict: str
    since: int
    until: int | None  # None while it lasts
    attempts: int
    failures: Sequence[HostAttempt]
    is_compared: bool  # the work did well elsewhere after these failures began


class Judged(Struct, kw_only=True):
    verdict: str | None  # at the window's end
    since: int | None  # None if the window does not show when that state began
    explanation: str
    episodes: Sequence[Episode] = ()  # with the one that lasts, if any
    failures: Sequence[HostAttempt] = ()  # those in the whole window that are put down to it, by time
    doubtful: Sequence[HostAttempt] = ()  # its last failures, by time, if these leave it with no verdict
    attempts: int = 0
    left_out: int = 0
