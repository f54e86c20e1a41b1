"""How long the jobs of a summary ran and what they used, against their siblings and their requests."""

import math
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from condor_ledger.reports import summary_figures as figures
from condor_ledger.reports.scope import job_known_until
from condor_ledger.reports.sql import Sql, fetch
from condor_ledger.reports.summary_figures import Advice, Use
from condor_ledger.reports.usage import IDLE_GPU_SECONDS

LEAST_SIBLINGS = 5
_TIMES_THE_MEDIAN = 3
_TIMES_THE_P95 = 1.5  # so the long tail of a sweep, or its second peak, is not full of stragglers
_LEAST_DELAY_SECONDS = 60
_SHORTEST_RUN_FOR_CPU = 30  # HTCondor logs whole seconds of CPU time
_UNUSED_GPU = 0.01  # a job that keeps one a little busy still needs it
_MOST_KINDS = 3


class Measures(Struct, array_like=True):
    """Of the jobs of one cluster or DAG node. A list has each job's highest figure, where it has one."""

    cluster: int
    batch_name: str | None
    dag_node: str | None
    kept_core_seconds: float
    lost_core_seconds: float
    is_lower_bound: int
    request_memory_mb: int | None
    request_disk_mb: int | None
    request_cpus: float | None
    request_gpus: float | None
    # Of those that succeeded.
    run_seconds: list[int]
    memory_mb: list[int]
    disk_mb: list[int]
    cores: list[float]
    gpus: list[float]
    # Of the others, which may not have reached their peaks.
    killed_at_memory_mb: list[int]  # what it outgrew, or 0 if nothing tells
    killed_at_disk_mb: list[int]
    other_memory_mb: list[int]
    other_disk_mb: list[int]
    errors_at: list[str]  # the site, or else the host, of each attempt that ended in an error


def _list_of(column: str, condition: str) -> str:
    return f"json('[' || coalesce(group_concat(CASE WHEN {condition} THEN {column} END), '') || ']')"


_CORES = "coalesce(cpus, json_array_length(node_hosts), 1)"
_KILLED_FOR_MEMORY = """a.reason_code IN (21, 34) AND coalesce(a.reason_subcode, 0) = 102
    OR a.reason_code = 34 AND NOT coalesce(a.reason_subcode, 0)
    OR a.reason LIKE '%memory%' AND cause != 'host'
        AND peak_memory_mb >= 0.9 * coalesce(request_memory_mb, 0)"""
_MEMORY_OF_SLOT = "nullif(CAST(json_extract(machine, '$.Memory') AS INTEGER), 0)"
_OF_EACH_JOB = f"""
    SELECT cluster, batch_name, dag_node, job.kept_seconds,
        job.result IS 'succeeded' AND job.starts AND job.universe IS NOT 'scheduler' AS succeeded,
        total({_CORES} * a.kept_seconds) AS kept,
        total(CASE WHEN a.ended_at THEN {_CORES} * (a.wall_seconds - a.kept_seconds) END) AS lost,
        max(CASE WHEN started_at IS NULL THEN executed IS NOT 0
            ELSE cpus IS NULL OR outcome = 'vanished' END) AS is_lower_bound,
        max(request_memory_mb) AS request_memory_mb, max(request_disk_mb) AS request_disk_mb,
        max(request_cpus) AS request_cpus, max(request_gpus) AS request_gpus,
        nullif(max(peak_memory_mb), 0) AS memory, nullif(max(disk_mb), 0) AS disk,
        max(CASE WHEN a.result = 'succeeded' AND a.wall_seconds >= {_SHORTEST_RUN_FOR_CPU}
            AND node_hosts IS NULL THEN 100 * cpu_seconds / max(1, a.wall_seconds - suspended_seconds) END)
            AS percent_of_core,
        max(CASE WHEN request_gpus AND a.wall_seconds >= {IDLE_GPU_SECONDS} THEN gpu_usage END) AS gpus,
        max(CASE WHEN a.reason NOT NULL AND ({_KILLED_FOR_MEMORY}) THEN coalesce(
            max(coalesce(peak_memory_mb, 0), coalesce(request_memory_mb, {_MEMORY_OF_SLOT})),
            CASE WHEN a.reason LIKE '%limit of%' THEN peak_memory_mb END, 0
        ) END) AS killed_at_memory,
        max(CASE WHEN a.reason_subcode = 104 AND a.reason_code IN (21, 34)
            THEN coalesce(max(coalesce(disk_mb, 0), request_disk_mb), 0) END) AS killed_at_disk,
        group_concat(CASE WHEN outcome IN ('error', 'disconnected') OR cause IN ('host', 'network')
            THEN json_quote(coalesce(site, host, '')) END) AS errors_at
    FROM job_records AS job CROSS JOIN attempt_records AS a ON a.job_key = job.job_key
    WHERE {{where}} GROUP BY job.job_key"""
