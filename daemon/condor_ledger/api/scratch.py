"""The child that reads logs into a scratch database, as `--log` does.

Its arguments are the database's path and that of a file with its orders.
"""

import asyncio
import json
import sqlite3
import sys
from pathlib import Path
from typing import Any

from condor_ledger.cli.messages import start_logging, tell
from condor_ledger.cli.options import attributes_to_keep, sources_of
from condor_ledger.errors import LedgerError
from condor_ledger.ingest.importer import import_logs
from condor_ledger.processes import collect_garbage_rarely
from condor_ledger.store.database import open_database


async def _fill(path: Path, config: str | None, **reading: Any) -> None:
    named = attributes_to_keep(None if config is None else Path(config))
    # Nothing is kept and nothing is acted on, so whoever owns a file, it is taken at its word.
    sources = sources_of(**reading, trusted=True)
    async with open_database(path, "import", scratch=True) as database:
        await import_logs(database, sources, named=named)
        await database.query("PRAGMA journal_mode = DELETE")  # leaves one file, which needs no other


def _main(database: str, orders: str) -> None:
    start_logging()
    collect_garbage_rarely()
    try:
        asyncio.run(_fill(Path(database), **json.loads(Path(orders).read_text())))
    except (LedgerError, OSError, sqlite3.Error) as error:
        tell(f"condor-ledger: {error}")
        sys.exit(getattr(error, "exit_status", 1))


if __name__ == "__main__":
    _main(*sys.argv[1:])
