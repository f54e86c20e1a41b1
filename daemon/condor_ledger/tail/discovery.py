"""Finds the logs that a source stands for, be it a file, a directory or a glob."""

import errno
import glob
import os
import stat
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.events.history_signs import Signs, signs_of_history
from condor_ledger.events.literals import storable
from condor_ledger.events.parse import looks_like_event_log
from condor_ledger.tail.files import (
    Entry,
    FileStamp,
    MovedError,
    RefusedError,
    Resolved,
    Target,
    cannot_read,
    list_history,
    list_rotations,
    live_event_log,
    open_regular,
    reliable_stamp,
    resolve,
    stamp_of,
)
from condor_ledger.tail.fingerprint import holds_events, opening_of
from condor_ledger.tail.history_names import holds_one_ad, is_per_job, live_history
from condor_ledger.tail.model import Source
from condor_ledger.tail.saved_copies import SavedAs, not_a_log, read_head
from condor_ledger.tail.trust import Trust
from condor_ledger.tail.zones import zone_named


class FileKind(Struct, frozen=True):
    is_log: bool
    has_header: bool = False
    saved_as: SavedAs | None = None
    empty: bool = False  # or with too little to tell
    signs: Signs | str | None = None  # of a history, or what it is instead


class SearchResult(Struct):
    targets: list[Target] = []
    passed_over: list[str] = []
    empty: list[str] = []  # these may yet become logs
    unreadable: dict[str, str] = {}  # path to problem
    directory: str | None = None  # where new logs would appear, if that is one place


class Search:
    """Finds one source's logs, again and again, without opening a file that it has already judged."""

    def __init__(self, source: Source, trust: Trust, clock: Callable[[], float] = time.time) -> None:
        self.source, self._trust, self._clock = source, trust, clock
        self._zone = zone_named(source.timezone)
        self._judged: dict[str, tuple[FileStamp | None, Target | FileKind]] = {}
        self._named: tuple[Resolved, Target] | None = None

    def run(self) -> SearchResult:
        path, found = self.source.path, SearchResult()
        if os.path.isdir(path):  # noqa: PTH112 - Path's raises below a directory that cannot be entered
            found.directory = os.path.realpath(path)
            with os.scandir(path) as listing:
                self._judge_all([entry.path for entry in listing], found)
        elif _is_glob(path):
            parent = str(Path(path).parent)
            found.directory = None if _is_glob(parent) else os.path.realpath(parent)
            self._judge_all(glob.iglob(path, recursive=True), found)  # noqa: PTH207
        else:
            found.targets.append(self.named_target(check_rotations=True))
        return found

    def named_target(self, *, check_rotations: bool) -> Target:
        """The source taken literally as one log, which need not exist."""
        resolved = self._resolve(self.source.path)
        if self._named and self._named[0] == resolved:
            return self._named[1]
        try:
            content = _sniff(resolved)
        except OSError:
            content = FileKind(False)  # reading it will say what is wrong
        if check_rotations and not content.is_log:  # as between a rotation and the next event
            content = _kind_of_rotations(resolved.path) or content
        target = self._target(resolved, content, named=True)
        self._named = (resolved, target) if content.is_log else None
        return target

    def _judge_all(self, paths: Iterable[str], found: SearchResult) -> None:
        before, judged, now = self._judged, {}, self._clock()
        for path in sorted(paths):
            stamp, verdict = before.get(path, (None, None))
            try:
                status = os.stat(path)  # noqa: PTH116
                if stat.S_ISDIR(status.st_mode):
                    continue
                if verdict is None or stamp != stamp_of(status):
                    stamp, verdict = reliable_stamp(status, now), self._judge(path, status, verdict)
            except FileNotFoundError:
                continue
            except OSError as error:
                if not isinstance(verdict, Target):  # a log reports its own problems
                    found.unreadable[path] = cannot_read(path, error)
                    continue
            judged[path] = stamp, verdict
            if isinstance(verdict, FileKind):
                (found.empty if verdict.empty else found.passed_over).append(path)
            else:
                found.targets.append(verdict)
        self._judged = judged

    def _judge(
        self, path: str, status: os.stat_result, earlier: Target | FileKind | None
    ) -> Target | FileKind:
        if not stat.S_ISREG(status.st_mode):
            return FileKind(False)
        resolved = self._resolve(path)
        content = _sniff(resolved)
        if content.is_log or self._trust.is_history(live_history(resolved.path) or resolved.path):
            return self._target(resolved, content, named=False)
        # A log that was just truncated is still a log.
        return earlier if content.empty and isinstance(earlier, Target) else content

    def _resolve(self, path: str) -> Resolved:
        resolved = resolve(path)
        untrusted = (uid for uid in resolved.link_owners if not self._trust.trusts_account(uid))
        return Resolved(resolved.path, frozenset(() if self.source.trusted else untrusted))

    def _target(self, resolved: Resolved, content: FileKind, *, named: bool) -> Target:
        path = resolved.path
        if storable(path) != path:  # the database could not hold its read position
            raise OSError(errno.EILSEQ, "its path is not valid UTF-8, so rename it")
        is_own_history = self._trust.is_history(live_history(path) or path)
        is_history = is_own_history or (
            isinstance(content.signs, Signs) and not self._trust.is_event_log(path)
        )
        rotates = not is_history and content.has_header and content.saved_as is not SavedAs.GZIP
        is_rotating_history = is_own_history or (
            is_history and content.signs is not Signs.SAVED_OUTPUT and not is_per_job(path)
        )
        live = live_history(path) if is_rotating_history else live_event_log(path) if rotates else None
        log = live if live and not self._trust.is_htcondors(path) else path
        try:
            trusted = self._trust.trusts_file(self.source, log, path, os.lstat(path).st_uid)
        except OSError:
            trusted = self._trust.is_htcondors(log) if self.source.trusted is None else self.source.trusted
        return Target(
            log,
            self.source,
            self._zone,
            named=named,
            trusted=trusted and not resolved.link_owners,
            is_global=rotates or self._trust.is_event_log(log),
            saved_as=content.saved_as,
            link_owners=resolved.link_owners,
            only=None if log == path else frozenset([path]),
            is_history=is_history,
            is_rotating_history=is_rotating_history,
        )


