"""Reading logs into a database in this process, and looking at the result."""

import asyncio
import csv
import json
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC

from condor_ledger.events.parse import ParserState, parse
from condor_ledger.ingest.importer import import_logs
from condor_ledger.record.history import history_of
from condor_ledger.record.segments import Chain, EventChunk
from condor_ledger.store.database import open_database
from condor_ledger.store.reader import open_for_queries
from condor_ledger.tail.model import Source


def events_of(log):
    parsed = parse(log.text.encode(), offset=0, state=ParserState(), zone=UTC, final=True)
    assert not parsed.damage
    assert not parsed.unknown_lines
    return parsed.events


def job_from(*logs):
    """The one job that these hand-written logs tell of."""
    runs = [EventChunk(Chain(f"log{n}", "alice", True), 0, events_of(log)) for n, log in enumerate(logs)]
    (job,) = history_of(runs).jobs
    return job


def import_into(database, *paths, **how):
    async def read():
        async with open_database(database, "import", scratch=True) as opened:
            sources = [
                p if isinstance(p, Source) else Source(str(p), **({"trusted": True} | how)) for p in paths
            ]
            return await import_logs(opened, sources)

    return asyncio.run(read())


def select(database, sql, *parameters):
    with closing(open_for_queries(database)) as connection:
        return [dict(row) for row in connection.execute(sql, parameters)]


def whole_record(database, keys=False):
    """Every job, attempt and checkpoint. Keys are kept once given, so they can depend on what came first."""
    order = "cluster, proc, first_seen_at"
    jobs = select(database, f"SELECT * FROM job_rows ORDER BY {order}, schedd")
    place = {job["job_key"]: number for number, job in enumerate(jobs)}
    attempts = select(database, "SELECT * FROM attempt_rows")
    attempts.sort(key=lambda row: (place[row["job_key"]], row["attempt"]))
    hidden = () if keys else ("job_key", "attempt_key")
    return [{name: value for name, value in row.items() if name not in hidden} for row in jobs + attempts]


def read_tsv(path):
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def integrity_of(database):
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
        return connection.execute("PRAGMA integrity_check").fetchone()[0]


def counted_endings(database):
    """The counter of attempts, by outcome and cause."""
    series = select(database, "SELECT labels, value FROM counters WHERE name = 'attempts'")
    return sum((Counter({tuple(json.loads(row["labels"])[:2]): row["value"]}) for row in series), Counter())
