"""Messages wait in the database until they are delivered. Each target has a task of its own."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from condor_ledger.notify.courier import FAILED, RETRIES, SENT, WAITING, Courier
from condor_ledger.notify.settings import NotifySettings
from condor_ledger.rules.decisions import Action, ActionState
from condor_ledger.store.counters import Counters, Increments
from condor_ledger.store.database import Database, Statement
from condor_ledger.store.outbox import load_targets, save_news
from condor_ledger.waiting import wait_for_wake_up

# Due times are wall-clock times and sleeps are not, so a clock that is stepped is noticed within this.
_LONGEST_SLEEP_SECONDS = 10
# Actions can end one by one, and each look at the outbox reads all of a target's news.
_SHORTEST_SLEEP_SECONDS = 0.1


class Outbox:
    def __init__(self, database: Database, counters: Counters, clock: Callable[[], float]) -> None:
        self._database, self._counters, self._clock = database, counters, clock
        self._targets: Mapping[str, NotifySettings] = {}
        self._wake_ups: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._configured = asyncio.Event()

    def configure(self, targets: Mapping[str, NotifySettings]) -> None:
        self._targets = targets
        zeros = Increments()  # an alert on an increase misses a series that starts at 1
        for name in targets:
            zeros.amounts.update({(counter, (name,)): 0 for counter in (SENT, FAILED, RETRIES, WAITING)})
        self._counters.apply(zeros)
        self._configured.set()
        self._wake_all()

    def announce(self, news: Sequence[tuple[Action, Sequence[str]]]) -> list[Statement]:
        """What to commit with these actions' audit rows."""
        pieces = [
            (name, action.owner or "", action.action_id)
            for action, names in news
            for name in dict.fromkeys(names)
        ]
        return [save_news(pieces, self._clock())]

    def wake(self, actions: Sequence[Action]) -> None:
        if any(action.state is not ActionState.PENDING for action in actions):
            self._wake_all()

    async def run(self) -> None:
        left_over = await load_targets(self._database)
        served: set[str] = set()
        async with asyncio.TaskGroup() as tasks:
            while True:
                for name in {*left_over, *self._targets} - served:
                    served.add(name)
                    tasks.create_task(self._serve(name))
                await wait_for_wake_up(self._configured, None)

    async def _serve(self, name: str) -> None:
        courier, wake_up = Courier(name, self._database, self._counters, self._clock), self._wake_ups[name]
        while True:
            next_at = await courier.step(self._targets.get(name))
            if next_at > self._clock():
                await asyncio.sleep(_SHORTEST_SLEEP_SECONDS)
                await wait_for_wake_up(wake_up, min(next_at - self._clock(), _LONGEST_SLEEP_SECONDS))

    def _wake_all(self) -> None:
        for wake_up in self._wake_ups.values():
            wake_up.set()
