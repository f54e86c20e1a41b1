"""Failures per attempt on each host, less what users and policy did themselves, and a verdict on each."""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from condor_ledger.errors import UsageError
from condor_ledger.reports import scope
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_names import HostNames, is_address, ran_on
from condor_ledger.reports.report import Field, Report, ReportQuery, Section
from condor_ledger.reports.sql import Sql, all_of, fetch, snapshot
from condor_ledger.text import counted, timestamp

FAST_SECONDS = 300
_ENOUGH = 3  # attempts, failures or jobs: fewer could be chance
_SUSPECT_RATE = 0.2
_BLACK_HOLE_RATE = 0.5


@dataclass
class HostFailures:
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


def combined(parts: Iterable[HostFailures]) -> HostFailures:
    whole = HostFailures()
    for part in parts:
        for name, value in vars(part).items():
            if isinstance(value, set):
                getattr(whole, name).update(value)
            elif not name.startswith("last_"):
                setattr(whole, name, getattr(whole, name) + value)
    return whole


def judge(host: HostFailures) -> tuple[str | None, str]:
    """The verdict, if the evidence allows one, and the reason for it."""
    failed = f"{host.failures:,} of {counted(host.attempts, 'attempt')} failed"
    if host.attempts < _ENOUGH:
        return None, "Too few attempts to judge."
    if host.failures < _ENOUGH or host.failures < _SUSPECT_RATE * host.attempts:
        if 2 * host.failures > host.attempts:
            return None, f"{failed}: too few to judge."
        return "ok", f"{failed}."
    of_owners = f" of {counted(len(host.confirmed_owners), 'owner')}" if host.confirmed_owners else ""
    jobs = counted(len(host.confirmed_jobs), "job") + of_owners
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
        return "suspect", f"{failed}, hitting {counted(len(host.owners), 'owner')}."
    return None, f"{failed}, but too little shows that those jobs work elsewhere."


_COLUMNS = (
    *("host", "attempts", "failures", "failure_rate", "owners_hit", "verdict", "explanation"),
    *("fast_failures", "succeeded_elsewhere", "left_out", "last_failure_at", "last_reason"),
)
_FIELDS = [
    Field("host", "host", "host"),
    Field("verdict", "verdict", "verdict"),
    Field("attempts", "attempts"),
    Field("failures", "failures"),
    Field("failure_rate", "rate", "share"),
    Field("owners_hit", "owners hit"),
    Field("left_out", "left out", optional=True),
    Field("explanation", "explanation", "sentence"),
    Field("last_reason", "last reason", "sentence"),
]
_WORST_FIRST = ("black_hole", "suspect", None, "ok")
_SUCCESSES_PER_FAILURE = 4  # with this many, a cluster works on a host

# "moved" is an eviction by the pool, which is neither a success nor a failure.
# So is "rescheduled", but a job counts once on each host, or frequent checkpoints would hide its failures.
# "own" is a failure that looks like the job's, though a broken host causes these too.
# A parallel job's failure cannot be pinned on one of its nodes.
_KIND = """CASE
    WHEN NOT attempt.trusted THEN 'untrusted'
    WHEN attempt.cause IN ('user', 'policy', 'ledger') OR attempt.outcome = 'vanished' THEN 'left_out'
    WHEN attempt.outcome = 'rescheduled' THEN 'rescheduled'
    WHEN attempt.cause = 'pool' THEN 'moved'
    WHEN attempt.result = 'succeeded' THEN 'success'
    WHEN attempt.result IS NULL AND attempt.outcome = 'completed' THEN 'left_out'
    WHEN json_array_length(attempt.node_hosts) > 1 THEN 'left_out'
    WHEN attempt.cause IN ('host', 'network') THEN 'blamed'
    ELSE 'own' END"""
