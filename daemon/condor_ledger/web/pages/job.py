"""The page of one job."""

import sqlite3

from aiohttp import web

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_names import parse_job_name
from condor_ledger.reports.lists import list_jobs
from condor_ledger.reports.over_limit import of_job
from condor_ledger.reports.story import AmbiguousJob, NoSuchJob, find_jobs, read_stories
from condor_ledger.reports.stretches import like_attempts
from condor_ledger.reports.timeline import read_suspensions, timeline_by_attempt, timeline_by_host
from condor_ledger.web.pages.lists import cluster_page
from condor_ledger.web.pages.rendering import Visit
from condor_ledger.web.parameters import number_from

_ATTEMPTS_ON_A_PAGE = 25


def job_page(ledger: sqlite3.Connection, visit: Visit) -> web.Response:
    name = parse_job_name(visit.name)
    if name.kind == "cluster" and len(list(list_jobs(ledger, Filters(jobs=[name], limit=2)))) > 1:
        return cluster_page(ledger, visit, name)
    try:
        (story,) = read_stories(ledger, find_jobs(ledger, name))
    except AmbiguousJob as error:
        return visit.render("candidates.html", job_id=name.id, jobs=error.candidates)
    except NoSuchJob:
        same_id = list(list_jobs(ledger, Filters(jobs=[parse_job_name(name.id)], limit=20)))
        return visit.render("not_found.html", 404, sought=name.text, jobs=same_id)
    total = len(story.attempts)
    shown = _attempts_shown(total, number_from(visit.query, "attempt"))
    suspensions = read_suspensions(ledger, story.job.job_key)
    now = visit.now if story.standing.is_current else None
    return visit.render(
        "job.html",
        story=story,
        over_limit=of_job(ledger, story.job.job_key, visit.now),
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
