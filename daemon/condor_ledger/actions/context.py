"""What judging and acting both work with."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.reading import Reading
from condor_ledger.ingest.reconciling import Reconciler
from condor_ledger.record.model import Job
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.work import Speeds
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.messages import QueueAd
from condor_ledger.store.switches import Switches

NO_SCHEDD = "there is no schedd to ask: HTCondor is not set up here, or queue.reconcile is off"

_CATCH_UP_SECONDS = 0.5
_RECENT_SECONDS = 1


class Context:
    def __init__(
        self,
        pipeline: Pipeline,
        reading: Reading,
        reconciler: Reconciler | None,
        client: ScheddClient,
        clock: Callable[[], float],
    ) -> None:
        self.pipeline, self.reading, self.reconciler = pipeline, reading, reconciler
        self.client, self.clock = client, clock
        self.engine = Engine([], Speeds(None))
        self.switches = Switches(pipeline.database.path)
        self.jobs: dict[str, Job] = {}  # those in the queue, by key
        self._turn = asyncio.Lock()
        self._failures, self._last_failure = 0, ""
        pipeline.listeners.append(self._on_change)

    def _on_change(self, jobs: list[Job], lapsed: list[str]) -> None:
        for job in jobs:
            self.engine.speeds.learn(job.attempts[-2:])
            if job.in_queue:
                self.jobs[job.key] = job
            else:
                self.jobs.pop(job.key, None)
        for key in lapsed:
            self.jobs.pop(key, None)

    async def caught_up(self, keys: Sequence[str]) -> list[str]:
        """Those of these jobs whose logs are read up to now. One owner's flood delays nobody else's."""
        now = self.clock()
        histories = {key: self.pipeline.history(self.jobs[key]) if key in self.jobs else None for key in keys}
        logs = {log for history in histories.values() for log in self.reading.logs_of(history)}
        await self.reading.catch_up(logs, _CATCH_UP_SECONDS)
        read_until = {key: self.reading.caught_up_at(history) for key, history in histories.items()}
        return [
            key
            for key, time in read_until.items()
            if time is not None
            and (time >= now - _RECENT_SECONDS or not self.reading.logs_of(histories[key]))
        ]

    @asynccontextmanager
    async def turn_at_schedd(self) -> AsyncIterator[None]:
        """Inside it a call goes out at once. Those who waited behind a call that failed share its
        failure, or a hung schedd would cost each of them a time-out in turn.
        """
        failures = self._failures
        async with self._turn:
            if self._failures != failures:
                raise ScheddUnavailable(self._last_failure)
            try:
                yield
            except ScheddUnavailable as error:
                self._failures, self._last_failure = failures + 1, str(error)
                raise

    async def ads_of(self, keys: Sequence[str]) -> dict[str, QueueAd]:
        """Fresh ads of those of these jobs that the local schedd holds."""
        if self.reconciler is None:
            raise ScheddUnavailable(NO_SCHEDD)
        ids = {key: (job.cluster, job.proc) for key in keys if (job := self.jobs.get(key))}
        async with self.turn_at_schedd():
            ads = await self.reconciler.fetch(set(ids.values()), self.client)
        return {
            key: ads[job_id]
            for key, job_id in ids.items()
            if job_id in ads and key in self.jobs and self.reconciler.holds(self.jobs[key], ads[job_id])
        }
