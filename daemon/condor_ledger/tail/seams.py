"""Where one file of a log follows another: what the directory listing says about a gap there."""

import time

from msgspec import Struct

from condor_ledger.tail.cursor import Cursor
from condor_ledger.tail.gaps import gap_between
from condor_ledger.tail.history import History
from condor_ledger.tail.model import Batch, Gap
from condor_ledger.tail.rotation import Entry
from condor_ledger.tail.survey import Listed


class Seams(Struct):
    history: History
    listed: list[Listed]
    entries: dict[Cursor, Entry]
    only: frozenset[str] | None
    following: bool

    def join(self, cursor: Cursor) -> list[Gap]:
        """The gap before this file, the first time that it has a file before it."""
        if cursor.resume.joined or not (earlier := self.history.earlier(cursor)):
            return []
        if self._awaits_import(earlier, cursor):
            return []
        gap = gap_between(earlier, cursor, neighbours=self._are_neighbours(earlier, cursor))
        cursor.resume.joined = cursor.unsaved = True
        return [gap] if gap else []

    def revise(self, cursor: Cursor) -> list[Batch]:
        """Judge the seams of a missing file again, now that it has been read to its end."""
        resume = cursor.resume
        if not (resume.fills_gap or resume.came_back):
            return []
        successors = [cursor] if resume.fills_gap else []
        later = self.history.later(cursor)
        if later and later.stored and later.resume.joined:
            successors.append(later)
        resume.fills_gap = resume.came_back = False
        batches = [Batch(cursor.save())]
        for each in successors:
            if earlier := self.history.earlier(each):
                gap = gap_between(earlier, each, neighbours=self._are_neighbours(earlier, each))
                batches.append(Batch(each.save(), revised_gaps=[gap] if gap else []))
        return batches

    def may_be_closing(self, cursor: Cursor, renaming_seconds: float) -> bool:
        """Rotation renames the oldest file first, which leaves a hole until it renames the next."""
        if cursor.resume.joined or not (earlier := self.history.earlier(cursor)):
            return False
        old, new = self.entries.get(earlier), self.entries.get(cursor)
        if not (old and new) or old.age - new.age != 2:
            return False
        gap = gap_between(earlier, cursor, neighbours=False)
        return bool(gap and not gap.certain) and abs(time.time() - old.status.st_ctime) < renaming_seconds

    def _awaits_import(self, earlier: Cursor, later: Cursor) -> bool:
        """Files that are imported one at a time are not lost while they wait their turn."""
        if self.only is None or {earlier.file.path, later.file.path} <= self.only:
            return False
        order = [each.cursor for each in self.listed]
        start = order.index(earlier) if earlier in order else 0
        return later in order and None in order[start : order.index(later)]

    def _are_neighbours(self, earlier: Cursor, later: Cursor) -> bool:
        old, new = self.entries.get(earlier), self.entries.get(later)
        if new is None:
            return old is None and not earlier.file.retired
        if old is None:
            # HTCondor deletes only the oldest file, and never the one it has just rotated.
            is_oldest = self.listed[0].cursor is later
            return not is_oldest or (new.age == 0 and self.following)
        between = (each for each, entry in self.entries.items() if old.age > entry.age > new.age)
        return old.age - new.age <= 1 + sum(each.resume.is_copy for each in between)
