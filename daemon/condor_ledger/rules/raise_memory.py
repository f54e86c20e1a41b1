"""When a job has run out of memory, and how much it is to ask for next.

The new request follows from what the failed attempt had and used, and is no multiple of the present one.
So deciding twice about one attempt, as after a crash, a pause or a restore, cannot raise it twice.
"""

import math
import re
from typing import NamedTuple

from condor_ledger.record.attributes import as_number, look_up
from condor_ledger.record.carried import over_attempts
from condor_ledger.record.fold.causes import EXECUTE_HOST_HOLD, OUT_OF_RESOURCES
from condor_ledger.record.fold.usage import rounded_up
from condor_ledger.record.hold_kinds import hold_kind
from condor_ledger.record.model import Attempt, Cause, Job, Outcome, State
from condor_ledger.rules.facts import JobView

REQUEST, PROVISIONED, OWN_RETRY = ATTRIBUTES = ("RequestMemory", "MemoryProvisioned", "TransformOnEvict")
DEFAULT_FACTOR = 2.0

_SYSTEM_POLICY_HOLD, _PREEMPT_EXPRESSION = 26, 1011
# A site writes its own reasons for these, and older versions give no code at all.
_CODES_OF_ANY_POLICY = (None, 0, EXECUTE_HOST_HOLD, _SYSTEM_POLICY_HOLD, OUT_OF_RESOURCES)
_NAMES_MEMORY = re.compile(r"memory|ResidentSetSize|\b(RAM|RSS|OOM)\b", re.IGNORECASE)
_NOT_THE_JOBS_DOING = (Cause.HOST, Cause.NETWORK, Cause.USER, Cause.LEDGER)
_EPISODE = re.compile(r"(?P<tag>.*):(?P<how>held|left):(?P<megabytes>\d+)")
_MOST_MB = 2**40


class Shortage(NamedTuple):
    """An attempt that ran out of memory. Sizes are in MB."""

    attempt: Attempt
    number: int
    asked: int
    had: int  # its slot can be larger than its request
    used: int  # the job's highest use; 0 if none was measured
    is_held: bool  # the job is held for it now


class Raise(NamedTuple):
    """What a decision is about. Its text is the action's episode, and so is committed with it."""

    tag: str  # of the attempt
    releases: bool
    megabytes: int

    @property
    def episode(self) -> str:
        return f"{self.tag}:{'held' if self.releases else 'left'}:{self.megabytes}"


def raise_in(episode: str) -> Raise | None:
    found = _EPISODE.fullmatch(episode)
    return found and Raise(found["tag"], found["how"] == "held", int(found["megabytes"]))


def shortage_of(view: JobView) -> Shortage | None:
    """Of the job's last attempt that ran, unless HTCondor or the owner has taken care of it."""
    job = view.job

    def go_on(so_far: tuple[int, int], index: int) -> tuple[int, int]:
        each = job.attempts[index]
        return index + 1 if _has_run_and_ended(each) else so_far[0], max(so_far[1], each.peak_memory_mb or 0)

    number, peak = over_attempts(job, "last run and peak", go_on, (0, 0))
    if not number or REQUEST.lower() in str(view.my(OWN_RETRY)).lower():
        return None
    attempt = job.attempts[number - 1]
    provisioned = whole_megabytes(view.my(PROVISIONED)) if attempt is job.attempts[-1] else None
    if not (had := allocation_of(attempt) or max(attempt.request_memory_mb or 0, provisioned or 0)):
        return None
    used = min(_MOST_MB, peak)
    asked = min(attempt.request_memory_mb or had, had)
    shortage = Shortage(attempt, number, asked, had, used, job.state is State.HELD)
    if shortage.is_held:
        return shortage if _is_for_memory(job, shortage) and attempt.cause is not Cause.HOST else None
    has_now = allocation_of(job.running) if job.running else None
    if (
        max(whole_megabytes(view.my(REQUEST)) or 0, has_now or 0) > had
        or attempt.cause in _NOT_THE_JOBS_DOING
    ):
        return None
    # The policy that preempts a job for its memory does not say so.
    was_preempted = attempt.outcome is Outcome.EVICTED and attempt.reason_code in (None, _PREEMPT_EXPRESSION)
    return shortage if _is_for_memory(attempt, shortage) or (was_preempted and used > had) else None


