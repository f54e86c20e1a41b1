"""The state of each host, or of each site, at the end of a window."""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from msgspec import structs

from condor_ledger.reports.arrays import Bools, Labels, combinations
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_attempts import HostEvidence, read_evidence
from condor_ledger.reports.host_episodes import Pool
from condor_ledger.reports.host_model import Judged
from condor_ledger.reports.host_names import HostNames, is_address
from condor_ledger.reports.host_table import AttemptTable

_NO_SITE = ""


def judge_hosts(db: sqlite3.Connection, filters: Filters) -> dict[str, Judged]:
    """Every host on which an attempt ended in the window, whatever host, site or result is asked for."""
    evidence = read_evidence(db, filters)
    return hosts_judged(Pool(evidence.attempts), evidence.names)


def hosts_judged(pool: Pool, names: HostNames) -> dict[str, Judged]:
    judged = pool.judge_all()
    doubles = _Doubles(judged, pool, names)
    return {host: _unless_mistaken(host, own, doubles, names) for host, own in judged.items()}


def sites_judged(evidence: HostEvidence, by_host: Mapping[str, Judged]) -> dict[str, Judged]:
    """A few broken hosts can take most of a site's attempts, so their episodes are not the site's."""
    sites_of: defaultdict[str, set[str]] = defaultdict(set)
    for seen in evidence.seen:
        if seen.site:
            sites_of[seen.host].add(seen.site)
    if not sites_of:
        return {}
    table = evidence.attempts
    # An attempt that never started may not name its site, though others on its host do.
    only_site = {host: min(sites) for host, sites in sites_of.items() if len(sites) == 1}
    either = Labels.joined([table.site, table.host.renamed(lambda host: only_site.get(host, _NO_SITE))])
    site = either[np.arange(len(table)) + len(table) * ~table.site.where(bool)]
    hosts_at: defaultdict[str, set[str]] = defaultdict(set)
    for place, host in combinations(site, table.host):
        hosts_at[place].add(host)
    broken = {host for host, judged in by_host.items() if judged.episodes}
    mostly_sound = {place for place, hosts in hosts_at.items() if 2 * len(hosts & broken) < len(hosts)}
    is_the_hosts = site.where(mostly_sound.__contains__) & _killed(table, [by_host[host] for host in broken])
    kinds = Labels.joined([table.kind, Labels.of(["left_out"])])
    placed = structs.replace(
        table,
        place=site.codes.astype(np.int64),
        places=site.values,
        failed=table.failed & ~is_the_hosts,
        started=table.started & ~is_the_hosts,
        kind=kinds[np.where(is_the_hosts, len(table), np.arange(len(table)))],
    )
    return {place: judged for place, judged in Pool(placed).judge_all().items() if place != _NO_SITE}


def _killed(table: AttemptTable, hosts: list[Judged]) -> Bools:
    """The failures of their episodes."""
    failures = [failure for host in hosts for episode in host.episodes for failure in episode.failures]
    jobs = table.job_keys.searchsorted(np.array([each.job_key.encode() for each in failures], np.bytes_))
    numbers, above = np.array([each.number for each in failures], np.int64), table.number.max() + 1
    return table.failed & np.isin(table.job * above + table.number, jobs * above + numbers)


def _unless_mistaken(host: str, own: Judged, doubles: "_Doubles", names: HostNames) -> Judged:
    """Takes the verdict back if it rests on which host an address or a name stands for."""
    if names.is_shared(host):
        explanation = "Several hosts have this address, and the log does not say which it was."
    elif own.verdict and doubles.would_change(host):
        other_way = "name" if is_address(host) else "address"
        explanation = (
            f"{own.explanation.removesuffix('.')}; there is no verdict, "
            f"as attempts that the log gives only by {other_way} may be its own too."
        )
    else:
        return own
    return structs.replace(own, verdict=None, since=None, explanation=explanation, episodes=())


class _Doubles:
    """The addresses and names that may stand for one host."""

    def __init__(self, judged: Mapping[str, Judged], pool: Pool, names: HostNames) -> None:
        self._judged, self._pool, self._names = judged, pool, names
        # Most hosts have the same doubles. `functools.cache` would make a cycle, and keep the arrays.
        self._most_at_odds: dict[tuple[frozenset[str], bool], str | None] = {}

    def would_change(self, host: str) -> bool:
        """Whether it would be judged otherwise if the attempts most at odds with the verdict were its own."""
        verdict = self._judged[host].verdict
        if verdict != "ok" and self._names.is_hardly_an_address(host):
            return False
        if (key := (self._names.may_also_be(host), verdict == "ok")) not in self._most_at_odds:
            self._most_at_odds[key] = self._find_most_at_odds(*key)
        double = self._most_at_odds[key]
        return double is not None and self._pool.judge_as_one(host, double).verdict != verdict

    def _find_most_at_odds(self, doubles: frozenset[str], is_ok: bool) -> str | None:
        def odds(other: str) -> tuple[int, str]:
            failures = len(self._judged[other].failures)
            return failures if is_ok else self._pool.screening.count_of(other) - failures, other

        return max((other for other in doubles if other in self._judged), key=odds, default=None)
