"""The routes, and what every answer has in common."""

from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry

from condor_ledger.errors import LedgerError
from condor_ledger.web.access import ACCESS, Access, link_routes
from condor_ledger.web.api import api_routes, json_error
from condor_ledger.web.connections import CONNECTIONS, Connections
from condor_ledger.web.health import HEALTH, health_routes
from condor_ledger.web.pages import error_page, page_routes
from condor_ledger.web.queries import QUERIES, Queries, status_of

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self' data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_STRANGERS = (401, 403, 421)
_EXPLANATIONS = {404: "there is nothing at this address", 405: "everything here is read-only; use GET"}


def make_application(
    registry: CollectorRegistry, not_ready_because: Callable[[], str | None], queries: Queries, access: Access
) -> web.Application:
    application = web.Application(middlewares=[_answer])
    application[HEALTH], application[QUERIES], application[ACCESS] = not_ready_because, queries, access
    application[CONNECTIONS] = Connections()
    application.on_response_prepare.append(_add_headers)
    application.add_routes([*health_routes(registry), *link_routes(access), *api_routes(), *page_routes()])
    return application


@web.middleware
async def _answer(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        async with request.app[CONNECTIONS].answering(request):
            request.app[ACCESS].check(request)
            response = await handler(request)
    except web.HTTPError as error:
        response = _refusal(request, error.status, _EXPLANATIONS.get(error.status, error.reason))
        response.headers.update(
            {name: error.headers[name] for name in ("WWW-Authenticate", "Allow") if name in error.headers}
        )
    except LedgerError as error:
        response = _refusal(request, status_of(error), str(error))
    return response


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Not in the middleware, which a download reaches only after it was sent."""
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")


def _refusal(request: web.Request, status: int, message: str) -> web.Response:
    if request.path.startswith("/api/"):
        return json_error(status, message)
    if status in _STRANGERS:  # a page has parts, such as the pause, that are for those who are let in
        return web.Response(status=status, text=f"{message}\n")
    return error_page(request, status, message)
