"""Which jobs belong to a DAG.

A run is one DAGMan job and the nodes that it submitted. A DAG is a first run, the rescue runs that continue
it, and the runs of their sub-DAGs. This is worked out in SQL, so that the `dag` filter and `find_dags`
cannot disagree.

HTCondor does not record that a run is a rescue run. A run is taken to continue the one before it, of the same
schedd, owner and DAG file, if that one failed and this one does not start again from the top.
"""

import json
from collections.abc import Iterable
from typing import NamedTuple, Self

from condor_ledger.reports.sql import Sql, any_of

NODES_LOG_SUFFIX = ".nodes.log"


class DagJobs(NamedTuple):
    """As a value of the filter, the jobs of a DAG that has already been found."""

    keys: str  # a JSON array

    @classmethod
    def of(cls, job_keys: Iterable[str]) -> Self:
        return cls(json.dumps(sorted(job_keys)))


def _has_id(alias: str, job_id: str) -> str:
    return f"{alias}.job_key > {job_id} || '-' AND {alias}.job_key < {job_id} || '.'"


def _schedd_of(alias: str) -> str:
    return f"(SELECT shown FROM schedds WHERE schedd_id = {alias}.schedd_id)"


def _or_the_only(column: str) -> str:
    """Where a run's logs do not give it, the value that all the other runs of that file have."""
    is_one = f"min({column}) OVER file = max({column}) OVER file"
    return f"coalesce({column}, CASE WHEN {is_one} THEN min({column}) OVER file END)"


def _stem(batch_name: str) -> str:
    """`wf.dag+` for the default batch name `wf.dag+11`, and any other name as it is."""
    stem = f"rtrim({batch_name}, '0123456789')"
    return f"CASE WHEN {stem} LIKE '_%+' THEN {stem} ELSE {batch_name} END"


def _is_in_batch(stem: str) -> str:
    return f"job.batch_name BETWEEN {stem} AND {stem} || CASE WHEN {stem} LIKE '%+' THEN ':' ELSE '' END"


_MAY_BE_SEEN = "((SELECT owner FROM asked) IS NULL OR {0}.owner = (SELECT owner FROM asked))"
_IS_OUTERMOST_DAGMAN = """job.universe = 'scheduler' AND job.dag_job_id IS NULL AND job.proc = 0 AND (
    job.batch_name LIKE '%+' || job.cluster OR json_extract(job.attributes, '$.DAG_NodesTotal') IS NOT NULL
)"""
_HAS_ASKED_NAME = f"""(
    job.batch_name = asked.name OR job.batch_name > asked.name || '+' AND job.batch_name < asked.name || ','
) AND (job.dag_job_id IS NOT NULL OR {_IS_OUTERMOST_DAGMAN})"""
_ID_OF_RUN = "coalesce(job.dag_job_id, job.cluster || '.0')"

# The run of the node `job`: the key of its DAGMan job, if the record has that. Ids repeat across schedds and
# over time, and anyone can write another's id into a job.
_RUN_OF_JOB = f"""coalesce((
    SELECT dagman.job_key FROM job_records AS dagman
    WHERE {_has_id("dagman", "job.dag_job_id")} AND dagman.job_key != job.job_key
        AND coalesce(dagman.universe, 'local') IN ('scheduler', 'local')
        AND coalesce(dagman.owner = job.owner, 1)
        AND (dagman.schedd_id = job.schedd_id OR {_schedd_of("dagman")} IS {_schedd_of("job")})
        AND coalesce(dagman.submitted_at, 0) <= job.last_seen_at + 60
        AND coalesce(dagman.ended_at >= coalesce(job.submitted_at, 0) - 60, 1)
    ORDER BY dagman.first_seen_at LIMIT 1
), job.dag_job_id || ' ' || coalesce({_schedd_of("job")}, ''))"""

