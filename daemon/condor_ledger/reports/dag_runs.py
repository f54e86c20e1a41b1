"""A DAG's runs as they are read from the record: each DAGMan job, and the jobs that it submitted."""

import json
import posixpath
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from condor_ledger.record.model import Result, State
from condor_ledger.reports import dag_names
from condor_ledger.reports.sql import Sql, fetch

# DAGMan stops adding to DAGParentNodeNames at this length.
_LONGEST_PARENT_LIST = 2000
_DEFAULT_BATCH_NAME = re.compile(r"(.+)\+[0-9]+", re.DOTALL)


class DagJob(Struct, gc=False):
    job_key: str
    cluster: int
    proc: int
    node: str
    state: str
    result: str | None
    exit_code: int | None
    exit_signal: int | None
    post_script_exit_code: int | None
    reason: str | None
    submitted_at: int | None
    ended_at: int | None
    began: int
    finished: int  # with its POST script; while it is in the queue, as far as anything vouches for it
    parent_names: str | None
    has_guessed_dag: int
    is_scheduler_universe: int
    kept_seconds: int
    lost_seconds: int
    kept_core_seconds: float
    lost_core_seconds: float

    @property
    def job_id(self) -> str:
        return f"{self.cluster}.{self.proc}"

    @property
    def parents(self) -> list[str] | None:
        if self.parent_names is None:
            return None
        return self.parent_names.split(",") if self.parent_names else []

    @property
    def may_lack_parents(self) -> bool:
        return self.parent_names is None or len(self.parent_names.encode()) >= _LONGEST_PARENT_LIST

    @property
    def has_failed(self) -> bool:
        if self.post_script_exit_code is not None:
            return self.post_script_exit_code != 0
        return self.result == Result.FAILED or (self.result is None and self.state == State.REMOVED)


def _core_seconds(seconds: str) -> str:
    """As the waste report counts them."""
    cores = "coalesce(cpus, json_array_length(node_hosts), 1)"
    return f"""CASE WHEN universe IN ('scheduler', 'local', 'grid') THEN 0 ELSE (
        SELECT total({cores} * ({seconds})) FROM attempt_records AS a WHERE a.job_key = job.job_key
    ) END"""


_JOB_COLUMNS = f"""job_key, cluster, proc, coalesce(dag_node, cluster || '.' || proc), state, result,
    exit_code, exit_signal, post_script_exit_code, reason, submitted_at, ended_at,
    coalesce(submitted_at, first_seen_at),
    CASE WHEN ended_at IS NULL AND (SELECT is_current FROM job_rows WHERE job_key = job.job_key)
        THEN max(last_seen_at, strftime('%s', 'now') + 0)
        WHEN ended_at IS NULL OR post_script_exit_code IS NOT NULL THEN last_seen_at ELSE ended_at END,
    CASE WHEN json_type(attributes, '$.DAGParentNodeNames') = 'text'
        THEN json_extract(attributes, '$.DAGParentNodeNames') END,
    instr(inferred, '"dag_job_id"') IS TRUE, universe IS 'scheduler',
    coalesce(kept_seconds, 0), coalesce(lost_seconds, 0),
    {_core_seconds("a.kept_seconds")},
    CASE WHEN lost_seconds THEN
        {_core_seconds("CASE WHEN a.ended_at IS NOT NULL THEN a.wall_seconds - a.kept_seconds END")}
    ELSE 0 END"""


class OwnCounts(Struct):
    """What DAGMan wrote into its own ad."""

    total: int
    done: int
    failed: int
    futile: int  # below a failed node


@dataclass(eq=False)
class Run:
    key: str
    dag_job_id: str | None
    file_name: str | None = None
    schedd: str | None = None
    owner: str | None = None
    dagman: DagJob | None = None
    own_counts: OwnCounts | None = None
    jobs: list[DagJob] = field(default_factory=list)  # in the order of their submission
    parent: "Run | None" = None

    @property
    def prefix(self) -> str:
        """Of its nodes' names. The runs of one sub-DAG share it."""
        names, run = [], self
        while run.parent is not None:
            names.append(f"{run.dagman.node if run.dagman else run.dag_job_id}/")
            run = run.parent
        return "".join(reversed(names))

    @property
    def has_ended(self) -> bool:
        return self.dagman is not None and self.dagman.ended_at is not None


