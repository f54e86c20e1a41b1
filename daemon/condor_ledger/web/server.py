"""Listening for HTTP: on a port, and on the socket that other accounts' commands use."""

import asyncio
import errno
import grp
import logging
import os
import socket
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError

from condor_ledger.config import DEFAULT_LISTEN, split_listen
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.web.access import ACCESS, Access
from condor_ledger.web.command_protocol import short_name
from condor_ledger.web.connections import CONNECTIONS

log = logging.getLogger(__name__)
# A client that speaks no HTTP is answered with 400, and is no news for the administrator.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))

_IPV6 = Path("/proc/net/if_inet6")  # /etc/hosts names ::1 also where it is turned off
_BACKLOG = 1024  # connections that wait in the kernel, where they take no descriptor


@asynccontextmanager
async def serving(
    application: web.Application, listen: str | None, sockets: Sequence[Path]
) -> AsyncIterator[None]:
    """An address that was asked for must be free. The default may be another user's daemon's."""
    runner = web.AppRunner(
        application, access_log=None, logger=log, shutdown_timeout=1, handler_cancellation=True
    )
    await runner.setup()
    assert runner.server is not None
    connections = application[CONNECTIONS]
    async with AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        access, held = application[ACCESS], stack.enter_context(ExitStack())
        listeners = [*_listen_locally(access, sockets, held), *_listen(access, listen, held)]
        for listener in listeners:
            listener.setblocking(False)
        work = [connections.close_overdue(), *(connections.accept(each, runner.server) for each in listeners)]
        tasks = [asyncio.create_task(each) for each in (*work, _announce_token(access))]
        stack.push_async_callback(asyncio.wait, tasks)
        for task in tasks:
            stack.callback(task.cancel)
        yield


async def _announce_token(access: Access) -> None:
    while not (reason := access.private_because()):  # a private log can turn up at any time
        await asyncio.sleep(1)
    # A journal or a file has other readers, and is kept.
    shows_link = sys.stderr.isatty() and access.base_url()
    how = f"open {access.link()}" if shows_link else "`condor-ledger link` prints the link"
    log.info("pages and the API need a token, as %s; %s", reason, how)


def _listen_locally(access: Access, paths: Sequence[Path], held: ExitStack) -> Iterator[socket.socket]:
    """The kernel keeps those who are not in `read_group` from connecting."""
    for path in paths:
        listener = held.enter_context(socket.socket(socket.AF_UNIX))
        try:
            path.unlink(missing_ok=True)  # a killed daemon left it, as we hold the database's lock
            with short_name(path) as name:
                listener.bind(name)
            held.callback(_remove, path)
            if access.read_group is not None:
                _give_to_group(path, access.read_group)
            path.chmod(0o666 if access.read_group is None else 0o660)
            listener.listen(_BACKLOG)
        except OSError as error:
            log.warning("cannot listen on %s: %s; other accounts cannot ask there", path, _cause(error))
        else:
            yield listener


def _give_to_group(path: Path, name: str) -> None:
    try:
        os.chown(path, -1, grp.getgrnam(name).gr_gid)
    except KeyError:
        raise UsageError(f"read_group: there is no group {name!r} on this host") from None
    except OSError as error:
        raise LedgerError(
            f"cannot give {path} to read_group: {error.strerror}. This account must be in that group"
        ) from error


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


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
