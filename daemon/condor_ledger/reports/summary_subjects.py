"""What a summary is of: the jobs that a name means."""

import posixpath
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from condor_ledger.errors import UsageError
from condor_ledger.reports.dag import Dag, find_dags, jobs_of
from condor_ledger.reports.dag_names import NODES_LOG_SUFFIX
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_names import JobName, parse_job_name
from condor_ledger.reports.lists import conditions_on_jobs
from condor_ledger.reports.sql import Sql, all_of, any_of, fetch, one_of
from condor_ledger.reports.story import NoSuchJob
from condor_ledger.reports.window import Window

Kind = Literal["cluster", "job", "batch", "dag", "node", "jobs"]

_IS_IN_THE_ONE_DAGMAN_LOG = """(
    (SELECT count(DISTINCT log) FROM files WHERE log LIKE '%.dagman.log') = 1 AND EXISTS (
        SELECT 1 FROM event_runs JOIN files USING (file_id)
        WHERE job_number = job.job_number AND log LIKE '%.dagman.log'
    )
)"""
_IS_NOOP_NODE = Sql("job.cluster = 0")
_OVERWRITTEN = (
    "DAGMan ran this file before, and each run overwrites the nodes log. So the nodes of earlier runs are "
    "left out, also those that a rescue run did not have to repeat."
)


class Subject(NamedTuple):
    kind: Kind
    name: str | None
    where: Sql  # on `job`, a row of job_records
    filters: Filters  # the same jobs, for a list
    dag: Dag | None = None
    left_out: Sql | None = None  # its jobs that the filters can have left out
    notes: tuple[str, ...] = ()


def subjects_named(db: sqlite3.Connection, name: str, filters: Filters) -> list[Subject]:
    """Several, the oldest first, where a DAG was run anew or a cluster's id has been used again."""
    name, owners = name.strip(), filters["owners"]
    if dags := dags_named(db, name, filters):
        return dags
    for subject in _readings(name, filters):
        if has_jobs(db, subject.where):
            return each_use(db, subject) if subject.kind == "cluster" else [subject]
    if any(has_jobs(db, subject.where) for subject in _readings(name, Filters(owners=owners))):
        raise NoSuchJob(f"no job of {name} passes these filters")
    among = f"among the jobs of {', '.join(owners)}" if owners else "in the record"
    first = next(_readings(name, filters))
    what = f"DAG, batch or DAG node {name!r}" if first.kind == "batch" else f"{first.kind} {first.name}"
    raise NoSuchJob(f"there is no {what} {among}; `condor-ledger jobs` lists the jobs that there are")


def dags_named(db: sqlite3.Connection, name: str, filters: Filters) -> list[Subject]:
    owners = filters["owners"]
    dags = (of_dag(dag, filters) for dag in find_dags(db, name, owners[0] if len(owners) == 1 else None))
    return [dag for dag in dags if filters.window == Window() or has_jobs(db, dag.where)]


def of_dag(dag: Dag, filters: Filters) -> Subject:
    nodes = jobs_of(dag)
    return _subject("dag", dag.name, _where(nodes), filters)._replace(filters=nodes, dag=dag)


def of_batch(name: str, filters: Filters) -> Subject:
    return _narrowed("batch", name, filters, batches=[name])


def of_cluster(cluster: JobName, filters: Filters) -> Subject:
    # The keys of a cluster are one stretch of the table, which is much quicker than looking each up.
    stretch = Sql("job.job_key > ? AND job.job_key < ?", [f"{cluster.id}.", f"{cluster.id}.~"])
    return _subject("cluster", cluster.id, stretch, filters, jobs=[cluster])


def still_named(subject: Subject) -> Subject:
    """Without the jobs whose ids their schedds have since given to others."""
    schedd = "(SELECT shown FROM schedds WHERE schedd_id = {}.schedd_id)".format
    is_latest = f"""NOT EXISTS (
        SELECT 1 FROM job_records AS later WHERE later.job_number = job.job_number
        AND later.first_seen_at > job.first_seen_at AND coalesce({schedd("later")} = {schedd("job")}, 1)
    )"""
    return subject._replace(where=all_of([subject.where, Sql(is_latest)]))


