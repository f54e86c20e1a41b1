"""Keeping the database, and the files beside it, to the account that writes it.

Whoever can open the -shm file, if only to read it, can lock it and so stop every commit. So each writer
closes the files to other accounts before it begins. A change of mode does not take a descriptor away from
someone who has it already, so an -shm file that was open to all is deleted, and SQLite makes a new one.
The writer's group may read only if it is that account's own, and not one such as `users`.
"""

import grp
import os
import pwd
import stat
from pathlib import Path

from condor_ledger.errors import LedgerError

FOLDER_MODE = 0o751  # other accounts reach the socket by its name, and can neither list nor lock the folder
_ENDINGS = ("", "-wal", "-shm", ".lock", ".actions")


def files_of(database: Path) -> list[Path]:
    return [Path(f"{database}{ending}") for ending in _ENDINGS]


def private_mode() -> int:
    try:
        is_own_group = grp.getgrgid(os.getegid()).gr_name == pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        is_own_group = os.getegid() == os.geteuid()
    return 0o640 if is_own_group else 0o600


def make_private(database: Path) -> None:
    """Only for the holder of the writer's lock."""
    for file in files_of(database):
        try:
            _close(file, is_index=file == Path(f"{database}-shm"), owner=database.stat().st_uid)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise LedgerError(f"cannot close {file} to other accounts: {error.strerror}") from error


def _close(file: Path, *, is_index: bool, owner: int) -> None:
    found = file.lstat()
    if not stat.S_ISREG(found.st_mode) or found.st_uid != owner or os.geteuid() not in (0, owner):
        return
    mode, group = stat.S_IMODE(found.st_mode) & ~0o007, found.st_gid
    if owner == os.geteuid():  # root leaves the group of the service's files to the service
        mode, group = mode & private_mode(), os.getegid()
    if (mode, group) == (stat.S_IMODE(found.st_mode), found.st_gid):
        return
    if is_index:
        file.unlink()
    else:
        os.chown(file, -1, group, follow_symlinks=False)
        file.chmod(mode)
