"""Reads the attempts from which hosts are judged, and sorts their endings into kinds."""

import json
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from condor_ledger.reports import hourly, scope
from condor_ledger.reports.arrays import Bools, Ints, Labels, combinations, stable_order
from condor_ledger.reports.columns import Columns, ColumnSql, pack_hours, read_columns
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_model import FAST_SECONDS
from condor_ledger.reports.host_names import HostNames
from condor_ledger.reports.host_table import AttemptTable
from condor_ledger.reports.overview import last_event_at
from condor_ledger.reports.sql import Sql, all_of, snapshot
from condor_ledger.reports.window import Window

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
_REASON = f"""CASE WHEN attempt.result IS NOT 'succeeded' THEN coalesce(
    CASE WHEN attempt.outcome NOT IN ('completed', 'requeued') THEN attempt.reason END,
    CASE WHEN attempt.attempt = {hourly.ATTEMPTS_BEFORE_POST_SCRIPT} AND attempt.outcome = 'completed'
        THEN 'the POST script returned ' || job.post_script_exit_code END,
    'signal ' || attempt.exit_signal, 'exit code ' || attempt.exit_code
) END"""
_ENDED = ColumnSql(
    numbers={"at": "attempt.ended_at", "opened_at": "attempt.opened_at", "number": "attempt.attempt"},
    labels={
        "work": _WORK,
        "owner": "job.owner",
        "kind": _KIND,
        "started": "coalesce(attempt.executed, attempt.started_at IS NOT NULL OR attempt.result IS NOT NULL)",
        "is_fast": f"""coalesce(
            attempt.wall_seconds, CASE WHEN attempt.executed IS 0 THEN 0 END,
            attempt.ended_at - attempt.opened_at
        ) <= {FAST_SECONDS}""",
        "reason": _REASON,
        **{
            name: f"attempt.{name}" for name in ("site", "host", "trusted", "address", "node_hosts", "result")
        },
        "inferred": "job.inferred",
    },
    keys={"job": "attempt.job_key"},
)
# In the shape of a failed start. A host that cannot take a cluster's files never gets an attempt.
_FAILED_TRANSFER = _ENDED.changed(
    at="transfer.ended_at",
    opened_at="coalesce(transfer.started_at, transfer.ended_at)",
    number="0",
    kind="'blamed'",
    started="0",
    is_fast="1",
    reason="'A transfer of common files failed' || coalesce(': ' || transfer.reason, '')",
    host="transfer.host",
    trusted="1",
    job="job.job_key",
    **dict.fromkeys(("site", "address", "node_hosts", "result", "inferred"), "NULL"),
)
_ON_AN_EXECUTE_HOST = Sql(f"coalesce(job.universe, '') NOT IN ('scheduler', 'local') AND {scope.GOT_A_SLOT}")


class Seen(NamedTuple):
    host: str
    site: str | None
    result: str | None


class HostEvidence(NamedTuple):
    attempts: AttemptTable  # each placed on its host
    names: HostNames
    seen: set[Seen]  # in the attempts that ended
    untrusted: int
    nameless_failures: int
    guesses: set[str | None]


