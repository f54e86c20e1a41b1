"""Accepting connections, so that no client can take the descriptors or the time that reading needs.

Connections are accepted one at a time, and only a share of the process's descriptors goes to them. When
that is used up, the peer that has the most loses the one that has been idle for longest. So a new
connection always gets in, and a scrape is answered however many others are held open. A peer is an account
on the local socket and an address over TCP, where all of loopback is one peer: a local account that keeps
asking for slow pages can cut off another's page there, but no other account's command.
"""

import asyncio
import logging
import resource
import socket
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from ipaddress import ip_address

from aiohttp import web
from msgspec import Struct

from condor_ledger.web.command_protocol import account_at

log = logging.getLogger(__name__)

_MOST = 128
_SHARE_OF_DESCRIPTORS = 8
REQUEST_SECONDS = 10  # for a new connection to send a whole request
ANSWER_SECONDS = 30  # to take an answer, and to send the next request
_PAUSE_SECONDS = 0.002  # between requests, so that a flood of them leaves turns for the other tasks


class _OpenConnection(Struct):
    socket: socket.socket
    peer: str
    active_at: float
    allowed: float | None = REQUEST_SECONDS  # None while we are the ones to be waited for


class Connections:
    def __init__(self) -> None:
        self._most = min(_MOST, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // _SHARE_OF_DESCRIPTORS)
        self._open: dict[asyncio.BaseTransport, _OpenConnection] = {}
        self._lock = asyncio.Lock()

    async def accept(self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                accepted, address = await loop.sock_accept(listener)
                connection = _OpenConnection(accepted, _peer(accepted, address), time.monotonic())
                self._make_room()
                transport, _ = await loop.connect_accepted_socket(protocol, accepted)
                self._open[transport] = connection
            except OSError as error:
                log.warning("cannot accept a connection: %s", error.strerror)
                await asyncio.sleep(0.1)

    async def close_overdue(self) -> None:
        while True:
            await asyncio.sleep(1)
            for transport, connection in list(self._open.items()):
                if connection.allowed and time.monotonic() - connection.active_at > connection.allowed:
                    self._close(transport)

    @asynccontextmanager
    async def answering(self, request: web.Request) -> AsyncIterator[None]:
        self._allow(request, None)
        try:
            async with self._lock:
                await asyncio.sleep(_PAUSE_SECONDS)
            yield
        finally:
            self._allow(request, ANSWER_SECONDS)

    def peer_of(self, request: web.Request) -> str:
        connection = request.transport and self._open.get(request.transport)
        return connection.peer if connection else ""

    def _allow(self, request: web.Request, seconds: float | None) -> None:
        if request.transport and (connection := self._open.get(request.transport)):
            connection.active_at, connection.allowed = time.monotonic(), seconds

    def _make_room(self) -> None:
        # A transport that is closing keeps its descriptor until the client has taken all that was written.
        self._open = {transport: each for transport, each in self._open.items() if each.socket.fileno() >= 0}
        if len(self._open) >= self._most:
            ((peer, _),) = Counter(each.peer for each in self._open.values()).most_common(1)
            log.warning("too many connections are open, so the quietest of those from %s is closed", peer)
            own = [transport for transport, each in self._open.items() if each.peer == peer]
            idle = [transport for transport in own if self._open[transport].allowed]
            # Where nearly all are being answered, the idle ones are newcomers that have yet to ask.
            own = idle if len(idle) > len(own) // 4 else own
            self._close(min(own, key=lambda transport: self._open[transport].active_at))

    def _close(self, transport: asyncio.BaseTransport) -> None:
        if self._open.pop(transport).socket.fileno() >= 0 and isinstance(transport, asyncio.Transport):
            transport.abort()


CONNECTIONS = web.AppKey("connections", Connections)


def _peer(accepted: socket.socket, address: tuple[str, int]) -> str:
    if accepted.family == socket.AF_UNIX:
        return f"uid {account_at(accepted)}"
    return "this host" if ip_address(address[0]).is_loopback else address[0]
