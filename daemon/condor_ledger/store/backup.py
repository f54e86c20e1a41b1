"""A consistent copy of the database, taken through a read-only connection while the daemon may be writing."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from condor_ledger.errors import LedgerError
from condor_ledger.store.reader import connect_read_only
from condor_ledger.store.schema import migrations, version_of


def back_up(database: Path, destination: Path, *, replace: bool) -> int:
    """The copy appears whole or not at all. Returns the number of jobs in it."""
    _check(database, destination, replace)
    with closing(connect_read_only(database)) as source:
        if version_of(source, database, len(migrations())) == 0:
            raise LedgerError(f"the database {database} is empty")
        try:
            with TemporaryDirectory(prefix=".backup-", dir=destination.parent) as directory:
                copy = Path(directory, "copy")
                source.execute("VACUUM INTO ?", (str(copy),))
                with closing(connect_read_only(copy)) as written:
                    (jobs,) = written.execute("SELECT count(*) FROM job_records").fetchone()
                _share_like(database, copy)
                _flush(copy)
                copy.replace(destination)
            _flush(destination.parent)
        except (OSError, sqlite3.Error) as error:
            raise LedgerError(
                f"cannot write {destination}: {getattr(error, 'strerror', None) or error}"
            ) from error
    return int(jobs)


def _check(database: Path, destination: Path, replace: bool) -> None:
    if destination.is_dir():
        raise LedgerError(f"{destination} is a directory; name the file to write")
    if destination.resolve() == database.resolve() or Path(f"{destination}-wal").exists():
        raise LedgerError(f"{destination} is a working database, and a backup never replaces one")
    if destination.exists() and not replace:
        raise LedgerError(f"{destination} exists; give --force to replace it")


def _share_like(database: Path, copy: Path) -> None:
    """The copy is open to nobody whom the database is closed to."""
    copy.chmod(0o600)
    with suppress(PermissionError):
        os.chown(copy, -1, database.stat().st_gid)
        shutil.copymode(database, copy)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
