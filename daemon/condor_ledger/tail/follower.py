"""Following logs as they are written.

How it works. To poll a log is to read what it has gained, up to a limit. A log is polled when inotify
reports a change, when its turn comes, and when somebody asks. The event loop decides that inside `read`,
and a thread does the polling. Global, trusted and untrusted logs have separate threads, and those of each
pause when they have read their share, until `read` has handed it over. So no log can crowd out a more
trusted one, and a backlog never fills the memory.

What it assumes. Logs change only by appending, and renames are atomic. The caller commits each batch
before it calls `read` again, or else starts afresh from the stored positions. The clock does not step
back. inotify may miss anything, as the turns find it too.

How it can fail. A file system can hang. That costs a thread for each log, and the log's status says so.
A file can be deleted before it is read, which gaps.py and ingest/lost_logs.py report where they can tell.
A log that cannot be read has a problem in its status, and is tried again at each turn.
"""

import asyncio
import functools
import logging
import math
import os
import resource
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Self

import msgspec
from msgspec import Struct

from condor_ledger.errors import UsageError
from condor_ledger.pacing import wait_for_wake_up
from condor_ledger.tail.cursor import Cursor, is_history
from condor_ledger.tail.discovery import is_stream
from condor_ledger.tail.files import DescriptorBudget, Target, live_name
from condor_ledger.tail.io_threads import IoThreads
from condor_ledger.tail.log import Log, Poll, Progress
from condor_ledger.tail.model import Batch, LogFile, LogStatus, Source
from condor_ledger.tail.mounts import Mounts
from condor_ledger.tail.source_scan import SourceScanner
from condor_ledger.tail.trust import Trust
from condor_ledger.tail.watches import Watches

logger = logging.getLogger(__name__)


class Priority(IntEnum):
    GLOBAL = 0
    TRUSTED = 1
    UNTRUSTED = 2

    @classmethod
    def of(cls, log: Log) -> "Priority":
        if not log.trusted:
            return cls.UNTRUSTED
        return cls.GLOBAL if log.rotates else cls.TRUSTED


_POLL_BYTES = {Priority.GLOBAL: 2 << 20, Priority.TRUSTED: 256 << 10, Priority.UNTRUSTED: 256 << 10}
_SHARE_BYTES = 512 << 10  # of one priority in one read; the polls under way may go beyond
_HISTORY_BYTES = 256 << 10  # of one poll: live events wait while ads are committed
_TURNS_PER_SECOND = 250
_GATHER_SECONDS = 0.02  # between reactions to inotify, so that a busy log is read in batches
_HANG_SECONDS = 30
_CLOSING_SECONDS = 1
_OPEN_FILES = 256
_PARKED_LOGS = 20_000


class PollReason(IntEnum):
    """Each does all that the ones before it do, so of several reasons the greatest is kept."""

    NONE = 0
    WRITTEN = 1  # the live file has changed
    ROUTINE = 2  # rotated files are checked too
    AWAITED = 3  # and `read` returns afterwards, even with no batch


class Followed:
    """While it is `busy`, its `log` belongs to a thread."""

    def __init__(self, log: Log, mount: str) -> None:
        self.log, self.name, self.mount = log, log.target.log, mount
        self.directory = self.name.rpartition("/")[0] or "/"
        self.priority = Priority.of(log)
        self.due = PollReason.NONE  # why a poll has yet to begin
        self.busy = False  # from queueing a poll until its report is taken
        self.dropped = False  # no source leads to it any more, so it goes once it is read to its end


class PollReport(Struct):
    followed: Followed
    reason: PollReason
    began_at: float
    poll: Poll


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

    def retire(self, log: str) -> list[Batch]:
        cursors, batches = [Cursor(file) for file in self.take(log)], []
        for cursor in cursors:
            if not cursor.file.retired:
                cursor.retire()
                batches.append(Batch(cursor.save()))
        self.put(log, [cursor.file for cursor in cursors])
        return batches


