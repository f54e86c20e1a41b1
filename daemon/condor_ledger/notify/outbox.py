"""Messages wait in the database until they are delivered."""

from collections.abc import Callable, Mapping, Sequence

from condor_ledger.notify.settings import NotifySettings
from condor_ledger.rules.decisions import Action
from condor_ledger.store.counters import Counters
from condor_ledger.store.database import Database, Statement


class Outbox:
    def __init__(self, database: Database, counters: Counters, clock: Callable[[], float]) -> None:
        self._database, self._counters, self._clock = database, counters, clock

    def configure(self, targets: Mapping[str, NotifySettings]) -> None:
        self._targets = targets

    def announce(self, news: Sequence[tuple[Action, Sequence[str]]]) -> list[Statement]:
        return []

    def wake(self, actions: Sequence[Action]) -> None:
        pass

    async def run(self) -> None:
        pass
