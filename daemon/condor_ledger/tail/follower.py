"""Following logs as they are written.

Scheduling happens inside `read`, on the event loop; every file system call happens in a lane.
"""

import asyncio
import contextlib
import functools
import heapq
import logging
import math
import os
import resource
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Self

import msgspec
from msgspec import Struct

from condor_ledger.errors import UsageError
from condor_ledger.tail.cursor import Cursor
from condor_ledger.tail.discovery import is_stream
from condor_ledger.tail.files import DescriptorBudget, Target, live_name
from condor_ledger.tail.io_threads import IoThreads, Mounts
from condor_ledger.tail.log import PATIENCE, Log, Patience, Poll
from condor_ledger.tail.model import Batch, LogFile, LogStatus, Source
from condor_ledger.tail.source_scan import SourceScanner
from condor_ledger.tail.trust import Trust
from condor_ledger.tail.watches import Watches

_PARKED_LOGS = 20_000


class Priority(IntEnum):
    """Each priority has its own threads and its own share of a read, so none can crowd out another."""

    GLOBAL = 0
    TRUSTED = 1
    UNTRUSTED = 2

    @classmethod
    def of(cls, log: Log) -> "Priority":
        if not log.trusted:
            return cls.UNTRUSTED
        return cls.GLOBAL if log.rotates else cls.TRUSTED


class Followed:
    """`log` belongs to a reading thread from the start of a look until its report is taken."""

    def __init__(self, log: Log, mount: str) -> None:
        self.log, self.name, self.mount = log, log.target.log, mount
        self.directory = self.name.rpartition("/")[0] or "/"
        self.priority = Priority.of(log)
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


class PollReport(Struct):
    """The outcome of one look."""

    followed: Followed
    look: Poll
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


logger = logging.getLogger(__name__)

_LOOK_BYTES = {Priority.GLOBAL: 2 << 20, Priority.TRUSTED: 256 << 10, Priority.UNTRUSTED: 256 << 10}
_SHARE_BYTES = 512 << 10  # of one standing in one read; its last look may go beyond
_POLLS_PER_SECOND = 250
_GATHER_SECONDS = 0.02  # between reactions to watchdog, so that a busy log is read in batches
_SETTLE_SECONDS = 0.02
_TEND_SECONDS = 0.1
_NEVER = -math.inf


