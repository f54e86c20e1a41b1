"""The pages that sum up a window: the overview, a host, an owner and the reports."""

import sqlite3
from typing import NamedTuple

from aiohttp import web
from msgspec.structs import replace

from condor_ledger.errors import UsageError
from condor_ledger.reports import overview
from condor_ledger.reports.catalog import REPORTS, Question
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.over_limit import list_over_limit
from condor_ledger.reports.report import Report
from condor_ledger.reports.sources import list_sources, most_pressing_first
from condor_ledger.reports.waste import GROUPINGS
from condor_ledger.reports.window import parse_window
from condor_ledger.web.pages.chart import Chart, kept_and_lost
from condor_ledger.web.pages.formats import local
from condor_ledger.web.pages.rendering import Visit
from condor_ledger.web.parameters import FILTERS, GROUPING, question_from

_WEEK = 7 * 86400
_LATEST_ACTIONS = 8
_LATEST_ATTEMPTS = 20


class About(NamedTuple):
    question: str
    groupings: tuple[str, ...] = ()  # the first is the report's own default


_ABOUT = {
    "waste": About(
        "How much run time was kept, how much was lost, and who lost it.",
        GROUPINGS,
    ),
    "hosts": About("Where jobs fail that succeed elsewhere."),
    "preemption": About("Who is evicted, how soon, and how long they wait.", ("TIER", "owner")),
    "claims": About("Who kept a claim over many jobs while others waited."),
}


def overview_page(ledger: sqlite3.Connection, visit: Visit) -> web.Response:
    since, filters = _window(ledger, visit)
    return visit.render(
        "overview.html",
        since=since,
        queue=overview.jobs_in_queue(ledger, filters),
        silent=overview.silent_jobs(ledger, filters),
        over_limit=list(list_over_limit(ledger, Filters(), visit.now)),
        actions=overview.latest_actions(ledger, filters, _LATEST_ACTIONS),
        # The daemon keeps the sizes current, and a look at a hung file system would hold up the page.
        sources=sorted(list_sources(ledger, visit.now, lambda path: None), key=most_pressing_first),
        hosts=_hosts_panel(ledger, visit, filters),
        chart=_chart_panel(ledger, visit, filters),
    )


def over_limit_page(ledger: sqlite3.Connection, visit: Visit) -> web.Response:
    owners = [owner for owner in visit.query.getall("owner", ()) if owner]
    return visit.render(
        "over_limit.html", over_limit=list(list_over_limit(ledger, Filters(owners=owners), visit.now))
    )


def host_page(ledger: sqlite3.Connection, visit: Visit) -> web.Response:
    if not overview.knows_host(ledger, visit.name):
        return visit.render("not_found.html", 404, sought=visit.name, jobs=[])
    since, filters = _window(ledger, visit)
    filters = replace(filters, hosts=[visit.name])
    return _activity_page(ledger, visit, "host", since, filters, hosts=_hosts_panel(ledger, visit, filters))


def owner_page(ledger: sqlite3.Connection, visit: Visit) -> web.Response:
    if not overview.knows_owner(ledger, visit.name):
        return visit.render("not_found.html", 404, sought=visit.name, jobs=[])
    since, filters = _window(ledger, visit)
    filters = replace(filters, owners=[visit.name])
    return _activity_page(
        ledger,
        visit,
        "owner",
        since,
        filters,
        queue=overview.jobs_in_queue(ledger, filters),
        silent=overview.silent_jobs(ledger, filters),
        over_limit=list(list_over_limit(ledger, Filters(owners=filters.owners), visit.now)),
        actions=overview.latest_actions(ledger, filters, _LATEST_ACTIONS),
    )


def report_page(ledger: sqlite3.Connection, visit: Visit) -> web.Response:
    if visit.name not in _ABOUT:
        raise web.HTTPNotFound
    visit.query["since"] = _since(ledger, visit)
    about = _ABOUT[visit.name]
    shown = {"name": visit.name, "names": list(_ABOUT), "about": about, "parameters": FILTERS | GROUPING}
    try:
        report = REPORTS[visit.name](ledger, question_from(visit.query, visit.now))
    except UsageError as error:
        return visit.render("report.html", 400, mistake=str(error), **shown)
    return visit.render("report.html", report=report, **shown)


def _activity_page(
    ledger: sqlite3.Connection, visit: Visit, kind: str, since: str, filters: Filters, **values: object
) -> web.Response:
    return visit.render(
        "activity.html",
        kind=kind,
        name=visit.name,
        since=since,
        attempts=visit.panel("attempts", lambda: overview.latest_attempts(ledger, filters, _LATEST_ATTEMPTS)),
        endings=visit.panel("endings", lambda: overview.endings(ledger, filters)),
        chart=_chart_panel(ledger, visit, filters),
        **values,
    )


def _hosts_panel(ledger: sqlite3.Connection, visit: Visit, filters: Filters) -> Report | None:
    return visit.panel("hosts", lambda: REPORTS["hosts"](ledger, Question(filters=filters, now=visit.now)))


def _chart_panel(ledger: sqlite3.Connection, visit: Visit, filters: Filters) -> Chart | None:
    return visit.panel("chart", lambda: kept_and_lost(ledger, filters, visit.now))


def _window(ledger: sqlite3.Connection, visit: Visit) -> tuple[str, Filters]:
    for name in visit.query:
        if name not in ("since", "until"):
            raise UsageError(f"there is no parameter {name!r} here; use since or until")
    since = _since(ledger, visit)
    return since, Filters(window=parse_window(since or None, visit.query.get("until") or None, visit.now))


def _since(ledger: sqlite3.Connection, visit: Visit) -> str:
    """By default the last week, or the record's own last week if that would show nothing."""
    if "since" in visit.query or "until" in visit.query:
        return visit.query.get("since", "").strip()
    last = overview.last_event_at(ledger)
    return "7d" if last is None or last > visit.now - _WEEK else f"{local(last - _WEEK):%Y-%m-%d}"