# SQLite makes the lists, as handing Python a row for each job takes twice as long.
_MEASURES = f"""
    SELECT json_array(
        cluster, batch_name, dag_node, total(kept), total(lost), max(is_lower_bound),
        max(request_memory_mb), max(request_disk_mb), max(request_cpus), max(request_gpus),
        {", ".join(_list_of(name, "succeeded") for name in ("kept_seconds", "memory", "disk"))},
        {_list_of("percent_of_core || 'e-2'", "succeeded")}, {_list_of("gpus", "succeeded")},
        {", ".join(_list_of(name, "NOT succeeded") for name in ("killed_at_memory", "killed_at_disk"))},
        {_list_of("memory", "NOT succeeded AND killed_at_memory IS NULL")},
        {_list_of("disk", "NOT succeeded AND killed_at_disk IS NULL")}, {_list_of("errors_at", "1")}
    ), count(*) FROM ({_OF_EACH_JOB})"""


def measures_of(db: sqlite3.Connection, where: Sql, *, is_one_cluster: bool) -> list[Measures]:
    """`is_one_cluster` spares the sorting."""
    text = _MEASURES.format(where=where.text) + ("" if is_one_cluster else " GROUP BY cluster, dag_node")
    decoder = msgspec.json.Decoder(Measures)
    found = [decoder.decode(measures) for measures, jobs in fetch(db, Sql(text, where.values)) if jobs]
    for each in found:  # these are sorted again and again, which then costs little
        each.run_seconds.sort()
        each.memory_mb.sort()
    return found


def all_values(measures: Iterable[Measures], field: str) -> list[float]:
    return sorted(chain.from_iterable(map(attrgetter(field), measures)))


@lru_cache(maxsize=1024)
def kind_of_node(name: str) -> str:
    """`fit_12` and `fit_13` are one kind of DAG node."""
    return re.sub(r"\d+", "*", name)


def _siblings(cluster: int, batch_name: str | None, dag_node: str | None) -> object:
    return (kind_of_node(dag_node), batch_name) if dag_node else cluster


class Straggler(Struct):
    job_id: str
    dag_node: str | None
    state: str
    host: str | None
    run_seconds: int  # without what it lost
    sibling_seconds: float  # the median of those that succeeded
    siblings: int
    job_key: str


def stragglers_of(
    db: sqlite3.Connection, where: Sql, measures: Sequence[Measures], until: int | None
) -> list[Straggler]:
    """Those that are still running first, and then the slowest against its siblings.

    `until` is how long the running ones are known to have run, or None if there are none.
    """
    times: defaultdict[object, list[float]] = defaultdict(list)
    for each in measures:
        times[_siblings(each.cluster, each.batch_name, each.dag_node)] += each.run_seconds
    usual = {key: _usual(sorted(own)) for key, own in times.items() if len(own) >= LEAST_SIBLINGS}
    if not usual or (until is None and all(max(times[key]) <= each.limit for key, each in usual.items())):
        return []
    found, least = [], min(each.limit for each in usual.values())
    for cluster, batch_name, node, job_id, state, host, seconds, key in _longer_than(
        db, where, least, until or 0
    ):
        siblings = usual.get(_siblings(cluster, batch_name, node))
        if siblings and seconds > siblings.limit:
            found.append(Straggler(job_id, node, state, host, seconds, siblings.median, siblings.jobs, key))
    return sorted(
        found, key=lambda job: (job.state == "completed", -job.run_seconds / max(1, job.sibling_seconds))
    )