# The ids of all runs that can matter, found through the indexes: those named, the DAGs that they are part of,
# other runs of those files, and the sub-DAGs of them all.
_CANDIDATES = f"""
named(id) AS (
    SELECT id FROM asked WHERE id IS NOT NULL
    UNION SELECT {_ID_OF_RUN} FROM asked CROSS JOIN job_records AS job
    WHERE {_HAS_ASKED_NAME}
),
above(id) AS (
    SELECT id FROM named
    UNION SELECT job.dag_job_id FROM above CROSS JOIN job_records AS job
    WHERE {_has_id("job", "above.id")} AND job.dag_job_id IS NOT NULL
        AND (job.universe = 'scheduler' OR EXISTS (SELECT 1 FROM job_records WHERE dag_job_id = above.id))
),
stems(stem) AS (
    SELECT DISTINCT {_stem("batch_name")} FROM (
        SELECT job.batch_name FROM above CROSS JOIN job_records AS job WHERE job.dag_job_id = above.id
        UNION SELECT job.batch_name FROM above CROSS JOIN job_records AS job
        WHERE {_has_id("job", "above.id")} AND job.universe = 'scheduler'
    )
),
candidates(id) AS (
    SELECT id FROM (
        SELECT id FROM above
        UNION SELECT {_ID_OF_RUN} FROM stems CROSS JOIN job_records AS job
        WHERE {_is_in_batch("stem")} AND (job.dag_job_id IS NOT NULL OR {_IS_OUTERMOST_DAGMAN})
    )
    UNION SELECT job.cluster || '.0' FROM candidates CROSS JOIN job_records AS job
    WHERE job.dag_job_id = candidates.id AND job.universe = 'scheduler'
)"""

_RUNS = f"""
members AS (
    SELECT {_RUN_OF_JOB} AS run, id, 1 AS is_node, schedd_id, owner, batch_name,
        first_seen_at, last_seen_at, result, json_extract(attributes, '$.DAGManNodesLog') AS nodes_log
    FROM candidates CROSS JOIN job_records AS job WHERE job.dag_job_id = id AND {_MAY_BE_SEEN.format("job")}
    UNION ALL SELECT job_key, id, 0, schedd_id, owner, batch_name, first_seen_at, last_seen_at, NULL, NULL
    FROM candidates CROSS JOIN job_records AS job
    WHERE {_has_id("job", "id")} AND {_IS_OUTERMOST_DAGMAN} AND {_MAY_BE_SEEN.format("job")}
),
runs AS (
    SELECT run, id, has_nodes, nodes_log, {_schedd_of("its")} AS schedd,
        coalesce(job.owner, its.owner) AS owner,
        coalesce(job.batch_name, its.batch_name) AS batch_name, coalesce(job.first_seen_at, began) AS began,
        CASE WHEN job.dag_job_id IS NOT NULL THEN {_RUN_OF_JOB} END AS submitted_by,
        -- DAGMan has written no rescue file if it succeeded, and none yet if it still runs.
        CASE WHEN job.job_key IS NULL THEN CASE WHEN has_failures THEN last_seen END
            WHEN job.result IS NOT 'succeeded' THEN job.ended_at END AS failed_at,
        -- A job can exit with 0 and its node still fail.
        CASE WHEN json_extract(job.attributes, '$.DAG_NodesDone') IS NOT 0 THEN first_success END
            AS first_success
    FROM (
        SELECT run, id, schedd_id, max(is_node) AS has_nodes, max(owner) AS owner,
            max(batch_name) AS batch_name, max(nodes_log) AS nodes_log,
            min(first_seen_at) AS began, max(last_seen_at) AS last_seen,
            max(result IS NOT 'succeeded') AS has_failures,
            min(CASE WHEN result = 'succeeded' THEN last_seen_at END) AS first_success
        FROM members GROUP BY run
    ) AS its LEFT JOIN job_records AS job ON job.job_key = run AND {_MAY_BE_SEEN.format("job")}
),
-- Without its DAGMan job, a sub-DAG is still known by the batch name of the outermost DAG.
nested AS (
    SELECT *, coalesce(submitted_by, CASE WHEN NOT names_batch THEN
        max(CASE WHEN names_batch THEN run END) OVER (PARTITION BY schedd, owner, batch_name) END) AS parent
    FROM (SELECT *, batch_name LIKE '%+' || CAST(id AS INTEGER) AS names_batch FROM runs)
)"""

