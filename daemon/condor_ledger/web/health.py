"""/metrics, /healthz and /readyz."""

import re
from collections.abc import Callable, Iterator

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric, Sample
from prometheus_client.exposition import choose_encoder

from condor_ledger.web.access import ACCESS

# Gives None, or why the daemon is not ready.
HEALTH: web.AppKey[Callable[[], str | None]] = web.AppKey("health")

# Any other label may hold what a log says, such as an owner, a job's id, a host or an attribute.
_RECORD_LABELS = {"state", "outcome", "cause", "result", "resource_use", "hold_kind"}
_OPEN_LABELS = _RECORD_LABELS | {"le", "rule", "kind", "action", "target", "trust", "verdict", "version"}
# These carry `metrics.labels`, where an attribute may well be called Kind or Version.
_WITH_ATTRIBUTES = re.compile(r"condor_ledger_((held_)?(jobs|attempts)|core_seconds_\w+|reserved_\w+)")


class _Nameless:
    """The same metrics with `private` for each name, so that alerts fire for a scraper with no token too."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry

    def collect(self) -> Iterator[Metric]:
        for family in self._registry.collect():
            is_age = family.type == "gauge" and family.name.endswith("_seconds")
            shown = _RECORD_LABELS if _WITH_ATTRIBUTES.fullmatch(family.name) else _OPEN_LABELS
            merged: dict[object, Sample] = {}
            for sample in family.samples:
                labels = {name: text if name in shown else "private" for name, text in sample.labels.items()}
                key, value = (sample.name, *labels.items()), sample.value
                if key in merged:
                    value = max(value, merged[key].value) if is_age else value + merged[key].value
                merged[key] = sample._replace(labels=labels, value=value)
            family.samples = list(merged.values())
            yield family


def health_routes(registry: CollectorRegistry) -> list[web.RouteDef]:
    nameless = CollectorRegistry(auto_describe=False)
    nameless.register(_Nameless(registry))

    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        shown = registry if request.app[ACCESS].may_see_names(request) else nameless
        return web.Response(body=encode(shown), headers={"Content-Type": content_type})

    return [web.get("/metrics", metrics), web.get("/healthz", _healthz), web.get("/readyz", _readyz)]


async def _healthz(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _readyz(request: web.Request) -> web.Response:
    if reason := request.app[HEALTH]():
        if not request.app[ACCESS].may_see_names(request):
            reason = "ask with the token to learn why"
        return web.Response(text=f"not ready: {reason}\n", status=503)
    return web.Response(text="ready\n")
