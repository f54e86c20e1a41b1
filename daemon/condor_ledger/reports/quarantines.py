"""The hosts in quarantine, and what the record says of each host for deciding on one."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from operator import attrgetter

from msgspec import Struct

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_attempts import read_evidence
from condor_ledger.reports.host_model import FAST_SECONDS, Standing
from condor_ledger.reports.host_verdicts import hosts_judged
from condor_ledger.reports.window import Window
from condor_ledger.rules.decisions import ActionState
from condor_ledger.rules.quarantine import HostResult, HostState, Quarantine, Stage
from condor_ledger.store.quarantines import read_quarantines

_WINDOW_SECONDS = 6 * 3600


class QuarantineRow(Struct):
    host: str
    state: str
    enforced: bool
    since: datetime
    probe_at: datetime | None
    ends_at: datetime | None
    closures: int
    explanation: str
    detail: str | None


def list_quarantines(db: sqlite3.Connection, now: float) -> list[QuarantineRow]:
    """By the times, as the schedd goes by them whether or not a daemon runs."""
    rows = []
    for each in read_quarantines(db):
        if each.stage is not Stage.ENDED and (now < each.ends_at or each.stage is Stage.BLOCKED):
            state = _state(each, now)
            since, *times = (
                datetime.fromtimestamp(t, UTC) for t in (each.since, each.probe_at, each.ends_at)
            )
            probe_at, ends_at = times if each.is_active else (None, None)
            rest = each.closures, each.explanation, each.detail
            rows.append(QuarantineRow(each.host, state, each.enforced, since, probe_at, ends_at, *rest))
    return rows


def _state(entry: Quarantine, now: float) -> str:
    if not entry.is_active:
        return entry.stage.value
    if entry.detail:  # the schedd has not taken it
        return ActionState.FAILED.value
    return (Stage.PROBING if now >= entry.probe_at else Stage.CLOSED).value


def host_states(
    db: sqlite3.Connection, now: float, watched: Collection[str] = ()
) -> tuple[dict[str, HostState], set[str]]:
    """Those of the black holes and of the watched hosts, by what was known at this time; and all hosts."""
    evidence = read_evidence(db, Filters(window=Window(now - _WINDOW_SECONDS, now + 1)))
    judged = hosts_judged(evidence)
    since = {host: each.since or 0 for host, each in judged.items() if each.verdict == "black_hole"}
    killed = {id(failure) for host in since for failure in judged[host].episodes[-1].failures}
    probes: defaultdict[str, list[HostResult]] = defaultdict(list)
    for each in evidence.attempts:
        if each.host not in since and each.host not in watched:
            continue
        if each.failed:
            if each.standing is not Standing.EXCUSED or id(each) in killed:
                probes[each.host].append(HostResult(each.opened_at, each.at, True, each.job_key, each.owner))
        elif each.kind == "success" or (each.started and not each.is_fast):
            at = min(each.at, each.opened_at + FAST_SECONDS)
            probes[each.host].append(HostResult(each.opened_at, at, False, each.job_key, each.owner))
    states = {
        host: HostState(
            since.get(host),
            judged[host].explanation if host in judged else "",
            sorted(own, key=attrgetter("at")),
        )
        for host, own in probes.items()
    }
    return states, set(map(attrgetter("host"), evidence.attempts))