class Follower:
    def __init__(
        self,
        sources: Sequence[Source],
        known: Iterable[LogFile],
        trust: Trust,
        *,
        poll_seconds: float = 1.0,
        clock: Callable[[], float] = time.time,
        max_descriptors: int = 256,
        max_watches: int = 16,
        hang_seconds: float = 30.0,
        patience: Patience = PATIENCE,
    ) -> None:
        if any(is_stream(source.path) for source in sources):
            raise UsageError("standard input cannot be followed: read it with `condor-ledger import -`")
        self._poll_seconds, self._clock, self._hang_seconds = poll_seconds, clock, hang_seconds
        # The rest is for files that are open for one look, the database, children and connections.
        descriptors = DescriptorBudget(
            min(max_descriptors, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4)
        )
        self._new_log = functools.partial(
            Log, trust=trust, descriptors=descriptors, patience=patience, clock=clock
        )
        self._parked = Parked(known)
        self._mounts = Mounts()
        self._scanner = SourceScanner(sources, trust, self._mounts, poll_seconds, self._wake)
        self._watches = Watches(max_watches, self._on_change)
        self._pools = {priority: IoThreads() for priority in Priority}
        self._logs: dict[str, Followed] = {}
        self._status: dict[str, LogStatus] = {}
        self._trusted_times = OldestTime()
        self._poll_order: deque[Followed] = deque()
        self._poll_always: set[Followed] = set()
        self._poll_at = self._changes_due_at = 0.0
        self._busy: set[Followed] = set()
        self._retries: deque[tuple[float, Followed]] = deque()
        self._vanished: deque[str] = deque()  # parked logs that are missing or empty
        self._news = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()  # guards the rest, which other threads write
        self._changed: set[str] = set()
        self._reports: dict[Priority, deque[PollReport]] = {priority: deque() for priority in Priority}
        self._waiting_bytes = dict.fromkeys(Priority, 0)
        self._woken = False
        self._closed = False

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._scanner.search(time.monotonic())
        return self

    async def __aexit__(self, *exception: object) -> None:
        with self._lock:
            self._closed = True
            resting = [each.log for each in self._logs.values() if each.began_at is None]
        for io_threads in (self._scanner.io_threads, *self._pools.values()):
            io_threads.close()
        closing = threading.Thread(target=_close_all, args=[resting], daemon=True)
        closing.start()
        threads, deadline = [closing, *self._watches.close()], time.monotonic() + 1
        while any(thread.is_alive() for thread in threads) and time.monotonic() < deadline:
            await asyncio.sleep(0.002)

    async def read(self) -> list[Batch]:
        """Wait for news, at most until the next poll. Trusted logs come first; commit in this order."""
        deadline = time.monotonic() + self._poll_seconds
        await asyncio.sleep(0)  # a flood of news must not starve the loop's other tasks
        while True:
            self._news.clear()
            with self._lock:
                self._woken = False
            now = time.monotonic()
            is_news = self._enrol()
            reports = self._take_reports()
            for report in reports:
                is_news |= self._accept(report)
            reports.sort(key=lambda report: report.followed.priority)
            batches = [batch for report in reports for batch in report.look.batches]
            batches += self._retire_vanished()
            upcoming = min(deadline, self._schedule(now))
            if batches or is_news or now >= deadline:
                return batches
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(upcoming - now):
                    await self._news.wait()

    def status(self) -> Mapping[str, LogStatus]:
        """A live view, which changes only inside `read`."""
        return self._status

    def trusted_caught_up_at(self) -> float | None:
        """The time before which all that trusted logs hold has been handed over."""
        if not self._scanner.complete:
            return None
        oldest = self._trusted_times.get()
        if oldest is None:
            return self._clock()
        return None if oldest == _NEVER else oldest

    async def catch_up(self, logs: Iterable[str]) -> None:
        """Look at these logs now. A later `read` shows the effect."""
        for name in logs:
            if followed := self._logs.get(name):
                followed.awaited = True
                self._look(followed, urgent=True)
        self._wake()

    def follow_discovered(self, paths: Iterable[str]) -> None:
        """Follow these user logs beside the sources, in place of those given before."""
        self._scanner.set_discovered(paths)
        self._wake()

    def check_for(self, logs: Iterable[str]) -> None:
        """Retire the files of those of these user logs that are gone, which no search would turn up."""
        for name in logs:
            self._scanner.io_threads.submit(self._mounts.of(name), functools.partial(self._check_for, name))

    def _check_for(self, name: str) -> None:
        try:
            if os.lstat(name).st_size:
                return
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError:
            return
        self._vanished.append(name)
        self._wake()

    def _retire_vanished(self) -> list[Batch]:
        batches = []
        while self._vanished:
            name = self._vanished.popleft()
            cursors = [Cursor(file) for file in self._parked.take(name)]  # none if it is followed by now
            for cursor in cursors:
                if not cursor.file.retired:
                    cursor.retire()
                    batches.append(Batch(cursor.save()))
            self._parked.put(name, [cursor.file for cursor in cursors])
        return batches

    def _enrol(self) -> bool:
        was_complete, caught_up_at = self._scanner.complete, self.trusted_caught_up_at()
        targets = self._scanner.changes()
        if targets is None:
            return False
        self._mounts.refresh()
        wanted = {target.log for target in targets}
        for followed in self._logs.values():
            if followed.name not in wanted and not followed.dropped:
                followed.dropped = followed.awaited = True
                self._look(followed)
        for target in targets:
            if known := self._logs.get(target.log):
                known.log.target, known.dropped, known.drained = target, False, False
            else:
                self._add(target, caught_up_at)
        logs = [self._logs[target.log] for target in targets]
        first = [each.directory for each in logs if each.priority is Priority.GLOBAL]
        self._watches.keep([*first, *self._scanner.directories, *(each.directory for each in logs)])
        return self._scanner.complete != was_complete

    def _add(self, target: Target, caught_up_at: float | None) -> None:
        log = self._new_log(target, self._parked.take(target.log), first_number=self._parked.first_number)
        followed = self._logs[target.log] = Followed(log, self._mounts.of(target.log))
        self._status[target.log] = LogStatus(target.log, log.trusted, 0, None)
        if log.trusted:
            # A log that appears later holds the time back until it is read, but does not unset it.
            self._trusted_times.set(target.log, _NEVER if caught_up_at is None else caught_up_at)
        self._poll_order.append(followed)
        self._look(followed)

    def _schedule(self, now: float) -> float:
        """Begin the looks that are due, and return when to come back."""
        if self._changed and now >= self._changes_due_at:
            self._changes_due_at = now + _GATHER_SECONDS
            self._look_at_changes()
        while self._retries and self._retries[0][0] <= now:
            self._look(self._retries.popleft()[1])
        if now >= self._poll_at:
            self._poll_at = now + self._poll_seconds
            self._poll()
        times = [self._poll_at, self._scanner.search(now)]
        if self._changed:
            times.append(self._changes_due_at)
        if self._retries:
            times.append(self._retries[0][0])
        if [
            io_threads
            for io_threads in (self._scanner.io_threads, *self._pools.values())
            if io_threads.tend()
        ]:
            times.append(now + _TEND_SECONDS)
        return min(times)

    def _look_at_changes(self) -> None:
        with self._lock:
            changed, self._changed = self._changed, set()
        for path in changed:
            if followed := self._logs.get(path):
                self._look(followed, thorough=False)
            elif (followed := self._logs.get(live_name(path) or "")) and followed.log.rotates:
                self._look(followed)
            else:
                self._scanner.prompt(path)
                if path in self._watches:
                    for each in [each for each in self._logs.values() if each.directory == path]:
                        self._look(each)

    def _poll(self) -> None:
        for followed in self._busy:
            if followed.hanging_for() > self._hang_seconds:
                problem = f"cannot read {followed.name}: its file system does not answer"
                self._set_status(msgspec.structs.replace(self._status[followed.name], problem=problem))
        for followed in self._poll_always:
            self._look(followed)
        for _ in range(min(len(self._poll_order), math.ceil(_POLLS_PER_SECOND * self._poll_seconds))):
            followed = self._poll_order.popleft()
            if self._logs.get(followed.name) is followed:
                self._poll_order.append(followed)
                if not followed.busy:
                    self._look(followed)

    def _look(self, followed: Followed, *, thorough: bool = True, urgent: bool = False) -> None:
        if followed.thorough_look_waits:
            followed.drained = followed.dropped
            return
        followed.thorough |= thorough
        if followed.busy:
            followed.again = True
            if followed.began_at is None:  # it may have just ended, with nothing worth waking us for
                self._news.set()
        elif self._logs.get(followed.name) is followed:
            task = functools.partial(self._poll_in_thread, followed, followed.thorough)
            followed.thorough_look_waits = followed.thorough
            followed.busy, followed.again, followed.thorough = True, False, False
            followed.drained = followed.dropped
            self._busy.add(followed)
            self._pools[followed.priority].submit(followed.mount, task, urgent=urgent)

    def _poll_in_thread(self, followed: Followed, thorough: bool) -> None:
        priority, followed.thorough_look_waits = followed.priority, False
        with self._lock:
            if self._closed:
                return
            followed.began_at = time.monotonic()
        began_at = self._clock()
        look = followed.log.look(_LOOK_BYTES[priority], thorough=thorough)
        size = sum(batch.bytes_read for batch in look.batches)
        with self._lock:
            followed.began_at, closed = None, self._closed
            self._reports[priority].append(PollReport(followed, look, began_at, size))
            self._waiting_bytes[priority] += size
            if self._waiting_bytes[priority] >= _SHARE_BYTES:
                self._pools[priority].set_open(False)
        if closed:
            followed.log.close()
        elif look.batches or not look.caught_up or followed.again or followed.awaited:
            self._wake()

    def _take_reports(self) -> list[PollReport]:
        taken = []
        with self._lock:
            for priority, reports in self._reports.items():
                size = 0
                while reports and size < _SHARE_BYTES:
                    taken.append(reports.popleft())
                    size += taken[-1].size
                self._waiting_bytes[priority] -= size
                self._pools[priority].set_open(self._waiting_bytes[priority] < _SHARE_BYTES)
        return taken

    def _accept(self, report: PollReport) -> bool:
        """Return whether the report is news apart from its batches."""
        followed, look = report.followed, report.look
        log, before = followed.log, self._status[followed.name]
        followed.busy, followed.priority = False, Priority.of(log)
        self._busy.discard(followed)
        if followed.priority is Priority.GLOBAL:
            self._poll_always.add(followed)
        trusted = followed.priority is not Priority.UNTRUSTED
        caught_up_at = report.began_at if look.caught_up else before.caught_up_at
        written_at = log.written_at if look.caught_up else None
        self._set_status(
            LogStatus(followed.name, trusted, log.lag_bytes, caught_up_at, look.problem, written_at)
        )
        if not trusted:
            self._trusted_times.discard(followed.name)
        elif look.caught_up:
            self._trusted_times.set(followed.name, report.began_at)
        is_news = followed.awaited or look.problem != before.problem
        if look.unsettled:
            self._retries.append((time.monotonic() + _SETTLE_SECONDS, followed))
        elif look.more or followed.again:
            self._look(followed, thorough=False)
        elif followed.drained and followed.dropped and not log.lingers:
            self._remove(followed)
        else:
            followed.awaited = False
        return is_news

    def _remove(self, followed: Followed) -> None:
        del self._logs[followed.name], self._status[followed.name]
        self._trusted_times.discard(followed.name)
        self._poll_always.discard(followed)
        self._parked.put(followed.name, followed.log.stored_files())
        self._scanner.io_threads.submit(followed.mount, followed.log.close)

    def _set_status(self, status: LogStatus) -> None:
        if status.problem and status.problem != self._status[status.log].problem:
            logger.warning("%s", status.problem)
        self._status[status.log] = status

    def _on_change(self, path: str) -> None:
        with self._lock:
            is_first = not self._changed
            self._changed.add(path)
        if is_first:
            self._wake()

    def _wake(self) -> None:
        """May be called from any thread."""
        with self._lock:
            if self._loop and not self._woken and not self._closed:
                self._woken = True
                self._loop.call_soon_threadsafe(self._news.set)


def _close_all(logs: Iterable[Log]) -> None:
    for log in logs:
        log.close()
