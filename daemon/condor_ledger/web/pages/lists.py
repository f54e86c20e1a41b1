"""The lists of jobs and actions."""

import sqlite3

from aiohttp import web
from msgspec.structs import replace

from condor_ledger.errors import UsageError
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_names import JobName
from condor_ledger.reports.paging import actions_page, jobs_page
from condor_ledger.web.pages.rendering import Visit
from condor_ledger.web.parameters import ACTION_FILTERS, FILTERS, filters_from

_ROWS_ON_A_PAGE = 100


def job_list(ledger: sqlite3.Connection, visit: Visit) -> web.Response:
    try:
        filters = filters_from(visit.query, visit.now, also=["cursor"])
        page = jobs_page(ledger, replace(filters, backwards=True), visit.query.get("cursor"), _ROWS_ON_A_PAGE)
    except UsageError as error:
        return visit.render("jobs.html", 400, parameters=FILTERS, mistake=str(error))
    return visit.render("jobs.html", parameters=FILTERS, page=page)


def action_list(ledger: sqlite3.Connection, visit: Visit) -> web.Response:
    try:
        filters = filters_from(visit.query, visit.now, of_actions=True, also=["cursor"])
        page = actions_page(
            ledger, replace(filters, backwards=True), visit.query.get("cursor"), _ROWS_ON_A_PAGE
        )
    except UsageError as error:
        return visit.render("actions.html", 400, parameters=ACTION_FILTERS, mistake=str(error))
    return visit.render("actions.html", parameters=ACTION_FILTERS, page=page)


def cluster_page(ledger: sqlite3.Connection, visit: Visit, cluster: JobName) -> web.Response:
    page = jobs_page(ledger, Filters(jobs=[cluster]), visit.query.get("cursor"), _ROWS_ON_A_PAGE)
    return visit.render("cluster.html", cluster=cluster.id, page=page)
