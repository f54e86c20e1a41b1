"""A long scan of the schedd's history, through `condor_history`.

The bindings do not suit it: they hold a whole answer in memory, keep every other call waiting meanwhile,
and cannot ask past HISTORY_HELPER_MAX_HISTORY, since each query starts again at the newest ad.
"""

import asyncio
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncGenerator, Sequence

from condor_ledger.durations import format_limit
from condor_ledger.events.model import AdKind, HistoryAd
from condor_ledger.processes import kill
from condor_ledger.schedd.client import ScheddUnavailable, last_words
from condor_ledger.schedd.history_queries import from_lines
from condor_ledger.schedd.messages import HistoryAds

_ALL = str(2**31 - 1)
_CHUNK_BYTES = 64 << 10
_LONGEST_AD = 1 << 20


class ToolUnusable(ScheddUnavailable):
    """It is not installed, or it failed before its first ad."""


async def scan(
    source: HistoryAds, kind: AdKind, named: Sequence[str], timeout: float
) -> AsyncGenerator[HistoryAd]:
    """All ads, newest first, with the schedd and projection of `source`. Closing it ends the scan."""
    tool = await _start(source, kind)
    assert tool.stdout
    assert tool.stderr
    complaint, has_answered = asyncio.create_task(last_words(tool.stderr)), False
    try:
        async for text in _texts(tool.stdout, timeout):
            has_answered = True
            if ad := from_lines(text.decode(errors="replace").split("\n"), named, kind):
                yield ad
        if await tool.wait():
            failure = ScheddUnavailable if has_answered else ToolUnusable
            raise failure(f"condor_history failed: {await complaint}")
    finally:
        kill(tool)
        await tool.stdout.read()  # `wait` needs the pipes drained
        await tool.wait()
        await complaint


async def _start(source: HistoryAds, kind: AdKind) -> Process:
    try:
        # With -name it asks the schedd, and does not open the files.
        return await asyncio.create_subprocess_exec(
            *("condor_history", "-name", source.schedd_name, *(["-epochs"] if kind is AdKind.EPOCH else [])),
            *("-scanlimit", _ALL, "-long", "-attributes", ",".join(source.projection)),
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise ToolUnusable(f"cannot run condor_history: {error.strerror}") from None


async def _texts(output: asyncio.StreamReader, timeout: float) -> AsyncGenerator[bytes]:
    """An empty line ends each ad. One that is too long is passed over, as it is in the files."""
    rest, is_too_long = b"", False
    while chunk := await _read(output, timeout):
        *texts, rest = (rest + chunk).split(b"\n\n")
        for text in texts:
            if not is_too_long:
                yield text
            is_too_long = False
        if len(rest) > _LONGEST_AD:
            rest, is_too_long = rest[-1:], True


async def _read(output: asyncio.StreamReader, timeout: float) -> bytes:
    await asyncio.sleep(0)  # a read from a full buffer would give no other task a turn
    try:
        async with asyncio.timeout(timeout):
            return await output.read(_CHUNK_BYTES)
    except TimeoutError:
        raise ScheddUnavailable(f"condor_history was silent for {format_limit(timeout)}") from None
