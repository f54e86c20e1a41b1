"""The state of each host, or of each site, at the end of a window."""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from msgspec import structs

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_attempts import HostEvidence, read_evidence
from condor_ledger.reports.host_episodes import Pool
from condor_ledger.reports.host_model import HostAttempt, Judged
from condor_ledger.reports.host_names import HostNames, is_address

_NO_SITE = ""


def judge_hosts(db: sqlite3.Connection, filters: Filters) -> dict[str, Judged]:
    """Every host on which an attempt ended in the window, whatever host, site or result is asked for."""
    return hosts_judged(read_evidence(db, filters))


def hosts_judged(evidence: HostEvidence) -> dict[str, Judged]:
    pool = Pool(evidence.attempts)
    judged = _judge_all(pool)
    doubles = _Doubles(judged, pool, evidence.names)
    return {host: _unless_mistaken(host, own, doubles, evidence.names) for host, own in judged.items()}


def sites_judged(evidence: HostEvidence, by_host: Mapping[str, Judged]) -> dict[str, Judged]:
    """A few broken hosts can take most of a site's attempts, so their episodes are not the site's."""
    sites_of: defaultdict[str, set[str]] = defaultdict(set)
    for seen in evidence.seen:
        if seen.site:
            sites_of[seen.host].add(seen.site)
    if not sites_of:
        return {}

    def site(attempt: HostAttempt) -> str:
        """An attempt that never started may not name its site, though others on its host do."""
        known = sites_of.get(attempt.host, ())
        return attempt.site or (next(iter(known)) if len(known) == 1 else _NO_SITE)

    placed = [
        structs.replace(each, place=site(each), standing=None, chance=0.0, is_uncompared=False)
        for each in evidence.attempts
    ]
    hosts_at: defaultdict[str, set[str]] = defaultdict(set)
    for attempt in placed:
        hosts_at[attempt.place].add(attempt.host)
    broken = {host for host, judged in by_host.items() if judged.episodes}
    mostly_sound = {place for place, hosts in hosts_at.items() if 2 * len(hosts & broken) < len(hosts)}
    killed = {(f.job_key, f.number) for host in broken for e in by_host[host].episodes for f in e.failures}
    for attempt in placed:
        if attempt.failed and attempt.place in mostly_sound and (attempt.job_key, attempt.number) in killed:
            attempt.failed, attempt.started, attempt.kind = False, False, "left_out"
    by_site = _judge_all(Pool(placed))
    return {place: judged for place, judged in by_site.items() if place != _NO_SITE}


def _judge_all(pool: Pool) -> dict[str, Judged]:
    judged = {place: pool.judge(place) for place in pool.by_place}
    return {place: each for place, each in judged.items() if each.attempts or each.left_out}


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
        self._most_at_odds = cache(self._find_most_at_odds)  # most hosts have the same doubles

    def would_change(self, host: str) -> bool:
        """Whether it would be judged otherwise if the attempts most at odds with the verdict were its own."""
        verdict = self._judged[host].verdict
        if verdict != "ok" and self._names.is_hardly_an_address(host):
            return False
        double = self._most_at_odds(self._names.may_also_be(host), verdict == "ok")
        return double is not None and self._pool.judge_as_one(host, double).verdict != verdict

    def _find_most_at_odds(self, doubles: frozenset[str], is_ok: bool) -> str | None:
        def odds(other: str) -> tuple[int, str]:
            failures = len(self._judged[other].failures)
            return failures if is_ok else len(self._pool.by_place[other]) - failures, other

        return max((other for other in doubles if other in self._judged), key=odds, default=None)
