"""/api/v1: the command line's lists and reports as JSON, or as downloads."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from condor_ledger.errors import UsageError
from condor_ledger.reports import lists
from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.filters import Filters, Topic
from condor_ledger.reports.job_names import parse_job_name
from condor_ledger.reports.lists import Page
from condor_ledger.reports.over_limit import OverLimitRow, list_over_limit
from condor_ledger.reports.report import Report
from condor_ledger.reports.story import AmbiguousJob, find_jobs, read_stories
from condor_ledger.reports.summary import Summary, summaries
from condor_ledger.reports.summary_problems import Problem
from condor_ledger.store.rows import ActionRow, AttemptRow, JobRow
from condor_ledger.text import visible
from condor_ledger.web.access import ACCESS
from condor_ledger.web.downloads import Download, add_notes, is_download, of_list, of_report, send
from condor_ledger.web.openapi import ROOT, document
from condor_ledger.web.parameters import (
    CURSOR,
    FORMAT,
    LIMIT,
    NAME,
    filters_from,
    report_query_from,
    value_of,
)
from condor_ledger.web.queries import QUERIES

_PAGE_SIZE, _LARGEST_PAGE = 100, 1000

_Pager = Callable[[sqlite3.Connection, Filters, str | None, int], Page[Any]]
_Lister = Callable[[sqlite3.Connection, Filters], Iterator[Any]]


def api_routes() -> list[web.RouteDef]:
    return [
        web.get(f"{ROOT}/jobs", _list(JobRow, lists.list_jobs, lists.jobs_page, "jobs")),
        web.get(f"{ROOT}/attempts", _list(AttemptRow, lists.list_attempts, lists.attempts_page, "jobs")),
        web.get(f"{ROOT}/actions", _list(ActionRow, lists.list_actions, lists.actions_page, "actions")),
        web.get(f"{ROOT}/jobs/{{job}}", _story),
        web.get(f"{ROOT}/summary", _summary),
        web.get(f"{ROOT}/over-limit", _over_limit),
        web.get(f"{ROOT}/reports/{{name}}", _report),
        web.get(f"{ROOT}/openapi.json", _openapi),
    ]


def json_error(status: int, message: str, **more: object) -> web.Response:
    error = {"error": visible(message), "status": status, **more}
    return _json(msgspec.json.encode(error), status)


def _json(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, content_type="application/json")


def _list(row_type: type[msgspec.Struct], lister: _Lister, pager: _Pager, topic: Topic) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        filters = filters_from(request.query, time.time(), topic, LIMIT, CURSOR, FORMAT)
        size = value_of(request.query, LIMIT)
        if size == 0:
            raise UsageError("limit must be 1 or more")
        if is_download(request):
            name = request.path.rpartition("/")[2]
            return await send(
                request, lambda db: of_list(name, row_type, lister(db, filters.changed(limit=size)))
            )
        size, cursor = min(size or _PAGE_SIZE, _LARGEST_PAGE), request.query.get("cursor")

        def query(db: sqlite3.Connection) -> tuple[bytes, str | None]:
            page = pager(db, filters, cursor, size)
            return msgspec.json.encode(page.rows), page.next_cursor

        body, next_cursor = await request.app[QUERIES].run(query)
        response = _json(body)
        if next_cursor is not None:
            response.headers["Link"] = (
                f'<{_base_url(request)}{request.rel_url.update_query(cursor=next_cursor)}>; rel="next"'
            )
        return response

    return handle


def _base_url(request: web.Request) -> str:
    access = request.app[ACCESS]
    try:
        # From the Host header, which has been checked on loopback and is the client's own elsewhere.
        return access.public_url or str(request.url.origin())
    except ValueError:
        return access.bound_url


async def _story(request: web.Request) -> web.StreamResponse:
    name = parse_job_name(request.match_info["job"])
    if name.kind == "cluster":
        raise UsageError(f"{name.id} is a cluster; list its jobs at {ROOT}/jobs?job={name.id}")

    def query(db: sqlite3.Connection) -> bytes:
        return msgspec.json.encode(next(read_stories(db, find_jobs(db, name))).as_public())

    def attempts(db: sqlite3.Connection) -> Download:
        return of_list(
            f"attempts-{name.id}", AttemptRow, next(read_stories(db, find_jobs(db, name))).attempts
        )

    try:
        if value_of(request.query, FORMAT) == "csv":
            return await send(request, attempts)
        return _json(await request.app[QUERIES].run(query))
    except AmbiguousJob as ambiguity:
        return json_error(409, f"{ambiguity}; ask for one by its job_key", candidates=ambiguity.candidates)


async def _summary(request: web.Request) -> web.StreamResponse:
    filters, names = (
        filters_from(request.query, time.time(), "jobs", NAME, FORMAT),
        value_of(request.query, NAME),
    )

    def query(db: sqlite3.Connection) -> list[Summary]:
        return summaries(db, names, filters, time.time())

    def problems(db: sqlite3.Connection) -> Download:
        return of_list("summary", Problem, [problem for each in query(db) for problem in each.problems])

    if value_of(request.query, FORMAT) == "csv":
        return await send(request, problems)
    return _json(await request.app[QUERIES].run(lambda db: msgspec.json.encode(query(db))))


async def _over_limit(request: web.Request) -> web.StreamResponse:
    filters = filters_from(request.query, time.time(), "jobs", FORMAT)

    def query(db: sqlite3.Connection) -> list[OverLimitRow]:
        lists.check_names(db, filters)
        return list_over_limit(db, filters, time.time())

    if is_download(request):
        return await send(request, lambda db: of_list("over-limit", OverLimitRow, query(db)))
    return _json(await request.app[QUERIES].run(lambda db: msgspec.json.encode(query(db))))


async def _report(request: web.Request) -> web.StreamResponse:
    name = request.match_info["name"]
    if name not in REPORTS:
        return json_error(404, f"there is no report {name!r}; choose from {', '.join(REPORTS)}")
    report_query = report_query_from(request.query, time.time(), FORMAT)

    def query(db: sqlite3.Connection) -> Report:
        return REPORTS[name](db, report_query)

    if is_download(request):
        return await send(request, lambda db: of_report(name, query(db)))
    report = await request.app[QUERIES].run(query)
    response = _json(msgspec.json.encode(report.rows))
    add_notes(response, report.notes)
    return response


async def _openapi(request: web.Request) -> web.Response:
    return _json(msgspec.json.encode(document()))
