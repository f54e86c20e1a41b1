"""Whether something was lost between two successive files of a log, by their headers and the listing."""

from msgspec import Struct

from condor_ledger.tail.cursor import Cursor
from condor_ledger.tail.files import Entry, Target
from condor_ledger.tail.match_files import FileHistory, Listed
from condor_ledger.tail.model import Batch, Gap
from condor_ledger.text import counted

_RENAMING_SECONDS = 1  # until a hole in the numbering is not just a rotation under way
_REMEDY = "raise EVENT_LOG_MAX_ROTATIONS or EVENT_LOG_MAX_SIZE to keep more"


def gap_between(earlier: Cursor, later: Cursor, *, neighbours: bool) -> Gap | None:
    """`neighbours` says that the directory listing leaves no room for a file between the two."""

    def gap(explanation: str, *, certain: bool) -> Gap:
        before = later.resume.first_time or (new.ctime if new and new.id else None)
        after = earlier.resume.last_time
        if after and before and before < after:
            # Rotated files overlap a little. An edited or restored file goes over old ground again, and
            # its first news, which ends the gap, may be yet to come.
            before = after if earlier.file.chain == later.file.chain else None
        return Gap(after, before, certain, explanation)

    log = later.file.log
    old, new = earlier.identity.header, later.identity.header
    vanished = earlier.file.retired and not earlier.resume.drained
    if old is None or new is None or earlier.file.chain != later.file.chain:
        if not vanished:
            return None
        return gap(
            f"{log} was truncated or replaced, so events not yet read may be lost; "
            "leave a log in place while jobs write to it",
            certain=False,
        )

    # `offset` adds up the `size` fields of all earlier headers. Both it and `sequence` start over when
    # writers race, and a JSON header loses them; then the headers prove nothing.
    if old.id and new.id and old.sequence and new.sequence and new.sequence > old.sequence:
        skipped_files = new.sequence - old.sequence - 1
        span = (new.offset or 0) - (old.offset or 0)
        if skipped_files and span > (old.size or earlier.file.offset):
            files = counted(skipped_files, "file")
            return gap(f"{log} lacks {files} that went before being read; {_REMEDY}", certain=True)
        if not skipped_files and span > 0 and old.size in (None, 0, span):
            if vanished and earlier.file.offset < max(span, earlier.file.size):
                return gap(f"a file of {log} was deleted before its end was read; {_REMEDY}", certain=True)
            return None

    if vanished and earlier.file.offset < earlier.file.size:
        return gap(f"a file of {log} was deleted before its end was read; {_REMEDY}", certain=True)
    if (vanished and not earlier.resume.rotated) or not neighbours:
        return gap(f"part of {log} may have been deleted before it was read; {_REMEDY}", certain=False)
    return None


def _gap_in_history(earlier: Cursor, later: Cursor) -> Gap:
    log, after, before = later.file.log, earlier.resume.last_time, later.resume.first_time
    name = log.rpartition("/")[2]
    limits = "MAX_HISTORY_ROTATIONS or MAX_HISTORY_LOG"
    if name != "history":
        of_epochs = limits.replace("MAX_", "MAX_EPOCH_")
        limits = of_epochs if "epoch" in name.lower() else f"{limits} (for epochs, {of_epochs})"
    explanation = f"part of {log} may have been deleted before it was read; raise {limits} to keep more"
    return Gap(after, before and max(before, after or 0), False, explanation)


class GapFinder(Struct):
    history: FileHistory
    listed: list[Listed]
    entries: dict[Cursor, Entry]
    target: Target
    following: bool

    def join(self, cursor: Cursor) -> list[Gap]:
        """The gap before this file, the first time that it has a file before it."""
        if cursor.resume.joined:
            return []
        earlier = self.history.earlier(cursor)
        if not self.target.is_history and (earlier is None or self._awaits_import(earlier, cursor)):
            return []
        cursor.resume.joined = cursor.unsaved = True
        return self._gaps(earlier, cursor) if earlier else []

    def _gaps(self, earlier: Cursor, later: Cursor) -> list[Gap]:
        if self.target.is_history:
            return [_gap_in_history(earlier, later)] if self._may_lack_ads(earlier, later) else []
        gap = gap_between(earlier, later, neighbours=self._are_neighbours(earlier, later))
        return [gap] if gap else []

    def _may_lack_ads(self, earlier: Cursor, later: Cursor) -> bool:
        """A history has no headers. But its oldest file goes first, so none is lost after a listed one."""
        if not self.target.is_rotating_history or self.target.only is not None or earlier in self.entries:
            return False
        if earlier.file.offset < earlier.file.size:
            return True
        # Rotation would have left a file in between, so this one was deleted by hand, and read all the same.
        was_deleted_live = earlier.resume.drained and self.following and later.file.path == later.file.log
        return later.listed_after is not earlier and not was_deleted_live

    def revise(self, cursor: Cursor) -> list[Batch]:
        """Judge the gaps around a missing file again, now that it has been read to its end."""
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
                batches.append(Batch(each.save(), revised_gaps=self._gaps(earlier, each)))
        return batches

    def may_be_rotating(self, cursor: Cursor, now: float) -> bool:
        """Rotation renames the oldest file first, which leaves a hole until it renames the next."""
        if cursor.resume.joined or not (earlier := self.history.earlier(cursor)):
            return False
        old, new = self.entries.get(earlier), self.entries.get(cursor)
        if not (old and new) or old.age - new.age != 2:
            return False
        gap = gap_between(earlier, cursor, neighbours=False)
        return bool(gap and not gap.certain) and abs(now - old.status.st_ctime) < _RENAMING_SECONDS

    def _awaits_import(self, earlier: Cursor, later: Cursor) -> bool:
        """Files that are imported one at a time are not lost while they wait their turn."""
        if self.target.only is None or {earlier.file.path, later.file.path} <= self.target.only:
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