# Whether the run `next` ran again all the nodes with which the DAG so far had begun, and which had succeeded.
_STARTS_AGAIN = f"""(
    SELECT min(again) FROM (
        SELECT max(job.dag_job_id = next.id) AS again FROM job_records AS job
        WHERE job.dag_job_id IN (chain.base, next.id) AND {_schedd_of("job")} IS next.schedd
        GROUP BY job.dag_node
        HAVING max(CASE WHEN job.dag_job_id = chain.base AND job.result = 'succeeded'
                AND job.first_seen_at <= chain.first_success THEN job.cluster END)
            > max(CASE WHEN job.dag_job_id = chain.base AND job.result IS NOT 'succeeded'
                THEN job.cluster ELSE 0 END)
    )
)"""

# `chain` goes from each run that failed to the next of its file. Its `base` is the DAG's first run in which a
# node succeeded. A DAGMan that failed before it submitted anything has left nothing to continue.
_DAGS = f"""
outermost AS (
    SELECT *, row_number() OVER turn AS place,
        coalesce(lag(failed_at) OVER turn <= began, 0) AS follows_failure,
        failed_at <= lead(began) OVER turn AS is_followed
    FROM (
        SELECT *, json_array(schedd, stem, {_or_the_only("owner")}, {_or_the_only("nodes_log")}) AS file
        FROM (SELECT *, coalesce({_stem("batch_name")}, nodes_log, run) AS stem FROM nested)
        WHERE parent IS NULL
        WINDOW file AS (PARTITION BY schedd, stem)
    ) WINDOW turn AS (PARTITION BY file ORDER BY began, CAST(id AS INTEGER))
),
chain(place, file, is_followed, run, dag, has_nodes, base, first_success) AS (
    SELECT place, file, is_followed, run, run, has_nodes, id, first_success
    FROM outermost WHERE NOT follows_failure
    UNION ALL SELECT next.place, next.file, next.is_followed, next.run,
        CASE WHEN goes_on THEN chain.dag ELSE next.run END, goes_on OR next.has_nodes,
        CASE WHEN goes_on AND chain.first_success THEN chain.base ELSE next.id END,
        CASE WHEN goes_on AND chain.first_success THEN chain.first_success ELSE next.first_success END
    FROM chain CROSS JOIN outermost AS next ON next.place = chain.place + 1 AND next.file = chain.file
    CROSS JOIN (SELECT 0 AS goes_on UNION ALL SELECT 1)
    WHERE chain.is_followed AND goes_on = (chain.has_nodes AND {_STARTS_AGAIN} IS NOT 1)
),
whole(run, dag) AS (
    SELECT run, dag FROM chain
    UNION SELECT nested.run, dag FROM whole JOIN nested ON nested.parent = whole.run
),
chosen AS (
    SELECT * FROM (
        SELECT *, max(id IN named) OVER (PARTITION BY dag) AS is_named FROM whole JOIN nested USING (run)
    ) WHERE is_named
)"""


def _asked(name: str, owner: str | None = None) -> Sql:
    name = name.strip()
    cluster = name.removesuffix(".0").removesuffix(".")
    is_id = cluster.isascii() and cluster.isdecimal()
    asked = [None, f"{cluster.lstrip('0')}.0"] if is_id else [name.removesuffix(NODES_LOG_SUFFIX), None]
    return Sql("asked(name, id, owner) AS (VALUES (?, ?, ?))", [*asked, owner])


