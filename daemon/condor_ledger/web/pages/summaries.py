"""The pages that sum up a window: the overview, a host, a site, an owner and the reports."""

import sqlite3
from collections.abc import Sequence

from aiohttp import web
from msgspec import structs

from condor_ledger.errors import UsageError
from condor_ledger.reports import activity, hourly, overview, scope
from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.filters import Filters, Parameter
from condor_ledger.reports.host_view import VerdictView, quarantines_of, verdict_view
from condor_ledger.reports.hosts import FAILING_SITES
from condor_ledger.reports.lists import check_names, list_actions
from condor_ledger.reports.over_limit import list_over_limit
from condor_ledger.reports.report import Report, ReportQuery
from condor_ledger.reports.sources import list_sources, most_pressing_first
from condor_ledger.reports.window import PERIODS
from condor_ledger.web.pages.chart import Chart, kept_and_lost
from condor_ledger.web.pages.formats import local
from condor_ledger.web.pages.paging import numbered_page
from condor_ledger.web.pages.rendering import PageRequest
from condor_ledger.web.parameters import (
    BY,
    PAGE,
    filters_from,
    parameters_for,
    refuse_unknown,
    report_query_from,
)

_WEEK = 7 * 86400
_LATEST_ACTIONS = 8
_LATEST_ATTEMPTS = 20
# So many attempts take a second and 200 MB to judge, and the default week of a busy host has millions.
_TOO_MANY_TO_JUDGE, _JUDGED_INSTEAD = 600_000, 200_000
_KNOWS = {"host": overview.knows_host, "site": overview.knows_site, "owner": overview.knows_owner}


def overview_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    _settle_window(db, page_request)
    parameters = parameters_for("jobs")
    try:
        filters = _filters(db, page_request)
    except UsageError as error:
        return _mistake(page_request, "Overview", parameters, error)
    judged = _few_enough_to_judge(db, filters)
    return page_request.render(
        "overview.html",
        parameters=parameters,
        **_queue_panels(db, page_request, filters),
        # The daemon keeps the sizes current, and a look at a hung file system would hold up the page.
        sources=sorted(list_sources(db, page_request.now, lambda path: None), key=most_pressing_first),
        hosts=_hosts_panel(db, page_request, judged),
        judged_since=None if judged is filters else judged.window.since,
        failing_sites=FAILING_SITES,
        chart=_chart_panel(db, page_request, filters),
    )


def over_limit_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    parameters = parameters_for("jobs")
    try:
        rows = list_over_limit(db, _filters(db, page_request, PAGE), page_request.now)
        page = numbered_page(rows, page_request.query)
    except UsageError as error:
        return _mistake(page_request, "Jobs over a limit", parameters, error)
    return page_request.render("over_limit.html", parameters=parameters, page=page)


