"""Metrics of hosts in quarantine."""

from collections import Counter
from collections.abc import Callable, Iterator
from urllib.parse import quote

from prometheus_client.core import Metric

from condor_ledger.enforce.quarantine import Quarantines
from condor_ledger.metrics.families import gauge, gauges
from condor_ledger.rules.quarantine import Stage

_OBSERVED = "observed"
_STATES = (Stage.CLOSED.value, Stage.PROBING.value, Stage.BLOCKED.value, _OBSERVED)
_HOSTS_NAMED = 20


class QuarantineMetrics:
    def __init__(self, quarantines: Quarantines, base_url: Callable[[], str]) -> None:
        self._quarantines, self._base_url = quarantines, base_url

    def collect(self) -> Iterator[Metric]:
        entries = [entry for entry in self._quarantines.entries.values() if entry.stage is not Stage.ENDED]
        counts = Counter(entry.stage.value if entry.enforced else _OBSERVED for entry in entries)
        text = "Hosts that are in quarantine, or would be."
        yield gauges("quarantined_hosts", text, ["state"], {(state,): counts[state] for state in _STATES})
        closed = sorted((e for e in entries if e.enforced and e.is_active), key=lambda entry: -entry.closures)
        named: dict[tuple[str, ...], float] = {
            (entry.host, f"{self._base_url()}/hosts/{quote(entry.host)}"): entry.closures
            for entry in closed[:_HOSTS_NAMED]
        }
        text = "How many times in a row each of the worst hosts in quarantine has been closed."
        yield gauges("quarantined_host_closures", text, ["host", "url"], named)
        text = "1 while the schedd has not taken the list of closed hosts."
        yield gauge("quarantine_failing", text, self._quarantines.problem is not None)
