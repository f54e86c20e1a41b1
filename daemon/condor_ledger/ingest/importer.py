"""Reading logs to their end, once: `import`, and the scratch database behind `--log`."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from condor_ledger.events.model import HistoryAd
from condor_ledger.ingest.parallel_fold import ParallelFold
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.read_ahead import ReadingSettings, read_batches
from condor_ledger.store.database import Database, open_database
from condor_ledger.store.meta import LOGS_READ_AT, save_meta
from condor_ledger.tail.model import Batch, Source

log = logging.getLogger(__name__)

# A job's rows are written once in each commit that has news of it, so few commits are much quicker.
# This many events take about 100 MB while they wait.
_EVENTS_PER_COMMIT = 250_000
_BYTES_PER_COMMIT = 128 << 20
# A job has few ads, so small commits cost little. They keep the parser and the writer busy at once.
_EVENTS_PER_AD = 50
# Less is folded before other processes have started. Ads are so quick to fold that they never gain.
_BYTES_FOR_WORKERS = 16 << 20


class ImportSummary(Struct):
    files: int = 0
    skipped_files: int = 0
    bytes: int = 0
    events: int = 0
    unknown_events: int = 0
    unknown_lines: int = 0
    damaged_records: int = 0
    gaps: int = 0
    new_jobs: int = 0
    new_attempts: int = 0
    jobs: int = 0  # in the whole database
    attempts: int = 0


class ImportSummaryWithAds(ImportSummary):
    ads: int = 0  # how many of the events are ads of a history


async def import_logs(
    database: Database,
    sources: Sequence[Source],
    *,
    event_log: str | None = None,
    histories: Sequence[str] = (),
    named: Sequence[str] = (),
    on_total: Callable[[int], None] = lambda total: None,
    on_progress: Callable[[int], None] = lambda done: None,
) -> ImportSummaryWithAds:
    """`event_log` and `histories` are HTCondor's own. `named` are the attributes to keep of each ad."""
    pipeline = await Pipeline.open(database)
    summary = ImportSummaryWithAds()
    jobs_before, attempts_before = await _totals(database)
    files: set[tuple[str, int]] = set()
    untrusted: dict[str, str] = {}
    total = events = size = 0

    def skipped(path: str) -> None:
        summary.skipped_files += 1

    def note_total(amount: int) -> None:
        nonlocal total
        on_total(total := amount)

    site = ReadingSettings(event_log, tuple(histories), tuple(named))
    async with ParallelFold(pipeline) as folding:
        for batch in read_batches(sources, pipeline.catalog.positions(), site, note_total, skipped):
            await folding.add(batch, is_large=total >= _BYTES_FOR_WORKERS and not _holds_ads(batch))
            files.add((batch.file.log, batch.file.number))
            if batch.events and not batch.file.trusted:
                untrusted.setdefault(batch.file.owner, batch.file.path)
            _add(summary, batch)
            on_progress(batch.bytes_read)
            events += len(batch.events) * (_EVENTS_PER_AD if _holds_ads(batch) else 1)
            size += batch.bytes_read
            if events >= _EVENTS_PER_COMMIT or size >= _BYTES_PER_COMMIT:
                await folding.end_group()
                events = size = 0
        await folding.fold_stale()
    for owner, path in list(untrusted.items())[:3]:
        log.warning(
            "%s belongs to %s, so it counts only for that account's jobs, where no trusted log covers them. "
            "Use --trusted for logs that you believe in full",
            path,
            owner,
        )
    summary.files = len(files)
    summary.jobs, summary.attempts = await _totals(database)
    summary.new_jobs = max(0, summary.jobs - jobs_before)
    summary.new_attempts = max(0, summary.attempts - attempts_before)
    return summary


@contextmanager
def scratch_database(sources: Sequence[Source], named: Sequence[str] = ()) -> Iterator[Path]:
    async def fill(path: Path) -> None:
        async with open_database(path, "import", scratch=True) as database:
            await database.commit([save_meta(LOGS_READ_AT, int(time.time()))])
            await import_logs(database, sources, named=named)

    with TemporaryDirectory(prefix="condor-ledger-") as directory:
        path = Path(directory, "ledger.db")
        asyncio.run(fill(path))
        yield path


def _holds_ads(batch: Batch) -> bool:
    return bool(batch.events) and isinstance(batch.events[0], HistoryAd)


def _add(summary: ImportSummaryWithAds, batch: Batch) -> None:
    if _holds_ads(batch):
        summary.ads += len(batch.events)
    summary.bytes += batch.bytes_read
    summary.events += len(batch.events)
    summary.unknown_events += batch.unknown_events
    summary.unknown_lines += batch.unknown_lines
    summary.damaged_records += len(batch.damage)
    summary.gaps += len(batch.gaps)


async def _totals(database: Database) -> tuple[int, int]:
    jobs, attempts = (await database.query("SELECT count(*), total(attempts) FROM job_records"))[0]
    return jobs, int(attempts)
