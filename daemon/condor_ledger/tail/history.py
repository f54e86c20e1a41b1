"""The files that a log has had, in order, and where a new one belongs among them."""

import bisect
import math
from collections.abc import Iterable

from condor_ledger.tail.cursor import Cursor, Resume
from condor_ledger.tail.identity import Identity, Opening
from condor_ledger.tail.model import LogFile
from condor_ledger.tail.opening import Inode

# A file's first event can be stamped a little before that of the file before it.
_WRITER_DELAY_SECONDS = 10


class History:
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
        self, identity: Identity, older: Cursor | None, newer: Cursor | None, count: int
    ) -> float:
        """A rank for the first of `count` new files that are listed between `older` and `newer`."""
        low = older.file.rank if older else -math.inf
        high = newer.file.rank if newer else math.inf
        for cursor in self.cursors:
            if low < cursor.file.rank < high:
                slack = 0 if cursor.resume.rotated else _WRITER_DELAY_SECONDS
                if identity.header and cursor.identity.began_after(identity, slack):
                    high = cursor.file.rank
                else:
                    low = cursor.file.rank
        if high == math.inf:
            return 0.0 if low == -math.inf else low + 1
        return high - count if low == -math.inf else low + (high - low) / (count + 1)

    def add(self, file: LogFile, identity: Identity, opening: Opening, listed: set[Cursor]) -> Cursor:
        """Number a new file and give it a chain. If it may repeat a file of the chain, it starts its own."""
        cursor = Cursor(file, Resume(identity))
        cursor.update(number=self.next_number, chain=self.next_number)
        self.next_number += 1
        earlier, later = self.earlier(cursor), self.later(cursor)
        if identity.header:
            twins = {each for each in self.cursors if each.identity.overlaps(opening)}
            cursor.resume.is_copy = bool(twins & listed) or file.rank < self._forgotten_up_to
            relative = earlier or later
            if relative and relative.identity.header and not twins and not cursor.resume.is_copy:
                cursor.update(chain=relative.file.chain)
        # A file that turns up inside a reported gap does not make that two.
        is_inside = bool(earlier and later and later.resume.joined)
        cursor.resume.joined = cursor.resume.is_copy or is_inside
        cursor.resume.fills_gap = is_inside and not cursor.resume.is_copy
        bisect.insort(self.cursors, cursor, key=_rank)
        return cursor

    def earlier(self, cursor: Cursor) -> Cursor | None:
        index = bisect.bisect_left(self.cursors, cursor.file.rank, key=_rank)
        return _first_relative(cursor, (self.cursors[i] for i in range(index - 1, -1, -1)))

    def later(self, cursor: Cursor) -> Cursor | None:
        index = bisect.bisect_right(self.cursors, cursor.file.rank, key=_rank)
        return _first_relative(cursor, self.cursors[index:])

    def forget_retired(self, keep: int) -> None:
        retired = [cursor for cursor in self.cursors if cursor.file.retired and not cursor.unsaved]
        if forgotten := set(retired[:-keep]):
            self._forgotten_up_to = max(self._forgotten_up_to, retired[-keep].file.rank)
            self.cursors = [cursor for cursor in self.cursors if cursor not in forgotten]


def _rank(cursor: Cursor) -> float:
    return cursor.file.rank


def _first_relative(cursor: Cursor, others: Iterable[Cursor]) -> Cursor | None:
    """Files of different accounts make no sequence, unless both are trusted."""
    mine = cursor.file
    for other in others:
        theirs = other.file
        is_related = mine.trusted == theirs.trusted and (mine.trusted or mine.owner == theirs.owner)
        if is_related and not other.resume.is_copy:
            return other
    return None
