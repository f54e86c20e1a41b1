"""A consistent copy of the database, taken through a read-only connection while the daemon may be writing."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from condor_ledger.errors import LedgerError
from condor_ledger.store.damage import find_damage
from condor_ledger.store.journal import flush_to_disk
from condor_ledger.store.reader import connect_read_only
from condor_ledger.store.schema import (
    DamagedDatabase,
    migrations,
    raise_if_damaged,
    version_of,
)


class Written(NamedTuple):
    jobs: int | None  # None if the structure is too damaged to tell
    damage: str | None


def back_up(database: Path, destination: Path, *, replace: bool, even_if_damaged: bool = False) -> Written:
    """The copy appears whole or not at all, and a damaged one never takes another file's place."""
    _check(database, destination, replace)
    with closing(connect_read_only(database)) as source:
        try:
            with TemporaryDirectory(prefix=".backup-", dir=destination.parent) as directory:
                copy = Path(directory, "copy")
                try:
                    written = _copy_and_check(source, database, copy)
                except DamagedDatabase as error:
                    written = Written(None, str(error))
                if written.damage and (not even_if_damaged or destination.exists()):
                    raise DamagedDatabase(
                        f"no backup was written, as {written.damage}",
                        "To save what there is, give --even-if-damaged and the name of a new file",
                    )
                if written.jobs is not None:
                    _drop_deleted(copy)
                elif not copy.exists():
                    _copy_pages(source, copy)
                _share_like(database, copy)
                flush_to_disk(copy)
                copy.replace(destination)
            flush_to_disk(destination.parent)
        except (OSError, sqlite3.Error) as error:
            raise LedgerError(
                f"cannot write {destination}: {getattr(error, 'strerror', None) or error}"
            ) from error
    return written


def _copy_and_check(source: sqlite3.Connection, database: Path, copy: Path) -> Written:
    if version_of(source, database, len(migrations())) == 0:
        raise LedgerError(f"the database {database} is empty")
    try:
        _copy_pages(source, copy)
        with closing(connect_read_only(copy)) as written:
            found = find_damage(written, database)
            (jobs,) = written.execute("SELECT count(*) FROM job_records").fetchone()
    except sqlite3.Error as error:
        raise_if_damaged(database, error)
        raise
    return Written(jobs, str(found.as_error(database)) if found else None)


def _copy_pages(source: sqlite3.Connection, copy: Path) -> None:
    """Page by page, which needs no sound structure, and leaves all there is to `sqlite3`'s `.recover`."""
    with closing(sqlite3.connect(copy)) as target:
        source.backup(target)
        with suppress(sqlite3.DatabaseError):  # if it is too damaged for that
            target.execute("PRAGMA journal_mode = DELETE")  # so that it is one file, readable anywhere


def _drop_deleted(copy: Path) -> None:
    """The pages still hold rows that were pruned or forgotten. SQLite 3.26 has no VACUUM INTO."""
    folder = str(copy.parent.absolute()).replace("'", "''")
    with closing(sqlite3.connect(copy)) as target:
        target.execute("PRAGMA journal_mode = OFF")  # a copy that fails is thrown away
        # VACUUM writes a second copy, for which /var/tmp may be too small.
        target.execute(f"PRAGMA temp_store_directory = '{folder}'")
        try:
            target.execute("VACUUM")
        finally:
            target.execute("PRAGMA temp_store_directory = ''")  # it holds for the whole process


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
