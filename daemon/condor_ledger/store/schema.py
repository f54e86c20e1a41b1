"""The database's format version, and the migrations that lead up to it."""

import sqlite3
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from condor_ledger.errors import LedgerError

APPLICATION_ID = int.from_bytes(b"CLdg")


class UnusableDatabase(LedgerError):
    """The file is not a database that this version may touch."""


def migrations() -> list[str]:
    return migrations_in(__package__)


def migrations_in(package: str) -> list[str]:
    """Script N brings a database from version N-1 to N. A released script never changes."""
    scripts = sorted(files(package).joinpath("migrations").iterdir(), key=lambda script: script.name)
    return [script.read_text() for script in scripts if script.name.endswith(".sql")]


def version_of(connection: sqlite3.Connection, path: Path, newest: int) -> int:
    """0 for an empty database. Raises for a foreign or newer one."""
    try:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        (objects,) = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
    except sqlite3.OperationalError as error:
        raise LedgerError(f"cannot read the database {path}: {error}") from error
    except sqlite3.DatabaseError as error:
        raise UnusableDatabase(
            f"{path} is not a condor-ledger database ({error}); it was left as it is"
        ) from error
    if application != APPLICATION_ID and (objects or application or version):
        raise UnusableDatabase(f"{path} is another program's SQLite database; it was left as it is")
    if version > newest:
        raise UnusableDatabase(
            f"{path} was written by a newer condor-ledger (format {version}; this one knows up to {newest}). "
            "Upgrade condor-ledger; the database was left as it is"
        )
    return int(version)


def upgrade_script(version: int, scripts: Sequence[str]) -> str:
    """All pending migrations as one transaction, so that a failure leaves the old version whole."""
    return "\n".join(
        [
            "BEGIN IMMEDIATE;",
            *scripts[version:],
            f"PRAGMA application_id = {APPLICATION_ID};",
            f"PRAGMA user_version = {len(scripts)};",
            "COMMIT;",
        ]
    )
