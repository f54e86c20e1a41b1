"""One ledger's connection to the mirror. No call outlasts the timeout, and no error holds a password."""

import asyncio
import os
import socket
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from condor_ledger.mirror import schema
from condor_ledger.mirror.batches import MirrorBatch
from condor_ledger.mirror.settings import MirrorError, RowsRefused, belongs_to

T = TypeVar("T")

OLDEST_VERSION = 11  # for hashtextextended, and triggers with EXECUTE FUNCTION
_REFUSALS = ("22", "23", "54")  # the SQLSTATE classes of bad data, constraints and size limits
# The server is to drop a session whose host has gone, as its lock would keep the ledger out.
_SESSION = """
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = warning;
    SET statement_timeout = {0}; SET idle_in_transaction_session_timeout = {0}
"""
_ROWS = "jsonb_populate_recordset(NULL::ledger_{}, convert_from(%b, 'UTF8')::jsonb)"


class Server:
    def __init__(self, url: str, ledger_id: str, timeout: float) -> None:
        try:
            self._parameters: dict[str, Any] = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):  # the message would quote the URL
            raise MirrorError("its URL is not one that PostgreSQL's client understands") from None
        self._ledger_id = ledger_id
        self._timeout = timeout
        self._connection: schema.Connection | None = None

    async def claim(self, host: str, moved_from: str | None) -> str | None:
        """Make sure of the format and of this ledger's right to its rows. Returns the mark of their state."""
        return await self._guarded(self._claim(host, moved_from))

    async def write(self, batch: MirrorBatch, after: str | None, mark: str) -> None:
        await self._guarded(self._write(batch, after, mark))

    async def examine(self) -> str:
        """Changes nothing, and leaves a daemon's session alone. Returns the server's version."""
        return await self._guarded(self._examine())

    async def close(self) -> None:
        if self._connection is not None:
            await self._connection.close()

    async def _examine(self) -> str:
        connection = await self._connect()
        await schema.check_rights(connection)
        return (connection.info.parameter_status("server_version") or "").partition(" ")[0]

    async def _connect(self) -> schema.Connection:
        parameters = {"application_name": "condor-ledger", **self._parameters, "client_encoding": "UTF8"}
        # Nothing is prepared, as the tables may be dropped and made again under this session.
        connection = self._connection = await psycopg.AsyncConnection.connect(
            autocommit=True, prepare_threshold=None, **parameters
        )
        if (version := connection.info.server_version // 10000) < OLDEST_VERSION:
            raise MirrorError(f"it runs PostgreSQL {version}, and the oldest that works is {OLDEST_VERSION}")
        if connection.info.parameter_status("server_encoding") != "UTF8":
            raise MirrorError("its database must be created with ENCODING 'UTF8'")
        await connection.execute(_SESSION.format(min(int(self._timeout * 1000), 2**31 - 1)))
        return connection

    async def _connected(self) -> schema.Connection:
        if self._connection is not None:
            return self._connection
        connection = await self._connect()
        cursor = await connection.execute(
            "SELECT pg_try_advisory_lock(hashtextextended(%s, 0))", [self._ledger_id]
        )
        if await cursor.fetchone() != (True,):
            raise MirrorError(
                "another connection writes as this ledger: that of a daemon on a copy of this database, "
                "or an earlier one that the server has yet to drop"
            )
        return connection

    async def _claim(self, host: str, moved_from: str | None) -> str | None:
        connection = await self._connected()
        await schema.prepare(connection)
        # Rows that were all deleted by hand leave no other trace than `holds_jobs`.
        cursor = await connection.execute(
            """
            INSERT INTO ledgers AS known (ledger_id, host) VALUES (%(id)s, %(host)s)
            ON CONFLICT (ledger_id) DO UPDATE SET host = excluded.host, seen_at = now(), mark = CASE
                WHEN NOT known.holds_jobs OR EXISTS (SELECT FROM ledger_jobs WHERE ledger_id = %(id)s)
                THEN known.mark END
            WHERE known.host IN (excluded.host, %(moved_from)s) RETURNING mark
            """,
            {"id": self._ledger_id, "host": host, "moved_from": moved_from},
        )
        if (row := await cursor.fetchone()) is not None:
            mark: str | None = row[0]
            return mark
        cursor = await connection.execute("SELECT host FROM ledgers WHERE ledger_id = %s", [self._ledger_id])
        raise belongs_to(next((owner for (owner,) in await cursor.fetchall()), "another host"))

    async def _write(self, batch: MirrorBatch, after: str | None, mark: str) -> None:
        connection, ledger = await self._connected(), self._ledger_id
        async with connection.transaction():
            await schema.hold_format(connection)
            for view in ("jobs", "attempts", "checkpoints") if batch.job_keys else ():
                await connection.execute(
                    f"DELETE FROM ledger_{view} WHERE ledger_id = %s AND job_key = ANY(%s)",
                    [ledger, batch.job_keys],
                )
            if "actions" in batch.rows:
                await connection.execute(
                    "DELETE FROM ledger_actions WHERE ledger_id = %s AND (action_id, decided_at) IN "
                    f"(SELECT action_id, decided_at FROM {_ROWS.format('actions')})",
                    [ledger, batch.rows["actions"]],
                )
            for view, rows in batch.rows.items():
                await connection.execute(
                    f"INSERT INTO ledger_{view} SELECT * FROM {_ROWS.format(view)}", [rows]
                )
            cursor = await connection.execute(
                "UPDATE ledgers SET mark = %(mark)s, "
                "holds_jobs = EXISTS (SELECT FROM ledger_jobs WHERE ledger_id = %(id)s) "
                "WHERE ledger_id = %(id)s AND mark IS NOT DISTINCT FROM %(after)s",
                {"id": ledger, "mark": mark, "after": after},
            )
            if not cursor.rowcount:
                raise MirrorError("it was emptied while a batch was on its way")

    async def _guarded(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.create_task(work)
        try:
            if not (await asyncio.wait([task], timeout=self._timeout))[0]:
                raise MirrorError(f"it has not answered within {self._timeout:g} s")
            return task.result()
        except psycopg.Error as error:
            kind = RowsRefused if (error.sqlstate or "").startswith(_REFUSALS) else MirrorError
            raise kind(self._without_secrets(error.diag.message_primary or str(error))) from None
        finally:
            if not task.done():
                self._break_off(task)
                await asyncio.gather(task, return_exceptions=True)

    def _break_off(self, task: asyncio.Task[Any]) -> None:
        """When cancelled, psycopg waits for the server to end the query, which a hung one never does."""
        if self._connection is None:
            task.cancel()
            return
        with (
            suppress(OSError, psycopg.Error),
            socket.socket(fileno=os.dup(self._connection.fileno())) as line,
        ):
            line.shutdown(socket.SHUT_RDWR)

    def _without_secrets(self, message: str) -> str:
        for key in ("password", "sslpassword"):
            if secret := self._parameters.get(key):
                message = message.replace(secret, "***")
        return " ".join(message.split())[:500]
