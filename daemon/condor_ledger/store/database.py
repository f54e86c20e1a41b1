"""The one connection that writes. Each commit is all or nothing, and on disk when it returns."""

import asyncio
import errno
import logging
import os
import shutil
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import aiosqlite

from condor_ledger.errors import LedgerError
from condor_ledger.store import schema
from condor_ledger.store.lock import writer_lock
from condor_ledger.store.privacy import FOLDER_MODE, make_private, private_mode
from condor_ledger.store.reader import connect_read_only
from condor_ledger.store.statements import Row, Statement

log = logging.getLogger(__name__)

P = ParamSpec("P")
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

# For each value of a type with no adapter, sqlite3 searches in vain for one, which doubles a row's cost.
_ALWAYS_NONE: Callable[[None], None] = dict[None, None]().get  # quicker to call than a lambda
sqlite3.register_adapter(type(None), _ALWAYS_NONE)
sqlite3.register_adapter(bool, int)
sqlite3.register_adapter(bytes, bytes)


class _Connection(aiosqlite.Connection):
    # aiosqlite has no public way to run a function on its thread. A second connection would not see an
    # upgrade's open transaction, and on another thread a cancelled loader would go on while this one closes.
    async def call(self, function: Callable[..., T], *arguments: object) -> T:
        """On the connection's thread, with SQLite's own connection as the first argument."""
        return cast(T, await self._execute(function, self._conn, *arguments))  # type: ignore[no-untyped-call]


