"""What a summary is of: the jobs that a name means."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from condor_ledger.errors import UsageError
from condor_ledger.reports.dag import Dag, find_dags, jobs_of
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_names import JobName, parse_job_name
from condor_ledger.reports.lists import conditions_on_jobs
from condor_ledger.reports.sql import Sql, all_of, fetch, one_of
from condor_ledger.reports.story import NoSuchJob
from condor_ledger.reports.window import Window

Kind = Literal["cluster", "job", "batch", "dag", "node", "jobs"]


class Subject(NamedTuple):
    kind: Kind
    name: str | None
    where: Sql  # on `job`, a row of job_records
    filters: Filters  # the same jobs, for a list
    dag: Dag | None = None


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
    return Subject("dag", dag.name, all_of([_where(nodes), _where(filters)]), nodes, dag)


def of_batch(name: str, filters: Filters) -> Subject:
    return _narrowed("batch", name, filters, batches=[name])


def of_cluster(cluster: JobName, filters: Filters) -> Subject:
    # The keys of a cluster are one stretch of the table, which is much quicker than looking each up.
    stretch = Sql("job.job_key > ? AND job.job_key < ?", [f"{cluster.id}.", f"{cluster.id}.~"])
    return Subject("cluster", cluster.id, all_of([stretch, _where(filters)]), filters.changed(jobs=[cluster]))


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
    for whole in dags_named(db, dag_job_id, filters) if dag_job_id else ():
        is_dagman = all_of(one_of("job.cluster || '.0'", whole.dag.dag_job_ids if whole.dag else ()))
        is_other = Sql(
            f"NOT coalesce({whole.where.text} OR {is_dagman.text}, 0)",
            [*whole.where.values, *is_dagman.values],
        )
        if not has_jobs(db, all_of([everything.where, is_other])):
            return [whole]
    if first == last:
        return each_use(db, of_cluster(parse_job_name(str(first)), filters))
    return [of_batch(batch, filters) if in_batches == jobs and batch == other_batch else everything]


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
    where = all_of([_where(Filters().changed(**values)), _where(filters)])
    return Subject(kind, name, where, filters.changed(**values))


def _where(filters: Filters) -> Sql:
    return all_of(conditions_on_jobs(filters))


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
    return [_narrowed("cluster", cluster.name or "", cluster.filters, jobs=own) for own in keys]
