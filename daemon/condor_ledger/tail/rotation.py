"""The names of a global log's files, and listing them while HTCondor renames them."""

import contextlib
import os
import re
import stat

from msgspec import Struct

from condor_ledger.tail.opening import Inode, inode_of

_ROTATED = re.compile(r"(.*[^/])\.(old|[1-9][0-9]{0,5})", re.DOTALL)


class MovedError(Exception):
    """Files were renamed while they were being looked at."""


class Entry(Struct):
    """A file as it was listed."""

    path: str
    age: int  # 0 for the live file, 1 for .old and .1, N for .N
    status: os.stat_result


def live_name(path: str) -> str | None:
    """The log that `path` is a rotation of, as far as its name tells."""
    match = _ROTATED.fullmatch(path)
    return match[1] if match else None


def list_live(log: str) -> list[Entry]:
    try:
        return [Entry(log, 0, os.lstat(log))]
    except FileNotFoundError:
        return []


def list_rotations(log: str) -> list[Entry]:
    """The log's files, oldest first, with any `.old` before the numbered ones.

    Reading a directory can miss a file that is being renamed. Two equal listings have missed none.
    """
    first, second = _list(log), _list(log)
    if _names(first) != _names(second):
        raise MovedError
    return second


def _list(log: str) -> list[Entry]:
    directory, _, base = log.rpartition("/")
    entries = []
    # A directory that can be searched but not listed still has its live file.
    with contextlib.suppress(FileNotFoundError, PermissionError), os.scandir(directory or "/") as listing:
        for item in listing:
            match = _ROTATED.fullmatch(item.name) if item.name.startswith(base) else None
            if match and match[1] == base:
                try:
                    status = item.stat(follow_symlinks=False)
                except FileNotFoundError:
                    raise MovedError from None
                if stat.S_ISREG(status.st_mode):
                    entries.append(Entry(item.path, 1 if match[2] == "old" else int(match[2]), status))
    entries.sort(key=lambda entry: (not entry.path.endswith(".old"), -entry.age))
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
