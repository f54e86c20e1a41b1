"""Reads the attempts from which hosts are judged, and sorts their endings into kinds."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import structs

from condor_ledger.reports import scope
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_model import FAST_SECONDS, HostAttempt
from condor_ledger.reports.host_names import HostNames
from condor_ledger.reports.overview import last_event_at
from condor_ledger.reports.sql import Sql, all_of, fetch, joined, snapshot

# "moved" is an eviction by the pool, which is neither a success nor a failure.
# So is "rescheduled", but a job counts once on each host, or frequent checkpoints would hide its failures.
# "blamed" is a failure that HTCondor itself put down to the host or the network.
# "own" is a failure that looks like the job's, though a broken host causes these too.
# A parallel job's failure cannot be pinned on one of its nodes.
_KIND = """CASE
    WHEN attempt.cause IN ('user', 'policy', 'ledger') OR attempt.outcome = 'vanished' THEN 'left_out'
    WHEN attempt.outcome = 'rescheduled' THEN 'rescheduled'
    WHEN attempt.cause = 'pool' THEN 'moved'
    WHEN attempt.result = 'succeeded' THEN 'success'
    WHEN attempt.result IS NULL AND attempt.outcome = 'completed' THEN 'left_out'
    WHEN json_array_length(attempt.node_hosts) > 1 THEN 'left_out'
    WHEN attempt.cause IN ('host', 'network') THEN 'blamed'
    ELSE 'own' END"""
_FAILURES = ("blamed", "own")
# Each node of a DAG has a cluster to itself, so an owner's nodes are one.
_WORK = """job.schedd_id || ' ' || CASE WHEN job.dag_node IS NULL THEN job.cluster ELSE 'dag' END
    || ' ' || coalesce(job.owner, '')"""
_REASON = """CASE WHEN attempt.result IS NOT 'succeeded' THEN coalesce(
    CASE WHEN attempt.outcome NOT IN ('completed', 'requeued') THEN attempt.reason END,
    CASE WHEN attempt.attempt = job.attempts AND attempt.outcome = 'completed'
        THEN 'the POST script returned ' || job.post_script_exit_code END,
    'signal ' || attempt.exit_signal, 'exit code ' || attempt.exit_code
) END"""
# The fields of `HostAttempt`, and then what is needed to place it.
_COLUMNS = f"""'', attempt.job_key, attempt.attempt, {_WORK}, job.owner, attempt.opened_at, {{ending}},
    attempt.site, attempt.host,
    attempt.trusted, attempt.address, attempt.node_hosts, attempt.result, job.inferred"""
_ON_AN_EXECUTE_HOST = Sql(f"coalesce(job.universe, '') NOT IN ('scheduler', 'local') AND {scope.GOT_A_SLOT}")


class Seen(NamedTuple):
    host: str
    site: str | None
    result: str | None


class HostEvidence(NamedTuple):
    attempts: list[HostAttempt]  # in order of opening, each placed on its host
    names: HostNames
    seen: set[Seen]  # in the attempts that ended
    untrusted: int
    nameless_failures: int
    guesses: set[str | None]


class _Shared(dict[object, object]):
    """One copy of each text, as a window can hold a million attempts."""

    def __missing__(self, text: object) -> object:
        self[text] = text
        return text


def read_evidence(db: sqlite3.Connection, filters: Filters) -> HostEvidence:
    """A host is judged on all its results and against the others, so some filters are set aside."""
    filters = filters.changed(hosts=(), results=(), sites=())
    attempts: list[HostAttempt] = []
    pairs: set[tuple[str, str | None]] = set()
    seen: set[tuple[str, str | None, str | None]] = set()
    guesses: set[str | None] = set()
    unjudged: Counter[str] = Counter()
    shared: Callable[[Any], Any] = _Shared().__getitem__
    with snapshot(db):
        for row in fetch(db, _attempts(db, filters)):
            attempt, (trusted, address, nodes, result, inferred) = HostAttempt(*row[:13]), row[13:]
            attempt.work, attempt.owner = shared(attempt.work), shared(attempt.owner)
            if attempt.reason:
                attempt.reason = shared(attempt.reason)
            attempt.kind, attempt.host, attempt.site = (
                shared(attempt.kind),
                shared(attempt.host),
                shared(attempt.site),
            )
            attempt.failed, has_ended = attempt.kind in _FAILURES, attempt.kind != "running"
            if has_ended:
                guesses.add(inferred)
            if not trusted:
                unjudged["untrusted"] += has_ended
            elif not attempt.host:
                unjudged["nameless"] += attempt.failed
            else:
                pairs.add((attempt.host, address))
                for each in _on_each_node(attempt, nodes) if nodes else (attempt,):
                    attempts.append(each)
                    if has_ended:
                        seen.add((each.host, each.site, result))
        transfers = [HostAttempt(*row) for row in _failed_common_transfers(db, filters)]
    attempts += transfers
    seen.update((each.host, None, None) for each in transfers)
    names = HostNames(pairs)
    name_of = {host: names.joined(host) for host in set(map(attrgetter("host"), attempts))}
    for attempt in attempts:
        attempt.place = attempt.host = name_of[attempt.host]
    placed = {Seen(name_of[host], site, result) for host, site, result in seen}
    for field in (
        "number",
        "job_key",
        "opened_at",
    ):  # a tuple for each attempt would take a fifth more memory
        attempts.sort(key=attrgetter(field))
    return HostEvidence(
        attempts,
        names,
        placed,
        unjudged["untrusted"],
        unjudged["nameless"],
        guesses,
    )


def _attempts(db: sqlite3.Connection, filters: Filters) -> Sql:
    """Those that ended in the window, and those that opened in it and still ran at its end."""
    until = scope.edges(filters.window)[1]
    end = min(until, last_event_at(db) or until)
    ended = f"""attempt.ended_at, {_KIND},
        coalesce(attempt.executed, attempt.started_at IS NOT NULL OR attempt.result IS NOT NULL),
        coalesce(
            attempt.wall_seconds, CASE WHEN attempt.executed IS 0 THEN 0 END,
            attempt.ended_at - attempt.opened_at
        ) <= {FAST_SECONDS}, {_REASON}"""
    running = f"""{end:d}, 'running', coalesce(attempt.started_at < {until:d}, 0),
        coalesce({end:d} - attempt.started_at, 0) <= {FAST_SECONDS}, NULL"""
    parts = (
        select(filters, Sql(_COLUMNS.format(ending=ending)), _ON_AN_EXECUTE_HOST)
        for select, ending in ((scope.ended_within, ended), (scope.running_at_end, running))
    )
    return joined(" UNION ALL ", parts)


def _on_each_node(attempt: HostAttempt, nodes: str) -> list[HostAttempt]:
    return [structs.replace(attempt, host=host) for host in dict.fromkeys(json.loads(nodes)) if host]


def _failed_common_transfers(db: sqlite3.Connection, filters: Filters) -> Iterator[Sequence[Any]]:
    """In the shape of failed starts. A host that cannot take a cluster's files never gets an attempt."""
    blamed = Sql(
        "transfer.cause IN ('host', 'network') AND transfer.host IS NOT NULL AND job.trusted "
        "AND transfer.ended_at >= ? AND transfer.ended_at < ?",
        scope.edges(filters.window),
    )
    where = all_of([blamed, *scope.job_conditions(filters)])
    text = f"""SELECT '', job.job_key, 0, {_WORK}, job.owner,
        coalesce(transfer.started_at, transfer.ended_at), transfer.ended_at, 'blamed', 0, 1,
        'A transfer of common files failed' || coalesce(': ' || transfer.reason, ''), NULL, transfer.host, 1
        FROM common_transfer_rows AS transfer CROSS JOIN job_records AS job USING (job_key)
        WHERE {where.text}"""
    return fetch(db, Sql(text, where.values))
