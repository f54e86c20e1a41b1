"""The siblings that have succeeded and left the queue."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby
from operator import itemgetter

from condor_ledger.record.attributes import look_up
from condor_ledger.record.schedds import Schedd
from condor_ledger.record.segments import number_of
from condor_ledger.rules.kinship import (
    AttemptDemand,
    Family,
    Finished,
    Origin,
    node_families,
    program_of,
    summed,
)

_SUCCEEDED = """
    SELECT job.job_key, job.trusted, owner, cluster, dag_job_id, dag_node, first_seen_at, job.ended_at,
        CASE WHEN dag_node IS NOT NULL THEN job.attributes END, name, alias, schedds.address,
        attempt.kept_seconds - suspended_seconds, machine, peak_memory_mb
    FROM json_each(?) AS asked CROSS JOIN job_records AS job ON {}
    CROSS JOIN attempt_records AS attempt ON attempt.job_key = job.job_key
    LEFT JOIN schedds USING (schedd_id)
    WHERE job.result = 'succeeded' AND job.ended_at IS NOT NULL AND started_at IS NOT NULL
        AND coalesce(job.inferred, '') NOT LIKE '%"wall_seconds"%'
    ORDER BY job.ended_at DESC, job.job_key, attempt.attempt
"""
_OF_CLUSTERS = _SUCCEEDED.format(f"job_number BETWEEN asked.value AND asked.value + {number_of(1, 0) - 1}")
_OF_DAGS = _SUCCEEDED.format("dag_job_id = asked.value AND dag_node IS NOT NULL AND proc = 0")


def load_finished(
    db: sqlite3.Connection, families: Collection[Family], speed_name: str
) -> dict[Family, list[Finished]]:
    """Latest first. For one kind of node, it gives all the kinds of that DAG."""
    found: defaultdict[Family, list[Finished]] = defaultdict(list)
    clusters = {number_of(each.cluster, 0) for each in families if each.cluster is not None}
    for (trusted, owner, cluster, _, _), finished in _load(db, _OF_CLUSTERS, clusters, speed_name):
        found[Family(trusted, None if trusted else owner, cluster)].append(finished)
    dags = {each.dag_job_id for each in families if each.dag_job_id}
    for (trusted, _, _, dag_job_id, node), finished in _load(db, _OF_DAGS, dags, speed_name):
        for family in node_families(trusted, dag_job_id, node, finished.origin):
            found[family].append(finished)
    return found


def _load(
    db: sqlite3.Connection, query: str, asked: Collection[int | str], speed_name: str
) -> Iterator[tuple[tuple[bool, str | None, int, str, str], Finished]]:
    rows = db.execute(query, [json.dumps(list(asked))]) if asked else ()
    for job, attempts in groupby(map(tuple, rows), itemgetter(slice(12))):
        key, trusted, owner, cluster, dag_job_id, node, first_seen_at, ended_at, attributes, *schedd = job
        demand = summed(
            AttemptDemand(seconds, look_up(json.loads(machine or "{}"), speed_name), memory_mb)
            for *_, seconds, machine, memory_mb in attempts
        )
        assert demand is not None
        program = program_of(node, json.loads(attributes)) if attributes else None
        origin = Origin(Schedd(*schedd), owner, first_seen_at, ended_at, program)
        yield (bool(trusted), owner, cluster, dag_job_id, node), Finished(key, origin, demand)
