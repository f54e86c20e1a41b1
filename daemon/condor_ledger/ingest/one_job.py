"""The scratch database behind `show JOB --log`, which holds only the jobs of that id.

`events/sieve.py` passes over the other jobs' events. Where those could change this job's story, there is no
such database, and the caller reads everything.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from condor_ledger.errors import LedgerError
from condor_ledger.events.model import HistoryAd
from condor_ledger.events.sieve import Sieve, Sighted, Transfers
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.store.database import open_database
from condor_ledger.store.meta import LOGS_READ_AT, save_meta
from condor_ledger.store.reader import open_for_queries
from condor_ledger.tail.discovery import is_stream
from condor_ledger.tail.model import Batch, Source
from condor_ledger.tail.read_all import read_to_end
from condor_ledger.tail.trust import Trust

_BATCH_BYTES = 4 << 20


@contextmanager
def record_of_job(
    sources: Sequence[Source], job_id: str, key: str | None = None
) -> Iterator[sqlite3.Connection | None]:
    """None if it might tell another story than a record of all that the logs hold."""
    with TemporaryDirectory(prefix="condor-ledger-") as directory:
        path, messages = Path(directory, "ledger.db"), _HeldMessages()
        with messages.holding():
            sighted = _fill(path, sources, job_id, messages)
        if sighted is not None:
            with closing(open_for_queries(path)) as db:
                if _stands_alone(db, key, sighted):
                    messages.pass_on()
                    yield db
                    return
    yield None


def _fill(path: Path, sources: Sequence[Source], job_id: str, messages: "_HeldMessages") -> Sighted | None:
    cluster, _, proc = job_id.partition(".")
    # A stream cannot be read again. NOOP nodes share their id, in cluster 0.
    if any(is_stream(source.path) for source in sources) or int(cluster) <= 0 or int(proc) < 0:
        return None
    with_siblings, transfers = False, Transfers.NONE
    while True:
        messages.records.clear()
        sieve = Sieve(int(cluster), None if with_siblings else int(proc), transfers)
        if (batches := _read(sources, sieve)) is None:
            return None
        sighted = sieve.sighted
        if not (sighted.siblings_files or sighted.needs):
            break
        with_siblings |= sighted.siblings_files
        transfers = max(transfers, sighted.needs)
    if _may_date_each_other(batches):
        return None
    asyncio.run(_ingest(path, batches))
    return sighted


def _read(sources: Sequence[Source], sieve: Sieve) -> list[Batch] | None:
    """It stops early once the sieve has let something through that is needed after all."""
    batches = []
    try:
        for batch in read_to_end(sources, [], Trust(None, ()), parser=sieve.parse, batch_bytes=_BATCH_BYTES):
            if batch.events and type(batch.events[0]) is HistoryAd:
                return None
            if sieve.sighted.siblings_files or sieve.sighted.needs:
                break
            batches.append(batch)
    except LedgerError:
        return None  # reading everything reports it, after the warnings that led up to it
    return batches


def _may_date_each_other(batches: list[Batch]) -> bool:
    """Any job that is in a log with known times can date another log that holds it too."""
    chains = {(batch.file.log, batch.file.chain) for batch in batches}
    is_known = {not event.dating for batch in batches for event in batch.events}
    guessed = any(type(event.dating) is not int for batch in batches for event in batch.events)
    return len(chains) > 1 and guessed and True in is_known


async def _ingest(path: Path, batches: list[Batch]) -> None:
    async with open_database(path, "import", scratch=True) as database:
        await database.commit([save_meta(LOGS_READ_AT, int(time.time()))])
        pipeline = await Pipeline.open(database)
        await pipeline.ingest(batches)
        await pipeline.fold_stale()


def _stands_alone(db: sqlite3.Connection, key: str | None, sighted: Sighted) -> bool:
    found = db.execute(
        "SELECT job_key, universe, name, alias FROM job_records JOIN schedds USING (schedd_id)"
    ).fetchall()
    for _, universe, schedd_name, alias in found:
        if universe == "scheduler":  # a DAG is summed up with its nodes
            return False
        # Other jobs can tell what a schedd is called.
        if schedd_name is None and (sighted.schedd_names or (alias is None and sighted.aliases)):
            return False
    # A key is kept as it was first made, which can be before a long log has shown its zone.
    return key is None or any(key == its_key for its_key, *_ in found)


class _HeldMessages(logging.Handler):
    """Reading the logs a second time would give each warning twice."""

    def __init__(self) -> None:
        super().__init__()
        self.records: list[logging.LogRecord] = []
        self._logger = logging.getLogger("condor_ledger")

    def emit(self, record: logging.LogRecord) -> None:
        self.records.append(record)

    @contextmanager
    def holding(self) -> Iterator[None]:
        self._logger.addHandler(self)
        self._logger.propagate = False
        try:
            yield
        finally:
            self._logger.propagate = True
            self._logger.removeHandler(self)

    def pass_on(self) -> None:
        for record in self.records:
            self._logger.handle(record)
