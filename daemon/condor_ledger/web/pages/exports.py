"""What each page downloads: its own rows, with its filters and in its order, but all of them."""

import sqlite3

from condor_ledger.reports.dag import find_dags
from condor_ledger.reports.dag_model import DagNode
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_names import parse_job_name
from condor_ledger.reports.lists import list_actions, list_attempts, list_jobs
from condor_ledger.reports.over_limit import OverLimitRow, list_over_limit
from condor_ledger.reports.story import NoSuchJob, find_jobs
from condor_ledger.store.rows import ActionRow, AttemptRow, JobRow
from condor_ledger.web.downloads import Download, of_list, of_report
from condor_ledger.web.pages.rendering import PageRequest
from condor_ledger.web.pages.summaries import activity_filters, read_report
from condor_ledger.web.parameters import CURSOR, PAGE, filters_from


def jobs_export(db: sqlite3.Connection, page_request: PageRequest) -> Download:
    return of_list("jobs", JobRow, list_jobs(db, _job_filters(page_request).changed(backwards=True)))


def actions_export(db: sqlite3.Connection, page_request: PageRequest) -> Download:
    filters = filters_from(page_request.query, page_request.now, "actions", CURSOR)
    return of_list("actions", ActionRow, list_actions(db, filters.changed(backwards=True)))


def over_limit_export(db: sqlite3.Connection, page_request: PageRequest) -> Download:
    filters = filters_from(page_request.query, page_request.now, "jobs", PAGE)
    return of_list("over-limit", OverLimitRow, list_over_limit(db, filters, page_request.now))


def job_export(db: sqlite3.Connection, page_request: PageRequest) -> Download:
    """A cluster's jobs, or a job's attempts."""
    name = parse_job_name(page_request.name)
    if name.kind == "cluster":
        filters = _job_filters(page_request).changed(jobs=[name])
        return of_list(f"cluster-{name.id}", JobRow, list_jobs(db, filters))
    find_jobs(db, name)  # refuses an id that no job has, or that several have
    attempts = list_attempts(db, Filters(jobs=[name._replace(tag=None)]))
    return of_list(f"attempts-{name.id}", AttemptRow, attempts)


def batch_export(db: sqlite3.Connection, page_request: PageRequest) -> Download:
    filters = _job_filters(page_request).changed(batches=[page_request.name])
    return of_list(f"batch-{page_request.name}", JobRow, list_jobs(db, filters))


def dag_export(db: sqlite3.Connection, page_request: PageRequest) -> Download:
    """The nodes of the DAG that the page shows: the latest of its name, unless `key` picks another."""
    key, state = page_request.query.get("key"), page_request.query.get("nodes")
    dags = [dag for dag in find_dags(db, page_request.name) if key in (None, dag.dag_key)]
    if not dags:
        raise NoSuchJob(f"there is no DAG {page_request.name!r} in the record")
    nodes = (node for node in dags[-1].nodes if not state or node.state == state)
    return of_list(f"dag-{page_request.name}", DagNode, nodes)


def activity_export(kind: str, db: sqlite3.Connection, page_request: PageRequest) -> Download:
    """The attempts of a host, a site or an owner."""
    filters = activity_filters(db, page_request, kind).changed(backwards=True)
    return of_list(f"attempts-{page_request.name}", AttemptRow, list_attempts(db, filters))


def report_export(db: sqlite3.Connection, page_request: PageRequest) -> Download:
    return of_report(page_request.name, read_report(db, page_request))


def _job_filters(page_request: PageRequest) -> Filters:
    return filters_from(page_request.query, page_request.now, "jobs", CURSOR)
