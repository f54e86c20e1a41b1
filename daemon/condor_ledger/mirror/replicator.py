"""The daemon's part that keeps the mirror in step, whatever becomes of the server."""

import asyncio
import logging
import secrets
import socket
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TYPE_CHECKING, TypeVar

from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.mirror.batches import MirrorBatch, read_batch, read_counting_on
from condor_ledger.mirror.settings import MirrorError, MirrorSettings, RowsRefused, belongs_to
from condor_ledger.store import mirror_queue
from condor_ledger.store.database import Database
from condor_ledger.store.reader import connect_read_only

if TYPE_CHECKING:
    from condor_ledger.mirror.server import Server

log = logging.getLogger(__name__)

T = TypeVar("T")

_BATCH_CHANGES = 500
_MEASURE_SECONDS = 5.0
_RECOUNT_SECONDS = 30.0
_LONGEST_PAUSE = 30.0  # within the minute for which the mirror's views take a daemon to be alive


async def open_mirror(database: Database, settings: MirrorSettings | None) -> "Mirror | None":
    """Switch tracking on or off. This must come before anything is pruned."""
    if settings is None:
        if await database.query("SELECT 1 FROM mirror_state WHERE tracking"):
            await mirror_queue.stop_tracking(database)
            log.info("no mirror is configured any more, so changes are no longer kept for one")
        return None
    mirror = Mirror(database, settings, socket.gethostname())
    await mirror_queue.start_tracking(database, mirror.host)
    await mirror.measure()
    return mirror


def server_class() -> type["Server"]:
    try:
        from condor_ledger.mirror.server import Server
    except ImportError as error:
        raise UsageError(
            "[mirror] needs psycopg, which is missing: pip install 'psycopg[binary]' beside condor-ledger"
        ) from error
    return Server


class Mirror:
    def __init__(self, database: Database, settings: MirrorSettings, host: str) -> None:
        self.host = host
        self.up = False
        self.problem: str | None = None
        self.backlog = mirror_queue.MirrorBacklog()
        self.sent = self.failures = self.fills = 0
        self._database = database
        self._settings = settings
        self._new_server = server_class()
        self._server: Server | None = None
        self._limit = _BATCH_CHANGES
        self._counting_on: dict[str, bool] = {}  # what the mirror was last told of each running job

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_sending())
            tasks.create_task(self._keep_recounting())
            while True:  # apart from sending, so that the lag shows while the server hangs
                await asyncio.sleep(_MEASURE_SECONDS)
                with suppress(LedgerError, sqlite3.Error):
                    await self.measure()

    async def _keep_recounting(self) -> None:
        while True:
            await asyncio.sleep(_RECOUNT_SECONDS)
            with suppress(LedgerError, sqlite3.Error):
                await self.recount()

    async def recount(self) -> None:
        """A job's log can fall silent, or come to life, with no change to the job for a trigger to note."""
        told, self._counting_on = self._counting_on, await self._read(read_counting_on)
        changed = [key for key, counts_on in self._counting_on.items() if told.get(key) != counts_on]
        await self._database.commit([mirror_queue.send_again(changed)])

    async def _keep_sending(self) -> None:
        pause = interval = min(self._settings.interval, _LONGEST_PAUSE)
        try:
            while True:
                try:
                    more = await self.step()
                except Exception as error:  # nothing that befalls the mirror may stop the daemon
                    await self._note(error)
                    await asyncio.sleep(pause)
                    pause = min(2 * pause, _LONGEST_PAUSE)
                else:
                    pause = interval
                    await asyncio.sleep(0 if more else interval)
        finally:
            await self.close()

    async def step(self) -> bool:
        """Send one batch. Returns whether to go on at once."""
        try:
            more = await self._send_next()
        finally:
            await self.measure()
        if self.problem is not None:
            log.info("the mirror can be written again")
        self.up, self.problem = True, None
        return more

    async def measure(self) -> None:
        self.backlog = await self._read(mirror_queue.load_backlog)

    async def close(self) -> None:
        if (server := self._server) is not None:
            self._server = None
            await server.close()

    async def _send_next(self) -> bool:
        server, state, mark = await self._claim()
        if mark is None or mark not in (state.mark, state.next_mark):
            log.info(
                "filling the mirror" if state.mark is None else "the mirror is out of step; refilling it"
            )
            self.fills += 1
            await self._database.commit(mirror_queue.start_fill())
            await self._send(server, MirrorBatch(0), mark)
            return True
        if not state.reached:
            await self._database.commit([mirror_queue.save_marks(mark)])
        filling = state.jobs_filled_to is not None
        if filling and self.backlog.waiting < _BATCH_CHANGES:
            await self._database.commit(mirror_queue.continue_fill(state, _BATCH_CHANGES))
        batch = await asyncio.to_thread(read_batch, self._database.path, state.ledger_id, self._limit)
        if not batch.changes:
            return filling
        try:
            await self._send(server, batch, mark)
        except RowsRefused as refusal:
            await self._narrow_down(batch, refusal)
            return True
        except MirrorError:
            self._limit = max(1, len(batch.changes) // 2)  # it may have been too much for the timeout
            raise
        self._limit = min(2 * self._limit, _BATCH_CHANGES)
        return filling or batch.full

    async def _claim(self) -> tuple["Server", mirror_queue.MirrorState, str | None]:
        settings, state = self._settings, await self._read(mirror_queue.load_state)
        if state.host != self.host and state.host == settings.copied_from:
            await self._database.commit([mirror_queue.become_new_ledger(self.host)])
            state = await self._read(mirror_queue.load_state)
        if state.host not in (self.host, settings.moved_from):
            raise belongs_to(state.host)
        if self._server is None:
            url = await asyncio.to_thread(settings.read_url)
            self._server = self._new_server(url, state.ledger_id, settings.timeout)
        mark = await self._server.claim(self.host, settings.moved_from)
        if state.host != self.host:
            await self._database.commit([mirror_queue.save_host(self.host)])
        return self._server, state, mark

    async def _send(self, server: "Server", batch: MirrorBatch, after: str | None) -> None:
        mark = secrets.token_hex(8)
        await self._database.commit([mirror_queue.save_marks(after, mark)])
        await server.write(batch, after, mark)
        await self._database.commit(
            [*mirror_queue.acknowledge(batch.changes, batch.read_at), mirror_queue.save_marks(mark)]
        )
        self.sent += len(batch.changes)
        self._counting_on |= batch.counting_on

    async def _narrow_down(self, batch: MirrorBatch, refusal: RowsRefused) -> None:
        self._limit = max(1, len(batch.changes) // 2)
        if len(batch.changes) == 1:
            (change,) = batch.changes
            log.warning(
                "the mirror refuses the %s %s, which is set aside: %s", change.kind, change.key, refusal
            )
            await self._database.commit([mirror_queue.set_aside(change)])

    async def _note(self, error: Exception) -> None:
        # An unforeseen error could quote anything, the URL included.
        problem = str(error) if isinstance(error, LedgerError | sqlite3.Error) else type(error).__name__
        if problem != self.problem:
            log.warning("cannot write to the mirror, so changes wait for it: %s", problem)
        self.up, self.problem = False, problem
        self.failures += 1
        await self.close()

    async def _read(self, query: Callable[[sqlite3.Connection], T]) -> T:
        def read() -> T:
            with closing(connect_read_only(self._database.path)) as connection:
                return query(connection)

        return await asyncio.to_thread(read)
