"""The page of a DAG."""

import sqlite3

from aiohttp import web

from condor_ledger.web.pages.rendering import PageRequest


def dag_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    return page_request.render("not_found.html", 404, sought=page_request.name, jobs=[])
