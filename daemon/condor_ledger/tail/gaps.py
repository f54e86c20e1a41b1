"""Whether something was lost between two successive files of a log."""

from condor_ledger.tail.cursor import Cursor
from condor_ledger.tail.model import Gap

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
            files = "1 file" if skipped_files == 1 else f"{skipped_files} files"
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
