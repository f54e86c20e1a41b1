"""The database's format version, and the migrations that lead up to it."""

import sqlite3
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from condor_ledger.errors import LedgerError

APPLICATION_ID = int.from_bytes(b"CLdg")
FOLDED_SINCE = 2  # the records of an older format must be folded again, which ingest/upgrade.py does


class UnusableDatabase(LedgerError):
    """The file is not a database that this version may touch."""


class DamagedDatabase(LedgerError):
    """The database's bytes are no longer what was written."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"{problem}. {remedy}")
        self.problem, self.remedy = problem, remedy


def how_to_restore(path: Path | None = None) -> str:
    return (
        f"To restore it, stop the daemon, move {path or 'the database'} and its -wal and -shm files to "
        "another directory, copy a backup into its place with the same owner, and start the daemon"
    )


def malformed(path: Path | None, finding: object) -> DamagedDatabase:
    return DamagedDatabase(
        f"the database {f'{path} ' if path else ''}is damaged ({' '.join(str(finding).split())[:200]})",
        f"{how_to_restore(path)}. With no backup, leave its place empty, and the logs are read anew",
    )


def code_of(error: BaseException | None) -> int:
    """SQLite's primary result code, or 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def shows_damage(error: BaseException) -> bool:
    # Python's own error for text that is no longer UTF-8 has no code.
    is_undecodable = str(error).startswith("Could not decode")
    return is_undecodable or code_of(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def raise_if_damaged(path: Path | None, error: BaseException) -> None:
    if shows_damage(error):
        raise malformed(path, error) from error


def migrations(package: str = __package__) -> list[str]:
    """Script N brings a database from version N-1 to N. A released script never changes."""
    scripts = Path(import_module(package).__path__[0], "migrations").iterdir()
    return [script.read_text() for script in sorted(scripts) if script.suffix == ".sql"]


def version_of(connection: sqlite3.Connection, path: Path, newest: int) -> int:
    """0 for an empty database. Raises for a foreign or newer one."""
    try:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        (objects,) = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
    except UnicodeDecodeError as error:  # SQLite's message quotes a damaged schema
        raise malformed(path, "malformed database schema") from error
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
            raise UnusableDatabase(
                f"{path} is not a condor-ledger database ({error}); it was left as it is. "
                f"If it was one, it is damaged. {how_to_restore(path)}"
            ) from error
        raise_if_damaged(path, error)
        raise LedgerError(f"cannot read the database {path}: {error}") from error
    if application != APPLICATION_ID and (objects or application or version):
        raise UnusableDatabase(f"{path} is another program's SQLite database; it was left as it is")
    if version > newest:
        raise UnusableDatabase(
            f"{path} was written by a newer condor-ledger (format {version}; this one knows up to {newest}). "
            "Upgrade condor-ledger; the database was left as it is"
        )
    return int(version)


def upgrade_script(version: int, scripts: Sequence[str], *, commit: bool = True) -> str:
    """All pending migrations as one transaction, so that a failure leaves the old version whole."""
    return "\n".join(
        [
            "BEGIN IMMEDIATE;",
            *scripts[version:],
            f"PRAGMA application_id = {APPLICATION_ID};",
            f"PRAGMA user_version = {len(scripts)};",
            "COMMIT;" if commit else "",
        ]
    )
