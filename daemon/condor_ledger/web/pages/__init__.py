"""The pages: rendered on the server, with no scripts and nothing fetched from elsewhere."""

from functools import partial
from http import HTTPStatus

from aiohttp import web

from condor_ledger.reports.lists import actions_page, jobs_page
from condor_ledger.web.pages import exports
from condor_ledger.web.pages.dags import dag_page
from condor_ledger.web.pages.groups import batch_page
from condor_ledger.web.pages.jobs import job_page, list_page, search
from condor_ledger.web.pages.rendering import PageRequest, served, stylesheet
from condor_ledger.web.pages.summaries import (
    activity_page,
    over_limit_page,
    overview_page,
    report_page,
    reports_page,
)

# Any text at all: a grid job's host has slashes, and a proxy may have unescaped them.
_NAME = r"{name:[\s\S]+}"


def page_routes() -> list[web.RouteDef]:
    handlers = {
        "/style.css": stylesheet,
        "/": served(overview_page),
        "/search": served(search),
        "/jobs": served(partial(list_page, "jobs", jobs_page), exports.jobs_export),
        f"/jobs/{_NAME}": served(job_page, exports.job_export),
        f"/batches/{_NAME}": served(batch_page, exports.batch_export),
        f"/dags/{_NAME}": served(dag_page, exports.dag_export),
        "/over-limit": served(over_limit_page, exports.over_limit_export),
        "/actions": served(partial(list_page, "actions", actions_page), exports.actions_export),
        f"/hosts/{_NAME}": served(partial(activity_page, "host"), partial(exports.activity_export, "host")),
        f"/sites/{_NAME}": served(partial(activity_page, "site"), partial(exports.activity_export, "site")),
        f"/owners/{_NAME}": served(
            partial(activity_page, "owner"), partial(exports.activity_export, "owner")
        ),
        "/reports": served(reports_page),
        "/reports/": served(reports_page),
        "/reports/{name}": served(report_page, exports.report_export),
    }
    return [web.get(path, handler) for path, handler in handlers.items()]


def error_page(request: web.Request, status: int, message: str) -> web.Response:
    return PageRequest(request).render(
        "error.html", status, phrase=HTTPStatus(status).phrase, message=message
    )