# Jobs that run the same program. Each node of a DAG has a cluster to itself, so an owner's nodes are one.
_CLUSTER = """job.schedd_id || ' ' || CASE WHEN job.dag_node IS NULL THEN job.cluster ELSE 'dag' END
    || ' ' || coalesce(job.owner, '')"""
_ON_AN_EXECUTE_HOST = Sql(f"coalesce(job.universe, '') NOT IN ('scheduler', 'local') AND {scope.GOT_A_SLOT}")

_Tallies = defaultdict[str, Counter[str]]  # by cluster, then by host


def hosts(db: sqlite3.Connection, report_query: ReportQuery) -> Report:
    if report_query.by:
        raise UsageError("the hosts report has a row for each host, and cannot be grouped")
    # A host is judged on all its results and against the others, so these filters only pick rows.
    filters = report_query.filters.changed(hosts=(), results=())
    results: defaultdict[str, set[str | None]] = defaultdict(set)
    by_host: defaultdict[str, HostFailures] = defaultdict(HostFailures)
    unjudged: Counter[str] = Counter()
    with snapshot(db):
        endings = _endings(db, filters)
        names = HostNames((host, address) for host, address, _, kind, *_ in endings if kind != "untrusted")
        for host, _, nodes, kind, result, number, moved_jobs, _ in endings:
            if kind == "untrusted" or host is None:
                unjudged[kind] += number
                continue
            for name in _hosts_of(host, nodes, names):
                results[name].add(result)
                by_host[name].attempts += number * (kind in ("success", "moved")) + moved_jobs
                by_host[name].left_out += number * (kind in ("left_out", "rescheduled")) - moved_jobs
        unjudged["ownerless"] = _weigh_failures(db, filters, names, by_host)

    wanted, wanted_results = report_query.filters["hosts"], set(report_query.filters["results"])
    rows = [
        _row(host, by_host, names)
        for host in (_picked(db, by_host, names, wanted) if wanted else by_host)
        if not wanted_results or results[host] & wanted_results
    ]
    rows.sort(key=lambda row: (_WORST_FIRST.index(row["verdict"]), -row["failures"], row["host"]))
    return Report(
        _COLUMNS,
        rows[: filters.limit],
        [*_notes(unjudged), *scope.guess_notes(ending[-1] for ending in endings)],
        [Section("Failures by host", _FIELDS)],
        summary=_summary(rows),
    )


def _endings(db: sqlite3.Connection, filters: Filters) -> list[Sequence[Any]]:
    columns = Sql(
        f"""attempt.host, attempt.address, attempt.node_hosts, {_KIND}, attempt.result, count(*),
        count(DISTINCT CASE WHEN attempt.outcome = 'rescheduled' THEN attempt.job_key END), job.inferred"""
    )
    ended = scope.ended_within(filters, columns, _ON_AN_EXECUTE_HOST)
    return list(fetch(db, Sql(f"{ended.text} GROUP BY 1, 2, 3, 4, 5, 8", ended.values)))


def _hosts_of(host: str, nodes: str | None, names: HostNames) -> set[str]:
    return {names.joined(each) for each in (json.loads(nodes) if nodes else [host]) if each}


