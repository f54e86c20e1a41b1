"""A log's files: opening them at paths that users control, and listing them while HTCondor renames them."""

import contextlib
import errno
import os
import re
import stat
import threading
from datetime import tzinfo
from pathlib import Path

from msgspec import Struct

from condor_ledger.events.literals import storable
from condor_ledger.tail.history_names import PACKED, ROTATED_HISTORY, live_history
from condor_ledger.tail.model import Source
from condor_ledger.tail.saved_copies import SavedAs

_DIRECTORY = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY
_MAX_LINKS = 40
_TIMESTAMP_GRAIN_SECONDS = 2.0

Inode = tuple[int, int]
FileStamp = tuple[int, ...]


class RefusedError(OSError):
    """A file that could be opened, but must not be read."""


class Resolved(Struct, frozen=True):
    path: str
    link_owners: frozenset[int]  # of every symbolic link on the way


def resolve(path: str) -> Resolved:
    """Like realpath, but also say whose links were followed. The file need not exist."""
    ahead = (path if path.startswith("/") else f"{Path.cwd()}/{path}").split("/")[::-1]
    here = ""
    owners: list[int] = []
    while ahead:
        name = ahead.pop()
        if name in ("", "."):
            continue
        if name == "..":
            here = here.rpartition("/")[0]
            continue
        step = f"{here}/{name}"
        try:
            link = os.lstat(step)
        except OSError:
            link = None
        if link is None or not stat.S_ISLNK(link.st_mode):
            here = step
            continue
        target = Path(step).readlink()
        again = os.lstat(step)
        if len(owners) >= _MAX_LINKS or (again.st_ino, again.st_ctime_ns) != (link.st_ino, link.st_ctime_ns):
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        owners.append(link.st_uid)
        if target.is_absolute():
            here = ""
        ahead += str(target).split("/")[::-1]
    return Resolved(here or "/", frozenset(owners))


def open_regular(path: str, link_owners: frozenset[int] = frozenset()) -> int:
    """Open a resolved path, if it is a regular file that belongs to all of `link_owners`.

    No link is followed, so one that was swapped in after `resolve` leads nowhere.
    """
    *parents, name = path.split("/")[1:]
    directory = os.open("/", _DIRECTORY)
    try:
        for parent in parents:
            inner = os.open(parent, _DIRECTORY, dir_fd=directory)
            os.close(directory)
            directory = inner
        # Opening a device or a FIFO has effects of its own, so check first as well.
        _check(os.stat(name, dir_fd=directory, follow_symlinks=False), link_owners)
        descriptor = os.open(name, _FILE, dir_fd=directory)
    finally:
        os.close(directory)
    try:
        _check(os.fstat(descriptor), link_owners)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _check(status: os.stat_result, link_owners: frozenset[int]) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise RefusedError("it is not a regular file")
    if link_owners - {status.st_uid}:
        raise RefusedError("it is reached through a symbolic link of another owner")


def cannot_read(path: str, error: Exception) -> str:
    return f"cannot read {storable(path)}: {getattr(error, 'strerror', None) or error}"


