"""When a host is closed to this schedd's jobs, probed and opened again. No I/O and no clock.

A black hole is closed for `duration`. Then a few jobs at a time may probe it, for as long again. If they
fail, it is closed for twice as long as before. If they do well, or too few come, it is open. After that
only new attempts count, so a host that was lifted by hand is not closed again for its old failures.
"""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.durations import PositiveDuration, format_limit
from condor_ledger.record.hosts import is_ip_address
from condor_ledger.rules.decisions import END_QUARANTINE, PROBE_HOST, QUARANTINE
from condor_ledger.text import counted, one_line, percentage

_PLAIN_NAME = re.compile(r"[a-z0-9_.-]{1,200}")
_MOST_DOUBLINGS = 30


class QuarantineSettings(Struct, frozen=True, forbid_unknown_fields=True):
    enforce: bool = False
    duration: PositiveDuration = PositiveDuration("30m")
    longest: PositiveDuration = PositiveDuration("24h")
    probes: int = 3
    max_share: float = 0.2
    notify: tuple[str, ...] = ()
    restrict_schedd: bool = True
    command: tuple[str, ...] = ()
    timeout: PositiveDuration = PositiveDuration("60s")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.longest < self.duration:
            yield "longest", f"it must be at least `duration` ({self.duration.text})"
        if not 1 <= self.probes <= 100:
            yield "probes", "it must be from 1 to 100"
        if not 0 < self.max_share <= 0.5:
            yield "max_share", "it is a fraction of the hosts, above 0 and at most 0.5, such as 0.2"
        if self.command and (not self.command[0] or any("\0" in word for word in self.command)):
            yield "command", "it must name a program, and cannot hold a NUL character"
        if not (self.restrict_schedd or self.command):
            yield "restrict_schedd", "with no `command` either, a quarantine would do nothing"


class Stage(StrEnum):
    CLOSED = "closed"
    PROBING = "probing"
    BLOCKED = "blocked"  # it would be closed, but for `detail`
    ENDED = "ended"  # remembered, so that a relapse lasts longer


class Quarantine(Struct, frozen=True):
    host: str
    stage: Stage
    enforced: bool
    closures: int  # in a row
    since: int  # when this stage began
    probe_at: int
    ends_at: int
    explanation: str
    job_key: str  # of the attempt that decided this stage; its row in the audit trail is under that job
    open_since: int = 0  # attempts that began before this do not close it again
    detail: str | None = None
    untold: str | None = None  # the action of this stage, until that is in the audit trail

    @property
    def is_active(self) -> bool:
        return self.stage in (Stage.CLOSED, Stage.PROBING)


class HostResult(NamedTuple):
    """An attempt that says something of its host."""

    opened_at: int
    at: int
    failed: bool
    job_key: str
    owner: str | None


class HostState(NamedTuple):
    black_hole_since: int | None
    explanation: str
    probes: Sequence[HostResult]  # by `at`


def next_stage(
    host: str, old: Quarantine | None, state: HostState | None, settings: QuarantineSettings, now: int
) -> Quarantine | None:
    """None if it stays as it is. Pass one that is to be closed to `obstacle`."""
    if old is None or not old.is_active:
        if state and (failure := _last_failure(state, old.open_since if old else 0, settings, now)):
            return _closed(host, old, settings, now, failure, f"is a black hole: {state.explanation}")
        is_blocked = old is not None and old.stage is Stage.BLOCKED
        return replace(old, stage=Stage.ENDED, detail=None, untold=None) if old and is_blocked else None
    if old.stage is Stage.CLOSED and old.probe_at <= now < old.ends_at:
        few = f"{counted(settings.probes, 'job')} at a time may now probe it"
        return _told(replace(old, stage=Stage.PROBING, since=now), PROBE_HOST, f"has served its time; {few}")
    failed = passed = 0
    for probe in state.probes if state and old.stage is Stage.PROBING else ():
        if probe.opened_at >= old.probe_at:
            failed, passed = failed + probe.failed, passed + (not probe.failed)
            if failed >= settings.probes and now < old.ends_at + settings.duration:
                return _closed(host, old, settings, now, probe, f"has failed {counted(failed, 'probe')}.")
            if passed >= settings.probes:
                passer = replace(old, job_key=probe.job_key)
                return ended(passer, now, f"{counted(passed, 'probe')} ran well")
    return ended(old, now, "its time is up, and too few jobs probed it") if now >= old.ends_at else None


