"""Bringing a database of an older format up to date.

The migrations, the steps in `_work` and the folding of every job are one transaction. Until it commits,
readers see the old format, whole, and a kill or an error leaves just that, so the next start begins
again. The price is a write-ahead log about as large as the database. Folding is done as by `rebuild`,
which hands keys on and counts nothing. The mirror's triggers queue every job that is written.
"""

import asyncio
import logging
import os
import stat
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from condor_ledger.errors import LedgerError
from condor_ledger.events.common_files import COMMON_FILES_EVENT, as_common_files
from condor_ledger.events.model import Other
from condor_ledger.ingest.rebuild import rebuild
from condor_ledger.permissions import is_world_readable
from condor_ledger.record.segments import NOT_A_JOB, QUEUE_PREFIX, job_number
from condor_ledger.store import damage, event_chunks, schema
from condor_ledger.store.database import Database, open_database
from condor_ledger.store.files import save_files
from condor_ledger.store.lock import DatabaseInUse
from condor_ledger.store.statements import Statement
from condor_ledger.tail.cursor import from_format_1
from condor_ledger.tail.model import LogFile

log = logging.getLogger(__name__)

OnMessage = Callable[[str], None]

_REPORT_SECONDS = 5
_OF_DAMAGED = "job_key IN (SELECT job_key FROM job_records JOIN damaged_jobs USING (job_number))"
# SQLite 3.26, as EL8 has it, lacks the path $[#].
_GUESSED = """inferred = json_insert(
    coalesce(inferred, '[]'), '$[' || json_array_length(coalesce(inferred, '[]')) || ']', 'result'
)"""
_OWN_ATTEMPTS = "FROM attempt_records AS a WHERE a.job_key = job_records.job_key"
# A damaged job cannot be folded again, and format 1 took its failures for successes.
_JUDGE_BY_EXIT_CODES: list[Statement] = [
    (
        f"""
        UPDATE attempt_records SET {_GUESSED},
            result = CASE exit_code WHEN 0 THEN 'succeeded' ELSE 'failed' END,
            kept_seconds = CASE exit_code WHEN 0 THEN wall_seconds
                ELSE min(wall_seconds, max(0, coalesce(last_checkpoint_at - started_at, 0))) END
        WHERE coalesce(exit_code, exit_signal) IS NOT NULL AND {_OF_DAMAGED}
        """,
        [()],
    ),
    (
        f"""
        UPDATE job_records SET {_GUESSED},
            (result, exit_signal) = (
                SELECT result, exit_signal {_OWN_ATTEMPTS} AND attempt = attempts AND state = 'completed'
            ),
            (kept_seconds, lost_seconds) = (
                SELECT sum(kept_seconds), sum((wall_seconds - kept_seconds) * (outcome != 'running'))
                {_OWN_ATTEMPTS}
            )
        WHERE EXISTS (SELECT 1 {_OWN_ATTEMPTS} AND a.result IS NOT NULL) AND {_OF_DAMAGED}
        """,
        [()],
    ),
]


async def upgrade(database: Database, report: OnMessage, on_wait: Callable[[], None] = lambda: None) -> bool:
    """Returns whether there was anything to do. `report` gets a sentence every few seconds."""
    if (version := await database.version()) >= schema.FOLDED_SINCE:
        return False
    report(
        f"upgrading {database.path} from format {version} to {len(schema.migrations())}; "
        "if this is interrupted, the database stays as it was"
    )
    # Otherwise what an index has lost would pass for all there is.
    await database.read(damage.check_structure, database.path)
    await database.upgrade(lambda: _work(database, version, report), on_wait)
    report(f"upgraded {database.path}")
    return True


async def _work(database: Database, version: int, report: OnMessage) -> None:
    if version == 1:
        checking = _UpgradeProgress(report, "checked {} of {} chunks of stored events")
        await _rewrite_events(database, await _add_checksums(database, checking))
    folding = _UpgradeProgress(report, "folded {} of {} jobs again")
    await rebuild(database, folding.start, folding.advance)
    if version == 1:
        await database.commit(_JUDGE_BY_EXIT_CODES)