class Database:
    def __init__(
        self, path: Path, connection: _Connection, *, retry_forever: bool, lock_seconds: float = 0
    ) -> None:
        self.path = path
        self.problem: str | None = None  # why commits are failing just now
        self.failures = 0
        self.retry_forever = retry_forever  # wait out a full disk or a lock, rather than fail
        self._lock_seconds = lock_seconds  # how long to wait for a lock even without that
        self._connection = connection
        self._lock = asyncio.Lock()
        self._is_in_one_transaction = False

    async def query(self, sql: str, parameters: Row = ()) -> list[Any]:
        async def fetch() -> list[Any]:
            return list(await self._connection.execute_fetchall(sql, parameters))

        return await self._with_retry(fetch)

    async def read(
        self, load: Callable[Concatenate[sqlite3.Connection, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """Run one of the loaders that read-only connections use too. No commit comes between its queries."""
        return await self._with_retry(lambda: self._connection.call(partial(load, **options), *arguments))

    async def commit(self, statements: Iterable[Statement]) -> None:
        work = [(sql, rows) for sql, rows in statements if rows]

        async def execute() -> None:
            for sql, rows in work:
                await self._connection.executemany(sql, rows)

        async def transaction() -> None:
            await self._connection.rollback()  # of a try that failed or was cancelled
            await self._connection.execute("BEGIN IMMEDIATE")
            await execute()
            await self._connection.commit()

        if work:
            await self._with_retry(execute if self._is_in_one_transaction else transaction)

    @asynccontextmanager
    async def one_transaction(self) -> AsyncIterator[None]:
        """All that is committed within is committed at the end, or not at all."""
        await self._with_retry(lambda: self._connection.execute_fetchall("BEGIN IMMEDIATE"))
        self._is_in_one_transaction = True
        try:
            yield
            await self._connection.commit()
        except sqlite3.Error as error:
            schema.raise_if_damaged(self.path, error)
            raise LedgerError(
                f"cannot write to the database {self.path}: {error}. What was committed before is intact"
            ) from error
        finally:
            self._is_in_one_transaction = False
            with suppress(sqlite3.Error):
                await self._connection.rollback()

    async def version(self) -> int:
        return int((await self.query("PRAGMA user_version"))[0][0])

    async def upgrade(self, work: Callable[[], Awaitable[None]], on_wait: Callable[[], None]) -> None:
        """Apply the pending migrations and all that `work` commits as one transaction."""
        script = schema.upgrade_script(await self.version(), schema.migrations(), commit=False)
        deadline, reported = time.monotonic() + self._lock_seconds, None
        while True:
            self._is_in_one_transaction = True
            try:
                _demand_room(self.path)
                await self._connection.executescript(script)
                await work()
                await self._connection.commit()
                break
            except (sqlite3.Error, OSError) as error:
                schema.raise_if_damaged(self.path, error)
                problem = f"cannot upgrade the database {self.path}: {getattr(error, 'strerror', error)}"
                if not _worth_waiting(error, self.retry_forever, deadline):
                    raise LedgerError(f"{problem}. It was left as it is") from error
                if problem != reported:
                    log.error("%s; waiting for that to pass", reported := problem)
            finally:
                self._is_in_one_transaction = False
                with suppress(sqlite3.Error):
                    await self._connection.rollback()
                    await self._connection.execute_fetchall("PRAGMA wal_checkpoint(TRUNCATE)")
            on_wait()
            await asyncio.sleep(_RETRY_SECONDS)

    async def use_small_cache(self) -> None:
        """For work that goes through the jobs in order, and so seldom needs a page twice."""
        await self.query("PRAGMA cache_size = -4096")

    async def release_pages(self, most: int) -> None:
        """Give free pages back to the file system. Only a script runs this pragma to its end everywhere."""

        async def vacuum() -> None:
            await self._connection.rollback()  # a script would commit what a cancelled try left
            await self._connection.executescript(f"PRAGMA incremental_vacuum({most:d})")

        await self._with_retry(vacuum)

    async def unwritten_wal_pages(self) -> int:
        """Pages that a reader's open snapshot keeps from being moved into the database file."""
        _, in_wal, moved = (await self.query("PRAGMA wal_checkpoint(PASSIVE)"))[0]
        return int(in_wal - moved)

    async def _with_retry(self, work: Callable[[], Awaitable[T]]) -> T:
        if (
            self._is_in_one_transaction
        ):  # an error ends the whole transaction, so one part cannot be tried again
            return await work()
        async with self._lock:
            deadline = time.monotonic() + self._lock_seconds
            while True:
                try:
                    result = await work()
                except sqlite3.Error as error:
                    await self._note(error, deadline)
                    await asyncio.sleep(_RETRY_SECONDS)
                else:
                    if self.problem is not None:
                        log.info("the database can be written again; reading goes on")
                    self.problem = None
                    return result

    async def _note(self, error: sqlite3.Error, deadline: float) -> None:
        problem = f"cannot write to the database {self.path}: {error}"
        with suppress(sqlite3.Error):
            await self._connection.rollback()
        schema.raise_if_damaged(self.path, error)
        if not _worth_waiting(error, self.retry_forever, deadline):
            raise LedgerError(f"{problem}. What was committed before is intact") from error
        if problem != self.problem:
            log.error("%s; reading is paused, and nothing is lost while the logs are kept", problem)
        self.problem = problem
        self.failures += 1
        with suppress(sqlite3.Error):  # a rewound WAL reuses space that it already has
            await self._connection.execute_fetchall("PRAGMA wal_checkpoint(PASSIVE)")


def _demand_room(path: Path) -> None:
    """An upgrade's write-ahead log grows to the database's size, and must not fill the schedd's disk."""
    needed = path.stat().st_size * 3 // 2
    if shutil.disk_usage(path).free < needed:
        raise OSError(errno.ENOSPC, f"it needs {needed / 1e6:,.1f} MB free on its disk")


def _worth_waiting(error: BaseException | None, retry_forever: bool, lock_deadline: float) -> bool:
    if isinstance(error, OSError):
        return retry_forever and error.errno in (errno.ENOSPC, errno.EDQUOT)
    code = schema.code_of(error)
    if code == sqlite3.SQLITE_BUSY and time.monotonic() < lock_deadline:
        return True
    return retry_forever and code in _PASSING_TROUBLE


@asynccontextmanager
async def open_database(
    path: Path,
    command: str,
    *,
    retry_forever: bool = False,
    lock_seconds: float = 0,
    scratch: bool = False,
    migrations: Sequence[str] | None = None,
) -> AsyncIterator[Database]:
    """Lock and open the database, or create it. A `scratch` one need not survive a power failure.

    One whose records have to be folded again keeps its old format until `Database.upgrade`.
    """
    path = path.resolve()
    scripts = schema.migrations() if migrations is None else migrations
    deadline, reported = time.monotonic() + lock_seconds, None
    async with AsyncExitStack() as held:
        while True:
            try:
                if path.exists():
                    _refuse_if_foreign(path, len(scripts))
                _make_directory(path)
                held.enter_context(writer_lock(path, command))
                _create(path)
                _clear_foreign_files(path)
                make_private(path)
                connection = await _connect(path, scripts, scratch)
                break
            except LedgerError as error:
                await held.aclose()
                # At the start these two mean missing rights, which do not pass.
                lasting = schema.code_of(error.__cause__) in (
                    sqlite3.SQLITE_READONLY,
                    sqlite3.SQLITE_CANTOPEN,
                )
                if lasting or not _worth_waiting(error.__cause__, retry_forever, deadline):
                    raise
                if str(error) != reported:
                    log.error("%s; waiting for that to pass", reported := str(error))
            await asyncio.sleep(_RETRY_SECONDS)
        held.push_async_callback(_close, path, connection)
        yield Database(path, connection, retry_forever=retry_forever, lock_seconds=lock_seconds)


def _version(path: Path, newest: int) -> int:
    with closing(connect_read_only(path)) as connection:
        return schema.version_of(connection, path, newest)


def _refuse_if_foreign(path: Path, newest: int) -> None:
    """Before anything is created beside it. What blocks one of ours may be cleared yet."""
    try:
        _version(path, newest)
    except LedgerError as error:
        code = schema.code_of(error.__cause__)
        is_blocked = code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_CANTOPEN)
        if not is_blocked or not Path(f"{path}.lock").exists():
            raise


def _make_directory(path: Path) -> None:
    try:
        for directory in reversed([parent for parent in path.parents if not parent.exists()]):
            directory.mkdir(exist_ok=True)
            directory.chmod(
                directory.stat().st_mode & 0o7000 | (FOLDER_MODE if directory == path.parent else 0o755)
            )
    except OSError as error:
        raise LedgerError(f"cannot create the directory {path.parent}: {error.strerror}") from error


def _create(path: Path) -> None:
    try:
        path.touch(0o600, exist_ok=False)
        path.chmod(private_mode())  # whatever the umask; SQLite gives its other files the same mode
    except FileExistsError:
        pass
    except OSError as error:
        raise LedgerError(f"cannot create the database {path}: {error.strerror}") from error


def _clear_foreign_files(path: Path) -> None:
    """In a directory open to all, another account's `sqlite3` can have made the -wal and -shm files."""
    if not os.access(path, os.W_OK):
        raise LedgerError(
            f"cannot write to the database {path}: permission denied. "
            "Run this as the account that owns it, or name another with --db"
        )
    for file in (Path(f"{path}-wal"), Path(f"{path}-shm")):
        if not file.exists() or os.access(file, os.W_OK):
            continue
        if file.name.endswith("-shm") or not file.stat().st_size:
            with suppress(OSError):
                file.unlink()
                continue
        raise LedgerError(
            f"cannot write to {file}, which belongs to uid {file.stat().st_uid}. Have it given to this "
            "account, and keep the database in a directory that only this account can write to"
        )


async def _connect(path: Path, scripts: Sequence[str], scratch: bool) -> _Connection:
    version = _version(path, len(scripts))
    migrates = version == 0 or schema.FOLDED_SINCE <= version < len(scripts)
    connect = partial(sqlite3.connect, path, timeout=_BUSY_SECONDS, isolation_level=None)
    connection = _Connection(connect, iter_chunk_size=64)
    try:
        await connection
    except sqlite3.Error as error:
        raise LedgerError(f"cannot open the database {path}: {error}") from error
    try:
        await connection.executescript(
            f"""
            {"PRAGMA auto_vacuum = INCREMENTAL;" if version == 0 else ""}
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = {"OFF" if scratch else "FULL"};
            PRAGMA cache_size = -32768;
            PRAGMA temp_store = MEMORY;  -- a trigger gives each row a journal, which would go to a file
            PRAGMA wal_autocheckpoint = 4096;
            PRAGMA journal_size_limit = {32 << 20};
            {schema.upgrade_script(version, scripts) if migrates else ""}
            SELECT count(*) FROM sqlite_master;
            """
        )
    except sqlite3.Error as error:
        await _close(path, connection)
        schema.raise_if_damaged(path, error)
        raise LedgerError(f"cannot prepare the database {path}: {error}") from error
    except asyncio.CancelledError:
        await _close(path, connection)  # its thread would keep the process from exiting
        raise
    return connection


async def _close(path: Path, connection: aiosqlite.Connection) -> None:
    """Leave the -wal and -shm files in place: the group's readers need them and cannot create them.

    SQLite deletes them when the last connection closes, unless that one is read-only.
    """
    last = None
    with suppress(sqlite3.Error):
        await connection.rollback()
        await connection.execute_fetchall("PRAGMA wal_checkpoint(TRUNCATE)")
    with suppress(sqlite3.Error, LedgerError):
        last = connect_read_only(path)
        last.execute("SELECT count(*) FROM sqlite_master").fetchone()
    await connection.close()
    if last is not None:
        last.close()