def of_all(db: sqlite3.Connection, filters: Filters) -> list[Subject]:
    """Where the jobs that pass the filters are just one DAG, cluster or batch, it is the subject."""
    everything = Subject("jobs", None, _where(filters), filters)
    columns = "count(*), min(cluster), max(cluster), count(batch_name), min(batch_name), max(batch_name)"
    columns += ", min(dag_job_id)"
    query = Sql(
        f"SELECT {columns} FROM job_records AS job WHERE {everything.where.text}", everything.where.values
    )
    jobs, first, last, in_batches, batch, other_batch, dag_job_id = next(fetch(db, query))
    if not jobs:
        return []
    dag_name = dag_job_id or _name_of_only_nodes_log(db)
    for whole in dags_named(db, dag_name, filters) if dag_name else ():
        is_its_dagman = all_of(one_of("job.cluster || '.0'", whole.dag.dag_job_ids if whole.dag else ()))
        own = any_of([whole.where, is_its_dagman, _IS_NOOP_NODE])
        others = all_of([everything.where, Sql(f"NOT coalesce({own.text}, 0)", own.values)])
        if not has_jobs(db, others):
            return [whole]
        if not has_jobs(db, all_of([others, Sql(f"NOT {_IS_IN_THE_ONE_DAGMAN_LOG}")])):
            return [whole._replace(notes=(_OVERWRITTEN,))]
    if first == last:
        return each_use(db, of_cluster(parse_job_name(str(first)), filters))
    return [of_batch(batch, filters) if in_batches == jobs and batch == other_batch else everything]


def _name_of_only_nodes_log(db: sqlite3.Connection) -> str | None:
    """Before HTCondor 25, nothing else in a DAG's own logs names it."""
    query = Sql("SELECT DISTINCT path FROM files WHERE path GLOB ? LIMIT 2", [f"*{NODES_LOG_SUFFIX}"])
    paths = [path for (path,) in fetch(db, query)]
    return posixpath.basename(paths[0]) if len(paths) == 1 else None


def _readings(name: str, filters: Filters) -> Iterator[Subject]:
    with suppress(UsageError):
        job_name = parse_job_name(name)
        if job_name.kind == "cluster":
            yield of_cluster(job_name, filters)
        else:
            yield _narrowed("job", job_name.id, filters, jobs=[job_name])
    yield of_batch(name, filters)
    yield _narrowed("node", name, filters, dag_nodes=[name])


def _narrowed(kind: Kind, name: str, filters: Filters, **values: object) -> Subject:
    return _subject(kind, name, _where(Filters().changed(**values)), filters, **values)


def _subject(kind: Kind, name: str, named: Sql, filters: Filters, **values: object) -> Subject:
    """Other owners' jobs do not count as left out, since the caller may not be allowed to know of them."""
    passes, is_own = _where(filters), _where(Filters(owners=filters["owners"]))
    left_out = all_of([named, is_own, Sql(f"NOT coalesce({passes.text}, 0)", passes.values)])
    subject = Subject(kind, name, all_of([named, passes]), filters.changed(**values))
    return subject if passes == is_own else subject._replace(left_out=left_out)


def _where(filters: Filters) -> Sql:
    return all_of(conditions_on_jobs(filters))


def is_dagman(db: sqlite3.Connection, job_id: str) -> bool:
    """Whether any job names it as the one that submitted it."""
    return has_jobs(db, Sql("job.dag_job_id = ?", [job_id]))


def is_default_dag_batch(db: sqlite3.Connection, name: str) -> bool:
    """Such a batch is one run of a DAG, and tells only part of its story."""
    return has_jobs(
        db, Sql("job.batch_name = ? AND job.dag_job_id = ?", [name, f"{name.rpartition('+')[2]}.0"])
    )


def has_jobs(db: sqlite3.Connection, where: Sql) -> bool:
    return any(fetch(db, Sql(f"SELECT 1 FROM job_records AS job WHERE {where.text} LIMIT 1", where.values)))


def each_use(db: sqlite3.Connection, cluster: Subject) -> list[Subject]:
    """Each schedd counts its own clusters, and begins again if it loses its queue."""
    where = cluster.where
    figures = "min(schedd_id) = max(schedd_id) AND count(*) = count(DISTINCT proc)"
    if next(fetch(db, Sql(f"SELECT {figures} FROM job_records AS job WHERE {where.text}", where.values)))[0]:
        return [cluster]
    jobs = f"""SELECT job_key, proc, shown FROM job_records AS job LEFT JOIN schedds USING (schedd_id)
        WHERE {where.text} ORDER BY first_seen_at, proc"""
    rows = list(fetch(db, Sql(jobs, where.values)))
    named = {schedd for _, _, schedd in rows} - {None}
    latest: defaultdict[str | None, dict[int, str]] = defaultdict(dict)
    uses = []
    for key, proc, schedd in rows:
        group = schedd if len(named) > 1 else None
        if proc in latest[group]:
            del latest[group]
        if not latest[group]:
            uses.append(latest[group])
        latest[group][proc] = key
    if len(uses) == 1:
        return [cluster]
    keys = ([JobName("job_key", key, "") for key in use.values()] for use in uses)
    narrowed = (_narrowed("cluster", cluster.name or "", cluster.filters, jobs=own) for own in keys)
    return [each._replace(left_out=cluster.left_out) for each in narrowed]
