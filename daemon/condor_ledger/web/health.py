"""/metrics, /healthz and /readyz."""

from collections.abc import Callable

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

# Gives None, or why the daemon is not ready.
HEALTH: web.AppKey[Callable[[], str | None]] = web.AppKey("health")


def health_routes(registry: CollectorRegistry) -> list[web.RouteDef]:
    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})

    return [web.get("/metrics", metrics), web.get("/healthz", _healthz), web.get("/readyz", _readyz)]


async def _healthz(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _readyz(request: web.Request) -> web.Response:
    if reason := request.app[HEALTH]():
        return web.Response(text=f"not ready: {reason}\n", status=503)
    return web.Response(text="ready\n")