class _Usual(NamedTuple):
    jobs: int
    median: float
    limit: float


def _usual(ordered: Sequence[float]) -> _Usual:
    # In a small sweep the slowest job is the 95th percentile, and must not excuse itself.
    median, p95 = figures.rank(ordered, 0.5), min(figures.rank(ordered, 0.95), ordered[-2])
    limit = max(_TIMES_THE_MEDIAN * median, _TIMES_THE_P95 * p95, median + _LEAST_DELAY_SECONDS)
    return _Usual(len(ordered), median, limit)


def _longer_than(db: sqlite3.Connection, where: Sql, seconds: float, until: int) -> Iterator[Sequence[Any]]:
    since_last_event = f"max(0, {job_known_until(until)} - running_as_of)"
    text = f"""SELECT * FROM (
        SELECT cluster, batch_name, dag_node, cluster || '.' || proc, state,
            json_extract(hosts, '$[' || max(0, json_array_length(hosts) - 1) || ']'),
            wall_seconds - lost_seconds + coalesce({since_last_event}, 0) AS seconds,
            job_key
        FROM job_records AS job
        WHERE (running_as_of OR (result = 'succeeded' AND kept_seconds > ?)) AND {where.text}
    ) WHERE seconds > ?"""
    return fetch(db, Sql(text, [seconds, *where.values, seconds]))


class Requests(Struct):
    """What to ask for, for jobs that seem to come from one submit file."""

    of: str  # "cluster 9", "batch sweep" or "nodes fit_*"
    advice: list[Advice]


def requests_for(measures: Sequence[Measures]) -> list[Requests]:
    """For the few kinds of job that took the most time."""
    kinds: defaultdict[object, list[Measures]] = defaultdict(list)
    for use in measures:
        kinds[(kind_of_node(use.dag_node),) if use.dag_node else use.batch_name or use.cluster].append(use)
    by_cost = sorted(
        kinds.values(), key=lambda own: -sum(use.kept_core_seconds + use.lost_core_seconds for use in own)
    )
    found: list[Requests] = []
    for own in by_cost:
        if advice := [each for each in _advice(own) if each]:
            found.append(Requests(_name_of(own), advice))
        if len(found) == _MOST_KINDS:
            break
    return found


def _name_of(own: Sequence[Measures]) -> str:
    first = own[0]
    if first.dag_node:
        is_one = all(use.dag_node == first.dag_node for use in own)
        return f"node {first.dag_node}" if is_one else f"nodes {kind_of_node(first.dag_node)}"
    is_one = all(use.cluster == first.cluster for use in own)
    return f"cluster {first.cluster}" if is_one else f"batch {first.batch_name}"


def _advice(own: Sequence[Measures]) -> Iterator[Advice | None]:
    def most(field: str) -> float | None:
        return max(filter(None, map(attrgetter(field), own)), default=None)

    def size_advice(resource: str) -> Advice | None:
        """A job that failed or still runs may not have reached its peak, and counts only if it used more."""
        whole, killed_at = all_values(own, f"{resource}_mb"), all_values(own, f"killed_at_{resource}_mb")
        typical = figures.rank(whole, 0.95) if whole else math.inf
        whole += [size for size in all_values(own, f"other_{resource}_mb") if size > typical]
        use = Use(whole, most(f"request_{resource}_mb"), killed_at)
        return None if 0 in killed_at else figures.size_advice(f"request_{resource}", use)

    cores = all_values(own, "cores")
    if 2 * len(cores) >= sum(len(each.run_seconds) for each in own):  # else only stragglers ran long enough
        yield figures.cpu_advice(Use(cores, most("request_cpus")))
    yield size_advice("memory")
    yield size_advice("disk")
    yield figures.gpu_advice(Use(all_values(own, "gpus"), most("request_gpus")), _UNUSED_GPU)
