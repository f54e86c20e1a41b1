"""The daemon's state as metric families."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from condor_ledger import __version__
from condor_ledger.actions.audit import ACTIONS_COUNTER
from condor_ledger.actions.enforcing import Enforcer
from condor_ledger.ingest import counting
from condor_ledger.notify import courier
from condor_ledger.record.model import LEFT_QUEUE, Cause, Outcome, State
from condor_ledger.store.counters import Labels

PREFIX = "condor_ledger_"

_ENDINGS = [
    (Outcome.COMPLETED, Cause.JOB),
    (Outcome.REQUEUED, Cause.JOB),
    (Outcome.DISCONNECTED, Cause.NETWORK),
    (Outcome.VANISHED, Cause.UNKNOWN),
    *product((Outcome.ERROR, Outcome.EVICTED, Outcome.HELD, Outcome.REMOVED), Cause),
]
# Name, help, labels, and the series that start at 0.
_COUNTERS: list[tuple[str, str, Labels, Sequence[Labels]]] = [
    (counting.ATTEMPTS, "Attempts whose ending has settled.", ("outcome", "cause"), _ENDINGS),
    (counting.CHECKPOINTS, "Checkpoints of attempts that have ended.", (), [()]),
    (counting.CORE_SECONDS_KEPT, "Core time that completed or was checkpointed.", (), [()]),
    (
        counting.CORE_SECONDS_LOST,
        "Core time lost since the last checkpoint.",
        ("cause",),
        list(product(Cause)),
    ),
    (counting.EVENTS, "Events read, copies included.", (), [()]),
    (counting.UNKNOWN_EVENTS, "Events of a type that is not known.", (), [()]),
    (counting.UNKNOWN_LINES, "Lines of events that were kept but not understood.", (), [()]),
    (counting.DAMAGED_RECORDS, "Damaged records that were skipped.", (), [()]),
    (counting.LOG_GAPS, "Stretches of a log that were lost before they were read.", (), [()]),
    (ACTIONS_COUNTER, "Decisions of rules, by how they ended.", ("rule", "action", "state"), []),
    (courier.SENT, "Messages that were delivered.", ("target",), []),
    (courier.FAILED, "Messages that were given up.", ("target",), []),
    (courier.RETRIES, "Tries at a message that failed for the time being.", ("target",), []),
]


class LedgerCollector(Collector):
    def __init__(self, enforcer: Enforcer) -> None:
        context = enforcer.context
        self._enforcer, self._pipeline, self._reading = enforcer, context.pipeline, context.reading
        self._reconciler, self._clock = context.reconciler, context.clock
        self._started_at = self._clock()

    def collect(self) -> Iterable[Metric]:
        yield _gauges("build_info", "The running version.", "version", {__version__: 1})
        yield from self._counters()
        states = Counter(job.state for job in self._pipeline.live_jobs())
        in_queue = {state.value: states[state] for state in State if state not in LEFT_QUEUE}
        yield _gauges("jobs", "Jobs in the queue.", "state", in_queue)
        yield from self._rules()
        waiting = {target: n for (target,), n in self._pipeline.counters.series(courier.WAITING).items()}
        yield _gauges(courier.WAITING, "Messages that are sealed and not yet delivered.", "target", waiting)
        yield from self._reading_health()
        yield from self._database_health()
        if self._reconciler is not None:
            answers = self._reconciler.schedd is not None and self._reconciler.problem is None
            yield _gauge("schedd_up", "1 if the schedd answered the last query.", answers)

    def _counters(self) -> Iterator[Metric]:
        for name, text, labels, known in _COUNTERS:
            family = CounterMetricFamily(PREFIX + name, text, labels=labels)
            zeros = {tuple(map(str, series)): 0.0 for series in known}
            for values, amount in (zeros | dict(self._pipeline.counters.series(name))).items():
                family.add_metric(values, amount)
            yield family

    def _rules(self) -> Iterator[Metric]:
        enforcer = self._enforcer
        names = [rule.name for rule in enforcer.context.engine.rules]
        over = Counter(
            each.rule for excesses in enforcer.watcher.over_limit.jobs.values() for each in excesses
        )
        yield _gauges(
            "jobs_over_limit", "Jobs that are past a rule's limit.", "rule", {n: over[n] for n in names}
        )
        opened = {rule for rule, _ in enforcer.breaker.opened}
        text = "1 while a rule's breaker is open, for one owner or for all."
        yield _gauges("breaker_open", text, "rule", {name: name in opened for name in names})
        yield _gauge("rules_paused", "1 between `rules pause` and `rules resume`.", enforcer.paused)
        yield _gauge(
            "actions_pending", "Actions that are not yet confirmed.", enforcer.executor.pending_count
        )

    def _reading_health(self) -> Iterator[Metric]:
        kinds = ("trusted", "untrusted")
        logs, unreadable, lag = (dict.fromkeys(kinds, 0) for _ in range(3))
        for log in self._reading.status.values():
            kind = kinds[not log.trusted]
            logs[kind] += 1
            unreadable[kind] += log.problem is not None
            lag[kind] += log.lag_bytes
        yield _gauges("sources", "Logs that are followed.", "trust", logs)
        yield _gauges("sources_unreadable", "Followed logs that cannot be read.", "trust", unreadable)
        yield _gauges("source_lag_bytes", "Bytes written to the logs and not yet read.", "trust", lag)
        behind = self._clock() - (self._reading.trusted_caught_up_at or self._started_at)
        yield _gauge(
            "source_lag_seconds", "Time since the trusted logs were last read to the end.", max(0, behind)
        )
        yield _gauge("ready", "1 if /readyz answers 200.", self._reading.not_ready_because() is None)

    def _database_health(self) -> Iterator[Metric]:
        database = self._pipeline.database
        yield _gauge(
            "database_writable", "0 while a full disk or a lock pauses reading.", database.problem is None
        )
        yield CounterMetricFamily(
            PREFIX + "database_write_failures", "Failed commits since the daemon started.", database.failures
        )
        yield _gauge(
            "database_wal_pinned_pages",
            "Pages that an open reader keeps in the write-ahead log, which cannot shrink meanwhile.",
            self._reading.pinned_wal_pages,
        )


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(PREFIX + name, text, float(value))


def _gauges(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(PREFIX + name, text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
