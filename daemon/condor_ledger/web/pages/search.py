"""The search box: it leads to the page that the text names."""

import sqlite3
from contextlib import suppress

from aiohttp import web

from condor_ledger.errors import UsageError
from condor_ledger.reports.job_names import parse_job_name
from condor_ledger.reports.overview import knows_host, knows_owner
from condor_ledger.web.pages.links import Links
from condor_ledger.web.pages.rendering import Visit


def search(ledger: sqlite3.Connection, visit: Visit) -> web.Response:
    text = visit.query.get("q", "").strip()
    if address := _address_of(ledger, text, visit.links):
        return web.Response(status=303, headers={"Location": address})
    return visit.render("not_found.html", 404, sought=text, jobs=[])


def _address_of(ledger: sqlite3.Connection, text: str, links: Links) -> str | None:
    if not text:
        return links.to("jobs")
    with suppress(UsageError):
        return links.job(parse_job_name(text).text)
    if knows_owner(ledger, text):
        return links.owner(text)
    if knows_host(ledger, text):
        return links.host(text.rpartition("@")[2].lower())
    return links.to("jobs", attr=text) if text.find("=") > 0 else None
