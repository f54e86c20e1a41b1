"""One writer for each database. The kernel releases the lock however its holder ends."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from condor_ledger.errors import LedgerError


class DatabaseInUse(LedgerError):
    """Another process is writing to the database."""


@contextmanager
def writer_lock(database: Path, command: str) -> Iterator[None]:
    try:
        # Mode 0600: anyone who could open the file could hold the lock against the daemon.
        descriptor = os.open(f"{database}.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError as error:
        advice = ". Run this as the account that owns it, or name another with --db"
        raise LedgerError(
            f"cannot write to the database {database}: {error.strerror}"
            + (advice if isinstance(error, PermissionError) else "")
        ) from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DatabaseInUse(
                _in_use(database, os.read(descriptor, 200).decode(errors="replace"))
            ) from None
        _sign(descriptor, database, command)
        yield
    finally:
        os.close(descriptor)


def _sign(descriptor: int, database: Path, command: str) -> None:
    try:
        if os.geteuid() == 0 and database.exists():  # an admin's command must not lock the service out
            owner = database.stat()
            os.fchown(descriptor, owner.st_uid, owner.st_gid)
        os.ftruncate(descriptor, 0)
        os.write(descriptor, f"{command} {os.getpid()}\n".encode())
    except OSError:
        pass  # the signature only improves a message, and the disk may be full


def _in_use(database: Path, signature: str) -> str:
    command, _, pid = signature.strip().partition(" ")
    if command == "run":
        return (
            f"{database} is in use by a running condor-ledger daemon (pid {pid}). "
            "Stop it first, or name another database with --db"
        )
    holder = f"`condor-ledger {command}` (pid {pid})" if pid else "another condor-ledger process"
    return f"{database} is in use by {holder}. Wait for it to finish, or name another database with --db"