def _weigh_failures(
    db: sqlite3.Connection, filters: Filters, names: HostNames, by_host: Mapping[str, HostFailures]
) -> int:
    """Adds each failure to its host's counts. Returns how many have no known owner."""
    columns = Sql(
        f"""attempt.host, {_CLUSTER}, attempt.job_key, {_KIND} AS kind, job.owner, count(*),
        sum(CASE WHEN attempt.wall_seconds IS NULL THEN attempt.executed IS 0
            ELSE attempt.wall_seconds <= ? END),
        max(attempt.ended_at),
        coalesce(
            CASE WHEN attempt.outcome NOT IN ('completed', 'requeued') THEN attempt.reason END,
            CASE WHEN attempt.attempt = job.attempts AND attempt.outcome = 'completed'
                THEN 'the POST script returned ' || job.post_script_exit_code END,
            'signal ' || attempt.exit_signal, 'exit code ' || attempt.exit_code
        )""",
        [FAST_SECONDS],
    )
    failing = Sql("kind IN ('blamed', 'own') AND attempt.host IS NOT NULL")
    ended = scope.ended_within(filters, columns, failing, _ON_AN_EXECUTE_HOST)
    failures = list(fetch(db, Sql(f"{ended.text} GROUP BY 1, 3, 4", ended.values)))
    failures += _failed_common_transfers(db, filters)
    failed: _Tallies = defaultdict(Counter)
    for host, cluster, _, _, _, number, *_ in failures:
        failed[cluster][names.joined(host)] += number
    succeeded, succeeded_on = _successes(db, filters, names, list(failed))
    working = {
        cluster: {host for host, good in on.items() if good >= _SUCCESSES_PER_FAILURE * failed[cluster][host]}
        for cluster, on in succeeded.items()
    }
    tried_on = {cluster: len(on.keys() | succeeded[cluster].keys()) for cluster, on in failed.items()}

    ownerless = 0
    for named, cluster, job_key, kind, owner, number, fast, last_at, reason in failures:
        name = names.joined(named)
        host, good_hosts = by_host[name], working.get(cluster, set())
        good_elsewhere = len(good_hosts) - (name in good_hosts)
        is_confirmed = good_elsewhere > 0 and 2 * good_elsewhere >= tried_on[cluster] - 1
        if kind == "own" and not (is_confirmed and failed[cluster][name] > succeeded[cluster][name]):
            host.left_out += number
            continue
        host.attempts += number
        host.failures += number
        host.fast_failures += fast
        owners = {owner} if owner else set()
        host.owners |= owners
        ownerless += not owner
        if last_at >= host.last_failure_at:
            host.last_failure_at, host.last_reason = last_at, reason
        if succeeded_on[job_key] - {name}:
            host.rescued_jobs.add(job_key)
        if is_confirmed:
            host.confirmed_jobs.add(job_key)
            host.confirmed_owners |= owners
            host.fast_confirmed += fast
            host.blamed_confirmed += number * (kind == "blamed")
    return ownerless


def _failed_common_transfers(db: sqlite3.Connection, filters: Filters) -> Iterator[Sequence[Any]]:
    """In the shape of failed attempts. A host that cannot take a cluster's files never gets one of those."""
    blamed = Sql(
        "transfer.cause IN ('host', 'network') AND transfer.host IS NOT NULL AND job.trusted "
        "AND transfer.ended_at >= ? AND transfer.ended_at < ?",
        scope.edges(filters.window),
    )
    where = all_of([blamed, *scope.job_conditions(filters)])
    text = f"""SELECT transfer.host, {_CLUSTER}, job.job_key, 'blamed', job.owner, count(*),
        sum(transfer.ended_at - transfer.started_at <= {FAST_SECONDS}), max(transfer.ended_at),
        'A transfer of common files failed' || coalesce(': ' || transfer.reason, '')
        FROM common_transfer_rows AS transfer CROSS JOIN job_records AS job USING (job_key)
        WHERE {where.text} GROUP BY 1, 3"""
    return fetch(db, Sql(text, where.values))


def _successes(
    db: sqlite3.Connection, filters: Filters, names: HostNames, clusters: Sequence[str]
) -> tuple[_Tallies, defaultdict[str, set[str]]]:
    """How often these clusters succeeded on each host, and where each job that took several tries did."""
    succeeded: _Tallies = defaultdict(Counter)
    succeeded_on: defaultdict[str, set[str]] = defaultdict(set)
    columns = Sql(f"attempt.host, {_CLUSTER}, CASE WHEN job.attempts > 1 THEN job.job_key END, count(*)")
    wanted = Sql(
        f"""{_KIND} = 'success' AND attempt.host IS NOT NULL
        AND {_CLUSTER} IN (SELECT value FROM json_each(?))""",
        [json.dumps(clusters)],
    )
    ended = scope.ended_within(filters, columns, wanted, _ON_AN_EXECUTE_HOST)
    statement = Sql(f"{ended.text} GROUP BY 1, 2, 3", ended.values)
    for host, cluster, job_key, number in fetch(db, statement) if clusters else ():
        succeeded[cluster][names.joined(host)] += number
        if job_key:
            succeeded_on[job_key].add(names.joined(host))
    return succeeded, succeeded_on


