"""Running the query commands of accounts that cannot open the database.

Each runs in a child process, cli/remote_child.py, so it takes neither the daemon's time nor its memory, and
has the caller's time zone. Only a few run at once, and the rest wait their turn. A child ends when its
caller hangs up or stops taking the answer, as it may hold a snapshot that keeps the write-ahead log growing.
It also ends when it has worked for `query_timeout` and printed nothing. That is counted in processor time, as
a child has a low priority and must not be blamed for a busy host.
"""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

import msgspec
from aiohttp import web

from condor_ledger.errors import UsageError
from condor_ledger.processes import kill
from condor_ledger.web.access import ACCESS
from condor_ledger.web.command_protocol import (
    BEAT_SECONDS,
    CONTENT_TYPE,
    HEADER,
    ROUTE,
    Invocation,
    Kind,
    Task,
    frame,
)
from condor_ledger.web.connections import ANSWER_SECONDS, CONNECTIONS, REQUEST_SECONDS
from condor_ledger.web.queries import QUERIES, QueryTooSlow, stopped_after

_AT_ONCE = 6
_AT_ONCE_FOR_A_PEER = 2
_LONGEST_SECONDS = 900
_LOOK_SECONDS = 0.25


class RemoteCommands:
    def __init__(self, database: Path, config: Path | None) -> None:
        self._database = os.fsencode(database)
        self._config = None if config is None else os.fsencode(config.absolute())
        self._semaphore = asyncio.Semaphore(_AT_ONCE)
        self._semaphores_by_peer: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def routes(self) -> list[web.RouteDef]:
        return [web.post(ROUTE, self._answer)]

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        task = Task(
            await _read_invocation(request), self._database, self._config, request.app[ACCESS].only(request)
        )
        peer = request.app[CONNECTIONS].peer_of(request)
        of_peer = self._semaphores_by_peer.setdefault(peer, asyncio.Semaphore(_AT_ONCE_FOR_A_PEER))
        response = web.StreamResponse(headers={"Content-Type": CONTENT_TYPE, "X-Accel-Buffering": "no"})
        frames: asyncio.Queue[bytes | None] = asyncio.Queue(1)
        work = asyncio.create_task(self._run(task, of_peer, frames, request.app[QUERIES].timeout))
        try:
            await response.prepare(request)
            while content := await _next_frame(frames):
                async with asyncio.timeout(ANSWER_SECONDS):
                    await response.write(content)
        except (TimeoutError, ConnectionError):
            if request.transport is not None:
                request.transport.abort()
        finally:
            work.cancel()
        return response

    async def _run(
        self, task: Task, of_peer: asyncio.Semaphore, frames: asyncio.Queue[bytes | None], limit: float
    ) -> None:
        problem = None
        try:
            async with of_peer, self._semaphore, asyncio.timeout(_LONGEST_SECONDS):
                await _relay(task, frames, limit)
        except QueryTooSlow as error:
            problem = str(error)
        except TimeoutError:
            problem = f"the daemon stopped the command after {_LONGEST_SECONDS // 60} minutes; narrow it"
        except (OSError, asyncio.IncompleteReadError):
            problem = "the daemon could not run the command to its end; its host may be short of memory"
        if problem:
            await frames.put(frame(Kind.STDERR, f"condor-ledger: {problem}\n".encode()))
            await frames.put(frame(Kind.EXIT, b"\1"))
        await frames.put(None)


async def _read_invocation(request: web.Request) -> Invocation:
    if request.content_type != "application/json":  # which a web page elsewhere cannot make a browser send
        raise UsageError("this address is for the condor-ledger command, which posts JSON")
    try:
        async with asyncio.timeout(REQUEST_SECONDS):
            return msgspec.json.decode(await request.read(), type=Invocation)
    except TimeoutError:
        raise web.HTTPRequestTimeout from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"the command was not understood: {error}") from error


async def _relay(task: Task, frames: asyncio.Queue[bytes | None], limit: float) -> None:
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "condor_ledger.cli.remote_child"),
        stdin=PIPE,
        stdout=PIPE,
        start_new_session=True,
    )
    assert child.stdin
    assert child.stdout
    try:
        child.stdin.write(msgspec.json.encode(task))
        child.stdin.close()
        kind = None
        while kind != Kind.EXIT:
            header = await _next_header(child.pid, child.stdout, limit)
            kind, length = HEADER.unpack(header)
            await frames.put(header + await child.stdout.readexactly(length))
        await child.wait()
    finally:
        kill(child)
        await child.communicate()  # its pipe is closed only once it has been read to the end


async def _next_header(pid: int, output: asyncio.StreamReader, limit: float) -> bytes:
    began = _processor_seconds(pid)
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_SECONDS):
                return await output.readexactly(HEADER.size)
        if _processor_seconds(pid) - began > limit:
            raise QueryTooSlow(stopped_after(limit))


def _processor_seconds(pid: int) -> float:
    """0 once it has ended, and on a system with no /proc."""
    try:
        user, system = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[11:13]
    except (OSError, ValueError):
        return 0
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


async def _next_frame(frames: asyncio.Queue[bytes | None]) -> bytes | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(BEAT_SECONDS):
            return await frames.get()
    return frame(Kind.BEAT)
