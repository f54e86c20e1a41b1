"""Reading one log: its live file, its rotated files, and files that have lost their name.

A poll lists the files, matches them to the known ones, and reads on in each, oldest first. Recently written
files stay open, so that they can still be read once they are deleted. A rename in the middle of all this
raises `MovedError`, which ends the poll with what it has, to be repeated shortly.
"""

import contextlib
import errno
import logging
import math
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto

from msgspec import Struct

from condor_ledger.events.parse import parse
from condor_ledger.permissions import is_world_readable
from condor_ledger.tail.cursor import Cursor, Parser, TruncatedError, is_history
from condor_ledger.tail.files import (
    DescriptorBudget,
    Entry,
    Files,
    FileStamp,
    MovedError,
    Target,
    cannot_read,
    find_renamed,
    inode_of,
    stamp_of,
)
from condor_ledger.tail.fingerprint import read_opening
from condor_ledger.tail.gaps import GapFinder
from condor_ledger.tail.match_files import FileHistory, FileMatcher, Listed
from condor_ledger.tail.model import Batch, LogFile
from condor_ledger.tail.trust import Trust

logger = logging.getLogger(__name__)

_HELD_FILES = 8  # of one log
_RETIRED_FILES = 32
# Histories and event logs have a follower each. Their numbers must differ if one takes the other's name.
_FIRST_HISTORY_NUMBER = 1 << 30
# How long a file must be silent:
_NUL_BYTES_SECONDS = 2  # until zeros at its end are not just a write under way
_UNFINISHED_RECORD_SECONDS = 30  # until its end is taken as the end of its last record
_OPEN_GLOBAL_LOG_SECONDS = 60  # until it is closed, if it has been deleted
_OPEN_USER_LOG_SECONDS = 3600  # until it is closed


class Progress(Enum):
    CAUGHT_UP = auto()
    MORE = auto()  # the limit was reached
    RENAMING = auto()  # files are being renamed: poll again shortly
    FAILED = auto()


class Poll(Struct):
    batches: list[Batch] = []
    progress: Progress = Progress.CAUGHT_UP
    problem: str | None = None

    @property
    def caught_up(self) -> bool:
        return self.progress is Progress.CAUGHT_UP


