"""Following HTCondor's history beside the logs: from its files, or where those cannot be read, by asking.

How it works. The history has a follower of its own, so that years of it hold up neither a live event nor a
rule. It starts once the logs' backlog is read, and rests between its commits. HTCondor writes an ad about
when it logs the same ending, so the logs are read up to now before recent ads are stored. The record would
come out the same in any order, but the counters take an ending as it is first told. For the same reason an
attempt that seems to have vanished is not counted until every history has been read up to that moment.

What it assumes. The schedd writes a job's final ad before the job leaves the queue.

How it can fail. If the history can be neither read nor asked for, jobs that leave with no last event are
called gone without it.
"""

import asyncio
import logging
import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from condor_ledger.events.model import AdKind, Event
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.read_loop import ReadLoop
from condor_ledger.pacing import Pace
from condor_ledger.record.model import Job
from condor_ledger.record.observations import WIND_DOWN_SECONDS
from condor_ledger.schedd.asked_history import AskedHistory, ads_of_jobs
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.store.files import ASKED_LOGS, history_as_file
from condor_ledger.store.meta import HISTORY_SINCE, save_meta
from condor_ledger.tail.follower import Follower
from condor_ledger.tail.model import Batch, LogFile, LogStatus

log = logging.getLogger(__name__)

_PACE = Pace(rest_per_working_second=1, longest_rest=1)
_CATCH_UP_SECONDS = 5
_NEARLY_READ_BYTES = 4 << 20
_LONGEST_WAIT_FOR_LOGS = 30


