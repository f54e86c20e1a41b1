"""The history as the schedd tells it, for a daemon that cannot read the files.

The schedd reads its files backwards only, and ads have no number. Their dates are no guide, as a job can be
left in the queue for days and its owner can edit them. So a position is marked by the last few ads before it,
and the news is whatever comes above those. If they never come, they were rotated away and all is news.
"""

import logging
import tempfile
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Sequence
from contextlib import aclosing
from typing import IO

import msgspec

from condor_ledger.events.model import AdKind, HistoryAd
from condor_ledger.schedd import history_tool
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.messages import HistoryAds, ReadHistory

log = logging.getLogger(__name__)

Key = tuple[int, int, int]  # cluster, proc and time

_MARKED_ADS = 3  # one is too few: on_exit_hold writes two ads for a run within a second
_PAGE = 500
_GLANCES = (8, 64, _PAGE)  # the schedd stops reading once it has this many
_MOST_WITHOUT_TOOL = 10_000
_SCAN_LIMIT = "HISTORY_HELPER_MAX_HISTORY"
_PAGES = msgspec.msgpack.Decoder(list[HistoryAd])


class AskedHistory:
    def __init__(self, client: ScheddClient, kind: AdKind, marker: bytes) -> None:
        self._client, self._kind = client, kind
        self._marked = _read_marker(marker)  # newest first

    async def news(self, named: Sequence[str]) -> AsyncIterator[tuple[list[HistoryAd], bytes]]:
        """Pages of the ads not yet given, oldest first, each with the marker from which to go on after it."""
        for most in _GLANCES:
            answer = await self._ask(named, most)
            is_all = answer.count < most
            if (news := _above(self._marked, answer.ads, is_all)) is not None or not answer.count:
                if news:
                    yield self._give(news)
                return
            if is_all or not self._marked:
                break
        async with aclosing(self._long_news(answer, named)) as pages:
            async for page in pages:
                yield self._give(page)

    async def _ask(self, named: Sequence[str], most: int) -> HistoryAds:
        return await self._client.history(ReadHistory(self._kind, tuple(named), most))

    def _give(self, newest_first: list[HistoryAd]) -> tuple[list[HistoryAd], bytes]:
        self._marked = [*map(_key, newest_first[:_MARKED_ADS]), *self._marked][:_MARKED_ADS]
        return newest_first[::-1], msgspec.json.encode(self._marked)

    async def _long_news(self, source: HistoryAds, named: Sequence[str]) -> AsyncGenerator[list[HistoryAd]]:
        """The oldest must be given first, and comes last, so the pages wait in a file."""
        try:
            with tempfile.TemporaryFile() as file:
                async with aclosing(self._scan(source, named)) as ads:
                    places = await _write_pages(_until(self._marked, ads), file)
                for offset, length in reversed(places):
                    file.seek(offset)
                    yield _PAGES.decode(file.read(length))
        except OSError as error:
            raise ScheddUnavailable(f"its history does not fit a temporary file: {error.strerror}") from None

    async def _scan(self, source: HistoryAds, named: Sequence[str]) -> AsyncGenerator[HistoryAd]:
        try:
            async with aclosing(history_tool.scan(source, self._kind, named, self._client.timeout)) as ads:
                async for ad in ads:
                    yield ad
        except history_tool.ToolUnusable as error:
            for ad in await self._scan_without_tool(named, error):
                yield ad

    async def _scan_without_tool(self, named: Sequence[str], why: Exception) -> list[HistoryAd]:
        answer = await self._ask(named, _MOST_WITHOUT_TOOL)
        if _above(self._marked, answer.ads, is_all=True) is None:
            limit = ((await self._client.inspect((_SCAN_LIMIT,), "")).values or {}).get(_SCAN_LIMIT)
            if answer.count == _MOST_WITHOUT_TOOL or str(answer.count) == limit:
                log.warning("only the newest %d ads of the schedd's history were read: %s", answer.count, why)
        return answer.ads