def activity_page(kind: str, db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    """Of a host, a site or an owner."""
    name, parameters = page_request.name, _parameters_beside(kind)
    if not _KNOWS[kind](db, name):
        return page_request.render("not_found.html", 404, sought=name, jobs=[])
    try:
        filters = activity_filters(db, page_request, kind)
    except UsageError as error:
        return _mistake(page_request, f"{kind.capitalize()} {name}", parameters, error)
    page_request.links.narrow(kind, name)
    own: dict[str, object]
    if kind == "owner":
        own = _queue_panels(db, page_request, filters)
    else:
        judged = _few_enough_to_judge(db, filters)
        verdicts = _verdict_panel(db, page_request, judged, kind)
        quarantines = quarantines_of(db, name, verdicts, page_request.now) if kind == "host" else []
        own = {"verdicts": verdicts, "quarantines": quarantines}
        own["judged_since"] = None if judged is filters else judged.window.since
    return page_request.render(
        "activity.html",
        kind=kind,
        name=name,
        parameters=parameters,
        attempts=page_request.panel(
            "attempts", lambda: activity.latest_attempts(db, filters, _LATEST_ATTEMPTS)
        ),
        endings=page_request.panel("endings", lambda: activity.endings(db, filters)),
        chart=_chart_panel(db, page_request, filters),
        **own,
    )


def activity_filters(db: sqlite3.Connection, page_request: PageRequest, kind: str) -> Filters:
    """With no window given, the whole record stands in for a last week that would be empty."""
    refuse_unknown(page_request.query, [parameter.name for parameter in _parameters_beside(kind)])
    own = {f"{kind}s": [page_request.name]}
    is_default = _settle_window(db, page_request)
    if is_default and not overview.has_attempts(db, _filters(db, page_request).changed(**own)):
        page_request.query["since"] = ""
    return _filters(db, page_request).changed(**own)


def reports_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    return page_request.render("reports.html", reports=REPORTS)


def report_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    shown = {"name": page_request.name, "reports": REPORTS, "parameters": parameters_for("jobs", BY)}
    try:
        report = read_report(db, page_request)
        page = numbered_page(report.rows, page_request.query)
    except UsageError as error:
        return page_request.render("report.html", 400, mistake=str(error), **shown)
    return page_request.render("report.html", report=report, page=page, **shown)


def read_report(db: sqlite3.Connection, page_request: PageRequest) -> Report:
    """Rows by day or hour come latest first, so that the first page has the present."""
    if page_request.name not in REPORTS:
        raise web.HTTPNotFound
    _settle_window(db, page_request)
    report_query = report_query_from(page_request.query, page_request.now, PAGE)
    report = REPORTS[page_request.name](db, report_query)
    if not (periods := [name for name in report.columns if name in PERIODS]):
        return report
    rows = sorted(report.rows, key=lambda row: [str(row[name]) for name in periods], reverse=True)
    return structs.replace(report, rows=rows)


def _mistake(
    page_request: PageRequest, title: str, parameters: Sequence[Parameter], error: UsageError
) -> web.Response:
    return page_request.render("mistake.html", 400, title=title, parameters=parameters, mistake=str(error))


def _parameters_beside(kind: str) -> list[Parameter]:
    return [parameter for parameter in parameters_for("jobs") if parameter.name != kind]


def _filters(db: sqlite3.Connection, page_request: PageRequest, *also: Parameter) -> Filters:
    filters = filters_from(page_request.query, page_request.now, "jobs", *also)
    check_names(db, filters)
    return filters


def _queue_panels(db: sqlite3.Connection, page_request: PageRequest, filters: Filters) -> dict[str, object]:
    """The queue is that of now, whatever the window."""
    return {
        "queue": overview.jobs_in_queue(db, filters),
        "silent": overview.silent_jobs(db, filters),
        "over_limit": list_over_limit(db, Filters(owners=filters["owners"]), page_request.now),
        "actions": list(list_actions(db, filters.changed(backwards=True, limit=_LATEST_ACTIONS))),
    }


def _few_enough_to_judge(db: sqlite3.Connection, filters: Filters) -> Filters:
    """A verdict is the state at the window's end, so the end can stand in for a window that is too large."""
    if any(scope.job_conditions(filters)) or not hourly.is_large(db, filters.window, _TOO_MANY_TO_JUDGE):
        return filters
    since = scope.start_of_last(db, filters.window, _JUDGED_INSTEAD)
    return filters.changed(window=filters.window._replace(since=since // 60 * 60))


def _hosts_panel(db: sqlite3.Connection, page_request: PageRequest, filters: Filters) -> Report | None:
    report_query = ReportQuery(filters=filters.changed(outcomes=(), causes=()), now=page_request.now)
    return page_request.panel("hosts", lambda: REPORTS["hosts"](db, report_query))


def _verdict_panel(
    db: sqlite3.Connection, page_request: PageRequest, filters: Filters, kind: str
) -> VerdictView | None:
    return page_request.panel(
        "verdict", lambda: verdict_view(db, filters.changed(outcomes=(), causes=()), kind)
    )


def _chart_panel(db: sqlite3.Connection, page_request: PageRequest, filters: Filters) -> Chart | None:
    return page_request.panel("chart", lambda: kept_and_lost(db, filters, page_request.now))


def _settle_window(db: sqlite3.Connection, page_request: PageRequest) -> bool:
    """Writes the window into the query, from where forms and links take it. True if none was given.

    The default is the last week, or the record's own last week if that would show nothing.
    """
    query = page_request.query
    if "since" in query or "until" in query:
        query.setdefault("since", "")
        return False
    last = overview.last_event_at(db)
    is_recent = last is None or last > page_request.now - _WEEK
    query["since"] = "7d" if is_recent else f"{local((last or 0) - _WEEK):%Y-%m-%d}"
    return True
