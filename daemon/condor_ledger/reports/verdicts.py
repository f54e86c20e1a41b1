"""What a host's failures say about it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from condor_ledger.reports.wording import count

FAST_SECONDS = 300
_ENOUGH = 3  # attempts, failures or jobs: fewer could be chance
_SUSPECT_RATE = 0.2
_BLACK_HOLE_RATE = 0.5


@dataclass
class Evidence:
    """A failure is confirmed when that job, or others of its cluster, work on other hosts."""

    attempts: int = 0
    left_out: int = 0
    failures: int = 0
    fast_failures: int = 0
    fast_confirmed: int = 0
    blamed_confirmed: int = 0  # those that HTCondor itself put down to the host or the network
    owners: set[str] = field(default_factory=set)
    confirmed_owners: set[str] = field(default_factory=set)
    confirmed_jobs: set[str] = field(default_factory=set)
    rescued_jobs: set[str] = field(default_factory=set)  # the very same job succeeded elsewhere
    last_failure_at: int = 0
    last_reason: str | None = None


def combined(parts: Iterable[Evidence]) -> Evidence:
    whole = Evidence()
    for part in parts:
        for name, value in vars(part).items():
            if isinstance(value, set):
                getattr(whole, name).update(value)
            elif not name.startswith("last_"):
                setattr(whole, name, getattr(whole, name) + value)
    return whole


def judge(host: Evidence) -> tuple[str | None, str]:
    """The verdict, if the evidence allows one, and the reason for it."""
    failed = f"{host.failures:,} of {count(host.attempts, 'attempt')} failed"
    if host.attempts < _ENOUGH:
        return None, "Too few attempts to judge."
    if host.failures < _ENOUGH or host.failures < _SUSPECT_RATE * host.attempts:
        if 2 * host.failures > host.attempts:
            return None, f"{failed}: too few to judge."
        return "ok", f"{failed}."
    of_owners = f" of {count(len(host.confirmed_owners), 'owner')}" if host.confirmed_owners else ""
    jobs = count(len(host.confirmed_jobs), "job") + of_owners
    if (
        host.fast_confirmed >= _BLACK_HOLE_RATE * host.attempts
        and len(host.confirmed_jobs) >= _ENOUGH
        and (len(host.confirmed_owners) > 1 or len(host.rescued_jobs) >= _ENOUGH)
    ):
        fast = f"{host.fast_failures:,} within {FAST_SECONDS // 60} minutes"
        return "black_hole", f"{failed}, {fast}. The same work succeeds elsewhere ({jobs})."
    if len(host.confirmed_jobs) >= _ENOUGH or host.blamed_confirmed >= _ENOUGH:
        return "suspect", f"{failed}. The same work succeeds elsewhere ({jobs})."
    if len(host.owners) > 1:
        return "suspect", f"{failed}, hitting {count(len(host.owners), 'owner')}."
    return None, f"{failed}, but too little shows that those jobs work elsewhere."
