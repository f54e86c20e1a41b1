"""From a view to a response: the templates, and what each of them may use."""

import hashlib
import sqlite3
import time
from collections.abc import Callable
from importlib.resources import files
from typing import TypeVar

import jinja2
from aiohttp import web
from aiohttp.typedefs import Handler
from multidict import MultiDict

from condor_ledger.errors import UsageError
from condor_ledger.reports import job_reasons, summary_words, wording
from condor_ledger.reports.job_details import LOWER_BOUND_WORDS, JobDetails
from condor_ledger.reports.window import with_zone
from condor_ledger.store.switches import Switches
from condor_ledger.text import capitalised, counted, format_size
from condor_ledger.web.downloads import Download, is_download, send
from condor_ledger.web.health import HEALTH
from condor_ledger.web.pages import formats
from condor_ledger.web.pages.formats import Links
from condor_ledger.web.pages.timeline import ticks_of
from condor_ledger.web.queries import QUERIES

T = TypeVar("T")

_PACKAGE = "condor_ledger.web.pages"
_STYLE = b"".join(
    files(_PACKAGE).joinpath(name).read_bytes()
    for name in ("page.css", "charts.css", "groups.css", "dags.css")
)

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(_PACKAGE),
    autoescape=True,
    finalize=formats.visible,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(wording=wording, ticks_of=ticks_of, style=hashlib.sha256(_STYLE).hexdigest()[:12])
_TEMPLATES.globals.update(
    job_reasons=job_reasons, at_least_sign=formats.AT_LEAST, lower_bound_words=LOWER_BOUND_WORDS
)
_TEMPLATES.globals.update(summary_words=summary_words)
_TEMPLATES.tests.update(lower_bound=wording.is_lower_bound)
_TEMPLATES.filters.update(
    clock=formats.clock,
    when=formats.when,
    with_zone=with_zone,
    duration=formats.duration,
    number=formats.number,
    percentage=formats.percentage,
    place=formats.place,
    literal=formats.literal,
    counted=counted,
    capitalised=capitalised,
    size=format_size,
)


class PageRequest:
    """What a view needs of a request, copied on the loop for use in a query's thread."""

    def __init__(self, request: web.Request) -> None:
        self.now = time.time()
        self.name = request.match_info.get("name", "")
        self.query = MultiDict(request.query)
        self.query.popall("format", None)  # a download has the page's own parameters
        self._asked_window = {name: self.query.get(name) for name in ("since", "until")}
        self.links = Links(request.rel_url.raw_path, self.query)
        self.not_ready_because = request.app[HEALTH]()
        self.paused = Switches(request.app[QUERIES].database).is_paused()
        self.job_details: JobDetails | None = None  # once there is a connection
        self._queries, self._address = request.app[QUERIES], str(request.rel_url)

    def panel(self, name: str, query: Callable[[], T]) -> T | None:
        """None if it is too slow. Each one leaves less time for the next."""
        return self._queries.panel((self._address, name), query)

    def render(self, template: str, status: int = 200, /, **values: object) -> web.Response:
        page = _TEMPLATES.get_template(template).render(
            links=self.links,
            query=self.query,
            asked_window=self._asked_window if status == 200 else {},
            now=self.now,
            job_details=self.job_details,
            paused=self.paused,
            not_ready_because=self.not_ready_because,
            **values,
        )
        body = page.encode(errors="replace")
        return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


View = Callable[[sqlite3.Connection, PageRequest], web.Response]
Export = Callable[[sqlite3.Connection, PageRequest], Download]


def served(view: View, export: Export | None = None) -> Handler:
    """The view queries and renders off the loop, as a long page takes as much time as a slow query."""

    async def handler(request: web.Request) -> web.StreamResponse:
        page_request = PageRequest(request)
        if is_download(request):
            if export is None:
                raise UsageError("this page has no rows to download; the lists and the reports do")
            return await send(request, lambda db: export(db, page_request))

        def answer(db: sqlite3.Connection) -> web.Response:
            page_request.job_details = JobDetails(db)
            return view(db, page_request)

        return await request.app[QUERIES].run(answer)

    return handler


async def stylesheet(request: web.Request) -> web.Response:
    return web.Response(
        body=_STYLE, content_type="text/css", charset="utf-8", headers={"Cache-Control": "max-age=86400"}
    )