class Follower:
    def __init__(
        self,
        sources: Sequence[Source],
        known: Iterable[LogFile],
        trust: Trust,
        *,
        poll_seconds: float = 1.0,
        clock: Callable[[], float] = time.time,
        max_watches: int = 16,
        histories: bool = False,
        named: Sequence[str] = (),
    ) -> None:
        """It follows either the `histories` among the sources or the event logs, and ignores the rest."""
        if any(is_stream(source.path) for source in sources):
            raise UsageError("standard input cannot be followed: read it with `condor-ledger import -`")
        self._poll_seconds, self._clock = poll_seconds, clock
        # The rest is for files that are open for one poll, the database, children and connections.
        descriptors = DescriptorBudget(min(_OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4))
        self._new_log = functools.partial(Log, trust=trust, descriptors=descriptors, clock=clock)
        self._histories, self._named = histories, tuple(named)
        self._parked = Parked(file for file in known if is_history(file) == histories)
        self._mounts = Mounts()
        share = _HISTORY_BYTES // 2 if histories else _SHARE_BYTES  # a poll stops short, at the end of an ad
        self._threads = IoThreads(clock, lambda kind: self._waiting_bytes[kind] >= share)
        self._scanner = SourceScanner(
            sources, trust, self._in_thread, poll_seconds, clock, histories=histories
        )
        self._watches = Watches(max_watches, self._on_change)
        self._logs: OrderedDict[str, Followed] = OrderedDict()  # in the order of their turns
        self._global_logs: set[Followed] = set()  # these have every turn
        self._status: dict[str, LogStatus] = {}
        self._trusted_times: dict[str, float] = {}  # by log: all before this time has been handed over
        self._next_turn_at = self._next_changes_at = -math.inf
        self._vanished: deque[str] = deque()  # parked logs that are missing or empty
        self._news = asyncio.Event()
        self._lock = threading.Lock()  # guards `Followed.due` and the rest, which other threads write
        self._loop: asyncio.AbstractEventLoop | None = None  # None once closed
        self._woken = False
        self._changed: set[str] = set()
        self._polling_since: dict[Followed, float] = {}
        self._reports: list[PollReport] = []
        self._waiting_bytes = Counter[Hashable]()  # in the reports, by priority

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._schedule(self._clock())
        return self

    async def __aexit__(self, *exception: object) -> None:
        with self._lock:
            self._loop = None  # a log that is being polled is closed by its thread
            resting = [each.log for each in self._logs.values() if each not in self._polling_since]
        self._threads.cancel()
        closing = threading.Thread(target=_close, args=(resting, self._watches.close()), daemon=True)
        closing.start()
        await asyncio.to_thread(closing.join, _CLOSING_SECONDS)

    async def read(self) -> list[Batch]:
        """Wait for news, at most for `poll_seconds`. Trusted logs come first; commit in this order."""
        deadline = self._clock() + self._poll_seconds
        await asyncio.sleep(0)  # a flood of news must not starve the loop's other tasks
        while True:
            with self._lock:
                reports, self._reports, self._woken = self._reports, [], False
                self._waiting_bytes.clear()
            is_news = self._update_logs()
            for report in reports:
                is_news |= self._accept(report)
            reports.sort(key=lambda report: report.followed.priority)
            batches = [batch for report in reports for batch in report.poll.batches]
            while self._vanished:
                batches += self._parked.retire(self._vanished.popleft())
            now = self._clock()
            is_news |= self._report_hanging(now)
            upcoming = min(deadline, self._schedule(now))
            if batches or is_news or now >= deadline:
                return batches
            await wait_for_wake_up(self._news, upcoming - now)

    def status(self) -> Mapping[str, LogStatus]:
        """A live view, which changes only inside `read`."""
        return self._status

    @property
    def has_searched(self) -> bool:
        """Whether `status` has the logs of all the sources."""
        return self._scanner.complete

    def trusted_caught_up_at(self) -> float | None:
        """The time before which all that trusted logs hold has been handed over."""
        oldest = min(self._trusted_times.values(), default=self._clock())
        return oldest if self._scanner.complete and oldest > -math.inf else None

    async def catch_up(self, logs: Iterable[str]) -> None:
        """Poll these logs now. A later `read` shows the effect."""
        for name in logs:
            if followed := self._logs.get(name):
                self._ask(followed, PollReason.AWAITED, urgent=True)
        self._threads.start()
        self._wake()

    def keep_attributes(self, named: Sequence[str]) -> None:
        """Keep these of the site's attributes, from each ad that is yet to be read."""
        self._named = tuple(named)

    def follow_discovered(self, paths: Iterable[str]) -> None:
        """Follow these user logs beside the sources, in place of those given before."""
        self._scanner.set_discovered(paths)
        self._wake()

    def check_for(self, logs: Iterable[str]) -> None:
        """Retire the files of those of these user logs that are gone, which no search would turn up."""
        for name in logs:
            self._in_thread("path", name, functools.partial(self._check_for, name))
        self._wake()

    def _check_for(self, name: str) -> None:
        try:
            if os.lstat(name).st_size:
                return
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError:
            return
        self._vanished.append(name)

    def _update_logs(self) -> bool:
        """Add and drop logs as the searches say. Return whether the first of those have just ended."""
        was_complete = self._scanner.complete
        targets = self._scanner.changes()
        if targets is None:
            return False
        self._mounts.refresh()
        caught_up_at = self.trusted_caught_up_at() if was_complete else None
        wanted = {target.log for target in targets}
        for followed in self._logs.values():
            if followed.name not in wanted and not followed.dropped:
                followed.dropped = True
                self._ask(followed, PollReason.AWAITED)
        for target in targets:
            if known := self._logs.get(target.log):
                known.log.target, known.dropped = target, False
            else:
                self._add(target, caught_up_at)
        logs = [self._logs[target.log] for target in targets]
        first = [each.directory for each in logs if each.priority is Priority.GLOBAL]
        self._watches.keep([*first, *self._scanner.directories, *(each.directory for each in logs)])
        return self._scanner.complete != was_complete

    def _add(self, target: Target, caught_up_at: float | None) -> None:
        log = self._new_log(target, self._parked.take(target.log), first_number=self._parked.first_number)
        followed = self._logs[target.log] = Followed(log, self._mounts.point_of(target.log))
        self._status[target.log] = LogStatus(target.log, log.trusted, 0, None)
        if log.trusted:
            # A log that appears later holds the time back until it is read, but does not unset it.
            self._trusted_times[target.log] = -math.inf if caught_up_at is None else caught_up_at
        self._ask(followed, PollReason.AWAITED)

    def _remove(self, followed: Followed) -> None:
        del self._logs[followed.name], self._status[followed.name]
        self._trusted_times.pop(followed.name, None)
        self._global_logs.discard(followed)
        self._parked.put(followed.name, followed.log.stored_files())
        self._in_thread("path", followed.name, followed.log.close)

    def _schedule(self, now: float) -> float:
        """Begin the work that is due, and return when to come back."""
        if self._changed and now >= self._next_changes_at:
            self._next_changes_at = now + _GATHER_SECONDS
            self._poll_changes()
        if now >= self._next_turn_at:
            self._next_turn_at = now + self._poll_seconds
            self._poll_in_turn()
        changes_at = self._next_changes_at if self._changed else math.inf
        search_at = self._scanner.search(now)
        return min(self._next_turn_at, changes_at, search_at, self._threads.start())

    def _poll_changes(self) -> None:
        with self._lock:
            changed, self._changed = self._changed, set()
        for path in changed:
            if followed := self._logs.get(path):
                self._ask(followed, PollReason.WRITTEN)
            elif (followed := self._logs.get(live_name(path) or "")) and followed.log.rotates:
                self._ask(followed, PollReason.ROUTINE)
            else:
                self._scanner.prompt(path)
                if path in self._watches:
                    for each in [each for each in self._logs.values() if each.directory == path]:
                        self._ask(each, PollReason.ROUTINE)

    def _poll_in_turn(self) -> None:
        for followed in self._global_logs:
            self._ask(followed, PollReason.ROUTINE)
        for _ in range(min(len(self._logs), math.ceil(_TURNS_PER_SECOND * self._poll_seconds))):
            followed = next(iter(self._logs.values()))
            self._logs.move_to_end(followed.name)
            if not followed.busy:
                self._ask(followed, PollReason.ROUTINE)

    def _report_hanging(self, now: float) -> bool:
        """Return whether that is news."""
        with self._lock:
            hanging = [each for each, since in self._polling_since.items() if now - since > _HANG_SECONDS]
        is_news = False
        for followed in hanging:
            problem = f"cannot read {followed.name}: its file system does not answer"
            is_news |= self._set_status(msgspec.structs.replace(self._status[followed.name], problem=problem))
        return is_news

    def _ask(self, followed: Followed, reason: PollReason, *, urgent: bool = False) -> None:
        """See to it that a poll begins after this moment."""
        with self._lock:
            followed.due = max(followed.due, reason)
        if followed.busy:
            self._news.set()  # its last poll may have ended, with nothing worth waking us for
        else:
            followed.busy = True
            task = functools.partial(self._poll_in_thread, followed)
            self._threads.submit(followed.priority, followed.mount, task, urgent=urgent)

    def _poll_in_thread(self, followed: Followed) -> None:
        with self._lock:
            if not self._loop:
                return
            reason, followed.due = followed.due, PollReason.NONE
            began_at = self._polling_since[followed] = self._clock()
        followed.log.named = self._named
        limit = _HISTORY_BYTES if self._histories else _POLL_BYTES[followed.priority]
        poll = followed.log.poll(limit, thorough=reason >= PollReason.ROUTINE)
        with self._lock:
            del self._polling_since[followed]
            self._waiting_bytes[followed.priority] += sum(batch.bytes_read for batch in poll.batches)
            self._reports.append(PollReport(followed, reason, began_at, poll))
            is_closed = not self._loop
        if is_closed:
            followed.log.close()
        elif poll.batches or not poll.caught_up or followed.due or reason is PollReason.AWAITED:
            self._wake()  # not for each of hundreds of silent logs, which would cost an idle daemon most

    def _accept(self, report: PollReport) -> bool:
        """Return whether the report is news apart from its batches."""
        followed, poll = report.followed, report.poll
        log, before = followed.log, self._status[followed.name]
        followed.busy, followed.priority = False, Priority.of(log)
        if followed.priority is Priority.GLOBAL:
            self._global_logs.add(followed)
        caught_up_at = report.began_at if poll.caught_up else before.caught_up_at
        written_at = log.written_at if poll.caught_up else None
        is_news = self._set_status(
            LogStatus(followed.name, log.trusted, log.lag_bytes, caught_up_at, poll.problem, written_at)
        )
        if not log.trusted:
            self._trusted_times.pop(followed.name, None)
        elif poll.caught_up:
            self._trusted_times[followed.name] = report.began_at

        if poll.progress is Progress.RENAMING:  # try again with the next changes, not at once
            followed.due = max(followed.due, report.reason)
            self._on_change(followed.name)
        elif poll.progress is Progress.MORE:
            self._ask(followed, report.reason)
        elif followed.due:
            self._ask(followed, followed.due)
        elif followed.dropped and not log.lingers:
            self._remove(followed)
        return is_news or report.reason is PollReason.AWAITED

    def _set_status(self, status: LogStatus) -> bool:
        """Return whether the log's problem has changed."""
        is_news = status.problem != self._status[status.log].problem
        if is_news and status.problem:
            logger.warning("%s", status.problem)
        self._status[status.log] = status
        return is_news

    def _in_thread(self, kind: str, path: str, task: Callable[[], None]) -> None:
        """Run a task that touches `path` and is no poll. `read` then looks for its result."""

        def run() -> None:
            task()
            self._wake()

        self._threads.submit(kind, self._mounts.point_of(path), run)

    def _on_change(self, path: str) -> None:
        with self._lock:
            is_first = not self._changed
            self._changed.add(path)
        if is_first:
            self._wake()

    def _wake(self) -> None:
        """May be called from any thread."""
        with self._lock:
            if self._loop and not self._woken:
                self._woken = True
                self._loop.call_soon_threadsafe(self._news.set)


def _close(logs: Iterable[Log], watches: Iterable[threading.Thread]) -> None:
    for log in logs:
        log.close()
    for watch in watches:
        watch.join()