class HistoryReader:
    def __init__(
        self,
        pipeline: Pipeline,
        read_loop: ReadLoop,
        follower: Follower,
        client: ScheddClient | None,
        clock: Callable[[], float],
        own: Mapping[AdKind, str],
    ) -> None:
        """`own` has the local schedd's files, if they are followed. With no client, it is never asked."""
        self._pipeline, self._read_loop, self._follower = pipeline, read_loop, follower
        self._client, self._clock = client, clock
        self._own = {kind: os.path.realpath(path) for kind, path in own.items()}
        self._status: Mapping[str, LogStatus] = {}
        self._followed: set[str] | None = None
        self._asked: dict[AdKind, AskedHistory] = {}
        self._answered: dict[AdKind, float] = {}  # when each was last asked for and read to its end
        self._named: Sequence[str] = ()
        self._interval = self._last_asked_at = 0.0
        self._refusal: str | None = None
        self._progress, self._asking = asyncio.Condition(), asyncio.Lock()
        pipeline.history_read_until = self._read_until()

    @property
    def follows_schedd(self) -> bool:
        """Whether it reads of all the local schedd's jobs."""
        return bool(self._own)

    def configure(self, interval: float, attributes: Sequence[str]) -> None:
        self._interval, self._named = interval, attributes
        self._follower.keep_attributes(attributes)

    async def run(self) -> None:
        if self._pipeline.history_since == math.inf:
            self._pipeline.history_since = since = int(self._clock())
            await self._pipeline.database.commit([save_meta(HISTORY_SINCE, since)])
        await self._read_loop.wait_for_backlog()
        async with self._follower, asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_asking())
            while True:
                await self._step()

    async def _step(self) -> None:
        await self._store(await self._follower.read())
        self._status = dict(self._follower.status())
        self._pipeline.history_read_until = self._read_until()
        unread = {self._own[kind] for kind in self._kinds_to_ask() if not self._refusal}
        self._read_loop.other_problems = {
            name: each.problem for name, each in self._status.items() if each.problem and name not in unread
        }
        followed = {*self._status, *(ASKED_LOGS[kind] for kind in self._answered)}
        if followed != self._followed and self._follower.trusted_caught_up_at() is not None:
            self._followed = followed
            await self._pipeline.follow_only(followed, self._clock(), histories=True)
        async with self._progress:
            self._progress.notify_all()

    def _read_until(self) -> float:
        """A history that can be neither read nor asked for is not waited for."""
        if not self._follower.has_searched or any(map(self._is_far_behind, self._status)):
            return 0
        read = (each.caught_up_at or 0 for each in self._status.values() if each.trusted and not each.problem)
        asked = (self._answered.get(kind, 0) for kind in self._kinds_to_ask() if not self._refusal)
        return min([math.inf, *read, *asked])

    async def _store(self, batches: Sequence[Batch]) -> None:
        if not batches:
            return
        read_loop = self._read_loop
        latest = max((event.time for batch in batches for event in batch.events), default=0)
        if latest + WIND_DOWN_SECONDS >= (read_loop.trusted_caught_up_at or 0):
            await read_loop.catch_up(read_loop.logs_of(None), _LONGEST_WAIT_FOR_LOGS)
        read_loop.check_clock()
        began = self._clock()
        await self._pipeline.ingest(batches)
        await asyncio.sleep(_PACE.rest_after(self._clock() - began))

    def _kinds_to_ask(self) -> list[AdKind]:
        unreadable = (
            kind for kind, path in self._own.items() if (each := self._status.get(path)) and each.problem
        )
        return sorted(unreadable, reverse=True) if self._client else []

    async def _keep_asking(self) -> None:
        while True:
            async with self._progress:
                await self._progress.wait_for(self._kinds_to_ask)
            await self._ask()
            while (rest := self._last_asked_at + self._interval - self._clock()) > 0:  # a pass may have asked
                await asyncio.sleep(min(rest, self._interval))

    async def _ask(self) -> None:
        assert self._client is not None
        async with self._asking:
            self._last_asked_at = self._clock()
            for kind in self._kinds_to_ask():
                file = self._asked_file(kind)
                if kind not in self._asked:
                    log.info(
                        "%s, so the schedd is asked for that history", self._status[self._own[kind]].problem
                    )
                    self._asked[kind] = AskedHistory(self._client, kind, file.resume)
                try:
                    async for ads, marker in self._asked[kind].news(self._named):
                        await self._store([Batch(replace(file, resume=marker), list[Event](ads))])
                except ScheddUnavailable as error:
                    self._note_refusal(error)
                    return
                self._answered[kind] = self._last_asked_at
                self._refusal = None

    def _asked_file(self, kind: AdKind) -> LogFile:
        stored = self._pipeline.catalog.files_of(ASKED_LOGS[kind])
        return stored[0].position if stored else history_as_file(kind)

    def _note_refusal(self, error: ScheddUnavailable) -> None:
        if self._refusal != str(error):
            log.warning("cannot ask the schedd for its history: %s", error)
        self._refusal = str(error)

    async def look_for(self, jobs: Collection[Job]) -> bool:
        """Store what the history has of these jobs by now. False if that will take a while yet."""
        if self._own:
            return await self.catch_up()
        await self._ask_about(jobs)
        return True

    async def catch_up(self) -> bool:
        """Read the schedd's history up to now. False, and at once, while its past is still being read."""
        now = self._clock()
        if not self._own or any(self._is_far_behind(path) for path in self._own.values()):
            return False
        await self._follower.catch_up(self._own.values())

        def is_read() -> bool:
            logs = (self._status.get(path) for path in self._own.values())
            return all(each and (each.problem or (each.caught_up_at or 0) >= now) for each in logs)

        with suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS), self._progress:
                await self._progress.wait_for(is_read)
        if not is_read():
            return False
        if kinds := self._kinds_to_ask():
            if self._refusal is None and not self._answered.keys() >= set(kinds):
                return False  # the past is still being fetched
            await self._ask()
        return True

    def _is_far_behind(self, path: str) -> bool:
        status = self._status.get(path)
        return status is not None and not status.problem and status.lag_bytes > _NEARLY_READ_BYTES

    async def _ask_about(self, jobs: Collection[Job]) -> None:
        if self._client is None:
            return
        since = min(job.last_seen_at or job.first_seen_at for job in jobs)
        try:
            ads = await ads_of_jobs(
                self._client, [(job.cluster, job.proc) for job in jobs], since, self._named
            )
        except ScheddUnavailable as error:
            self._note_refusal(error)
            return
        batches = [Batch(self._asked_file(kind), [ad for ad in ads if ad.kind is kind]) for kind in AdKind]
        await self._store([batch for batch in batches if batch.events])