def read_runs(db: sqlite3.Connection, name: str, owner: str | None) -> Iterator[list[Run]]:
    """The runs of each DAG of that name, oldest first."""
    dags: defaultdict[str, list[Run]] = defaultdict(list)
    may_be_dag = any(fetch(db, dag_names.sign_of_dag(name)))
    rows = list(fetch(db, dag_names.runs_named(name, owner))) if may_be_dag else []
    runs: dict[str, Run] = {}
    for dag, key, _, dag_job_id, schedd, its_owner, batch_name, nodes_log in rows:
        run = runs[key] = Run(key, dag_job_id, _file_name(batch_name, nodes_log), schedd, its_owner)
        run.jobs = _jobs(db, dag_names.is_in_run(dag_job_id, key), owner)
        run.dagman = next(iter(_jobs(db, Sql("job_key = ?", [key]), owner)), None)
        run.own_counts = _own_counts(db, key) if run.dagman else None
        dags[dag].append(run)
    for _, key, parent, *_ in rows:
        runs[key].parent = runs.get(parent)
    yield from dags.values()
    for (file_id,) in list(fetch(db, dag_names.nodes_logs_named(name))):
        keys = dag_names.unnamed_nodes_in(Sql("?", [file_id]))
        if jobs := _jobs(db, Sql(f"job_key IN ({keys.text})", keys.values), owner):
            whose = Sql("SELECT schedd, owner FROM job_rows WHERE job_key = ?", [jobs[0].job_key])
            file_name = name.strip().removesuffix(dag_names.NODES_LOG_SUFFIX)
            schedd, its_owner = next(fetch(db, whose))
            run = Run(jobs[0].job_key, None, file_name, schedd, its_owner, jobs=jobs)
            if dagman := _dagman_of(db, file_id, jobs, owner):
                run.dagman, run.dag_job_id = dagman, dagman.job_id
                run.own_counts = _own_counts(db, dagman.job_key)
            yield [run]


def _dagman_of(
    db: sqlite3.Connection, nodes_log_id: int, nodes: list[DagJob], owner: str | None
) -> DagJob | None:
    """The last that was in the queue while all these nodes were submitted. Its log keeps earlier runs too."""
    keys = dag_names.dagmen_beside(nodes_log_id)
    for dagman in reversed(_jobs(db, Sql(f"job_key IN ({keys.text})", keys.values), owner)):
        is_before = dagman.cluster < nodes[0].cluster and dagman.began <= nodes[0].began
        if is_before and (dagman.ended_at is None or nodes[-1].began <= dagman.ended_at):
            return dagman
    return None


def _jobs(db: sqlite3.Connection, condition: Sql, owner: str | None) -> list[DagJob]:
    query = (
        f"SELECT {_JOB_COLUMNS} FROM job_records AS job WHERE {condition.text} AND (? IS NULL OR owner = ?)"
    )
    jobs = [DagJob(*row) for row in fetch(db, Sql(query, [*condition.values, owner, owner]))]
    return sorted(jobs, key=lambda job: (job.cluster, job.proc))


def lifetimes(db: sqlite3.Connection, job_keys: Sequence[str]) -> dict[str, tuple[int, int]]:
    """When each job was in the queue."""
    jobs = _jobs(db, Sql("job_key IN (SELECT value FROM json_each(?))", [json.dumps(job_keys)]), None)
    return {job.job_key: (job.began, job.ended_at or job.finished) for job in jobs}


def _own_counts(db: sqlite3.Connection, job_key: str) -> OwnCounts | None:
    query = """SELECT json_extract(attributes, '$.DAG_NodesTotal'),
        json_extract(attributes, '$.DAG_NodesDone'), json_extract(attributes, '$.DAG_NodesFailed'),
        coalesce(json_extract(attributes, '$.DAG_NodesFutile'), 0) FROM job_records WHERE job_key = ?"""
    counts = next(fetch(db, Sql(query, [job_key])))
    return OwnCounts(*counts) if all(type(count) is int and count >= 0 for count in counts) else None


def _file_name(batch_name: str | None, nodes_log: object) -> str | None:
    if batch_name:
        default = _DEFAULT_BATCH_NAME.fullmatch(batch_name)
        return default[1] if default else batch_name
    if isinstance(nodes_log, str):
        return posixpath.basename(nodes_log).removesuffix(dag_names.NODES_LOG_SUFFIX)
    return None
