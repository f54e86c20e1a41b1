"""Matching the files that a log has now against those that it is known to have had, in their order."""

import bisect
import contextlib
import math
import os
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from condor_ledger.events.framing import Layout
from condor_ledger.events.history_parse import start_of_history
from condor_ledger.events.history_signs import Signs, signs_of_history
from condor_ledger.tail.cursor import Cursor, Resume
from condor_ledger.tail.files import (
    Entry,
    Files,
    FileStamp,
    Inode,
    MovedError,
    cannot_read,
    inode_of,
    reliable_stamp,
    stamp_of,
)
from condor_ledger.tail.fingerprint import (
    HEADER_TEXT,
    HEADER_ZONE,
    MARK_BYTES,
    Fingerprint,
    Opening,
    holds_events,
    read_opening,
)
from condor_ledger.tail.history_names import layout_by_name
from condor_ledger.tail.model import LogFile
from condor_ledger.tail.saved_copies import not_a_log, read_head
from condor_ledger.tail.trust import Trust, account_name

# A file's first event can be stamped a little before that of the file before it.
_WRITER_DELAY_SECONDS = 10


class FileHistory:
    def __init__(self, known: Iterable[LogFile], first_number: int = 0) -> None:
        self.cursors = sorted((Cursor(file) for file in known), key=_rank)
        self.next_number = max([first_number, *(cursor.file.number + 1 for cursor in self.cursors)])
        self._forgotten_up_to = -math.inf

    def recognise(self, descriptor: int, opening: Opening, inode: Inode, taken: set[Cursor]) -> Cursor | None:
        """The known file, other than those already `taken`, that the open one is."""
        free = [cursor for cursor in self.cursors if cursor not in taken]
        free.sort(key=lambda cursor: (cursor.identity.inode != inode, cursor.file.retired))
        for cursor in free:
            # Running jobs go on writing to a replaced user log; the global log's writers move on.
            is_open_elsewhere = cursor.descriptor is not None and cursor.identity.inode != inode
            if is_open_elsewhere and not (cursor.identity.id and opening.header and opening.header.id):
                continue
            if cursor.continues_in(descriptor, opening, inode):
                return cursor
        return None

    def rank_between(
        self, identity: Fingerprint, older: Cursor | None, newer: Cursor | None, count: int
    ) -> float:
        """A rank for the first of `count` new files that are listed between `older` and `newer`."""
        low = older.file.rank if older else -math.inf
        high = newer.file.rank if newer else math.inf
        for cursor in self.cursors:
            if low < cursor.file.rank < high:
                slack = 0 if cursor.resume.rotated else _WRITER_DELAY_SECONDS
                if cursor.identity.began_after(identity, slack):
                    high = cursor.file.rank
                else:
                    low = cursor.file.rank
        if high == math.inf:
            return 0.0 if low == -math.inf else low + 1
        return high - count if low == -math.inf else low + (high - low) / (count + 1)

    def add(
        self,
        file: LogFile,
        identity: Fingerprint,
        opening: Opening,
        listed: set[Cursor],
        layout: Layout | None,
    ) -> Cursor:
        """Number a new file and give it a chain. If it may repeat a file of the chain, it starts its own.

        A history, which has a `layout`, is all one chain: an ad that is read twice tells of one attempt.
        """
        cursor = Cursor(file, Resume(identity, None if layout is None else start_of_history(layout)))
        cursor.update(number=self.next_number, chain=self.next_number)
        self.next_number += 1
        earlier, later = self.earlier(cursor), self.later(cursor)
        if layout is not None:
            cursor.update(chain=(earlier or later or cursor).file.chain)
        elif identity.header:
            overlapping = {each for each in self.cursors if each.identity.overlaps(opening)}
            cursor.resume.is_copy = bool(overlapping & listed) or file.rank < self._forgotten_up_to
            neighbour = earlier or later
            if neighbour and neighbour.identity.header and not overlapping and not cursor.resume.is_copy:
                cursor.update(chain=neighbour.file.chain)
        # A file that turns up inside a reported gap does not make that two.
        is_inside = bool(earlier and later and later.resume.joined)
        cursor.resume.joined = cursor.resume.is_copy or is_inside
        cursor.resume.fills_gap = is_inside and not cursor.resume.is_copy
        bisect.insort(self.cursors, cursor, key=_rank)
        return cursor

    def earlier(self, cursor: Cursor) -> Cursor | None:
        index = bisect.bisect_left(self.cursors, cursor.file.rank, key=_rank)
        return _first_in_sequence(cursor, (self.cursors[i] for i in range(index - 1, -1, -1)))

    def later(self, cursor: Cursor) -> Cursor | None:
        index = bisect.bisect_right(self.cursors, cursor.file.rank, key=_rank)
        return _first_in_sequence(cursor, self.cursors[index:])

    def forget_retired(self, keep: int) -> None:
        retired = [cursor for cursor in self.cursors if cursor.file.retired and not cursor.unsaved]
        if forgotten := set(retired[:-keep]):
            self._forgotten_up_to = max(self._forgotten_up_to, retired[-keep].file.rank)
            self.cursors = [cursor for cursor in self.cursors if cursor not in forgotten]


