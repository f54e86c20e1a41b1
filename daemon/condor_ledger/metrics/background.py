"""Metrics that take a look at the disk. They are worked out in the background, never in a scrape.

The reports' hourly sums are made here too, as they take the same kind of look.
"""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from prometheus_client.core import Metric

from condor_ledger.enforce.quarantine import Quarantines
from condor_ledger.ingest.counter_updates import ATTEMPTS
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.metrics.families import gauge, gauges
from condor_ledger.metrics.jobs import JobMetrics
from condor_ledger.pacing import Pace
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_model import FAILING_VERDICTS, Judged
from condor_ledger.reports.host_states import WINDOW_SECONDS
from condor_ledger.reports.host_verdicts import judge_hosts
from condor_ledger.reports.job_details import silent_keys
from condor_ledger.reports.usual import sum_in_advance
from condor_ledger.reports.window import Window
from condor_ledger.store.reader import open_for_queries

log = logging.getLogger(__name__)

_HOSTS_NAMED = 20
# The longest rest is short enough for verdicts, which also lapse as the window moves on.
_PACE = Pace(rest_per_working_second=200, shortest_rest=5, longest_rest=600)
_SUMMING_PACE = Pace(rest_per_working_second=400, shortest_rest=60, longest_rest=1800)
_FIRST_SUMMING_SECONDS = 5  # the start comes first
_STEPS_BETWEEN_LOOKS = 200_000


class _Suspect(NamedTuple):
    host: str
    verdict: str
    failures: int


class BackgroundMetrics:
    def __init__(
        self,
        pipeline: Pipeline,
        jobs: JobMetrics,
        quarantines: Quarantines,
        base_url: Callable[[], str],
        clock: Callable[[], float],
    ) -> None:
        self._pipeline, self._jobs, self._base_url, self._clock = pipeline, jobs, base_url, clock
        self._quarantines = quarantines
        self._size = _size_of(pipeline.database.path)
        self._suspects: Sequence[_Suspect] = ()
        self._taken_over = quarantines.judged
        self._judged_attempts, self._judged_at, self._rest = -1.0, 0.0, 0.0

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_judging_hosts())
            tasks.create_task(self._keep_finding_silent_jobs())
            tasks.create_task(self._keep_summing())

    async def _keep_summing(self) -> None:
        stamps: dict[int, int] = {}
        stopped = threading.Event()
        try:
            await asyncio.sleep(_FIRST_SUMMING_SECONDS)
            while True:
                began = time.monotonic()
                try:
                    stamps = await asyncio.to_thread(self._sum, stamps, stopped)
                except Exception as error:
                    log.warning("cannot sum up the last hours for the reports: %s", error)
                await asyncio.sleep(_SUMMING_PACE.rest_after(time.monotonic() - began))
        finally:
            stopped.set()  # the process waits for its threads

    def _sum(self, stamps: dict[int, int], stopped: threading.Event) -> dict[int, int]:
        with closing(open_for_queries(self._pipeline.database.path)) as db:
            db.set_progress_handler(stopped.is_set, _STEPS_BETWEEN_LOOKS)
            return sum_in_advance(db, self._clock(), stamps)

    async def _keep_finding_silent_jobs(self) -> None:
        while True:
            began = time.monotonic()
            try:
                self._jobs.note_silent(await asyncio.to_thread(self._find_silent_jobs, self._clock()))
            except Exception as error:
                log.warning("cannot tell which jobs have fallen silent: %s", error)
            await asyncio.sleep(_PACE.rest_after(time.monotonic() - began))

    def _find_silent_jobs(self, now: float) -> set[str]:
        with closing(open_for_queries(self._pipeline.database.path)) as db:
            return silent_keys(db, now)

    async def _keep_judging_hosts(self) -> None:
        while True:
            self._size = _size_of(self._pipeline.database.path)
            await self.judge_hosts_if_due()
            await asyncio.sleep(_PACE.shortest_rest)

    async def judge_hosts_if_due(self) -> None:
        """Quarantine judges them more often, so its verdicts serve while it has new ones."""
        now, attempts = self._clock(), sum(self._pipeline.counters.series(ATTEMPTS).values())
        rest = self._rest if attempts != self._judged_attempts else _PACE.longest_rest
        if (theirs := self._quarantines.judged) is not self._taken_over:
            self._suspects, self._taken_over = _suspects(theirs.failing), theirs
        elif abs(now - self._judged_at) >= rest:
            try:
                self._suspects = await asyncio.to_thread(self._judge_hosts, now)
            except Exception as error:  # a report is never worth the reading loop
                log.warning("cannot judge the hosts: %s", error)
            self._rest = _PACE.rest_after(self._clock() - now)
        else:
            return
        self._judged_attempts, self._judged_at = attempts, now

    def _judge_hosts(self, now: float) -> list[_Suspect]:
        with closing(open_for_queries(self._pipeline.database.path)) as db:
            return _suspects(judge_hosts(db, Filters(window=Window(now - WINDOW_SECONDS))))

    def collect(self) -> Iterator[Metric]:
        yield gauge("database_size_bytes", "The database file and its write-ahead log.", self._size)
        counts = Counter(row.verdict for row in self._suspects)
        text = "Hosts that are failing jobs now, going by the last six hours."
        yield gauges(
            "suspect_hosts", text, ["verdict"], {(verdict,): counts[verdict] for verdict in FAILING_VERDICTS}
        )
        named: dict[tuple[str, ...], float] = {}
        for row in self._suspects[:_HOSTS_NAMED]:
            host = row.host[:255]
            url = f"{self._base_url()}/hosts/{quote(host, safe='')}"
            named[host, row.verdict, url] = row.failures
        text = "Failed attempts on each of the worst suspect hosts in the last six hours."
        yield gauges("suspect_host_failures", text, ["host", "verdict", "url"], named)


def _suspects(judged: Mapping[str, Judged]) -> list[_Suspect]:
    suspects = [
        _Suspect(host, each.verdict, len(each.failures))
        for host, each in judged.items()
        if each.verdict in FAILING_VERDICTS
    ]
    return sorted(
        suspects, key=lambda each: (FAILING_VERDICTS.index(each.verdict), -each.failures, each.host)
    )


def _size_of(database: Path) -> int:
    try:
        return database.stat().st_size + Path(f"{database}-wal").stat().st_size
    except OSError:
        return 0
