"""Metric families under the project's prefix."""

from collections.abc import Iterable, Mapping, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

PREFIX = "condor_ledger_"

Series = Mapping[tuple[str, ...], float]


def gauge(name: str, text: str, value: float) -> Metric:
    return gauges(name, text, (), {(): value})


def gauges(name: str, text: str, labels: Sequence[str], series: Series) -> Metric:
    family = GaugeMetricFamily(PREFIX + name, text, labels=labels)
    for values, amount in series.items():
        family.add_metric(values, float(amount))
    return family


def counters(
    name: str, text: str, labels: Sequence[str], series: Series, known: Iterable[Sequence[str]] = ()
) -> Metric:
    """The known series start at 0, or their first rise would be invisible to `increase`."""
    family = CounterMetricFamily(PREFIX + name, text, labels=labels)
    for values, amount in ({tuple(map(str, each)): 0.0 for each in known} | dict(series)).items():
        family.add_metric(values, amount)
    return family
