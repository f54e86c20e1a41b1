"""The pages."""

from aiohttp import web


def page_routes() -> list[web.RouteDef]:
    return []


def error_page(request: web.Request, status: int, message: str) -> web.Response:
    return web.Response(status=status, text=message)
