"""Calls to the schedd through a child process, which is killed and replaced when it hangs."""

import asyncio
import sys
from asyncio.subprocess import PIPE, Process
from typing import Self, TypeVar

import msgspec

from condor_ledger.durations import format_limit
from condor_ledger.errors import LedgerError
from condor_ledger.events.model import Attributes
from condor_ledger.pipes import LENGTH, framed
from condor_ledger.processes import kill
from condor_ledger.schedd import messages
from condor_ledger.schedd.guard import Guard

R = TypeVar("R")

_DECODER = msgspec.msgpack.Decoder(messages.Reply)
_LAST_WORDS_BYTES = 2000
_MOST_ADS_FOR_ONE_CHILD = 5000  # it never gives back the 2 KB that each took
_START_SECONDS = 10  # for importing the bindings on a busy host


class ScheddUnavailable(LedgerError):
    """A call failed. If it was to change something, it may have done so all the same."""


class CallFailed(ScheddUnavailable):
    def __init__(self, reason: str) -> None:
        super().__init__(f"the call to the schedd failed: {reason}")
        self.reason = reason  # in the bindings' words


class ScheddClient:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._child: Process | None = None
        self._last_words: asyncio.Task[str] | None = None
        self._lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._end_child()

    async def configuration(self) -> messages.Configuration:
        # It is the shadows that write the epoch history.
        names = ("EVENT_LOG", "SCHEDD.HISTORY", "SHADOW.JOB_EPOCH_HISTORY")
        settings = await self.settings(names)
        return messages.Configuration(settings.found, *map(settings.values.get, names))

    async def time(self) -> int | None:
        """By the schedd's clock."""
        return (await self._call(messages.ReadTime(), messages.Time)).seconds

    async def query(
        self, constraint: str, attributes: tuple[str, ...], with_logs: bool = False
    ) -> messages.Queue:
        return await self._call(messages.Query(constraint, attributes, with_logs), messages.Queue)

    async def act(
        self, action: messages.JobAction, guard: Guard, reason: str, subcode: int
    ) -> messages.Totals:
        return await self._call(messages.Act(action, guard, reason, subcode), messages.Totals)

    async def max_releases(self) -> int | None:
        return (await self._call(messages.ReadReleaseLimit(), messages.ReleaseLimit)).most

    async def edit(self, guard: Guard, values: Attributes) -> messages.Edited:
        return await self._call(messages.Edit(guard, values), messages.Edited)

    async def require_also(self, guard: Guard, clause: str) -> messages.Edited:
        return await self._call(messages.RequireAlso(guard, clause), messages.Edited)

    async def find_room(self, cluster: int, proc: int, costs: dict[str, float]) -> messages.Room:
        return await self._call(messages.FindRoom(cluster, proc, costs), messages.Room)

    async def hand_over(self, waiting: Guard, victims: dict[str, Guard]) -> messages.HandedOver:
        return await self._call(messages.HandOver(waiting, victims), messages.HandedOver)

    async def restrict(self, expression: str | None) -> messages.Restricted:
        return await self._call(messages.Restrict(expression), messages.Restricted)

    async def settings(self, names: tuple[str, ...]) -> messages.Settings:
        return await self._call(messages.ReadSettings(names), messages.Settings)

    async def inspect(self, names: tuple[str, ...], account: str) -> messages.Inspection:
        return await self._call(messages.InspectSchedd(names, account), messages.Inspection)

    async def find_job(self, constraint: str) -> messages.FoundJob:
        return await self._call(messages.FindJob(constraint), messages.FoundJob)

    async def history(self, request: messages.ReadHistory) -> messages.HistoryAds:
        return await self._call(request, messages.HistoryAds)

    async def _call(self, request: messages.Request, expected: type[R]) -> R:
        async with self._lock:
            try:
                async with asyncio.timeout(self.timeout + (_START_SECONDS if self._child is None else 0)):
                    reply = await self._exchange(request)
            except TimeoutError:
                await self._end_child()
                raise ScheddUnavailable(
                    f"the schedd did not answer within {format_limit(self.timeout)}"
                ) from None
            except (asyncio.IncompleteReadError, OSError) as error:
                raise ScheddUnavailable(
                    f"HTCondor's library gave up: {await self._end_child() or error}"
                ) from None
            except asyncio.CancelledError:
                await self._end_child()  # its reply would be taken for that of the next call
                raise
            if (
                isinstance(reply, messages.Queue | messages.HistoryAds)
                and len(reply.ads) > _MOST_ADS_FOR_ONE_CHILD
            ):
                await self._end_child()
        if isinstance(reply, messages.Failure):
            raise CallFailed(reply.message)
        assert isinstance(reply, expected)
        return reply

    async def _exchange(self, request: messages.Request) -> object:
        if self._child is not None and self._child.returncode is not None:
            await self._end_child()
        child = self._child or await self._start_child()
        assert child.stdin
        assert child.stdout
        child.stdin.write(framed(request))
        await child.stdin.drain()
        (length,) = LENGTH.unpack(await child.stdout.readexactly(LENGTH.size))
        return _DECODER.decode(await child.stdout.readexactly(length))

    async def _start_child(self) -> Process:
        # -P: the working directory may be a user's. A session of its own keeps Ctrl-C from it.
        self._child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "condor_ledger.schedd.child"),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
        assert self._child.stderr
        self._last_words = asyncio.create_task(last_words(self._child.stderr))
        return self._child

    async def _end_child(self) -> str:
        """Returns the end of what it wrote to standard error."""
        child, words, self._child = self._child, self._last_words, None
        if child is None or words is None:
            return ""
        kill(child)
        assert child.stdout
        await child.stdout.read()  # `wait` needs the pipes drained
        await child.wait()
        return await words


async def last_words(stream: asyncio.StreamReader) -> str:
    tail = b""
    while chunk := await stream.read(65536):
        tail = (tail + chunk)[-_LAST_WORDS_BYTES:]
    return " ".join(tail.decode(errors="replace").split())