def read_evidence(db: sqlite3.Connection, filters: Filters) -> HostEvidence:
    """A host is judged on all its results and against the others, so some filters are set aside."""
    filters = filters.changed(hosts=(), results=(), sites=())
    with snapshot(db):
        others = [_running_at_end(db, filters), _failed_common_transfers(filters)]
        columns = read_columns(db, filters, _ENDED, _ON_AN_EXECUTE_HOST, others)
    labels = columns.labels
    has_ended, is_trusted = ~labels["kind"].among("running"), labels["trusted"].where(bool)
    is_judged = is_trusted & labels["host"].where(bool)
    is_attempt = is_judged & (columns.numbers["number"] > 0)
    names = HostNames(combinations(labels["host"][is_attempt], labels["address"][is_attempt]))

    rows, hosts = _on_each_node(labels, is_judged)
    numbers = columns.numbers["number"][rows]
    order = stable_order(columns.keys["job"].codes[rows] * (numbers.max(initial=0) + 1) + numbers)
    order = order[stable_order(columns.numbers["opened_at"][rows[order]])]
    rows, hosts = rows[order], hosts[order].renamed(names.joined)
    table, ended = _table(columns, rows, hosts), has_ended[rows]
    return HostEvidence(
        table,
        names,
        set(map(Seen._make, combinations(hosts[ended], table.site[ended], labels["result"][rows[ended]]))),
        int((has_ended & ~is_trusted).sum()),
        int((is_trusted & ~is_judged & labels["kind"].among(*_FAILURES)).sum()),
        {guess for (guess,) in combinations(labels["inferred"][has_ended])},
    )


def pack_in_advance(db: sqlite3.Connection, window: Window) -> None:
    pack_hours(db, window, _ENDED, _ON_AN_EXECUTE_HOST)


def _table(columns: Columns, rows: Ints, hosts: Labels) -> AttemptTable:
    numbers, labels, jobs = columns.numbers, columns.labels, columns.keys["job"]
    kind = labels["kind"][rows]
    return AttemptTable(
        place=hosts.codes.astype(np.int64),
        places=hosts.values,
        job=jobs.codes[rows],
        job_keys=jobs.values,
        number=numbers["number"][rows],
        work=labels["work"].codes[rows].astype(np.int64),
        works=len(labels["work"].values),
        owner=labels["owner"][rows],
        opened_at=numbers["opened_at"][rows],
        at=numbers["at"][rows],
        kind=kind,
        started=labels["started"][rows].where(bool),
        is_fast=labels["is_fast"][rows].where(bool),
        reason=labels["reason"][rows],
        site=labels["site"][rows],
        host=hosts,
        failed=kind.among(*_FAILURES),
        succeeded=kind.among("success"),
    )


def _on_each_node(labels: dict[str, Labels], is_judged: Bools) -> tuple[Ints, Labels]:
    """The rows and their hosts. A parallel job's row comes once for each of its nodes."""
    has_nodes = labels["node_hosts"].where(bool)
    single, parallel = np.flatnonzero(is_judged & ~has_nodes), np.flatnonzero(is_judged & has_nodes)
    nodes = [list(_nodes(text)) for text in labels["node_hosts"][parallel].listed()]
    return (
        np.concatenate([single, parallel.repeat(list(map(len, nodes)))]),
        Labels.joined([labels["host"][single], Labels.of([host for hosts in nodes for host in hosts])]),
    )


def _nodes(text: str) -> Iterator[str]:
    return filter(None, dict.fromkeys(json.loads(text)))


def _running_at_end(db: sqlite3.Connection, filters: Filters) -> Sql:
    until = scope.edges(filters.window)[1]
    end = min(until, last_event_at(db) or until)
    running = _ENDED.changed(
        at=f"{end:d}",
        kind="'running'",
        started=f"coalesce(attempt.started_at < {until:d}, 0)",
        is_fast=f"coalesce({end:d} - attempt.started_at, 0) <= {FAST_SECONDS}",
        reason="NULL",
    )
    return scope.running_at_end(filters, running.sql, _ON_AN_EXECUTE_HOST)


def _failed_common_transfers(filters: Filters) -> Sql:
    blamed = Sql(
        "transfer.cause IN ('host', 'network') AND transfer.host IS NOT NULL AND job.trusted "
        "AND transfer.ended_at >= ? AND transfer.ended_at < ?",
        scope.edges(filters.window),
    )
    where = all_of([blamed, *scope.job_conditions(filters)])
    text = f"""SELECT {_FAILED_TRANSFER.sql.text}
        FROM common_transfer_rows AS transfer CROSS JOIN job_records AS job USING (job_key)
        WHERE {where.text}"""
    return Sql(text, where.values)