def _row(name: str, by_host: Mapping[str, HostFailures], names: HostNames) -> dict[str, Any]:
    host = by_host[name]
    verdict, explanation = judge(host)
    doubles = [by_host[other] for other in names.may_also_be(name) if other in by_host]
    if names.is_shared(name):
        verdict, explanation = None, "Several hosts have this address, and the log does not say which it was."
    elif verdict and doubles and _depends_on(doubles, host, verdict):
        other_way = "name" if is_address(name) else "address"
        verdict = None
        explanation += f" No verdict, as attempts that the log gives only by {other_way} may be its own too."
    values = (
        name,
        host.attempts,
        host.failures,
        round(host.failures / host.attempts, 4) if host.attempts else None,
        len(host.owners) if host.owners or not host.failures else None,
        verdict,
        explanation,
        host.fast_failures,
        len(host.rescued_jobs),
        host.left_out,
        timestamp(host.last_failure_at) if host.failures else None,
        host.last_reason,
    )
    return dict(zip(_COLUMNS, values, strict=True))


def _depends_on(doubles: Sequence[HostFailures], host: HostFailures, verdict: str) -> bool:
    """Whether it would be judged otherwise if the attempts most at odds with the verdict were its own."""
    if verdict == "ok":
        double = max(doubles, key=lambda each: each.failures)
    else:
        double = max(doubles, key=lambda each: each.attempts - each.failures)
    return judge(combined([host, double]))[0] != verdict


def _picked(
    db: sqlite3.Connection, hosts: Iterable[str], names: HostNames, wanted: Sequence[str]
) -> set[str]:
    """The hosts that the lists' filter would take, by their names or by any of their addresses."""
    places = [(host, address) for host in hosts for address in names.addresses(host) or [""]]
    is_wanted = ran_on("place", wanted)
    text = f"""SELECT json_extract(hosts, '$[0]') FROM (
        SELECT json_remove(value, '$[1]') AS hosts, json_extract(value, '$[1]') AS address FROM json_each(?)
    ) AS place WHERE {is_wanted.text}"""
    return {host for (host,) in fetch(db, Sql(text, [json.dumps(places), *is_wanted.values]))}


def _notes(unjudged: Counter[str]) -> Iterator[str]:
    if unjudged["untrusted"]:
        yield (
            f"Left out: {counted(unjudged['untrusted'], 'attempt')} known only from users' own logs. "
            "Read HTCondor's EVENT_LOG, or set `trusted` for the source."
        )
    if nameless := unjudged["blamed"] + unjudged["own"]:
        yield f"Left out: {counted(nameless, 'failure')} for which the log names no host."
    if unjudged["ownerless"]:
        yield scope.NO_OWNERS


def _summary(rows: Sequence[Mapping[str, Any]]) -> str:
    if not rows:
        return "No attempts match."
    verdicts = Counter(row["verdict"] for row in rows)
    parts = [
        verdicts["black_hole"] and counted(verdicts["black_hole"], "black hole"),
        verdicts["suspect"] and f"{verdicts['suspect']:,} suspect",
        verdicts["ok"] and f"{verdicts['ok']:,} ok",
        verdicts[None] and f"{verdicts[None]:,} with no verdict",
    ]
    return f"{counted(len(rows), 'host')}: {', '.join(part for part in parts if part)}."
