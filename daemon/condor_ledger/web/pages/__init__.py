"""The pages: rendered on the server, with no scripts and nothing fetched from elsewhere."""

from functools import partial
from http import HTTPStatus

from aiohttp import web

from condor_ledger.reports.lists import actions_page, jobs_page
from condor_ledger.web.pages.dags import dag_page
from condor_ledger.web.pages.groups import batch_page
from condor_ledger.web.pages.jobs import job_page, list_page, search
from condor_ledger.web.pages.rendering import PageRequest, View, served, stylesheet
from condor_ledger.web.pages.summaries import (
    host_page,
    over_limit_page,
    overview_page,
    owner_page,
    report_page,
)

# Any text at all: a grid job's host has slashes, and a proxy may have unescaped them.
_NAME = r"{name:[\s\S]+}"


def page_routes() -> list[web.RouteDef]:
    views: dict[str, View] = {
        "/": overview_page,
        "/search": search,
        "/jobs": partial(list_page, "jobs", jobs_page),
        f"/jobs/{_NAME}": job_page,
        f"/batches/{_NAME}": batch_page,
        f"/dags/{_NAME}": dag_page,
        "/over-limit": over_limit_page,
        "/actions": partial(list_page, "actions", actions_page),
        f"/hosts/{_NAME}": host_page,
        f"/owners/{_NAME}": owner_page,
        "/reports/{name}": report_page,
    }
    return [web.get("/style.css", stylesheet), *(web.get(path, served(view)) for path, view in views.items())]


def error_page(request: web.Request, status: int, message: str) -> web.Response:
    return PageRequest(request).render(
        "error.html", status, phrase=HTTPStatus(status).phrase, message=message
    )
