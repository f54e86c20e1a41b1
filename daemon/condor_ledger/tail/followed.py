"""What the follower keeps about its logs."""

import heapq
import time
from collections import OrderedDict
from collections.abc import Iterable
from enum import IntEnum

from msgspec import Struct

from condor_ledger.tail.log import Log, Look
from condor_ledger.tail.model import LogFile

_PARKED_LOGS = 20_000


class Standing(IntEnum):
    """Each standing has its own threads and its own share of a read, so none can crowd out another."""

    GLOBAL = 0
    TRUSTED = 1
    UNTRUSTED = 2

    @classmethod
    def of(cls, log: Log) -> "Standing":
        if not log.trusted:
            return cls.UNTRUSTED
        return cls.GLOBAL if log.rotates else cls.TRUSTED


class Followed:
    """`log` belongs to a reading thread from the start of a look until its report is taken."""

    def __init__(self, log: Log, mount: str) -> None:
        self.log, self.name, self.mount = log, log.target.log, mount
        self.directory = self.name.rpartition("/")[0] or "/"
        self.standing = Standing.of(log)
        self.busy = False
        self.thorough_look_waits = False  # for a thread, so it will see whatever happens now
        self.began_at: float | None = None  # while a thread is looking; monotonic
        self.again = False  # it changed, or was asked for, during the look
        self.thorough = True
        self.awaited = True  # the next report is news even if it has no batches
        self.dropped = False
        self.drained = False  # a look began after it was dropped

    def hanging_for(self) -> float:
        began_at = self.began_at
        return 0.0 if began_at is None else time.monotonic() - began_at


class Report(Struct):
    """The outcome of one look."""

    followed: Followed
    look: Look
    began_at: float
    size: int


class OldestTime:
    """The minimum of one time per log, without a pass over all logs."""

    def __init__(self) -> None:
        self._times: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []

    def set(self, log: str, moment: float) -> None:
        self._times[log] = moment
        heapq.heappush(self._heap, (moment, log))
        if len(self._heap) > 2 * len(self._times) + 64:
            self._heap = sorted((each, name) for name, each in self._times.items())

    def discard(self, log: str) -> None:
        self._times.pop(log, None)

    def get(self) -> float | None:
        while self._heap and self._times.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None


class Parked:
    """The positions of logs that are not being followed, in case they come back."""

    def __init__(self, known: Iterable[LogFile]) -> None:
        self._files: OrderedDict[str, list[LogFile]] = OrderedDict()
        # A log that was forgotten is read again from its start, under numbers that it cannot have had.
        self.first_number = 0
        for file in known:
            self._files.setdefault(file.log, []).append(file)

    def take(self, log: str) -> list[LogFile]:
        return self._files.pop(log, [])

    def put(self, log: str, files: list[LogFile]) -> None:
        if files:
            self._files[log] = files
        while len(self._files) > _PARKED_LOGS:
            _, forgotten = self._files.popitem(last=False)
            self.first_number = max(self.first_number, *(file.number + 1 for file in forgotten))
