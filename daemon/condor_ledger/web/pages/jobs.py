"""The lists of jobs and actions, the page of one job, and the search box that leads to them."""

import sqlite3
from collections.abc import Callable
from typing import Any

from aiohttp import web

from condor_ledger.errors import UsageError
from condor_ledger.reports.attempt_groups import like_attempts
from condor_ledger.reports.filters import Filters, Topic
from condor_ledger.reports.host_names import plain_host
from condor_ledger.reports.job_names import parse_job_name, parse_job_selection
from condor_ledger.reports.lists import list_jobs
from condor_ledger.reports.over_limit import of_job
from condor_ledger.reports.overview import knows_host, knows_owner
from condor_ledger.reports.story import AmbiguousJob, NoSuchJob, find_jobs, read_stories
from condor_ledger.reports.summary_subjects import is_dagman
from condor_ledger.web.pages.formats import Links
from condor_ledger.web.pages.groups import cluster_page
from condor_ledger.web.pages.rendering import PageRequest
from condor_ledger.web.pages.timeline import read_suspensions, timeline_by_attempt, timeline_by_host
from condor_ledger.web.parameters import ATTEMPT, CURSOR, filters_from, parameters_for, value_of

_ROWS_ON_A_PAGE = 100
_ATTEMPTS_ON_A_PAGE = 25


def list_page(
    topic: Topic, pager: Callable[..., object], db: sqlite3.Connection, page_request: PageRequest
) -> web.Response:
    query, template, parameters = page_request.query, f"{topic}.html", parameters_for(topic)
    try:
        filters = filters_from(query, page_request.now, topic, CURSOR)
        page = pager(db, filters.changed(backwards=True), query.get("cursor"), _ROWS_ON_A_PAGE)
    except UsageError as error:
        return page_request.render(template, 400, parameters=parameters, mistake=str(error))
    return page_request.render(template, parameters=parameters, page=page)


def job_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    name = parse_job_name(page_request.name)
    if name.kind == "cluster" and len(list(list_jobs(db, Filters(jobs=[name], limit=2)))) > 1:
        return cluster_page(db, page_request, name)
    try:
        (story,) = read_stories(db, find_jobs(db, name))
    except AmbiguousJob as error:
        return page_request.render("candidates.html", job_id=name.id, jobs=error.candidates)
    except NoSuchJob:
        same_id = list(list_jobs(db, Filters(jobs=[parse_job_name(name.id)], limit=20)))
        return page_request.render("not_found.html", 404, sought=name.text, jobs=same_id)
    total = len(story.attempts)
    its_key = f"{story.job.job_key}-{name.tag}" if name.tag else None
    chosen = next((attempt for attempt in story.attempts if attempt.attempt_key == its_key), None)
    shown = _attempts_shown(
        total, value_of(page_request.query, ATTEMPT) or (chosen.attempt if chosen else None)
    )
    suspensions = read_suspensions(db, story.job.job_key)
    now = page_request.now if story.job_detail.is_current else None
    return page_request.render(
        "job.html",
        story=story,
        chosen=chosen,
        is_dagman=is_dagman(db, story.job.job_id),
        lacks_attempt=bool(name.tag and not chosen),
        over_limit=of_job(db, story.job.job_key, page_request.now),
        shown=shown,
        timeline=timeline_by_attempt(story, suspensions, now, shown),
        by_host=timeline_by_host(story, suspensions) if len(shown) < total else None,
        endings=like_attempts(story.attempts) if len(shown) < total else [],
    )


def _attempts_shown(total: int, wanted: int | None) -> range:
    """Pages are counted back from the latest attempt, so that the first one seen is full."""
    later = total - min(max(wanted or total, 1), total)
    stop = total - later // _ATTEMPTS_ON_A_PAGE * _ATTEMPTS_ON_A_PAGE
    return range(max(0, stop - _ATTEMPTS_ON_A_PAGE), stop)


def search(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    text = page_request.query.get("q", "").strip()
    if address := _address_of(db, text, page_request.links):
        return web.Response(status=303, headers={"Location": address})
    return page_request.render("not_found.html", 404, sought=text, jobs=[])


def _address_of(db: sqlite3.Connection, text: str, links: Links) -> str | None:
    """An id that no job has may still be a name, as that of a batch called 2026."""
    if not text:
        return links.to("jobs")

    def has_job(**values: Any) -> bool:
        return any(list_jobs(db, Filters(limit=1, **values)))

    name, by_id = parse_job_selection(text), None
    if name.kind == "procs":
        by_id = links.to("jobs", job=name.text)
    elif name.kind != "name":
        by_id = links.job(f"{name.text}-{name.tag}" if name.tag else name.text)
    if name.kind == "cluster" and is_dagman(db, f"{name.id}.0"):
        return links.dag(name.id)
    if by_id and has_job(jobs=[name]):
        return by_id
    if knows_owner(db, text):
        return links.owner(text)
    if knows_host(db, text):
        return links.host(plain_host(text))
    if has_job(dag_nodes=[text]):
        return links.to("jobs", dag_node=text)
    if has_job(batches=[text]):
        return links.batch(text)
    if has_job(dags=[text]):
        return links.dag(text)
    return by_id or (links.to("jobs", attr=text) if text.find("=") > 0 else None)
