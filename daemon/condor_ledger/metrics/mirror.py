"""Metrics of the mirror. There are none unless one is configured."""

import time
from collections.abc import Iterator

from prometheus_client.core import Metric

from condor_ledger.metrics.families import counters, gauge
from condor_ledger.mirror.copying import Mirror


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
