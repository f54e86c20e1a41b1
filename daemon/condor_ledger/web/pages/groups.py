"""The pages of a cluster and of a batch."""

import sqlite3

from aiohttp import web

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_names import JobName
from condor_ledger.reports.lists import jobs_page
from condor_ledger.web.pages.rendering import PageRequest

_ROWS_ON_A_PAGE = 100


def cluster_page(db: sqlite3.Connection, page_request: PageRequest, cluster: JobName) -> web.Response:
    page = jobs_page(db, Filters(jobs=[cluster]), page_request.query.get("cursor"), _ROWS_ON_A_PAGE)
    return page_request.render("cluster.html", cluster=cluster.id, page=page)


def batch_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    page = jobs_page(
        db, Filters(batches=[page_request.name]), page_request.query.get("cursor"), _ROWS_ON_A_PAGE
    )
    return page_request.render("cluster.html", cluster=page_request.name, page=page)