def _rank(cursor: Cursor) -> float:
    return cursor.file.rank


def _first_in_sequence(cursor: Cursor, others: Iterable[Cursor]) -> Cursor | None:
    """Files of different accounts make no sequence, unless both are trusted."""
    mine = cursor.file
    for other in others:
        theirs = other.file
        is_related = mine.trusted == theirs.trusted and (mine.trusted or mine.owner == theirs.owner)
        if is_related and not other.resume.is_copy:
            return other
    return None


# Less than this may be the half-written start of a first event.
_ENOUGH_TO_JUDGE_BYTES = 64


class Listed(Struct):
    """A file of the log, and which one it is."""

    entry: Entry
    cursor: Cursor | None  # None for a new file
    opening: Opening | None = None  # None if it has not changed since the last match
    uid: int = 0

    def identity(self) -> Fingerprint:
        if self.cursor:
            return self.cursor.identity
        identity = Fingerprint(inode_of(self.entry.status))
        if self.opening:
            identity.learn(self.opening)
        return identity


class FileMatcher:
    def __init__(self, files: Files, trust: Trust, history: FileHistory, clock: Callable[[], float]) -> None:
        self._files, self._trust, self._history, self._clock = files, trust, history, clock
        self._headerless: set[FileStamp | None] = set()  # files with a rotated name and no header
        self.rotates = files.target.is_global or files.target.is_rotating_history
        self.rotates |= any(cursor.identity.header for cursor in history.cursors)
        self.problem: str | None = None

    def match(self) -> list[Listed]:
        """The log's files, oldest first, new ones added to the history. Raises MovedError."""
        self.problem = None
        listed = self._identify(self._files.entries(rotated=self.rotates))
        if not self.rotates and any(each.identity().header for each in listed):
            self.rotates = True
            return self.match()
        _place_dot_old(listed)
        self._adopt(listed)
        return listed

    @contextlib.contextmanager
    def opened(self, entry: Entry) -> Iterator[int]:
        try:
            descriptor = self._files.open(entry.path)
        except FileNotFoundError:
            raise MovedError from None
        try:
            if inode_of(os.fstat(descriptor)) != inode_of(entry.status):
                raise MovedError
            yield descriptor
        finally:
            os.close(descriptor)

    def _identify(self, entries: list[Entry]) -> list[Listed]:
        unchanged = {cursor.stamp: cursor for cursor in self._history.cursors if cursor.stamp}
        found = {entry.path: unchanged.pop(stamp_of(entry.status), None) for entry in entries}
        taken = {cursor for cursor in found.values() if cursor}
        self._headerless &= {stamp_of(entry.status) for entry in entries}
        listed = {entry.path: Listed(entry, found[entry.path]) for entry in entries if found[entry.path]}
        # A file that is still in its inode has the first claim on its cursor, before any copy of it.
        inodes = {cursor.identity.inode for cursor in self._history.cursors if not cursor.file.retired}
        for entry in sorted(entries, key=lambda entry: inode_of(entry.status) not in inodes):
            if entry.path in listed or (entry.age and stamp_of(entry.status) in self._headerless):
                continue
            try:
                with self.opened(entry) as descriptor:
                    if each := self._examine(entry, descriptor, taken):
                        listed[entry.path] = each
            except PermissionError as error:
                if not entry.age:
                    raise
                self.problem = cannot_read(entry.path, error)  # but it must not stop the live file
        return [listed[entry.path] for entry in entries if entry.path in listed]

    def _examine(self, entry: Entry, descriptor: int, taken: set[Cursor]) -> Listed | None:
        opening = read_opening(descriptor)
        uid, inode = self._files.owner(entry.path, descriptor), inode_of(entry.status)
        if self._files.target.is_history:
            opening = Opening(opening.data, first_time=opening.first_time)
        elif entry.age and not opening.header:
            self._headerless.add(reliable_stamp(entry.status, self._clock()))
            return None
        if not opening.data:
            return None
        cursor = self._history.recognise(descriptor, opening, inode, taken)
        if cursor and not self._update_trust(cursor, entry, uid):
            cursor = None
        if cursor is None:
            return Listed(entry, None, opening, uid) if self._is_log(entry, descriptor, opening) else None
        taken.add(cursor)
        if cursor.identity.inode != inode:
            cursor.release()
            cursor.identity.inode = inode
        cursor.identity.learn(opening)
        cursor.stamp = reliable_stamp(entry.status, self._clock())
        return Listed(entry, cursor, opening, uid)

    def _owner_and_trust(self, entry: Entry, uid: int) -> tuple[str, bool]:
        target = self._files.target
        return account_name(uid), self._trust.trusts_file(target.source, target.log, entry.path, uid)

    def _update_trust(self, cursor: Cursor, entry: Entry, uid: int) -> bool:
        """Follow a change of settings or of trusted owner. Another account's file is another file."""
        owner, trusted = self._owner_and_trust(entry, uid)
        if owner != cursor.file.owner and not (trusted and cursor.file.trusted):
            return False
        if (owner, trusted) != (cursor.file.owner, cursor.file.trusted):
            cursor.update(owner=owner, trusted=trusted, is_global=trusted and bool(cursor.identity.header))
            cursor.unsaved = cursor.stored
        if (schedd := self._files.target.source.schedd) and schedd != cursor.file.schedd:
            cursor.update(schedd=schedd)
            cursor.unsaved = cursor.stored
        return True

    def _is_log(self, entry: Entry, descriptor: int, opening: Opening) -> bool:
        head, saved_as = read_head(descriptor)
        if saved_as:
            self.problem = saved_as.refusal(entry.path)
            return False
        if self._files.target.is_history:
            return self._is_history(entry, head)
        if opening.header:
            return True
        if isinstance(signs := signs_of_history(head), Signs):
            if self._history.cursors:  # otherwise the next search hands it to the follower of histories
                self.problem = f"{entry.path} has become a history, and is read as one after a restart"
            return False
        if self.rotates and HEADER_TEXT in opening.data and len(opening.data) < HEADER_ZONE:
            return False  # a half-written header
        if not holds_events(descriptor):
            if len(opening.data) >= _ENOUGH_TO_JUDGE_BYTES and not self.rotates:
                self.problem = not_a_log(entry.path, signs)
            return False
        return True

    def _is_history(self, entry: Entry, head: bytes) -> bool:
        """Whatever is in a file that HTCondor is known to have written is ads, or else damage."""
        if (
            entry.age
            or self._trust.is_history(entry.path)
            or isinstance(signs := signs_of_history(head), Signs)
        ):
            return True
        if len(head) >= MARK_BYTES:
            self.problem = f"{entry.path} is no longer a history" + (f": {signs}" if signs else "")
        return False

    def _layout_of(self, path: str) -> Layout | None:
        target = self._files.target
        if not target.is_history:
            return None
        return Layout.BANNERS if self._trust.is_history(target.log) else layout_by_name(path)

    def _adopt(self, listed: list[Listed]) -> None:
        target = self._files.target
        present = {each.cursor for each in listed if each.cursor}
        older: Cursor | None = None
        for index, each in enumerate(listed):
            if (
                each.cursor is None
                and each.opening
                and (target.only is None or each.entry.path in target.only)
            ):
                count, newer = _next_known(listed, index)
                identity = each.identity()
                owner, trusted = self._owner_and_trust(each.entry, each.uid)
                file = LogFile(
                    log=target.log,
                    number=0,
                    chain=0,
                    rank=self._history.rank_between(identity, older, newer, count),
                    path=each.entry.path,
                    owner=owner,
                    trusted=trusted,
                    is_global=trusted and bool(identity.header),
                    schedd=target.source.schedd,
                    offset=0,
                    size=each.entry.status.st_size,
                    retired=False,
                    resume=b"",
                )
                each.cursor = self._history.add(
                    file, identity, each.opening, present, self._layout_of(file.path)
                )
                each.cursor.listed_after = older
                each.cursor.stamp = reliable_stamp(each.entry.status, self._clock())
                present.add(each.cursor)
            if each.cursor and not each.cursor.resume.is_copy:
                older = each.cursor


def _next_known(listed: list[Listed], index: int) -> tuple[int, Cursor | None]:
    """How many new files there are from `index` on, and the known one that follows them."""
    for position in range(index, len(listed)):
        cursor = listed[position].cursor
        if cursor and not cursor.resume.is_copy:
            return position - index, cursor
    return len(listed) - index, None


def _place_dot_old(listed: list[Listed]) -> None:
    """After EVENT_LOG_MAX_ROTATIONS has changed, `.old` can be older or newer than the numbered files."""
    if listed and listed[0].entry.path.endswith(".old") and listed[0].entry.age:
        old = listed.pop(0)
        older = [each for each in listed if each.entry.age and old.identity().began_after(each.identity())]
        listed.insert(len(older), old)
