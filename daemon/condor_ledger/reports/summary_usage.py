"""How long the jobs of a summary ran and what they used, against their siblings and their requests."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct

from condor_ledger.reports import summary_figures as figures
from condor_ledger.reports.scope import job_known_until
from condor_ledger.reports.sql import Sql, fetch
from condor_ledger.reports.summary_figures import Advice, Spread, Use
from condor_ledger.reports.usage import IDLE_GPU_SECONDS

LEAST_SIBLINGS = 5
_TIMES_THE_MEDIAN = 3
_TIMES_THE_P95 = 1.5  # so the long tail of a sweep, or its second peak, is not full of stragglers
_LEAST_DELAY_SECONDS = 60
_SHORTEST_RUN_FOR_CPU = 30  # HTCondor logs whole seconds of CPU time
_UNUSED_GPU = 0.01  # a job that keeps one a little busy still needs it
_MOST_KINDS = 3


class JobUse(NamedTuple):
    """Of a job that has had an attempt. Its figures are the highest of any."""

    cluster: int
    batch_name: str | None
    dag_node: str | None
    run_seconds: int | None  # only if it succeeded
    kept_core_seconds: float
    lost_core_seconds: float
    is_lower_bound: int
    memory_mb: int | None
    request_memory_mb: int | None
    was_killed: int | None  # for its memory
    disk_mb: int | None
    request_disk_mb: int | None
    cores: float | None
    request_cpus: float | None
    gpus: float | None
    request_gpus: float | None


_CORES = "coalesce(cpus, json_array_length(node_hosts), 1)"
_SUCCEEDED = "job.result = 'succeeded' AND executed AND job.universe IS NOT 'scheduler'"
_USES = f"""
    SELECT cluster, batch_name, dag_node,
        max(CASE WHEN {_SUCCEEDED} THEN job.kept_seconds END),
        total({_CORES} * a.kept_seconds),
        total(CASE WHEN a.ended_at THEN {_CORES} * (a.wall_seconds - a.kept_seconds) END),
        max(CASE WHEN started_at IS NULL THEN executed IS NOT 0
            ELSE cpus IS NULL OR outcome = 'vanished' END),
        nullif(max(peak_memory_mb), 0), max(request_memory_mb),
        max(a.reason_code IN (21, 34) AND a.reason_subcode = 102
            OR a.reason LIKE '%memory%' AND peak_memory_mb >= 0.9 * coalesce(request_memory_mb, 0)),
        nullif(max(disk_mb), 0), max(request_disk_mb),
        max(CASE WHEN a.result = 'succeeded' AND a.wall_seconds >= {_SHORTEST_RUN_FOR_CPU}
            AND node_hosts IS NULL THEN 1.0 * cpu_seconds / max(1, a.wall_seconds - suspended_seconds) END),
        max(request_cpus),
        max(CASE WHEN request_gpus AND a.wall_seconds >= {IDLE_GPU_SECONDS} THEN gpu_usage END),
        max(request_gpus)
    FROM job_records AS job CROSS JOIN attempt_records AS a ON a.job_key = job.job_key
    WHERE {{where}} GROUP BY job.job_key"""


def uses_of(db: sqlite3.Connection, where: Sql) -> list[JobUse]:
    return list(map(JobUse._make, fetch(db, Sql(_USES.format(where=where.text), where.values))))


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


def stragglers_of(db: sqlite3.Connection, where: Sql, uses: Sequence[JobUse], until: int) -> list[Straggler]:
    """Those that are still running first, and then the slowest against its siblings."""
    times: defaultdict[object, list[float]] = defaultdict(list)
    for use in uses:
        if use.run_seconds is not None:
            times[_siblings(use.cluster, use.batch_name, use.dag_node)].append(use.run_seconds)
    spreads = {key: figures.spread_of(own) for key, own in times.items() if len(own) >= LEAST_SIBLINGS}
    usual = {key: (spread, _limit(spread, sorted(times[key]))) for key, spread in spreads.items() if spread}
    if not usual:
        return []
    found = []
    for *key, job_id, state, host, seconds, job_key in _longer_than(
        db, where, min(limit for _, limit in usual.values()), until
    ):
        spread, limit = usual.get(_siblings(*key), (None, 0))
        if spread and seconds > limit:
            found.append(Straggler(job_id, key[2], state, host, seconds, spread.median, spread.jobs, job_key))
    return sorted(
        found, key=lambda job: (job.state == "completed", -job.run_seconds / max(1, job.sibling_seconds))
    )


def _limit(spread: Spread, ordered: Sequence[float]) -> float:
    # In a small sweep the slowest job is the 95th percentile, and must not excuse itself.
    p95 = min(spread.p95, ordered[-2])
    return max(_TIMES_THE_MEDIAN * spread.median, _TIMES_THE_P95 * p95, spread.median + _LEAST_DELAY_SECONDS)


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


def requests_for(uses: Sequence[JobUse]) -> list[Requests]:
    """For the few kinds of job that took the most time."""
    kinds: defaultdict[object, list[JobUse]] = defaultdict(list)
    for use in uses:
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


def _name_of(own: Sequence[JobUse]) -> str:
    first = own[0]
    if first.dag_node:
        is_one = all(use.dag_node == first.dag_node for use in own)
        return f"node {first.dag_node}" if is_one else f"nodes {kind_of_node(first.dag_node)}"
    is_one = all(use.cluster == first.cluster for use in own)
    return f"cluster {first.cluster}" if is_one else f"batch {first.batch_name}"


def _advice(own: Sequence[JobUse]) -> Iterator[Advice | None]:
    """A job that failed or still runs may not have reached its peak, so it counts only if it needed more."""
    done = [use for use in own if use.run_seconds is not None]
    others = [use for use in own if use.run_seconds is None]
    killed = [use.memory_mb for use in others if use.was_killed and use.memory_mb]

    def sizes(size_of: Callable[[JobUse], int | None], unfinished: Sequence[JobUse]) -> list[float]:
        whole: list[float] = list(filter(None, map(size_of, done)))
        typical = figures.rank(sorted(whole), 0.95) if whole else float("inf")
        return whole + [size for use in unfinished if (size := size_of(use) or 0) > typical]

    cores = [use.cores for use in done if use.cores is not None]
    if 2 * len(cores) >= len(done):  # else only the stragglers ran for long enough to tell
        yield figures.cpu_advice(Use(cores, (use.request_cpus for use in own)))
    memory = sizes(lambda use: use.memory_mb, [use for use in others if not use.was_killed])
    yield figures.size_advice("request_memory", Use(memory, (use.request_memory_mb for use in own), killed))
    disk = sizes(lambda use: use.disk_mb, others)
    yield figures.size_advice("request_disk", Use(disk, (use.request_disk_mb for use in own)))
    gpus = [use.gpus for use in done if use.gpus is not None]
    yield figures.gpu_advice(Use(gpus, (use.request_gpus for use in own)), _UNUSED_GPU)
