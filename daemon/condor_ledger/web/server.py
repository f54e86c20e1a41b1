"""Listening for HTTP."""

import asyncio
import errno
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from ipaddress import ip_address
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError

from condor_ledger.config import DEFAULT_LISTEN, split_listen
from condor_ledger.errors import LedgerError
from condor_ledger.web.access import ACCESS, Access
from condor_ledger.web.connections import CONNECTIONS

log = logging.getLogger(__name__)
# A client that speaks no HTTP is answered with 400, and is no news for the administrator.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))

_IPV6 = Path("/proc/net/if_inet6")  # /etc/hosts names ::1 also where it is turned off
_BACKLOG = 1024  # connections that wait in the kernel, where they take no descriptor


@asynccontextmanager
async def serving(application: web.Application, listen: str | None) -> AsyncIterator[None]:
    """An address that was asked for must be free. The default may be another user's daemon's."""
    runner = web.AppRunner(
        application, access_log=None, logger=log, shutdown_timeout=1, handler_cancellation=True
    )
    await runner.setup()
    assert runner.server is not None
    connections = application[CONNECTIONS]
    async with AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        listeners = _listen(application[ACCESS], listen, stack.enter_context(ExitStack()))
        for listener in listeners:
            listener.setblocking(False)
        work = [connections.close_overdue(), *(connections.accept(each, runner.server) for each in listeners)]
        tasks = [asyncio.create_task(each) for each in work]
        stack.push_async_callback(asyncio.wait, tasks)
        for task in tasks:
            stack.callback(task.cancel)
        yield


def _listen(access: Access, listen: str | None, held: ExitStack) -> list[socket.socket]:
    address = listen or DEFAULT_LISTEN
    try:
        found = socket.getaddrinfo(*split_listen(address), type=socket.SOCK_STREAM)
        with ExitStack() as bound:
            listeners = [
                bound.enter_context(socket.create_server(place, family=family, backlog=_BACKLOG))
                for family, _, _, _, place in dict.fromkeys(found)
                if family == socket.AF_INET or len(found) == 1 or _IPV6.exists()
            ]
            held.push(bound.pop_all())
    except (OSError, UnicodeError) as error:
        problem = f"cannot listen on {address}: {_cause(error)}"
        if listen is not None:
            raise LedgerError(f"{problem}. Choose another address with --listen") from error
        log.warning("%s; going on without HTTP. Choose another address with --listen", problem)
        return []
    access.on_loopback = all(ip_address(each.getsockname()[0]).is_loopback for each in listeners)
    host, port = listeners[0].getsockname()[:2]
    host = socket.gethostname() if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
    access.bound_url = f"http://{host}:{port}"
    log.info("serving pages, the API and /metrics at http://%s:%d/", host, port)
    return listeners


def _cause(error: Exception) -> str:
    number = getattr(error, "errno", None)
    if number == errno.EADDRINUSE:
        return "the port is already in use"
    return os.strerror(number) if number and number > 0 else str(getattr(error, "strerror", None) or error)
