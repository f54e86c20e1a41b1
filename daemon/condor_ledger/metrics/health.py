"""Metrics of the daemon's own work: reading, the database, the schedd and the mirror."""

import math
import time
from collections.abc import Iterator

from prometheus_client.core import Metric

from condor_ledger import __version__
from condor_ledger.ingest import counter_updates
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.read_loop import ReadLoop
from condor_ledger.metrics.families import Series, counters, gauge, gauges
from condor_ledger.mirror.replicator import Mirror
from condor_ledger.record.dates.clock_steps import StepKind
from condor_ledger.schedd.clock import DaemonClock
from condor_ledger.schedd.reconciler import Reconciler

_READ = {
    counter_updates.EVENTS: "Events read, copies included.",
    counter_updates.UNKNOWN_EVENTS: "Events of a type that is not known.",
    counter_updates.UNKNOWN_LINES: "Lines of events that were kept but not understood.",
    counter_updates.DAMAGED_RECORDS: "Damaged records that were skipped.",
    counter_updates.LOG_GAPS: "Stretches of a log that were lost before they were read.",
}


class HealthMetrics:
    def __init__(
        self, pipeline: Pipeline, read_loop: ReadLoop, reconciler: Reconciler | None, clock: DaemonClock
    ) -> None:
        self._pipeline, self._read_loop = pipeline, read_loop
        self._reconciler, self._clock = reconciler, clock
        self._started_at = clock()

    def collect(self) -> Iterator[Metric]:
        yield gauges("build_info", "The running version.", ["version"], {(__version__,): 1})
        yield from self._logs()
        yield from self._database()
        yield from self._clock_steps()
        if (reconciler := self._reconciler) is not None:
            answers = reconciler.schedd is not None and reconciler.problem is None
            yield gauge("schedd_up", "1 if the schedd answered the last query.", answers)

    def _logs(self) -> Iterator[Metric]:
        read_loop = self._read_loop
        for name, text in _READ.items():
            yield counters(name, text, (), self._pipeline.counters.series(name), [()])
        kinds: list[tuple[str, ...]] = [("trusted",), ("untrusted",)]
        logs, unreadable, lag = (dict.fromkeys(kinds, 0) for _ in range(3))
        for log in read_loop.status.values():
            kind = kinds[not log.trusted]
            logs[kind] += 1
            unreadable[kind] += log.problem is not None
            lag[kind] += log.lag_bytes
        yield gauges("sources", "Logs that are followed.", ["trust"], logs)
        yield gauges("sources_unreadable", "Followed logs that cannot be read.", ["trust"], unreadable)
        yield gauges("source_lag_bytes", "Bytes written to the logs and not yet read.", ["trust"], lag)
        behind = max(0, self._clock() - (read_loop.trusted_caught_up_at or self._started_at))
        yield gauge("source_lag_seconds", "Time since the trusted logs were last read to the end.", behind)
        yield gauge("ready", "1 if /readyz answers 200.", read_loop.not_ready_because() is None)

    def _clock_steps(self) -> Iterator[Metric]:
        aged = self._pipeline.catalog.eras.ages(self._clock())
        kinds = StepKind.HOST, StepKind.DAEMON
        counts: Series = {(kind.value,): sum(step.kind is kind for step, _ in aged) for kind in kinds}
        yield counters(
            "clock_steps", "Steps of the host's clock, or of the daemon's alone.", ["clock"], counts
        )
        age = next((age for step, age in aged if step.kind in kinds), math.inf)
        yield gauge("clock_step_age_seconds", "Time since the last step was found.", age)
        yield gauge(
            "clock_skew_seconds", "How far the daemon's own clock is ahead of the schedd's.", self._clock.skew
        )

    def _database(self) -> Iterator[Metric]:
        database = self._pipeline.database
        yield gauge(
            "database_writable", "0 while a full disk or a lock pauses reading.", database.problem is None
        )
        yield counters(
            "database_write_failures", "Failed commits since the start.", (), {(): database.failures}
        )
        text = "Job ids that are set aside, as their stored events fail their checksums."
        yield gauge("database_damaged_jobs", text, len(self._pipeline.damaged))
        text = "Pages that an open reader keeps in the write-ahead log, which cannot shrink meanwhile."
        yield gauge("database_wal_pinned_pages", text, self._read_loop.pinned_wal_pages)


class MirrorMetrics:
    def __init__(self, mirror: Mirror | None) -> None:
        self._mirror = mirror

    def collect(self) -> Iterator[Metric]:
        if (mirror := self._mirror) is None:
            return
        backlog = mirror.backlog
        lag = 0 if backlog.since is None else max(0, time.time() - backlog.since)
        yield gauge("mirror_up", "1 if the last exchange with the mirror succeeded.", mirror.up)
        yield gauge("mirror_lag_seconds", "Age of the oldest change that the mirror lacks.", lag)
        yield gauge("mirror_waiting", "Jobs and actions that are queued for the mirror.", backlog.waiting)
        yield gauge("mirror_refused", "Jobs and actions that the mirror refuses.", backlog.refused)
        yield gauge("mirror_filling", "1 while the whole record is being sent.", backlog.filling)
        yield counters("mirror_sent", "Jobs and actions sent since the start.", (), {(): mirror.sent})
        yield counters("mirror_failures", "Failed exchanges since the start.", (), {(): mirror.failures})
        yield counters("mirror_fills", "Fills begun since the start.", (), {(): mirror.fills})