def inode_of(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


def stamp_of(status: os.stat_result) -> FileStamp:
    """What changes when a file does, but not when it is renamed."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_uid, status.st_mode


def reliable_stamp(status: os.stat_result, now: float) -> FileStamp | None:
    """The stamp, unless the file is so fresh that another change could leave the same time."""
    return stamp_of(status) if abs(now - status.st_mtime) > _TIMESTAMP_GRAIN_SECONDS else None


class DescriptorBudget:
    """How many files may stay open between polls, over all logs."""

    def __init__(self, limit: int) -> None:
        self._free = limit
        self._lock = threading.Lock()

    @property
    def is_spent(self) -> bool:
        return self._free <= 0

    def take(self) -> bool:
        with self._lock:
            if self.is_spent:
                return False
            self._free -= 1
            return True

    def give_back(self) -> None:
        with self._lock:
            self._free += 1


_ROTATED = re.compile(r"(.*[^/])\.(old|[1-9][0-9]{0,5})", re.DOTALL)


class MovedError(Exception):
    """Files were renamed while they were being listed or read."""


class Entry(Struct):
    """A file as it was listed."""

    path: str
    age: int  # 0 for the live file, 1 for .old, .1 and any rotated history, N for .N
    status: os.stat_result


def live_name(path: str) -> str | None:
    """The log that `path` is a rotation of, as far as its name tells."""
    return live_event_log(path) or live_history(path)


def live_event_log(path: str) -> str | None:
    match = _ROTATED.fullmatch(path)
    return match[1] if match else None


def list_live(log: str) -> list[Entry]:
    try:
        return [Entry(log, 0, os.lstat(log))]
    except FileNotFoundError:
        return []


def list_rotations(log: str) -> list[Entry]:
    """The log's files, oldest first, with any `.old` before the numbered ones."""
    return _list_twice(log, _ROTATED)


def list_history(log: str) -> list[Entry]:
    """A history's files, oldest first, with those that were compressed."""
    return _list_twice(log, ROTATED_HISTORY)


def _list_twice(log: str, rotated: re.Pattern[str]) -> list[Entry]:
    """Reading a directory can miss a file that is being renamed. Two equal listings have missed none."""
    first, second = _list(log, rotated), _list(log, rotated)
    if _names(first) != _names(second):
        raise MovedError
    return second


def _list(log: str, rotated: re.Pattern[str]) -> list[Entry]:
    directory, _, base = log.rpartition("/")
    entries = []
    # A directory that can be searched but not listed still has its live file.
    with contextlib.suppress(FileNotFoundError, PermissionError), os.scandir(directory or "/") as listing:
        for item in listing:
            match = rotated.fullmatch(item.name) if item.name.startswith(base) else None
            if match and match[1] == base:
                try:
                    status = item.stat(follow_symlinks=False)
                except FileNotFoundError:
                    raise MovedError from None
                if stat.S_ISREG(status.st_mode):
                    entries.append(Entry(item.path, int(match[2]) if match[2].isdigit() else 1, status))
    entries.sort(key=lambda entry: (not entry.path.endswith(".old"), -entry.age, entry.path))
    return entries + list_live(log)


def _names(entries: list[Entry]) -> list[tuple[str, Inode]]:
    return [(entry.path, inode_of(entry.status)) for entry in entries]


def find_renamed(log: str, inode: Inode) -> str | None:
    """Where a file went that somebody renamed within the log's directory."""
    with contextlib.suppress(OSError), os.scandir(log.rpartition("/")[0] or "/") as listing:
        for item in listing:
            if item.inode() == inode[1] and item.path != log and live_name(item.path) != log:
                return item.path
    return None


class Target(Struct, frozen=True):
    log: str
    source: Source
    zone: tzinfo
    named: bool  # by the user, rather than found in a directory or by a glob
    trusted: bool = False  # a first guess; each file is judged when it is opened
    is_global: bool = False  # likewise
    saved_as: SavedAs | None = None  # None for a log as HTCondor writes it
    link_owners: frozenset[int] = frozenset()  # untrusted accounts whose symbolic links lead here
    only: frozenset[str] | None = None  # the rotated files that were asked for; None for the whole log
    is_history: bool = False  # it holds job ads and not events
    is_rotating_history: bool = False  # not the file of one job, nor saved output


class Files:
    """A log's files where HTCondor writes them."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def entries(self, *, rotated: bool) -> list[Entry]:
        log = self.target.log
        if rotated and self.target.is_history:
            return [entry for entry in list_history(log) if not (entry.age and entry.path.endswith(PACKED))]
        return list_rotations(log) if rotated else list_live(log)

    def open(self, path: str) -> int:
        return open_regular(path, self.target.link_owners)

    def owner(self, path: str, descriptor: int) -> int:
        return os.fstat(descriptor).st_uid
