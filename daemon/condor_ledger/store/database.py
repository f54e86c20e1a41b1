"""The one connection that writes. Each commit is all or nothing, and on disk when it returns."""

import asyncio
import grp
import logging
import os
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, TypeVar

import aiosqlite

from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.store import schema
from condor_ledger.store.lock import writer_lock
from condor_ledger.store.reader import connect_read_only

log = logging.getLogger(__name__)

Row = Sequence[Any]
Statement = tuple[str, Sequence[Row]]  # SQL, run once for each row of parameters
T = TypeVar("T")

_BUSY_SECONDS = 1.0
_RETRY_SECONDS = 0.5
_PASSING_TROUBLE = frozenset(
    {
        sqlite3.SQLITE_BUSY,
        sqlite3.SQLITE_LOCKED,
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_IOERR,
        sqlite3.SQLITE_READONLY,
        sqlite3.SQLITE_CANTOPEN,
    }
)


class Database:
    def __init__(self, path: Path, connection: aiosqlite.Connection, *, patient: bool) -> None:
        self.path = path
        self.problem: str | None = None  # why commits are failing just now
        self.failures = 0
        self.patient = patient  # wait out a full disk or a lock, rather than fail
        self._connection = connection
        self._turn = asyncio.Lock()

    async def query(self, sql: str, parameters: Row = ()) -> list[Any]:
        async def fetch() -> list[Any]:
            return list(await self._connection.execute_fetchall(sql, parameters))

        return await self._despite_trouble(fetch)

    async def commit(self, statements: Iterable[Statement]) -> None:
        work = [(sql, rows) for sql, rows in statements if rows]

        async def transaction() -> None:
            await self._connection.rollback()  # of a try that failed or was cancelled
            await self._connection.execute("BEGIN IMMEDIATE")
            for sql, rows in work:
                await self._connection.executemany(sql, rows)
            await self._connection.commit()

        if work:
            await self._despite_trouble(transaction)

    async def unwritten_wal_pages(self) -> int:
        """Pages that a reader's open snapshot keeps from being moved into the database file."""
        _, in_wal, moved = (await self.query("PRAGMA wal_checkpoint(PASSIVE)"))[0]
        return int(in_wal - moved)

    async def _despite_trouble(self, work: Callable[[], Awaitable[T]]) -> T:
        async with self._turn:
            while True:
                try:
                    result = await work()
                except sqlite3.Error as error:
                    await self._note(error)
                    await asyncio.sleep(_RETRY_SECONDS)
                else:
                    if self.problem is not None:
                        log.info("the database can be written again; reading goes on")
                    self.problem = None
                    return result

    async def _note(self, error: sqlite3.Error) -> None:
        problem = f"cannot write to the database {self.path}: {error}"
        with suppress(sqlite3.Error):
            await self._connection.rollback()
        if not self.patient or getattr(error, "sqlite_errorcode", 0) & 0xFF not in _PASSING_TROUBLE:
            raise LedgerError(f"{problem}. What was committed before is intact") from error
        if problem != self.problem:
            log.error("%s; reading is paused, and nothing is lost while the logs are kept", problem)
        self.problem = problem
        self.failures += 1
        with suppress(sqlite3.Error):  # a rewound WAL reuses space that it already has
            await self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)")


@asynccontextmanager
async def open_database(
    path: Path,
    command: str,
    *,
    read_group: str | None = None,
    patient: bool = False,
    scratch: bool = False,
    migrations: Sequence[str] | None = None,
) -> AsyncIterator[Database]:
    """Lock, create or upgrade the database. A `scratch` one need not survive a power failure."""
    path = path.resolve()
    scripts = schema.migrations() if migrations is None else migrations
    group = _group_id(read_group)
    if path.exists():
        _version(path, len(scripts))  # refuse before anything is created beside it
    _make_directory(path)
    with writer_lock(path, command):
        _create(path, group)
        connection = await _connect(path, scripts, scratch)
        try:
            _share(path, group)
            yield Database(path, connection, patient=patient)
        finally:
            await _close(path, connection)


def _version(path: Path, newest: int) -> int:
    with closing(connect_read_only(path)) as connection:
        return schema.version_of(connection, path, newest)


def _make_directory(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LedgerError(f"cannot create the directory {path.parent}: {error.strerror}") from error


def _group_id(name: str | None) -> int | None:
    try:
        return None if name is None else grp.getgrnam(name).gr_gid
    except KeyError:
        raise UsageError(f"read_group: there is no group {name!r} on this host") from None


def _create(path: Path, group: int | None) -> None:
    try:
        path.touch(0o644 if group is None else 0o600, exist_ok=False)
    except FileExistsError:
        pass
    except OSError as error:
        raise LedgerError(f"cannot create the database {path}: {error.strerror}") from error


async def _connect(path: Path, scripts: Sequence[str], scratch: bool) -> aiosqlite.Connection:
    version = _version(path, len(scripts))
    try:
        connection = await aiosqlite.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
    except sqlite3.Error as error:
        raise LedgerError(f"cannot open the database {path}: {error}") from error
    try:
        await connection.executescript(
            f"""
            {"PRAGMA auto_vacuum = INCREMENTAL;" if version == 0 else ""}
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = {"OFF" if scratch else "FULL"};
            PRAGMA cache_size = -32768;
            PRAGMA wal_autocheckpoint = 4096;
            PRAGMA journal_size_limit = {32 << 20};
            {schema.upgrade_script(version, scripts) if version < len(scripts) else ""}
            SELECT count(*) FROM sqlite_master;
            """
        )
    except sqlite3.Error as error:
        await connection.close()
        raise LedgerError(f"cannot prepare the database {path}: {error}") from error
    return connection


def _share(path: Path, group: int | None) -> None:
    if group is None:
        return
    for file in (path, Path(f"{path}-wal"), Path(f"{path}-shm")):
        try:
            os.chown(file, -1, group)
            file.chmod(0o640)
        except OSError as error:
            raise LedgerError(
                f"cannot give {file} to read_group: {error.strerror}. This account must be in that group"
            ) from error


async def _close(path: Path, connection: aiosqlite.Connection) -> None:
    """Leave the -wal and -shm files in place: other accounts need them and cannot create them.

    SQLite deletes them when the last connection closes, unless that one is read-only.
    """
    last = None
    with suppress(sqlite3.Error, LedgerError):
        await connection.rollback()
        await connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        last = connect_read_only(path)
        last.execute("SELECT count(*) FROM sqlite_master").fetchone()
    await connection.close()
    if last is not None:
        last.close()
