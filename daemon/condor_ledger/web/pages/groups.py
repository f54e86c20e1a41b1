"""The pages of a cluster and of a batch: a summary of all its jobs, and a list that takes filters."""

import sqlite3
from collections.abc import Sequence

from aiohttp import web

from condor_ledger.errors import UsageError
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_names import JobName
from condor_ledger.reports.lists import jobs_page
from condor_ledger.reports.summary import summarise
from condor_ledger.reports.summary_subjects import (
    Subject,
    each_use,
    has_jobs,
    is_default_dag_batch,
    of_batch,
    of_cluster,
)
from condor_ledger.web.pages.rendering import PageRequest
from condor_ledger.web.parameters import CURSOR, filters_from, parameters_for

_ROWS_ON_A_PAGE = 100
_MOST_USES = 10


def cluster_page(db: sqlite3.Connection, page_request: PageRequest, cluster: JobName) -> web.Response:
    page_request.links.narrow("job", cluster.id)
    return _page(db, page_request, "jobs", each_use(db, of_cluster(cluster, Filters()))[::-1])


def batch_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    if is_default_dag_batch(db, page_request.name):
        return web.Response(status=303, headers={"Location": page_request.links.dag(page_request.name)})
    batch = of_batch(page_request.name, Filters())
    if not has_jobs(db, batch.where):
        return page_request.render("not_found.html", 404, sought=page_request.name, jobs=[])
    page_request.links.narrow("batch", page_request.name)
    return _page(db, page_request, "batches", [batch])


def _page(
    db: sqlite3.Connection, page_request: PageRequest, key: str, subjects: Sequence[Subject]
) -> web.Response:
    """`key` is that of the filter which the page's path stands for."""
    query, shown = page_request.query, subjects[:_MOST_USES]
    try:
        filters, mistake = filters_from(query, page_request.now, "jobs", CURSOR), None
        lists = [
            jobs_page(db, filters.changed(**{key: each.filters[key]}), query.get("cursor"), _ROWS_ON_A_PAGE)
            for each in shown
        ]
    except UsageError as error:
        mistake, lists = str(error), []
    return page_request.render(
        "group.html",
        400 if mistake else 200,
        uses=len(subjects),
        summaries=[summarise(db, each, page_request.now) for each in shown],
        lists=lists,
        mistake=mistake,
        parameters=parameters_for("jobs"),
    )