async def _add_checksums(database: Database, progress: "_UpgradeProgress") -> list[int]:
    """What is visibly damaged already gets none, and so is set aside. Returns the job numbers to rewrite."""
    files = await database.read(damage.load_positions)
    for file in files:
        file.position = from_format_1(file.position)
        file.counts.private = await asyncio.to_thread(_was_private, file.position)
    lost = await database.read(damage.find_undecodable_files)
    await database.commit([save_files(files), *damage.give_up_positions(lost, files)])
    if lost:
        log.warning(
            "%s, so reading begins anew there", damage.DatabaseDamage(files=lost).describe(database.path)
        )
    file_ids, after, outdated = {file.file_id for file in files}, None, {NOT_A_JOB}
    progress.start((await database.query("SELECT count(*) FROM event_runs"))[0][0])
    while rows := await database.read(event_chunks.load_unchecked, after):
        sound, damaged = [], set()
        for row in rows:
            if events := damage.decode_unchecked(row, file_ids):
                sound.append(row)
            else:
                damaged.add(row[1])
            if any(type(event) is Other and event.event_number == COMMON_FILES_EVENT for event in events):
                outdated.add(row[1])
        await database.commit([*event_chunks.save_checksums(sound), *damage.set_aside(damaged)])
        after = rows[-1][0]
        progress.advance(len(rows))
    return sorted(outdated)


def _was_private(file: LogFile) -> bool:
    """Format 1 did not note it. A user's log that is gone may have been."""
    if file.log.startswith(QUEUE_PREFIX):
        return False
    try:
        return not is_world_readable(file.log)
    except OSError:
        return not file.is_global


async def _rewrite_events(database: Database, job_numbers: Sequence[int]) -> None:
    """Format 1 kept transfers of common files as unknown events, or as those of no job."""
    for numbers in event_chunks.in_groups(job_numbers):
        loaded = await database.read(event_chunks.load_chunks, numbers)
        events = [(file_id, as_common_files(event)) for _, file_id, chunk in loaded.chunks for event in chunk]
        rewritten = [(job_number(event), file_id, [event]) for file_id, event in events]
        await database.commit(event_chunks.replace_chunks([*{*numbers} - loaded.damaged], rewritten))


class _UpgradeProgress:
    def __init__(self, report: OnMessage, wording: str) -> None:
        self._report, self._wording = report, wording
        self._done = self._total = 0
        self._reported_at = time.monotonic()

    def start(self, total: int) -> None:
        self._total = total

    def advance(self, amount: int) -> None:
        self._done += amount
        if amount and (self._done >= self._total or time.monotonic() - self._reported_at >= _REPORT_SECONDS):
            self._reported_at = time.monotonic()
            self._report("upgrading: " + self._wording.format(f"{self._done:,}", f"{self._total:,}"))


def upgrade_if_own(path: Path, report: OnMessage) -> None:
    """For a query. Root's must not upgrade the database of a service that may still be the old version."""
    status = path.stat()
    is_own = status.st_uid == os.geteuid() and status.st_mode & stat.S_IWUSR
    if not (is_own and os.access(path.resolve().parent, os.W_OK)):
        return
    is_backup = not Path(f"{path.resolve()}-wal").exists()

    async def work() -> None:
        async with open_database(path, "rebuild", lock_seconds=_REPORT_SECONDS) as database:
            await upgrade(database, report)
            if is_backup:  # it stays one file, which `backup --force` may replace
                await database.query("PRAGMA journal_mode = DELETE")

    try:
        asyncio.run(work())
    except DatabaseInUse:
        raise LedgerError(
            f"the database {path} has an older format, and is in use. If it is being upgraded, ask again "
            "when that is done. If a daemon of the older version is running, restart it"
        ) from None
