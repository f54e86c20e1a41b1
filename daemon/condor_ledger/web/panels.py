"""Parts of a page that may be slow: they are remembered for a while, or left out."""

import threading
from collections.abc import Callable, Hashable
from typing import TypeVar, cast

from condor_ledger.web.errors import QueryTooSlow

T = TypeVar("T")

_SLOW_SECONDS = 0.5
_REMEMBERED_SECONDS = 60


class Panels:
    """Shared by the query threads."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._remembered: dict[Hashable, tuple[float, object]] = {}
        self._lock = threading.Lock()

    def answer(self, key: Hashable, query: Callable[[], T]) -> T | None:
        """None if the query ran out of time. A quick one is always asked afresh."""
        began = self._clock()
        with self._lock:
            self._remembered = {name: kept for name, kept in self._remembered.items() if kept[0] > began}
            remembered = self._remembered.get(key)
        if remembered:
            return cast("T | None", remembered[1])
        try:
            answer = query()
        except QueryTooSlow:
            answer = None
        if (ended := self._clock()) - began >= _SLOW_SECONDS:
            with self._lock:
                self._remembered[key] = ended + _REMEMBERED_SECONDS, answer
        return answer