def _over_chosen_runs(query: str, name: str, owner: str | None) -> Sql:
    asked = _asked(name, owner)
    return Sql(f"WITH RECURSIVE {asked.text}, {_CANDIDATES}, {_RUNS}, {_DAGS} {query}", asked.values)


def sign_of_dag(name: str) -> Sql:
    """No row if the name is no DAG's. Merely to prepare `runs_named` takes far longer than this."""
    asked = _asked(name)
    query = f"""WITH {asked.text}
        SELECT 1 FROM asked CROSS JOIN job_records AS job WHERE job.dag_job_id = asked.id
        UNION ALL SELECT 1 FROM asked CROSS JOIN job_records AS job
        WHERE {_has_id("job", "asked.id")} AND job.universe = 'scheduler'
        UNION ALL SELECT 1 FROM asked CROSS JOIN job_records AS job WHERE {_HAS_ASKED_NAME} LIMIT 1"""
    return Sql(query, asked.values)


def runs_named(name: str, owner: str | None) -> Sql:
    """All the runs of the DAGs of that name, oldest first."""
    columns = "dag, run, parent, id, schedd, owner, batch_name, nodes_log"
    query = f"SELECT {columns} FROM chosen ORDER BY began, CAST(id AS INTEGER)"
    return _over_chosen_runs(query, name, owner)


def is_in_run(dag_job_id: str, run: str) -> Sql:
    return Sql(f"job.dag_job_id = ? AND {_RUN_OF_JOB} = ?", [dag_job_id, run])


def nodes_logs_named(name: str) -> Sql:
    """Before HTCondor 25, a nodes log does not name the DAG. Only the log's own name does."""
    ending = f"/{name.strip().removesuffix(NODES_LOG_SUFFIX)}{NODES_LOG_SUFFIX}"
    return Sql(
        "SELECT file_id FROM files WHERE substr('/' || path, -length(?)) = ? ORDER BY first_at",
        [ending, ending],
    )


def dagmen_beside(nodes_log_id: int) -> Sql:
    """The keys of the jobs in the `.dagman.log` that condor_submit_dag puts beside a nodes log."""
    return Sql(
        """SELECT job.job_key FROM files AS nodes CROSS JOIN files CROSS JOIN event_runs AS events
        CROSS JOIN job_records AS job
        WHERE nodes.file_id = ? AND files.path = substr(nodes.path, 1, length(nodes.path) - length(?)) || ?
            AND events.file_id = files.file_id AND job.job_number = events.job_number""",
        [nodes_log_id, NODES_LOG_SUFFIX, ".dagman.log"],
    )


def unnamed_nodes_in(files: Sql) -> Sql:
    """The keys of those logs' nodes that nothing else gives a DAG. All NOOP nodes share cluster 0."""
    return Sql(
        f"""SELECT job.job_key FROM files CROSS JOIN event_runs AS events CROSS JOIN job_records AS job
        WHERE files.file_id IN ({files.text}) AND events.file_id = files.file_id
            AND job.job_number = events.job_number AND job.dag_node IS NOT NULL AND job.dag_job_id IS NULL
            AND job.cluster > 0 AND job.first_seen_at <= files.last_at + 86400
            AND job.last_seen_at >= files.first_at - 86400""",
        files.values,
    )


def is_in_dag(name: str | DagJobs) -> Sql:
    """A condition on `job`. The name is the id of a DAGMan job, a DAG file's name or a batch name."""
    if isinstance(name, DagJobs):
        return Sql("job.job_key IN (SELECT value FROM json_each(?))", [name.keys])
    nodes = f"""SELECT job.job_key FROM chosen CROSS JOIN job_records AS job
        WHERE job.dag_job_id = chosen.id AND {_RUN_OF_JOB} = chosen.run"""
    found = _over_chosen_runs(nodes, name, None), unnamed_nodes_in(nodes_logs_named(name))
    return any_of(Sql(f"job.job_key IN ({keys.text})", keys.values) for keys in found)