def unite(targets: Iterable[Target]) -> list[Target]:
    """One target per log, global logs first. Of a log's sources, the one that names it gives the settings."""
    by_log: dict[tuple[str, bool], list[Target]] = {}
    for target in targets:
        by_log.setdefault((target.log, target.is_history), []).append(target)
    united = []
    for same in by_log.values():
        chosen = same[0]
        if len(same) > 1:
            chosen = min(same, key=lambda each: (len(each.link_owners), not each.named, repr(each.source)))
            parts = [each.only for each in same if each.only is not None]
            only = frozenset[str]().union(*parts) if len(parts) == len(same) else None
            chosen = msgspec.structs.replace(
                chosen,
                only=only,
                is_global=any(each.is_global for each in same),
                is_rotating_history=any(each.is_rotating_history for each in same),
            )
        united.append(chosen)
    return sorted(united, key=lambda target: (not target.is_global, target.log))


def relies_on_untrusted_logs(sources: Sequence[Source], trust: Trust, *, discovers: bool) -> bool:
    """Whether some jobs would be in no trusted log. With no sources, EVENT_LOG is followed."""
    targets: list[Target] = []
    for source in sources:
        with suppress(OSError, LedgerError):  # `check_sources` tells of those
            targets += Search(source, trust).run().targets
    if not sources or any(target.trusted and target.is_global for target in targets):
        return False
    return discovers or any(not target.trusted and os.access(target.log, os.F_OK) for target in targets)


def is_saved_copy(path: str) -> bool:
    """Then its positions count converted bytes, and cannot be compared with its size."""
    with suppress(OSError), os.fdopen(open_regular(path), "rb") as file:
        return read_head(file.fileno())[1] is not None
    return False


def is_stream(path: str) -> bool:
    """Standard input or a process substitution: it can be read once, and has no lasting name."""
    return path in ("-", "/dev/stdin") or path.startswith(("/dev/fd/", "/proc/self/fd/"))


def check_sources(sources: Sequence[Source], *, must_exist: bool) -> None:
    """Raise an error that names the cause if a source cannot be used."""
    for source in sources:
        zone_named(source.timezone)
    for source in sources:
        if not source.path or "\0" in source.path:
            raise UsageError(f"{source.path!r} is not a path")
        if is_stream(source.path):
            continue
        try:
            _check_path(source.path, must_exist=must_exist)
        except OSError as error:
            raise LedgerError(cannot_read(source.path, error)) from None


def _check_path(path: str, *, must_exist: bool) -> None:
    if Path(path).is_dir():
        os.scandir(path).close()
    elif _is_glob(path):
        if must_exist and next(glob.iglob(path, recursive=True), None) is None:  # noqa: PTH207
            raise LedgerError(f"no file matches {path}")
    else:
        real = resolve(path).path
        try:
            content = _sniff(Resolved(real, frozenset()))
        except FileNotFoundError:
            if must_exist and not _kind_of_rotations(real):
                raise LedgerError(f"{path} does not exist") from None
        except RefusedError:
            raise LedgerError(f"{path} is not a regular file") from None
        else:
            if not content.is_log and not content.empty:
                raise LedgerError(not_a_log(path, content.signs))


def _is_glob(path: str) -> bool:
    return any(character in path for character in "*?[") and not os.path.lexists(path)


def _kind_of_rotations(log: str) -> FileKind | None:
    """What the newest of its rotated files shows a log to be."""
    with suppress(OSError, MovedError):
        if _sniff_newest(list_history(log)).signs is Signs.HISTORY:
            return FileKind(True, signs=Signs.HISTORY)
    try:
        has_header = _sniff_newest(list_rotations(log)).has_header
    except MovedError:  # or its live file has just appeared, and the next search will see that
        return FileKind(False, has_header=True)
    except OSError:
        return None
    return FileKind(True, has_header=True) if has_header else None


def _sniff_newest(entries: list[Entry]) -> FileKind:
    rotated = [entry for entry in entries if entry.age]
    return _sniff(Resolved(rotated[-1].path, frozenset())) if rotated else FileKind(False)


def _sniff(file: Resolved) -> FileKind:
    descriptor = open_regular(file.path, file.link_owners)
    try:
        head, saved_as = read_head(descriptor)
        if not saved_as and not head.strip():
            return FileKind(False, empty=True)
        has_header = opening_of(head, descriptor).header is not None
        if isinstance(signs := None if has_header else signs_of_history(head), Signs):
            is_log = signs is not Signs.FIRST_AD or holds_one_ad(file.path)
            return FileKind(is_log, saved_as=saved_as, empty=not is_log, signs=signs)
        is_log = has_header or (looks_like_event_log(head) if saved_as else holds_events(descriptor))
        return FileKind(is_log, has_header, saved_as, signs=signs)
    finally:
        os.close(descriptor)
