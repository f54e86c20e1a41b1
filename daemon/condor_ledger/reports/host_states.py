"""What the last hours say of each host, for the metrics and for deciding on a quarantine."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_attempts import read_evidence
from condor_ledger.reports.host_episodes import Pool
from condor_ledger.reports.host_model import FAILING_VERDICTS, FAST_SECONDS, HostAttempt, Judged, Standing
from condor_ledger.reports.host_verdicts import hosts_judged
from condor_ledger.reports.window import Window
from condor_ledger.rules.quarantine import HostResult, HostState

WINDOW_SECONDS = 6 * 3600


class HostStates(NamedTuple):
    states: Mapping[str, HostState]  # of the black holes and of the watched hosts
    hosts: set[str]  # all that had an attempt
    failing: Mapping[str, Judged]  # the black holes and the suspects


def host_states(db: sqlite3.Connection, now: float, watched: Collection[str] = ()) -> HostStates:
    """By what was known at this time."""
    evidence = read_evidence(db, Filters(window=Window(now - WINDOW_SECONDS, now + 1)))
    pool = Pool(evidence.attempts)
    judged, hosts = hosts_judged(pool, evidence.names), set(pool.screening.places)
    failing = {host: each for host, each in judged.items() if each.verdict in FAILING_VERDICTS}
    since = {host: each.since or 0 for host, each in failing.items() if each.verdict == "black_hole"}
    killed = {id(failure) for host in since for failure in judged[host].episodes[-1].failures}
    states = {
        host: HostState(since.get(host), judged[host].explanation if host in judged else "", probes)
        for host in dict.fromkeys([*since, *sorted(hosts.intersection(watched))])
        if (probes := sorted(_probes(pool.screening.attempts_of(host), killed), key=attrgetter("at")))
    }
    return HostStates(states, hosts, failing)


def _probes(attempts: Iterable[HostAttempt], killed: Collection[int]) -> Iterator[HostResult]:
    for each in attempts:
        if each.failed:
            if each.standing is not Standing.EXCUSED or id(each) in killed:
                yield HostResult(each.opened_at, each.at, True, each.job_key, each.owner)
        elif each.kind == "success" or (each.started and not each.is_fast):
            at = min(each.at, each.opened_at + FAST_SECONDS)
            yield HostResult(each.opened_at, at, False, each.job_key, each.owner)
