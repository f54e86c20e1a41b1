"""The pages that sum up a window: the overview, a host, an owner and the reports."""

import sqlite3

from aiohttp import web

from condor_ledger.errors import UsageError
from condor_ledger.reports import overview
from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.over_limit import list_over_limit
from condor_ledger.reports.report import Report, ReportQuery
from condor_ledger.reports.sources import list_sources, most_pressing_first
from condor_ledger.reports.window import parse_window
from condor_ledger.web.pages.chart import Chart, kept_and_lost
from condor_ledger.web.pages.formats import local
from condor_ledger.web.pages.rendering import PageRequest
from condor_ledger.web.parameters import BY, parameters_for, refuse_unknown, report_query_from

_WEEK = 7 * 86400
_LATEST_ACTIONS = 8
_LATEST_ATTEMPTS = 20


def overview_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    since, filters = _window(db, page_request)
    return page_request.render(
        "overview.html",
        since=since,
        **_queue_panels(db, page_request, filters),
        # The daemon keeps the sizes current, and a look at a hung file system would hold up the page.
        sources=sorted(list_sources(db, page_request.now, lambda path: None), key=most_pressing_first),
        hosts=_hosts_panel(db, page_request, filters),
        chart=_chart_panel(db, page_request, filters),
    )


def over_limit_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    owners = [owner for owner in page_request.query.getall("owner", ()) if owner]
    over_limit = list_over_limit(db, Filters(owners=owners), page_request.now)
    return page_request.render("over_limit.html", over_limit=over_limit)


def host_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    if not overview.knows_host(db, page_request.name):
        return page_request.render("not_found.html", 404, sought=page_request.name, jobs=[])
    since, filters = _window(db, page_request)
    filters = filters.changed(hosts=[page_request.name])
    return _activity_page(
        db, page_request, "host", since, filters, hosts=_hosts_panel(db, page_request, filters)
    )


def owner_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    if not overview.knows_owner(db, page_request.name):
        return page_request.render("not_found.html", 404, sought=page_request.name, jobs=[])
    since, filters = _window(db, page_request)
    filters = filters.changed(owners=[page_request.name])
    return _activity_page(
        db, page_request, "owner", since, filters, **_queue_panels(db, page_request, filters)
    )


def report_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    name = page_request.name
    if name not in REPORTS:
        raise web.HTTPNotFound
    page_request.query["since"] = _since(db, page_request)
    shown = {"name": name, "reports": REPORTS, "parameters": parameters_for("jobs", BY)}
    try:
        report = REPORTS[name](db, report_query_from(page_request.query, page_request.now))
    except UsageError as error:
        return page_request.render("report.html", 400, mistake=str(error), **shown)
    return page_request.render("report.html", report=report, **shown)


def _activity_page(
    db: sqlite3.Connection,
    page_request: PageRequest,
    kind: str,
    since: str,
    filters: Filters,
    **values: object,
) -> web.Response:
    return page_request.render(
        "activity.html",
        kind=kind,
        name=page_request.name,
        since=since,
        attempts=page_request.panel(
            "attempts", lambda: overview.latest_attempts(db, filters, _LATEST_ATTEMPTS)
        ),
        endings=page_request.panel("endings", lambda: overview.endings(db, filters)),
        chart=_chart_panel(db, page_request, filters),
        **values,
    )


def _queue_panels(db: sqlite3.Connection, page_request: PageRequest, filters: Filters) -> dict[str, object]:
    return {
        "queue": overview.jobs_in_queue(db, filters),
        "silent": overview.silent_jobs(db, filters),
        "over_limit": list_over_limit(db, Filters(owners=filters["owners"]), page_request.now),
        "actions": overview.latest_actions(db, filters, _LATEST_ACTIONS),
    }


def _hosts_panel(db: sqlite3.Connection, page_request: PageRequest, filters: Filters) -> Report | None:
    return page_request.panel(
        "hosts", lambda: REPORTS["hosts"](db, ReportQuery(filters=filters, now=page_request.now))
    )


def _chart_panel(db: sqlite3.Connection, page_request: PageRequest, filters: Filters) -> Chart | None:
    return page_request.panel("chart", lambda: kept_and_lost(db, filters, page_request.now))


def _window(db: sqlite3.Connection, page_request: PageRequest) -> tuple[str, Filters]:
    refuse_unknown(page_request.query, ("since", "until"))
    since = _since(db, page_request)
    return since, Filters(
        window=parse_window(since or None, page_request.query.get("until") or None, page_request.now)
    )


def _since(db: sqlite3.Connection, page_request: PageRequest) -> str:
    """By default the last week, or the record's own last week if that would show nothing."""
    if "since" in page_request.query or "until" in page_request.query:
        return page_request.query.get("since", "").strip()
    last = overview.last_event_at(db)
    return "7d" if last is None or last > page_request.now - _WEEK else f"{local(last - _WEEK):%Y-%m-%d}"
