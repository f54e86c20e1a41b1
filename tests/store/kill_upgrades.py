"""Usage: DATABASE DIRECTORY. Upgrades copies there, killing the Nth after its Nth call to SQLite."""

import asyncio
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import aiosqlite

from condor_ledger.ingest.upgrade import upgrade
from condor_ledger.store.database import open_database


async def upgrade_until(path, last_call):
    calls, execute = itertools.count(1), aiosqlite.Connection._execute

    async def execute_and_die(*arguments, **options):
        result = await execute(*arguments, **options)
        if next(calls) == last_call:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    aiosqlite.Connection._execute = execute_and_die
    async with open_database(path, "run", scratch=True) as database:
        await database.query("PRAGMA cache_size = 1")  # so that unfinished work reaches the disk
        await upgrade(database, lambda progress: None)


if __name__ == "__main__":
    for last_call in itertools.count(1):
        copy = Path(shutil.copy(sys.argv[1], f"{sys.argv[2]}/{last_call:03}.db"))
        if not (child := os.fork()):
            asyncio.run(upgrade_until(copy, last_call))
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(code)