def is_of_unknown_size(view: JobView) -> bool:
    """Whether the job is held for its memory, and nothing says how much it had."""
    job = view.job
    if job.state is not State.HELD or not job.attempts or whole_megabytes(view.my(PROVISIONED)):
        return False
    last = job.attempts[-1]
    is_for_memory = hold_kind(job.reason_code, job.reason_subcode, job.reason) == "memory"
    return is_for_memory and not (allocation_of(last) or last.request_memory_mb)


def next_request(shortage: Shortage, view: JobView, factor: float, most: int) -> tuple[int | None, str]:
    """In MB, or None if the most that is allowed would not be enough. With it, the words for it all."""
    attempt, number, asked, had, used, _ = shortage
    on_host = f" on {attempt.host}" if attempt.host else ""
    usage = f"using {used:,} MB of its {had:,} MB" if used > had else f"with {had:,} MB"
    told = f"attempt {number} ran out of memory{on_host}, {usage}"
    if most <= had or most < used:
        return None, f"{told}; its request is not raised, as the rule allows no more than {most:,} MB"
    # A request that fits the same slot would fail in the same way.
    own = max(math.ceil(factor * (asked if factor * asked > had else had)), _as_the_schedd_has_it(used))
    of_siblings = _as_the_schedd_has_it(view.siblings.memory_above(view.job, max(had, used)) or 0)
    wanted = max(own, of_siblings)
    if (request := whole_megabytes(view.my(REQUEST)) or 0) >= min(wanted, most):
        return request, f"{told}; its request is now {request:,} MB"  # by an edit, or as it is an expression
    why = ", which its siblings have needed" if of_siblings > own else ""
    why = ", the most that the rule allows" if wanted > most else why
    return min(wanted, most), f"{told}; its request goes from {asked:,} MB to {min(wanted, most):,} MB{why}"


def was_retried_by_htcondor(job: Job) -> bool:
    """For a job whose ad is not recorded. One with no retry of its own is held for its memory."""
    return any(
        attempt.outcome is not Outcome.HELD
        and hold_kind(attempt.reason_code, attempt.reason_subcode, attempt.reason) == "memory"
        and (later.request_memory_mb or allocation_of(later) or 0) > (allocation_of(attempt) or math.inf)
        for attempt, later in zip(job.attempts, job.attempts[1:], strict=False)
    )


def allocation_of(attempt: Attempt) -> int | None:
    return whole_megabytes(look_up(attempt.machine, "Memory"))


def whole_megabytes(value: object) -> int | None:
    number = as_number(value) if isinstance(value, int | float) else None
    return math.ceil(number) if number is not None and 0 < number < _MOST_MB else None


def _has_run_and_ended(attempt: Attempt) -> bool:
    return attempt.ended_at is not None and attempt.executed is not False


def _is_for_memory(told: Job | Attempt, shortage: Shortage) -> bool:
    kind = hold_kind(told.reason_code, told.reason_subcode, told.reason)
    if kind in ("memory", "disk") or told.reason_code not in _CODES_OF_ANY_POLICY:
        return kind == "memory"
    return shortage.used >= shortage.asked and _NAMES_MEMORY.search(told.reason or "") is not None


def _as_the_schedd_has_it(megabytes: int) -> int:
    """It rounds MemoryUsage up, and policies compare that with the next attempt's memory from its start."""
    return math.ceil(rounded_up(megabytes * 1024) / 1024) if megabytes else 0