def _last_failure(
    state: HostState, open_since: int, settings: QuarantineSettings, now: int
) -> HostResult | None:
    """Only if the host is failing now, and not just by an old log or by failures that were forgiven."""
    if state.black_hole_since is None:
        return None
    last = [probe for probe in state.probes if probe.opened_at >= open_since][-settings.probes :]
    is_failing = len(last) == settings.probes and all(probe.failed for probe in last)
    return last[-1] if is_failing and now - last[-1].at <= settings.duration else None


def _closed(
    host: str, old: Quarantine | None, settings: QuarantineSettings, now: int, failure: HostResult, why: str
) -> Quarantine:
    earlier = old.closures if old else 0
    seconds = math.ceil(min(settings.duration * 2 ** min(earlier, _MOST_DOUBLINGS), settings.longest))
    probe_at = now + seconds
    ends_at = probe_at + math.ceil(settings.duration)
    entry = Quarantine(
        *(host, Stage.CLOSED, settings.enforce, earlier + 1, now, probe_at, ends_at, "", failure.job_key),
        open_since=old.open_since if old else 0,
    )
    return _told(entry, QUARANTINE, f"{why.removesuffix('.')}; the quarantine is for {format_limit(seconds)}")


def ended(old: Quarantine, now: int, why: str) -> Quarantine:
    entry = replace(old, stage=Stage.ENDED, since=now, open_since=now)
    return _told(entry, END_QUARANTINE, f"is open again: {why}")


def blocked(closed: Quarantine, why: str) -> Quarantine:
    return replace(closed, stage=Stage.BLOCKED, closures=closed.closures - 1, detail=why)


def _told(entry: Quarantine, action: str, words: str) -> Quarantine:
    explanation = f"{QUARANTINE}: {one_line(entry.host, 255)} {words}"
    return replace(entry, explanation=explanation, untold=action, detail=None)


def obstacle(host: str, state: HostState, others: int, hosts: int, max_share: float) -> str | None:
    """Why this host must not be closed, when so many others of so many hosts are."""
    if is_ip_address(host) or not _PLAIN_NAME.fullmatch(host):
        return "the logs give no plain name of this host, so its slots cannot be told from others"
    # One user must not be able to take a host away from the rest, by accident or by design.
    since = [probe for probe in state.probes if probe.opened_at >= (state.black_hole_since or math.inf)]
    failing = {probe.owner for probe in since if probe.failed}
    if len(failing) == 1 and any(not probe.failed and probe.owner not in failing for probe in since):
        return "only one owner's jobs fail there, and others' run well"
    if others + 1 > max_share * hosts + 1e-9:
        share = f"`max_share` is {percentage(max_share)} of the {counted(hosts, 'host')} in use"
        return f"{share}, and {others:,} {'is' if others == 1 else 'are'} in quarantine"
    return None


def restriction(entries: Collection[Quarantine], probes: int) -> str:
    """For START_VANILLA_UNIVERSE. It has the times in it, so it ends even if nothing takes it back.

    It reads nothing of a job, which would split the schedd's autoclusters.
    """
    closed = sorted((e for e in entries if e.is_active and e.enforced), key=lambda entry: entry.host)
    if not closed:
        return ""
    is_full = (
        f"(SLOT.PartitionableSlot =?= true ? SLOT.NumDynamicSlots >= {probes} "
        f": SLOT.DynamicSlot =!= true && SLOT.SlotID > {probes})"
    )

    def any_until(time: str) -> str:
        return " || ".join(f'SLOT.Machine == "{e.host}" && time() < {getattr(e, time)}' for e in closed)

    is_listed = "member(SLOT.Machine, {" + ", ".join(f'"{entry.host}"' for entry in closed) + "})"
    return f"({is_listed} && ({any_until('probe_at')} || {is_full} && ({any_until('ends_at')}))) =!= true"
