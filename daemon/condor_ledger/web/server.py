"""Listening for HTTP."""

import errno
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ipaddress import ip_address

from aiohttp import web

from condor_ledger.config import DEFAULT_LISTEN, split_listen
from condor_ledger.errors import LedgerError
from condor_ledger.web.access import ACCESS

log = logging.getLogger(__name__)


@asynccontextmanager
async def serving(application: web.Application, listen: str | None) -> AsyncIterator[None]:
    """An address that was asked for must be free. The default may be another user's daemon's."""
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await _listen(runner, listen)
        yield
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, listen: str | None) -> None:
    address = listen or DEFAULT_LISTEN
    try:
        await web.TCPSite(runner, *split_listen(address)).start()
    except (OSError, UnicodeError) as error:
        problem = f"cannot listen on {address}: {_cause(error)}"
        if listen is not None:
            raise LedgerError(f"{problem}. Choose another address with --listen") from error
        log.warning("%s; going on without HTTP. Choose another address with --listen", problem)
    else:
        runner.app[ACCESS].on_loopback = all(ip_address(bound[0]).is_loopback for bound in runner.addresses)
        host, port = runner.addresses[0][:2]
        host = (
            socket.gethostname() if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
        )
        runner.app[ACCESS].bound_url = f"http://{host}:{port}"
        log.info("serving pages, the API and /metrics at http://%s:%d/", host, port)


def _cause(error: Exception) -> str:
    number = getattr(error, "errno", None)
    if number == errno.EADDRINUSE:
        return "the port is already in use"
    return os.strerror(number) if number and number > 0 else str(getattr(error, "strerror", None) or error)
