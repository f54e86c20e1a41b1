"""Opening the database read-only, as its owner or one of its group, with the daemon up or down."""

import os
import sqlite3
from pathlib import Path

from condor_ledger.errors import LedgerError, NoDatabase
from condor_ledger.store.schema import migrations, version_of


class OlderFormat(LedgerError):
    """The database has to be upgraded before it can be queried."""


def connect_read_only(path: Path) -> sqlite3.Connection:
    """A connection that creates no file, whatever the database holds."""
    path = path.resolve()
    if path.is_dir():
        raise LedgerError(f"{path} is a directory, not a database file")
    if not os.access(path, os.R_OK):
        try:
            path.stat()
        except FileNotFoundError:
            raise NoDatabase(f"there is no database at {path}") from None
        except OSError:
            pass
        raise LedgerError(
            f"cannot read the database {path}: permission denied. This needs the file itself, so run it "
            "as the daemon's account, or on a backup"
        )
    # The writer leaves its -wal file in place. Without one nobody is writing, and SQLite would try to
    # create it: that fails in another account's directory, and locks the daemon out in a shared one.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    if not os.access(path, os.W_OK):
        mode += "&readonly_shm=1"  # nor may a missing -shm file become this account's
    try:
        return sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, check_same_thread=False)
    except sqlite3.Error as error:
        raise LedgerError(f"cannot open the database {path}: {error}") from error


def open_for_queries(path: Path) -> sqlite3.Connection:
    connection = connect_read_only(path)
    try:
        newest = len(migrations())
        version = version_of(connection, path, newest)
        if version == 0:
            raise LedgerError(f"the database {path} is empty; fill it with `condor-ledger import` or `run`")
        if version < newest:
            raise OlderFormat(
                f"the database {path} has an older format, or its upgrade is not finished. Its owner "
                "upgrades it by restarting the daemon, or with `condor-ledger rebuild`"
            )
    except BaseException:
        connection.close()
        raise
    connection.execute("PRAGMA cache_size = -32768")  # reports revisit pages, and sort in this space
    connection.row_factory = sqlite3.Row
    return connection


def path_of(connection: sqlite3.Connection) -> Path:
    return Path(connection.execute("PRAGMA database_list").fetchone()[2])


def read_set_aside(connection: sqlite3.Connection) -> list[int]:
    """The job numbers whose stored events are known to be damaged."""
    return [row[0] for row in connection.execute("SELECT job_number FROM damaged_jobs")]