class Log:
    """Not thread-safe, and any call can hang with the file system."""

    def __init__(
        self,
        target: Target,
        known: Iterable[LogFile],
        trust: Trust,
        *,
        descriptors: DescriptorBudget | None = None,  # None to read once, rather than follow
        files: Files | None = None,
        first_number: int = 0,
        clock: Callable[[], float] = time.time,
        named: Sequence[str] = (),
        parser: Parser = parse,
    ) -> None:
        self._parser = parser
        self.named = named  # the site's attributes, to be kept of each ad
        self._trust, self._descriptors, self._clock = trust, descriptors, clock
        self._following = descriptors is not None
        self._files = files or Files(target)
        self._history = FileHistory(
            (file for file in known if is_history(file) == target.is_history),
            max(first_number, _FIRST_HISTORY_NUMBER if target.is_history else 0),
        )
        self._matcher = FileMatcher(self._files, trust, self._history, clock)
        self._listed: list[Listed] = []
        self._entries: dict[Cursor, Entry] = {}
        self._idle_stamp: FileStamp | None = None
        self._idle_until = math.inf
        self._matched_as = self.target.source
        self._prune()

    @property
    def target(self) -> Target:
        return self._files.target

    @target.setter
    def target(self, target: Target) -> None:
        """Another source now leads to this log. Safe during a poll."""
        self._files.target = target

    @property
    def lag_bytes(self) -> int:
        return sum(max(0, cursor.file.size - cursor.file.offset) for cursor in self._wanted())

    @property
    def written_at(self) -> float | None:
        return max((cursor.modified_at for cursor in self._wanted()), default=0) or None

    @property
    def trusted(self) -> bool:
        newest = next((cursor for cursor in reversed(self._history.cursors) if not cursor.file.retired), None)
        return newest.file.trusted if newest else self.target.trusted

    @property
    def rotates(self) -> bool:
        return self._matcher.rotates

    @property
    def lingers(self) -> bool:
        """Whether a deleted file is still open, because jobs may be writing to it."""
        return any(
            each.descriptor is not None and each not in self._entries for each in self._history.cursors
        )

    def stored_files(self) -> list[LogFile]:
        return [cursor.file for cursor in self._history.cursors if cursor.stored]

    def close(self) -> None:
        for cursor in self._history.cursors:
            with contextlib.suppress(OSError):
                cursor.release()

    def match(self) -> Poll:
        """Find the log's files and their sizes, and read nothing."""
        poll = Poll()
        with self._catching(poll):
            self._match()
        return poll

    def poll(self, limit: int, *, thorough: bool = True) -> Poll:
        """Read on, by about `limit` bytes. Unless `thorough`, closed rotated files may be left for later."""
        poll = Poll()
        with self._catching(poll):
            if (source := self.target.source) != self._matched_as:
                self._matched_as, self._idle_stamp, thorough = source, None, True
                for cursor in self._history.cursors:
                    cursor.stamp = None  # its trust or its schedd may have changed
            if self._is_idle():
                return poll
            if thorough or not self._is_current():
                self._match()
            poll.problem = self._matcher.problem
            self._read(poll, limit)
        for batch in poll.batches:
            batch.private = self._is_private(batch.file.path)
        self._prune()
        self._idle_stamp = self._stamp_if_idle() if poll.caught_up and not poll.problem else None
        return poll

    def _is_private(self, path: str) -> bool:
        try:
            return not is_world_readable(path)
        except OSError:  # it has just been renamed or deleted, or is a stream
            return any(not entry.status.st_mode & stat.S_IROTH for entry in self._entries.values())

    @contextlib.contextmanager
    def _catching(self, poll: Poll) -> Iterator[None]:
        try:
            yield
        except MovedError:
            self._listed = []
            poll.progress = Progress.RENAMING
        except Exception as error:
            # Even after a bug, the batches so far must be handed over: their cursors have moved on.
            if not isinstance(error, OSError):
                logger.debug("reading %s failed", self.target.log, exc_info=True)
            self._listed = []
            poll.progress, poll.problem = Progress.FAILED, cannot_read(self.target.log, error)
            if getattr(error, "errno", None) == errno.ESTALE:  # NFS keeps no deleted file for its readers
                self.close()

    def _stamp_if_idle(self) -> FileStamp | None:
        """For a user log with nothing to wait for, one stat tells whether to poll at all."""
        match list(self._wanted()):
            case [only] if not self.rotates and only in self._entries and only.file.offset == only.file.size:
                self._idle_until = math.inf
                if only.descriptor is not None:
                    self._idle_until = only.active_at + _OPEN_USER_LOG_SECONDS
                return only.stamp
        return None

    def _is_idle(self) -> bool:
        if self._idle_stamp is None or self._clock() >= self._idle_until:
            return False
        return [stamp_of(entry.status) for entry in self._files.entries(rotated=False)] == [self._idle_stamp]

    def _is_current(self) -> bool:
        """Whether the last match still holds: each rotation replaces the live file."""
        if not self._following:
            return bool(self._listed)
        live = self._listed[-1] if self._listed else None
        if not live or live.entry.age or not live.cursor or live.cursor.descriptor is None:
            return False
        inodes = [inode_of(entry.status) for entry in self._files.entries(rotated=False)]
        return live.cursor.identity.tail.length > 0 and inodes == [live.cursor.identity.inode]

    def _match(self) -> None:
        self._listed = self._matcher.match()
        self._entries = {each.cursor: each.entry for each in self._listed if each.cursor}
        for cursor, entry in self._entries.items():
            # Later renames are not worth a transaction each.
            if cursor.file.retired or cursor.resume.drained or (entry.age and not cursor.resume.rotated):
                cursor.unsaved = cursor.stored
            cursor.resume.rotated |= entry.age > 0
            cursor.resume.came_back |= cursor.file.retired and not cursor.resume.is_copy
            cursor.resume.drained = False
            cursor.update(path=entry.path, size=entry.status.st_size, retired=False)
        inodes = {cursor.identity.inode for cursor in self._entries}
        for cursor in list(self._history.cursors):
            if cursor not in self._entries and not cursor.file.retired:
                if cursor.descriptor is None:
                    self._seek_renamed(cursor)
                if cursor.descriptor is None or not self._is_intact(cursor, inodes):
                    self._lose(cursor)

    def _is_intact(self, cursor: Cursor, listed_inodes: set[tuple[int, int]]) -> bool:
        identity = cursor.identity
        if cursor.descriptor is None or identity.inode in listed_inodes:
            return False
        opening = read_opening(cursor.descriptor)
        if not cursor.continues_in(cursor.descriptor, opening, identity.inode):
            return False
        identity.learn(opening)
        return True

    def _seek_renamed(self, cursor: Cursor) -> None:
        if cursor.identity.header and (path := find_renamed(self.target.log, cursor.identity.inode)):
            with contextlib.suppress(OSError):
                descriptor = self._files.open(path)
                try:
                    cursor.hold(descriptor, self._budget_for(cursor))
                finally:
                    os.close(descriptor)
                cursor.active_at = self._clock()
                cursor.update(path=path)

    def _lose(self, cursor: Cursor) -> None:
        cursor.retire()
        self._entries.pop(cursor, None)
        if not cursor.stored:
            self._history.cursors.remove(cursor)

    def _wanted(self) -> Iterator[Cursor]:
        only = self.target.only
        for cursor in self._history.cursors:
            if not cursor.file.retired and (only is None or cursor.file.path in only):
                yield cursor

    def _read(self, poll: Poll, limit: int) -> None:
        wanted = list(self._wanted())
        newest = set(wanted[-_HELD_FILES:])
        self._hold_newest(newest)
        # Retirements go first: the gap that a later file reports depends on them.
        poll.batches += [
            Batch(each.save()) for each in self._history.cursors if each.file.retired and each.unsaved
        ]
        gap_finder = GapFinder(self._history, self._listed, self._entries, self.target, self._following)
        for cursor in wanted:
            if limit <= 0:
                poll.progress = Progress.MORE
                return
            if gap_finder.may_be_rotating(cursor, self._clock()):
                raise MovedError
            try:
                batch = self._advance(cursor, limit, keep_open=cursor in newest)
            except TruncatedError:
                cursor.stamp = None
                raise MovedError from None
            batch.has_header = cursor.identity.header is not None
            batch.gaps = gap_finder.join(cursor)
            if batch.events or batch.damage or batch.gaps or cursor.unsaved or batch.bytes_read:
                batch.file = cursor.save()
                poll.batches.append(batch)
            limit -= batch.bytes_read
            if cursor.scanned < cursor.file.size:
                poll.progress = Progress.MORE
                return
            poll.batches += gap_finder.revise(cursor)

    def _hold_newest(self, newest: set[Cursor]) -> None:
        """Open the files of the global log before reading any: the oldest may be deleted meanwhile."""
        if not self._following or (self.target.is_history and not self.rotates):
            return
        for cursor in newest:
            entry = self._entries.get(cursor)
            budget = self._budget_for(cursor)
            if entry is None or cursor.descriptor is not None or (budget and budget.is_spent):
                continue
            if self._is_htcondors(cursor) or self._clock() - entry.status.st_mtime < _OPEN_USER_LOG_SECONDS:
                with self._opened(cursor, entry) as descriptor:
                    cursor.hold(descriptor, budget)
                cursor.active_at = self._clock()

    def _is_htcondors(self, cursor: Cursor) -> bool:
        """Whether HTCondor itself rotates and deletes the file."""
        return cursor.file.is_global or (cursor.file.trusted and self.target.is_rotating_history)

    def _budget_for(self, cursor: Cursor) -> DescriptorBudget | None:
        is_vital = self.target.named or self._trust.is_htcondors(self.target.log)
        return None if self._is_htcondors(cursor) and is_vital else self._descriptors

    @contextlib.contextmanager
    def _opened(self, cursor: Cursor, entry: Entry) -> Iterator[int]:
        with self._matcher.opened(entry) as descriptor:
            # The inode may have gone to another file since it was listed.
            if not cursor.identity.continues_in(descriptor, read_opening(descriptor), cursor.identity.inode):
                cursor.stamp = None
                raise MovedError
            yield descriptor

    def _advance(self, cursor: Cursor, limit: int, *, keep_open: bool) -> Batch:
        entry, now = self._entries.get(cursor), self._clock()
        status = entry.status if entry and cursor.descriptor is None else os.fstat(cursor.descriptor or 0)
        grown = status.st_size != cursor.scanned
        if grown:
            cursor.active_at = now
        cursor.modified_at = status.st_mtime
        cursor.update(size=status.st_size)
        open_seconds = _OPEN_GLOBAL_LOG_SECONDS if self._is_htcondors(cursor) else _OPEN_USER_LOG_SECONDS
        closing = not self._following or not keep_open or now - cursor.active_at >= open_seconds
        silence = cursor.silent_for(status, now)
        settled = silence >= _NUL_BYTES_SECONDS
        final = not self._following or (closing and entry is None) or silence >= _UNFINISHED_RECORD_SECONDS
        batch = Batch(cursor.file)
        if grown or ((final or settled) and cursor.file.offset < status.st_size):
            with contextlib.ExitStack() as stack:
                descriptor = cursor.descriptor
                if descriptor is None:
                    descriptor = stack.enter_context(self._opened(cursor, self._entries[cursor]))
                zone, source = self.target.zone, self.target.source
                batch = cursor.read(
                    descriptor,
                    limit,
                    final=final,
                    settled=settled,
                    zone=zone,
                    source=source,
                    named=self.named,
                    parser=self._parser,
                )
        if entry is None and cursor.scanned >= cursor.file.size:
            cursor.unsaved |= not cursor.resume.drained
            cursor.resume.drained = True
            if closing:
                cursor.retire()
        elif entry is None:
            cursor.resume.drained = False
        elif not keep_open or (closing and not self._is_htcondors(cursor)):
            cursor.release()
        return batch

    def _prune(self) -> None:
        if self._following:
            self._history.forget_retired(_RETIRED_FILES)