def _read_marker(marker: bytes) -> list[Key]:
    try:
        return msgspec.json.decode(marker, type=list[Key])
    except msgspec.DecodeError:
        return []


def _key(ad: HistoryAd) -> Key:
    return ad.cluster, ad.proc, ad.time


def _above(marked: list[Key], ads: list[HistoryAd], is_all: bool) -> list[HistoryAd] | None:
    """None if the marked ads are not among these. The older of them may have been rotated away."""
    keys = [_key(ad) for ad in ads]
    for index in range(len(keys) if marked else 0):
        found = keys[index : index + len(marked)]
        if found == (marked[: len(found)] if is_all else marked):
            return ads[:index]
    return None


async def _until(marked: list[Key], ads: AsyncIterator[HistoryAd]) -> AsyncIterator[HistoryAd]:
    window: deque[HistoryAd] = deque()
    async for ad in ads:
        window.append(ad)
        if len(window) >= len(marked):
            if marked == [_key(each) for each in window]:
                return
            yield window.popleft()
    last = _above(marked, list(window), is_all=True)
    for ad in window if last is None else last:
        yield ad


async def _write_pages(ads: AsyncIterator[HistoryAd], file: IO[bytes]) -> list[tuple[int, int]]:
    """Returns the offset and length of each."""
    places, page = [], []
    async for ad in ads:
        page.append(ad)
        if len(page) == _PAGE:
            places.append((file.tell(), file.write(msgspec.msgpack.encode(page))))
            page = []
    if page:
        places.append((file.tell(), file.write(msgspec.msgpack.encode(page))))
    return places


_SLACK_SECONDS = 600  # for a clock that was set back, and for shadows that write out of turn
_OLD_ADS_TO_PASS = 200
_JOBS_AT_ONCE = 1000  # the constraint goes onto the command line of the schedd's helper


async def ads_of_jobs(
    client: ScheddClient, jobs: Collection[tuple[int, int]], since: int, named: Sequence[str]
) -> list[HistoryAd]:
    """The epoch ads written since these jobs were last seen in the queue, and their final ads."""
    ordered, before, ads = sorted(jobs), since - _SLACK_SECONDS, list[HistoryAd]()
    until = f"EpochWriteDate < {before}"  # the shadow adds it last, so it is not the owner's
    for start in range(0, len(ordered), _JOBS_AT_ONCE):
        some = set(ordered[start : start + _JOBS_AT_ONCE])
        # The final ads first: by then, the epoch ads of those jobs have all been written.
        ads += await _final_ads(client, some, before, tuple(named))
        ads += (await client.history(ReadHistory(AdKind.EPOCH, tuple(named), -1, _one_of(some), until))).ads
    return ads[::-1]


async def _final_ads(
    client: ScheddClient, jobs: set[tuple[int, int]], before: int, named: tuple[str, ...]
) -> list[HistoryAd]:
    """A final ad does not say when it was written, and one with old dates can be new.

    So if the scan to the first old ad misses a job, a second goes on until it has passed many.
    """
    old = f"EnteredCurrentStatus < {before}"
    ads = (await client.history(ReadHistory(AdKind.FINAL, named, len(jobs), _one_of(jobs), old))).ads
    if missing := jobs - {(ad.cluster, ad.proc) for ad in ads}:
        either = f'{_one_of(missing)} || ({old} && unparse(LeaveJobInQueue) == "false")'
        further = await client.history(
            ReadHistory(AdKind.FINAL, named, len(missing) + _OLD_ADS_TO_PASS, either)
        )
        ads += [ad for ad in further.ads if (ad.cluster, ad.proc) in missing]
    return ads


def _one_of(jobs: Collection[tuple[int, int]]) -> str:
    """Unlike `constraint_for`, it matches no other job, which would count towards the limit of a query."""
    numbers = ",".join(str(cluster * 2**32 + proc) for cluster, proc in jobs)
    return f"member(ClusterId * {2**32} + ProcId, {{{numbers}}})"
