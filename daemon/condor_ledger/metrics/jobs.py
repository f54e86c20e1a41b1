"""Metrics of jobs and attempts."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, product

from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from condor_ledger.ingest import counter_updates
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.metrics.families import PREFIX, Series, counters, gauges
from condor_ledger.record.hold_kinds import HOLD_KINDS, hold_kind
from condor_ledger.record.model import LEFT_QUEUE, Cause, Job, Outcome, Result, State
from condor_ledger.record.reservations import USES
from condor_ledger.reports.job_details import SILENT_AFTER_SECONDS

_SILENT = "silent"
_ENDINGS = [
    *product((Outcome.COMPLETED, Outcome.REQUEUED), [Cause.JOB], (*Result, "")),
    (Outcome.HELD, Cause.JOB, Result.FAILED),
    (Outcome.RESCHEDULED, Cause.POOL, ""),
    (Outcome.DISCONNECTED, Cause.NETWORK, ""),
    (Outcome.VANISHED, Cause.UNKNOWN, ""),
    *product((Outcome.ERROR, Outcome.EVICTED, Outcome.HELD, Outcome.REMOVED), Cause, [""]),
]
_RESERVED = {
    counter_updates.RESERVED_CORES: "Core time that ended attempts reserved, by whether they used it.",
    counter_updates.RESERVED_MEMORY: "Memory that ended attempts reserved, times their run time.",
    counter_updates.RESERVED_GPUS: "GPU time that ended attempts reserved, by whether they used it.",
}
_HISTOGRAMS = {
    counter_updates.ATTEMPT_DURATION: "Wall time of attempts that have ended.",
    counter_updates.QUEUE_WAIT: "Time spent idle before each attempt that has ended.",
    counter_updates.JOB_ATTEMPTS: (
        "Attempts of each job that has left the queue. A rescheduling begins no new one."
    ),
}


class JobMetrics:
    """It keeps its counts as jobs change, so that a scrape never walks the queue.

    Only the database can tell which jobs have fallen silent, and `background.py` asks it. Until it
    has, an old job that the schedd never confirmed counts as silent, or a start would show a dead one.
    """

    def __init__(self, pipeline: Pipeline, clock: Callable[[], float]) -> None:
        self._pipeline, self._clock = pipeline, clock
        self._jobs: dict[str, Job] = {}  # those in the queue, by key
        self._series_of: dict[str, tuple[str, ...]] = {}
        self._shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # one tuple serves all its jobs
        self._in_queue: Counter[tuple[str, ...]] = Counter()
        self._started_at: dict[str, int] = {}
        self._silent: set[str] = set()
        # When each held job was held, by its key, under its kind of hold and its labels.
        self._held_at: defaultdict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
        self._held_as: dict[str, tuple[str, ...]] = {}

    def on_change(self, jobs: list[Job], removed_keys: list[str]) -> None:
        for key in [*removed_keys, *(job.key for job in jobs)]:
            self._drop(key)
        for job in jobs:
            if job.in_queue:
                self._add(job, may_be_silent=job.queued_at is None)

    def note_silent(self, keys: set[str]) -> None:
        for key in (keys ^ self._silent) & self._jobs.keys():
            job = self._jobs[key]
            self._drop(key)
            self._add(job, may_be_silent=key in keys)

    def _drop(self, key: str) -> None:
        if self._jobs.pop(key, None) is not None:
            self._in_queue[self._series_of.pop(key)] -= 1
            self._started_at.pop(key, None)
            self._silent.discard(key)
            if held_as := self._held_as.pop(key, None):
                del self._held_at[held_as][key]

    def _add(self, job: Job, *, may_be_silent: bool) -> None:
        is_silent = may_be_silent and job.last_seen_at < self._clock() - SILENT_AFTER_SECONDS
        series = (_SILENT if is_silent else job.state.value, *self._pipeline.labels.of(job))
        self._jobs[job.key], self._series_of[job.key] = job, self._shared.setdefault(series, series)
        self._in_queue[series] += 1
        if is_silent:
            self._silent.add(job.key)
        elif job.state is State.HELD:
            held_as = (hold_kind(job.reason_code, job.reason_subcode, job.reason), *series[1:])
            self._held_as[job.key] = self._shared.setdefault(held_as, held_as)
            self._held_at[held_as][job.key] = job.state_since
        elif job.running and job.running.started_at and job.universe != "scheduler":
            # Or a job that is rescheduled after each checkpoint would never grow old.
            before = sum(attempt.wall_seconds or 0 for attempt in job.current_run[:-1])
            self._started_at[job.key] = job.running.started_at - before

    def collect(self) -> Iterator[Metric]:
        labels = self._pipeline.labels
        states = [*((state.value,) for state in State if state not in LEFT_QUEUE), (_SILENT,)]
        in_queue = dict.fromkeys(self._with_other(states), 0) | {
            (series[0], *labels.values_in(series[1:])): count for series, count in self._in_queue.items()
        }
        yield gauges("jobs", "Jobs in the queue.", ["state", *labels.names], in_queue)
        oldest: Series = {(): min(self._started_at.values())} if self._started_at else {}
        text = "When the oldest running attempt started, leaving out the scheduler universe."
        yield gauges("oldest_running_attempt_start_time_seconds", text, (), oldest)
        yield self._by_job(
            counter_updates.ATTEMPTS,
            "Attempts whose ending has settled.",
            ["outcome", "cause", "result"],
            _ENDINGS,
        )
        yield self._by_job(
            counter_updates.CORE_SECONDS_KEPT, "Core time that succeeded or was checkpointed.", [], [()]
        )
        text = "Core time lost since the last checkpoint."
        yield self._by_job(counter_updates.CORE_SECONDS_LOST, text, ["cause"], list(product(Cause)))
        for name, text in _RESERVED.items():
            yield self._by_job(name, text, ["resource_use"], list(product(USES)))
        yield from self._holds()
        text = "Results that a POST script reversed after the attempt had been counted, by the final one."
        series = self._pipeline.counters.series(counter_updates.LATE_VERDICTS)
        yield counters(counter_updates.LATE_VERDICTS, text, ["result"], series, product(Result))
        series = self._pipeline.counters.series(counter_updates.CHECKPOINTS)
        yield counters(
            counter_updates.CHECKPOINTS, "Checkpoints of attempts that have ended.", (), series, [()]
        )
        for name, text in _HISTOGRAMS.items():
            yield self._histogram(name, text)

    def _holds(self) -> Iterator[Metric]:
        labels, kinds = self._pipeline.labels, list(product(HOLD_KINDS))
        held = dict.fromkeys(self._with_other(kinds), 0)
        oldest: dict[tuple[str, ...], float] = {}
        for (kind, *of_job), times in self._held_at.items():
            series = (kind, *labels.values_in(of_job))
            held[series] = held.get(series, 0) + len(times)
            if times:
                oldest[kind,] = min(oldest.get((kind,), math.inf), min(times.values()))
        yield gauges(
            "held_jobs", "Jobs that are held, by the kind of hold.", ["hold_kind", *labels.names], held
        )
        text = "When the oldest hold of each kind that still lasts began."
        yield gauges("oldest_hold_start_time_seconds", text, ["hold_kind"], oldest)
        yield self._by_job(counter_updates.HELD_ATTEMPTS, "Attempts that a hold ended.", ["hold_kind"], kinds)

    def _by_job(self, name: str, text: str, own: list[str], known: Sequence[tuple[str, ...]]) -> Metric:
        labels = self._pipeline.labels
        series: defaultdict[tuple[str, ...], float] = defaultdict(float)
        for stored, amount in self._pipeline.counters.series(name).items():
            values, of_job = counter_updates.split_labels(stored, len(own))
            series[*values, *labels.values_in(of_job)] += amount
        return counters(name, text, [*own, *labels.names], series, self._with_other(known))

    def _with_other(self, known: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
        return [(*series, *(counter_updates.OTHER for _ in self._pipeline.labels.names)) for series in known]

    def _histogram(self, name: str, text: str) -> Metric:
        stored, bounds = self._pipeline.counters.series(name), counter_updates.BOUNDS[name]
        counts = accumulate(stored.get((str(bound),), 0) for bound in bounds)
        buckets = list(zip(map(floatToGoString, bounds), counts, strict=True))
        return HistogramMetricFamily(PREFIX + name, text, buckets, stored.get((counter_updates.SUM,), 0))
